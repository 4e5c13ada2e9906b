"""What advice needs to know of a second or a minute of transit, in a form that can be averaged."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.records.types import Floats, Minute, Times
from edge.records.vectors import vector

Vectors = NDArray[np.complex128]  # north + i east

# The columns of an observation. A vector takes two.
WATER_KN, GROUND_KN, PROPULSION_KG_H, GENERATOR_KG_H, RPM, PITCH_PCT = range(6)
TRACK, WIND_MS, CURRENT_KN = 6, 8, 10
COLUMNS = 12

# From one minute to the next, a steady run changes by no more than this.
STEADY_SPEED, STEADY_BURN, STEADY_TRACK_DEG = 0.04, 0.10, 20.0


class Conditions(NamedTuple):
    """Wind and current, resolved along the track and across it."""

    head_wind_ms: Floats
    cross_wind_ms: Floats
    fair_current_kn: Floats
    cross_current_kn: Floats

    @classmethod
    def on_track(cls, track: Vectors, wind_from_ms: Vectors, current_to_kn: Vectors) -> "Conditions":
        turn = np.exp(-1j * np.angle(track))
        wind, current = wind_from_ms * turn, current_to_kn * turn
        return cls(wind.real, wind.imag, current.real, current.imag)


def known_or(first: NDArray[np.inexact], second: NDArray[np.inexact] | float) -> np.ndarray:
    return np.where(np.isnan(first), second, first)


def mostly_known(observed: Floats, column: int) -> tuple[Floats, bool]:
    """If most rows have a sensor, only those. Otherwise all of them, to be used without it."""
    known = ~np.isnan(observed[:, column])
    return (observed[known], True) if 2 * known.sum() > len(observed) else (observed, False)


def vectors(observed: Floats, column: int) -> Vectors:
    return np.asarray(observed[..., column] + 1j * observed[..., column + 1])


def stated_current_kn(value: Callable[[str], Floats]) -> Vectors:
    return vector(value("current_speed_kn"), value("current_dir_deg"))


def observe(value: Callable[[str], Floats], other_current_kn: Vectors, names: Sequence[str] = ()) -> Floats:
    """[rows, COLUMNS] from the channels that `value` gives. The shafts' channels are looked for among `names`.

    The current is ground track less water track. `other_current_kn` gives the water speed where no log does.
    """
    ground_kn, course_deg, log_kn = value("sog_kn"), value("cog_deg"), value("stw_kn")
    track = vector(1.0, course_deg)
    water = vector(log_kn, known_or(value("heading_deg"), course_deg))
    # A fouled log reads next to nothing, and one that cannot tell astern from ahead points the wrong way.
    has_log = (water * track.conj()).real > 0.4 * ground_kn
    ground = ground_kn * track
    total_kg_h = value("fuel_kg_h")
    # Where one meter feeds both, the generators are part of the curve.
    propulsion_kg_h = known_or(value("propulsion_fuel_kg_h"), total_kg_h)

    observed = np.empty((len(track), COLUMNS))
    observed[:, WATER_KN] = np.where(has_log, np.abs(log_kn), np.abs(ground - other_current_kn))
    observed[:, GROUND_KN] = ground_kn
    observed[:, PROPULSION_KG_H] = propulsion_kg_h
    observed[:, GENERATOR_KG_H] = total_kg_h - propulsion_kg_h
    for column, ending in ((RPM, "_rpm"), (PITCH_PCT, "_pitch_pct")):
        shafts = [np.abs(value(name)) for name in names if name.endswith(ending)]
        observed[:, column] = np.mean(shafts, axis=0) if shafts else np.nan
    pairs = observed[:, TRACK:].view(np.complex128)
    pairs[:, 0] = track
    pairs[:, 1] = vector(value("wind_true_speed_ms"), value("wind_true_dir_deg"))
    pairs[:, 2] = np.where(has_log, ground - water, complex(np.nan, np.nan))
    return observed


def is_steady(before: Floats, after: Floats) -> NDArray[np.bool_]:
    """Whether a minute carries on as the one before it: not gathering way, easing down or turning."""
    change = np.abs(after - before)
    turn = np.angle(vectors(after, TRACK) * vectors(before, TRACK).conj(), deg=True)
    return np.asarray(
        (change[..., GROUND_KN] <= STEADY_SPEED * after[..., GROUND_KN])
        & ~(change[..., PROPULSION_KG_H] > STEADY_BURN * after[..., PROPULSION_KG_H])
        & (np.abs(turn) <= STEADY_TRACK_DEG)
    )


def transit_minutes(records: Iterable[object]) -> list[Minute]:
    """The minutes spent wholly in transit, once each and in order."""
    whole = (record for record in records if isinstance(record, Minute) and record.activity_s.get("transit") == 60)
    return [minute for _, minute in sorted({minute.time_s: minute for minute in whole}.items())]


def mean_of(minutes: Sequence[Minute], name: str) -> Floats:
    return np.array([minute.means.get(name, np.nan) for minute in minutes], dtype=float)


def observe_minutes(minutes: Sequence[Minute]) -> tuple[Times, Floats]:
    def value(name: str) -> Floats:
        return mean_of(minutes, name)

    names = sorted({name for minute in minutes for name in minute.means})
    return np.array([minute.time_s for minute in minutes], np.int64), observe(value, stated_current_kn(value), names)
