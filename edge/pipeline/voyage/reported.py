"""The burn that engines report themselves: checked, weighed, and published where an engine has no meter."""

from itertools import repeat
from math import inf, isnan, nan

import numpy as np
from msgspec import Struct

from edge.config.drives import fuel_sums
from edge.config.ecus import ecu_channels, kg_per_reported_l, reporting_engines
from edge.config.load import Config
from edge.pipeline.decode.ecu import HEARD
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.ignition import Ignition, Trouble
from edge.records.channels import STOPPED_RPM, Quality
from edge.records.types import Floats

# A governor cuts the fuel while she slows. For longer than this, a zero means that the rate is not supported.
_CUT_OFF_S = 20
# A main engine's rate is frozen if it stays put for this long, before and after its speed changes by this factor.
_LAG_S, _MOVED_FACTOR = 10, 1.15
_ALIVE_RISES = 3  # of the rate while the speed reads zero. A damped rate only falls.
_STALE_S = 60  # for a rate that stays put after the speed has gone


class OwnCheck(Struct, array_like=True):
    """Sets one engine's speed and its rate against each other. Either can fail while the other is right."""

    burn_l_h: float = 0.0
    unchanged_s: int = _CUT_OFF_S  # so that a rate which has only ever been zero is not believed
    least_rpm: float = inf  # since the rate last changed
    most_rpm: float = 0.0
    moved_s: int = 0  # since the speed showed that the rate should have changed
    has_speed: bool = False  # it has ever given one
    rises_at_rest: int = 0  # of the rate, since the speed went to zero

    def believed(self, burn_l_h: float, rpm: float, is_rpm_frozen: bool, is_main: bool) -> tuple[float, float]:
        """The rate and the speed, each NaN if it is not believed."""
        is_stopped = rpm < STOPPED_RPM
        if not isnan(burn_l_h):
            self._follow(burn_l_h, rpm)
        # A stopped engine often gives no rate at all, or keeps its last one. Only a rate that lives contradicts it.
        if is_stopped and (self.rises_at_rest < _ALIVE_RISES or not burn_l_h > 0):
            return 0.0, rpm
        self.has_speed |= not isnan(rpm)
        is_stuck = self._is_stuck(rpm, is_rpm_frozen, is_main)
        return nan if is_stuck else burn_l_h, nan if is_stopped else rpm

    def _is_stuck(self, rpm: float, is_rpm_frozen: bool, is_main: bool) -> bool:
        is_turning = rpm >= STOPPED_RPM
        if is_rpm_frozen or (self.burn_l_h == 0 and is_turning):
            return self.unchanged_s > _CUT_OFF_S
        if is_turning:
            return is_main and self.moved_s > _LAG_S
        return self.has_speed and self.burn_l_h > 0 and self.unchanged_s > _STALE_S

    def _follow(self, burn_l_h: float, rpm: float) -> None:
        if rpm >= STOPPED_RPM or burn_l_h == 0:
            self.rises_at_rest = 0
        elif rpm < STOPPED_RPM and burn_l_h > self.burn_l_h:
            self.rises_at_rest += 1
        if burn_l_h != self.burn_l_h:
            self.burn_l_h, self.unchanged_s, self.least_rpm, self.most_rpm, self.moved_s = burn_l_h, 0, inf, 0.0, 0
        self.unchanged_s += 1
        if rpm >= STOPPED_RPM and self.unchanged_s > _LAG_S:
            self.least_rpm, self.most_rpm = min(self.least_rpm, rpm), max(self.most_rpm, rpm)
        self.moved_s += self.most_rpm > _MOVED_FACTOR * self.least_rpm


class ReportedState(Struct):
    """A check for each engine that has a controller."""

    checks: dict[str, OwnCheck] = {}


class ReportedBurn(RowStage):
    """Adds each engine's `reported_kg_h`, `reported_rpm` and `trouble`. With no meter, the first is also its burn."""

    state: ReportedState

    def __init__(self, config: Config) -> None:
        self._config = config
        self._engines = {name: engines for name in config.consumers if (engines := reporting_engines(config, name))}
        self._rpm_channels = {engine: ecu_channels(config, engine)["rpm"][0] for engine in config.engines}
        self.state = ReportedState()

    def process(self, rows: Rows) -> None:
        for name, engines in self._engines.items():
            burns_kg_h, speeds_rpm = zip(*(self._believed(rows, engine) for engine in engines), strict=True)
            burn_kg_h = np.sum(burns_kg_h, axis=0)
            fastest_rpm = np.fmax.reduce(speeds_rpm)
            rows.put_work(f"{name}/reported_kg_h", burn_kg_h)
            # One engine shows that the account burns fuel, but only all of them can show that it does not.
            rows.put_work(f"{name}/reported_rpm", np.where(fastest_rpm > 0, fastest_rpm, np.max(speeds_rpm, axis=0)))
            rows.put_work(f"{name}/trouble", np.max([self._trouble(rows, engine) for engine in engines], axis=0))
            if not self._config.consumers[name].signs:
                rows.put_value(f"{name}_fuel_kg_h", burn_kg_h)

    def _believed(self, rows: Rows, engine: str) -> tuple[Floats, Floats]:
        """Its burn in kg/h, and its speed."""
        rate, speed = f"{engine}_reported_l_h", self._rpm_channels[engine]
        burn_l_h = np.where(np.isnan(rows.trusted(rate)), np.nan, rows.raw_value(rate))
        columns = burn_l_h, rows.trusted(speed), rows.flags(speed) == Quality.FROZEN.value
        check = self.state.checks.setdefault(engine, OwnCheck())
        is_main = repeat(self._config.engines[engine].role == "propulsion")
        burn_l_h, rpm = np.array(list(map(check.believed, *(column.tolist() for column in columns), is_main))).T
        return burn_l_h * kg_per_reported_l(self._config, engine), rpm

    def _trouble(self, rows: Rows, engine: str) -> Floats:
        heard, rate = rows.value(f"{engine}/heard"), f"{engine}_reported_l_h"
        flags = rows.flags(rate), rows.flags(self._rpm_channels[engine])
        is_distrusted = np.isin(flags, (Quality.CONFLICT.value, Quality.FROZEN.value)).any(axis=0)
        may_run = (heard == HEARD) & (is_distrusted | (rows.value(f"{engine}_load_pct") > 0))
        troubles = (Trouble.PORT_LOST.value, Trouble.MAY_RUN.value, Trouble.NO_VALUES.value)
        return np.select([heard < HEARD, may_run, heard == HEARD], troubles).astype(float)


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
