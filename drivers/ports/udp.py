"""Listening for datagrams: those sent to this machine, broadcast, or sent to a multicast group."""

import errno
import socket
import struct
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Any


def bind_udp(host: str, number: int) -> socket.socket:
    """Raises OSError."""
    family, kind, _, _, address = socket.getaddrinfo(host, number, type=socket.SOCK_DGRAM)[0]
    own = ip_address(address[0])
    port = socket.socket(family, kind | socket.SOCK_NONBLOCK)
    try:
        port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        # Every listener gets its copy of a broadcast or a multicast. What is sent to one address reaches only one.
        if own.is_multicast or own.is_unspecified or _is_broadcast(family, address):
            port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        port.bind(address)
        if own.is_multicast:
            _join(port, own)
    except OSError:
        port.close()
        raise
    return port


def _is_broadcast(family: int, address: tuple[Any, ...]) -> bool:
    """Only the kernel knows the netmasks. It refuses to connect to a broadcast address. Nothing is sent."""
    with socket.socket(family, socket.SOCK_DGRAM) as trial:
        return trial.connect_ex(address) == errno.EACCES


def interface_names() -> list[str]:
    """socket.if_nameindex needs a netlink socket, which the service's unit does not allow."""
    lines = Path("/proc/self/net/dev").read_text(errors="surrogateescape").splitlines()
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def _join(port: socket.socket, group: IPv4Address | IPv6Address) -> None:
    """On every interface. Left to choose, the kernel takes that of the default route, which aboard is the modem."""
    has_joined = False
    for name in interface_names():
        with suppress(OSError):
            index = socket.if_nametoindex(name)
            if group.version == 4:
                port.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, struct.pack("4s4xi", group.packed, index))
            else:
                port.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, struct.pack("16si", group.packed, index))
            has_joined = True
    if not has_joined:
        raise OSError(errno.ENETDOWN, "no network interface can join this multicast group")
