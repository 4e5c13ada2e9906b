"""Raw channels that are arithmetic on others."""

import numpy as np

from edge.config.drives import fuel_sums
from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.records.channels import Quality
from edge.records.types import Floats
from edge.records.vectors import bearing_deg, vector
from models.hull.particulars import MS_PER_KN
from models.physics import STILL_KN


def ground_velocity_kn(sog_kn: Floats, cog_deg: Floats) -> np.ndarray:
    return np.where(np.isnan(cog_deg) & (sog_kn < STILL_KN), 0, vector(sog_kn, cog_deg))


class DerivedChannels(RowStage):
    """Adds the fuel sums and the true wind to the raw channels."""

    def __init__(self, config: Config) -> None:
        self._sums = fuel_sums(config.consumers)

    def process(self, rows: Rows) -> None:
        for name, parts in self._sums.items():
            rows.raw[name] = np.asarray(sum(map(rows.raw_value, parts)))
            rows.quality[name] = np.max([rows.flags(part) for part in parts], axis=0)
        for name, column in _true_wind(rows).items():
            is_unknown = np.isnan(column)
            quality = np.where(is_unknown, np.uint8(Quality.MISSING), rows.flags("wind_rel_speed_ms"))
            if name in rows.raw:  # an instrument's own true wind serves where ours cannot be had
                column = np.where(is_unknown, rows.raw[name], column)
                quality = np.where(is_unknown, rows.quality[name], quality)
            rows.raw[name], rows.quality[name] = column, quality


def _true_wind(rows: Rows) -> dict[str, Floats]:
    """Wind over ground. It needs a heading: a tug moves sideways and astern, so its course is no stand-in."""
    needed = ("wind_rel_speed_ms", "wind_rel_angle_deg", "heading_deg", "sog_kn", "cog_deg")
    speed_ms, angle_deg, heading_deg, sog_kn, cog_deg = map(rows.raw_value, needed)
    if not rows.raw.keys() >= set(needed):
        return {}
    # In a calm, sensors leave the angle empty.
    angle_deg = np.where(np.isnan(angle_deg) & (speed_ms < 0.1), 0, angle_deg)
    wind = vector(speed_ms, angle_deg + heading_deg) - MS_PER_KN * ground_velocity_kn(sog_kn, cog_deg)
    return {"wind_true_speed_ms": np.abs(wind), "wind_true_dir_deg": bearing_deg(wind)}
