"""The fleet view's data as JSON, CSV and Prometheus metrics."""

import io
from collections.abc import Callable, Mapping
from math import isnan
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from edge.displays.fleet.glance import Glance
from edge.errors import UserError
from edge.formats.prometheus import Metrics
from edge.formats.seconds_csv import SecondsCsv
from edge.formats.totals_csv import interval_row, write_csv
from edge.history import minutes
from edge.history.coverage import KINDS
from edge.history.period import Period, parse_period
from edge.history.sources import Source
from edge.history.vessel import History
from edge.records.times import iso_time, local_day_s
from edge.records.types import Alert, Seconds
from edge.shore.store import Store

Row = dict[str, Any]
DOWNLOADS = ("days", "trips", "burn", "alerts", "fuel", "samples")
# These have a row for each record, so they are kept short. `edge export` writes any amount.
MAX_SPAN_S = {"fuel": 25 * 3600, "samples": 4 * 3600}
MAX_TRIPS = 1000  # in one JSON answer
MAX_TRACK_POINTS = 5000
_ENGINE_FIGURES = (
    *("fuel_kg", "fuel_low_kg", "fuel_high_kg", *(f"{kind}_kg" for kind in KINDS), "fuel_l", "co2_kg"),
    *("coverage_pct", "missing_s", "pending_s", "doubt_s", "causes"),
)


def latest_s(source: Source, now_s: int) -> int:
    return source.recorded()[1] - 1 if source.recorded()[1] else now_s


def asked_period(query: Mapping[str, str], source: Source, now_s: int) -> Period:
    """By default, the last day that has records."""
    if unknown := query.keys() - {"from", "to"}:
        raise UserError(f"There is no parameter {min(unknown)[:40]!r}. Choose the period with from and to.")
    if not query:
        return Period(*local_day_s(latest_s(source, now_s), source.zone))
    if len(query) == 1:
        raise UserError("Give both from and to, such as ?from=2026-03-01&to=2026-03-31.")
    return parse_period(query["from"], query["to"], source.zone)


def vessel_state(glance: Glance) -> Row:
    contact = glance.contact
    return {
        "vessel": contact.vessel,
        "state": glance.state,
        "activity": glance.activity,
        "last_contact": contact.last_contact_s and iso_time(contact.last_contact_s),
        "backlog_records": glance.backlog,
        "link_month_bytes": glance.link_bytes,
        "failed_meters": contact.status.failed_meters if contact.status else [],
        "today": glance.today.row,
        "open_alerts": list(map(_alert, glance.open_alerts)),
    }


def envelope(history: History) -> Row:
    """What every answer about a period starts with."""
    return {
        "vessel": history.source.vessel_id,
        "timezone": history.source.zone.key,
        "from": iso_time(history.period.start_s),
        "to": iso_time(history.period.end_s),
        "provisional": bool(history.provisional),
        "provisional_because": history.provisional,
    }


def summary(history: History) -> Row:
    def figures(engine: str) -> Row:
        row = history.whole.of_engine(engine).row
        hours = {key: row[f"{engine}_{key}"] for key in ("running_h", "unseen_h")}
        return {key: row[key] for key in _ENGINE_FIGURES} | hours

    excess_pct = minutes.above_expected_pct(history.minutes)
    return {
        "totals": history.whole.row,
        "engines": {name: figures(name) for name in history.basis.table.engines},
        "above_expected_pct": excess_pct and round(excess_pct, 2),
    }


def days(history: History) -> list[Row]:
    table = history.basis.table
    return [table.day_row(day.totals, day.spans[0]) | {"coverage_pct": day.coverage_pct} for day in history.days]


def trips(history: History, span: tuple[int, int] | None = None) -> list[Row]:
    return [
        history.basis.table.trip_row(trip, account.totals, account.spans[0]) | {"coverage_pct": account.coverage_pct}
        for trip, account in history.trips(span or history.period)
    ]


def latest_trips(history: History) -> Row:
    span = history.source.latest_trips(history.period, MAX_TRIPS)
    return {"trips": trips(history, span), "more_before": None if span == history.period else iso_time(span[0])}


