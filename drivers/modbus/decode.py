"""Pairing recorded Modbus requests with their replies, and reading a profile's registers out of them."""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from pymodbus.framer.base import FramerRTU

from drivers.flowmeters.profile import SERIAL, Read, RegisterMap, conversion, serial_number, swap_bytes, unpacker

BAD_FRAME = "bad frame"
BAD_CRC = "bad CRC"
UNASKED = "reply to no request"
MISMATCH = "reply does not fit its request"
UNKNOWN_METER = "meter not in the config"

_REQUEST = struct.Struct(">BBHH")
_TCP_HEADER = struct.Struct(">HHH")


def crc_holds(frame: bytes) -> bool:
    """Whether an RTU frame ends in its right checksum."""
    # pymodbus's own loop over its table takes over twice as long, which adds 3% to a day's replay.
    crc, table = 0xFFFF, FramerRTU.crc16_table
    for byte in frame:
        crc = (crc >> 8) ^ table[(crc ^ byte) & 0xFF]
    return not crc


class BadFrame(Exception):
    """The message is the reason that the frame is counted under."""


class _Field(NamedTuple):
    name: str
    unpack_from: Callable[[Any, int], tuple[Any, ...]]
    swap: bool
    offset: int
    scale: float
    add: float


class _Plan(NamedTuple):
    header: bytes  # address, function and byte count of the right reply
    fields: tuple[_Field, ...]
    swaps: bool


def _body(frame_hex: str, is_tcp: bool) -> bytes:
    """The address and the PDU."""
    try:
        frame = bytes.fromhex(frame_hex)
    except ValueError:
        raise BadFrame(BAD_FRAME) from None
    if is_tcp:
        if len(frame) < 9 or _TCP_HEADER.unpack_from(frame)[1:] != (0, len(frame) - 6):
            raise BadFrame(BAD_FRAME)
        return frame[6:]
    if len(frame) < 5 or not crc_holds(frame):
        raise BadFrame(BAD_CRC)
    return frame[:-2]


def _unpack_serial(layout: struct.Struct, words: bytes, offset: int) -> tuple[float]:
    return (serial_number(layout.unpack_from(words, offset)[0]),)


class BusDecoder:
    """Takes any read that covers a profile's registers, however the poller grouped them."""

    def __init__(self, profiles: Mapping[int, RegisterMap]) -> None:
        self._profiles = profiles
        # A poller repeats the same few requests for ever, and healthy or idle meters the same few replies.
        self._plan = lru_cache(maxsize=256)(self._make_plan)
        self.decode = lru_cache(maxsize=256)(self._decode)

    def asked_for(self, request_hex: str, is_tcp: bool) -> tuple[int, list[str]]:
        """The device's address, and the names of the registers that a request reads. Raises BadFrame."""
        header, fields, _ = self._plan("0000" + request_hex[4:] if is_tcp else request_hex, is_tcp)
        return header[0], [field.name for field in fields]

    def _decode(self, request_hex: str, reply_hex: str, is_tcp: bool) -> tuple[int, Mapping[str, float]]:
        """The meter's address, and its registers in kg/h, m3/h, kg, m3, kg/m3 and degrees C. Raises BadFrame."""
        reply = _body(reply_hex, is_tcp)
        if not request_hex:
            raise BadFrame(UNASKED)
        if is_tcp:
            if request_hex[:4] != reply_hex[:4]:
                raise BadFrame(MISMATCH)
            request_hex = "0000" + request_hex[4:]
        header, fields, swaps = self._plan(request_hex, is_tcp)
        if not reply.startswith(header) or len(reply) != 3 + header[2]:
            is_exception = reply[0] == header[0] and reply[1] == header[1] | 0x80
            raise BadFrame(f"Modbus exception {reply[2]}" if is_exception else MISMATCH)
        words = reply[3:]
        swapped = swap_bytes(words) if swaps else words
        values = {}
        for name, unpack_from, swap, offset, scale, add in fields:
            values[name] = unpack_from(swapped if swap else words, offset)[0] * scale + add
        return header[0], values

    def _make_plan(self, request_hex: str, is_tcp: bool) -> _Plan:
        request = _body(request_hex, is_tcp)
        if len(request) != _REQUEST.size:
            raise BadFrame(BAD_FRAME)
        address, function, first, words = _REQUEST.unpack(request)
        if function not in (3, 4) or not 1 <= words <= 125:
            raise BadFrame(BAD_FRAME)
        if (profile := self._profiles.get(address)) is None:
            raise BadFrame(UNKNOWN_METER)
        fields = []
        for name in profile.covered_by(Read(function, first, words)):
            register = profile.registers[name]
            if register.type == "text":
                layout, swap = struct.Struct(f"{2 * register.words}s"), False
            else:
                layout, swap = unpacker(register.type, register.byte_order or profile.byte_order)
            unpack_from = partial(_unpack_serial, layout) if name == SERIAL else layout.unpack_from
            offset = 2 * (register.address - first)
            fields.append(_Field(name, unpack_from, swap, offset, *conversion(name, register)))
        return _Plan(bytes((address, function, 2 * words)), tuple(fields), any(field.swap for field in fields))
