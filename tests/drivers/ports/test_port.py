import os
import select
import socket
import subprocess

import pytest

from drivers.nmea0183.framer import LineFramer
from drivers.ports import udp
from drivers.ports.endpoint import Endpoint, PortError
from drivers.ports.port import Port
from tests.support.broker import free_port
from tests.support.serial import FarEnd


def fault_of(url):
    with pytest.raises(PortError) as raised:
        Port(Endpoint(str(url)))
    assert str(url) in str(raised.value)
    return raised.value.fault


def test_failures_to_open_are_told_apart(tmp_path):
    (tmp_path / "file").touch()
    assert fault_of(tmp_path / "absent") == "no port"
    assert fault_of(tmp_path / "file") == fault_of(tmp_path) == "not a serial port"
    assert fault_of(f"tcp://127.0.0.1:{free_port()}") == "unreachable"
    with FarEnd(tmp_path / "tty") as far, Port(Endpoint(far.url)):
        assert fault_of(far.url) == "in use"
    with Port(Endpoint(url := f"udp://127.0.0.1:{free_port()}")):
        assert fault_of(url) == "in use"


def test_a_port_that_may_not_be_opened(tmp_path, monkeypatch):
    def refuse(*_):  # root may open anything
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("os.open", refuse)
    assert fault_of(tmp_path / "tty") == "no permission"


def test_an_unplugged_serial_port_is_lost_for_reading_and_writing(tmp_path):
    with FarEnd(tmp_path / "tty") as far, Port(Endpoint(far.url, 19200, "even")) as port:
        assert port.read(0) == b""
        far.send(b"x")
        assert port.read(10) == b"x"
        far.unplug()
        with pytest.raises(PortError, match="lost"):
            port.read(10)
        with pytest.raises(PortError, match="lost"):
            port.write(b"x")


def test_a_closed_tcp_connection_is_lost():
    number = free_port()
    with (
        socket.create_server(("127.0.0.1", number)) as server,
        Port(Endpoint(f"tcp://127.0.0.1:{number}")) as port,
    ):
        server.accept()[0].close()
        with pytest.raises(PortError, match="lost"):
            port.read(10)


def test_a_datagram_ends_a_line_only_at_a_checksum():
    number = free_port()
    with Port(Endpoint(f"udp://127.0.0.1:{number}")) as port, socket.socket(type=socket.SOCK_DGRAM) as sender:
        for sent, read in ((b"$A,1*5C", b"$A,1*5C\n"), (b"$A,1", b"$A,1"), (b"", b"")):
            sender.sendto(sent, ("127.0.0.1", number))
            assert port.read(10) == read


def test_a_serial_port_that_another_program_holds_without_a_lock_is_in_use(tmp_path):
    with FarEnd(tmp_path / "tty") as far:
        descriptor = os.open(far.url, os.O_RDONLY | os.O_NOCTTY)
        with subprocess.Popen(["cat", "-", far.url], stdin=subprocess.PIPE, pass_fds=[descriptor]) as holder:
            os.close(descriptor)
            try:
                with pytest.raises(PortError, match=rf"in use.*cat \(process {holder.pid}\)"):
                    Port(Endpoint(far.url))
            finally:
                holder.kill()
        Port(Endpoint(far.url)).close()


def test_a_listen_only_port_refuses_to_send(tmp_path):
    with FarEnd(tmp_path / "tty") as far, Port(Endpoint(far.url, is_listen_only=True)) as port:
        with pytest.raises(PortError, match="only listened to"):
            port.write(b"x")
        assert not select.select([far.fd], [], [], 0.05)[0]


def test_every_network_interface_is_found():
    assert sorted(udp.interface_names()) == sorted(name for _, name in socket.if_nameindex())


@pytest.mark.parametrize("address", ["239.192.0.4", "127.255.255.255"])
def test_two_programs_both_hear_a_multicast_or_a_broadcast_on_loopback(monkeypatch, address):
    monkeypatch.setattr(udp, "interface_names", lambda: ["unplugged0", "lo"])
    number, line = free_port(), "\\s:GP0001*5F\\$GPHDT,12.0,T*06"
    endpoint = Endpoint(f"udp://{address}:{number}")
    with Port(endpoint) as first, Port(endpoint) as second, socket.socket(type=socket.SOCK_DGRAM) as talker:
        talker.bind(("127.0.0.1", 0))
        talker.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        talker.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        talker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        talker.sendto(f"UdPbC\0{line}\r\n".encode(), (address, number))
        assert [LineFramer().feed(port.read(10)) for port in (first, second)] == 2 * [([line], b"")]
