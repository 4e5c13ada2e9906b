"""The burn that engines report themselves: checked, weighed, and published where an engine has no meter."""

import numpy as np
from msgspec import Struct

from edge.config.drives import fuel_sums
from edge.config.ecus import ecu_channels, kg_per_reported_l, reporting_engines
from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.ignition import Ignition
from edge.records.channels import STOPPED_RPM
from edge.records.types import Floats

# A governor cuts the fuel while she slows. For longer than this, a zero means that the rate is not supported.
_CUT_OFF_S = 20


class ReportedState(Struct):
    """For each engine, how long it has run since it last reported any burn."""

    without_burn_s: dict[str, int] = {}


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
        # A stopped engine often gives no rate at all, or keeps its last one.
        burn_l_h[rpm < STOPPED_RPM] = 0.0
        is_dry = (burn_l_h == 0) & (rpm >= STOPPED_RPM)
        dry_s = self.state.without_burn_s.get(engine, _CUT_OFF_S) + np.cumsum(is_dry)
        dry_s -= np.maximum.accumulate(np.where(burn_l_h > 0, dry_s, 0))
        self.state.without_burn_s[engine] = int(dry_s[-1])
        burn_l_h[is_dry & (dry_s > _CUT_OFF_S)] = np.nan
        return burn_l_h * kg_per_reported_l(self._config, engine)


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
