"""Cutting an engine's time into pieces, so that each second belongs to the best of the intervals that claim it."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from edge.shore.timeline.counters import Interval

_KINDS_BY_WORTH = ("measured", "recovered", "reported", "estimated", "missing")
_MAX_RIVALS = 8  # that are weighed for any one second


@dataclass(slots=True)
class Piece:
    """A stretch of time with one owner, or with none. Intervals are given by their places in the list."""

    start_s: int
    end_s: int
    owner: int | None
    rivals: set[int] = field(default_factory=set)  # the others that claim some of it


def rank_of(interval: Interval) -> tuple[object, ...]:
    """The lowest is the best: the finest, and among minutes and their parts the best evidenced."""
    fuel = interval.fuel
    # Between two sets of meters the same one should always win. Whole tonnes leave readings of one set equal.
    tonnes = sum(interval.closing.reading_kg.values()) // 1000 if interval.closing else float("inf")
    worth = _KINDS_BY_WORTH.index(fuel.kind)
    # A gateway that does not know how long it was off puts all that fuel in a second, which makes it no finer.
    is_undated = fuel.kind == "recovered" and "clock" in fuel.notes and interval.length_s <= 60
    return is_undated, max(interval.length_s, 60), worth, tonnes, fuel.fuel_low_kg is None, -interval.length_s


def pieces_of(intervals: Sequence[Interval], replayed: Sequence[bool]) -> list[Piece]:
    """From the first start to the last end, with none left out. Of intervals that rank alike, the first wins.

    A replayed interval is stored only where live ones have no better figure, so it always keeps its time.
    """
    ranks = [(() if replayed[place] else rank_of(interval), place) for place, interval in enumerate(intervals)]
    starting, ending = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for place, interval in enumerate(intervals):
        starting[interval.fuel.start_s].append(place)
        ending[interval.fuel.end_s].append(place)
    pieces: list[Piece] = []
    claims: list[tuple[tuple[object, ...], int]] = []  # the best first
    for start_s, end_s in pairwise(sorted(starting.keys() | ending.keys())):
        for place in ending.get(start_s, ()):
            del claims[bisect_left(claims, ranks[place])]
        for place in starting.get(start_s, ()):
            insort(claims, ranks[place])
        owner = claims[0][1] if claims else None
        if not pieces or pieces[-1].owner != owner:
            pieces.append(Piece(start_s, end_s, owner))
        pieces[-1].end_s = end_s
        pieces[-1].rivals.update(place for _, place in claims[1 : 1 + _MAX_RIVALS])
    return pieces
