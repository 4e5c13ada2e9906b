import errno
import os
import select
import socketserver
import struct
import threading
import tomllib
from contextlib import contextmanager
from random import Random

import pytest
import serial

from drivers.modbus.master import DEFAULT_TIMEOUT_S
from drivers.ports.endpoint import Endpoint
from drivers.ports.port import Port
from edge.config.load import load_config
from edge.errors import UserError
from edge.sim.live import LiveSim
from edge.sim.simulation import Simulation
from edge.tools.commission import listening, meter_view, scanning
from edge.tools.commission.finding import Hints
from edge.tools.commission.found_config import config_section
from edge.tools.commission.probe import probe_configured, probe_port
from tests.support.cli import edge
from tests.support.frames import rtu
from tests.support.serial import FarEnd
from tests.support.slow_master import Habit, overheard
from tests.support.tcp_gateway import tcp_gateway


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(meter_view, "_SAMPLE_GAP_S", 0.01)
    monkeypatch.setattr(listening, "_TRIAL_S", 0.6)
    for module in (meter_view, scanning):
        monkeypatch.setattr(module, "LATE_REPLY_S", 0.05)


def probe(url, watch_s=0.1, **hints):
    finding = probe_port(Endpoint(url), 1, Hints(watch_s, **{"timeout_s": 0.3, **hints}), lambda _: None)
    return finding, "\n".join(finding.lines)


def serve(tmp_path, vessel="tug", **options):
    return LiveSim(Simulation(vessel, "short"), tmp_path, begin_s=300, **options)


@contextmanager
def slave(registers, framing="tcp", address=1, longest_read=125, spoil_crc=False, chatter=b""):
    """A loopback meter that holds zero wherever `registers()` has nothing, as some do. Address None is any."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(chatter)
            while request := self.request.recv(256):
                asked.append(request)
                if len(request) != (12 if framing == "tcp" else 8):
                    continue
                unit, function, first, count = struct.unpack_from(">BBHH", request, 6 * (framing == "tcp"))
                if address not in (None, unit):
                    continue
                words = registers()
                data = bytes.fromhex("".join(words.get(at, "0000") for at in range(first, first + count)))
                is_refused = count > longest_read
                body = bytes([unit, function | 0x80, 3]) if is_refused else bytes([unit, function, len(data)]) + data
                if framing == "tcp":
                    self.wfile.write(request[:4] + len(body).to_bytes(2) + body)
                else:
                    self.wfile.write((int(rtu(body), 16) ^ spoil_crc).to_bytes(len(body) + 2))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}", asked
        finally:
            server.shutdown()
            thread.join()


# 845.3 and 31.7 as float32, and a Promass's healthy status, in each byte order.
WORDS = {
    "ABCD": ("4453 5333", "41fd 999a", "0001"),
    "CDAB": ("5333 4453", "999a 41fd", "0001"),
    "BADC": ("5344 3353", "fd41 9a99", "0100"),
    "DCBA": ("3353 5344", "9a99 fd41", "0100"),
}


def laid_out(values, offset=0):
    return {at + offset + i: word for at, text in values.items() for i, word in enumerate(text.split())}


def promass(order="CDAB", offset=0):
    density, temperature, status = WORDS[order]
    return lambda: laid_out({2012: density, 2016: temperature, 6858: status}, offset)


@pytest.mark.parametrize("offset", [0, -1, 1])
@pytest.mark.parametrize("order", WORDS)
def test_offset_and_byte_order_are_found_and_the_pasted_config_reads_the_meter(tmp_path, order, offset):
    with slave(promass(order, offset)) as (url, _):
        finding, said = probe(url, addresses=[1])
        assert f"eh-promass-83, byte order {order}" in said and "could also be" not in said
        assert ("could be a fuel's density" in said) == (order != "CDAB" or offset != 0)
        path = tmp_path / "vessel.toml"
        text = '[vessel]\nid = "x"\n' + config_section([finding])
        path.write_text(text)
        with pytest.raises(UserError, match="cannot be in '\\?'"):
            load_config(path)
        for quantity, unit in (("mass_flow", "kg/h"), ("temperature", "C"), ("mass_total", "kg")):
            text = text.replace(f'{quantity} = "?"', f'{quantity} = "{unit}"')
        path.write_text(text)
        configured = probe_configured(load_config(path), "bus1", 0.01, lambda _: None)
    assert configured.exit_status == 0
    assert "density 845.3 kg/m3, temperature 31.7 C" in configured.lines[-1]


@pytest.mark.parametrize("is_flowing", [True, False])
def test_one_register_out_with_swapped_words_is_not_taken_for_the_profile_as_it_stands(is_flowing):
    """With no status word to tell, the profile's own order gives a density that is nearly right."""
    random = Random(1)

    def registers():
        flow = f"4320 {random.getrandbits(16):04x}" if is_flowing else "0000 0000"
        return laid_out({247: flow, 249: "3f58 6595", 251: "41fd 999a"})

    with slave(registers) as (url, _):
        _, said = probe(url, addresses=[1])
    assert "micro-motion, byte order ABCD, register offset +1" in said and "density 845.3" in said


