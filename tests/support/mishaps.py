"""A seeded day with mishaps, put through the core, and all that its account must hold to."""

import math
import shlex
import tempfile
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from random import Random

from edge.capture.redate import Redater
from edge.config.load import load_config
from edge.records.types import Alert, Fuel
from edge.sim.craft import CRAFT
from edge.sim.simulation import START_S, Simulation
from tests.support.core import pipeline_for

PERIODS = 40  # for each engine, beside the whole day
ROUNDING_KG = 0.005
EDGE_S = 10  # the account may begin this late and end this early: a totaliser is read no more often
METERED = [name for name, craft in CRAFT.items() if craft.meters]
# From each row, one is picked.
FITTINGS = (
    (None, None, "no-tachometer", "engine-speed"),
    (None, None, "single-meters"),
    (None, None, None, None, "no-totalisers"),
    (None, "thirsty", "frugal"),
    (None, "rated-engines"),
)


@dataclass
class Day:
    """Times count from the day's first second, except in the records."""

    seed: int
    burnt_kg: dict  # by engine: the true total before each second, and at the end
    fuel: dict  # by engine: its intervals in order of time
    alerts: list
    faults: list
    left_out: list
    has_meters: bool = True

    def true_kg(self, engine, start_s, end_s):
        totals_kg = self.burnt_kg[engine]
        first, last = (min(max(time_s, 0), len(totals_kg) - 1) for time_s in (start_s, end_s))
        return totals_kg[last] - totals_kg[first]

    def width(self):
        """Of the whole vessel's range for the day, as a share of the truth."""
        low_kg, high_kg = range_kg([each for intervals in self.fuel.values() for each in intervals])
        return (high_kg - low_kg) / sum(totals_kg[-1] for totals_kg in self.burnt_kg.values())


def vessel_of(seed):
    random = Random(f"{seed} vessel")
    return random.choice(METERED), [variant for row in FITTINGS if (variant := random.choice(row))]


def sim_arguments(seed):
    vessel, variants = vessel_of(seed)
    fitted = [word for variant in variants for word in ("--variant", variant)]
    return ["--vessel", vessel, *fitted, "--scenario", "hour", "--seed", str(seed), "--fault", "mixed"]


def sim_command(seed):
    return shlex.join(["edge", "sim", "--out", f"day-{seed}", *sim_arguments(seed)])


def play(seed, faults=("mixed",)):
    vessel, variants = vessel_of(seed)
    return day_of(Simulation(vessel, "hour", seed=seed, faults=faults, variants=variants), seed)


def day_of(simulation, seed):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "vessel.toml"
        path.write_text(simulation.config_text)
        pipeline = pipeline_for(load_config(path))
    burns, events = [], []
    for second, recorded in simulation.recording():
        burns.append(second.fuel_kg_h)
        events += recorded
    redater = Redater()
    records = pipeline.feed(redater.feed(events) + redater.flush()) + pipeline.finish()
    return day_from(seed, simulation, burns, records, simulation.mixture.left_out)


def day_from(seed, simulation, burns, records, left_out):
    """`burns` has each second's true kg/h by engine."""
    fuel = sorted((record for record in records if isinstance(record, Fuel)), key=lambda each: each.start_s)
    engines = simulation.craft.engines
    return Day(
        seed,
        {engine: [0.0, *accumulate(burn[engine] / 3600 for burn in burns)] for engine in engines},
        {engine: [each for each in fuel if each.engine == engine] for engine in engines},
        [record for record in records if isinstance(record, Alert)],
        simulation.faults,
        left_out,
        bool(simulation.craft.meters),
    )


def span_of(interval):
    return interval.start_s - START_S, interval.end_s - START_S


def range_kg(intervals, start_s=-math.inf, end_s=math.inf):
    """An interval that the period cuts may have any of its fuel inside, from none to all."""
    low_kg = high_kg = 0.0
    for interval in intervals:
        first_s, last_s = span_of(interval)
        if first_s < end_s and start_s < last_s:
            low_kg += (interval.fuel_low_kg or 0.0) if start_s <= first_s and last_s <= end_s else 0.0
            high_kg += math.inf if interval.fuel_high_kg is None else interval.fuel_high_kg
    return low_kg, high_kg


