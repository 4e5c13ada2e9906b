"""The simulator's J1939 and NMEA 2000 frames. They share no code with the gateway's decoders, which they test.

A frame is written as in a capture: "18FEF200#CC10FFFFFFFFFFFF". A value of None is "not available".
"""

import math
from struct import pack

from edge.sim.craft import MS_PER_KN

_TO_ALL = 0xFF
_APPARENT = 2
_GNSS_FIX, _NO_FIX = 1, 0


def _frame(priority: int, pgn: int, source: int, data: bytes) -> str:
    padded = data.ljust(8, b"\xff")
    return f"{priority << 26 | pgn << 8 | source:08X}#{padded.hex().upper()}"


def _fast_packet(priority: int, pgn: int, source: int, sequence: int, data: bytes) -> list[str]:
    """The length and six bytes in the first frame, and seven in each of the others."""
    body = bytes([len(data)]) + data
    return [
        _frame(priority, pgn, source, bytes([sequence % 8 << 5 | index]) + body[at : at + 7])
        for index, at in enumerate(range(0, len(body), 7))
    ]


def _angle(degrees: float) -> int:
    return int(math.radians(degrees % 360) * 10_000)


def address_claim(source: int, serial: int) -> str:
    """Its NAME has only a serial number, and the marine industry group."""
    return _frame(6, 60928 | _TO_ALL, source, pack("<Q", 4 << 60 | serial))


def j1939_speed(source: int, rpm: float) -> str:
    return _frame(3, 61444, source, b"\xff\xff\xff" + pack("<H", round(rpm * 8)))


def j1939_load(source: int, load_pct: float) -> str:
    return _frame(3, 61443, source, bytes([0xFF, 0xFF, round(load_pct)]))


def j1939_fuel_rate(source: int, rate_l_h: float | None) -> str:
    return _frame(6, 65266, source, pack("<H", 0xFF00 if rate_l_h is None else round(rate_l_h * 20)))


def j1939_fine_total(source: int, total_l: float) -> str:
    return _frame(6, 64777, source, b"\xff" * 4 + pack("<I", int(total_l * 1000)))


def j1939_total(source: int, total_l: float) -> str:
    return _frame(6, 65257, source, b"\xff" * 4 + pack("<I", int(total_l * 2)))


def j1939_hours(source: int, running_s: int) -> str:
    return _frame(6, 65253, source, pack("<I", running_s // 180))


def engine_speed(source: int, instance: int, rpm: float) -> str:
    return _frame(2, 127488, source, pack("<BHHb", instance, round(rpm * 4), 0xFFFF, 0x7F))


def engine_readings(
    source: int, sequence: int, instance: int, rate_l_h: float | None, running_s: int, load_pct: float
) -> list[str]:
    rate = 0x7FFF if rate_l_h is None else round(rate_l_h * 10)
    data = pack("<B3HhhI", instance, 0xFFFF, 0xFFFF, 0xFFFF, 0x7FFF, rate, running_s)
    data += pack("<2HB2Hbb", 0xFFFF, 0xFFFF, 0xFF, 0, 0, round(load_pct), 0x7F)
    return _fast_packet(2, 127489, source, sequence, data)


def engine_trip(source: int, sequence: int, instance: int, total_l: float) -> list[str]:
    data = pack("<BH3h", instance, int(total_l) % 0xFFFD, 0x7FFF, 0x7FFF, 0x7FFF)
    return _fast_packet(5, 127497, source, sequence, data)


def gnss_fix(source: int, sequence: int, time_s: float, position_deg: tuple[float, float] | None) -> list[str]:
    days, into_day_s = divmod(time_s, 86_400)
    unknown = 2**63 - 1
    lat, lon = (round(degrees * 1e16) for degrees in position_deg) if position_deg else (unknown, unknown)
    method, satellites = (_GNSS_FIX, 9) if position_deg else (_NO_FIX, 0)
    data = pack("<BHI3q", 0xFF, int(days), round(into_day_s * 10_000), lat, lon, unknown)
    data += pack("<3B2hiB", method << 4, 0xFC, satellites, 90, 0x7FFF, 0x7FFFFFFF, 0)
    return _fast_packet(3, 129029, source, sequence, data)


def course_and_speed(source: int, cog_deg: float, sog_kn: float) -> str:
    return _frame(2, 129026, source, pack("<2B2H", 0xFF, 0xFC, _angle(cog_deg), round(100 * sog_kn * MS_PER_KN)))


def true_heading(source: int, heading_deg: float) -> str:
    return _frame(2, 127250, source, pack("<BH2hB", 0xFF, _angle(heading_deg), 0x7FFF, 0x7FFF, 0xFC))


def apparent_wind(source: int, wind: tuple[float, float] | None) -> str:
    """`wind` is its speed in m/s and its angle in degrees."""
    speed, angle = (round(100 * wind[0]), _angle(wind[1])) if wind else (0xFFFF, 0xFFFF)
    return _frame(2, 130306, source, pack("<B2HB", 0xFF, speed, angle, 0xF8 | _APPARENT))


def as_gateway_text(frame: str, time_s: float) -> str:
    """Yacht Devices RAW."""
    identifier, data_hex = frame.split("#")
    minutes, milliseconds = divmod(int(1000 * time_s) % 86_400_000, 60_000)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
    return f"{clock} R {identifier} {bytes.fromhex(data_hex).hex(' ').upper()}"
