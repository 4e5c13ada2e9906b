"""`edge check` on engines that report their own fuel, and on named channels."""

import struct
from itertools import accumulate

import pytest

from edge.records.events import HEADER, format_event
from edge.tools.commission.check_plant import check_installation
from edge.tools.commission.trial import read_trial
from tests.edge.tools.commission.test_check import having, results
from tests.support import can
from tests.support.can import NOON_MS
from tests.support.frames import config_from, exchange, krohne_events, sentence

SECONDS = range(300)
SHAFT = '[shafts.main]\nsource = "ecu"\nengine = "main"\nrated_kw = 300\nrated_rpm = 1800\n'
FUEL = '[ports.fuel]\nurl = "/dev/ttyUSB0"\nprotocol = "modbus"\n'
METER = f'meter = "m"\nrated_kw = 300\n{FUEL}[meters.m]\nport = "fuel"\naddress = 1\nprofile = "krohne-mfc400"\n'
TICKS = [(NOON_MS + 1000 * second, "-", "tick", "") for second in SECONDS]


def checked(folder, text, *streams, log=None):
    config = config_from(text, folder)
    (folder / "log").write_text(log or HEADER + "".join(map(format_event, can.in_order(*streams))))
    return {
        (each.check, each.subject): each for each in check_installation(read_trial([folder / "log"], config), config)
    }


def engine(l_h=lambda rpm: rpm / 40, instance=0, source=9):
    """It idles for 100 s, and then works. Its meter shows only the work."""

    def frames_at(number):
        rpm = 600 if number < 200 else 1400
        return [can.n2k_speed(rpm, instance, source), *can.n2k_state(l_h(rpm), instance, source, number)]

    return can.sending(SECONDS, frames_at)


def meter(factor=1.0):
    flows_kg_h = [factor * 0.85 * (0 if second < 100 else 35) + second % 7 / 50 for second in SECONDS]
    readings = enumerate(zip(flows_kg_h, accumulate(flow / 3600 for flow in flows_kg_h), strict=True))
    return [event for at, reading in readings for event in krohne_events(NOON_MS + 1000 * at, 1, *reading)]


def test_a_sound_workboat_passes():
    found = results("workboat")
    assert having("fail", found) == set()
    assert {("ecu", "gen"), ("shaft", "port"), ("rate", "port"), ("rate", "stbd")} <= having("pass", found)


def test_with_the_ignition_off_nothing_passes_or_fails(tmp_path):
    found = checked(tmp_path, can.ecu_config("j1939", more=SHAFT), TICKS)
    assert having("untested", found) == found.keys()
    assert all("could not tell" in found[key].detail for key in (("port", "bus"), ("ecu", "main")))


@pytest.mark.parametrize("write", [can.candump, can.yacht_devices, lambda *each: can.candump(*each, "vcan3")])
def test_another_loggers_file_is_checked(tmp_path, write):
    log = "".join(f"{write(time_ms, frame)}\n" for time_ms, _, _, frame in engine())
    found = checked(tmp_path, can.ecu_config("nmea2000", more=SHAFT), log=log)
    assert (
        having("pass", found) == found.keys() == {("port", "bus"), ("shaft", "main"), ("ecu", "main"), ("rate", "main")}
    )


@pytest.mark.parametrize(
    ("more", "streams", "check", "words"),
    [
        (SHAFT, [engine(instance=1)], "ecu", "not in the config: NMEA 2000 instance 1"),
        (SHAFT, [engine(), engine(source=4)], "ecu", "both speak for it"),
        (SHAFT, [engine(lambda _: None)], "ecu", "gave no fuel rate"),
        (SHAFT, [engine(lambda _: 0)], "ecu", "no burn while it ran"),
        (SHAFT, [engine(lambda _: 30)], "ecu", "stayed at 30.0"),
        (SHAFT, [engine(lambda rpm: rpm / 400)], "rate", "propeller law"),
        (SHAFT, [engine(lambda rpm: rpm / 4)], "rate", "more than its rated_kw"),
        (METER, [meter()], "ecu", "the engine ran, but nothing came"),
        (METER, [engine(), meter(1.3)], "rate", "calibration` by 1.30"),
        (METER, [engine(), meter(4)], "rate", "this engine's"),
    ],
)
def test_a_mistake_fails_its_own_check(tmp_path, more, streams, check, words):
    found = checked(tmp_path, can.ecu_config("nmea2000", more=more), *streams)
    assert having("fail", found) == {(check, "main")} and words in found[check, "main"].detail


def test_a_figure_that_the_meter_confirms(tmp_path):
    found = checked(tmp_path, can.ecu_config("nmea2000", more=METER), engine(), meter(1.05))
    assert found["rate", "main"].verdict == "pass"


@pytest.mark.parametrize("on_s", [0, 120])
def test_a_panel_that_goes_off_with_its_key_does_not_fail_its_port(tmp_path, on_s):
    (tmp_path / "panel.toml").write_text('[registers]\nfuel_rate = { address = 0, type = "uint16", unit = "L/h" }\n')
    text = f'[vessel]\nid = "x"\n{FUEL}[engines.gen]\nrole = "auxiliary"\n'
    text += 'ecu = { port = "fuel", id = 10, profile = "panel.toml" }\n'
    request, reply = exchange(10, 3, 0, struct.pack(">H", 12))
    asked = [(NOON_MS + 1000 * second, "fuel", "tx", request) for second in SECONDS]
    found = checked(tmp_path, text, asked, [(time_ms + 20, "fuel", "rx", reply) for time_ms, *_ in asked[:on_s]])
    assert found["port", "fuel"].verdict == found["ecu", "gen"].verdict == ("pass" if on_s else "untested")


def test_named_channels(tmp_path):
    text = '[vessel]\nid = "x"\n[ports.bridge]\nurl = "/dev/ttyUSB0"\nprotocol = "nmea"\n'
    water = 'sentence = "MTW"\nfield = "temperature"\n'
    text += f'[channels.sea_c]\n{water}[channels.cold_c]\n{water}high = 5\n[channels.day_level_pct]\nxdr = "FUEL"\n'
    lines = [(time_ms, "bridge", "nmea", sentence("YXMTW,14.5,C")) for time_ms, *_ in TICKS]
    found = checked(tmp_path, text, lines)
    assert having("fail", found) == {("channel", "cold_c"), ("channel", "day_level_pct")}
    assert "outside its range" in found["channel", "cold_c"].detail and "14.5" in found["channel", "sea_c"].detail
