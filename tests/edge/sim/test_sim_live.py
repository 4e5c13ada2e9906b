import json
import re
import signal
import subprocess
import time
from datetime import UTC, datetime

import pynmea2
import pytest

from drivers.flowmeters.profile import UNITS, Read, decode_value
from drivers.modbus.master import Master
from drivers.nmea0183.framer import LineFramer
from drivers.ports.endpoint import Endpoint, PortError
from drivers.ports.port import Port
from edge.config.load import load_config
from edge.sim.live import TRANSPORTS, LiveSim
from edge.sim.simulation import Simulation
from tests.support.broker import wait_until
from tests.support.cli import EDGE, edge

KROHNE_FLOW = Read(4, 30004, 2)


def serve(tmp_path, vessel="tug", **options):
    return LiveSim(Simulation(vessel, "short"), tmp_path, begin_s=300, **options)


def connect(live, port):
    return Port(load_config(live.config_path).ports[port].endpoint)


def sentences(connection, count):
    framer, lines = LineFramer(), []
    while len(lines) < count:
        data = connection.read(20)
        assert data
        lines += framer.feed(data)[0]
    return [pynmea2.parse(line, check=True) for line in lines]


def mbpoll(url, address, register, kind, high_word_first):
    host, _, port = url.removeprefix("tcp://").partition(":")
    line = ["-m", "tcp", "-p", port] if port else ["-m", "rtu", "-b", "19200", "-P", "none"]
    what = ["-a", str(address), "-0", "-r", str(register), "-t", f"{kind}:float", *["-B"] * high_word_first]
    done = subprocess.run(["mbpoll", "-1", "-o", "5", *line, *what, host], capture_output=True, text=True, check=True)
    return float(re.search(rf"\[{register}\]:\s+(\S+)", done.stdout)[1])


@pytest.mark.parametrize("transport", ["pty", "tcp"])
@pytest.mark.parametrize(
    ("vessel", "meter", "kind", "high_word_first", "flow", "to_kg_h", "density", "to_kg_m3"),
    [  # mbpoll calls input registers 3 and holding registers 4
        ("tug", "port_supply", 3, True, 30004, 3600, 30008, 1),
        ("tug", "stbd_supply", 4, False, 2006, 1, 2012, 1),
        ("tug", "gen", 4, True, 3000, 3600, 3004, 1),
        ("ferry", "port_supply", 4, False, 246, 3.6, 248, 1000),
        ("ferry", "stbd_supply", 4, True, 3000, 3600, 3004, 1),
    ],
)
def test_mbpoll_reads_each_make_as_our_profiles_do(
    tmp_path, transport, vessel, meter, kind, high_word_first, flow, to_kg_h, density, to_kg_m3
):
    simulation = Simulation(vessel, "short", duration_s=400, faults=[f"frozen:{meter}@290+100"])
    with LiveSim(simulation, tmp_path, transport=transport, begin_s=300) as live:
        config = load_config(live.config_path)
        address, profile = config.meters[meter].address, config.profiles[meter]
        theirs = [mbpoll(live.urls["fuel"], address, at, kind, high_word_first) for at in (flow, density)]
        ours = []
        with connect(live, "fuel") as connection:
            master = Master(connection, config.ports["fuel"].modbus_framing, timeout_s=5)
            for name in ("mass_flow", "density"):
                register = profile.registers[name]
                data = master.read(address, profile.read_of(register)).data
                ours.append(decode_value(data, register.type, profile.byte_order) * UNITS[name][register.unit][0])
    assert ours[0] == pytest.approx(theirs[0] * to_kg_h, rel=1e-4) and 5 < ours[0] < 1000
    assert ours[1] == pytest.approx(theirs[1] * to_kg_m3, abs=0.3) and 830 < ours[1] < 850


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_config_points_at_ports_that_survive_a_replug(tmp_path, transport):
    with serve(tmp_path, transport=transport, rate=20) as live:
        framing = load_config(live.config_path).ports["fuel"].modbus_framing
        with connect(live, "fuel") as bus:
            assert Master(bus, framing, 5).read(1, KROHNE_FLOW).outcome == "data"
            assert Master(bus, framing, 5).read(1, Read(4, 4, 2)).exception_code == 2
        with connect(live, "bridge") as bridge:
            fix = next(sentence for sentence in sentences(bridge, 6) if sentence.sentence_type == "RMC")
            assert abs(fix.datetime - datetime.now(UTC)).total_seconds() < 20
            live.unplug("bridge")
            with pytest.raises(PortError):
                sentences(bridge, 10_000)
        with pytest.raises(PortError):
            connect(live, "bridge")
        live.replug("bridge")
        with connect(live, "bridge") as bridge:
            assert sentences(bridge, 3)
    assert not list(tmp_path.glob("tty-*"))


def test_a_meter_can_be_silenced_delayed_and_mended(tmp_path):
    with serve(tmp_path) as live, connect(live, "fuel") as bus:
        hasty, patient = Master(bus, timeout_s=0.1), Master(bus, timeout_s=10)
        live.silence("port_supply")
        assert hasty.read(1, KROHNE_FLOW).outcome == "no reply"
        assert patient.read(2, KROHNE_FLOW).outcome == "data"
        live.mend()
        live.delay_reply("port_supply", 0.4)
        asked_s = time.monotonic()
        assert patient.read(1, KROHNE_FLOW).outcome == "data"
        assert time.monotonic() - asked_s >= 0.4


def test_totalisers_run_with_no_gateway_connected(tmp_path):
    def total_kg():
        with connect(live, "fuel") as bus:
            return decode_value(Master(bus, timeout_s=5).read(5, Read(3, 3014, 4)).data, "float64", "ABCD")

    with serve(tmp_path) as live:
        before_kg, before_s = total_kg(), live.now.elapsed_s
        wait_until(lambda: live.now.elapsed_s >= before_s + 2)
        assert 1 * 8 / 3600 < total_kg() - before_kg < 30 * 16 / 3600


def test_the_wrong_baud_rate_gives_garbage(tmp_path):
    with serve(tmp_path, rate=20) as live, Port(Endpoint(live.urls["bridge"], 4800)) as bridge:
        data = bridge.read(20)
    assert data and b"$" not in data


def test_the_command_writes_a_capture_with_its_config_and_truth(tmp_path):
    edge("sim", "--out", tmp_path, "--vessel", "launch", "--scenario", "short", "--fault", "gps_lost@300+20")
    assert {path.name for path in tmp_path.iterdir()} == {"capture.log.gz", "truth.csv.gz", "truth.json", "vessel.toml"}
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert truth["faults"] == {"gps_lost": ["2026-05-06T00:05:00Z", "2026-05-06T00:05:20Z"]}
    edge("replay", tmp_path / "capture.log.gz", "--config", tmp_path / "vessel.toml", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["fuel_kg"]["main"]["total"] == pytest.approx(truth["fuel_kg"]["main"], abs=0.06)


def test_the_command_serves_until_it_is_stopped_and_cleans_up(tmp_path):
    with subprocess.Popen([*EDGE, "sim", "--out", tmp_path, "--live"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Serving" in line for line in process.stderr)
            with Port(load_config(tmp_path / "vessel.toml").ports["wind"].endpoint) as wind:
                assert sentences(wind, 1)[0].sentence_type == "MWV"
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
    assert not list(tmp_path.glob("tty-*"))


@pytest.mark.parametrize("name", ["vessel.toml", "capture.log.gz"])
def test_the_command_keeps_a_real_vessels_files(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "would be replaced" in edge("sim", "--out", tmp_path, status=2).stderr
    assert (tmp_path / name).read_text() == "mine"
