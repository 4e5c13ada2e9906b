"""An open serial, TCP or UDP port as a stream of bytes."""

import errno
import fcntl
import os
import re
import select
import socket
import termios
from contextlib import suppress
from typing import Self

import serial

from drivers.ports.can import open_can_socket
from drivers.ports.endpoint import Endpoint, Fault, PortError
from drivers.ports.holders import other_holder
from drivers.ports.udp import bind_udp

CONNECT_TIMEOUT_S = 3.0
_READ_BYTES = 65_536  # holds the largest datagram
_ENDS_IN_CHECKSUM = re.compile(rb"\*[0-9A-Fa-f]{2}\Z")
_FAULTS: dict[int | None, Fault] = {
    errno.ENOENT: "no port",
    errno.ENOTDIR: "no port",
    errno.ENODEV: "no port",
    errno.ENXIO: "no port",
    errno.EIO: "no port",
    errno.EACCES: "no permission",
    errno.EPERM: "no permission",
    errno.EBUSY: "in use",
    errno.EAGAIN: "in use",
    errno.EADDRINUSE: "in use",
}


class Port:
    """Opens the port at once. That, `read` and `write` raise PortError and nothing else."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.is_udp = endpoint.scheme == "udp"
        self._port = _open_serial(endpoint) if endpoint.scheme == "serial" else _open_socket(endpoint)
        self._fd = self._port.fileno()
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)

    def read(self, timeout_s: float) -> bytes:
        """What has arrived (on UDP, one datagram), as soon as there is any. Empty after the time-out."""
        if not self._poll.poll(max(timeout_s, 0) * 1000):
            return b""
        try:
            data = os.read(self._fd, _READ_BYTES)
        except BlockingIOError:
            return b""
        except OSError as error:
            raise PortError("lost", f"{self.endpoint.url}: {error.strerror}") from None
        if self.is_udp:
            # Some senders leave out the line end, and others split a line over datagrams.
            return data + b"\n" if _ENDS_IN_CHECKSUM.match(data[-3:]) else data
        if not data and self.endpoint.scheme == "serial" and os.isatty(self._fd):
            # An unplugged port is no terminal any more. This one is, so somebody else took the bytes.
            raise PortError("in use", f"another program reads {self.endpoint.url}")
        if not data:
            raise PortError("lost", f"{self.endpoint.url} was unplugged or closed")
        return data

    def write(self, frame: bytes) -> None:
        if self.endpoint.is_listen_only or self.endpoint.scheme == "can":
            raise PortError("no permission", f"{self.endpoint.url} is only listened to")
        try:
            if os.write(self._fd, frame) < len(frame):
                raise PortError("lost", f"{self.endpoint.url} takes no more data")
        except OSError as error:
            raise PortError("lost", f"{self.endpoint.url}: {error.strerror}") from None

    def close(self) -> None:
        if self.endpoint.scheme == "serial":
            with suppress(OSError, ValueError):  # it would last for as long as any other program has the port open
                fcntl.ioctl(self._port.fileno(), termios.TIOCNXCL)
        self._port.close()

    def fileno(self) -> int:
        return self._fd

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open_serial(endpoint: Endpoint) -> serial.Serial:
    # Before opening it, which would change the other program's baud rate.
    if holder := other_holder(endpoint.url):
        raise PortError("in use", f"{endpoint.url} is held by {holder}")
    # A pseudo-terminal has no parity, and refuses to be given one.
    is_pseudo = os.path.realpath(endpoint.url).startswith("/dev/pts/")
    parity = "none" if is_pseudo else endpoint.parity
    try:
        port = serial.Serial(
            endpoint.url, endpoint.baud, parity=parity[0].upper(), stopbits=endpoint.stop_bits, exclusive=True
        )
    except (OSError, termios.error, ValueError) as error:
        fault = _FAULTS.get(getattr(error, "errno", None), "not a serial port")
        raise PortError(fault, endpoint.url) from None
    # This keeps out later programs that ignore the lock. On a pseudo-terminal it would outlast us, and keep us out too.
    if not is_pseudo:
        with suppress(OSError):
            fcntl.ioctl(port.fileno(), termios.TIOCEXCL)
    return port


def _open_socket(endpoint: Endpoint) -> socket.socket:
    if endpoint.scheme == "can":
        return open_can_socket(endpoint)
    try:
        if endpoint.scheme == "udp":
            return bind_udp(*endpoint.host_and_port)
        port = socket.create_connection(endpoint.host_and_port, CONNECT_TIMEOUT_S)
        port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        fault = _FAULTS.get(error.errno, "unreachable") if endpoint.scheme == "udp" else "unreachable"
        raise PortError(fault, f"{endpoint.url}: {error.strerror or error}") from None
    return port
