"""The channel table. It drives validation, the wire format, the exports and the reference page."""

from enum import IntEnum
from functools import cache, lru_cache
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

ACTIVITIES = ("berth", "idle", "transit", "assist")
# Below this a shaft is stopped, and its sensor reads only noise.
STOPPED_RPM = 5.0
CLOCK_UNVERIFIED = "clock_unverified"


class Quality(IntEnum):
    """Travels beside every value. Where several apply, the highest is kept."""

    GOOD = 0
    HELD = 1
    DUPLICATE = 2
    SPIKE = 3
    CONFLICT = 4
    SUSPECT = 5
    FROZEN = 6
    FALLBACK = 7
    MISSING = 9


QUALITY_MEANINGS = {
    Quality.GOOD: "as read, or smoothed",
    Quality.HELD: "no reading in this second; the last one is still fresh",
    Quality.DUPLICATE: "a reading arrived twice and was counted once",
    Quality.SPIKE: "the reading was an outlier and was replaced",
    Quality.CONFLICT: "readings of the same moment contradict each other",
    Quality.SUSPECT: "the meter warns, or its density suggests air",
    Quality.FROZEN: "a sensor that was lively repeats one value",
    Quality.FALLBACK: "the trained model could not be trusted here; physics stands in",
    Quality.MISSING: "unknown",
}


class Channel(Struct, frozen=True, omit_defaults=True):
    """One column of the one-second rows. A reading outside `low` to `high` is unknown."""

    name: str
    unit: str
    low: float
    high: float
    decimals: int  # the resolution is 10 ** -decimals
    description: str
    # A reading older than this is unknown.
    max_age_s: int = 5
    # An angle wraps from `high` to `low`. A label's value is an index into `labels`.
    kind: Literal["number", "angle", "label"] = "number"
    labels: tuple[str, ...] = ()


def _bearing(name: str, decimals: int, description: str) -> Channel:
    return Channel(name, "deg", 0, 360, decimals, description, kind="angle")


def _fuel(name: str, description: str) -> Channel:
    # Supply minus return can dip below zero, and clipping it would bias every sum.
    return Channel(name, "kg/h", -2_000, 20_000, 1, description)


# In column order. A name that starts with * stands for one channel for each shaft, engine or meter.
TABLE = (
    Channel("lat_deg", "deg", -90, 90, 6, "latitude, north positive"),
    Channel("lon_deg", "deg", -180, 180, 6, "longitude, east positive", kind="angle"),
    Channel("sog_kn", "kn", 0, 80, 2, "speed over ground"),
    _bearing("cog_deg", 1, "course over ground, true"),
    _bearing("heading_deg", 1, "heading, true"),
    Channel("stw_kn", "kn", -40, 80, 2, "speed through water, negative astern"),
    Channel("depth_m", "m", 0, 12_000, 1, "depth below the transducer", max_age_s=8),
    Channel("current_speed_kn", "kn", 0, 20, 2, "speed of the current"),
    _bearing("current_dir_deg", 0, "direction that the current sets towards, true"),
    Channel("wind_rel_speed_ms", "m/s", 0, 90, 1, "apparent wind speed"),
    _bearing("wind_rel_angle_deg", 0, "apparent wind angle, clockwise from the bow"),
    Channel("wind_true_speed_ms", "m/s", 0, 90, 1, "wind speed over ground"),
    _bearing("wind_true_dir_deg", 0, "direction that the wind comes from, true"),
    Channel("*_rpm", "rpm", -10_000, 10_000, 1, "shaft or engine speed, negative counter-clockwise"),
    Channel("*_pitch_pct", "%", -150, 150, 1, "propeller pitch, negative astern"),
    Channel("*_load_pct", "%", 0, 125, 0, "an engine's load at its present speed, by its own controller"),
    Channel("*_hours_h", "h", 0, 300_000, 2, "an engine's own hour counter", max_age_s=12),
    Channel("*_reported_l_h", "L/h", 0, 20_000, 2, "an engine's burn by its own controller, before any calibration"),
    Channel("*_reported_total_l", "L", 0, 2.2e9, 2, "an engine's own fuel counter"),
    Channel("*_level_pct", "%", 0, 100, 1, "how full a tank is", max_age_s=12),
    Channel("*_flow_kg_h", "kg/h", -20_000, 20_000, 1, "one meter's own flow (raw.csv only)"),
    _fuel("*_fuel_kg_h", "an engine's burn: supply minus return"),
    _fuel("propulsion_fuel_kg_h", "burn of the propulsion engines"),
    _fuel("fuel_kg_h", "burn of all engines"),
    _fuel("expected_fuel_kg_h", "propulsion burn by the frozen model"),
    _fuel("predicted_fuel_kg_h", "the same, corrected by earlier meter readings"),
    _fuel("predicted_low_kg_h", "lower end of the prediction's 90% interval"),
    _fuel("predicted_high_kg_h", "upper end of the prediction's 90% interval"),
    _fuel("forecast_1min_kg_h", "propulsion burn 1 minute ahead, by the sequence model"),
    _fuel("forecast_5min_kg_h", "propulsion burn 5 minutes ahead, by the sequence model"),
    _fuel("forecast_15min_kg_h", "propulsion burn 15 minutes ahead, by the sequence model"),
    Channel("activity_class", "", 0, 15, 0, "cluster of fuel and speed, by the sequence model"),
    Channel("expected_stw_kn", "kn", 0, 80, 2, "speed through water by the speed model"),
    Channel("advised_speed_kn", "kn", 0, 80, 1, "economical speed over ground, in transit only"),
    Channel("activity", "", 0, len(ACTIVITIES) - 1, 0, "what the vessel is doing", kind="label", labels=ACTIVITIES),
    Channel(CLOCK_UNVERIFIED, "", 0, 1, 0, "1 if the row's time may be wrong; otherwise left out"),
)


