"""Step 1. Each witness says how much an engine burnt in a stretch, as a range, or gives None to abstain."""

from math import inf, isnan
from typing import NamedTuple

from edge.pipeline.account.evidence import STOPPED, TRAILING, TURNING, Part, Scene, Stretch
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.usual import NEAR_LEVELS, Sums, Usual
from edge.pipeline.voyage.activity import UNDER_WAY_KN
from edge.pipeline.voyage.motion import apart_nm

# How long the gateway may have been off, when it has no clock to say.
UNTIMED_S = 7 * 86_400
# With no meter to watch it, an engine may have developed a fault, which far more often adds to its burn.
_UNWATCHED_LESS, _UNWATCHED_MORE = 0.85, 1.42
# The model's range widens by these factors: for each level of load away from one learnt, and for another activity.
_PER_LEVEL, _OTHER_ACTIVITY = 1.05, 1.25
_FAR_LEVELS = 6  # how far what was learnt carries, well above idle
_IDLE_ROOM = 0.1
_UNLEARNT_LESS, _UNLEARNT_MORE = 0.62, 1.7
_UNLEARNT_IDLE_SHARE = 0.03  # of the ceiling
_MANOEUVRE_S = 3  # changing speed takes, or saves, up to this many seconds of the change in burn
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


class Modelled(NamedTuple):
    """What the tachometer says of the `seconds` that it can speak for."""

    seconds: int
    usual: Range  # what a sound meter on a sound engine would show
    possible: Range  # what the engine may have burnt, if no meter can be believed
    other_flow_kg: float  # what the meters showed in the other seconds


def by_tachometer(stretch: Stretch, plant: Plant, usual: Usual) -> Modelled:
    """The model while the shaft turns, and nothing burnt while the engine is seen to be stopped."""
    seconds, narrow, wide, other_flow_kg = 0, NOTHING, NOTHING, 0.0
    for part in stretch.parts:
        if part.engine in (TURNING, TRAILING):
            part_narrow, part_wide = _modelled(part, plant, usual)
            if part.engine == TRAILING:
                part_narrow = part_wide = Range(0.0, 0.0, part_wide.high_kg)
            seconds, narrow, wide = seconds + part.seconds, narrow.plus(part_narrow), wide.plus(part_wide)
        elif part.engine == STOPPED and not stretch.is_seen:
            seconds += part.seconds
        else:
            other_flow_kg += part.flow_kg
    swing_kg = max(0.0, stretch.most_expected_kg_h - stretch.least_expected_kg_h) * _MANOEUVRE_S / 3600
    narrow, wide = narrow.plus(Range(0.0, -swing_kg, swing_kg)), wide.plus(Range(0.0, -swing_kg, swing_kg))
    return Modelled(seconds, narrow, wide, other_flow_kg)


def _modelled(part: Part, plant: Plant, usual: Usual) -> tuple[Range, Range]:
    match, learnt_in = usual.model_match(part.activity, 3600 * part.expected_kg / part.seconds)
    burn_kg, ratio = part.expected_kg * (match.ratio if match else 1.0), usual.disputed_ratio
    # The model's idle burn is only a default. If it is wrong, the ratio changes fast with the load near idle.
    idle_kg = plant.model_idle_kg_h * part.seconds / 3600
    idle_room_kg = min(_UNLEARNT_IDLE_SHARE * plant.ceiling_kg(part.seconds), 3 * idle_kg)
    least_kg = _UNLEARNT_LESS * max(0.0, part.expected_kg - idle_kg)
    unlearnt = Range(burn_kg, least_kg, _UNLEARNT_MORE * part.expected_kg + idle_room_kg)
    is_far_above_idle = (
        match and min(part.expected_kg, match.sums.basis * part.seconds / match.sums.seconds) > 3 * idle_kg
    )
    if match and match.levels_away <= (_FAR_LEVELS if is_far_above_idle else NEAR_LEVELS):
        less = more = _PER_LEVEL**match.levels_away
        if learnt_in != part.activity:  # at one shaft speed, pushing takes more than running free
            less *= 1 if (learnt_in, part.activity) == ("transit", "assist") else _OTHER_ACTIVITY
            more *= 1 if (learnt_in, part.activity) == ("assist", "transit") else _OTHER_ACTIVITY
        factor, room_kg = plant.usual_factor, _IDLE_ROOM * idle_kg * (1 + match.levels_away)
        narrow = Range(burn_kg, burn_kg / (factor * less) - room_kg, burn_kg * factor * more + room_kg)
        wide = Range(burn_kg, burn_kg * _UNWATCHED_LESS / less - room_kg, burn_kg * _UNWATCHED_MORE)
        wide = wide._replace(high_kg=max(wide.high_kg, narrow.high_kg))
    else:
        narrow = wide = unlearnt.covering(Range(0.0, _UNLEARNT_LESS * (burn_kg - idle_kg), _UNLEARNT_MORE * burn_kg))
    # What was learnt at idle, where the model is rough, must not lead step by step to trust in a half-open bypass.
    if narrow.low_kg < least_kg and not usual.has_given_in:
        narrow = Range(burn_kg, least_kg, max(narrow.high_kg, least_kg * plant.usual_factor))
        wide = wide.covering(unlearnt) if burn_kg < least_kg else wide
    return narrow, wide.covering(Range(0.0, ratio * burn_kg * _UNWATCHED_LESS, ratio * burn_kg / _UNWATCHED_LESS))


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
    most_kg = supplied_kg * (_UNWATCHED_MORE * max(ratios) + _SUPPLY_ROOM)
    if stretch.is_seen:
        most_kg = _most_with_an_engine_pump(supplied_kg, stretch.length_s, known) or _UNWATCHED_MORE * most_kg
    return Range(supplied_kg * (match.ratio if match else max(ratios)), 0.0, most_kg)


def _most_with_an_engine_pump(supplied_kg: float, seconds: int, known: list[Sums]) -> float | None:
    """Where the supply has been seen to rise with the load, the return does not fall as the supply rises."""
    rates = [(sums.basis * seconds / sums.seconds, sums.burn_kg * seconds / sums.seconds) for sums in known]
    lower = [(supply_kg, burn_kg) for supply_kg, burn_kg in rates if supply_kg <= 1.05 * supplied_kg]
    if not lower or rates[-1][0] < 1.3 * rates[0][0]:
        return None
    supply_kg, burn_kg = lower[-1]
    return _UNWATCHED_MORE * burn_kg + max(0.0, supplied_kg - supply_kg) + _SUPPLY_ROOM * supplied_kg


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
