"""Any number in any sentence that pynmea2 knows. Import this only when it is needed, because it imports pynmea2.

pynmea2 checks a sentence, picks its type and names its fields. It says little of which fields are flags or units, and
its `is_valid` passes a simulator's fix and refuses a good RMC of version 4.1, so that knowledge is in the tables here.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from json import dumps
from math import isnan, nan
from typing import Any, NamedTuple

import pynmea2

from drivers.nmea0183.decode import split_line
from drivers.nmea0183.sentences import NO_FIX_MODES, NO_FIX_QUALITIES

_NUMBER = re.compile(r" *[+-]?(\d{1,20}\.?\d*|\.\d+)([eE][+-]?\d{1,2})? *", re.ASCII)


def _is_a(text: str) -> bool:
    return text == "A"


def _is_real_mode(text: str) -> bool:
    """GNS has a letter for each satellite system."""
    return not text or not set(text) <= set(NO_FIX_MODES)


# By a flag's name, or its sentence and name: whether its text says that the sentence is valid.
_FLAGS: dict[str, Callable[[str], bool]] = {
    **dict.fromkeys(("status", "data_status", "status_gen", "status_cycle_lock", "warning_flag"), _is_a),
    **dict.fromkeys(("rsa_starboard_status", "rsa_port_status"), _is_a),
    **dict.fromkeys(("data_validity_water_spd", "data_validity_grnd_spd"), _is_a),
    **dict.fromkeys(("faa_mode", "mode_indicator"), _is_real_mode),
    **dict.fromkeys(("TTM.status", "target_status"), lambda text: text != "L"),  # a lost target
    **dict.fromkeys(("gps_quality", "quality"), lambda text: text not in ("", "0")),
    "gps_qual": lambda text: text not in NO_FIX_QUALITIES,
    "GSA.mode_fix_type": lambda text: text in ("2", "3"),
    "ASHRHPR.status": lambda _: True,  # the kind of solution
    "nav_stat": lambda text: text != "NF",
}
_MODES = ("faa_mode", "mode_indicator")  # a later edition of the standard added these
# A flag that speaks only for the fields whose names hold this word.
_FLAG_SCOPES = {
    "rsa_starboard_status": "starboard",
    "rsa_port_status": "port",
    "data_validity_water_spd": "water",
    "data_validity_grnd_spd": "grnd",
}
# A unit, or a side, follows its number, but for those in _DISTANT_UNITS.
_UNIT_FIELD = re.compile(
    r"(?!cog_unit)(units?|unit_\w+|\w+_units?|\w_celsius|\w+_(miles|kts|kmph)_sym|trip_\w+_miles"
    r"|feets|meters|fathoms|inches|bars|knots|kilometers|km)"
)
_DISTANT_UNITS = {
    **dict.fromkeys(("OSD.speed", "OSD.drift"), "speed_unit"),
    **dict.fromkeys(("TTM.distance", "TTM.speed", "TTM.dist_cpa"), "dist_unit"),
    **dict.fromkeys(("APA.cross_track_err_mag", "APB.cross_track_err_mag"), "cross_track_unit"),
    "XTE.cross_track_err_dist": "dist_units",
}
_SIDE_FIELD = re.compile(r"(dev|var|mag_var|correction|cte_correction)_dir|l_r|dir_steer|direction")
_SIGNS = {"E": 1, "R": 1, "W": -1, "L": -1}
# Sentences that differ in one of these are about different things.
_SUBJECT_FIELDS = ("source", "engine_no", "reference", "target_number", "msg_num", "beam", "cn", "cp")
# Positions and times look like numbers, but their digits are degrees or hours and then minutes.
_NO_NUMBER = re.compile(
    r"_.*|(\w+_)?(lat|lon)(_next)?(_dir\w*)?|timestamp|datestamp|time|date|(\w+_)?(type|sym|ref)|subtype|true|magnetic"
    r"|hdg_true|source|reference|nav_status|mplaceholder"
    r"|\w*waypoint_\w+|\w*name|text|lock_flag|cog_unit|course_true"
)

# What a unit's letter may stand for. The kind of quantity tells which.
_LETTERS = {
    "M": ("m", "m/s"),
    "N": ("nm", "kn"),
    "K": ("km", "km/h"),
    "S": ("mph",),
    "f": ("ft",),
    "F": ("fathom", "F"),
    "C": ("C",),
    "B": ("bar",),
    "I": ("inHg",),
    "D": ("deg",),
}
# By a transducer's type and its unit's letter, or else by the letter alone.
_XDR_UNITS = {"PP": "Pa", "DM": "m", "VM": "m3", "VL": "L", "Rl": "L/s", "RL": "L/s", "CK": "K", "CF": "F", "FH": "Hz"}
_XDR_UNITS |= {"P": "%", "B": "bar", "C": "C", "D": "deg", "R": "rpm", "V": "V", "A": "A", "W": "W", "NN": "N"}
_XDR_UNITS |= {"Df": "ft", "Vl": "L"}


class Number(NamedTuple):
    """One number of a sentence."""

    value: float  # NaN if it is empty, no number, or void by the sentence's own flag
    # What the sentence's unit field may mean. None if it has no such field, and empty if that is blank.
    units: tuple[str, ...] | None
    subject: str  # numbers that differ in this come from different instruments, or are about different things


class Parsed(NamedTuple):
    """A sentence whose checksum holds, or that has none."""

    address: str  # such as "GPRMC"
    kind: str  # pynmea2's name for it, such as "RMC" or "ASHRATT"
    unchecked_fields: int  # how many fields it has, if it came with no checksum
    message: Any

    def number(self, field: str, where: Mapping[str, str]) -> Number | None:
        """None if the sentence does not hold the texts in `where`."""
        texts = dict(zip(field_names(self.kind), self.message.data, strict=False))
        if not _matches(texts, where):
            return None
        flags, unit_field, side_field = _companions(self.kind, field)
        value = _number(texts.get(field, ""))
        for name, is_valid in flags:
            # With no checksum, a flag that is absent may have been cut off.
            if not (is_valid(texts[name]) if name in texts else not self.unchecked_fields or name in _MODES):
                value = nan
        if side_field and value:
            value *= _SIGNS.get(texts.get(side_field, ""), nan)
        letter = texts.get(unit_field, "").strip()
        units = _LETTERS.get(letter.lower() if "feet" in field else letter, _strange(letter)) if unit_field else None
        return Number(value, units, " ".join([self.address, *(texts.get(name, "") for name in _SUBJECT_FIELDS)]))

    def transducers(self, name: str, where: Mapping[str, str]) -> Iterator[Number]:
        """Those of an XDR sentence that have this name. One name may serve several, such as volts and amperes."""
        for each in map(self.message.get_transducer, range(self.message.num_transducers)):
            if each.id.strip() == name and _matches(each._asdict(), where):
                letter = each.units.strip()
                unit = _XDR_UNITS.get(each.type + letter) or _XDR_UNITS.get(letter)
                yield Number(_number(each.value), (unit,) if unit else _strange(letter), f"{self.address} {each.type}")


@lru_cache(maxsize=256)
def parse_line(line: str) -> tuple[Parsed, ...]:
    """The sentences in a line that pynmea2 knows and finds sound."""
    sentences = []
    for start, address, rest, end, checksum in split_line(line):
        body = address + rest
        if start != "$" or not (checksum or (not end and line.endswith(body))):
            continue
        try:
            # Some devices drop the checksum's leading zero.
            message = pynmea2.parse(f"${body}*{checksum:0>2}" if checksum else f"${body.rstrip()}")
        except (pynmea2.ParseError, LookupError):  # its makers' sentences look at fields that may not be there
            continue
        if (kind := type(message).__name__) in _kinds():
            sentences.append(Parsed(address, kind, 0 if checksum else rest.count(","), message))
    return tuple(sentences)


@cache
def _kinds() -> dict[str, Any]:
    known = pynmea2.NMEASentence.__subclasses__()
    for kind in known:  # a maker's sentences are subclasses of the maker's own class
        known += kind.__subclasses__()
    return {kind.__name__: kind for kind in sorted(known, key=lambda kind: kind.__name__) if kind.fields}


def sentence_kinds() -> list[str]:
    """Those that hold a number."""
    return [kind for kind in _kinds() if number_fields(kind)]


def split_talker(sentence: str) -> tuple[str, str]:
    """The talker, if any, and pynmea2's name, from a name such as "MTW", "YXMTW" or "PRDID"."""
    if sentence.startswith("P") and sentence[1:] in _kinds():
        return "", sentence[1:]
    return (sentence[:2], sentence[2:]) if len(sentence) == 5 and sentence not in _kinds() else ("", sentence)


