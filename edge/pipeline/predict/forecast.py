"""Forecasts and the activity class, for a vessel whose config names a sequence model."""

import numpy as np
from msgspec import Struct

from edge.pipeline.rows import Rows
from edge.records.types import Times
from models.forecast import HORIZONS_MIN, WINDOW_STEPS, ForecastModel, step_means, windows_of

CHANNELS = (*(f"forecast_{minutes}min_kg_h" for minutes in HORIZONS_MIN), "activity_class")


class ForecastState(Struct):
    """The recent steps that the next forecast is made from. They hold only for the model that it names."""

    model_id: str
    step: int  # the one in progress
    readings: np.ndarray  # its rows so far
    window: np.ndarray  # the means of the steps before it
    latest: np.ndarray  # the forecast from that window


class Forecaster:
    """The rows of a step carry the forecast made from the steps before it."""

    def __init__(self, model: ForecastModel) -> None:
        self._model = model
        self.model_id = self._model.file.id

    def start(self) -> ForecastState:
        width = len(self._model.inputs)
        unknown = np.full((WINDOW_STEPS, width), np.nan)
        return ForecastState(self.model_id, 0, np.empty((0, width)), unknown, np.full(len(CHANNELS), np.nan))

    def process(self, state: ForecastState, ticks: Times, rows: Rows) -> None:
        absolute = ticks // self._model.step_s
        # After a whole window of silence, more of it changes nothing.
        steps = np.cumsum(np.minimum(np.diff(absolute, prepend=state.step), WINDOW_STEPS + 1))
        readings = np.concatenate([state.readings, np.column_stack([rows.trusted(n) for n in self._model.inputs])])
        reading_steps = np.concatenate([np.zeros(len(state.readings), np.int64), steps])
        forecasts = state.latest[None]
        if steps[-1]:
            means = np.concatenate([state.window, step_means(reading_steps, readings, steps[-1] + 1)[:-1]])
            forecasts = np.concatenate([forecasts, self._model.forecast(windows_of(means)[1:])])
            state.window, state.latest = means[-WINDOW_STEPS:], forecasts[-1]
        state.step, state.readings = int(absolute[-1]), readings[reading_steps == steps[-1]]
        for name, column in zip(CHANNELS, forecasts[steps].T, strict=True):
            rows.put_value(name, column)
