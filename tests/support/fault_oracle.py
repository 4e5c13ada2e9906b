"""What must be ashore after a run of faults. It uses none of the product's numbers, receipts or sums.

A fact is a record in short, as (kind, time, content).
"""

import json
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random
from time import gmtime, strftime
from typing import NamedTuple

import msgspec

from edge.records.types import Alert, Fuel, Minute, Seconds, Trip
from edge.sim.truth import M_PER_DEG
from tests.support.mishaps import ROUNDING_KG
from tests.support.shipping import content

PERIODS = 40  # for each engine, beside the whole run
FIRST_READING_S = 15  # an account begins with the first reading of the totalisers
PENDING_S = 420  # and its last minutes are not yet settled
EDGE_S = 3  # of readings, on either side of a start or a kill
POSITION_M = 100
# The simulated meters are sound and never lose count, so totalisers cover every gap.
WORST_ERROR, WORST_ERROR_KG = 0.05, 0.1


def facts_of(records):
    rows, summaries = content(records)
    facts = [("row", time_s, zlib.crc32(repr(cells).encode())) for time_s, cells in rows]
    for record in summaries:
        if isinstance(record, Fuel):
            figures = record.end_s, record.kind, record.fuel_kg, record.fuel_low_kg, record.fuel_high_kg
            facts.append((f"fuel {record.engine}", record.start_s, figures))
        elif isinstance(record, Minute):
            facts.append(("minute", record.time_s, zlib.crc32(msgspec.json.encode(record, order="sorted"))))
        elif isinstance(record, Trip | Alert):
            kind = f"alert {record.kind} {record.subject}" if isinstance(record, Alert) else "trip"
            facts.append((kind, record.start_s, record.end_s))
    return facts


def read_facts(path):
    facts = []
    for line in path.read_text().split("\n") if path.exists() else ():
        with suppress(json.JSONDecodeError):  # cut short by a kill
            facts += [(kind, at_s, tuple(it) if isinstance(it, list) else it) for kind, at_s, it in json.loads(line)]
    return facts


@dataclass
class Truth:
    """One vessel's voyage, second by second."""

    start_s: int
    burnt_kg: dict  # by engine: the total before each second, and at the end
    counted: set  # the engines whose meters have totalisers
    positions: list = field(default_factory=list)

    @property
    def end_s(self):
        return self.start_s + len(self.positions)

    def add(self, second):
        self.positions.append((second.lat_deg, second.lon_deg))
        for engine, totals_kg in self.burnt_kg.items():
            totals_kg.append(totals_kg[-1] + second.fuel_kg_h[engine] / 3600)

    def kg(self, engine, start_s, end_s):
        first, last = (min(max(at_s, self.start_s), self.end_s) - self.start_s for at_s in (start_s, end_s))
        return self.burnt_kg[engine][last] - self.burnt_kg[engine][first]


@dataclass
class Case:
    """All that is known of one vessel."""

    truth: Truth
    made: list  # the facts that any of her gateways ever made
    held: list  # those on a disk that survived, and the spans in which it heard her instruments
    brokered: set  # the times of the rows that a broker held for shore
    ashore: list  # records
    kept_apart: Set = frozenset()  # what shore has, but counts in no total, as (the first word of its kind, time)
    is_misled: bool = False  # one of her PCs could not know the time, so her rows may have the wrong one

    def is_rightly_kept_apart(self, kind, time_s):
        return (kind.split()[0], time_s) in self.kept_apart and not self.truth.start_s <= time_s < self.truth.end_s

    def intervals(self, engine):
        own = (record for record in self.ashore if isinstance(record, Fuel) and record.engine == engine)
        return sorted(own, key=lambda fuel: (fuel.start_s, fuel.end_s))

    def dated_intervals(self, engine):
        """Those that reach into the voyage."""
        return [it for it in self.intervals(engine) if it.end_s > self.truth.start_s and it.start_s < self.truth.end_s]


def breaches(case):
    """All that is wrong, as (check, words)."""
    found = list(_record_breaches(case))
    for engine in case.truth.burnt_kg:
        found += [(check, f"{engine}: {words}") for check, words in _fuel_breaches(case, engine)]
    return found


class Figures(NamedTuple):
    """One engine over the whole run."""

    is_counted: bool
    true_kg: Counter  # by the kind of interval that it fell in
    booked_kg: float
    width_kg: float  # of the range; infinite if it has no high end


