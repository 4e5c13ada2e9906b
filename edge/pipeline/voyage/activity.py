"""What the vessel is doing, from its effort and its speed, with no training."""

from math import inf, isnan, nan

import numpy as np
from msgspec import Struct

from edge.config.load import Config, fingerprint
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.records.channels import ACTIVITIES, STOPPED_RPM
from edge.records.types import Floats
from models.physics import STILL_KN

BERTH, IDLE, TRANSIT, ASSIST = (float(index) for index in range(len(ACTIVITIES)))

# Effort is shaft speed as a share of rated. Marine diesels idle at about this share, and none works below it.
_IDLE_EFFORT = 0.29
_MAX_IDLE_EFFORT = 0.45
_WORKING_OVER_IDLE = 1.15
_STEADY_S = 20
_MOVING_KN, _UNDER_WAY_KN = 1.5, 3.0
# A tug runs free at about 13 kn times its effort. Under 45% of that, it has something on the line or the bow.
_ASSIST_KN_PER_EFFORT = 5.8
_ASSIST_AFTER_S = 10  # longer than a light tug takes to gather way
_LULL_S = 20  # an assist goes on through a short pause
_COAST_S = 45  # still under way after this long at idle revs, it is going dead slow, not stopping
_HOLD_S = 120  # how long the last answer serves without a speed
_BRIEF_HOLD_S = 6
_MOORED_S = 300  # with only a GPS, lying still this long is a berth


class ActivityState(Struct):
    """The present activity, the idle levels that were learnt, and how long each condition has lasted."""

    plant_id: str = ""
    activity: float = nan
    # The lowest level that each gauge has held with the vessel still: its idle.
    idle_levels: dict[str, float] = {}
    steady_level: float = 0.0
    steady_s: int = 0
    resting_s: int = 0
    slow_s: int = 0
    still_s: int = _MOORED_S
    blind_s: int = 0


def running_flow_kg_h(meter_count: int) -> float:
    """Above this an engine is running. The difference of two meters is never quite zero."""
    return 0.5 if meter_count == 1 else 3.0


