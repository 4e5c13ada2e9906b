"""The 3-sigma control chart, with limits that follow the signal."""

import math
from itertools import pairwise, takewhile
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from filters.stream import Floats, Tail, windows

_PAST = 3
# A ramp may steepen by this much in one sample: fuel rises with the cube of shaft speed.
_STEEPENING = 1.5
# A smaller rise over the last one or two samples is noise, and excuses nothing.
_TREND_SIGMAS = 3
# Traced back from the two readings after it, a ramp may have been this much steeper.
_STEEPER_BEFORE = 2.0
# Until the noise is known, a spike must stand out by this many times the usual change between its few neighbours.
_CHANGES = 8
# Noise grows with the level, but not to this share of it.
_LEVEL_SHARE = 0.15


class Chart:
    """Replaces a reading that lies `sigmas` beyond both the trend before it and what follows it.

    The textbook chart compares with the past alone, and so rejects the start of every real change. This one waits
    `delay` samples: an excursion that lasts longer is real. Any reading that it accepts passes unchanged. A reading
    next to a gap is judged from its other side alone.
    """

    def __init__(self, sigmas: float = 3.0, delay: int = 2) -> None:
        self.sigmas, self.delay = sigmas, delay
        self.least_spike: Floats | float = 0.0  # [channel, 1]; a smaller departure is never rejected
        self.sure_spike: Floats | float = math.nan  # likewise; a larger one is no noise. NaN for an unknown unit
        self.rejected: NDArray[np.bool_] = np.zeros((0, 0), bool)  # which of the last output were replaced
        self._recent = Tail(_PAST + delay)
        self.tails = [self._recent]

    def process(self, values: Floats, noise: Floats) -> Floats:
        samples, length = self._recent.extend(values), values.shape[1]
        window = windows(samples, _PAST + 1 + self.delay)
        before, now, lowest, highest = window[_PAST - 1], window[_PAST], window[_PAST + 1], window[_PAST + 1]
        for later in window[_PAST + 2 :]:
            lowest, highest = np.fmin(lowest, later), np.fmax(highest, later)
        limit = np.maximum(self.sigmas * noise, self.least_spike)
        # Few readings stand out from both sides. Only they need judging one by one, against a past already cleaned.
        # The margin is for rounding: a reading that would be rejected must never slip past this.
        suspects = np.fmax(now - np.fmax(before, lowest), np.fmin(before, highest) - now) > 0.999 * limit
        if (is_last := np.isnan(window[_PAST + 1])).any():  # what lies beyond a gap excuses nothing
            suspects |= is_last & (np.abs(now - before) > 0.999 * limit)
        self.rejected = np.zeros(values.shape, bool)
        for place in suspects.ravel().nonzero()[0].tolist():
            channel, at = divmod(place, length)
            while at < length and not self.rejected[channel, at]:
                sure = self.sure_spike if isinstance(self.sure_spike, float) else self.sure_spike.item(channel)
                limits = _Limits(limit.item(channel, at), sure, noise.item(channel, at))
                better = _replacement(window[:, channel, at].tolist(), limits)
                if better is None:
                    break
                now[channel, at], self.rejected[channel, at] = better, True
                at += 1  # it may have hidden the next one
        self._recent.samples[:] = samples[:, length:]
        return samples[:, _PAST : _PAST + length]


class _Limits(NamedTuple):
    """How far one reading may stand out."""

    least: float
    sure: float
    noise: float  # 0 while it is unknown

    def among(self, neighbours: list[float]) -> float:
        """The limit that the noise sets, or else the few neighbours. They can differ by chance, so it is capped."""
        if self.noise:
            return self.least
        return max(self.least, min(_CHANGES * _usual_change(neighbours), self.beyond_any_noise(neighbours)))

    def beyond_any_noise(self, neighbours: list[float]) -> float:
        level = min(map(abs, neighbours), default=0.0)
        if math.isnan(self.sure):
            return max(self.least, level, _CHANGES / 2 * _usual_change(neighbours))
        return max(self.least, self.sure, _LEVEL_SHARE * level)


def _usual_change(readings: list[float]) -> float:
    return median([abs(after - before) for before, after in pairwise(readings)] or [math.inf if readings else 0.0])