def test_a_meter_that_refuses_long_reads_and_answers_any_address():
    with slave(promass(), address=None, longest_read=2) as (url, _):
        finding, said = probe(url)
    assert "answers to any address" in said
    assert [name for name in finding.tables if name.startswith("meters")] == ["meters.bus1_1"]
    assert finding.tables["meters.bus1_1"]["max_read_words"] == 2


def test_an_unusual_address_is_found(monkeypatch):
    monkeypatch.setattr(scanning, "USUAL_ADDRESSES", (1,))
    monkeypatch.setattr(scanning, "ALL_ADDRESSES", range(1, 4))
    with slave(promass(), address=3) as (url, _):
        assert "meters.bus1_3" in probe(url, timeout_s=0.2)[0].tables


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"address": 9}, "no reply:"),
        ({"framing": "rtu", "spoil_crc": True}, "bad CRC: from address 1"),
        ({"longest_read": 0}, "Modbus exception"),
    ],
)
def test_bus_faults_are_told_apart(options, words):
    with slave(promass(), **options) as (url, _):
        finding, said = probe(url, addresses=[1])
    assert words in said and finding.exit_status == 1
    assert not any(name.startswith("meters") for name in finding.tables)


def test_an_unknown_meter_can_be_shown_raw():
    with slave(lambda: laid_out({76: "4453 5333"})) as (url, _):
        _, said = probe(url, addresses=[1], register=77)
    assert "implausible value" in said
    assert any(line.split()[:4] == ["76", "4453", "5333", "845.3*"] for line in said.splitlines())


@pytest.mark.parametrize(
    ("chatter", "words"), [(bytes.fromhex("01047530000a6a0e"), "another master"), (b"\xff\x80" * 20, "noise")]
)
def test_nothing_is_sent_on_a_line_that_is_not_quiet(chatter, words):
    with slave(promass(), chatter=chatter) as (url, asked):
        _, said = probe(url, watch_s=0.5)
    assert said.startswith(words) and not asked