def _in_unit(suffix: str, unit: str, decimals: int, description: str, limit: float = 1e6) -> Channel:
    return Channel(f"*_{suffix}", unit, -limit, limit, decimals, description)


# A channel that the config names ends in its unit. So its name alone says how to read it: in a CSV file, on a shore
# that has not had the config, and years later. At these resolutions the largest values still fit the compact encoding.
_COUNTER = 1e10
BY_UNIT = (
    _in_unit("pct", "%", 1, "share", 1000),
    _in_unit("m", "m", 3, "length, such as a draft or a sounding"),
    _in_unit("nm", "nm", 3, "distance in nautical miles"),
    _in_unit("kn", "kn", 2, "speed"),
    _in_unit("ms", "m/s", 2, "speed"),
    _in_unit("deg", "deg", 2, "angle to either side, such as rudder or trim", 180),
    _bearing("*_dir_deg", 1, "direction, which is averaged as a vector"),
    _in_unit("per_min", "1/min", 1, "revolutions or degrees a minute"),
    _in_unit("hz", "Hz", 2, "frequency"),
    _in_unit("h", "h", 3, "time"),
    _in_unit("l", "L", 1, "volume", _COUNTER),
    _in_unit("m3", "m3", 3, "volume", _COUNTER),
    _in_unit("l_h", "L/h", 2, "volume flow", 1e8),
    _in_unit("m3_h", "m3/h", 3, "volume flow"),
    _in_unit("kg", "kg", 1, "mass", _COUNTER),
    _in_unit("t", "t", 3, "mass, or a pull", _COUNTER),
    _in_unit("kg_h", "kg/h", 2, "mass flow"),
    _in_unit("kg_m3", "kg/m3", 1, "density"),
    _in_unit("c", "C", 2, "temperature", 2000),
    _in_unit("bar", "bar", 4, "pressure"),
    _in_unit("hpa", "hPa", 1, "pressure"),
    _in_unit("knm", "kNm", 3, "torque"),
    _in_unit("kw", "kW", 2, "power"),
    _in_unit("kwh", "kWh", 2, "energy", _COUNTER),
    _in_unit("v", "V", 2, "voltage"),
    _in_unit("a", "A", 2, "current"),
    _in_unit("ah", "Ah", 1, "charge", _COUNTER),
    _in_unit("value", "", 3, "a number in any other unit, or in none", _COUNTER),
)
_ENTRIES = TABLE + BY_UNIT
# The fixed names of release 0.1.0. This list never grows.
_FIRST_NAMES = """lat_deg lon_deg sog_kn cog_deg heading_deg stw_kn depth_m current_speed_kn current_dir_deg
    wind_rel_speed_ms wind_rel_angle_deg wind_true_speed_ms wind_true_dir_deg fuel_kg_h predicted_low_kg_h
    predicted_high_kg_h forecast_1min_kg_h forecast_5min_kg_h forecast_15min_kg_h activity_class expected_stw_kn
    advised_speed_kn activity"""
FIXED_NAMES = {entry.name: index for index, entry in enumerate(TABLE) if not entry.name.startswith("*")}


def _table_index(name: str) -> int:
    """One past the table's end for a name that is no channel."""
    if name in FIXED_NAMES:
        return FIXED_NAMES[name]
    endings = {entry.name[1:]: index for index, entry in enumerate(_ENTRIES) if entry.name.startswith("*")}
    # The longest ending decides: `_l_h` is not `_h`.
    return endings.get(max(filter(name.endswith, endings), key=len, default=""), len(_ENTRIES))


def is_built_in(name: str) -> bool:
    """Whether TABLE gives it a meaning, beyond its unit."""
    return column_order(name)[0] < len(TABLE)


@lru_cache(maxsize=4096)
def is_known_to_first_release(name: str) -> bool:
    """Release 0.1.0 stops at any other channel in a saved state, so stages save those where it does not look."""
    return name in _FIRST_NAMES.split() or name.endswith(("_rpm", "_pitch_pct", "_flow_kg_h", "_fuel_kg_h"))


def is_channel(name: str) -> bool:
    """False for a channel that only a later version knows."""
    return column_order(name)[0] < len(_ENTRIES)


@cache
def channel(name: str) -> Channel:
    """The table's entry for a column name. Raises KeyError for a name that is no channel."""
    if not is_channel(name):
        raise KeyError(name)
    return replace(_ENTRIES[_table_index(name)], name=name)


@lru_cache(maxsize=4096)
def column_order(name: str) -> tuple[int, str]:
    """A sort key that puts channels in the table's order, and any other names after them."""
    return _table_index(name), name


def rounded(names: list[str], table: NDArray[np.float64], extra_decimals: int = 0) -> NDArray[np.float64]:
    """A table with one row for each channel, at the channels' resolutions."""
    scale, wraps_at = _scales(tuple(names), extra_decimals)
    steps = np.rint(table * scale)
    # 359.96 degrees round to 0.0, and adding zero turns -0.0 into 0.0.
    return np.asarray((np.where(steps >= wraps_at, steps - 360 * scale, steps) + 0.0) / scale)


@lru_cache(maxsize=8)
def _scales(names: tuple[str, ...], extra_decimals: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    entries = [channel(name) for name in names]
    scale = np.array([10.0 ** (entry.decimals + extra_decimals) for entry in entries])
    wraps_at = scale * [entry.high if entry.kind == "angle" else np.inf for entry in entries]
    return scale[:, None], wraps_at[:, None]
