"""How figures, durations and alerts are written on every page."""

import math
from numbers import Integral
from typing import Literal

from edge.records.totals import FuelRange
from edge.records.types import Alert

UNKNOWN = "\N{EN DASH}"
Tone = Literal["good", "warn", "bad", "quiet"]

_ALERTS = {
    "excess_burn": "Burn above expected",
    "low_burn": "Burn far below expected",
    "fuel_in_doubt": "Fuel figure in doubt",
    "flow_while_stopped": "Fuel flow while stopped",
    "long_idle": "Long idling",
    "sensor_silent": "Sensor silent",
    "sensor_fault": "Sensor fault",
}


def number(value: float | None, decimals: int | None = None) -> str:
    """With thousands separated; by default to about three significant figures, and never in fewer than whole units."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if decimals is None:
        is_whole = isinstance(value, Integral) or value == 0
        decimals = 0 if is_whole else min(6, max(0, 2 - math.floor(math.log10(abs(value)))))
    return f"{value:z,.{decimals}f}"


def range_text(fuel: FuelRange, decimals: int = 1) -> str:
    """In kg, rounded outwards."""
    if fuel.low_kg is None:
        return "not assessed"
    scale = 10**decimals
    low = number(math.floor(round(fuel.low_kg * scale, 6)) / scale, decimals)
    if fuel.high_kg is None:
        return f"{low} or more"
    return f"{low} to {number(math.ceil(round(fuel.high_kg * scale, 6)) / scale, decimals)}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    for unit, size_s, limit_s in (("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172_800)):
        if seconds < limit_s:
            return f"{max(seconds, 0) / size_s:.0f} {unit}"
    return f"{seconds / 86_400:,.0f} days"


def megabytes(size_bytes: int | None) -> str:
    return UNKNOWN if size_bytes is None else f"{size_bytes / 1e6:,.1f} MB"


def alert_title(alert: Alert) -> str:
    title = _ALERTS.get(alert.kind, alert.kind.replace("_", " ").capitalize())
    return f"{title}: {alert.subject}" if alert.subject else title


def unread_text(count: int) -> str:
    return (
        f"Shore cannot read {count:,} of the vessel's records, so they are left out. "
        "Upgrade shore to her version. If it has that, they hold impossible values."
    )