class Activity(RowStage):
    """Adds `activity`, unknown where the sensors cannot tell, and each engine's `running` and `shaft_rpm`."""

    state: ActivityState

    def __init__(self, config: Config) -> None:
        self._config = config
        self._type = config.vessel.type
        self._plant_id = fingerprint(config.shafts, config.consumers)
        self._is_rated = bool(config.shafts) and all(shaft.rated_rpm for shaft in config.shafts.values())
        self.state = ActivityState()

    def process(self, rows: Rows) -> None:
        if self.state.plant_id != self._plant_id:
            self.state.plant_id, self.state.idle_levels = self._plant_id, {}
        fuel_level = self._fuel_level(rows)
        sog_kn, stw_kn = rows.value("motion/sog_kn"), np.abs(rows.value("stw_kn"))
        columns = (
            self._shaft_level(rows),
            fuel_level,
            np.where(np.isnan(sog_kn), stw_kn, sog_kn),
            np.fmax(sog_kn, stw_kn),
        )
        activity = np.array(list(map(self._next, *(column.tolist() for column in columns))))
        rows.put_value("activity", activity)

    def _shaft_level(self, rows: Rows) -> Floats:
        """The hardest-working shaft: 0 if all are stopped, NaN if they cannot tell."""
        shafts = self._config.shafts
        names = list(shafts) or [name.removesuffix("_rpm") for name in rows.values if name.endswith("_rpm")]
        level, has_blind_spot = np.full(len(rows), nan), np.zeros(len(rows), bool)
        for name in names:
            rpm, shaft = np.abs(rows.value(f"{name}_rpm")), shafts.get(name)
            each = rpm / (shaft.rated_rpm or 1) if shaft and self._is_rated else rpm
            if shaft and shaft.pitch == "controllable":
                # Power goes about with pitch squared and speed cubed. At zero pitch it still turns, so it idles.
                each = each * np.maximum(np.abs(rows.value(f"{name}_pitch_pct")) / 100, 0.1) ** (2 / 3)
            level = np.fmax(level, np.where(rpm < STOPPED_RPM, 0, each))
            if shaft:
                has_blind_spot |= np.isnan(rpm)
        return np.where(has_blind_spot & (level == 0), nan, level)

    def _fuel_level(self, rows: Rows) -> Floats:
        """A stand-in for shaft speed: with its idle term, burn goes about with speed to the power 2.5."""
        burn_kg_h, is_running, mains = np.zeros(len(rows)), np.zeros(len(rows), bool), 0
        for name, consumer in self._config.consumers.items():
            flow_kg_h, rpm = rows.value(f"{name}_fuel_kg_h"), np.full(len(rows), nan)
            if consumer.shafts:
                rpm = np.abs([rows.value(f"{shaft}_rpm") for shaft in consumer.shafts]).max(axis=0)
            burns = flow_kg_h > running_flow_kg_h(len(consumer.signs))
            rows.put_work(f"{name}/shaft_rpm", rpm)
            rows.put_work(f"{name}/running", (burns | (rpm >= STOPPED_RPM)).astype(float))
            if consumer.role == "propulsion":
                burn_kg_h, is_running, mains = burn_kg_h + flow_kg_h, is_running | burns, mains + 1
        return np.abs(burn_kg_h) ** 0.4 * (is_running if mains else nan)

    def _next(self, shaft_level: float, fuel_level: float, ground_kn: float, speed_kn: float) -> float:
        state = self.state
        gauge, level = ("fuel", fuel_level) if isnan(shaft_level) else ("shaft", shaft_level)
        state.still_s = state.still_s + 1 if ground_kn < STILL_KN else 0 if ground_kn > _MOVING_KN else state.still_s
        state.blind_s = state.blind_s + 1 if isnan(ground_kn) else 0
        if level == 0:
            state.slow_s = 0
            state.activity = IDLE if ground_kn > _UNDER_WAY_KN else BERTH
        elif not isnan(level):
            state.activity = self._under_power(*self._effort(gauge, level, ground_kn), ground_kn, speed_kn)
        elif state.blind_s:
            # Some receivers speak only every ten seconds.
            return state.activity if state.blind_s <= _BRIEF_HOLD_S else nan
        else:
            state.activity = self._by_speed_alone(ground_kn)
        return state.activity

    def _effort(self, gauge: str, level: float, ground_kn: float) -> tuple[float, bool]:
        """The effort, and whether it is above idle."""
        state = self.state
        if abs(level - state.steady_level) < 0.04 * level and not ground_kn > _MOVING_KN:
            state.steady_s += 1
        else:
            state.steady_level, state.steady_s = level, 0
        if state.steady_s == _STEADY_S:
            state.idle_levels[gauge] = min(level, state.idle_levels.get(gauge, inf))
        idle_level = state.idle_levels.get(gauge)
        if gauge == "shaft" and self._is_rated:
            idle_level = idle_level if idle_level and _IDLE_EFFORT < idle_level <= _MAX_IDLE_EFFORT else _IDLE_EFFORT
            return level, level > _WORKING_OVER_IDLE * idle_level
        if idle_level is None:
            return _IDLE_EFFORT, ground_kn > _MOVING_KN
        return _IDLE_EFFORT * level / idle_level, level > _WORKING_OVER_IDLE * idle_level

    def _under_power(self, effort: float, is_working: bool, ground_kn: float, speed_kn: float) -> float:
        state, was = self.state, self.state.activity
        state.resting_s = 0 if is_working else state.resting_s + 1
        if state.blind_s:
            if not is_working:
                return was if was == BERTH and self._type == "ferry" else IDLE
            if was in (TRANSIT, ASSIST) and state.blind_s <= _HOLD_S:
                return was
            return nan if self._type in ("tug", "ferry") else TRANSIT
        if self._type == "ferry" and (ground_kn < STILL_KN or (was == BERTH and ground_kn < 2 * STILL_KN)):
            return BERTH
        if not is_working:
            state.slow_s = 0 if was != ASSIST else state.slow_s
            if was == ASSIST and state.resting_s <= _LULL_S:
                return ASSIST
            return TRANSIT if min(ground_kn, speed_kn) > _UNDER_WAY_KN and state.resting_s > _COAST_S else IDLE
        if self._type != "tug":
            return TRANSIT if speed_kn > 2 * STILL_KN else IDLE
        slow_kn = max(_UNDER_WAY_KN, _ASSIST_KN_PER_EFFORT * min(effort, 1)) * (1.15 if was == ASSIST else 1)
        state.slow_s = state.slow_s + 1 if speed_kn < slow_kn else 0
        # Gathering way from a stop looks the same as a push, until the speed is past half-way.
        is_gathering_way = was != ASSIST and speed_kn > slow_kn / 2 and state.slow_s <= 3 * _ASSIST_AFTER_S
        is_assist = state.slow_s and not is_gathering_way and (was == ASSIST or state.slow_s > _ASSIST_AFTER_S)
        return ASSIST if is_assist else TRANSIT

    def _by_speed_alone(self, ground_kn: float) -> float:
        if ground_kn > _MOVING_KN:
            return TRANSIT
        return BERTH if self.state.still_s >= (_STEADY_S if self._type == "ferry" else _MOORED_S) else IDLE
