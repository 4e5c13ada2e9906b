"""How much work one message may ask of shore. A gateway of release 0.1.0 fits its batches within these too."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from edge.wire.messages import MAX_INFLATED_BYTES, MAX_RECORDS, BadMessage

MAX_SUMMARIES = 1_200  # records that are not one-second rows
MAX_EVENTS = 200  # of those: all but fuel and minutes
MAX_TABLES = 100  # in a compact message: one for each type of record, and for each engine's fuel
MAX_VALUES = 40_000  # in all the fields, lists and maps of its summaries
_ROWS_FOR_A_SUMMARY = 4  # as they count towards MAX_RECORDS, since a compact message may hold both
_CONTAINERS = frozenset([dict, list])
_SHORT_CONTAINER_BYTES = bytes(range(0x80, 0xA0))  # in MessagePack, each starts a short map or list


def check_counts(counts: Iterable[tuple[str, int]]) -> None:
    """Each is a type of record and a number of them. Raises BadMessage if they are too many for one message."""
    by_type: Counter[str] = Counter()
    for kind, count in counts:
        by_type[kind] += count
    rows = by_type.pop("seconds", 0)
    summaries = by_type.total()
    events = summaries - by_type["fuel"] - by_type["minute"]
    if rows + _ROWS_FOR_A_SUMMARY * summaries > MAX_RECORDS or summaries > MAX_SUMMARIES or events > MAX_EVENTS:
        raise BadMessage("over_expanding", f"holds {rows:,} rows and {summaries:,} records, {events:,} of them events")


def check_inflated(packed: bytes) -> None:
    """Before MessagePack is decoded, since one byte of it can make a whole list. The count errs on the high side."""
    if (
        len(packed) > MAX_INFLATED_BYTES
        or len(packed) - len(packed.translate(None, _SHORT_CONTAINER_BYTES)) > MAX_VALUES
    ):
        raise BadMessage("over_expanding", f"inflates to over {MAX_INFLATED_BYTES:,} bytes or {MAX_VALUES:,} lists")


def room_after(container: dict[Any, Any] | list[Any], room: int) -> int:
    """How many of MAX_VALUES are left once these are counted. Raises BadMessage as soon as none are."""
    if (room := room - len(container)) < 0:
        raise BadMessage("over_expanding", f"its records hold over {MAX_VALUES:,} values")
    for item in container.values() if isinstance(container, dict) else container:
        if type(item) in _CONTAINERS and item:
            room = room_after(item, room)
    return room
