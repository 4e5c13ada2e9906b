"""An engine's timeline, from all the intervals that claim its time. No I/O, and the order of arrival plays no part.

What is derived for a piece depends only on the intervals that come within REACH_S of it.
"""

from collections.abc import Iterator, Sequence
from math import ceil, floor, inf
from typing import Literal, NamedTuple

from msgspec.structs import replace

from edge.records.doubt import cause_of, is_in_doubt
from edge.records.types import Fuel, FuelKind
from edge.shore.timeline.counters import (
    SLACK_KG,
    Count,
    Interval,
    Relation,
    burn_kg,
    meter_gains_kg,
    relation_of,
    slack_kg,
    with_counts,
)
from edge.shore.timeline.engines import Engine, Engines
from edge.shore.timeline.pieces import Piece, pieces_of, rank_of

REACH_S = 180
# No gateway books a longer interval than this, and a longer hole is not a vessel laid up but a false date.
LONGEST_S = 3 * 366 * 86_400
# A longer interval that contradicts the minutes inside it has a false date, and casts no doubt on them.
LONGEST_RIVAL_S = 7 * 86_400
# Over a longer time, two readings of the totalisers say too little: the date of one may be false.
_LONGEST_RECOVERED_S = 31 * 86_400
_LEAST_GAIN_KG = 0.05
_LEAST_RETURN_SHARE = 0.2

_HOLE = "No record of this time has arrived, or its records were refused or removed."
_REMAINDER = "A longer interval overlaps finer ones, as after a restore from a backup. This is the rest of it."
_PART = "Two records overlap, and this is the rest of one."
_CONTRADICTED = "The totalisers show that the times of a longer interval here are false."
_RIVALS = {
    Relation.OTHER_FUEL: "Different fuel was given the same time, as when a clock is put back.",
    Relation.OTHER_METERS: "Other meters also claim this time: two vessels may have one id, or a date is false.",
    Relation.UNKNOWN: "Two records claim this time, and no totalisers show whether they hold the same fuel.",
}

Derivation = Literal["", "hole", "remainder", "overlap"]


class Settled(NamedTuple):
    """One interval of the timeline."""

    fuel: Fuel
    derived: Derivation = ""
    place: int | None = None  # among the records given, if it is one of them as it came


def settle(records: Sequence[Fuel], replayed: Sequence[bool], engines: Engines) -> list[Settled]:
    """`records` are of one engine, sorted by start and then in any fixed way. `replayed` says which are not live."""
    return list(_Timeline(with_counts(records), replayed, engines).settled())