def breaches(day):
    """All that is wrong with the day's account, in words."""
    return [
        f"{engine}: {breach}"
        for engine, intervals in day.fuel.items()
        for check in (_misses, _faulty_intervals)
        for breach in (check(day, engine) if intervals else ["no interval at all"])
    ]


def _misses(day, engine):
    intervals, day_s = day.fuel[engine], len(day.burnt_kg[engine]) - 1
    first_s, last_s = span_of(intervals[0])[0], max(span_of(each)[1] for each in intervals)
    if abs(first_s) > EDGE_S or abs(last_s - day_s) > EDGE_S:
        yield f"the account runs from {first_s} to {last_s} s, and the day from 0 to {day_s} s"
    random = Random(f"{day.seed} {engine}")
    periods = [(-math.inf, math.inf)]
    for _ in range(PERIODS):
        minutes = random.choice((1, random.randint(2, 10), random.randint(2, day_s // 60)))
        start_s = 60 * random.randint(0, day_s // 60 - minutes)
        periods.append((start_s, start_s + 60 * minutes))
    for start_s, end_s in dict.fromkeys(periods):
        low_kg, high_kg = range_kg(intervals, start_s, end_s)
        true_kg = day.true_kg(engine, max(start_s, first_s), min(end_s, last_s))
        # Inside the day, an end is timed only to the second in which the meters were read. That error does not pile
        # up, so no interval's range holds it.
        ends_s = filter(math.isfinite, (start_s, end_s))
        allowed_kg = ROUNDING_KG + sum(day.true_kg(engine, at_s - 1, at_s + 1) for at_s in ends_s) / 2
        if not low_kg - allowed_kg <= true_kg <= high_kg + allowed_kg:
            period = f"{start_s}-{end_s} s" if math.isfinite(end_s) else "the whole day"
            yield f"{period} burnt {true_kg:.3f} kg, outside {low_kg:.3f} to {high_kg:.3f}"


def _faulty_intervals(day, engine):
    for earlier, later in pairwise(day.fuel[engine]):
        if later.start_s < earlier.end_s:
            yield f"{span_of(earlier)} overlaps {span_of(later)}"
    for each in day.fuel[engine]:
        name, (low_kg, high_kg) = f"{each.kind} {span_of(each)}", range_kg([each])
        if each.end_s <= each.start_s:
            yield f"{name} has no length"
        elif each.fuel_low_kg is None:
            yield f"{name} has no range"
        elif not low_kg <= each.fuel_kg <= high_kg:
            yield f"{name} books {each.fuel_kg} kg, outside its own {low_kg} to {high_kg}"
        if each.kind not in ("measured", "reported") and not each.cause:
            yield f"{name} has no cause"
        is_plain = each.kind == "measured" and not each.cause and set(each.notes) <= {"integrated"}
        if day.has_meters and not (day.faults or is_plain):
            yield f"{name} is in doubt on a sound day: {each.cause} {each.notes}"


def listing(day):
    """Each interval beside the truth. A `!` marks one whose own range misses it."""
    for engine, intervals in day.fuel.items():
        yield f"\n{engine}\n   from     to  kind           true       low    booked      high   metered"
        for each in intervals:
            (start_s, end_s), (low_kg, high_kg) = span_of(each), range_kg([each])
            true_kg = day.true_kg(engine, start_s, end_s)
            mark = " " if low_kg - ROUNDING_KG <= true_kg <= high_kg + ROUNDING_KG else "!"
            figures = (true_kg, low_kg, each.fuel_kg, high_kg, math.nan if each.metered_kg is None else each.metered_kg)
            faults = [fault.label for fault in day.faults if fault.span.start < end_s and start_s < fault.span.stop]
            words = [each.activity, *each.notes, each.cause, f"[{' '.join(faults)}]" if faults else ""]
            row = f"{mark}{start_s:6} {end_s:6}  {each.kind:9}" + "".join(f"{kg:10.3f}" for kg in figures)
            yield "  ".join([row, *filter(None, words)])
    for alert in day.alerts:
        if alert.end_s is None:
            yield f"alert at {alert.start_s - START_S} s: {alert.kind} {alert.subject}: {alert.message}"
