"""Whether an engine burns more than the frozen model, times a scale of its own, says that it should.

At one shaft speed a tug takes a fifth more fuel pushing than running free, so the scale is learnt for each activity.
"""

from math import nan

import numpy as np
from msgspec import Struct

from edge.pipeline.rows import Rows
from edge.records.channels import STOPPED_RPM, Quality
from edge.records.types import Floats

_LEARNING_S = 3600
# An activity that the first running hour had less of goes on learning, and meanwhile gets more room.
_ACTIVITY_LEARNING_S = 300
_UNLEARNT_ROOM = 1.25
_MEMORY_S = 120


class Scale(Struct, array_like=True):
    """Sums of measured and expected burn. Their ratio is what is usual for this engine."""

    seconds: int = 0
    burn_kg_h: float = 0.0  # sums
    expected_kg_h: float = 0.0

    def learn(self, burn_kg_h: float, expected_kg_h: float) -> None:
        self.seconds += 1
        self.burn_kg_h += burn_kg_h
        self.expected_kg_h += expected_kg_h


class ExcessState(Struct):
    """What one engine's burn is compared with. It holds only for the model that it names."""

    model_id: str
    first_hour: Scale
    by_activity: dict[int, Scale] = {}
    recent_kg_h: float = 0.0  # fading means
    recent_expected_kg_h: float = 0.0


def excess_burn(state: ExcessState, rows: Rows, engine: str, shafts: tuple[str, ...], limit_pct: float) -> Floats:
    """For each row 1 or 0, or NaN while the scale is being learnt or a side is unknown."""
    burn_kg_h, expected_kg_h = rows.value(f"{engine}_fuel_kg_h"), rows.value(f"{engine}/expected_kg_h")
    is_stopped = rows.value(f"{engine}/shaft_rpm") < STOPPED_RPM
    is_usable = ~np.isnan(burn_kg_h) & (expected_kg_h > 0) & ~is_stopped
    for name in ("expected_fuel_kg_h", *(f"{shaft}_rpm" for shaft in shafts)):
        is_usable &= rows.flags(name) < Quality.FROZEN.value
    verdicts, at = np.where(is_stopped, 0, nan), np.flatnonzero(is_usable)
    columns = at, burn_kg_h[at], expected_kg_h[at], np.fmax(rows.value("activity")[at], -1).astype(int)
    for index, burn, expected, activity in zip(*(column.tolist() for column in columns), strict=True):
        scale = state.by_activity.get(activity) or state.by_activity.setdefault(activity, Scale())
        if state.first_hour.seconds < _LEARNING_S:
            state.first_hour.learn(burn, expected)
            scale.learn(burn, expected)
            continue
        if scale.seconds >= _ACTIVITY_LEARNING_S:
            usual = expected * scale.burn_kg_h / scale.expected_kg_h
        else:
            usual = expected * _UNLEARNT_ROOM * state.first_hour.burn_kg_h / state.first_hour.expected_kg_h
        state.recent_kg_h += (burn - state.recent_kg_h) / _MEMORY_S
        state.recent_expected_kg_h += (usual - state.recent_expected_kg_h) / _MEMORY_S
        verdicts[index] = is_excess = state.recent_kg_h > (1 + limit_pct / 100) * state.recent_expected_kg_h
        if scale.seconds < _ACTIVITY_LEARNING_S and not is_excess:
            scale.learn(burn, expected)
    return verdicts