class _Timeline:
    def __init__(self, intervals: list[Interval], replayed: Sequence[bool], engines: Engines) -> None:
        self._intervals, self._replayed, self._engines = intervals, replayed, engines
        self._pieces = pieces_of(intervals, replayed)

    def settled(self) -> Iterator[Settled]:
        for at, piece in enumerate(self._pieces):
            if piece.owner is None:
                if hole := self._hole(at):
                    yield Settled(hole, "hole")
                continue
            owner = self._intervals[piece.owner]
            if piece.end_s - piece.start_s == owner.length_s:
                own = Settled(owner.fuel, "", piece.owner)
            elif owner.length_s <= 60 or (owner.closing is None and owner.fuel.kind != "missing"):
                own = Settled(_shared_by_time(owner.fuel, piece, _PART), "remainder")
            else:
                own = Settled(self._remainder(at, owner), "remainder")
            mixed = (
                self._with_rivals(own.fuel, piece, owner) if piece.rivals and not self._replayed[piece.owner] else None
            )
            yield Settled(mixed, "overlap") if mixed else own

    def _hole(self, at: int) -> Fuel | None:
        """Nobody saw the meters, which may have been off or replaced. So the range is all that could have been."""
        piece, places = self._pieces[at], [self._pieces[at + step].owner or 0 for step in (-1, 1)]
        before, after = (self._intervals[place] for place in places)
        live_sides = sum(not self._replayed[place] for place in places)
        engine = self._engines.during(after.fuel, piece.start_s, piece.end_s)
        if piece.end_s - piece.start_s > (0, _LONGEST_RECOVERED_S, LONGEST_S)[live_sides] or not engine.is_fitted:
            return None
        first, last = self._count_before(at), self._count_after(at)
        blank = Fuel(
            after.fuel.engine, piece.start_s, piece.end_s, "missing", 0, 0, 0, engines_id=after.fuel.engines_id
        )
        blank = replace(blank, notes=("hole", *_reset_notes(first, last, engine)), cause=_HOLE)
        return _unwatched(blank, first, last, engine, inf, (after.fuel, before.fuel))

    def _remainder(self, at: int, owner: Interval) -> Fuel:
        """The gateway checked the meters for the whole interval, and not for this part, so it has no floor."""
        piece, fuel = self._pieces[at], owner.fuel
        engine = self._engines.during(fuel, piece.start_s, piece.end_s)
        first = (owner.opening if piece.start_s == fuel.start_s else None) or self._count_before(at)
        last = (owner.closing if piece.end_s == fuel.end_s else None) or self._count_after(at, owner.is_metered)
        blank = _part_of(fuel, piece, _REMAINDER)
        high_kg = inf if fuel.fuel_high_kg is None else fuel.fuel_high_kg
        from_kg, to_kg = (burn_kg(owner.opening, count, engine) for count in (first, last))
        if from_kg is None or to_kg is None:
            return _unwatched(blank, first, last, engine, high_kg, (fuel,))
        # The counts at its two ends should lie within the interval's own.
        slack = slack_kg(owner, *self._neighbours(at))
        if min(from_kg, to_kg) < -slack and owner.length_s <= LONGEST_RIVAL_S:
            return _shared_by_time(fuel, piece, _RIVALS[Relation.OTHER_FUEL], _ceiling_kg(blank, engine))
        part_kg = max(0.0, min(to_kg, owner.counted_kg) - max(from_kg, 0.0))
        is_believed = piece.end_s - piece.start_s <= _LONGEST_RECOVERED_S
        if not -slack <= from_kg <= to_kg + slack <= owner.counted_kg + 2 * slack:
            blank, high_kg = replace(blank, notes=(*blank.notes, "overlap"), cause=_CONTRADICTED), inf
            is_believed &= part_kg >= _LEAST_GAIN_KG
        is_believed &= part_kg <= _plausible_kg(blank, engine) + slack
        return _with_figure(blank, part_kg if is_believed else None, engine, high_kg, (fuel,))

    def _with_rivals(self, own: Fuel, piece: Piece, owner: Interval) -> Fuel | None:
        """Where other fuel claims the same time, the truth is either's or that of both. None if there is no other."""
        engine = self._engines.during(own, piece.start_s, piece.end_s)
        others: list[tuple[Interval, Relation]] = []
        for place in sorted(piece.rivals, key=lambda place: (rank_of(self._intervals[place]), place)):
            rival = self._intervals[place]
            if (
                rival.length_s > LONGEST_RIVAL_S
                or (relation := relation_of(owner, rival, engine)) is Relation.SAME_FUEL
            ):
                continue
            if not any(_is_same_fuel(other, rival, engine) for other, _ in others):
                others.append((rival, relation))
        if not others:
            return None
        mixed, low_kg, high_kg = own, own.fuel_low_kg or 0.0, _high_kg(own)
        for rival, relation in others:
            fuel, share = rival.fuel, rival.fuel.share(piece.start_s, piece.end_s)
            is_same_time = (fuel.start_s, fuel.end_s) == (piece.start_s, piece.end_s)
            low_kg = min(low_kg, (fuel.fuel_low_kg or 0.0) if is_same_time else 0.0)
            high_kg += _high_kg(fuel)
            # A long interval whose fuel is the earlier has all of it in its own remainder, before these minutes.
            is_later = (burn_kg(owner.closing, rival.closing, engine) or 0) > 0
            if relation is Relation.OTHER_FUEL and (rival.length_s <= 60 or is_later):
                mixed = _plus(mixed, fuel, share)
        causes = dict.fromkeys([*(_RIVALS[relation] for _, relation in others), cause_of(own)])
        notes = tuple(dict.fromkeys([*own.notes, "overlap"]))
        return _with_range(replace(mixed, notes=notes, cause=" ".join(filter(None, causes))), low_kg, high_kg)

    def _neighbours(self, at: int) -> list[Interval]:
        places = (self._pieces[near].owner for near in (at - 1, at + 1) if 0 <= near < len(self._pieces))
        return [self._intervals[place] for place in places if place is not None]

    def _count_before(self, at: int) -> Count | None:
        """At the start of a piece, from the nearest earlier reading and the metered fuel since."""
        beyond_kg, limit_s = 0.0, self._pieces[at].start_s - (REACH_S - 60)
        for near in range(at - 1, -1, -1):
            piece = self._pieces[near]
            if piece.owner is None or piece.end_s < limit_s:
                break
            interval = self._intervals[piece.owner]
            if interval.closing and interval.fuel.end_s == piece.end_s:
                return Count(interval.closing.reading_kg, interval.closing.beyond_kg + beyond_kg)
            if not _is_whole_minute(interval, piece):
                break
            beyond_kg += interval.counted_kg
        return None

    def _count_after(self, at: int, is_unbroken: bool = False) -> Count | None:
        """The same at its end, from the nearest later reading.

        `is_unbroken`: another gateway saw the totalisers run on, so a reset was only a false date's doing.
        """
        beyond_kg, limit_s = 0.0, self._pieces[at].end_s + (REACH_S - 60)
        for near in range(at + 1, len(self._pieces)):
            piece = self._pieces[near]
            if piece.owner is None or piece.start_s > limit_s:
                break
            interval = self._intervals[piece.owner]
            if is_unbroken and "reset" in interval.fuel.notes and interval.length_s <= 60:
                interval = interval._replace(fuel=replace(interval.fuel, notes=(), metered_kg=None))
            if (opening := interval.opening) and interval.fuel.start_s == piece.start_s:
                return Count(opening.reading_kg, opening.beyond_kg + beyond_kg)
            if not _is_whole_minute(interval, piece):
                break
            beyond_kg -= interval.counted_kg
        return None


