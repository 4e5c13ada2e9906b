"""Step 1. Each witness says how much an engine burnt in a stretch, as a range, or gives None to abstain.

The two that follow the engine itself are in `engine_witnesses`.
"""

from math import inf, isnan
from typing import NamedTuple

from edge.pipeline.account.evidence import (
    Scene,
    Stretch,
)
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.usual import Sums, Usual
from edge.pipeline.voyage.activity import UNDER_WAY_KN
from edge.pipeline.voyage.motion import apart_nm

# How long the gateway may have been off, when it has no clock to say.
UNTIMED_S = 7 * 86_400
NEARLY_ALL = 0.95  # of a stretch's time
# With no meter to watch it, an engine may have developed a fault, which far more often adds to its burn.
UNWATCHED_LESS, UNWATCHED_MORE = 0.85, 1.42
_FAIR_CURRENT_KN = 3.0
_FASTER = 1.25
_SUPPLY_KNOWN_AFTER_S = 240
_SUPPLY_ROOM = 0.05  # of the supply flow


class Range(NamedTuple):
    """A best figure in kilograms, and the least and the most that the truth can be."""

    kg: float
    low_kg: float
    high_kg: float

    def covering(self, other: "Range") -> "Range":
        return Range(self.kg, min(self.low_kg, other.low_kg), max(self.high_kg, other.high_kg))

    def plus(self, other: "Range") -> "Range":
        return Range(self.kg + other.kg, self.low_kg + other.low_kg, self.high_kg + other.high_kg)

    def overlaps(self, other: "Range") -> bool:
        return self.low_kg <= other.high_kg and other.low_kg <= self.high_kg


NOTHING = Range(0.0, 0.0, 0.0)


def exactly(amount_kg: float) -> Range:
    return Range(amount_kg, amount_kg, amount_kg)


def by_totalisers(stretch: Stretch, plant: Plant) -> Range | None:
    if not stretch.compared_s or (not stretch.is_seen and stretch.compared_s < stretch.length_s):
        return None
    # Where the flow is known it places the fuel between a totaliser's steps, so those do not pile up.
    return _by_meters(stretch.counted_kg, plant, stretch.unsure_kg + (0 if stretch.is_seen else 2 * stretch.step_kg))


def by_flow(stretch: Stretch, plant: Plant) -> Range | None:
    if not stretch.is_seen:
        return None
    steps_kg_h = [meter.flow_step_kg_h for meter, kg in zip(plant.meters, stretch.flowed_kg, strict=True) if kg]
    unsure_kg = stretch.unsure_kg + stretch.guessed_kg + sum(steps_kg_h) * stretch.length_s / 3600
    return _by_meters(stretch.flowed_kg, plant, unsure_kg)


def _by_meters(passed_kg: list[float], plant: Plant, unsure_kg: float) -> Range:
    """Each meter may be out by a share of all that passed it, which for a pair is far more than the burn."""
    net_kg, below_kg, above_kg = 0.0, unsure_kg, unsure_kg
    for meter, amount_kg in zip(plant.meters, passed_kg, strict=True):
        net_kg += meter.sign * amount_kg
        below_kg += abs(amount_kg) * (meter.over_share if meter.sign > 0 else meter.under_share)
        above_kg += abs(amount_kg) * (meter.under_share if meter.sign > 0 else meter.over_share)
    return Range(net_kg, net_kg - below_kg, net_kg + above_kg)


def by_rating(stretch: Stretch, plant: Plant) -> float:
    """The most that the engine can have burnt, which is infinite if it has no rating."""
    return plant.ceiling_kg(longest_s(stretch))


def longest_s(stretch: Stretch) -> int:
    return stretch.length_s + UNTIMED_S * stretch.is_untimed


def by_supply(stretch: Stretch, plant: Plant, usual: Usual) -> Range | None:
    """The burn that has gone with this supply flow before. A pump may circulate with none, so the low end is zero."""
    supplied_kg, known = plant.supplied(stretch.counted_kg), usual.by_supply.known
    match = usual.by_supply.near(3600 * supplied_kg / stretch.length_s)
    is_learnt = sum(sums.seconds for sums in known) >= _SUPPLY_KNOWN_AFTER_S
    ratios = [sums.burn_kg / sums.basis for sums in known]
    for scene in filter(None, (stretch.before, stretch.after)):
        if (supply_kg_h := plant.supplied(scene.flows_kg_h)) > 0:
            ratios.append(plant.net(scene.flows_kg_h) / supply_kg_h)
            is_learnt |= scene.activity in ("transit", "assist")  # one end at work will do, until more is known
    if not is_learnt or supplied_kg <= 0:
        return None
    most_kg = supplied_kg * (UNWATCHED_MORE * max(ratios) + _SUPPLY_ROOM)
    if stretch.is_seen:
        most_kg = _most_with_an_engine_pump(supplied_kg, stretch.length_s, known) or UNWATCHED_MORE * most_kg
    return Range(supplied_kg * (match.ratio if match else max(ratios)), 0.0, most_kg)


def _most_with_an_engine_pump(supplied_kg: float, seconds: int, known: list[Sums]) -> float | None:
    """Where the supply has been seen to rise with the load, the return does not fall as the supply rises."""
    rates = [(sums.basis * seconds / sums.seconds, sums.burn_kg * seconds / sums.seconds) for sums in known]
    lower = [(supply_kg, burn_kg) for supply_kg, burn_kg in rates if supply_kg <= 1.05 * supplied_kg]
    if not lower or rates[-1][0] < 1.3 * rates[0][0]:
        return None
    supply_kg, burn_kg = lower[-1]
    return UNWATCHED_MORE * burn_kg + max(0.0, supplied_kg - supply_kg) + _SUPPLY_ROOM * supplied_kg


def by_distance(stretch: Stretch, plant: Plant, usual: Usual) -> Range | None:
    """What the distance sailed takes at an even speed, which is the cheapest way. It gives no upper end."""
    hours = longest_s(stretch) / 3600
    speed_kn = sailed_nm(stretch) / hours
    if not plant.is_main or speed_kn < UNDER_WAY_KN:
        return None
    # Her burn at the two ends knows today's tide and wind. Her habit does not. Neither holds far above its own speed.
    ends = [end for end in (stretch.before, stretch.after) if end and _FASTER * end.sog_kn > speed_kn]
    ratios = [plant.net(end.flows_kg_h) / end.sog_kn**3 for end in ends if end.activity == "transit"]
    ratios = [ratio for ratio in ratios if ratio > 0]
    match = usual.by_speed.near(speed_kn**3)
    if len(ratios) < 2 and match and _FASTER**3 * 3600 * match.sums.basis > speed_kn**3 * match.sums.seconds:
        ratios.append(match.ratio)
    if not ratios:
        return None
    # With several engines, the others may have done all the work.
    floor_kg = 0.5 * min(ratios) * (speed_kn - _FAIR_CURRENT_KN) ** 3 * hours * plant.is_only_main
    return Range(min(ratios) * speed_kn**3 * hours, floor_kg, inf)


def sailed_nm(stretch: Stretch) -> float:
    """At least this far: as seen, or else the straight line between the ends."""
    before, after = stretch.before, stretch.after
    if not (before and after) or isnan(line_nm := distance_nm(before, after)):
        return stretch.distance_nm
    return max(stretch.distance_nm, line_nm - before.offset_nm - after.offset_nm)


def distance_nm(first: Scene, second: Scene) -> float:
    """NaN if either has no fix."""
    return apart_nm((second.lat_deg, second.lon_deg), (first.lat_deg, first.lon_deg))
