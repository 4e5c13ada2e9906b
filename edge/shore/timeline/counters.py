"""What the totalisers say of two intervals: how much fuel lies between them, and whether they hold the same fuel."""

from collections.abc import Iterable
from enum import Enum
from math import copysign
from typing import NamedTuple

from edge.records.types import Fuel
from edge.shore.timeline.engines import Engine

# A totaliser is read every 10 s, may count in whole kilograms, and may run back a little through a stopped meter.
_READING_S, SLACK_KG = 15, 1.0
# Over a long time a pair's difference drifts, by the meters' error on all the fuel that passes.
_DRIFT_SHARE = 0.02
# Totalisers that are further apart than this much time at full power are taken for other meters'.
_PUT_BACK_S = 6 * 3600
_MOST_SUPPLY_PER_BURN = 10
_LEAST_COMPARED_S, _LEAST_COMPARED_KG = 15, 0.05


class Count(NamedTuple):
    """Where an engine's count stood at some moment: at a reading of its totalisers, and so much fuel beyond that."""

    reading_kg: dict[str, float]
    beyond_kg: float = 0.0


class Interval(NamedTuple):
    """A Fuel record, with the count at its end if that is known."""

    fuel: Fuel
    closing: Count | None

    @property
    def length_s(self) -> int:
        return self.fuel.end_s - self.fuel.start_s

    @property
    def is_metered(self) -> bool:
        """Its figure is what the totalisers gained."""
        return self.fuel.kind in ("measured", "recovered") and "reset" not in self.fuel.notes

    @property
    def counted_kg(self) -> float:
        return self.fuel.fuel_kg if self.fuel.metered_kg is None else self.fuel.metered_kg

    @property
    def opening(self) -> Count | None:
        if self.closing is None or not self.is_metered:
            return None
        return Count(self.closing.reading_kg, self.closing.beyond_kg - self.counted_kg)


class Relation(Enum):
    """Of two intervals that claim the same time."""

    SAME_FUEL = 1
    OTHER_FUEL = 2  # which the same meters counted at another time, so one of the clocks was wrong
    OTHER_METERS = 3
    UNKNOWN = 4  # there are no totalisers to compare


def with_counts(records: Iterable[Fuel]) -> list[Interval]:
    """In the order given, which is by start. Of the parts of a minute, only the last carries the totalisers."""
    intervals, openings = [], dict[tuple[str, int], Count | None]()
    for fuel in reversed(list(records)):
        closing = Count(fuel.totalisers_kg) if fuel.totalisers_kg else None
        if closing is None and fuel.start_s // 60 == fuel.end_s // 60:
            closing = openings.get((fuel.engine, fuel.end_s))
        intervals.append(interval := Interval(fuel, closing))
        if fuel.start_s // 60 == (fuel.end_s - 1) // 60:
            start = fuel.engine, fuel.start_s
            openings[start] = interval.opening or openings.get(start)
    return intervals[::-1]


def meter_gains_kg(first: Count, second: Count, engine: Engine) -> tuple[list[float], list[float]] | None:
    """Those of the supply meters, and those of the return meters. None if the readings cannot be compared."""
    if first.reading_kg.keys() != second.reading_kg.keys():
        return None
    gains_kg = {name: second.reading_kg[name] - total_kg for name, total_kg in first.reading_kg.items()}
    if gains_kg.keys() <= engine.signs.keys():
        supplies_kg = [kg for name, kg in gains_kg.items() if engine.signs[name] > 0]
        return supplies_kg, [kg for name, kg in gains_kg.items() if engine.signs[name] < 0]
    # Release 0.1.0 does not say which is which, but more passes the supply meter of a pair than its return meter.
    by_size_kg = sorted(gains_kg.values(), key=abs, reverse=True)
    return (by_size_kg[:1], by_size_kg[1:]) if len(by_size_kg) <= 2 else None