def _is_whole_minute(interval: Interval, piece: Piece) -> bool:
    """Or a whole part of one, with a figure that can stand in for the totalisers."""
    is_whole = piece.end_s - piece.start_s == interval.length_s <= 60
    return is_whole and "reset" not in interval.fuel.notes


def _is_same_fuel(one: Interval, other: Interval, engine: Engine) -> bool:
    return (
        one.fuel.share(other.fuel.start_s, other.fuel.end_s) > 0
        and relation_of(one, other, engine) is Relation.SAME_FUEL
    )


def _unwatched(
    blank: Fuel, first: Count | None, last: Count | None, engine: Engine, high_kg: float, like: Sequence[Fuel]
) -> Fuel:
    """The totalisers give the figure only if they gained what working meters could have. No gain is no figure."""
    gained_kg = burn_kg(first, last, engine)
    if first and last and gained_kg is not None and (gains_kg := meter_gains_kg(first, last, engine)):
        supplies_kg, returns_kg = gains_kg
        is_sound = engine.has_same_counters and not _reset_notes(first, last, engine)
        is_sound &= not returns_kg or sum(returns_kg) >= _LEAST_RETURN_SHARE * sum(supplies_kg)
        is_recent = blank.end_s - blank.start_s <= _LONGEST_RECOVERED_S
        if is_sound and is_recent and _LEAST_GAIN_KG <= gained_kg <= _plausible_kg(blank, engine):
            return _with_figure(blank, gained_kg, engine, high_kg, like)
    return _with_figure(blank, None, engine, high_kg, like)


