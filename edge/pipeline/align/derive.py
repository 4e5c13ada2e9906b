"""Channels that are arithmetic on others. The same functions serve raw and cleaned columns."""

from collections.abc import Mapping

import numpy as np

from edge.pipeline.rows import Rows
from edge.records.channels import Quality
from edge.records.types import Floats
from edge.records.vectors import bearing_deg, vector
from models.hull.particulars import MS_PER_KN
from models.physics import STILL_KN


def ground_velocity_kn(sog_kn: Floats, cog_deg: Floats) -> np.ndarray:
    return np.where(np.isnan(cog_deg) & (sog_kn < STILL_KN), 0, vector(sog_kn, cog_deg))


def true_wind(columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """Wind over ground. It needs a heading: a tug moves sideways and astern, so its course is no stand-in."""
    if not {"wind_rel_speed_ms", "wind_rel_angle_deg", "heading_deg", "sog_kn", "cog_deg"} <= columns.keys():
        return {}
    speed_ms, angle_deg = columns["wind_rel_speed_ms"], columns["wind_rel_angle_deg"]
    # In a calm, sensors leave the angle empty.
    angle_deg = np.where(np.isnan(angle_deg) & (speed_ms < 0.1), 0, angle_deg)
    apparent = vector(speed_ms, angle_deg + columns["heading_deg"])
    wind = apparent - MS_PER_KN * ground_velocity_kn(columns["sog_kn"], columns["cog_deg"])
    return {"wind_true_speed_ms": np.abs(wind), "wind_true_dir_deg": bearing_deg(wind)}


def add_raw_channels(rows: Rows, sums: dict[str, list[str]]) -> None:
    for name, parts in sums.items():
        rows.raw[name] = np.asarray(sum(rows.raw[part] for part in parts))
        rows.quality[name] = np.max([rows.quality[part] for part in parts], axis=0)
    for name, column in true_wind(rows.raw).items():
        is_unknown = np.isnan(column)
        quality = np.where(is_unknown, np.uint8(Quality.MISSING), rows.quality["wind_rel_speed_ms"])
        if name in rows.raw:  # an instrument's own true wind serves where ours cannot be had
            column = np.where(is_unknown, rows.raw[name], column)
            quality = np.where(is_unknown, rows.quality[name], quality)
        rows.raw[name], rows.quality[name] = column, quality