@cache
def field_names(kind: str) -> list[str]:
    return [name for _, name, *_ in _kinds()[kind].fields]


def number_fields(kind: str) -> list[str]:
    """The fields that may hold a reading."""
    return [
        name
        for name in field_names(kind)
        if not (_flag(kind, name) or _UNIT_FIELD.fullmatch(name) or _NO_NUMBER.fullmatch(name) or _is_side(kind, name))
    ]


def describe(lines: Iterable[str]) -> list[str]:
    """For each sentence that pynmea2 knows: its title, and its latest readings under the keys of a named channel."""
    found: dict[str, dict[str, str]] = {}
    for parsed in (parsed for line in lines for parsed in parse_line(line)):
        title = " ".join((type(parsed.message).__doc__ or "").strip().partition("\n")[0].split())
        readings = found.setdefault(f"{parsed.address}: {title or parsed.kind}", {})
        for keys, number in _all_numbers(parsed):
            if number and not isnan(number.value):
                readings[keys] = f"{number.value:.10g} {' or '.join(number.units or ())}".rstrip()
    return [
        text
        for title, readings in found.items()
        for text in (title, *(f"  {{ {keys} }} reads {reading}" for keys, reading in readings.items()))
    ]


def _all_numbers(parsed: Parsed) -> Iterator[tuple[str, Number | None]]:
    """Each with the keys that pick it out, as TOML. What a sensor sent is escaped, as it is bound for a terminal."""
    data = parsed.message.data
    if parsed.kind == "XDR":
        for kind, name in zip(map(str.strip, data[::4]), map(str.strip, data[3::4]), strict=False):
            keys = f"xdr = {dumps(name)}, where = {{ type = {dumps(kind)} }}"
            yield keys, next(parsed.transducers(name, {"type": kind}), None) if name else None
        return
    texts = zip(field_names(parsed.kind), data, strict=False)
    subject = ", ".join(f"{name} = {dumps(text.strip())}" for name, text in texts if name in _SUBJECT_FIELDS)
    where = f", where = {{ {subject} }}" if subject else ""
    for name in number_fields(parsed.kind):
        yield f'sentence = "{parsed.kind}", field = "{name}"{where}', parsed.number(name, {})


