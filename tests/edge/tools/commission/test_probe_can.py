"""`edge probe` on CAN, and the whole config that it writes."""

import os
import re
import select
import socket
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from drivers.ports import can as socketcan
from drivers.ports.endpoint import Endpoint
from edge.records.events import HEADER, format_event
from edge.records.types import Fuel
from edge.sim.simulation import Simulation
from edge.tools.commission import scanning
from edge.tools.commission.finding import Hints
from edge.tools.commission.found_config import whole_config
from edge.tools.commission.probe import probe_configured, probe_port
from tests.edge.tools.commission.test_probe import polled_bus, probe, serve, short_waits  # noqa: F401
from tests.support import can
from tests.support.broker import free_port
from tests.support.cli import edge, read_csv
from tests.support.frames import config_from, of_type, run_pipeline, sentence
from tests.support.serial import FarEnd
from tests.support.slow_master import Habit, overheard


def j1939(number=0, l_h=40, source=0):
    return [can.j1939_speed(1200 + number % 5, source), can.j1939_rate(l_h + number % 2 / 20, source)]


def nmea2000(number=0, l_h=40, instance=0, source=9, **others):
    state = can.n2k_state(l_h + number % 2 / 10, instance, source, number, **others)
    return [can.n2k_speed(1200 + number % 5, instance, source), *state]


def text(frames, write=can.yacht_devices):
    return "".join(f"{write(can.NOON_MS, each)}\r\n" for each in frames).encode()


