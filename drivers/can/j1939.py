"""What each J1939 PGN that we use says. All are single frames, and little-endian."""

from math import nan
from struct import Struct

from drivers.can.messages import Layout, Message, Topic

# A field whose top byte is above 0xFA holds a code, such as 0xFE for an error and 0xFF for "not available".
_U8_END, _U16_END, _U32_END = 0xFB, 0xFB00, 0xFB000000
_U16, _U32, _TWO_U32, _U64 = (Struct(layout).unpack_from for layout in ("<H", "<I", "<II", "<Q"))
_ENGINE = Topic.ENGINE  # looking it up takes a measurable share of a frame's time


def _scaled(raw: int, end: int, scale: float) -> float:
    return raw * scale if raw < end else nan


def engine_speed(data: bytes) -> Message:
    return Message(_ENGINE, (("rpm", _scaled(_U16(data, 3)[0], _U16_END, 0.125)),))


def engine_load(data: bytes) -> Message:
    return Message(_ENGINE, (("load_pct", _scaled(data[2], _U8_END, 1.0)),))


def fuel_rate(data: bytes) -> Message:
    return Message(_ENGINE, (("reported_l_h", _scaled(_U16(data)[0], _U16_END, 0.05)),))


def fuel_used(data: bytes) -> Message:
    trip_l, total_l = (_scaled(raw, _U32_END, 0.5) for raw in _TWO_U32(data))
    return Message(_ENGINE, (("total_l", total_l), ("trip_l", trip_l)))


def fine_fuel_used(data: bytes) -> Message:
    trip_l, total_l = (_scaled(raw, _U32_END, 0.001) for raw in _TWO_U32(data))
    return Message(_ENGINE, (("fine_total_l", total_l), ("fine_trip_l", trip_l)))


def engine_hours(data: bytes) -> Message:
    return Message(_ENGINE, (("hours_h", _scaled(_U32(data)[0], _U32_END, 0.05)),))


def fuel_levels(data: bytes) -> Message:
    first_pct, second_pct = (_scaled(data[at], _U8_END, 0.4) for at in (1, 6))
    return Message(Topic.TANK, (("level_pct", first_pct), ("second_level_pct", second_pct)))


def address_claim(data: bytes) -> Message:
    return Message(Topic.CLAIM, name=_U64(data)[0])


# J1939 pads every message to eight bytes, so a shorter one was cut.
LAYOUTS = {
    60928: Layout(address_claim, 8),  # NMEA 2000 has the same
    61443: Layout(engine_load, 8, 50),
    61444: Layout(engine_speed, 8),
    64777: Layout(fine_fuel_used, 8, 1000),
    65253: Layout(engine_hours, 8),
    65257: Layout(fuel_used, 8),
    65266: Layout(fuel_rate, 8, 100),
    65276: Layout(fuel_levels, 8, 1000),
}
