"""The wind and current that a question is answered in: as given, as last measured, or by the tide table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge.advice import observe
from edge.advice.observe import Conditions, Vectors
from edge.advice.tide import TideTable
from edge.errors import UserError
from edge.records.types import Minute
from edge.records.vectors import bearing_deg, vector

PRESENT_S = 1800  # a measurement older than this says nothing of the departure


class Given(NamedTuple):
    course_deg: float | None
    wind: Sequence[float] | None  # m/s, and the direction that it comes from
    current: Sequence[float] | None  # knots, and the direction that it sets towards


def resolve(
    given: Given, minutes: Sequence[Minute], tide: TideTable | None, span_s: tuple[float, float]
) -> tuple[Conditions, str]:
    """The conditions between two times, and a sentence that says what they are and where they came from."""
    present = [minute for minute in minutes if 0 <= span_s[0] - minute.time_s <= PRESENT_S]

    def last(direction: str, length: str | None = None) -> Vectors | None:
        found = vector(observe.mean_of(present, length) if length else 1.0, observe.mean_of(present, direction))
        return None if np.isnan(found).all() else found[~np.isnan(found)][-1:]

    def typed(length: float, direction_deg: float) -> Vectors:
        return vector(length, np.array([direction_deg]))

    track = last("cog_deg") if given.course_deg is None else typed(1, given.course_deg)
    if track is None:
        if given.wind or given.current or tide:
            raise UserError("a wind, a current or a tide table needs --course, to say which way she is going.")
        return Conditions(*np.zeros((4, 1))), "In a calm and slack water: no --course was given."
    wind, wind_source = last("wind_true_dir_deg", "wind_true_speed_ms"), "as last measured"
    current, current_source = last("current_dir_deg", "current_speed_kn"), "as last measured"
    if given.wind:
        wind, wind_source = typed(*given.wind), "as given"
    if given.current:
        current, current_source = typed(*given.current), "as given"
    elif tide and not np.isnan(tabled := tide.at(np.linspace(*span_s, 25)).mean(keepdims=True)[:1])[0]:
        current, current_source = tabled, "by the tide table"
    elif tide and current is None:
        raise UserError("the tide table does not cover the passage. Extend it, or give --current.")
    parts = [
        f"Course {_degrees(track)}",
        "calm assumed" if wind is None else f"wind {abs(wind[0]):.1f} m/s from {_degrees(wind)}, {wind_source}",
        "slack water assumed"
        if current is None
        else f"current {abs(current[0]):.1f} kn towards {_degrees(current)}, {current_source}",
    ]
    none = np.zeros(1, complex)
    conditions = Conditions.on_track(track, none if wind is None else wind, none if current is None else current)
    return conditions, "; ".join(parts) + "."


def _degrees(direction: Vectors) -> str:
    return f"{round(bearing_deg(direction)[0]) % 360:03d}"
