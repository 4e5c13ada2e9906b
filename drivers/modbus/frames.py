"""Cutting an overheard RTU byte stream into frames, by their structure and CRC.

The standard separates frames by silence, but USB adapters and serial servers deliver bytes in batches of their own.
"""

import struct
from collections.abc import Container
from typing import Literal, NamedTuple

from drivers.flowmeters.profile import Read
from drivers.modbus.decode import crc_holds

READS = (3, 4)
REQUEST_BYTES = 8
_MAX_FRAME_BYTES = 256
_MAX_GLITCH_BYTES = 3
# By function, the layouts of its request and its reply: the length with no data, and where the data's length is.
_BITS = ((8, None), (5, 2))
_LAYOUTS: dict[int, tuple[tuple[int, int | None], ...]] = {
    **{1: _BITS, 2: _BITS, 5: ((8, None),), 6: ((8, None),), 7: ((4, None), (5, None)), 8: ((8, None),)},
    **{11: ((4, None), (8, None)), 12: ((4, None), (5, 2)), 15: ((8, None), (9, 6)), 16: ((8, None), (9, 6))},
    **{17: ((4, None), (5, 2)), 20: ((5, 2),), 21: ((5, 2),), 22: ((10, None),), 23: ((5, 2), (13, 10))},
}


# A request or a reply is of a read of registers. "other" is a sound frame of any other function.
Kind = Literal["request", "reply", "exception", "other"]


class Frame(NamedTuple):
    kind: Kind
    data: bytes


def read_of(request: bytes) -> Read:
    return Read(*struct.unpack_from(">BHH", request, 1))


def is_glitch(data: bytes) -> bool:
    """Whether it is no more than a line gives when a driver turns on or off."""
    return len(data) <= _MAX_GLITCH_BYTES and not data.strip(b"\x00\xfe\xff")


def next_frame(data: bytes, awaited: bytes, known: Container[bytes]) -> tuple[int, Frame | None]:
    """How many bytes at the start are part of no frame, and the frame after them if it has all come.

    `awaited` is the last request if it has no reply yet, and `known` are requests that have had one. They are needed
    because a frame followed by a zero byte has a good CRC too, so a request and a short reply can look the same.
    """
    unfinished_at = len(data)
    for at in range(len(data)):
        rest = data[at : at + _MAX_FRAME_BYTES]
        if rest[:REQUEST_BYTES] in known:
            return at, Frame("request", rest[:REQUEST_BYTES])
        if awaited and rest.startswith(awaited[:2] + bytes([2 * awaited[5]])):
            size = 5 + rest[2]
            is_cut_request = len(rest) < REQUEST_BYTES and rest + b"\0" in known
            if len(rest) < size or is_cut_request:
                # Its data could hold anything, so nothing is looked for inside it.
                return min(at, unfinished_at), None
            if crc_holds(rest[:size]) and not rest.startswith(awaited):
                return at, Frame("reply", rest[:size])
        for kind, size in _possible_frames(rest):
            if size > len(rest):
                unfinished_at = min(at, unfinished_at)
            elif crc_holds(rest[:size]):
                if kind == "reply" and size == len(rest) < REQUEST_BYTES and unfinished_at == at:
                    return at, None  # one more byte may make it a request
                return at, Frame(kind, rest[:size])
    return unfinished_at, None


def _possible_frames(start: bytes) -> list[tuple[Kind, int]]:
    """The kinds and lengths of the frames that could start with these bytes."""
    if len(start) < 3:
        return [("other", 4)]
    address, function, count = start[:3]
    if function in READS:
        frames: list[tuple[Kind, int]] = []
        if address and (len(start) < 6 or 1 <= int.from_bytes(start[4:6]) <= 125):
            frames.append(("request", REQUEST_BYTES))
        if address and count % 2 == 0 and 2 <= count <= 250:
            frames.append(("reply", 5 + count))
        return frames
    if function & 0x80:
        return [("exception", 5)] if address and 1 <= count <= 11 else []
    sizes = (size + (start[at] if at and at < len(start) else 0) for size, at in _LAYOUTS.get(function, ()))
    return [("other", size) for size in sizes if size <= _MAX_FRAME_BYTES]


def is_sound(data: bytes) -> bool:
    """Whether bytes that fit no layout are a frame or two all the same, of a function of a maker's own."""
    if not 4 <= len(data) <= _MAX_FRAME_BYTES:
        return False
    return crc_holds(data) or any(crc_holds(data[:at]) and crc_holds(data[at:]) for at in range(4, min(len(data), 20)))
