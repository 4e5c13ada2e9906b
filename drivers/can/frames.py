"""A frame's identifier, its text form, and the joining of NMEA 2000 fast packets.

A frame's text is its 29-bit identifier and its data, in hex: "18FEF200#CC10FFFFFFFFFFFF". More than eight bytes of data
are a whole fast packet, which a gateway has already joined.
"""

from msgspec import Struct

FRAME_BYTES = 8
MAX_MESSAGE_BYTES = 223
MAX_IDENTIFIER = 0x1FFFFFFF
_FIRST_BROADCAST_FORMAT = 240  # below it, the PGN's low byte is a destination
_MAX_PACKET_MS = 750


def pgn_of(identifier: int) -> int:
    return (identifier & pgn_mask(identifier >> 8)) >> 8


def pgn_mask(pgn: int) -> int:
    """The bits of an identifier that tell this PGN from all others."""
    return (0x3FFFF if pgn >> 8 & 0xFF >= _FIRST_BROADCAST_FORMAT else 0x3FF00) << 8


def frame_text(pgn: int, source: int, data_hex: str, priority: int = 6) -> str:
    return f"{priority << 26 | pgn << 8 | source:08X}#{data_hex}"


def frame_index(frame: bytes) -> int:
    """A frame's place in its fast packet, from 0."""
    return frame[0] & 0x1F


class FastPacket(Struct):
    """Joins one source's frames of one PGN. It gives a message only if every frame came, in order and in time."""

    data: bytes = b""
    missing_bytes: int = 0  # above 0 while a packet is open
    last_frame: bytes = b""
    last_ms: int = 0
    is_dropped: bool = False  # the packet of the last frame has been counted as broken

    def add(self, time_ms: int, frame: bytes) -> tuple[bytes | None, bool]:
        """The message that this frame completes, and whether it shows a packet to be broken. `frame` is not empty."""
        last, is_in_time = self.last_frame, abs(time_ms - self.last_ms) <= _MAX_PACKET_MS
        self.last_frame, self.last_ms = frame, time_ms
        if frame == last and is_in_time:  # a sender repeats a frame after an error on the bus
            return None, False
        was_open = self.missing_bytes > 0
        if frame_index(frame) == 0 and len(frame) == FRAME_BYTES and frame[1] <= MAX_MESSAGE_BYTES:
            self.data, self.missing_bytes, self.is_dropped = b"", frame[1], False
            return self._append(frame[2:]), was_open
        is_whole = len(frame) == FRAME_BYTES or len(frame) > self.missing_bytes
        if was_open and frame[0] == last[0] + 1 and is_in_time and is_whole:
            return self._append(frame[1:]), False
        is_counted = self.is_dropped and frame[0] >> 5 == last[0] >> 5 and frame[0] > last[0]
        self.data, self.missing_bytes, self.is_dropped = b"", 0, True
        return None, not is_counted

    def _append(self, part: bytes) -> bytes | None:
        part = part[: self.missing_bytes]  # the rest is padding
        self.data += part
        self.missing_bytes -= len(part)
        return None if self.missing_bytes else self.data
