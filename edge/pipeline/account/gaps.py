"""Step 2, for totalisers that nobody watched. A meter that was off, or replaced, says nothing of it afterwards."""

from math import isnan
from typing import NamedTuple

from edge.pipeline.account.causes import Cause
from edge.pipeline.account.engine_witnesses import by_engine, outvote
from edge.pipeline.account.evidence import SHAFT_STOPPED, STOPPED, TRICKLE_KG_H, UNPOWERED, Scene, Stretch
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.usual import Usual
from edge.pipeline.account.witnesses import (
    NEARLY_ALL,
    NOTHING,
    Range,
    by_distance,
    by_rating,
    by_supply,
    distance_nm,
    exactly,
    longest_s,
    sailed_nm,
)

_SLACK_KG = 0.2
_ONE_PLACE_NM, _STILL_KN = 0.15, 1.0
# A count beyond these multiples of the model's is taken for a meter that was off, or was replaced.
_DEAD_MULTIPLE, _REPLACED_MULTIPLE = 0.1, 2.0
_DRY_RETURN_SHARE = 0.2  # of the supply; no engine that circulates fuel returns less
_SHORT_RETURN_SHARE = 0.7  # of the least that has come back from such a supply
_AGREEING_FACTOR = 1.4  # two rough witnesses agree if they are no further apart
# Shares of what the distance takes. On a steady passage only the tide can explain the first; one knot gives the second.
_STEADY_SHARE, _FAIR_TIDE_SHARE = 0.88, 0.7
# Shares of what it would have burnt by running on as at the ends. A generator's load changes less than a main engine's.
_RAN_ON_SHARE, _GENERATOR_RAN_ON_SHARE = 0.6, 0.9
_RAN_ON_MULTIPLE = 2.0  # the most that it can then have burnt, if it kept to the same work
_BOOT_S = 180  # meters may start this long before the gateway does, and last half as long after it fails
_BOOT_WARNING_S = 60  # and may warn for this long as they do
_RUN_DOWN_S = 20  # no engine stops on less than this much of its flow
# An engine that stops with the gateway, and runs again when that is back, rests for longer than this.
_SHORTEST_REST_S = 3600
_NOTABLE_KG = 2.0
_LIKELY_MULTIPLE, _UNRATED_MULTIPLE = 1.5, 3.0  # of its burn at the ends of a rest; of the most that it ever burnt


class Objection(NamedTuple):
    """What speaks against the totalisers. Unless it overrules them, their range must also cover `other`."""

    cause: Cause | None  # None is too slight to call a doubt
    other: Range
    overrules: bool = False


