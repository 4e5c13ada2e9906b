"""Estimating each channel's noise as it arrives."""

import numpy as np

from filters.fill import carry_forward
from filters.stream import Floats, Tail, windows

WINDOW = 48
# With fewer changes than this in the window, the signal is flat and those changes are steps or spikes.
FEWEST_CHANGES = 8
# Among fewer bends than this, a start and a spike or two can be the majority. The median is then held to a multiple
# of the lower quartile, which in plain noise is about half of it.
_FEW_BENDS, _MOST_QUARTILES = 20, 3
# Sorting the window is the dearest part, and the answer moves slowly.
UPDATE_EVERY = 4
# The median size of a second difference of Gaussian noise, in standard deviations.
_MEDIAN_BEND = 0.6745 * 6**0.5


class NoiseMeter:
    """The median difference between one change of value and the next, scaled to a standard deviation.

    A ramp does not count as noise, and a few steps or spikes do not move a median. Repeats are left out, so a slow
    sensor whose value is held gives the noise of its readings, and a coarse one gives about its step, not zero.
    """

    def __init__(self) -> None:
        self._value, self._change, self._noise = Tail(1), Tail(1), Tail(1)
        self._bends = Tail(WINDOW - 1, np.float32)
        self.tails = [self._value, self._change, self._noise, self._bends]

    def process(self, values: Floats, seen: int) -> Floats:
        """The noise up to each sample, or 0 where none shows. `seen` counts the samples before this block."""
        channels, length = values.shape
        change = values - self._value.delayed(values)
        change[change == 0] = np.nan
        latest = carry_forward(self._change.extend(change))
        self._change.samples = latest[:, -1:].copy()
        bends = self._bends.extend(np.abs(change - latest[:, :-1]))

        first_update = -seen % UPDATE_EVERY
        estimates = self._noise.widened(channels)
        if first_update < length:
            ordered = windows(bends, WINDOW)[:, :, first_update::UPDATE_EVERY].transpose(1, 2, 0).copy()
            ordered = ordered.reshape(-1, WINDOW)
            ordered.sort()
            count = WINDOW - np.isnan(ordered).sum(axis=1, dtype=np.uint8)
            each = np.arange(len(ordered))
            median = ordered[each, count // 2]
            np.minimum(median, _MOST_QUARTILES * ordered[each, count // 4], out=median, where=count < _FEW_BENDS)
            fresh = np.where(count >= FEWEST_CHANGES, median / _MEDIAN_BEND, 0).reshape(channels, -1)
            estimates = self._noise.extend(fresh)
        start = UPDATE_EVERY - first_update
        noise: Floats = np.fmax(estimates, 0).repeat(UPDATE_EVERY, axis=1)[:, start : start + length]
        return noise
