"""What is not known between two readings of a flow that another master reads only every few seconds."""

from math import inf, isnan

from msgspec import Struct

from edge.pipeline.account.evidence import TRICKLE_KG_H, Second, Stretch
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.totalisers import EVERY_S, Flows, Gain

# With no tachometer to show it, the burn may have strayed by this share of itself for each second of the sweep.
UNSEEN_SHARE_PER_S = 0.01
_MISDATED_SHARE = 0.75
_ROUGH_SHARE = 0.3
_NEAR_S = 120
_MEMORY_S = 1800


class RecentBurn(Struct):
    """The lowest and the highest burn that slow readings have shown lately. Either may recur between two of them."""

    least_kg_h: float = inf
    most_kg_h: float = 0.0

    def follow(self, burn_kg_h: float) -> None:
        """Call it for each second."""
        self.least_kg_h, self.most_kg_h = min(self.least_kg_h, burn_kg_h), max(self.most_kg_h, burn_kg_h)
        self.least_kg_h += (burn_kg_h - self.least_kg_h) / _MEMORY_S
        self.most_kg_h += (burn_kg_h - self.most_kg_h) / _MEMORY_S


def unseen_share(sweep_s: float) -> float:
    """Of the time: once a minute, a whole sweep may have been spent at another burn."""
    return min(sweep_s / 60, 1.0)


def allow_for_slow_reading(
    stretch: Stretch, since: Flows, second: Second, before: Second, after: Second, peak_kg_h: float
) -> None:
    """Widen what `stretch` and `since` allow, for a second that was given the mean of two readings.

    Each flow may have changed at any moment between them, or risen and fallen again. The meters were not read together.
    """
    expected_kg_h = [0.0 if isnan(each.expected_kg_h) else each.expected_kg_h for each in (before, second, after)]
    strayed_kg_h = abs(expected_kg_h[1] - sorted(expected_kg_h)[1])
    if not any(expected_kg_h):
        strayed_kg_h = UNSEEN_SHARE_PER_S * second.sweep_s * max(abs(before.net_kg_h), abs(after.net_kg_h))
        if (least_kg_h := min(before.net_kg_h, after.net_kg_h)) > TRICKLE_KG_H:
            stretch.guessed_kg += unseen_share(second.sweep_s) * max(0.0, peak_kg_h - least_kg_h) / 3600
    changes_kg_h = [abs(last - first) / 2 for first, last in zip(before.flows_kg_h, after.flows_kg_h, strict=True)]
    for at, change_kg_h in enumerate(changes_kg_h):
        stretch.rough_kg[at] += (change_kg_h + strayed_kg_h) / 3600
        since.rough_kg[at] += (change_kg_h + strayed_kg_h) / 3600
    since.maybe_still_s += min(*before.flows_kg_h, *after.flows_kg_h) < TRICKLE_KG_H
    unsure_kg = (max(changes_kg_h) + strayed_kg_h) / 3600
    stretch.sweep_s = max(stretch.sweep_s, second.sweep_s)
    stretch.guessed_kg += unsure_kg
    # The totalisers say how much was burnt, but near the end of a minute not on which side of it.
    if min(second.time_s % 60, -second.time_s % 60) <= second.sweep_s + EVERY_S / 2:
        stretch.unsure_kg += _MISDATED_SHARE * unsure_kg


def is_roughly_dated(stretch: Stretch, burn_kg: float) -> bool:
    """Whether a notable share of its fuel may belong to a neighbour."""
    return stretch.sweep_s > 0 and stretch.unsure_kg > _ROUGH_SHARE * burn_kg


def allow_for_misdating(gain: Gain, stretches: list[Stretch], plant: Plant) -> None:
    """What the totalisers gained beyond a slow flow may have been burnt in any one of the stretches that share it."""
    for stretch in stretches:
        if stretch.sweep_s:
            stretch.unsure_kg += abs(plant.net(gain.surplus_kg))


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
