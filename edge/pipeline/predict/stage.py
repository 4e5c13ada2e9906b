"""The prediction stage: the frozen model's burn, and that burn corrected by earlier meter readings."""

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from edge.config.drives import Drive, drives_of
from edge.config.load import Config, fingerprint
from edge.pipeline.inputs import Inputs
from edge.pipeline.predict.expected import Expectation, water_speed_kn
from edge.pipeline.predict.forecast import Forecaster, ForecastState
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.records.channels import Quality
from edge.records.types import Floats, Times
from filters.fill import carry_forward
from models.correction import ABOARD, WILD_RATIO, Correction, CorrectionState, Interval, IntervalState, terms_of
from models.propeller import STOPPED_RATIO

CHANNELS = ("expected_fuel_kg_h", "predicted_fuel_kg_h", "predicted_low_kg_h", "predicted_high_kg_h")
GOOD, FALLBACK, MISSING = int(Quality.GOOD), int(Quality.FALLBACK), int(Quality.MISSING)
# About what a harbour craft makes at full power. It only scales a term whose weight is learnt.
FREE_RUNNING_KN = 12.0
STEADY_RISE = 0.004  # of rated speed in a second: less than this is the tachometer's noise


class PredictState(Struct):
    """What the corrections have learnt. It starts again when the model or the plant changes."""

    basis: str = ""  # the model and plant that the corrections were learnt against
    time_s: int | None = None
    tick: int = 0
    speed_kn: float = 0.0  # the last known
    speed_ratios: dict[str, float] = {}  # by shaft, in the last row
    generators_off: list[bool] = []  # in the rows whose readings are not yet usable
    corrections: list[list[CorrectionState]] = []  # by drive, then by model
    interval: IntervalState = field(default_factory=IntervalState)
    forecast: ForecastState | None = None


class Predictor(RowStage):
    """Adds CHANNELS, the forecasts, and each engine's `expected_kg_h`.

    A prediction uses only meter readings from before its own row. With no model at all it adds nothing.
    """

    state: PredictState

    def __init__(self, config: Config, inputs: Inputs, filter_delay_s: int) -> None:
        self._rated_rpm = {name: shaft.rated_rpm for name, shaft in config.shafts.items()}
        self._delay_s = filter_delay_s
        self._drives = drives_of(config)
        self._expectation = Expectation(config, self._drives, inputs.fuel_model)
        self._correction = Correction(ABOARD, filter_delay_s)
        self._interval = Interval(ABOARD, filter_delay_s)
        self._forecaster = Forecaster(inputs.forecast_model) if inputs.forecast_model else None
        self._basis = fingerprint(self._expectation.model_id, self._drives, ABOARD)
        self.model_id = "+".join(part.model_id for part in (self._expectation, self._forecaster) if part)
        self.state = PredictState()

    def process(self, rows: Rows) -> None:
        if not len(rows) or not (self._expectation.is_possible or self._forecaster):
            return
        if self.state.basis != self._basis:
            starts = [[self._correction.start() for _ in range(self._expectation.model_count)] for _ in self._drives]
            self.state = PredictState(self._basis, corrections=starts)
        ticks = self._ticks(rows.time_s)
        if self._expectation.is_possible:
            self._predict(ticks, rows)
        if self._forecaster:
            if self.state.forecast is None or self.state.forecast.model_id != self._forecaster.model_id:
                self.state.forecast = self._forecaster.start()
            self._forecaster.process(self.state.forecast, ticks, rows)

    def notices(self) -> list[str]:
        """Why there is no prediction, if there is none."""
        return self._expectation.notices()

    def _predict(self, ticks: Times, rows: Rows) -> None:
        speed_kn = self._speed_kn(rows)
        totals = np.zeros((4, len(rows)))
        quality = np.full(len(rows), FALLBACK if self._expectation.is_rough else GOOD, np.uint8)
        for drive, states, burns in zip(
            self._drives, self.state.corrections, self._expectation.process(rows), strict=True
        ):
            measured = np.zeros(len(rows)) if drive.metered else np.full(len(rows), np.nan)
            for name in drive.metered:
                measured += rows.trusted(name)
            spin_up = self._spin_up(drive, rows)
            results = []
            # Physics keeps a correction of its own, so that it is ready whenever it has to stand in.
            for state, burn in zip(states, burns, strict=True):
                load = burn / self._expectation.full_kg_h(drive)
                advance = np.minimum(speed_kn / (FREE_RUNNING_KN * np.cbrt(np.maximum(load, 0.01))), 1.5)
                terms = terms_of(load, advance, spin_up)
                results.append((burn, *self._correction.process(state, ticks, burn, measured, terms)))
            is_unknown = np.isnan(burns[0])
            expected, predicted, log_sd = np.where(is_unknown, results[-1], results[0])
            quality[is_unknown] = FALLBACK
            if drive.is_electric:
                predicted = np.where(self._is_on_shore_power(drive, rows, measured, expected), 0.0, predicted)
            if drive.consumer:
                rows.put_work(f"{drive.consumer}/expected_kg_h", expected)
            totals += (expected, predicted, predicted * log_sd, measured)

        expected, predicted, spread, measured = totals
        log_sd = spread / np.maximum(predicted, 1e-9)
        low, high = self._interval.process(self.state.interval, ticks, predicted, log_sd, measured)
        quality[np.isnan(expected)] = MISSING
        for name, column in zip(CHANNELS, (expected, predicted, low, high), strict=True):
            rows.put_value(name, column, quality)

    def _is_on_shore_power(self, drive: Drive, rows: Rows, measured: Floats, expected: Floats) -> NDArray[np.bool_]:
        """The shafts are stopped, and the latest usable reading shows the generators stopped too."""
        unusable = self._delay_s + 1
        earlier = ([False] * unusable + self.state.generators_off)[-unusable:]
        is_off = np.append(earlier, measured * WILD_RATIO < expected)
        self.state.generators_off = is_off[-unusable:].tolist()
        is_stopped = [np.abs(rows.value(f"{n}_rpm")) < STOPPED_RATIO * (self._rated_rpm[n] or 0) for n in drive.shafts]
        return np.asarray(is_off[:-unusable] & np.all(is_stopped, axis=0))

    def _ticks(self, time_s: Times) -> Times:
        """Seconds since the corrections began, still rising if the clock is set back."""
        before = np.concatenate([time_s[:1] if self.state.time_s is None else [self.state.time_s], time_s[:-1]])
        ticks = self.state.tick + np.cumsum(np.maximum(time_s - before, 1))
        self.state.time_s, self.state.tick = int(time_s[-1]), int(ticks[-1])
        return np.asarray(ticks)

    def _spin_up(self, drive: Drive, rows: Rows) -> Floats:
        rise = np.zeros(len(rows))
        for name in drive.shafts:
            if rated_rpm := self._rated_rpm[name]:
                ratios = np.append(
                    self.state.speed_ratios.get(name, np.nan), np.abs(rows.value(f"{name}_rpm")) / rated_rpm
                )
                self.state.speed_ratios[name] = float(ratios[-1])
                rise += np.fmax(ratios[1:] - ratios[:-1] - STEADY_RISE, 0) / len(drive.shafts)
        return rise

    def _speed_kn(self, rows: Rows) -> Floats:
        """The last known, where there is none."""
        held = carry_forward(np.append(self.state.speed_kn, water_speed_kn(rows)))[1:]
        self.state.speed_kn = float(held[-1])
        return held