def burn_kg(first: Count | None, second: Count | None, engine: Engine) -> float | None:
    """From one count to another. It is below zero if the second is the earlier."""
    if first is None or second is None or (gains_kg := meter_gains_kg(first, second, engine)) is None:
        return None
    return sum(gains_kg[0]) - sum(gains_kg[1]) + second.beyond_kg - first.beyond_kg


def slack_kg(*intervals: Interval) -> float:
    """How far the counts at the ends of these intervals may be out."""
    return SLACK_KG + sum(abs(one.counted_kg) * (_READING_S / one.length_s + _DRIFT_SHARE) for one in intervals)


def relation_of(one: Interval, other: Interval, engine: Engine) -> Relation:
    """The two overlap in time, and `other` is no finer than `one`."""
    apart_kg = burn_kg(one.closing, other.closing, engine)
    if one.closing is None or other.closing is None or apart_kg is None:
        return _relation_without_totalisers(one, other)
    if not all(each.is_metered or (each.length_s <= 60 and "reset" not in each.fuel.notes) for each in (one, other)):
        return Relation.SAME_FUEL
    # How much of the count both have passed through. It is below zero if there is fuel between them.
    shared_kg = min(0.0, apart_kg) - max(-one.counted_kg, apart_kg - other.counted_kg)
    shared_s = min(one.fuel.end_s, other.fuel.end_s) - max(one.fuel.start_s, other.fuel.start_s)
    due_kg = [each.counted_kg * shared_s / each.length_s for each in (one, other)]
    are_minutes = all(each.is_metered and each.length_s <= 60 for each in (one, other))
    # One with no fuel may be the part of the other in which the engine was stopped.
    compared_kg = max(due_kg) if shared_s == one.length_s == other.length_s else min(due_kg)
    is_comparable = are_minutes and shared_s >= _LEAST_COMPARED_S and compared_kg >= _LEAST_COMPARED_KG
    # Two gateways read one pair of meters within a second or two of each other, so their minutes nearly coincide.
    is_apart = shared_kg < -slack_kg(one, other) or (is_comparable and shared_kg <= min(due_kg) / 4)
    gains_kg = [other.closing.reading_kg[name] - total_kg for name, total_kg in one.closing.reading_kg.items()]
    most_kg = engine.plausible_kg_h * (one.length_s + other.length_s + 120 + is_apart * _PUT_BACK_S) / 3600
    # Another vessel's pair may happen to have the same difference, so each meter is compared too.
    if max(map(abs, gains_kg)) > SLACK_KG + _MOST_SUPPLY_PER_BURN * most_kg:
        return Relation.OTHER_METERS
    if not is_apart:
        return Relation.SAME_FUEL
    is_one_way = all(gain_kg * copysign(1, apart_kg) >= -SLACK_KG for gain_kg in gains_kg)
    return Relation.OTHER_FUEL if is_one_way and abs(apart_kg) <= most_kg else Relation.OTHER_METERS


def _relation_without_totalisers(one: Interval, other: Interval) -> Relation:
    """Figures that are merely close prove nothing, since an engine burns much the same in any two minutes."""
    if "missing" in (one.fuel.kind, other.fuel.kind):
        return Relation.SAME_FUEL
    if one.closing and other.closing and one.closing.reading_kg.keys().isdisjoint(other.closing.reading_kg):
        return Relation.OTHER_METERS
    # Two measurements that agree to a tenth of a gram come from the same readings.
    first, second = ((each.fuel.start_s, each.fuel.end_s, each.fuel.kind, each.fuel.fuel_kg) for each in (one, other))
    if first == second and one.fuel.kind == "measured":
        return Relation.SAME_FUEL
    # A long interval only sums up time that its gateway did not watch, as after a restore.
    is_summing_up = other.length_s > 60 and one.fuel.engine == other.fuel.engine
    return Relation.SAME_FUEL if is_summing_up else Relation.UNKNOWN
