"""The account as tables: every interval, every trip, every local day, and the summary."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, TextIO
from zoneinfo import ZoneInfo

from edge.records.channels import ACTIVITIES
from edge.records.doubt import cause_of
from edge.records.roster import Roster
from edge.records.times import iso_time
from edge.records.totals import Totals, is_assist_known, local_days, share_out, span_of
from edge.records.types import TRIP_MARKS, Alert, Fuel, Minute, Summary, Trip, Vessel

Row = dict[str, Any]
_AMOUNTS = ("fuel_kg", "measured_kg", "recovered_kg", "estimated_kg", "fuel_l", "co2_kg", "reported_kg")
# A period's ends cut through minutes, so its rows are not counted more finely than this.
_LEAST_GAP_S = 60
_amounts_of = attrgetter("total_kg", *_AMOUNTS[1:])


def spreadsheet_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


_CELL_TEXT: dict[type, Callable[[Any], object]] = {str: spreadsheet_text, bool: lambda is_so: "yes" if is_so else "no"}


def write_csv(file: TextIO, header: Iterable[str], rows: Iterable[Row]) -> None:
    writer, names = csv.writer(file, lineterminator="\n"), list(header)
    writer.writerow(map(spreadsheet_text, names))
    for row in rows:
        writer.writerow(
            [_CELL_TEXT[type(cell)](cell) if type(cell) in _CELL_TEXT else cell for cell in map(row.get, names)]
        )


class TotalsTable:
    """The columns that days, trips and jobs have in common. Time in `watched_s` that no interval covers is pending.

    A column that is added goes last, so that those of the first release keep their places.
    """

    def __init__(
        self, vessel: Vessel | None, engines: Iterable[str], watched_s: tuple[int, int], roster: Roster
    ) -> None:
        self.zone = ZoneInfo(vessel.timezone if vessel else "UTC")
        self.engines = list(dict.fromkeys([*(vessel.engines if vessel else ()), *engines]))
        self.displacement_t = vessel.displacement_t if vessel else None
        self.roster = roster
        self._watched_s = watched_s
        self._is_tug = bool(vessel and vessel.vessel_type == "tug")
        self._generators = {name for name, role in vessel.engines.items() if role == "auxiliary"} if vessel else set()

    @property
    def day_columns(self) -> list[str]:
        return list(self.day_row(Totals(), (0, 0)))

    @property
    def trip_columns(self) -> list[str]:
        return list(self.trip_row(Trip(0, 0), Totals(), (0, 0)))

    def of_engine(self, name: str) -> "TotalsTable":
        return TotalsTable(None, [name], self._watched_s, self.roster)

    def figures(self, totals: Totals, spans_s: Sequence[tuple[int, int]], own: Row | None = None) -> Row:
        """The range answers for all of the spans. `own` has figures that are known better than the totals know them."""
        watched_spans_s, own = self._watched(spans_s), own or {}
        watched_s = sum(end_s - start_s for start_s, end_s in watched_spans_s)
        settled_s = {name: totals.engine(name).settled_s for name in [*self.engines, *totals.engines]}
        pending_s, hidden_s = (
            self.roster.uncovered_s(settled_s, watched_spans_s),
            self.assist_unknown_s(totals, spans_s),
        )
        row = _figures(totals, self.engines, pending_s, hidden_s, self.displacement_t)
        if not settled_s:  # with no engine in the config, all her fuel is unknown
            row["missing_s"] = watched_s
        reported_kg = row.pop("reported_kg")
        low_kg, high_kg = totals.fuel_range(list(settled_s), not self.roster.uncovered_s(settled_s, spans_s))
        return (
            row
            | {name: own[name] for name in _ADVICE if name in own}
            | {"fuel_low_kg": low_kg, "fuel_high_kg": high_kg, "reported_kg": reported_kg}
            | {"doubt_s": round(totals.sum("doubt_s")), "causes": " | ".join(totals.causes())}
            | {f"{name}_unseen_h": _in_hours(totals.unseen_s(name, watched_s)) for name in self.engines}
            | {"assist_unknown_h": _in_hours(hidden_s)}
            | own
        )

    def assist_unknown_s(self, totals: Totals, spans_s: Sequence[tuple[int, int]]) -> float:
        """The time that may hide an assist. A tug's gaps count, as far as her main engines burnt fuel in them."""
        watched_spans_s = self._watched(spans_s)
        gaps_s = sum(end_s - start_s for start_s, end_s in watched_spans_s) - totals.rows_s
        if not self._is_tug or gaps_s < _LEAST_GAP_S:
            return totals.assist_unknown_s
        if mains := {name: totals.engine(name) for name in self.engines if name not in self._generators}:
            pending_s = self.roster.uncovered_s({name: main.settled_s for name, main in mains.items()}, watched_spans_s)
            gaps_s = min(gaps_s, pending_s + sum(main.unseen_work_s for main in mains.values()))
        return totals.assist_unknown_s + (gaps_s if gaps_s >= _LEAST_GAP_S else 0)

    def day_row(self, totals: Totals, span_s: tuple[int, int]) -> Row:
        """The first and the last day of the records are of their recorded part."""
        figures = self.figures(totals, self._watched([span_s]))
        return {"day": datetime.fromtimestamp(span_s[0], self.zone).date().isoformat(), **figures}

    def trip_row(self, trip: Trip, totals: Totals, span_s: tuple[int, int]) -> Row:
        times = {"start": iso_time(trip.start_s), "end": trip.end_s and iso_time(trip.end_s)}
        marks = {name: getattr(trip, name) for name in TRIP_MARKS}
        row = times | self.figures(totals, [span_s], _own_figures(trip)) | marks
        return row | {"fuel_high_kg": None} if trip.is_cut_short else row

    def _watched(self, spans_s: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        first_s, last_s = self._watched_s
        clipped = ((max(start_s, first_s), min(end_s, last_s)) for start_s, end_s in spans_s)
        return [(start_s, end_s) for start_s, end_s in clipped if start_s < end_s]


def trip_spans(trips: list[Trip], now_s: int) -> list[tuple[int, int]]:
    """For trips in order of their start. One that has no end yet runs up to the next, or to now."""
    limits_s = [trip.start_s for trip in trips[1:]] + [now_s]
    return [
        (trip.start_s, max(trip.start_s, min(trip.end_s or limit_s, limit_s)))
        for trip, limit_s in zip(trips, limits_s, strict=False)
    ]


def write_totals(records: Callable[[], Iterator[Summary]], folder: Path) -> Row:
    """Write fuel.csv, trips.csv and days.csv, and return the summary. `records` is read several times over."""

    def save(name: str, header: Iterable[str], rows: Iterable[Row]) -> None:
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            write_csv(file, header, rows)

    seen = Survey(records())
    roster = Roster(seen.vessels)
    table = TotalsTable(seen.vessel, [*seen.whole.engines, *roster.engines], (seen.start_s, seen.end_s), roster)
    intervals = (interval_row(record) for record in records() if isinstance(record, Fuel))
    save("fuel.csv", interval_row(Fuel("", 0, 1, "missing", 0, 0, 0)), intervals)
    trips = [seen.trips[start_s] for start_s in sorted(seen.trips)]
    spans_s = trip_spans(trips, seen.end_s)
    # The stretches before, between and after the trips are counted too, so that the whole can be checked.
    edges_s = [min([seen.start_s, *seen.trips]), *chain.from_iterable(spans_s), 2**62]
    stretches = share_out(records(), list(pairwise(edges_s)))
    save("trips.csv", table.trip_columns, map(table.trip_row, trips, stretches[1::2], spans_s))
    days_s = local_days(seen.start_s, seen.end_s, table.zone)
    days = zip(share_out(records(), days_s), days_s, strict=True)
    save("days.csv", table.day_columns, (table.day_row(*day) for day in days if day[0].engines or day[0].activity_s))
    between_kg = round(sum(totals.sum("total_kg") for totals in stretches[::2]), 3)
    return _summary(seen, table) | {"between_trips_kg": between_kg}


class Survey:
    """One pass over the records: each vessel record, trip and alert, the whole period and its totals."""

    def __init__(self, records: Iterable[Summary]) -> None:
        self.vessels: list[Vessel] = []
        self.trips: dict[int, Trip] = {}
        self.alerts: dict[tuple[int, str, str], Alert] = {}
        self.whole = Totals()
        # An engine's intervals start and end on the second; minutes serve where there is no engine.
        spans_s: dict[type, tuple[int, int]] = {}
        for record in records:
            if isinstance(record, Vessel):
                self.vessels.append(record)
            elif isinstance(record, Trip):
                if record.end_s is not None or record.start_s not in self.trips:
                    self.trips[record.start_s] = record
            elif isinstance(record, Alert):
                key = record.start_s, record.kind, record.subject
                if record.end_s is not None or key not in self.alerts:
                    self.alerts[key] = record
            else:
                start_s, end_s = span_of(record)
                old_start_s, old_end_s = spans_s.get(type(record), (start_s, end_s))
                spans_s[type(record)] = min(start_s, old_start_s), max(end_s, old_end_s)
                if isinstance(record, Fuel):
                    self.whole.add_fuel(record)
                else:
                    self.whole.add_minute(record)
        self.vessel = self.vessels[-1] if self.vessels else None
        self.start_s, self.end_s = spans_s.get(Fuel) or spans_s.get(Minute) or (0, 0)
        if Minute in spans_s and spans_s[Minute][1] - self.end_s >= 60:
            self.end_s = spans_s[Minute][1]


def interval_row(fuel: Fuel) -> Row:
    is_missing = fuel.kind == "missing"
    return {
        "engine": fuel.engine,
        "start": iso_time(fuel.start_s),
        "end": iso_time(fuel.end_s),
        "kind": fuel.kind,
        "fuel_kg": None if is_missing else fuel.fuel_kg,
        "fuel_l": None if is_missing else fuel.fuel_l,
        "co2_kg": None if is_missing else fuel.co2_kg,
        "activity": fuel.activity,
        "notes": " ".join(fuel.notes),
        "totalisers_kg": " ".join(f"{meter}={total_kg}" for meter, total_kg in fuel.totalisers_kg.items()),
        "fuel_low_kg": fuel.fuel_low_kg,
        "fuel_high_kg": fuel.fuel_high_kg,
        "metered_kg": fuel.metered_kg,
        "cause": cause_of(fuel),
    }


_ADVICE = ("advice_as_sailed_kg", "advice_economical_kg", "advice_extra_s")


def _own_figures(trip: Trip) -> Row:
    """An ended trip knows these to the second, where shared minutes only come close."""
    if trip.end_s is None:
        return {}
    advice = zip(_ADVICE, (trip.transit_kg, trip.economical_kg, trip.economical_extra_s), strict=True)
    hours = _hours(trip.activity_s, trip.assist_unknown_s) | {"assist_unknown_h": _in_hours(trip.assist_unknown_s)}
    return {"distance_nm": round(trip.distance_nm, 3), **hours, **dict(advice)}


def _figures(
    totals: Totals, engines: list[str], pending_s: int, assist_unknown_s: float, displacement_t: float | None
) -> Row:
    row: Row = dict.fromkeys(_AMOUNTS)
    row["missing_s"], row["pending_s"] = round(totals.sum("missing_s")), pending_s
    known = {name: _amounts_of(each) for name, each in totals.engines.items() if each.has_figure}
    for name, amounts in zip(_AMOUNTS, zip(*known.values(), strict=True), strict=False):
        row[name] = round(sum(amounts), 3)
    for name in engines:
        engine = totals.engine(name)
        row[f"{name}_fuel_kg"] = round(known[name][0], 3) if name in known else None
        row[f"{name}_running_h"] = _in_hours(engine.running_s)
    row["distance_nm"] = round(totals.distance_nm, 3)
    row |= _hours(totals.activity_s, assist_unknown_s)
    if engines:
        row |= {f"{name}_kg": kg for name, kg in activity_kg(totals).items()}
    if not (known or totals.activity_s or totals.distance_nm):  # nothing was seen at all
        row |= dict.fromkeys(name for name in row if name not in ("missing_s", "pending_s"))
    row["fuel_kg_per_nm"] = _rounded(totals.fuel_kg_per_nm, 2)
    row["efficiency_index"] = _rounded(totals.efficiency_index(displacement_t), 1)
    return row


def activity_kg(totals: Totals) -> Row:
    """With "unknown", which has the fuel of the gaps, they add up to all the fuel."""
    amounts: Row = {name: totals.activity_kg.get(name, 0) for name in (*ACTIVITIES, "unknown")}
    if not is_assist_known(totals.activity_s, totals.assist_unknown_s):
        amounts |= {"assist": None, "unknown": amounts["unknown"] + amounts["assist"]}
    return {name: _rounded(kg, 3) for name, kg in amounts.items()}


def _activity_h(activity_s: Mapping[str, float], assist_unknown_s: float) -> Row:
    hours: Row = {name: _in_hours(activity_s.get(name, 0)) for name in ACTIVITIES}
    return hours if is_assist_known(activity_s, assist_unknown_s) else hours | {"assist": None}


def _hours(activity_s: Mapping[str, float], assist_unknown_s: float) -> Row:
    return {f"{name}_h": hours for name, hours in _activity_h(activity_s, assist_unknown_s).items()}


def _in_hours(seconds: float) -> float:
    return round(seconds / 3600, 4)


def _rounded(figure: float | None, decimals: int) -> float | None:
    return None if figure is None else round(figure, decimals)


def _summary(seen: Survey, table: TotalsTable) -> Row:
    engines, spans_s = table.engines, [(seen.start_s, seen.end_s)]
    whole, period_s = seen.whole, seen.end_s - seen.start_s
    assist_unknown_s = table.assist_unknown_s(whole, spans_s)
    each = {name: whole.engine(name) for name in engines}
    pending_s = {name: table.roster.uncovered_s({name: engine.settled_s}, spans_s) for name, engine in each.items()}
    return {
        "vessel": seen.vessel and seen.vessel.id,
        "start": iso_time(seen.start_s) if period_s else None,
        "end": iso_time(seen.end_s) if period_s else None,
        "fuel_kg": {
            name: {part: round(getattr(engine, f"{part}_kg"), 3) for part in _PARTS}
            | {name: round(getattr(engine, name)) for name in ("missing_s", "disputed_s", "suspect_s", "doubt_s")}
            | {"pending_s": pending_s[name]}
            | dict(zip(("low", "high"), whole.fuel_range([name], not pending_s[name]), strict=True))
            | {"causes": whole.causes([name])}
            for name, engine in each.items()
        },
        "fuel_l": {name: round(engine.fuel_l, 3) for name, engine in each.items()},
        "running_h": {name: _in_hours(engine.running_s) for name, engine in each.items()},
        "unseen_h": {name: _in_hours(whole.unseen_s(name, period_s)) for name in engines},
        "co2_kg": round(whole.sum("co2_kg"), 3) if engines else None,
        "distance_nm": round(whole.distance_nm, 3),
        "activity_h": _activity_h(whole.activity_s, assist_unknown_s),
        "activity_kg": activity_kg(whole),
        "assist_unknown_h": _in_hours(assist_unknown_s),
        "fuel_kg_per_nm": _rounded(whole.fuel_kg_per_nm, 2),
        "efficiency_index": _rounded(whole.efficiency_index(table.displacement_t), 1),
        "trips": len(seen.trips),
        "alerts": [
            {
                "kind": alert.kind,
                "subject": alert.subject,
                "start": iso_time(alert.start_s),
                "end": alert.end_s and iso_time(alert.end_s),
                "message": alert.message,
            }
            for _, alert in sorted(seen.alerts.items())
        ],
        "model_id": seen.vessel and seen.vessel.model_id,
        "config_id": seen.vessel and seen.vessel.config_id,
    }


_PARTS = ("total", "measured", "recovered", "reported", "estimated")
