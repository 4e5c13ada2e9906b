"""What each NMEA 0183 sentence says, in the product's units.

A function takes a sentence's fields, the address first, and returns readings. NaN is a void or empty field.
A field that is not what the sentence allows raises ValueError or LookupError.
"""

import re
from collections.abc import Callable
from math import nan
from typing import NamedTuple

from drivers.nmea0183.ais import own_report

# A channel name and its value. Shaft and engine channels are named by source letter and number: "S1_rpm".
Readings = tuple[tuple[str, float], ...]
Fields = list[str]

_MS_PER_UNIT = {"M": 1.0, "N": 1852 / 3600, "K": 1 / 3.6, "S": 0.44704}
_GILL_MS_PER_UNIT = {**_MS_PER_UNIT, "P": 0.44704, "F": 0.00508}
# Gill sensors put a number where others put A. 60 is "heating enabled and working" on a WindObserver.
_GOOD_WIND_STATUS = ("A", "00", "60")
NO_FIX_MODES = ("N", "M", "S")  # not valid, typed in by hand, and from a simulator
NO_FIX_QUALITIES = ("", "0", "7", "8")  # the same in a GGA
_MAX_SHAFT_NUMBER = 15
_TACHOMETER = re.compile(r"(?i)(?:(shaft|prop(?:eller)?)|eng(?:ine)?|)[ _]?(?:rpm|speed)?[ _#]*(\d*)(?:[ _]?rpm)?")


def _number(text: str) -> float:
    if not text:
        return nan
    if text[-1] not in "0123456789. ":  # float() would take "nan" and "inf"
        raise ValueError(text)
    return float(text)


def _first(*choices: tuple[str, float]) -> float:
    """The first filled field of several that say the same in different units, times its factor."""
    for text, factor in choices:
        if text:
            return _number(text) * factor
    return nan


def _signed(text: str, letter: str, positive: str, negative: str) -> float:
    return _number(text) * {positive: 1, negative: -1}[letter] if text else nan


def _degrees(signed_degrees_minutes: float) -> float:
    degrees, minutes = divmod(abs(signed_degrees_minutes), 100)
    if minutes >= 60:
        raise ValueError("minutes of arc run to 60")
    return degrees + minutes / 60 if signed_degrees_minutes >= 0 else -degrees - minutes / 60


def _position(f: Fields, at: int, valid: bool) -> Readings:
    lat_deg = lon_deg = nan
    if valid and f[at] and f[at + 2]:
        lat_deg = _degrees(_signed(f[at], f[at + 1], "N", "S"))
        lon_deg = _degrees(_signed(f[at + 2], f[at + 3], "E", "W"))
    # Receivers with no fix yet have been known to call 0 N 0 E valid.
    if lat_deg == lon_deg == 0 or abs(lat_deg) > 90 or abs(lon_deg) > 180:
        lat_deg = lon_deg = nan
    return ("lat_deg", lat_deg), ("lon_deg", lon_deg)


def _has_fix(f: Fields, mode_at: int) -> bool:
    return len(f) <= mode_at or f[mode_at] not in NO_FIX_MODES


def _track(sog_kn: float = nan, cog_deg: float = nan) -> Readings:
    return ("sog_kn", sog_kn), ("cog_deg", cog_deg)


def _apparent_wind(speed_ms: float = nan, angle_deg: float = nan) -> Readings:
    return ("wind_rel_speed_ms", speed_ms), ("wind_rel_angle_deg", angle_deg)


def rmc(f: Fields) -> Readings:
    valid = f[2] == "A" and _has_fix(f, 12)
    return _position(f, 3, valid) + (_track(_number(f[7]), _number(f[8])) if valid else _track())


def gga(f: Fields) -> Readings:
    return _position(f, 2, f[6] not in NO_FIX_QUALITIES)


def gll(f: Fields) -> Readings:
    return _position(f, 1, (len(f) <= 6 or f[6] != "V") and _has_fix(f, 7))


def vtg(f: Fields) -> Readings:
    if len(f) == 5 and f[2] != "T":  # before version 2.0 there were no unit letters
        return _track(_first((f[3], 1), (f[4], 1 / 1.852)), _number(f[1]))
    if not _has_fix(f, 9):
        return _track()
    if f[6] not in ("N", "") or (not f[5] and f[8] not in ("K", "")):
        raise ValueError("the speed is in neither knots nor km/h")
    return _track(_number(f[5]) if f[5] else _number(f[7]) / 1.852, _number(f[1]))


def hdt(f: Fields) -> Readings:
    return (("heading_deg", _number(f[1])),)


def ths(f: Fields) -> Readings:
    return (("heading_deg", _number(f[1]) if f[2] in ("A", "E") else nan),)


def hdg(f: Fields) -> Readings:
    """A compass heading is true only once its variation is known. No deviation given means none."""
    sensor_deg, deviation_deg = _number(f[1]), _signed(f[2], f[3], "E", "W") if f[2] else 0.0
    true_deg = (sensor_deg + deviation_deg + _signed(f[4], f[5], "E", "W")) % 360
    return (("heading_deg", true_deg if 0 <= sensor_deg <= 360 else nan),)


def vhw(f: Fields) -> Readings:
    return ("stw_kn", _number(f[5]) if f[5] else _number(f[7]) / 1.852), ("heading_deg", _number(f[1]))


