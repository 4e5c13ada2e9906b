"""A tidal-stream table that the user supplies."""

from datetime import tzinfo
from pathlib import Path

import numpy as np

from edge.advice.observe import Vectors
from edge.errors import UserError
from edge.records.channels import channel
from edge.records.types import Floats, Times
from edge.records.vectors import vector

SPEED, DIRECTION = "current_speed_kn", "current_dir_deg"
# A table of slack water and peak stream has rows about three hours apart. Across a longer gap the tide may turn twice.
MAX_GAP_S = 4.5 * 3600


class TideTable:
    def __init__(self, path: Path, zone: tzinfo) -> None:
        """Times with no offset are in `zone`. Raises UserError, naming the line, for a table that cannot be used."""
        from edge.tables.read import read_table  # most vessels have no table

        if not path.is_file():
            raise UserError(f"advice.tide_table: there is no file {path}.")
        table = read_table(path)
        if (time_name := table.time_column()) is None:
            raise UserError(f"{path}: has no column of dates. A tide table needs time, {SPEED} and {DIRECTION}.")
        time_s, speed_kn, to_deg = table.times_s(time_name, zone), table.numbers(SPEED), table.numbers(DIRECTION)
        to_deg = np.where(np.isnan(to_deg) & (speed_kn == 0), 0, to_deg)  # slack water has no direction
        for row in np.flatnonzero(np.isnan(time_s)).tolist():
            raise table.error(row, time_name, "is no time")
        for name, values in ((SPEED, speed_kn), (DIRECTION, to_deg)):
            for row in np.flatnonzero(~((values >= 0) & (values <= channel(name).high))).tolist():
                raise table.error(row, name, f"should be a number from 0 to {channel(name).high:g}")
        stream_kn = vector(speed_kn, to_deg)
        self._time_s, first, same = np.unique(time_s, return_index=True, return_inverse=True)
        self._stream_kn = stream_kn[first]
        for row in np.flatnonzero(np.abs(stream_kn - self._stream_kn[same]) > 1e-6).tolist():
            raise table.error(row, time_name, "appears twice with different streams. Keep the rows of one place")
        if not (np.diff(self._time_s) <= MAX_GAP_S).any():
            raise UserError(f"{path}: needs rows that are at most {MAX_GAP_S / 3600:g} hours apart.")

    def at(self, time_s: Times | Floats) -> Vectors:
        """In knots, interpolated as vectors. NaN outside the table and in its gaps."""
        times = self._time_s
        before = np.clip(np.searchsorted(times, time_s, side="right") - 1, 0, len(times) - 1)
        after = np.clip(np.searchsorted(times, time_s), 0, len(times) - 1)
        is_covered = (time_s >= times[0]) & (time_s <= times[-1]) & (times[after] - times[before] <= MAX_GAP_S)
        return np.where(is_covered, np.interp(time_s, times, self._stream_kn), complex(np.nan, np.nan))
