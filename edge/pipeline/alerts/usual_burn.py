"""Whether an engine burns more, or far less, than the frozen model times a scale of its own.

At one shaft speed a tug takes a fifth more fuel pushing than running free, so the scale is learnt for each activity.
It is learnt in the first running hour, and reviewed after every half hour of that activity.
"""

from math import inf, log, nan
from statistics import median_low
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.records.channels import STOPPED_RPM, Quality
from edge.records.types import Floats

_LEARNING_S = 3600
# An activity that the first running hour had less of goes on learning, and meanwhile gets more room.
_ACTIVITY_LEARNING_S = 300
_UNLEARNT_ROOM = 1.25
_MEMORY_S = 120
_LOW_SHARE = 0.65  # of the usual
_NO_BURN_SHARE = 0.05  # of the model: too little for any engine, so it needs no scale and teaches none
_REVIEW_MINUTES = 30
_ODD_MINUTE = 1.2  # a minute this far from the median is left out
_SAME_LEVEL = 1.1
# A sound engine is usually within the first factor of the model, and seldom beyond the second.
_LIKELY, _UNLIKELY = 1.25, 1.45
_PATIENCE = 24


class Scale(Struct, array_like=True):
    """Sums of measured and expected burn. Their ratio is what is usual for this engine."""

    seconds: int = 0
    burn_kg_h: float = 0.0  # sums
    expected_kg_h: float = 0.0

    @property
    def ratio(self) -> float:
        return self.burn_kg_h / self.expected_kg_h

    def learn(self, burn_kg_h: float, expected_kg_h: float, seconds: int = 1) -> None:
        self.seconds += seconds
        self.burn_kg_h += burn_kg_h
        self.expected_kg_h += expected_kg_h


class Review(Struct):
    """The evidence for and against one activity's scale."""

    minutes: list[Scale] = []  # since the last review
    confirmed_s: int = 0
    other: Scale | None = None  # a different level, which every review since it began has found


class BurnState(Struct):
    """What one engine's burn is compared with. It holds only for the model that it names."""

    model_id: str
    first_hour: Scale
    by_activity: dict[int, Scale] = {}
    recent_kg_h: float = 0.0  # fading means
    recent_expected_kg_h: float = 0.0
    recent_least_kg_h: float = 0.0
    reviews: dict[int, Review] = {}
    raised: tuple[int, float] | None = None  # when a review last raised a scale, and by what factor


class Comparison(NamedTuple):
    """For each row 1 or 0, or NaN if that cannot be told."""

    is_excess: Floats
    is_low: Floats
    is_departing: Floats  # this row's own burn is one or the other, so the mean soon will be


