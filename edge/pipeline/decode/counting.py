"""Bringing totalisers that another master reads seconds apart to one moment."""

from math import isnan, nan

from msgspec import Struct

_TOGETHER_MS = 1000
_FIRST_SWING_SHARE = 0.25  # of its rate, until it has shown its own
_SWING_KEPT = 0.98  # at each reading


class Counting(Struct):
    """One meter's totaliser as it was last read, and how fast it counted before that."""

    total_kg: float = nan
    read_ms: int = 0
    rate_kg_h: float = nan
    swing_kg_h: float = nan  # the largest recent change in that

    def note(self, total_kg: float, time_ms: int, most_kg_h: float) -> None:
        if time_ms > self.read_ms:
            rate_kg_h = (total_kg - self.total_kg) * 3.6e6 / (time_ms - self.read_ms)
            rate_kg_h = rate_kg_h if abs(rate_kg_h) <= most_kg_h else nan  # it was reset or replaced
            if isnan(self.swing_kg_h):
                self.swing_kg_h = _FIRST_SWING_SHARE * abs(rate_kg_h)
            elif (change_kg_h := abs(rate_kg_h - self.rate_kg_h)) > self.swing_kg_h:
                self.swing_kg_h = change_kg_h
            self.rate_kg_h, self.swing_kg_h = rate_kg_h, _SWING_KEPT * self.swing_kg_h
        self.total_kg, self.read_ms = total_kg, time_ms


def to_one_moment(meters: list[Counting], flows_kg_h: list[float]) -> list[tuple[float, float]]:
    """For each totaliser, the kilograms to add to it, and by how many that may be out.

    The error does not add up, because the next reading starts again from the totalisers themselves.
    """
    times_ms = [each.read_ms for each in meters]
    first_ms, last_ms = min(times_ms), max(times_ms)
    if last_ms - first_ms <= _TOGETHER_MS:
        return [(0.0, 0.0)] * len(meters)
    if not isnan(sum(flows_kg_h)):  # the account allows for a flow's changes
        return [(kg_h * (last_ms - at_ms) / 3.6e6, 0.0) for kg_h, at_ms in zip(flows_kg_h, times_ms, strict=True)]
    # With no flow, go back to the earliest reading, which lies between two readings of each of the others.
    return [
        (
            each.rate_kg_h * (first_ms - each.read_ms) / 3.6e6 if each.read_ms > first_ms else 0.0,
            each.swing_kg_h * (last_ms - first_ms) / 3.6e6,
        )
        for each in meters
    ]