def _strange(letter: str) -> tuple[str, ...]:
    """A unit that we do not know fits no channel. It is escaped, as it is bound for a terminal."""
    return (f"the unknown unit {dumps(letter[:8])}",) if letter else ()


def _number(text: str) -> float:
    return float(text) if _NUMBER.fullmatch(text) else nan


def _matches(texts: Mapping[str, str], where: Mapping[str, str]) -> bool:
    return all(texts.get(name, "").strip() == text for name, text in where.items())


def _flag(kind: str, name: str) -> Callable[[str], bool] | None:
    return _FLAGS.get(f"{kind}.{name}") or _FLAGS.get(name)


def _is_side(kind: str, name: str) -> bool:
    # A laser rangefinder's "direction" is a bearing.
    return bool(_SIDE_FIELD.fullmatch(name)) and not kind.startswith("VTX")


@cache
def _companions(kind: str, field: str) -> tuple[list[tuple[str, Callable[[str], bool]]], str, str]:
    """The flags that speak for a field, and the names of its unit's field and its side's, if it has them."""
    names = field_names(kind)
    flags = [(name, flag) for name in names if (flag := _flag(kind, name)) and _FLAG_SCOPES.get(name, "") in field]
    following = [*names, ""][names.index(field) + 1]
    unit_field = _DISTANT_UNITS.get(f"{kind}.{field}", following if _UNIT_FIELD.fullmatch(following) else "")
    return flags, unit_field, following if _is_side(kind, following) else ""
