"""A double-ended ferry's bow is whichever end leads."""

import numpy as np
from msgspec import Struct

from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage

_LEADING_KN = 1.0


class DoubleEnderState(Struct):
    """Which end led when she last had way on."""

    is_reversed: bool = False


class DoubleEnder(RowStage):
    """Turns a double-ender's raw heading, apparent wind and water speed round while she runs the other way."""

    state: DoubleEnderState

    def __init__(self, config: Config) -> None:
        self._is_double_ended = config.vessel.double_ended
        self.state = DoubleEnderState()

    def process(self, rows: Rows) -> None:
        if not self._is_double_ended:
            return
        heading_deg, cog_deg, sog_kn, stw_kn = map(rows.raw_value, ("heading_deg", "cog_deg", "sog_kn", "stw_kn"))
        ahead_kn = sog_kn * np.cos(np.radians(cog_deg - heading_deg))
        is_reversed = np.empty(len(rows), bool)
        for index, speed_kn in enumerate(np.where(np.isnan(ahead_kn), stw_kn, ahead_kn).tolist()):
            if abs(speed_kn) > _LEADING_KN:
                self.state.is_reversed = speed_kn < 0
            is_reversed[index] = self.state.is_reversed
        for name in ("heading_deg", "wind_rel_angle_deg"):
            angle_deg = rows.raw_value(name)
            if name in rows.raw:
                rows.raw[name] = np.where(is_reversed, (angle_deg + 180) % 360, angle_deg)
        if "stw_kn" in rows.raw:
            # Some logs give no sign.
            rows.raw["stw_kn"] = np.where(is_reversed, np.abs(stw_kn), stw_kn)
