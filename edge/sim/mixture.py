"""A seeded mixture of mishaps, at random times and of random sizes, which may overlap."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple

from edge.errors import UserError
from edge.sim.craft import Craft
from edge.sim.faults import FOREVER_S, KINDS, MISTAKES, PASSING, Fault
from edge.sim.truth import Second
from edge.sim.unknowable import NEVER_DRAWN, why_unknowable

MOST_MISHAPS = 4
SHORTEST_S, LONGEST_S = 30, 1800
LEAST_VOYAGE_S = 600
ACCURACY_PCT = 0.25  # what a config claims for a meter unless it says otherwise
# The rest have 1. Without this, the many kinds of meter fault would crowd out the few of power and clock.
WEIGHTS = {"bypass": 3, "gateway_off": 3, "blackout": 3, "clock_behind": 2, "clock_ahead": 2, "silent": 2, "frozen": 2}


class Mixture(NamedTuple):
    faults: list[Fault]
    left_out: list[str]  # why each earlier draw was put back


def mixture(
    craft: Craft, random: Random, duration_s: int, sail: Callable[[Sequence[Fault]], Iterator[Second]]
) -> Mixture:
    """None to four mishaps. A draw that no instrument could know of is put back, and as many are drawn again."""
    if not craft.meters:
        raise UserError(f"mixed faults are for vessels with meters. For the {craft.type}, name each fault or use all.")
    if duration_s < LEAST_VOYAGE_S:
        raise UserError(f"mixed faults need a voyage of at least {LEAST_VOYAGE_S // 60} minutes.")
    kinds = [name for name, kind in KINDS.items() if name not in NEVER_DRAWN and kind.targets(craft)]
    weights = [WEIGHTS.get(kind, 1) for kind in kinds]
    count, left_out = random.randint(0, MOST_MISHAPS), list[str]()
    while count:
        drawn = random.choices(kinds, weights, k=count)
        # What lasts the whole voyage cannot happen twice.
        drawn = [kind for at, kind in enumerate(drawn) if kind in PASSING or kind not in drawn[:at]]
        faults = [fault for kind in drawn for fault in _mishap(kind, craft, random, duration_s)]
        if not (reason := why_unknowable(craft, faults, list(islice(sail(faults), duration_s)))):
            return Mixture(sorted(faults, key=lambda fault: fault.span.start), left_out)
        left_out.append(reason)
    return Mixture([], [])


def _mishap(kind: str, craft: Craft, random: Random, voyage_s: int) -> list[Fault]:
    targets = KINDS[kind].targets(craft)
    if kind == "calibration":
        errors_pct = {meter.name: random.uniform(-ACCURACY_PCT, ACCURACY_PCT) for meter in craft.meters}
        return [Fault(kind, meter, 0, FOREVER_S, round(error_pct, 3)) for meter, error_pct in errors_pct.items()]
    if kind == "engine_powered":
        return [Fault(kind, engine, 0, FOREVER_S, 0.0) for engine in targets]
    if kind in MISTAKES:
        return [Fault(kind, random.choice(targets), 0, FOREVER_S, KINDS[kind].size)]
    # As many are brief as long, and a few are there from the first second.
    start_s = 0 if random.random() < 0.04 else random.randrange(voyage_s - SHORTEST_S)
    length_s = random.choice((_any_magnitude(random, SHORTEST_S, LONGEST_S), random.uniform(SHORTEST_S, LONGEST_S)))
    duration_s = 1 if KINDS[kind].duration_s == 1 else min(round(length_s), voyage_s - start_s)
    return [Fault(kind, random.choice(targets), start_s, duration_s, round(_size(kind, random), 3))]


def _size(kind: str, random: Random) -> float:
    match kind:
        case "bypass":
            return random.choice((1.0, random.uniform(0.02, 1.0)))
        case "air" | "air_warning":
            return random.uniform(0.03, 0.4)
        case "replaced" | "total_wild":
            return random.choice((-1, 1)) * _any_magnitude(random, 1, 100_000)
        case "total_wrong_unit":  # litres, pounds, US gallons, tonnes and grams
            return random.choice((1.18, 1.18, 2.205, 0.311, 0.001, 1000.0))
        case "leak":
            return _any_magnitude(random, 2, 60)
        case "excess_burn":
            return random.uniform(1.1, 1.6)
        case "fire_pump":
            return random.uniform(0.15, 0.6)
        case "blackout":
            return random.randint(5, 120)
        case "clock_behind" | "clock_ahead":
            return round(_any_magnitude(random, 10, 86_400))
    return KINDS[kind].size


def _any_magnitude(random: Random, least: float, most: float) -> float:
    return math.exp(random.uniform(math.log(least), math.log(most)))