def test_port_faults_are_told_apart(tmp_path, monkeypatch):
    assert probe(str(tmp_path / "absent"))[1].startswith("no port")
    with serve(tmp_path) as live, Port(Endpoint(live.urls["wind"])):
        assert probe(live.urls["wind"])[1].startswith("in use")

    def refuse(*_, **__):  # root is refused nothing
        raise serial.SerialException(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(serial, "Serial", refuse)
    assert "dialout" in probe(str(tmp_path / "absent"))[1]


@pytest.mark.parametrize(("vessel", "transport"), [("tug", "pty"), ("ferry", "rtu-tcp")])
def test_every_make_on_a_bus_is_recognised_by_reading_alone(tmp_path, vessel, transport):
    with serve(tmp_path, vessel, transport=transport) as live:
        finding, _ = probe(live.urls["fuel"], addresses=range(1, 6))
    config = load_config(live.config_path)
    meters = [keys for name, keys in finding.tables.items() if name.startswith("meters.")]
    assert [keys["profile"] for keys in meters] == [meter.profile for meter in config.meters.values()]
    assert not any(keys["byte_order"] or keys["registers"] for keys in meters)
    assert finding.tables["ports.bus1"]["framing"] == config.ports["fuel"].framing
    assert set(live.functions) == {3, 4}


def test_a_bus_is_found_at_another_baud_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "_BAUDS", (9600, 19200))
    with serve(tmp_path, "launch") as live:
        finding, _ = probe(live.urls["fuel"], addresses=[1], parity="none")
    assert finding.tables["ports.bus1"]["baud"] == 19200


def test_a_configured_bus_names_each_meters_fault(tmp_path):
    simulation = Simulation("tug", "short", faults=["silent:gen@0+900", "alarm_total_held:port_return@0+900"])
    with LiveSim(simulation, tmp_path) as live:
        text = live.config_path.read_text().replace("address = 3\n", 'address = 3\nbyte_order = "ABCD"\n')
        live.config_path.write_text(text.replace('"krohne-mfc400"', '"siemens-fc410"', 1))
        said = "\n".join(probe_configured(load_config(live.config_path), "fuel", 0.01, lambda _: None).lines)
    wrong_make, alarm, wrong_order, sound, silent = said.split(", address ")[1:]
    assert "Modbus exception: 2" in wrong_make and "makes sense as krohne-mfc400" in wrong_make
    assert "meter alarm: status is 128" in alarm
    assert "makes sense as eh-promass-83, byte order CDAB" in wrong_order
    assert "density 84" in sound and "Check" not in sound
    assert "no reply" in silent


def test_checksum_failures_are_counted(tmp_path):
    with LiveSim(Simulation(faults=["garbled_lines@0+900"]), tmp_path, rate=50) as live:
        assert "bad checksums" in probe(live.urls["wind"], watch_s=1.5)[1]


def test_the_command_finds_baud_rates_and_shafts(tmp_path):
    with serve(tmp_path, rate=20) as live:
        said = edge("probe", live.urls["bridge"], live.urls["engines"], "--seconds", 1).stdout
    assert "GPRMC" in said and "sog_kn" in said
    pasted = tomllib.loads(said[said.index("# Paste") :])
    assert [port["baud"] for port in pasted["ports"].values()] == [38400, 4800]
    assert pasted["shafts"] == {"stbd": {"source": "S1"}, "port": {"source": "S2"}}


@pytest.mark.parametrize(("args", "words"), [(["COM3"], "device path"), (["--addresses", "0-3"], "from 1 to 255")])
def test_bad_usage_is_refused_before_any_port_is_opened(tmp_path, args, words):
    assert words in edge("probe", tmp_path / "absent", *args, status=2).stderr


def promass_at(*units):
    words = promass()()
    return lambda unit, _, first, count: (
        bytes.fromhex("".join(words.get(at, "0000") for at in range(first, first + count))) if unit in units else None
    )


def meters_of(finding):
    return [keys["address"] for name, keys in finding.tables.items() if name.startswith("meters.")]


@pytest.mark.parametrize(("wait_s", "says_so"), [(0.05, True), (0.15, True), (0.15, False)])
def test_all_and_only_the_real_meters_are_found_behind_a_slow_tcp_gateway(monkeypatch, wait_s, says_so):
    """At about a twentieth of the real times. The slower gateways outlast our time-out, so their queue fills."""
    monkeypatch.setitem(DEFAULT_TIMEOUT_S, "tcp", 0.06)
    monkeypatch.setattr(scanning, "USUAL_ADDRESSES", range(1, 6))
    monkeypatch.setattr(scanning, "ALL_ADDRESSES", range(1, 15))
    with tcp_gateway(promass_at(1, 2, 5, 9, 14), wait_s, says_so, room=3) as url:
        scan = scanning.Scan(lambda _: None)
        scan.run(scanning.lines_to_try(Endpoint(url), None, None, None), None)
    assert sorted(scan.addresses) == [1, 2, 5, 9, 14]
    assert not (scan.garbled or scan.heard_late)


