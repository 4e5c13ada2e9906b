"""The day-one model: the propeller law, a part-load SFOC curve and an idle term.

The arithmetic is the graph in propeller.onnx, which models/training/propeller_graph.py builds.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from models.runtime import Floats, open_session

GRAPH_PATH = Path(__file__).with_name("propeller.onnx")
# Fractions of rated speed. Below the first a tachometer reads noise; above the second, rating or sensor is wrong.
STOPPED_RATIO = 0.02
OVERSPEED_RATIO = 1.25


class PropellerLaw(Struct, frozen=True):
    """One shaft. Every method gives NaN where an input is unknown or the speed is far above rated."""

    rated_kw: float
    rated_rpm: float
    load_at_rated_rpm: float = 0.9
    sfoc_g_kwh: float = 200.0
    idle_kg_h: float = 10.0

    def power_kw(self, rpm: Floats, pitch_pct: Floats | None = None) -> Floats:
        """Brake power. Leave the pitch out for a fixed-pitch propeller."""
        return self._run("power_kw", rpm, pitch_pct)

    def fuel_kg_h(self, rpm: Floats, pitch_pct: Floats | None = None) -> Floats:
        return self._run("fuel_kg_h", rpm, pitch_pct)

    def rpm_at_power(self, power_kw: Floats) -> Floats:
        """The speed at which the propeller absorbs this power, at full pitch."""
        return self.rated_rpm * np.cbrt(np.maximum(power_kw, 0) / (self.load_at_rated_rpm * self.rated_kw))

    def fuel_at_power_kg_h(self, power_kw: Floats) -> Floats:
        return self.fuel_kg_h(self.rpm_at_power(power_kw))

    def _run(self, output: str, rpm: Floats, pitch_pct: Floats | None) -> Floats:
        ratio = np.abs(rpm) / self.rated_rpm
        inputs = {
            "speed_ratio": ratio.ravel(),
            "pitch_ratio": np.ones(1) if pitch_pct is None else np.ravel(pitch_pct / 100),
            **_parameters(self),
        }
        result = propeller_session().run([output], inputs)[0].reshape(ratio.shape)
        return np.where(ratio < STOPPED_RATIO, 0.0, np.where(ratio > OVERSPEED_RATIO, np.nan, result))


class Shaft(Struct, frozen=True):
    """A propeller law and the columns that feed it."""

    law: PropellerLaw
    speed_column: str
    pitch_column: str | None = None

    def fuel_kg_h(self, columns: Mapping[str, Floats]) -> Floats:
        pitch_pct = None if self.pitch_column is None else columns[self.pitch_column]
        return self.law.fuel_kg_h(columns[self.speed_column], pitch_pct)


def _parameters(law: PropellerLaw) -> dict[str, Floats]:
    names = ("rated_kw", "load_at_rated_rpm", "sfoc_g_kwh", "idle_kg_h")
    return {name: np.array([getattr(law, name)], np.float64) for name in names}


@cache
def propeller_session() -> Any:
    """The graph, which is read on the first call."""
    return open_session(GRAPH_PATH.read_bytes())
