"""A double-ended ferry's bow is whichever end leads."""

import numpy as np
from msgspec import Struct

from edge.pipeline.rows import Rows

_LEADING_KN = 1.0


class BowState(Struct):
    is_reversed: bool = False


class Bow:
    def __init__(self) -> None:
        self.state = BowState()

    def process(self, rows: Rows) -> None:
        """Turn the raw heading, apparent wind and water speed round while the vessel runs the other way."""
        unknown = np.full(len(rows), np.nan)
        heading_deg, cog_deg, sog_kn, stw_kn = (
            rows.raw.get(name, unknown) for name in ("heading_deg", "cog_deg", "sog_kn", "stw_kn")
        )
        ahead_kn = sog_kn * np.cos(np.radians(cog_deg - heading_deg))
        is_reversed = np.empty(len(rows), bool)
        for index, speed_kn in enumerate(np.where(np.isnan(ahead_kn), stw_kn, ahead_kn).tolist()):
            if abs(speed_kn) > _LEADING_KN:
                self.state.is_reversed = speed_kn < 0
            is_reversed[index] = self.state.is_reversed
        for name in rows.raw.keys() & {"heading_deg", "wind_rel_angle_deg"}:
            rows.raw[name] = np.where(is_reversed, (rows.raw[name] + 180) % 360, rows.raw[name])
        if "stw_kn" in rows.raw:
            # Some logs give no sign.
            rows.raw["stw_kn"] = np.where(is_reversed, np.abs(stw_kn), stw_kn)
