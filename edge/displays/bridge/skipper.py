"""What the skipper's page shows. None is unknown, and becomes a dash."""

import math
from collections import defaultdict
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from edge.config.load import Config
from edge.displays.bridge.health import health_light
from edge.displays.bridge.recent import TREND_S, Recent
from edge.history.coverage import KINDS
from edge.history.minutes import MIN_PER_MILE_KN
from edge.records.channels import ACTIVITIES
from edge.records.status import Status

TREND_STEP_S = 5
NAVIGATION = ("sog_kn", "wind_true_speed_ms", "wind_true_dir_deg", "wind_rel_speed_ms", "wind_rel_angle_deg")


def now_view(config: Config, status: Status | None, values: dict[str, float]) -> dict[str, Any]:
    view: dict[str, Any] = {"vessel": config.vessel.id, "health": health_light(status, bool(values))}
    if status is None:
        return view
    activity = ACTIVITIES[int(values["activity"])] if "activity" in values else None
    in_transit = activity == "transit"
    engines_l_h = {
        name: _scaled(values.get(f"{name}_fuel_kg_h"), _litres_per_kg(config, status, [name]))
        for name in config.consumers
    }
    fuel_l_h = _sum(list(engines_l_h.values()))
    propulsion = _propulsion_engines(config)
    propulsion_l_h = _sum([engines_l_h[name] for name in propulsion]) if "propulsion_fuel_kg_h" in values else None
    litres_per_kg = _litres_per_kg(config, status, propulsion)
    stand_in_kg_h = values.get("predicted_fuel_kg_h") if propulsion_l_h is None else None
    sog_kn = values.get("sog_kn", 0.0)
    return view | {
        "time_s": status.time_s,
        "local_time": f"{datetime.fromtimestamp(status.time_s, ZoneInfo(config.vessel.timezone)):%H:%M}",
        "is_night": is_night(status.time_s, values),
        "activity": activity,
        "fuel_l_h": fuel_l_h,
        "engines_l_h": engines_l_h,
        "propulsion_l_h": propulsion_l_h,
        "estimated_propulsion_l_h": _scaled(stand_in_kg_h, litres_per_kg),
        "expected_l_h": _scaled(values.get("expected_fuel_kg_h"), litres_per_kg),
        "fuel_l_nm": _scaled(fuel_l_h, 1 / sog_kn) if in_transit and sog_kn >= MIN_PER_MILE_KN else None,
        "advised_speed_kn": values.get("advised_speed_kn") if in_transit else None,
        "trip_l": _by_kind(status.core.trip_l, status.core.trip_missing_s),
        "today_l": _by_kind(status.core.today_l, status.core.today_missing_s),
        "shafts_rpm": _shafts_rpm(config, values),
        **{name: values.get(name) for name in NAVIGATION},
    }


def trend_view(config: Config, status: Status | None, recent: Recent) -> dict[str, Any] | None:
    """Means over a few seconds, oldest first."""
    if status is None:
        return None
    engines = _propulsion_engines(config) if recent.trend_is_propulsion else list(config.consumers)
    litres_per_kg = _litres_per_kg(config, status, engines)
    burn: dict[int, list[float]] = defaultdict(list)
    expected: dict[int, list[float]] = defaultdict(list)
    for time_s, burn_kg_h, expected_kg_h in recent.trend():
        burn[time_s // TREND_STEP_S].append(burn_kg_h)
        expected[time_s // TREND_STEP_S].append(expected_kg_h)
    steps = range((status.time_s - TREND_S) // TREND_STEP_S + 1, status.time_s // TREND_STEP_S + 1)

    def means(kg_h: dict[int, list[float]]) -> list[float | None]:
        return [round(sum(kg_h[i]) / len(kg_h[i]) * litres_per_kg, 1) if i in kg_h else None for i in steps]

    return {
        "burn_of": "propulsion" if recent.trend_is_propulsion else "all engines",
        "age_s": [status.time_s - step * TREND_STEP_S for step in steps],
        "burn_l_h": means(burn),
        "expected_l_h": means(expected),
    }


def is_night(time_s: int, values: dict[str, float]) -> bool | None:
    """Whether the sun is more than 4 degrees below the horizon. Good to about a degree."""
    if "lat_deg" not in values or "lon_deg" not in values:
        return None
    days = time_s / 86_400 - 10_957.5  # since 2000-01-01 12:00 UTC
    anomaly = math.radians(357.53 + 0.98560028 * days)
    longitude = math.radians(280.46 + 0.98564736 * days + 1.915 * math.sin(anomaly))
    tilt, latitude = math.radians(23.44), math.radians(values["lat_deg"])
    declination = math.asin(math.sin(tilt) * math.sin(longitude))
    right_ascension = math.atan2(math.cos(tilt) * math.sin(longitude), math.cos(longitude))
    hour_angle = math.radians(280.46 + 360.98564737 * days + values["lon_deg"]) - right_ascension
    height = math.sin(latitude) * math.sin(declination)
    height += math.cos(latitude) * math.cos(declination) * math.cos(hour_angle)
    return height < math.sin(math.radians(-4))


def _propulsion_engines(config: Config) -> list[str]:
    return [name for name, consumer in config.consumers.items() if consumer.role == "propulsion"]


def _litres_per_kg(config: Config, status: Status, engines: list[str]) -> float:
    stated = config.vessel.stated_density_kg_m3
    densities = [status.core.density_15c_kg_m3.get(name, stated) for name in engines] or [stated]
    return 1000 * len(densities) / sum(densities)


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else round(value * factor, 2)


def _sum(parts: list[float | None]) -> float | None:
    known = [part for part in parts if part is not None]
    return round(sum(known), 2) if parts and len(known) == len(parts) else None


def _by_kind(litres: dict[str, dict[str, float]], missing_s: int) -> dict[str, float] | None:
    if not any(litres.values()):
        return None
    parts = {kind: sum(engine.get(kind, 0.0) for engine in litres.values()) for kind in KINDS}
    return {"total": sum(parts.values()), **parts, "missing_s": missing_s}


def _shafts_rpm(config: Config, values: dict[str, float]) -> dict[str, float | None]:
    names = list(config.shafts) or [name.removesuffix("_rpm") for name in values if name.endswith("_rpm")]
    return {name: values.get(f"{name}_rpm") for name in names}
