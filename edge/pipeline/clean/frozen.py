"""Which sensors are watched for sticking, and when a repeated value is innocent."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from edge.pipeline.columns import fixed_channels
from edge.records.types import Floats
from filters.frozen import FROZEN_AFTER, FrozenWatch

# Below this speed a GPS may hold its position and course, and a log, a compass and a sounder may well be steady.
UNDER_WAY_KN = 2.0
_POSITION = fixed_channels("lat_deg", "lon_deg")
_UNDER_WAY = fixed_channels("sog_kn", "cog_deg", "heading_deg", "stw_kn", "depth_m")
_APPARENT_WIND = fixed_channels("wind_rel_speed_ms", "wind_rel_angle_deg")
_TRUE_WIND = fixed_channels("wind_true_speed_ms", "wind_true_dir_deg")
(_SOG,) = fixed_channels("sog_kn")
# A vane stands still in a calm.
_CALM_MS = 1.0
_WIND_SPEEDS = {angle: speed for speed, angle in (_APPARENT_WIND, _TRUE_WIND)}


def is_watched(name: str) -> bool:
    """Flowmeters are watched as they are decoded, and pitch is meant to stay where it is put."""
    return name in (*_POSITION, *_UNDER_WAY, *_APPARENT_WIND, *_TRUE_WIND) or name.endswith("_rpm")


class FrozenSensors:
    """Finds the rows in which a sensor that was lively repeats one value. `names` and `watch` are its memory."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.watch = FrozenWatch()

    def process(self, raw: Mapping[str, Floats], length: int) -> dict[str, NDArray[np.bool_]]:
        """Where each channel is frozen. Sound channels may be left out."""
        self.names += [name for name in raw if name not in self.names and is_watched(name)]
        if not self.names:
            return {}
        unknown = np.full(length, np.nan)
        stuck, repeats = self.watch.process(np.array([raw.get(name, unknown) for name in self.names]))
        if repeats.max() < FROZEN_AFTER:
            return {}
        frozen = dict(zip(self.names, stuck, strict=True))
        if set(_POSITION) <= frozen.keys():
            # A position does not jitter as it moves, but under way it must move.
            still = repeats[[self.names.index(name) for name in _POSITION]].min(axis=0) >= FROZEN_AFTER
            frozen |= dict.fromkeys(_POSITION, still)
        else:
            frozen = {name: marks for name, marks in frozen.items() if name not in _POSITION}
        is_under_way = raw.get(_SOG, unknown) >= UNDER_WAY_KN
        for name in frozen.keys() & {*_POSITION, *_UNDER_WAY}:
            frozen[name] = frozen[name] & is_under_way
        for angle in frozen.keys() & _WIND_SPEEDS.keys():
            frozen[angle] = frozen[angle] & (raw.get(_WIND_SPEEDS[angle], unknown) >= _CALM_MS)
        for source in frozen.keys() & _APPARENT_WIND:
            for name in frozen.keys() & _TRUE_WIND:
                frozen[name] = frozen[name] | (frozen[source] & ~np.isnan(raw.get(name, unknown)))
        return {name: marks for name, marks in frozen.items() if name in raw and marks.any()}