class Gap:
    """A stretch whose flow was not seen, with what its totalisers gained. It changes nothing."""

    def __init__(self, counted: Range, stretch: Stretch, plant: Plant, usual: Usual) -> None:
        self._counted, self._stretch, self._plant, self._usual = counted, stretch, plant, usual
        self._modelled = by_engine(stretch, plant, usual)
        self._is_all_modelled = self._modelled.seconds >= NEARLY_ALL * longest_s(stretch) - 2
        self._supplied_kg = plant.supplied(stretch.counted_kg)
        self._hours = stretch.length_s / 3600
        no_scene = Scene([0.0] * len(plant.meters))
        self._ends = stretch.before or no_scene, stretch.after or no_scene
        self._burns_kg_h = [plant.net(end.flows_kg_h) for end in self._ends]
        self._supplies_kg_h = [plant.supplied(end.flows_kg_h) for end in self._ends]
        self._ran_at_both_ends = min(self._burns_kg_h) > TRICKLE_KG_H
        self._was_rest = was_rest(self._ends, stretch)

    def objections(self) -> list[Objection]:
        stretch = self._stretch
        found = [self._of_the_pair(), self._of_the_engine(), self._of_a_fault()]
        unmetered_s = _RUN_DOWN_S + self._modelled.seconds
        was_switched_off = 0 < stretch.seconds_with(UNPOWERED) >= NEARLY_ALL * stretch.length_s - unmetered_s
        if stretch.is_gap and not (self._is_all_modelled or stretch.is_one_sweep):
            found.append(self._of_a_lone_meter())
            found.append(None if was_switched_off else self._of_the_ends() or self._of_the_distance())
        return [objection for objection in found if objection]

    def _of_the_engine(self) -> Objection | None:
        counted, usual, possible = self._counted, self._modelled.usual, self._modelled.possible
        if outvote(counted, self._stretch, self._plant, self._usual):
            return Objection(Cause.OUTVOTED, possible, overrules=True)
        if counted.high_kg + _SLACK_KG < usual.low_kg:
            return Objection(Cause.TOO_LITTLE, possible, overrules=counted.kg < _DEAD_MULTIPLE * usual.kg)
        if self._is_all_modelled and counted.low_kg - _SLACK_KG > usual.high_kg:
            is_leaking = self._stretch.seconds_with(STOPPED) > 0 and max(self._burns_kg_h) > TRICKLE_KG_H
            is_far = counted.low_kg > _REPLACED_MULTIPLE * usual.high_kg
            # The model needs more than itself: a meter that went away, and nothing that vouches for its count.
            has_partner = by_supply(self._stretch, self._plant, self._usual) is not None
            is_vouched_for = is_leaking or has_partner or self._stretch.has_serials or self._stretch.is_disputed
            return Objection(Cause.UNCONFIRMED, possible, overrules=is_far and not is_vouched_for)
        return None

    def _of_the_pair(self) -> Objection | None:
        """Too little came back for what went in, or too much."""
        if not self._plant.is_pair:
            return None
        counted, stretch, supplied_kg = self._counted, self._stretch, self._supplied_kg
        returned_kg = supplied_kg - counted.kg
        ends = zip(self._burns_kg_h, self._supplies_kg_h, strict=True)
        is_leaking = any(burn_kg_h > (1 - _DRY_RETURN_SHARE) * supply_kg_h > 0 for burn_kg_h, supply_kg_h in ends)
        slack_kg = _SLACK_KG + 2 * stretch.step_kg * stretch.is_one_sweep
        if returned_kg < _DRY_RETURN_SHARE * supplied_kg - slack_kg and not is_leaking:
            # With the engine seen stopped, it is either a new meter or a leak that has ended.
            is_stopped = stretch.seconds_with(STOPPED) > NEARLY_ALL * stretch.length_s
            return Objection(Cause.UNCONFIRMED if is_stopped else Cause.OUT_OF_STEP, NOTHING, overrules=True)
        if (supply := by_supply(stretch, self._plant, self._usual)) is None:
            return None
        if counted.low_kg <= supply.high_kg + _SLACK_KG:
            ran_on = self._ran_at_both_ends and not self._was_rest and not self._is_all_modelled
            is_short = ran_on and counted.high_kg < _RAN_ON_SHARE * supply.kg
            return Objection(Cause.TOO_LITTLE, supply._replace(low_kg=counted.low_kg)) if is_short else None
        # Declutched work, such as a fire pump's, takes much fuel from little circulation.
        if stretch.seconds_with(SHAFT_STOPPED) > (1 - NEARLY_ALL) * stretch.length_s:
            return Objection(Cause.UNCONFIRMED, supply)
        other = self._modelled.usual if self._is_all_modelled else by_distance(stretch, self._plant, self._usual)
        if other and other.kg / _AGREEING_FACTOR < supply.kg < other.kg * _AGREEING_FACTOR:
            return Objection(Cause.OUT_OF_STEP, supply, overrules=True)
        is_gross = returned_kg < _SHORT_RETURN_SHARE * (supplied_kg - supply.high_kg)
        return Objection(Cause.OUT_OF_STEP, supply, overrules=is_gross)

    def _of_the_ends(self) -> Objection | None:
        """The engine ran at an end of the gap, and seems to have run for longer than its meters counted."""
        stretch, (before_kg_h, after_kg_h) = self._stretch, self._supplies_kg_h
        supplied_kg = self._supplied_kg + 2 * stretch.step_kg
        running_on_kg = min(before_kg_h, after_kg_h) * self._hours * self._ran_at_both_ends
        # A long gap may be a night's rest; but for a generator, only if the gateway was off too.
        is_a_night = longest_s(stretch) > _SHORTEST_REST_S and (
            self._plant.is_main or 2 * stretch.off_s > stretch.length_s
        )
        ran_on = self._ran_on()
        if self._was_rest and (is_a_night or self._plant.is_main or not self._ran_at_both_ends):
            # One key may have stopped the engine and its instruments together, or only they may have lost power.
            least_kg = max(_RAN_ON_SHARE * running_on_kg, before_kg_h * _RUN_DOWN_S / 3600)
            was_cut_off = self._burns_kg_h[0] > TRICKLE_KG_H and supplied_kg < least_kg
            return Objection(None, ran_on) if was_cut_off and not is_a_night else None
        run_down_kg = min(running_on_kg / 10, before_kg_h * _RUN_DOWN_S / 3600)
        if supplied_kg < run_down_kg and not stretch.is_untimed:
            return Objection(Cause.STALLED, ran_on, overrules=True)
        distance = by_distance(stretch, self._plant, self._usual)
        if distance and (self._is_passage() or self._counted.high_kg < distance.low_kg):
            return None  # the distance is the better witness
        booting_s = min(_BOOT_S, longest_s(stretch) / 2)
        has_only_booted = supplied_kg < (after_kg_h * booting_s + before_kg_h * booting_s / 2) / 3600
        ran_at_an_end = max(self._burns_kg_h) > TRICKLE_KG_H
        if supplied_kg < _RAN_ON_SHARE * running_on_kg or (has_only_booted and ran_at_an_end and not self._was_rest):
            return Objection(Cause.TOO_LITTLE, ran_on)
        if not self._plant.is_main and supplied_kg < _GENERATOR_RAN_ON_SHARE * running_on_kg:
            return Objection(None, exactly(max(self._burns_kg_h) * self._hours))
        return None

    def _ran_on(self) -> Range:
        """What it may have burnt if its meters were off. A main engine that never stopped may have done anything."""
        most_kg = by_rating(self._stretch, self._plant)
        if not self._plant.is_main or (self._was_rest and not self._ran_at_both_ends):
            usual_kg_h = max(*self._burns_kg_h, 0.0 if self._plant.is_main else self._usual.peak_kg_h)
            most_kg = min(most_kg, _RAN_ON_MULTIPLE * usual_kg_h * longest_s(self._stretch) / 3600)
        return self._counted._replace(high_kg=most_kg)

    def _of_the_distance(self) -> Objection | None:
        counted, anything = self._counted, self._counted._replace(high_kg=by_rating(self._stretch, self._plant))
        if (distance := by_distance(self._stretch, self._plant, self._usual)) is None:
            has_moved = self._plant.is_main and sailed_nm(self._stretch) > _ONE_PLACE_NM
            return Objection(Cause.TOO_LITTLE, anything) if has_moved and counted.kg < _SLACK_KG else None
        if counted.high_kg < _FAIR_TIDE_SHARE * distance.kg:
            return Objection(Cause.TOO_LITTLE, anything, overrules=counted.high_kg < distance.low_kg)
        if counted.high_kg < _STEADY_SHARE * distance.kg and self._is_passage():
            return Objection(None, exactly(distance.kg / _STEADY_SHARE))
        return None

    def _is_passage(self) -> bool:
        """She was in transit at both ends, and kept up most of that speed in a straight line between them."""
        slowest_kn = min(end.sog_kn for end in self._ends)
        is_in_transit = all(end.activity == "transit" for end in self._ends)
        return is_in_transit and sailed_nm(self._stretch) > _FAIR_TIDE_SHARE * slowest_kn * self._hours

    def _of_a_lone_meter(self) -> Objection | None:
        """A meter with no partner and no serial number may have been replaced by one with a higher count."""
        plant, stretch, counted = self._plant, self._stretch, self._counted
        if plant.is_pair or stretch.has_serials or counted.low_kg < _NOTABLE_KG:
            return None
        if self._was_rest:
            likely_kg_h = _LIKELY_MULTIPLE * max(self._burns_kg_h)
        else:
            likely_kg_h = _UNRATED_MULTIPLE * max(*self._burns_kg_h, self._usual.peak_kg_h)
        is_likely = counted.low_kg < likely_kg_h * longest_s(stretch) / 3600
        return None if is_likely else Objection(Cause.UNCONFIRMED, NOTHING)

    def _of_a_fault(self) -> Objection | None:
        """A meter that warned in the gap, or was in doubt beside it, may have miscounted throughout."""
        stretch = self._stretch
        has_warned = stretch.failed_s > _BOOT_WARNING_S
        if not (has_warned or stretch.is_disputed) or (self._was_rest and abs(self._supplied_kg) < _SLACK_KG):
            return None
        unwatched = Range(0.0, 0.0, self._plant.ceiling_kg(longest_s(stretch) - self._modelled.seconds))
        return Objection(Cause.WARNING if has_warned else Cause.NEAR_FAULT, self._modelled.possible.plus(unwatched))


def was_rest(ends: tuple[Scene, Scene], stretch: Stretch) -> bool:
    """It began and ended at rest, and nothing shows that she moved. The account assumes that this was rest."""
    activities = {part.activity for part in stretch.parts} | {end.activity for end in ends}
    if activities & {"transit", "assist"} or any(end.sog_kn > _STILL_KN for end in ends):
        return False
    moved_nm = distance_nm(*ends)
    return (isnan(moved_nm) or moved_nm < _ONE_PLACE_NM) and stretch.distance_nm < _ONE_PLACE_NM
