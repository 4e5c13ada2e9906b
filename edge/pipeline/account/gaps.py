"""Step 2, for totalisers that nobody watched. A meter that was off, or replaced, says nothing of it afterwards."""

from math import isnan
from typing import NamedTuple

from edge.pipeline.account.causes import Cause
from edge.pipeline.account.evidence import SHAFT_STOPPED, STOPPED, TRICKLE_KG_H, Scene, Stretch
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.usual import Usual
from edge.pipeline.account.witnesses import (
    Modelled,
    Range,
    by_distance,
    by_rating,
    by_supply,
    by_tachometer,
    distance_nm,
    exactly,
    longest_s,
    sailed_nm,
)

_ONE_PLACE_NM = 0.15
_STILL_KN = 1.0
# Meters may start this long before the gateway does.
_BOOT_S = 300
# An engine that is stopped with the gateway off, and runs again when it is back, is stopped for longer than this.
_SHORTEST_REST_S = 3600
_SLACK_KG = 0.2


class Objection(NamedTuple):
    """What speaks against the totalisers. Unless it overrules them, their range must also cover `other`."""

    cause: Cause
    other: Range
    overrules: bool = False


def objections(counted: Range, stretch: Stretch, plant: Plant, usual: Usual) -> list[Objection]:
    modelled = by_tachometer(stretch, plant, usual)
    found = [_of_the_pair(counted, stretch, plant, usual, modelled), _of_the_tachometer(counted, stretch, modelled)]
    if stretch.is_gap and not _sees_all(stretch, modelled):
        found += [_too_little(counted, stretch, plant, usual), _unconfirmed(counted, stretch, plant, usual)]
    if stretch.is_disputed and not (_was_rest(stretch) and counted.high_kg < _SLACK_KG):
        unwatched = Range(0.0, 0.0, plant.ceiling_kg(longest_s(stretch) - modelled.seconds))
        found.append(Objection(Cause.NEAR_FAULT, modelled.possible.plus(unwatched)))
    return [objection for objection in found if objection]


def _sees_all(stretch: Stretch, modelled: Modelled) -> bool:
    return modelled.seconds >= 0.98 * longest_s(stretch) - 2


def _of_the_tachometer(counted: Range, stretch: Stretch, modelled: Modelled) -> Objection | None:
    usual = modelled.usual
    if counted.high_kg + _SLACK_KG < usual.low_kg:
        return Objection(Cause.TOO_LITTLE, modelled.possible, overrules=counted.high_kg < usual.kg / 2)
    if _sees_all(stretch, modelled) and counted.low_kg - _SLACK_KG > usual.high_kg:
        is_stopped = stretch.seconds_with(STOPPED) >= 0.98 * modelled.seconds
        return Objection(Cause.UNCONFIRMED, modelled.possible, is_stopped or counted.low_kg > 2 * usual.high_kg)
    return None


def _of_the_pair(counted: Range, stretch: Stretch, plant: Plant, usual: Usual, modelled: Modelled) -> Objection | None:
    """Too little came back for what went in, or too much."""
    if not plant.is_pair:
        return None
    supplied_kg = plant.supplied(stretch.counted_kg)
    returned_kg, nothing = supplied_kg - counted.kg, exactly(0.0)
    leaks = [end for end in _ends(stretch) if plant.net(end.flows_kg_h) > 0.8 * plant.supplied(end.flows_kg_h) > 0]
    if returned_kg < 0.2 * supplied_kg - _SLACK_KG and not leaks:
        return Objection(Cause.OUT_OF_STEP, nothing, overrules=True)
    if (supply := by_supply(stretch, plant, usual)) is None:
        return None
    if counted.low_kg <= supply.high_kg + _SLACK_KG:
        ran_on = all(plant.net(end.flows_kg_h) > TRICKLE_KG_H for end in _ends(stretch)) and not _was_rest(stretch)
        is_short = ran_on and counted.high_kg < 0.6 * supply.kg and not _sees_all(stretch, modelled)
        return Objection(Cause.TOO_LITTLE, supply._replace(low_kg=counted.low_kg)) if is_short else None
    # Declutched work, such as a fire pump's, takes much fuel from little circulation.
    if stretch.seconds_with(SHAFT_STOPPED) > 0.1 * stretch.length_s:
        return Objection(Cause.UNCONFIRMED, supply)
    second = modelled.usual if _sees_all(stretch, modelled) else by_distance(stretch, plant, usual)
    is_seconded = second is not None and 0.7 * second.kg < supply.kg < 1.4 * second.kg
    is_gross = returned_kg < 0.7 * (supplied_kg - supply.high_kg)
    return Objection(Cause.OUT_OF_STEP, supply, overrules=is_seconded or is_gross)


