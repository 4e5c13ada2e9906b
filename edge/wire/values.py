"""What a field of a record or a status may hold. It follows from the field's type and from the unit in its name,
so a new field is checked with no change here.

An odd value is left out wherever its absence means "unknown". Elsewhere it raises Odd.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import NODEFAULT, inspect

from edge.records.channels import channel, is_channel
from edge.wire.messages import TIME_LIMIT_S

MAX_NUMBER = 1e15
MAX_TEXT = 600
MAX_ITEMS = 64  # of a list or a map, such as engines, meters or open alerts
MAX_CHANNELS = 256

Bounds = tuple[float, float]  # both are allowed
# Returns the value to use, and adds the path of whatever it had to change or leave out.
Check = Callable[[Any, list[str]], Any]

_ANY_NUMBER: Bounds = (-MAX_NUMBER, MAX_NUMBER)
_COUNT: Bounds = (0, MAX_NUMBER)
# By the end of "Type.field". The first that fits counts. Fuel may be negative, since it is supply less return.
_BOUNDS: dict[str, Bounds] = {
    ".economical_extra_s": (-TIME_LIMIT_S, TIME_LIMIT_S),
    ".age_s": _ANY_NUMBER,
    "Channel.decimals": (-20, 20),
    "Minute.time_s": (0, TIME_LIMIT_S - 61),
    **{f"Minute.{name}": (0, 120) for name in ("rows", "activity_s", "running_s", "running_unknown_s")},
    "Minute.assist_unknown_s": (0, 120),
    "Minute.distance_nm": (0, 10),
    "Minute.transit_nm": (0, 10),
    "EngineSetup.ceiling_kg_h": _COUNT,
    "_s": (0, TIME_LIMIT_S - 1),
    "_nm": (0, 1e7),
    "_t": (1e-6, 1e7),
}
_BY_CHANNEL = ("Minute.means", "Vessel.channels")
# Maps in which an entry that is absent counts as zero.
_SUMS = ("activity_s", "running_s", "running_unknown_s")
# Fuel is worked out from these, so a part of one would give a wrong figure.
_ALL_OR_NOTHING = ("EngineSetup",)
_NUMBER_TYPES = frozenset([int, float])  # and so not bool
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Odd(ValueError):
    """A value that cannot be used, and cannot be done without. The message is its path."""


@cache
def check_of(struct: type, may_lack_numbers: bool = False) -> Check:
    """For the fields of a struct, as a dict. Fields that the struct does not have pass unchanged.

    A number whose default is 0 is left out only with `may_lack_numbers`: the caller must then show it as unknown.
    """
    return _check(inspect.type_info(struct), "", may_lack_numbers)


def storable_text(text: str) -> str:
    """PostgreSQL takes no NUL, and UTF-8 has no lone surrogates."""
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


@lru_cache(maxsize=4096)
def channel_bounds(name: str) -> Bounds:
    """Far wider than the channel's own range, which a sum or a filter may pass and a later version may widen."""
    if not is_channel(name):
        return _ANY_NUMBER
    entry = channel(name)
    margin = 10 * (entry.high - entry.low)
    return entry.low - margin, entry.high + margin


def _check(kind: inspect.Type, name: str, may_lack_numbers: bool) -> Check:
    most = MAX_CHANNELS if name in _BY_CHANNEL else MAX_ITEMS
    match kind:
        case inspect.StructType():
            return _struct(kind, may_lack_numbers)
        case inspect.UnionType(types=(only, inspect.NoneType())):
            check = _check(only, name, may_lack_numbers)
            return lambda value, odd: None if value is None else check(value, odd)
        case inspect.DictType():
            check = _check(kind.value_type, name, may_lack_numbers)
            check_entry = _mean if name in _BY_CHANNEL else lambda _key, value, odd: check(value, odd)
            return _map(check_entry, most, is_sum=name.endswith(_SUMS))
        case inspect.ListType() | inspect.VarTupleType():
            return _list(_check(kind.item_type, name, may_lack_numbers), most)
        case inspect.IntType() | inspect.FloatType():
            is_whole = isinstance(kind, inspect.IntType)
            by_unit = (bounds for ending, bounds in _BOUNDS.items() if name.endswith(ending))
            return _number(next(by_unit, _COUNT if is_whole else _ANY_NUMBER), is_whole)
        case inspect.BoolType():
            return _flag
        case inspect.StrType(pattern=str(pattern)):
            return _matching(re.compile(pattern))
        case inspect.StrType() | inspect.LiteralType():  # a kind that is not known is a later version's
            return _zone if name.endswith(".timezone") else _text
    raise TypeError(f"{name} has a type that cannot be checked: {kind}")


