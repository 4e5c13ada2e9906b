"""The burn that engines report themselves: checked, weighed, and published where an engine has no meter."""

from math import inf, isnan, nan

import numpy as np
from msgspec import Struct

from edge.config.drives import fuel_sums
from edge.config.ecus import ecu_channels, kg_per_reported_l, reporting_engines
from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.ignition import Ignition
from edge.records.channels import STOPPED_RPM, Quality
from edge.records.types import Floats

# A governor cuts the fuel while she slows. For longer than this, a zero means that the rate is not supported.
_CUT_OFF_S = 20
# A rate that has not changed at all this long after the speed changed by this factor is frozen.
_LAG_S, _MOVED_FACTOR = 10, 1.15


class RateCheck(Struct, array_like=True):
    """How long one engine's rate has stayed put while the engine ran, and between which speeds."""

    burn_l_h: float = 0.0
    unchanged_s: int = _CUT_OFF_S  # so that a rate which has only ever been zero is not believed
    least_rpm: float = inf
    most_rpm: float = 0.0
    moved_s: int = 0  # since the speed showed that the rate should have changed

    def believed(self, burn_l_h: float, rpm: float, is_rpm_frozen: bool) -> float:
        if rpm < STOPPED_RPM:
            return 0.0  # a stopped engine often gives no rate at all, or keeps its last one
        if isnan(burn_l_h):
            return nan
        if burn_l_h != self.burn_l_h:
            self.burn_l_h, self.unchanged_s, self.least_rpm, self.most_rpm, self.moved_s = burn_l_h, 0, inf, 0.0, 0
        self.unchanged_s += 1
        if not isnan(rpm):
            self.least_rpm, self.most_rpm = min(self.least_rpm, rpm), max(self.most_rpm, rpm)
        self.moved_s += self.most_rpm > _MOVED_FACTOR * self.least_rpm
        is_doubtful = is_rpm_frozen or (burn_l_h == 0 and rpm > 0)
        is_frozen = burn_l_h > 0 and self.moved_s > _LAG_S
        return nan if is_frozen or (is_doubtful and self.unchanged_s > _CUT_OFF_S) else burn_l_h


class ReportedState(Struct):
    """A check for each engine that has a controller."""

    checks: dict[str, RateCheck] = {}


class ReportedBurn(RowStage):
    """Adds `<engine>/reported_kg_h` and `<engine>/reported_rpm`. With no meter, the first is also the engine's burn."""

    state: ReportedState

    def __init__(self, config: Config) -> None:
        self._config = config
        self._engines = {name: engines for name in config.consumers if (engines := reporting_engines(config, name))}
        self._rpm_channels = {engine: ecu_channels(config, engine)["rpm"][0] for engine in config.engines}
        self.state = ReportedState()

    def process(self, rows: Rows) -> None:
        for name, engines in self._engines.items():
            speeds_rpm = [rows.trusted(self._rpm_channels[engine]) for engine in engines]
            burn_kg_h = np.sum([self._burn_kg_h(rows, *each) for each in zip(engines, speeds_rpm, strict=True)], axis=0)
            fastest_rpm = np.fmax.reduce(speeds_rpm)
            rows.put_work(f"{name}/reported_kg_h", burn_kg_h)
            # One engine shows that the account burns fuel, but only all of them can show that it does not.
            rows.put_work(f"{name}/reported_rpm", np.where(fastest_rpm > 0, fastest_rpm, np.max(speeds_rpm, axis=0)))
            if not self._config.consumers[name].signs:
                rows.put_value(f"{name}_fuel_kg_h", burn_kg_h)

    def _burn_kg_h(self, rows: Rows, engine: str, rpm: Floats) -> Floats:
        channel = f"{engine}_reported_l_h"
        burn_l_h = np.where(np.isnan(rows.trusted(channel)), np.nan, rows.raw_value(channel))
        is_rpm_frozen = rows.flags(self._rpm_channels[engine]) == Quality.FROZEN.value
        check = self.state.checks.setdefault(engine, RateCheck())
        believed_l_h = list(map(check.believed, burn_l_h.tolist(), rpm.tolist(), is_rpm_frozen.tolist()))
        return np.asarray(np.multiply(believed_l_h, kg_per_reported_l(self._config, engine)))


class UnmeteredSums(RowStage):
    """An engine with no meter burns nothing while its ignition is off. Adds the sums that hold such an engine."""

    def __init__(self, config: Config) -> None:
        self._engines = [name for name, each in config.consumers.items() if not each.signs]
        self._engines = [name for name in self._engines if reporting_engines(config, name)]
        channels = {f"{name}_fuel_kg_h" for name in self._engines}
        self._sums = {name: parts for name, parts in fuel_sums(config.consumers).items() if channels & set(parts)}

    def process(self, rows: Rows) -> None:
        for name in self._engines:
            is_off = rows.value(f"{name}/ignition") == Ignition.OFF.value
            rows.put_value(f"{name}_fuel_kg_h", np.where(is_off, 0.0, rows.value(f"{name}_fuel_kg_h")))
        for name, parts in self._sums.items():
            total_kg_h = np.sum([rows.value(part) for part in parts], axis=0)
            rows.put_value(name, total_kg_h, np.max([rows.flags(part) for part in parts], axis=0))
