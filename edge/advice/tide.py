"""The tidal stream at any time, from the rows of the user's table."""

import hashlib

import numpy as np

from edge.advice.observe import Vectors
from edge.records.types import Floats, Times
from edge.records.vectors import vector

# A table of slack water and peak stream has rows about three hours apart. Across a longer gap the tide may turn twice.
MAX_GAP_S = 4.5 * 3600


class TideTable:
    """The stream at one place. `time_s` must rise. Tables with the same rows have the same `id`."""

    def __init__(self, time_s: Floats, speed_kn: Floats, to_deg: Floats) -> None:
        self.id = hashlib.sha256(np.array([time_s, speed_kn, to_deg], "<f8").tobytes()).hexdigest()[:12]
        self._time_s, self._stream_kn = time_s, vector(speed_kn, to_deg)

    def at(self, time_s: Times | Floats) -> Vectors:
        """In knots, interpolated as vectors. NaN outside the table and in its gaps."""
        times = self._time_s
        before = np.clip(np.searchsorted(times, time_s, side="right") - 1, 0, len(times) - 1)
        after = np.clip(np.searchsorted(times, time_s), 0, len(times) - 1)
        is_covered = (time_s >= times[0]) & (time_s <= times[-1]) & (times[after] - times[before] <= MAX_GAP_S)
        return np.where(is_covered, np.interp(time_s, times, self._stream_kn), complex(np.nan, np.nan))