def _struct(kind: inspect.StructType, may_lack_numbers: bool) -> Check:
    checks = {f.name: _check(f.type, f"{kind.cls.__name__}.{f.name}", may_lack_numbers) for f in kind.fields}
    required = {field.name for field in kind.fields if field.required}
    # Without its end, a trip or an alert would be open. The other defaults here would pass for figures.
    needed = required | {"end_s"}
    if not may_lack_numbers:
        needed |= {f.name for f in kind.fields if f.default is not NODEFAULT and isinstance(f.default, int | float)}
        needed |= set(_SUMS)

    def check(fields: Any, odd: list[str]) -> dict[str, Any]:
        if not isinstance(fields, dict):
            raise Odd("")
        if not required <= fields.keys():
            raise Odd(min(required - fields.keys()))
        usable: dict[str, Any] = {}
        inner: list[str] = []
        for name, value in fields.items():
            try:
                usable[name] = checks[name](value, inner) if name in checks else value
            except Odd:
                if name in needed:
                    raise Odd(name) from None
                inner[:] = [""]
            if inner and kind.cls.__name__ in _ALL_OR_NOTHING:
                raise Odd(name)
            if inner:
                odd += [f"{name}.{path}" if path else name for path in dict.fromkeys(inner)]
                inner.clear()
        return usable

    return check


def _map(check_entry: Callable[[str, Any, list[str]], Any], most: int, is_sum: bool) -> Check:
    def check(entries: Any, odd: list[str]) -> dict[str, Any]:
        if not isinstance(entries, dict):
            raise Odd("")
        usable = {}
        for key, value in islice(entries.items(), most):
            try:
                name = _text(key, odd)
                usable[name] = check_entry(name, value, odd)
            except Odd:
                continue
        if len(usable) < len(entries):
            if is_sum:
                raise Odd("")
            odd.append("")
        return usable

    return check


def _list(check_item: Check, most: int) -> Check:
    def check(items: Any, odd: list[str]) -> list[Any]:
        if not isinstance(items, list | tuple):
            raise Odd("")
        usable = []
        for item in items[:most]:
            try:
                usable.append(check_item(item, odd))
            except Odd:
                continue
        if len(usable) < len(items):
            odd.append("")
        return usable

    return check


def _number(bounds: Bounds, is_whole: bool) -> Check:
    low, high = bounds

    def check(value: Any, _odd: list[str]) -> float:
        if type(value) not in _NUMBER_TYPES or not low <= value <= high or (is_whole and value % 1):
            raise Odd("")
        # In the compact encoding, one fraction in a column makes floats of all its whole numbers.
        return int(value) if is_whole else float(value)

    return check


def _mean(name: str, value: Any, _odd: list[str]) -> float:
    low, high = channel_bounds(name)
    if type(value) not in _NUMBER_TYPES or not low <= value <= high:
        raise Odd("")
    return float(value)


def _flag(value: Any, _odd: list[str]) -> bool:
    if not isinstance(value, bool):
        raise Odd("")
    return value


def _text(value: Any, odd: list[str]) -> str:
    if not isinstance(value, str):
        raise Odd("")
    if len(value) <= MAX_TEXT and value.isprintable():
        return value
    if (usable := storable_text(value[:MAX_TEXT])) != value:
        odd.append("")
    return usable


def _matching(pattern: re.Pattern[str]) -> Check:
    def check(value: Any, _odd: list[str]) -> str:
        if not isinstance(value, str) or not pattern.search(value):
            raise Odd("")
        return value

    return check


def _zone(value: Any, odd: list[str]) -> str:
    """Pages and reports name the zone that they use, so one that is not known here shows as UTC."""
    if isinstance(value, str) and len(value) <= 64 and _is_zone(value):
        return value
    odd.append("")
    return "UTC"


@lru_cache(maxsize=1024)
def _is_zone(name: str) -> bool:
    try:
        return bool(re.fullmatch(r"[\w+-]+(/[\w+-]+){0,3}", name, re.ASCII) and ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