def vbw(f: Fields) -> Readings:
    return (("stw_kn", _number(f[1]) if f[3] == "A" else nan),)


def vdr(f: Fields) -> Readings:
    return ("current_speed_kn", _number(f[5])), ("current_dir_deg", _number(f[1]))


def dpt(f: Fields) -> Readings:
    return (("depth_m", _number(f[1])),)


def dbt(f: Fields) -> Readings:
    return (("depth_m", _number(f[3]) if f[3] else _first((f[1], 0.3048), (f[5], 1.8288))),)


def mwv(f: Fields) -> Readings:
    if f[2] == "T":  # relative to the bow and, on most instruments, to the water: neither of our winds
        return ()
    if len(f) > 5 and f[5] not in _GOOD_WIND_STATUS:
        return _apparent_wind()
    if f[2] != "R":
        raise ValueError("neither relative nor true")
    return _apparent_wind(_number(f[3]) * _MS_PER_UNIT[f[4]] if f[3] else nan, _number(f[1]))


def vwr(f: Fields) -> Readings:
    speed_ms = _first((f[3], _MS_PER_UNIT["N"]), (f[5], 1), (f[7], _MS_PER_UNIT["K"]))
    angle_deg = _signed(f[1], f[2], "R", "L")
    return _apparent_wind(speed_ms, angle_deg % 360 if abs(angle_deg) <= 180 else nan)


def mwd(f: Fields) -> Readings:
    # An instrument that knows no direction has no compass, so its speed is not over ground either.
    speed_ms = _first((f[5], _MS_PER_UNIT["N"]), (f[7], 1)) if f[1] else nan
    return ("wind_true_speed_ms", speed_ms), ("wind_true_dir_deg", _number(f[1]))


def gill_polar(f: Fields) -> Readings:
    if f[4] not in _GOOD_WIND_STATUS:
        return _apparent_wind()
    if f[1].startswith(("+", "-")):
        raise ValueError("a UV frame, not a polar one")
    return _apparent_wind(_number(f[2]) * _GILL_MS_PER_UNIT[f[3]], _number(f[1]))


def _shaft(letter: str, number: str) -> str:
    if letter not in ("S", "E") or not 0 <= int(number or 0) <= _MAX_SHAFT_NUMBER:
        raise ValueError("no such shaft or engine")
    return f"{letter}{int(number or 0)}"


def rpm(f: Fields) -> Readings:
    source, valid = _shaft(f[1], f[2]), len(f) <= 5 or f[5] == "A"
    return (f"{source}_rpm", _number(f[3]) if valid else nan), (f"{source}_pitch_pct", _number(f[4]) if valid else nan)


def xdr(f: Fields) -> Readings:
    """Groups of type, value, unit and name. A tachometer is type T, unit R, named like "ENGINE#1"."""
    readings = []
    for kind, value, unit, name in zip(f[1::4], f[2::4], f[3::4], f[4::4], strict=False):
        # Generators, fans and turbochargers have tachometers too, so the name must say that it is ours.
        if kind == "T" and unit == "R" and (found := _TACHOMETER.fullmatch(name)):
            letter = "S" if found[1] else "E"
            readings.append((f"{_shaft(letter, found[2])}_rpm", _number(value)))
    return tuple(readings)


def vdo(f: Fields) -> Readings:
    """Own ship only: VDM holds the same reports from other vessels. A position report fits in one sentence."""
    if f[1] != "1" or f[2] != "1" or (report := own_report(f[5])) is None:
        return ()
    return tuple(zip(("lat_deg", "lon_deg", "sog_kn", "cog_deg", "heading_deg"), report, strict=True))


class Kind(NamedTuple):
    read: Callable[[Fields], Readings]
    # With no checksum, a sentence needs this many fields after its address to show that none that we use was cut.
    whole_fields: int
    rank: int = 0  # among sources of one quantity, the lowest leads
    whole_end: re.Pattern[str] | None = None  # and, where we use its last field, it must end like this


GILL = "Gill"
LAST_RESORT = 99  # a rank behind that of every instrument, on any kind of port
SENTENCES = {
    "RMC": Kind(rmc, 11),
    "GGA": Kind(gga, 10),
    "GLL": Kind(gll, 4),
    "VTG": Kind(vtg, 4, rank=1),
    "ZDA": Kind(lambda _: (), 5),
    "HDT": Kind(hdt, 2),
    "THS": Kind(ths, 2),
    "HDG": Kind(hdg, 5, rank=1),
    "VHW": Kind(vhw, 8, rank=2),
    "VBW": Kind(vbw, 6),
    "VDR": Kind(vdr, 6),
    "DPT": Kind(dpt, 2),
    "DBT": Kind(dbt, 6, rank=1),
    "MWV": Kind(mwv, 5),
    "VWR": Kind(vwr, 8, rank=1),
    "MWD": Kind(mwd, 8),
    "RPM": Kind(rpm, 5),
    "XDR": Kind(xdr, 4, rank=1, whole_end=re.compile(r"(?i)[a-z#]\d+$|rpm$|,[^T],[^,]*,[^,]*,[^,]*$")),
    "VDO": Kind(vdo, 6, rank=LAST_RESORT),
    GILL: Kind(gill_polar, 5),
}