def _reset_notes(first: Count | None, last: Count | None, engine: Engine) -> tuple[str, ...]:
    gains_kg = first and last and meter_gains_kg(first, last, engine)
    return ("reset",) if gains_kg and min(gains_kg[0] + gains_kg[1]) < -SLACK_KG else ()


def _with_figure(blank: Fuel, fuel_kg: float | None, engine: Engine, high_kg: float, like: Sequence[Fuel]) -> Fuel:
    """With no figure the time is missing. Litres and CO2 are in the proportions of an interval nearby."""
    kind: FuelKind = "missing" if fuel_kg is None else "recovered"
    litres_per_kg, co2_kg_per_kg = next(
        ((fuel.fuel_l / fuel.fuel_kg, fuel.co2_kg / fuel.fuel_kg) for fuel in like if fuel.fuel_kg > SLACK_KG),
        (1000 / engine.density_15c_kg_m3, engine.co2_kg_per_kg),
    )
    kg = round(fuel_kg or 0.0, 4)
    amounts = {"fuel_kg": kg, "fuel_l": round(kg * litres_per_kg, 4), "co2_kg": round(kg * co2_kg_per_kg, 4)}
    cause = blank.cause + ("" if fuel_kg is None else " The totalisers on either side give the figure.")
    fuel = replace(blank, kind=kind, metered_kg=None if fuel_kg is None else kg, cause=cause, **amounts)
    return _with_range(fuel, 0.0, min(high_kg, _ceiling_kg(blank, engine)))


def _part_of(fuel: Fuel, piece: Piece, cause: str) -> Fuel:
    """With the amounts of the whole, for the caller to replace. A doubt about the whole stays with the part."""
    is_doubted = is_in_doubt(fuel)
    return replace(
        fuel,
        start_s=piece.start_s,
        end_s=piece.end_s,
        notes=(*fuel.notes, "remainder", *["overlap"] * is_doubted),
        totalisers_kg=fuel.totalisers_kg if piece.end_s == fuel.end_s else {},
        cause=f"{cause} {cause_of(fuel)}" if is_doubted else cause,
    )


def _shared_by_time(fuel: Fuel, piece: Piece, cause: str, least_high_kg: float = 0.0) -> Fuel:
    part = replace(_part_of(fuel, piece, cause), fuel_kg=0.0, fuel_l=0.0, co2_kg=0.0, metered_kg=None)
    part = replace(part, notes=tuple(dict.fromkeys([*part.notes, "overlap"])))
    part = _plus(part, fuel, fuel.share(piece.start_s, piece.end_s))
    return _with_range(part, 0.0, max(_high_kg(fuel), least_high_kg))


def _plus(fuel: Fuel, other: Fuel, share: float) -> Fuel:
    amounts = {
        name: round(getattr(fuel, name) + share * getattr(other, name), 4) for name in ("fuel_kg", "fuel_l", "co2_kg")
    }
    return replace(fuel, kind=other.kind if fuel.kind == "missing" else fuel.kind, **amounts)


def _with_range(fuel: Fuel, low_kg: float, high_kg: float) -> Fuel:
    """Rounded outwards, and wide enough for the figure."""
    return replace(
        fuel,
        fuel_low_kg=floor(1000 * max(0.0, min(low_kg, fuel.fuel_kg))) / 1000,
        fuel_high_kg=None if high_kg == inf else ceil(1000 * max(high_kg, fuel.fuel_kg)) / 1000,
    )


def _high_kg(fuel: Fuel) -> float:
    return inf if fuel.fuel_high_kg is None else fuel.fuel_high_kg


def _ceiling_kg(fuel: Fuel, engine: Engine) -> float:
    return engine.ceiling_kg_h * (fuel.end_s - fuel.start_s) / 3600


def _plausible_kg(fuel: Fuel, engine: Engine) -> float:
    return engine.plausible_kg_h * (fuel.end_s - fuel.start_s) / 3600
