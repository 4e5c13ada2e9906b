"""Whether a meter's flow varies so much that it cannot have come to rest by itself."""

from itertools import groupby

RECENT_READINGS = 60
_FEWEST_READINGS = 30
# Shares of the recent readings that changed.
_NEARLY_ALL = 0.9
_MANY = 0.25
_FEWEST_TURNS = 6


def is_lively(readings: list[float], beyond_doubt: bool = False) -> bool:
    """Nearly every reading changed, or many did and they went both up and down. Beyond doubt, both hold.

    A coarse register may rightly come to rest after a ramp, or after toggling between two steps. So a ramp alone is
    not enough, and going back to the value before is not counted as a change.
    """
    if len(readings) < _FEWEST_READINGS:
        return False
    values = [value for value, _ in groupby(readings)]
    changes = turns = 0
    for first, second, third in zip(values, values[1:], values[2:], strict=False):
        if third != first:
            changes += 1
            turns += (second > first) != (third > second)
    share = changes / len(readings)
    if beyond_doubt:
        return share >= _NEARLY_ALL and turns >= _FEWEST_TURNS
    return share >= _NEARLY_ALL or (share >= _MANY and turns >= _FEWEST_TURNS)