class UsualBurn:
    """Compares one engine's burn with its usual. All that it learns is in the BurnState that it is given."""

    def __init__(self, config: Config, engine: str) -> None:
        self._engine, self._shafts = engine, config.consumers[engine].shafts
        self._excess_ratio = 1 + config.alerts.excess_burn_pct / 100
        self._idle_kg_h = config.model.idle_kg_h * len(self._shafts)

    def compare(self, state: BurnState, rows: Rows, is_in_doubt: np.ndarray) -> Comparison:
        """Rows in which the meters are in doubt are neither judged nor learnt from."""
        engine = self._engine
        burn_kg_h, expected_kg_h = rows.value(f"{engine}_fuel_kg_h"), rows.value(f"{engine}/expected_kg_h")
        is_stopped = (rows.value(f"{engine}/shaft_rpm") < STOPPED_RPM) | (rows.value(f"{engine}/running") == 0)
        is_usable = ~(np.isnan(burn_kg_h) | is_stopped) & (expected_kg_h > 0)
        # A slow master's last reading is no match for the present revs.
        is_held = rows.flags(f"{engine}_fuel_kg_h") == Quality.HELD.value
        is_usable &= np.isnan(rows.value(f"{engine}/sweep_s")) | ~is_held
        for name in ("expected_fuel_kg_h", *(f"{shaft}_rpm" for shaft in self._shafts)):
            # The whole vessel's model is missing while any other shaft's sensor is off.
            flags = rows.flags(name)
            is_usable &= (flags < Quality.FROZEN.value) | (flags == Quality.MISSING.value)
        table = np.repeat(np.where(is_stopped, 0, nan)[None], len(Comparison._fields), axis=0)
        at = np.flatnonzero(is_usable | (is_in_doubt & ~is_stopped))
        if len(at):
            activities = np.fmax(rows.value("activity")[at], -1).astype(int)
            columns = is_in_doubt[at], rows.time_s[at], burn_kg_h[at], expected_kg_h[at], activities
            verdicts = [
                _forget_recent(state) if is_doubted else self._next(state, *row)
                for is_doubted, *row in zip(*(column.tolist() for column in columns), strict=True)
            ]
            table[:, at] = np.array(verdicts).T
        return Comparison(*table)

    def _next(
        self, state: BurnState, time_s: int, burn_kg_h: float, expected_kg_h: float, activity: int
    ) -> tuple[float, float, float]:
        scale = state.by_activity.get(activity) or state.by_activity.setdefault(activity, Scale())
        is_first_hour = state.first_hour.seconds < _LEARNING_S
        is_learnt = not is_first_hour and scale.seconds >= _ACTIVITY_LEARNING_S
        least_kg_h = _NO_BURN_SHARE * expected_kg_h
        is_burning = burn_kg_h > least_kg_h
        if is_learnt:
            usual_kg_h = expected_kg_h * scale.ratio
            # The model's idle term is a guess, which is far too high for a small engine.
            least_kg_h = max(least_kg_h, _LOW_SHARE * scale.ratio * (expected_kg_h - self._idle_kg_h))
        else:
            usual_kg_h = burn_kg_h if is_first_hour else expected_kg_h * _UNLEARNT_ROOM * state.first_hour.ratio
        state.recent_kg_h += (burn_kg_h - state.recent_kg_h) / _MEMORY_S
        state.recent_expected_kg_h += (usual_kg_h - state.recent_expected_kg_h) / _MEMORY_S
        state.recent_least_kg_h += (least_kg_h - state.recent_least_kg_h) / _MEMORY_S
        is_excess = not is_first_hour and state.recent_kg_h > self._excess_ratio * state.recent_expected_kg_h
        if is_burning:
            if not is_learnt and not is_excess:
                scale.learn(burn_kg_h, expected_kg_h)
            review = state.reviews.get(activity) or state.reviews.setdefault(activity, Review())
            if not review.minutes or review.minutes[-1].seconds == 60:
                review.minutes.append(Scale())
            review.minutes[-1].learn(burn_kg_h, expected_kg_h)
            if is_first_hour:
                state.first_hour.learn(burn_kg_h, expected_kg_h)
                if state.first_hour.seconds == _LEARNING_S:
                    _end_first_hour(state)
            elif len(review.minutes) > _REVIEW_MINUTES:
                self._review(state, activity, time_s)
        is_departing = not least_kg_h <= burn_kg_h <= self._excess_ratio * usual_kg_h
        return is_excess, state.recent_kg_h < state.recent_least_kg_h, is_departing

    def _review(self, state: BurnState, activity: int, time_s: int) -> None:
        review, scale = state.reviews[activity], state.by_activity[activity]
        found, review.minutes = _without_odd_minutes(review.minutes), []
        # An activity that has been in excess from its start has only the first hour to compare with.
        usual = scale if scale.seconds >= _ACTIVITY_LEARNING_S else state.first_hour
        if 1 / _SAME_LEVEL < found.ratio / usual.ratio < self._excess_ratio:
            review.confirmed_s, review.other = review.confirmed_s + found.seconds, None
            return
        if review.other is None or not _is_within(found.ratio / review.other.ratio, _ODD_MINUTE):
            review.other = Scale()
        other = review.other
        other.learn(found.burn_kg_h, found.expected_kg_h, found.seconds)
        if other.seconds > _patience(usual.ratio, other.ratio) * (usual.seconds + review.confirmed_s):
            state.by_activity[activity], state.reviews[activity] = other, Review()
            if other.ratio > usual.ratio:
                state.raised = time_s, other.ratio / usual.ratio


def _forget_recent(state: BurnState) -> tuple[float, float, float]:
    """A meter's fault begins before it is found, so the means already hold some of it."""
    state.recent_kg_h = state.recent_expected_kg_h = state.recent_least_kg_h = 0.0
    return nan, nan, nan


def _patience(usual_ratio: float, other_ratio: float) -> float:
    """How many times longer than the usual level another must last, to take its place.

    A fault that has ended and one that has begun look the same. Only the model can say which level is the sound one.
    """
    if _LOW_SHARE < other_ratio / usual_ratio < 1:
        return 1  # this hides no alert
    if _is_within(other_ratio, _LIKELY) and not _is_within(usual_ratio, _UNLIKELY):
        return 1
    return _PATIENCE if abs(log(other_ratio)) < abs(log(usual_ratio)) else inf


def _end_first_hour(state: BurnState) -> None:
    state.first_hour = Scale(_LEARNING_S)
    for activity, review in state.reviews.items():
        scale, found = state.by_activity[activity], _without_odd_minutes(review.minutes)
        scale.burn_kg_h, review.minutes = found.ratio * scale.expected_kg_h, []
        state.first_hour.learn(scale.burn_kg_h, scale.expected_kg_h, seconds=0)


def _without_odd_minutes(minutes: list[Scale]) -> Scale:
    """Their sum, on which a fault in fewer than half of them has no effect."""
    middle, total = median_low(minute.ratio for minute in minutes), Scale()
    for minute in minutes:
        if _is_within(minute.ratio / middle, _ODD_MINUTE):
            total.learn(minute.burn_kg_h, minute.expected_kg_h, minute.seconds)
    return total


def _is_within(ratio: float, factor: float) -> bool:
    return 1 / factor < ratio < factor
