"""Minute records as one compact array, and the series that the charts draw from it. No total comes from here."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.records.channels import ACTIVITIES
from edge.records.totals import ASSIST_TOLERANCE
from edge.records.types import Floats, Minute, Times

MEANS = ("lat_deg", "lon_deg", "sog_kn", "fuel_kg_h", "propulsion_fuel_kg_h", "expected_fuel_kg_h")
_SECONDS = (*ACTIVITIES, "assist_unknown")
DTYPE = np.dtype([("time_s", "<u4"), *((name, "<f4") for name in MEANS), *((name, "u1") for name in _SECONDS)])
Minutes = NDArray[Any]

# Below this, fuel per mile says more about the speed than about the fuel.
MIN_PER_MILE_KN = 2.0
SPEED_STEP_KN = 0.5


def pack(minutes: Iterable[Minute]) -> Minutes:
    rows = [
        (
            minute.time_s,
            *[minute.means.get(name, np.nan) for name in MEANS],
            *[min(max(minute.activity_s.get(name, 0), 0), 60) for name in ACTIVITIES],
            min(max(minute.assist_unknown_s, 0), 60),
        )
        for minute in minutes
    ]
    return np.array(sorted(rows, key=lambda row: row[0]), DTYPE)


def burn_channel(minutes: Minutes) -> str:
    """Only propulsion has an expectation, but a meter shared with a generator cannot tell it apart."""
    only_total = np.isnan(minutes["propulsion_fuel_kg_h"]).all() and not np.isnan(minutes["fuel_kg_h"]).all()
    return "fuel_kg_h" if only_total else "propulsion_fuel_kg_h"


def series(minutes: Minutes, edges_s: Times) -> dict[str, Floats]:
    """Mean burn and each activity's seconds between each edge and the next."""
    bounds = np.searchsorted(minutes["time_s"].astype(np.int64), edges_s)
    is_filled = bounds[1:] > bounds[:-1]

    def sums(values: NDArray[Any]) -> Floats:
        out = np.zeros(len(is_filled))
        out[is_filled] = np.add.reduceat(values[: bounds[-1]], bounds[:-1][is_filled], dtype=np.float64)
        return out

    def means(values: NDArray[Any], counted: NDArray[np.bool_]) -> Floats:
        with np.errstate(invalid="ignore"):
            return sums(np.where(counted, values, 0)) / sums(counted)

    burn, expected = minutes[burn_channel(minutes)].copy(), minutes["expected_fuel_kg_h"].copy()
    # Where a step has both, both are means of the same minutes: else a failed meter would look like a saving.
    is_pair = ~np.isnan(burn + expected)
    has_pairs = sums(is_pair) > 0
    activity_s = {f"{name}_s": sums(minutes[name]) for name in ACTIVITIES}
    activity_s["assist_s"][sums(minutes["assist_unknown"]) > ASSIST_TOLERANCE * activity_s["assist_s"]] = np.nan
    return {
        "measured_kg_h": np.where(has_pairs, means(burn, is_pair), means(burn, ~np.isnan(burn))),
        "expected_kg_h": np.where(has_pairs, means(expected, is_pair), means(expected, ~np.isnan(expected))),
        **activity_s,
    }


def above_expected_pct(minutes: Minutes) -> float | None:
    """Measured propulsion burn over the model's, in the minutes that have both."""
    burn, expected = minutes["propulsion_fuel_kg_h"], minutes["expected_fuel_kg_h"]
    is_pair = ~np.isnan(burn + expected)
    expected_sum = expected.sum(where=is_pair, dtype=np.float64)
    return float(100 * (burn.sum(where=is_pair, dtype=np.float64) / expected_sum - 1)) if expected_sum > 0 else None


def track(minutes: Minutes, max_points: int) -> Minutes:
    """The minutes away from the berth, or all with a position if she never left it."""
    has_fix = ~np.isnan(minutes["lat_deg"] + minutes["lon_deg"])
    away = has_fix & (minutes["berth"] < 60)
    return minutes.take(thinned(np.flatnonzero(away if away.any() else has_fix), max_points))


def per_mile(minutes: Minutes) -> tuple[Floats, Floats]:
    """Speed and all engines' kg a mile, for each whole minute of running free."""
    is_free = (minutes["transit"] == 60) & (minutes["sog_kn"] >= MIN_PER_MILE_KN) & ~np.isnan(minutes["fuel_kg_h"])
    speed_kn = minutes["sog_kn"][is_free].astype(np.float64)
    return speed_kn, minutes["fuel_kg_h"][is_free] / speed_kn


def per_mile_by_speed(speed_kn: Floats, kg_nm: Floats) -> dict[str, NDArray[Any]]:
    """Fuel over distance in each band of speed."""
    band = np.rint(np.minimum(speed_kn, 100) / SPEED_STEP_KN).astype(np.intp)
    count = np.bincount(band)
    used = np.flatnonzero(count)
    speeds_kn = np.bincount(band, speed_kn)[used]
    return {
        "sog_kn": speeds_kn / count[used],
        "fuel_kg_nm": np.bincount(band, kg_nm * speed_kn)[used] / speeds_kn,
        "minutes": count[used],
    }


def thinned(rows: NDArray[Any], max_count: int) -> NDArray[Any]:
    return rows[:: max(1, -(-len(rows) // max_count))]