def _replacement(window: list[float], limits: _Limits) -> float | None:
    """A value for the reading that follows the past in `window`, or None if it is to be kept."""
    value = window[_PAST]
    past = list(takewhile(math.isfinite, window[_PAST - 1 :: -1]))[::-1]
    future = list(takewhile(math.isfinite, window[_PAST + 1 :]))
    if math.isnan(value):
        return None
    # An exact zero is something stopped. The step from it or to it is neither noise nor a trend.
    while len(past) > 1 and 0 in past:
        del past[0]
    neighbours = [reading for reading in (*past, *future) if reading]
    if past and future:
        return _judge_between(past, value, future, limits.among(neighbours), limits.noise)
    if len(future) > 1:
        return _judge_first(value, future, limits.among(neighbours))
    if past and value:
        return _judge_last(past, value, limits.beyond_any_noise(neighbours), limits.noise)
    return None


def _judge_first(value: float, future: list[float], limit: float) -> float | None:
    """The first reading after a gap may be the steep end of a ramp, or the last zero before a start."""
    if not value:
        return None
    sign = math.copysign(1, value - future[0])
    by_trend = _STEEPER_BEFORE * max(sign * (future[0] - future[1]), 0)
    nearest = max(future, key=lambda later: sign * later)  # any other may be a spike too
    return nearest if sign * (value - nearest) - by_trend > limit else None


def _judge_last(past: list[float], value: float, limit: float, noise: float) -> float | None:
    """Nothing can confirm the last reading before a gap. A jump there is far more often a spike than a real step."""
    departure = value - past[-1]
    return past[-1] if abs(departure) - _by_trend(past, math.copysign(1, departure), noise) > limit else None


def _judge_between(past: list[float], value: float, future: list[float], limit: float, noise: float) -> float | None:
    last = past[-1]
    if _is_start_or_stop_before_a_spike(last, value, future, limit):
        return None
    # A reading far out on the other side is no return to the old level. It may be a spike that is yet to be judged.
    departure = value - last
    witnesses = [later for later in future if (last - later) * departure < departure * departure / 2] or future
    sign = math.copysign(1, departure)
    overshoots_a_stop = value * last < 0 and not any(future)
    by_trend = 0.0 if overshoots_a_stop else _by_trend(past, sign, noise)
    confirmed = min(sign * (later - last) for later in witnesses)
    if abs(departure) - max(by_trend, confirmed) <= limit:
        return None
    if confirmed > max(by_trend, abs(departure) / 2):
        return last + sign * confirmed  # a real step, which the reading overshot
    # The middle one of three guesses, since a reading that follows may be a spike too.
    slope = last - past[-2] if len(past) > 1 else 0.0
    guesses = (last + slope, (last + future[0]) / 2, last + (future[-1] - last) / (len(future) + 1))
    return sorted(guesses)[1]


def _is_start_or_stop_before_a_spike(last: float, value: float, future: list[float], limit: float) -> bool:
    """A step from zero or to it that a later reading confirms, while another fits neither level."""
    if (last == 0) == (value == 0) or len(future) < 2:
        return False
    nearest, *_, farthest = sorted(future, key=lambda later: abs(later - value))
    if abs(nearest - value) >= abs(farthest - value) / 4:
        return False
    if last:
        return abs(farthest - last) > limit
    # Two readings far above what follows them are one long spike.
    return farthest != 0 if farthest == future[0] else farthest / value > 1 / 4


def _by_trend(past: list[float], sign: float, noise: float) -> float:
    """How far the trend of the past could carry the next reading, in the direction of `sign`."""
    if len(past) < 2:
        return 0.0
    slope, long_slope = sign * (past[-1] - past[-2]), sign * (past[-1] - past[0]) / (len(past) - 1)
    if not noise:
        earlier_slope = sign * (past[1] - past[0])
        return _STEEPENING * max(min(slope, 2 * earlier_slope), 0)  # one rise alone may be noise
    has_trend = max(slope, 2 * long_slope) > _TREND_SIGMAS * noise
    return _STEEPENING * max(slope, long_slope) if has_trend else 0.0
