"""A SocketCAN interface, opened for listening."""

import errno
import os
import socket
import struct

from drivers.can.frames import FRAME_BYTES, MAX_IDENTIFIER, pgn_mask
from drivers.can.listener import LAYOUTS
from drivers.ports.endpoint import Endpoint, PortError

_FRAME = struct.Struct("=IB3x8s")  # struct can_frame in linux/can.h
_FILTER = struct.Struct("=II")  # struct can_filter: a frame passes if its bits under the mask equal the identifier's
_EXTENDED, _REMOTE, _ERROR = 1 << 31, 1 << 30, 1 << 29
_BUFFER_BYTES = 1 << 20


def open_can_socket(endpoint: Endpoint) -> socket.socket:
    """The kernel passes on only the PGNs that we use. Raises PortError."""
    filters = b"".join(_FILTER.pack(_EXTENDED | pgn << 8, _EXTENDED | _REMOTE | pgn_mask(pgn)) for pgn in LAYOUTS)
    try:
        bus = socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW)
    except OSError as error:
        reason = "this kernel has no CAN support, or the service's unit does not allow AF_CAN"
        is_barred = error.errno in (errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT)
        raise PortError("no bus", f"{endpoint.url}: {reason if is_barred else error.strerror}") from None
    try:
        bus.setblocking(False)
        bus.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        bus.setsockopt(socket.SOL_CAN_RAW, socket.CAN_RAW_FILTER, filters)
        bus.bind((endpoint.url.removeprefix("can://"),))
    except OSError as error:
        bus.close()
        raise PortError("no bus", f"{endpoint.url}: {error.strerror or error}") from None
    return bus


def waiting_frames(endpoint: Endpoint, fd: int, most: int) -> list[str]:
    """The data frames with 29-bit identifiers that have arrived, as text. It does not wait. Raises PortError."""
    frames = []
    for _ in range(most):
        try:
            raw = os.read(fd, _FRAME.size + 1)
        except BlockingIOError:
            break
        except OSError as error:  # the interface is down, or was unplugged
            raise PortError("no bus", f"{endpoint.url}: {error.strerror}") from None
        if len(raw) == _FRAME.size:
            identifier, length, data = _FRAME.unpack(raw)
            if identifier & (_EXTENDED | _REMOTE | _ERROR) == _EXTENDED and length <= FRAME_BYTES:
                frames.append(f"{identifier & MAX_IDENTIFIER:08X}#{data[:length].hex().upper()}")
    return frames
