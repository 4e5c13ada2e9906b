"""CAN live: a socket pair for the kernel's socket, and gateways on pseudo-terminals and loopback."""

import select
import socket
from contextlib import closing

import pytest

from drivers.can.survey import survey_bus
from drivers.ports import can as socketcan
from drivers.ports.endpoint import Endpoint, PortError
from drivers.ports.port import Port
from edge.config.load import load_config
from edge.gateway.inbox import Inbox
from edge.gateway.ports import can as can_reader
from edge.gateway.ports import reader
from edge.gateway.ports.readers import Ports
from tests.support import can
from tests.support.broker import free_port, wait_until
from tests.support.frames import rows_of
from tests.support.gateway import ANY_DISPLAY_PORT, Driven, captured, replayed, stored
from tests.support.host import FakeHost
from tests.support.serial import FarEnd

FRAMES = [can.j1939_rate(40), *can.n2k_state(7), can.claim(77, 0)]
UNUSED = "18FEEE00#FFFFFFFFFFFFFFFF"


class Reading:
    def __init__(self, folder, url):
        (folder / "vessel.toml").write_text(can.ecu_config("j1939", url=url))
        self._inbox, self._events = Inbox(lambda: 0), []
        self.ports = Ports(self._inbox)
        self.ports.configure(load_config(folder / "vessel.toml"))
        self.close = self.ports.stop

    def frames(self):
        self._events += self._inbox.take()[0]
        return [payload for _, _, kind, payload in self._events if kind == "can"]

    def reaches(self, state, meanwhile=lambda: None):
        wait_until(lambda: (meanwhile(), self.ports.status()["bus"].state)[1] == state, what=state)
        return self.ports.status()["bus"].reason


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(reader, "RETRY_S", 0.02)
    monkeypatch.setattr(can_reader, "GATHER_S", 0.01)


@pytest.fixture
def interface(monkeypatch):
    with closing(can.FakeInterface()) as fake:
        monkeypatch.setattr(socketcan, "socket", fake)
        yield fake


def lines(write, frames=(UNUSED, *FRAMES)):
    return "".join(f"{write(can.NOON_MS, each)}\r\n" for each in frames).encode()


def is_readable(end):
    return bool(select.select([end], [], [], 0.05)[0])


def test_socketcan_keeps_only_data_frames_that_are_used(tmp_path, interface):
    rate = can.j1939_rate(1)
    others = [can.socket_frame(rate, flags) for flags in (0, 3 << 30, 5 << 29)] + [can.socket_frame(UNUSED)]
    wanted = list(map(can.socket_frame, FRAMES))
    with closing(Reading(tmp_path, "can://can3")) as reading:
        for raw in (*others, b"short", can.socket_frame(rate) + bytes(56), *wanted):
            interface.far.send(raw)
        wait_until(lambda: reading.frames() == FRAMES)
    assert interface.name == "can3" and not is_readable(interface.far)
    assert all(map(interface.passes, wanted)) and not any(map(interface.passes, [*others[:2], others[3]]))


def test_an_interface_that_is_not_there_is_reported():
    with pytest.raises(PortError, match=r"no bus: can://absent9: .*ip link"):
        Port(Endpoint("can://absent9"))


def test_a_serial_gateway_is_read_and_never_written_to(tmp_path):
    with FarEnd(tmp_path / "tty") as far, closing(Reading(tmp_path, far.url)) as reading:
        reading.reaches("ok", lambda: far.send(lines(can.yacht_devices, [UNUSED])))
        far.send(lines(can.yacht_devices))
        wait_until(lambda: reading.frames() == FRAMES)
        assert not is_readable(far.fd)


def test_a_tcp_gateway_loses_no_line_when_it_hangs_up_and_joins_none(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        with closing(Reading(tmp_path, f"tcp://127.0.0.1:{server.getsockname()[1]}")) as reading:
            cut = lines(can.candump, [can.j1939_rate(999)])
            for data in (lines(can.candump) + cut[:-9], cut[-9:] + lines(can.candump)):
                with server.accept()[0] as peer:
                    peer.sendall(data)
                    peer.shutdown(socket.SHUT_WR)
                    assert peer.recv(1) == b""
            wait_until(lambda: reading.frames() == FRAMES * 2)


def test_a_udp_gateway(tmp_path):
    address = "127.0.0.1", free_port()
    with (
        socket.socket(type=socket.SOCK_DGRAM) as far,
        closing(Reading(tmp_path, f"udp://127.0.0.1:{address[1]}")) as reading,
    ):
        reading.reaches("ok", lambda: far.sendto(lines(can.yacht_devices, [UNUSED]), address))
        for each in FRAMES:
            far.sendto(lines(can.yacht_devices, [each]), address)
        wait_until(lambda: reading.frames() == FRAMES)


def test_silence_noise_and_an_unsupported_gateway_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(can_reader, "SILENT_S", 0.2)
    with FarEnd(tmp_path / "tty") as far, closing(Reading(tmp_path, far.url)) as reading:
        assert "ignition" in reading.reaches("silent")
        assert "baud rate" in reading.reaches("noise", lambda: far.send(b"\xf0\x80\xfe\n"))
        assert "iKonvert" in reading.reaches("unsupported", lambda: far.send(b"$PDGY,000000,,,,,,,\r\n"))
        assert not is_readable(far.fd)


def test_a_live_bus_sets_the_clock_and_its_capture_replays_to_the_same_rows(tmp_path, interface):
    config = tmp_path / "vessel.toml"
    config.write_text(can.ecu_config("j1939", more=f'{ANY_DISPLAY_PORT}[storage]\ndir = "storage"'))
    gateway = Driven(config, FakeHost(0))
    for second in range(20):
        frames = [UNUSED, can.j1939_speed(900), *can.n2k_fix(can.NOON_MS + 1000 * second), can.j1939_rate(second)]
        for text in frames:
            interface.far.send(can.socket_frame(text))
        wait_until(lambda last=frames[-1]: any(event[3] == last for event in gateway.inbox._waiting))
        gateway.host.elapsed += 1000
        gateway.step()
    assert gateway.status.clock == "gps"
    gateway.stop()
    rows = rows_of(stored(config))
    assert rows == rows_of(replayed(config)) and rows[can.NOON_MS // 1000 + 15]["main_reported_l_h"] == 15
    assert UNUSED not in [event[3] for event in captured(tmp_path / "storage")]


def test_a_survey_lists_the_engines_and_their_sources(interface):
    dashboard = "18FEE517#10270000FFFFFFFF"
    for text in (*FRAMES, dashboard, can.n2k_speed(800, source=4), can.n2k_position(60, 5)):
        interface.far.send(can.socket_frame(text))
    with Port(Endpoint("can://can0")) as port:
        survey = survey_bus(port, 0.05)
    found = [(engine.protocol, engine.id, list(engine.sources)) for engine in survey.engines]
    assert found == [("j1939", 0, [0]), ("nmea2000", 0, [9, 4])]
    assert survey.engines[0].sources[0] == {"reported_l_h": 40} and survey.channels["lat_deg"] == 60