def burn(history: History) -> list[Row]:
    if not len(history.minutes):
        return []
    edges_s = history.edges_s()
    series = {name: values.round(1) for name, values in minutes.series(history.minutes, edges_s).items()}
    series["measured_channel"] = np.full(len(edges_s) - 1, minutes.burn_channel(history.minutes))
    times = np.array(list(map(iso_time, edges_s.tolist())))
    return _rows({"start": times[:-1], "end": times[1:], **series})


def track(history: History) -> list[Row]:
    points = minutes.track(history.minutes, MAX_TRACK_POINTS)
    decimals = {"lat_deg": 5, "lon_deg": 5, "sog_kn": 2, "fuel_kg_h": 1, "propulsion_fuel_kg_h": 1}
    columns = {name: points[name].astype(float).round(places) for name, places in decimals.items()}
    return _rows({"time": np.array(list(map(iso_time, points["time_s"].tolist()))), **columns})


def per_mile(history: History) -> list[Row]:
    bands = minutes.per_mile_by_speed(*minutes.per_mile(history.minutes))
    return _rows({name: values.round(2) for name, values in bands.items()})


def alerts(history: History) -> list[Row]:
    return list(map(_alert, history.alerts))


def fuel(history: History) -> list[Row]:
    _check_span(history, "fuel")
    return list(map(interval_row, history.source.intervals(*history.period)))


TABLES: dict[str, Callable[[History], list[Row]]] = {
    "days": days,
    "trips": trips,
    "burn": burn,
    "track": track,
    "per-mile": per_mile,
    "alerts": alerts,
    "fuel": fuel,
}


def csv_text(rows: list[Row]) -> str:
    text = io.StringIO()
    if rows:
        write_csv(text, dict.fromkeys(name for row in rows for name in row), rows)
    return text.getvalue()


def samples_csv(store: Store, history: History) -> bytes:
    _check_span(history, "samples")
    with TemporaryDirectory() as folder:
        with SecondsCsv(path := Path(folder, "samples.csv")) as samples:
            for record in store.records(history.source.vessel_id, *history.period, [Seconds]):
                if isinstance(record, Seconds):
                    samples.add(record.time_s, record.values)
        return path.read_bytes()


def fleet_metrics(glances: list[Glance], counters: Mapping[str, int]) -> Metrics:
    out = Metrics()
    for name, count in counters.items():
        out.add(f"shore_{name}_total", count)
    for glance in glances:
        vessel, today = glance.contact.vessel, glance.today.row
        out.add("vessel_state", 1, vessel=vessel, state=glance.state)
        out.add("vessel_last_contact_timestamp_seconds", glance.contact.last_contact_s, vessel=vessel)
        out.add("vessel_backlog_records", glance.backlog, vessel=vessel)
        out.add("vessel_link_month_bytes", glance.link_bytes, vessel=vessel)
        out.add("vessel_open_alerts", len(glance.open_alerts), vessel=vessel)
        for kind in KINDS:
            out.add("vessel_fuel_today_kg", today[f"{kind}_kg"], vessel=vessel, kind=kind)
        if glance.today.totals.sum("settled_s"):
            out.add("vessel_fuel_today_low_kg", glance.today.range_so_far.low_kg, vessel=vessel)
            out.add("vessel_fuel_today_high_kg", glance.today.range_so_far.high_kg, vessel=vessel)
            out.add("vessel_fuel_today_doubt_seconds", today["doubt_s"], vessel=vessel)
        out.add("vessel_co2_today_kg", today["co2_kg"], vessel=vessel)
        out.add("vessel_coverage_today_percent", today["coverage_pct"], vessel=vessel)
    return out


def _alert(alert: Alert) -> Row:
    times = {"start": iso_time(alert.start_s), "end": alert.end_s and iso_time(alert.end_s)}
    return {"kind": alert.kind, "subject": alert.subject, **times, "message": alert.message}


def _rows(columns: Mapping[str, Any]) -> list[Row]:
    """NaN becomes None."""
    lists = [
        [None if isinstance(value, float) and isnan(value) else value for value in column.tolist()]
        for column in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _check_span(history: History, name: str) -> None:
    if history.period.end_s - history.period.start_s > MAX_SPAN_S[name]:
        raise UserError(f"The limit for {name} is {MAX_SPAN_S[name] // 3600} hours. `edge export` writes any amount.")