@contextmanager
def repeating(send):
    stopping = threading.Event()

    def speak():
        while not stopping.wait(0.02):
            with suppress(OSError):
                send()

    (thread := threading.Thread(target=speak)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@contextmanager
def gateway(path, data):
    """On a serial port. Nothing may have been sent to it."""
    with FarEnd(path) as far:
        os.set_blocking(far.fd, False)
        with repeating(lambda: far.send(data)):
            yield far.url
        assert not select.select([far.fd], [], [], 0)[0]


def found_on(tmp_path, *streams):
    """As one command finds them, with its numbers in their names."""
    found = []
    for number, data in enumerate(streams, 1):
        with gateway(tmp_path / f"tty{number}", data) as url:
            found.append(probe_port(Endpoint(url), number, Hints(0.5, 115200), lambda _: None))
    return found


def booked(config, events):
    """By engine: its kinds of interval, and its kilograms."""
    fuel = of_type(run_pipeline(config, events), Fuel)
    return {
        name: ({each.kind for each in own}, sum(each.fuel_kg or 0 for each in own))
        for name in config.consumers
        for own in [[each for each in fuel if each.engine == name]]
    }


def three_minutes(frames_at, port):
    return can.sending(range(180), frames_at, port)


REPORTED, MISSING = ({"reported"}, pytest.approx(40 * 0.85 / 20, rel=0.02)), ({"missing"}, 0)


def test_an_interface_gives_each_engine_its_tanks_and_navigation(monkeypatch):
    frames = [
        *j1939(),
        can.j1939_used(5000),
        *j1939(source=39)[:1],
        "18FEFC17#FF7DFFFFFFFFFFFF",
        can.n2k_position(60, 5),
    ]
    with closing(can.FakeInterface()) as fake:
        monkeypatch.setattr(socketcan, "socket", fake)
        _, said = probe("can://can1")
        assert "ignition on" in said and "ip link set can1 up type can bitrate 250000 listen-only on" in said
        for each in frames:
            fake.far.send(can.socket_frame(each))
        finding, said = probe("can://can1")
        assert not select.select([fake.far], [], [], 0)[0]
    first, second = said.split("Engine id ")[1:]
    assert "speed 1200 rpm, fuel rate 40.00 L/h, fuel total 5000.0 L" in first
    assert second.startswith("39") and "no fuel rate" in second
    assert "tank23_level_pct 50" in said and "lat_deg 60" in said
    assert (finding.tables, finding.exit_status) == ({"ports.ecu1": {"url": "can://can1", "protocol": "j1939"}}, 0)


@pytest.mark.parametrize(
    ("frames_at", "write", "protocol"),
    [
        (j1939, can.candump, "j1939"),
        (nmea2000, can.yacht_devices, "nmea2000"),
        (nmea2000, lambda _, each: can.mxpgn(each, is_reversed=True), "nmea"),
        (j1939, lambda _, each: can.mxpgn(each), "j1939"),
    ],
)
def test_a_gateway_is_found_untold_and_its_config_books_the_engines_figure(tmp_path, frames_at, write, protocol):
    config = config_from(whole_config(found_on(tmp_path, text(frames_at(), write))), tmp_path)
    ((name, port),) = config.ports.items()
    assert port.protocol == protocol
    assert booked(config, three_minutes(frames_at, name)) == {f"{name}_engine0": REPORTED}


def test_gateways_on_tcp_and_udp(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        clients = []
        server.setblocking(False)
        with repeating(lambda: clients[0].send(text(j1939())) if clients else clients.append(server.accept()[0])):
            assert "J1939 as Yacht Devices RAW" in probe(f"tcp://127.0.0.1:{server.getsockname()[1]}", 0.5)[1]
        with clients[0], suppress(ConnectionError):
            assert not clients[0].recv(1)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        address = "127.0.0.1", free_port()
        with repeating(lambda: sender.sendto(text(nmea2000(), can.canboat), address)):
            assert "NMEA 2000 instance 0" in probe("udp://{}:{}".format(*address), 0.5)[1]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"$PDGY,000000,,,,,,,\r\n", "iKonvert. This gateway is unsupported"),
        (bytes.fromhex("100293130202f801ff7fae3a0a090800fcffff0000ffffe41003"), "NGT-1. This gateway is unsupported"),
        (text(j1939(), can.candump) + text(j1939(), lambda *each: can.candump(*each, "can1")), "several buses"),
        (text(["18FEEE00#FFFFFFFFFFFFFFFF"]), "no message is one that edge uses"),
        (text([*nmea2000(), *nmea2000(source=4)]), "conflict: addresses 4 and 9"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, data, words):
    (finding,) = found_on(tmp_path, data)
    assert words in "\n".join(finding.lines) and finding.exit_status == 1


def test_a_silent_usb_gateway_is_not_scanned_for_meters(tmp_path):
    with FarEnd(tmp_path / "usb-Actisense_NGT-1_2A1B3-if00-port0") as far:
        assert "must be written to" in probe(far.url)[1]
        assert not select.select([far.fd], [], [], 0)[0]
        assert "no reply" in probe(far.url, addresses=[1], baud=9600, parity="none")[1]


@pytest.mark.parametrize("is_listen_only", [False, True])
def test_the_scan_is_announced_before_it_starts(tmp_path, is_listen_only):
    warned = []
    with FarEnd(tmp_path / "tty") as far:

        def show(text):
            if "will be sent" in text:
                warned.append(not select.select([far.fd], [], [], 0)[0])

        probe_port(Endpoint(far.url, is_listen_only=is_listen_only), 1, Hints(0.3, 9600, "none", [1]), show)
    assert all(warned) and bool(warned) != is_listen_only


@pytest.mark.parametrize(
    "data",
    [text(j1939()), f"{sentence('HEHDT,12.0,T')}\r\n".encode(), b"\xff\x80" * 20],
    ids=["CAN", "NMEA", "other baud"],
)
def test_the_scan_stops_when_a_silent_port_begins_to_speak(tmp_path, monkeypatch, data):
    monkeypatch.setattr(scanning, "LATE_REPLY_S", 0.3)
    with FarEnd(tmp_path / "tty") as far:
        os.set_blocking(far.fd, False)
        with repeating(lambda: select.select([far.fd], [], [], 0)[0] and far.send(data)):
            finding, said = probe(far.url, addresses=range(1, 4), baud=9600, parity="none", timeout_s=1)
        assert said.startswith("speaks unasked") and finding.may_hide_engines
        assert len(os.read(far.fd, 1000)) == 8  # the request that came before it spoke


def test_an_engine_in_doubt_is_also_named_to_its_own_double(tmp_path):
    written = whole_config(found_on(tmp_path, text(nmea2000(instance=2)), text(j1939()), text(j1939())))
    assert "this is not ecu1_engine2 or ecu2_engine0 again" in written


def test_check_opens_no_port_and_so_misses_no_controller(tmp_path):
    (tmp_path / "vessel.toml").write_text(Simulation("workboat").config_text)
    assert "heard" not in edge("check", "--config", tmp_path / "vessel.toml").stdout


def test_an_engine_that_may_be_heard_on_two_ports_is_counted_once(tmp_path):
    written = whole_config(found_on(tmp_path, text(j1939()), text(nmea2000())))
    events = can.in_order(three_minutes(j1939, "ecu1"), three_minutes(nmea2000, "ecu2"))
    assert booked(config_from(written, tmp_path), events) == {"ecu1_engine0": REPORTED, "ecu2_engine0": MISSING}
    confirmed = re.sub(r"(?m)^# (?=ecu =|\[shafts|source|engine =)", "", written)
    assert booked(config_from(confirmed, tmp_path), events) == {"ecu1_engine0": REPORTED, "ecu2_engine0": REPORTED}


def test_twins_with_one_number_are_told_apart_by_their_hours(tmp_path):
    written = whole_config(found_on(tmp_path, text(nmea2000(hours=270)), text(nmea2000(hours=290)), text(nmea2000())))
    assert [bool(engine.ecu) for engine in config_from(written, tmp_path).engines.values()] == [True, True, False]


@pytest.mark.parametrize(
    "other", [b"\xff\x80" * 20, text([can.n2k_position(60, 5)]), f"{sentence('ERRPM,S,1,200,,A')}\r\n".encode()]
)
def test_an_engine_that_may_have_been_missed_keeps_the_total_incomplete(tmp_path, other):
    config = config_from(whole_config(found_on(tmp_path, text(j1939()), other)), tmp_path)
    assert booked(config, three_minutes(j1939, "ecu1")) == {"ecu1_engine0": REPORTED, "unconfirmed": MISSING}


def test_a_configured_port_is_set_against_what_is_heard(tmp_path):
    with gateway(tmp_path / "tty", text(j1939(source=1))) as url:
        for protocol, number, status, words in (
            ("j1939", 1, 0, "id 1 is main"),
            ("j1939", 0, 1, "not heard: main"),
            ("nmea2000", 1, 1, 'Set protocol = "j1939"'),
        ):
            config = config_from(can.ecu_config(protocol, number, url), tmp_path)
            finding = probe_configured(config, "bus", 0.4, lambda _: None)
            assert words in "\n".join(finding.lines) and finding.exit_status == status


@pytest.mark.parametrize("has_master", [False, True])
def test_meters_give_no_fuel_until_they_are_confirmed_and_then_the_true_fuel(tmp_path, has_master):
    if has_master:
        with polled_bus(tmp_path, "tug", Habit(2)) as (far, _):
            finding, _ = probe(far.url, watch_s=1, baud=19200)
    else:
        with serve(tmp_path) as live:
            finding, _ = probe(live.urls["fuel"], addresses=range(1, 6))
    _, events, burns = overheard(Simulation("tug", "short", duration_s=420), Habit(1, is_spread=False))
    events = [(time_ms, "bus1", kind, payload) for time_ms, port, kind, payload in events if port == "fuel"]
    written = whole_config([finding])
    config = config_from(written, tmp_path)
    assert list(config.meters) == ["bus1_1", "bus1_2", "bus1_5"]  # the others' units are set at their keypads
    assert bool(config.ports["bus1"].listen_only) == has_master
    assert booked(config, events) == {"unconfirmed": MISSING}
    written = re.sub(r"(?m)^# (?=\[meters|port =|address =|profile =|units =)", "", written)
    for quantity, unit in (("mass_flow", "kg/h"), ("temperature", "C"), ("mass_total", "kg")):
        written = written.replace(f'{quantity} = "?"', f'{quantity} = "{unit}"')
    written = written.replace("# supply =", 'supply = "bus1_3"').replace("# return =", 'return = "bus1_4"')
    _, fuel_kg = booked(config_from(written, tmp_path), events)["unconfirmed"]
    assert fuel_kg == pytest.approx(sum(burn["stbd"] for burn in burns) / 3600, rel=0.03)


def test_the_command_writes_a_new_file_whose_shafts_give_no_fuel_until_they_are_rated(tmp_path):
    path = tmp_path / "new.toml"
    with serve(tmp_path, rate=20) as live:
        arguments = "probe", live.urls["bridge"], live.urls["engines"], "--seconds", 1, "--write", path
        assert "marked CONFIRM" in edge(*arguments).stderr
    written = path.read_text()
    assert "never replaces" in edge(*arguments, status=2).stderr and path.read_text() == written
    assert "still marked CONFIRM" in edge("check", "--config", path).stdout
    _, events, _ = overheard(Simulation("tug", "short", duration_s=420), Habit(1))
    (tmp_path / "capture.log").write_text(HEADER + "".join(map(format_event, events)))
    edge("replay", tmp_path / "capture.log", "--config", path, "--out", tmp_path / "out")
    rows = read_csv(tmp_path / "out/fuel.csv")
    assert {row["engine"] for row in rows} == {"port", "stbd"}
    assert any(row["kind"] == "missing" for row in rows) and not any(float(row["fuel_kg"] or 0) for row in rows)


def test_a_multiplexers_other_sentences_are_described_and_are_no_fault(tmp_path):
    lines = [sentence("YXMTW,14.5,C"), can.mxpgn(can.n2k_position(60, 5))]
    (finding,) = found_on(tmp_path, "".join(f"{line}\r\n" for line in lines).encode())
    assert 'field = "temperature"' in "\n".join(finding.lines) and finding.exit_status == 0
