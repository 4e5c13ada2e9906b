"""The charts of reports and of the fleet view, as plain plotly figures: building plotly's objects is too slow."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import groupby
from typing import Any

import numpy as np

from edge.history import minutes as minute_series
from edge.history.minutes import Minutes
from edge.records.channels import ACTIVITIES
from edge.records.types import Floats, Times

Figure = dict[str, Any]
MAX_DOTS = 1500
BURN_NAMES = {"propulsion_fuel_kg_h": "Propulsion", "fuel_kg_h": "All engines"}
BURN_COLOURS = [[0, "#4f9fc0"], [0.35, "#8cc08a"], [0.65, "#eeb43f"], [1, "#cf3f2e"]]


def burn_chart(minutes: Minutes, edges_s: Times, zone: tzinfo) -> Figure:
    """The burn, be it metered or reported, and the expected burn, over a band that shows what she was doing."""
    series = minute_series.series(minutes, edges_s)
    edges_ms = _wall_clock_ms(edges_s.tolist(), zone)
    title = f"{BURN_NAMES[minute_series.burn_channel(minutes)]}, kg/h"
    line = {"x": edges_ms[:-1], "mode": "lines" if len(edges_s) > 40 else "lines+markers"}
    line["hovertemplate"] = "%{y:,.0f} kg/h"
    data: list[Figure] = [
        {**line, "name": "Expected", "y": series["expected_kg_h"].round(1), "line": _line("second", 1.2)},
        {**line, "name": "Burn", "y": series["measured_kg_h"].round(1), "line": _line("accent", 1.6)},
    ]
    shares = np.nan_to_num([series[f"{name}_s"] for name in ACTIVITIES]) / np.diff(edges_s)
    if edges_s[1] - edges_s[0] == 60:  # a bar this thin cannot show shares
        shares = (np.arange(len(ACTIVITIES))[:, None] == shares.argmax(axis=0)) * shares.any(axis=0) * 1.0
    # One bar for each run of like steps: a bar a minute would show hairlines.
    runs = [list(steps) for _, steps in groupby(range(shares.shape[1]), lambda step: tuple(shares[:, step]))]
    for name, share in zip(ACTIVITIES, shares, strict=True):
        if shown := [run for run in runs if share[run[0]]]:
            band = {
                "x": [edges_ms[run[0]] for run in shown],
                "width": [max(edges_ms[run[-1] + 1] - edges_ms[run[0]], 0) for run in shown],
                "y": share[[run[0] for run in shown]].round(3),
                "marker": {"color": f"var(--{name})", "line": {"width": 0}},
            }
            data.append(
                {"type": "bar", "name": name.capitalize(), "offset": 0, "yaxis": "y2", "hoverinfo": "skip"} | band
            )
    layout = {
        "barmode": "stack",
        "hovermode": "x unified",
        "xaxis": {"type": "date", "anchor": "y2", "showgrid": False, "range": [edges_ms[0], edges_ms[-1]]},
        "yaxis": {"domain": [0.12, 1], "title": {"text": title}, "rangemode": "tozero", "fixedrange": True},
        "yaxis2": {"domain": [0, 0.08], "range": [0, 1], "visible": False, "fixedrange": True},
    }
    return {"data": data, "layout": layout}


def track_chart(minutes: Minutes) -> Figure | None:
    """On a plain grid of degrees, scaled so that a mile is as long east as north."""
    points = minute_series.track(minutes, MAX_DOTS)
    if not len(points):
        return None
    lat, lon = points["lat_deg"].astype(float), np.unwrap(points["lon_deg"].astype(float), period=360)
    burn = points[minute_series.burn_channel(minutes)].astype(float).round()
    lat, lon = lat.round(5), lon.round(5)
    breaks = np.flatnonzero(np.diff(points["time_s"].astype(np.int64)) > 120) + 1
    path = {"x": np.insert(lon, breaks, np.nan), "y": np.insert(lat, breaks, np.nan), "line": _line("berth", 1.2)}
    order = np.argsort(np.nan_to_num(burn))  # the heaviest burn on top
    marker: dict[str, Any] = {"size": 7 if len(points) < 600 else 5, "color": "var(--quiet)"}
    if not np.isnan(burn).all():
        bar = {"title": {"text": "kg/h"}, "thickness": 10, "outlinewidth": 0}
        marker |= {
            "color": burn[order],
            "colorscale": BURN_COLOURS,
            "cmin": 0,
            "cmax": max(float(np.nanmax(burn)), 1),
            "colorbar": bar,
        }
    dots = {"x": lon[order], "y": lat[order], "marker": marker}
    dots["hovertemplate"] = "%{y:.4f}, %{x:.4f}<br>%{marker.color:,.0f} kg/h<extra></extra>"
    degrees = {"ticksuffix": "°", "zeroline": False, "nticks": 6}
    stretch = 1 / max(math.cos(math.radians(float(np.median(lat)))), 0.05)
    return {
        "data": [{"mode": "lines", "hoverinfo": "skip", **path}, {"mode": "markers", **dots}],
        "layout": {
            "showlegend": False,
            "margin": {"t": 10},
            "xaxis": degrees,
            "yaxis": {**degrees, "scaleanchor": "x", "scaleratio": stretch},
        },
    }


def per_mile_chart(minutes: Minutes) -> Figure | None:
    speed_kn, kg_nm = minute_series.per_mile(minutes)
    if not len(speed_kn):
        return None
    bands = minute_series.per_mile_by_speed(speed_kn, kg_nm)
    is_sound = bands["minutes"] >= 3
    dots = {
        "name": "A minute",
        "mode": "markers",
        "x": minute_series.thinned(speed_kn, MAX_DOTS // 2).round(2),
        "y": minute_series.thinned(kg_nm, MAX_DOTS // 2).round(2),
        "marker": {"color": "var(--accent)", "opacity": 0.35, "size": 6},
    }
    means = {
        "name": "Mean at that speed",
        "mode": "lines+markers",
        "x": bands["sog_kn"][is_sound],
        "y": bands["fuel_kg_nm"][is_sound].round(2),
        "line": _line("second", 2),
    }
    hover = {"hovertemplate": "%{y:.1f} kg a mile at %{x:.1f} kn<extra></extra>"}
    axes = {"xaxis": {"title": {"text": "Speed over ground, kn"}}}
    return {
        "data": [dots | hover, means | hover],
        "layout": axes | {"yaxis": {"title": {"text": "kg a mile"}, "rangemode": "tozero"}},
    }


def days_chart(days: Sequence[str], kg_by_kind: Mapping[str, Floats]) -> Figure:
    data = [
        {
            "type": "bar",
            "name": kind.capitalize(),
            "x": days,
            "y": kg.round(1),
            "marker": {"color": f"var(--{kind})", "line": {"width": 0}},
            "hovertemplate": "%{y:,.1f} kg",
        }
        for kind, kg in kg_by_kind.items()
    ]
    dates = {"type": "date", "showgrid": False, "tickformat": "%e %b"} | (
        {"dtick": 86_400_000} if len(days) < 9 else {}
    )
    layout = {"barmode": "relative", "hovermode": "x unified", "height": 260, "xaxis": dates}
    return {"data": data, "layout": layout | {"yaxis": {"title": {"text": "kg"}}}}


def _line(colour: str, width: float) -> dict[str, object]:
    return {"color": f"var(--{colour})", "width": width}


def _wall_clock_ms(times_s: Iterable[int], zone: tzinfo) -> list[int]:
    """Plotly knows no zones, and shows a number of milliseconds as UTC."""
    offsets = ((time_s, datetime.fromtimestamp(time_s, zone).utcoffset()) for time_s in times_s)
    return [1000 * (time_s + int(offset.total_seconds() if offset else 0)) for time_s, offset in offsets]