def figures(case, engine):
    intervals, true_kg = case.dated_intervals(engine), Counter()
    for fuel in intervals:
        true_kg[fuel.kind] += case.truth.kg(engine, fuel.start_s, fuel.end_s)
    low_kg, high_kg = _range_kg(intervals, -math.inf, math.inf)
    return Figures(engine in case.truth.counted, true_kg, sum(fuel.fuel_kg for fuel in intervals), high_kg - low_kg)


def listing(case):
    """Each interval ashore beside the truth."""
    for engine in case.truth.burnt_kg:
        for fuel in case.intervals(engine):
            span = " ".join(clock_text(at_s, case.truth.start_s) for at_s in (fuel.start_s, fuel.end_s))
            true_kg = case.truth.kg(engine, fuel.start_s, fuel.end_s)
            booked = f"{fuel.fuel_kg} ({fuel.fuel_low_kg} to {fuel.fuel_high_kg})"
            yield f"{engine} {span} burnt {true_kg:.3f}, {fuel.kind} {booked} {fuel.totalisers_kg} {fuel.cause}\n"


def clock_text(time_s, near_s):
    return strftime("%H:%M:%S" if time_s // 86_400 == near_s // 86_400 else "%Y-%m-%d %H:%M:%S", gmtime(time_s))


def _record_breaches(case):
    ashore, near_s = set(facts_of(case.ashore)), case.truth.start_s
    made = set(case.made)
    apart = {fact for fact in made if case.is_rightly_kept_apart(*fact[:2])}
    kept = ashore | apart
    keys = {fact[:2] for fact in kept}
    lost, heard_s = defaultdict(set), set()
    for kind, time_s, detail in case.held:
        if kind == "heard":
            heard_s.update(range(time_s, detail))
        elif not (kind.startswith("fuel") or (kind, time_s) in keys or _has_rival(kind, time_s, made, kept)):
            lost[kind].add(time_s)
    for kind, times_s in lost.items():
        yield "lost from a disk", f"{kind}: {_times_text(times_s, near_s)}"
    inner_s = (time_s for time_s in heard_s if {time_s - EDGE_S, time_s + EDGE_S} <= heard_s)
    settled_s = case.truth.end_s - PENDING_S
    for check, times_s in (
        ("heard, but not ashore", {at_s for at_s in inner_s if at_s < settled_s and ("row", at_s) not in keys}),
        ("lost from the broker", {at_s for at_s in case.brokered if ("row", at_s) not in keys}),
        ("not her own", {fact[1] for fact in ashore - made if fact[0] in ("row", "minute")}),
        ("in the wrong place", () if case.is_misled else set(misplaced_rows(case))),
        ("interval lost or changed", {fact[1] for fact in _unrivalled_fuel(made) & set(case.held) - ashore - apart}),
    ):
        if times_s:
            yield check, _times_text(times_s, near_s)


def _has_rival(kind, start_s, made, ashore):
    """Of two gateways' trips or alerts that overlap, shore keeps one, which the office may then remove."""
    if kind in ("row", "minute"):
        return False
    end_s = max((fact[2] for fact in made if fact[:2] == (kind, start_s) and fact[2]), default=math.inf)
    return any(name == kind and at_s < end_s and start_s < (until_s or math.inf) for name, at_s, until_s in ashore)


def misplaced_rows(case):
    """A row of another vessel or of another time has the wrong position."""
    truth = case.truth
    for rows in case.ashore:
        if isinstance(rows, Seconds) and "lat_deg" in rows.values:
            for time_s, *position in zip(
                rows.time_s.tolist(), *map(rows.values.get, ("lat_deg", "lon_deg")), strict=True
            ):
                is_dated = truth.start_s <= time_s < truth.end_s
                if is_dated and M_PER_DEG * math.dist(position, truth.positions[time_s - truth.start_s]) > POSITION_M:
                    yield time_s


def _unrivalled_fuel(made):
    """The intervals that no other overlaps, so that shore has nothing to settle."""
    alone, reach_s = set(), defaultdict(int)
    facts = sorted((fact for fact in made if fact[0].startswith("fuel")), key=lambda fact: fact[:2])
    for fact, (next_kind, next_s, _) in pairwise([*facts, ("", 0, None)]):
        kind, start_s, (end_s, verdict, *_) = fact
        if verdict == "measured" and reach_s[kind] <= start_s and (next_kind != kind or end_s <= next_s):
            alone.add(fact)
        reach_s[kind] = max(reach_s[kind], end_s)
    return alone


def _fuel_breaches(case, engine):
    truth, intervals, dated = case.truth, case.intervals(engine), case.dated_intervals(engine)

    def span(start_s, end_s):
        return f"{clock_text(start_s, truth.start_s)} to {clock_text(end_s, truth.start_s)}"

    for earlier, later in pairwise(intervals):
        if later.start_s < earlier.end_s:
            yield "overlap", f"{span(earlier.start_s, earlier.end_s)} and {span(later.start_s, later.end_s)}"
    for fuel in intervals:
        is_outside = fuel.start_s < truth.start_s - FIRST_READING_S or fuel.end_s > truth.end_s
        if is_outside and fuel.kind != "missing" and not (fuel.cause and fuel.fuel_high_kg is None):
            yield "false date believed", f"{fuel.kind}, {span(fuel.start_s, fuel.end_s)}: {fuel.cause or 'no cause'}"
    reach_s = truth.start_s + FIRST_READING_S
    for start_s, end_s in [*((fuel.start_s, fuel.end_s) for fuel in dated), (truth.end_s - PENDING_S, 0)]:
        if start_s > reach_s:
            yield "hole", span(reach_s, start_s)
        reach_s = max(reach_s, end_s)
    if not dated:
        return
    if (least_kg := sum(fuel.fuel_low_kg or 0 for fuel in intervals)) > truth.burnt_kg[engine][-1] + ROUNDING_KG:
        yield "counted twice", f"at least {least_kg:.3f} kg on all dates, and {truth.burnt_kg[engine][-1]:.3f} burnt"
    is_counted, kinds_kg, booked_kg, _ = figures(case, engine)
    # Fuel that was published on a false date and taken out is missing on its true one.
    own = (fact for fact in set(case.made) if fact[0] == f"fuel {engine}")
    apart_kg = sum(fuel_kg for kind, at_s, (_, _, fuel_kg, *_) in own if case.is_rightly_kept_apart(kind, at_s))
    allowed_kg = WORST_ERROR * kinds_kg.total() + WORST_ERROR_KG
    if is_counted and not -allowed_kg - apart_kg <= booked_kg - kinds_kg.total() <= allowed_kg:
        yield "far from the truth", f"{booked_kg:.3f} kg booked, and {kinds_kg.total():.3f} burnt"
    whole = max(dated[0].start_s, truth.start_s), min(reach_s, truth.end_s)
    for start_s, end_s in (whole, *_random_periods(Random(f"{truth.start_s} {engine}"), *whole)):
        low_kg, high_kg = _range_kg(dated, start_s, end_s)
        true_kg = truth.kg(engine, start_s, end_s)
        # As the manual says, each end of a period may be out by a second's burn.
        allowed_kg = ROUNDING_KG + sum(truth.kg(engine, at_s - 1, at_s + 1) for at_s in (start_s, end_s)) / 2
        if not low_kg - allowed_kg <= true_kg <= high_kg + allowed_kg:
            yield "outside the range", f"{span(start_s, end_s)} burnt {true_kg:.3f}, not {low_kg:.3f} to {high_kg:.3f}"


def _random_periods(chance, start_s, end_s):
    """Of whole minutes."""
    first, last = -(-start_s // 60), end_s // 60
    for _ in range(PERIODS if last > first else 0):
        minutes = min(chance.choice((1, chance.randint(2, 10), chance.randint(1, last - first))), last - first)
        at = chance.randint(first, last - minutes)
        yield 60 * at, 60 * (at + minutes)


def _range_kg(intervals, start_s, end_s):
    """An interval that the period cuts may have any of its fuel inside. Time with no interval adds nothing."""
    touched = [fuel for fuel in intervals if fuel.start_s < end_s and start_s < fuel.end_s]
    low_kg = sum(fuel.fuel_low_kg or 0 for fuel in touched if start_s <= fuel.start_s and fuel.end_s <= end_s)
    return low_kg, sum(math.inf if fuel.fuel_high_kg is None else fuel.fuel_high_kg for fuel in touched)


def _times_text(times_s, near_s):
    firsts, lasts = (sorted(at_s for at_s in times_s if at_s + step not in times_s) for step in (-1, 1))
    runs = [" to ".join(clock_text(at_s, near_s) for at_s in sorted({*run})) for run in zip(firsts, lasts, strict=True)]
    return f"{len(times_s):,} at {', '.join(runs[:4])}{' and more' if runs[4:] else ''}"
