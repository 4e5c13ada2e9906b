"""What is not known between two readings of a flow that another master reads only every few seconds."""

from math import isnan

from edge.pipeline.account.evidence import Second, Stretch
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.totalisers import EVERY_S, Flows

# With no tachometer to show it, the burn may have strayed by this share of itself for each second of the sweep.
_UNSEEN_SHARE_PER_S = 0.01
_MISDATED_SHARE = 0.75
_NEAR_S = 120


def allow_for_slow_reading(stretch: Stretch, since: Flows, second: Second, before: Second, after: Second) -> None:
    """Widen what `stretch` and `since` allow, for a second that was given the mean of two readings.

    Each flow may have changed at any moment between them, or risen and fallen again. The meters were not read together.
    """
    expected_kg_h = [0.0 if isnan(each.expected_kg_h) else each.expected_kg_h for each in (before, second, after)]
    strayed_kg_h = abs(expected_kg_h[1] - sorted(expected_kg_h)[1])
    if not any(expected_kg_h):
        strayed_kg_h = _UNSEEN_SHARE_PER_S * second.sweep_s * max(abs(before.net_kg_h), abs(after.net_kg_h))
    changes_kg_h = [abs(last - first) / 2 for first, last in zip(before.flows_kg_h, after.flows_kg_h, strict=True)]
    for at, change_kg_h in enumerate(changes_kg_h):
        stretch.rough_kg[at] += (change_kg_h + strayed_kg_h) / 3600
        since.rough_kg[at] += (change_kg_h + strayed_kg_h) / 3600
    unsure_kg = (max(changes_kg_h) + strayed_kg_h) / 3600
    stretch.sweep_s = max(stretch.sweep_s, second.sweep_s)
    stretch.guessed_kg += unsure_kg
    # The totalisers say how much was burnt, but near the end of a minute not on which side of it.
    if min(second.time_s % 60, -second.time_s % 60) <= second.sweep_s + EVERY_S / 2:
        stretch.unsure_kg += _MISDATED_SHARE * unsure_kg


def move_deficits(stretches: list[Stretch], plant: Plant) -> None:
    """Take a burn below zero out of a neighbouring stretch, in place.

    When the flows change between the readings of supply and return, one minute gains what the next loses. The loss
    cannot be booked, so the gain alone would make the day's total too high.
    """
    counted = [each for each in stretches if each.sweep_s and each.compared_s == each.length_s and not each.faults]
    for short in counted:
        near = [each for each in counted if abs(each.start_s - short.start_s) <= _NEAR_S and each is not short]
        for other in sorted(near, key=lambda each: -plant.net(each.counted_kg)):
            if (moved_kg := min(-plant.net(short.counted_kg), plant.net(other.counted_kg))) <= 0:
                break
            for stretch, sign in ((short, 1), (other, -1)):
                stretch.surplus_kg[0] += sign * moved_kg
                stretch.unsure_kg += moved_kg