@pytest.mark.parametrize("unit", [255, 0])
def test_a_meter_with_its_own_network_port_is_found(unit):
    with tcp_gateway(promass_at(unit), 0.0) as url:
        finding, _ = probe(url)
    assert (meters_of(finding), finding.exit_status) == ([unit], 0)


@contextmanager
def polled_bus(tmp_path, vessel, habit):
    """Gives the far end, on which a master repeats a few sweeps of a voyage, and the vessel's config."""
    simulation = Simulation(vessel, "short", duration_s=320)
    _, events, _ = overheard(simulation, habit)
    frames = [bytes.fromhex(payload) for _, _, kind, payload in events if kind in ("tx", "rx")]
    stopping = threading.Event()

    def speak():
        while not stopping.wait(0.1):
            far.send(b"".join(frames[-200:]))

    with FarEnd(tmp_path / "tty") as far:
        os.set_blocking(far.fd, False)
        thread = threading.Thread(target=speak)
        thread.start()
        try:
            yield far, simulation
        finally:
            stopping.set()
            thread.join()
        assert not select.select([far.fd], [], [], 0)[0]


@pytest.mark.parametrize(
    ("vessel", "habit"), [("tug", Habit(2)), ("ferry", Habit(2)), ("tug", Habit(2, True, True, ("total", "status")))]
)
def test_the_meters_on_a_polled_bus_are_recognised_with_nothing_sent(tmp_path, vessel, habit):
    with polled_bus(tmp_path, vessel, habit) as (far, simulation):
        finding, said = probe(far.url, watch_s=1, baud=19200)
        text = config_section([finding])
        for quantity, unit in (("mass_flow", "kg/h"), ("temperature", "C"), ("mass_total", "kg")):
            text = text.replace(f'{quantity} = "?"', f'{quantity} = "{unit}"')
        (path := tmp_path / "vessel.toml").write_text(f'[vessel]\nid = "x"\n{text}')
        config = load_config(path)
        configured = "\n".join(probe_configured(config, "bus1", 1, lambda _: None).lines)
    assert config.ports["bus1"].listen_only and finding.exit_status == 0
    assert [meter.profile for meter in config.meters.values()] == [meter.make for meter in simulation.craft.meters]
    assert not any(meter.byte_order or meter.registers for meter in config.meters.values())
    for text in (said, configured):
        assert "Every s" in text and "density 8" in text
        assert ("never asks for mass_total (function 3, registers 2609 to 2610)" in text) == bool(habit.leaves_out)


def test_a_silent_port_is_not_scanned_when_told_to_listen(tmp_path):
    with FarEnd(tmp_path / "tty") as far:
        assert "silent" in edge("probe", far.url, "--listen-only", "--seconds", 0.2, status=1).stdout
        assert not select.select([far.fd], [], [], 0)[0]


def test_a_master_that_starts_late_is_heard_for_whole_sweeps(tmp_path, monkeypatch):
    monkeypatch.setattr(listening, "_BUS_WATCH_S", 0.01)
    stopping = threading.Event()

    def speak():
        while not stopping.wait(0.3):
            far.send(bytes.fromhex(rtu(bytes.fromhex("010307dc0002"))))
            stopping.wait(0.15)
            far.send(bytes.fromhex(rtu(bytes.fromhex("01030453334453"))))

    with FarEnd(tmp_path / "tty") as far:
        (thread := threading.Thread(target=speak)).start()
        try:
            _, said = probe(far.url, watch_s=None)
        finally:
            stopping.set()
            thread.join()
    assert "2012 to 2013" in said and "under three times" not in said