def _too_little(counted: Range, stretch: Stretch, plant: Plant, usual: Usual) -> Objection | None:
    """The engine seems to have run for longer than its meters counted."""
    hours = stretch.length_s / 3600
    anything = Range(counted.kg, counted.low_kg, by_rating(stretch, plant))
    ends_kg_h = [plant.supplied(end.flows_kg_h) for end in _ends(stretch)] or [0.0]
    supplied_kg = plant.supplied(stretch.counted_kg) + 2 * stretch.step_kg
    ran_less = supplied_kg < 0.6 * min(ends_kg_h) * hours and min(ends_kg_h) > TRICKLE_KG_H
    if _was_rest(stretch) and (not ran_less or longest_s(stretch) > _SHORTEST_REST_S):
        return None
    # No engine stops and starts again on so little.
    if ran_less and supplied_kg < min(ends_kg_h) * min(hours / 10, 20 / 3600) and not stretch.is_untimed:
        return Objection(Cause.STALLED, anything, overrules=True)
    if _was_rest(stretch):
        return Objection(Cause.TOO_LITTLE, exactly(2 * hours * max(plant.net(e.flows_kg_h) for e in _ends(stretch))))
    if distance := by_distance(stretch, plant, usual):
        is_steady = all(end.activity == "transit" for end in _ends(stretch))
        if counted.high_kg < (0.88 if is_steady else 0.7) * distance.kg:
            return Objection(Cause.TOO_LITTLE, anything, overrules=counted.high_kg < distance.low_kg)
        if is_steady:
            return None
    boot_kg = max(ends_kg_h) * min(_BOOT_S, longest_s(stretch) / 2) / 3600
    has_only_booted = supplied_kg < boot_kg and max(ends_kg_h) > TRICKLE_KG_H
    sailed_on_nothing = plant.is_main and sailed_nm(stretch) > _ONE_PLACE_NM and counted.kg < _SLACK_KG
    return Objection(Cause.TOO_LITTLE, anything) if ran_less or has_only_booted or sailed_on_nothing else None


def _unconfirmed(counted: Range, stretch: Stretch, plant: Plant, usual: Usual) -> Objection | None:
    """A meter with no partner and no serial number may have been replaced by one with a higher count."""
    if plant.is_pair or stretch.has_serials or counted.low_kg < 2.0:
        return None
    ends_kg_h = max([0.0, *(plant.net(end.flows_kg_h) for end in _ends(stretch))])
    likely_kg_h = 1.5 * (ends_kg_h if _was_rest(stretch) else max(ends_kg_h, usual.peak_kg_h))
    is_likely = counted.low_kg < likely_kg_h * longest_s(stretch) / 3600
    return None if is_likely else Objection(Cause.UNCONFIRMED, exactly(0.0))


def _ends(stretch: Stretch) -> list[Scene]:
    return [scene for scene in (stretch.before, stretch.after) if scene]


def _was_rest(stretch: Stretch) -> bool:
    """It began and ended at rest, and nothing shows that she moved. This is the account's one assumption."""
    ends = _ends(stretch)
    if any(end.activity in ("transit", "assist") or end.sog_kn > _STILL_KN for end in ends):
        return False
    moved_nm = distance_nm(*ends) if len(ends) == 2 else 0.0
    return (isnan(moved_nm) or moved_nm < _ONE_PLACE_NM) and stretch.distance_nm < _ONE_PLACE_NM
