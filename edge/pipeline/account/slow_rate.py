"""What is not known between two readings of an engine's own fuel rate, and what its fuel counter says of that time."""

from collections.abc import Iterator
from math import ceil, isnan, nan

from msgspec import Struct, field

from edge.pipeline.account.evidence import STOPPED, Second, Stretch, Unread
from edge.pipeline.account.slow_flow import UNSEEN_SHARE_PER_S, RecentBurn, unseen_share
from edge.pipeline.account.witnesses import Range

_SWEEP_JITTER = 1.2


class SlowRate(Struct):
    """Follows a rate that is held from one reading to the next. It fills in each stretch's `unread`, in place."""

    rate_kg_h: float = nan
    changed_s: int = 0
    recent: RecentBurn = field(default_factory=RecentBurn)
    # The counter when it last moved, and what the held rate has given since then.
    total_kg: float = nan
    total_s: int = 0
    held_kg: float = 0.0
    carry_kg: float = 0.0  # counted and not booked: within the counter's resolution, the rate says when

    def interrupt(self) -> None:
        self.rate_kg_h, self.total_kg, self.carry_kg = nan, nan, 0.0

    def take(self, second: Second, stretches: list[Stretch]) -> None:
        """For a second with a rate and a `reported_sweep_s`, which the last stretch already holds."""
        rate_kg_h, sweep_s = second.reported_kg_h, second.reported_sweep_s
        if rate_kg_h != self.rate_kg_h:
            if not isnan(change_kg_h := rate_kg_h - self.rate_kg_h):  # it came at any moment since the last reading
                start_s = max(self.changed_s + 1, second.time_s - ceil(_SWEEP_JITTER * sweep_s))
                for unread, seconds, _ in _during(stretches, start_s, second.time_s):
                    unread.widen(change_kg_h * seconds / 3600)
            self.rate_kg_h, self.changed_s = rate_kg_h, second.time_s
        self.held_kg += rate_kg_h / 3600
        self.recent.follow(rate_kg_h)
        if second.engine != STOPPED:
            share, least_kg_h = unseen_share(sweep_s), UNSEEN_SHARE_PER_S * sweep_s * rate_kg_h
            for unread, *_ in _during(stretches, second.time_s, second.time_s + 1):
                unread.dip_kg += max(share * (rate_kg_h - self.recent.least_kg_h), least_kg_h) / 3600
                unread.burst_kg += max(share * (self.recent.most_kg_h - rate_kg_h), least_kg_h) / 3600

    def count(
        self, second: Second, stretches: list[Stretch], step_kg: float, most_kg_h: float, is_proven: bool
    ) -> None:
        """Correct the time since the counter last moved. One that is not proven only widens the range.

        One that stands still may have failed, and says nothing.
        """
        if second.reported_total_kg == self.total_kg:
            return
        gained_kg, start_s, end_s = second.reported_total_kg - self.total_kg, self.total_s, second.time_s + 1
        surplus_kg, hours = gained_kg - self.held_kg, (end_s - start_s) / 3600
        self.total_kg, self.total_s, self.held_kg = second.reported_total_kg, end_s, 0.0
        least_kg = self.recent.least_kg_h * hours / 2 - step_kg  # with less, it stood still for part of the time
        if not max(least_kg, 0.0) < gained_kg <= most_kg_h * hours + step_kg:
            return
        owed_kg = surplus_kg + self.carry_kg
        self.carry_kg = min(max(owed_kg, -step_kg / 2), step_kg / 2)
        surplus_kg = owed_kg - self.carry_kg
        places = list(_during(stretches, start_s, end_s))
        # Fuel that the rate missed may be anywhere in that time, but what it overstated is where it stated any.
        weights = [held_kg if surplus_kg < 0 else seconds for _, seconds, held_kg in places]
        for (unread, seconds, _), weight in zip(places, weights, strict=True):
            unread.widen(surplus_kg)
            if is_proven:
                unread.surplus_kg += surplus_kg * weight / sum(weights) if weight else 0.0
                unread.counted_s, unread.step_kg = unread.counted_s + seconds, step_kg


def _during(stretches: list[Stretch], start_s: int, end_s: int) -> Iterator[tuple[Unread, int, float]]:
    """Of each stretch in that time: its `unread`, its seconds there, and their share of what the rate gave."""
    for stretch in reversed(stretches):
        if stretch.end_s <= start_s:
            break
        if (seconds := min(stretch.end_s, end_s) - max(stretch.start_s, start_s)) > 0:
            stretch.unread = stretch.unread or Unread()
            yield stretch.unread, seconds, sum(part.reported_kg for part in stretch.parts) * seconds / stretch.length_s


def beyond_held_rate(stretch: Stretch) -> Range:
    """What must be added to the sum of the held rate."""
    unread = stretch.unread or Unread()
    # A counter would have shown a burst or a dip of more than its step.
    counted = min(unread.counted_s / stretch.length_s, 1.0)
    dip_kg, burst_kg = (kg - counted * max(0.0, kg - unread.step_kg) for kg in (unread.dip_kg, unread.burst_kg))
    low_kg, high_kg = -unread.less_kg - dip_kg, unread.more_kg + burst_kg
    return Range(unread.surplus_kg, low_kg, high_kg)
