"""A vessel's period as the sections of a page. A report and the fleet view show the same ones."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edge.displays import charts
from edge.formats.wording import UNKNOWN, alert_title, duration, number
from edge.history.coverage import KINDS, CoveredTotals
from edge.history.minutes import above_expected_pct
from edge.history.period import Span, local_date, time_text
from edge.history.vessel import History
from edge.records.channels import ACTIVITIES
from edge.records.totals import Totals
from edge.web.page import Badge, Block, Fact, Hyperlink, Notice, Section, Table

FUEL_HEADER = ["Fuel, kg", "Measured", "Recovered", "Reported", "Estimated", "Coverage"]
CO2_HEADER = "CO₂, kg"
PARTS_EXPLAINED = (
    "Measured: read from the meters as it was burnt. Recovered: counted by the meters' totalisers during a gap, so "
    "its amount is known and its timing is not. Estimated: from the model, while a meter was out. Coverage: the "
    "share of the time that is measured or recovered. Fuel burnt in missing time is in no total."
)

# Gives the address of a span's own page, where there are such pages.
LinkTo = Callable[[Span], str] | None


def fuel_cells(account: CoveredTotals) -> list[str]:
    """Every total goes with its parts and its coverage."""
    row = account.row
    return [*(number(row[f"{part}_kg"], 1) for part in ("fuel", *KINDS)), percent(row["coverage_pct"])]


def parts_text(totals: Totals) -> str:
    return ", ".join(
        f"{kg:z,.0f}\N{NO-BREAK SPACE}{kind}" for kind in KINDS if abs(kg := totals.sum(f"{kind}_kg")) >= 0.5
    )


def percent(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1f}%"


def hours(seconds: float) -> str:
    return number(seconds / 3600, 2)


def headline(history: History) -> Section:
    row, totals = history.whole.row, history.whole.totals
    notices = [Notice(" ".join(["Provisional.", *history.provisional]))] if history.provisional else []
    if history.unverified_minutes:
        span = duration(60 * history.unverified_minutes)
        notices.append(Notice(f"The records of {span} are dated by the gateway's own clock, unconfirmed.", "quiet"))
    excess_pct = above_expected_pct(history.minutes)
    per_mile = row["fuel_kg_per_nm"]
    first_s, start_s = history.source.recorded()[0], history.period.start_s
    begins = f"; records begin {time_text(first_s, history.source.zone, start_s)}" if first_s > start_s else ""
    facts = [
        Fact("Fuel", number(row["fuel_kg"], 0), "kg", parts_text(totals)),
        Fact("Coverage", number(row["coverage_pct"], 1), "%", f"of the time is metered{begins}"),
        Fact("Volume", number(row["fuel_l"], 0), "L", "at 15 °C"),
        Fact("CO₂", number(row["co2_kg"], 0), "kg"),
        Fact(
            "Against expected", None if excess_pct is None else f"{excess_pct:+z.1f}", "%", "propulsion, by the model"
        ),
        Fact("Distance", number(totals.distance_nm, 1), "nm", f"{per_mile:.1f} kg/nm in transit" if per_mile else ""),
    ]
    return Section("", [*notices, *facts])


def chart_sections(history: History) -> Iterator[Section]:
    if not len(history.minutes):
        return
    edges_s = history.edges_s()
    step = {60: "minute", 900: "quarter of an hour", 3600: "hour"}.get(edges_s[1] - edges_s[0], "day")
    chart = charts.burn_chart(history.minutes, edges_s, history.source.zone)
    yield Section(f"Measured against expected, each {step}", [chart])
    track, per_mile = charts.track_chart(history.minutes), charts.per_mile_chart(history.minutes)
    yield Section("Track, coloured by burn", [track or "No position was recorded."], half=True)
    yield Section("Fuel per mile in transit", [per_mile or "No whole minute of transit was metered."], half=True)


def engines_section(history: History) -> Section:
    def cells(account: CoveredTotals) -> list[str]:
        row, gaps = account.row, ("missing_s", "pending_s")
        times = [duration(row[name]) if row[name] else "0" for name in gaps]
        return [*fuel_cells(account), *times, number(row["fuel_l"], 0), number(row["co2_kg"], 0)]

    whole = history.whole
    if not history.basis.table.engines:
        return Section("Engines", ["This vessel has no flowmeters in its config, so there is no fuel account."])
    rows = [
        [name, *cells(whole.of_engine(name)), hours(whole.totals.engine(name).running_s)]
        for name in history.basis.table.engines
    ]
    header = ["Engine", *FUEL_HEADER, "Missing", "Pending", "Litres", CO2_HEADER, "Running, h"]
    blocks: list[Block] = [Table(header, rows, ["All", *cells(whole), ""]), PARTS_EXPLAINED]
    for name, engine in whole.totals.engines.items():
        if engine.disputed_s:
            blocks.append(Notice(f"{name}: totalisers and flow disagree for {duration(engine.disputed_s)}."))
        if engine.suspect_s:
            blocks.append(Notice(f"{name}: a meter warned, as it does of air, for {duration(engine.suspect_s)}."))
    return Section("Engines", blocks)


def activity_section(history: History) -> Section:
    activity_s, activity_kg = history.whole.totals.activity_s, history.whole.totals.activity_kg
    has_fuel = history.whole.row["fuel_kg"] is not None
    rows = [
        [name.capitalize(), hours(activity_s[name]), number(activity_kg.get(name) if has_fuel else None, 1)]
        for name in ACTIVITIES
        if activity_s.get(name)
    ]
    if abs(unplaced_kg := activity_kg.get("unknown", 0.0)) >= 0.05:
        rows.append(["Activity unknown", UNKNOWN, number(unplaced_kg, 1)])
    return Section("Activities", [Table(["Activity", "Hours", "Fuel, kg"], rows)], half=True)


def alerts_section(history: History, limit: int) -> Section:
    zone, alerts = history.source.zone, history.alerts
    rows = [
        [
            time_text(alert.start_s, zone),
            Badge("open", "warn") if alert.end_s is None else duration(alert.end_s - alert.start_s),
            alert.message or alert_title(alert),
        ]
        for alert in alerts[-limit:]
    ]
    blocks: list[Block] = [Table(["Start", "Lasted", "What"], rows) if rows else "None."]
    if len(alerts) > limit:
        blocks.append(f"The latest {limit} of {len(alerts):,}.")
    return Section("Alerts", blocks, half=True)


def days_sections(history: History, link_to: LinkTo = None) -> Iterator[Section]:
    def cells(account: CoveredTotals) -> list[str]:
        under_way_s = sum(account.totals.activity_s.get(name, 0) for name in ("transit", "assist"))
        row = account.row
        return [*fuel_cells(account), number(row["co2_kg"], 0), number(row["distance_nm"], 1), hours(under_way_s)]

    days = history.days
    if len(days) < 2:
        return
    dates = [str(local_date(day.spans[0][0], history.source.zone)) for day in days]
    kg_by_kind = {kind: np.array([day.row[f"{kind}_kg"] for day in days], float) for kind in KINDS}
    rows = [[_linked(date, day.spans[0], link_to), *cells(day)] for date, day in zip(dates, days, strict=True)]
    header = ["Day", *FUEL_HEADER, CO2_HEADER, "Miles", "Working, h"]
    yield Section("Days", [charts.days_chart(dates, kg_by_kind), Table(header, rows, ["All", *cells(history.whole)])])


def trips_section(history: History, limit: int, link_to: LinkTo = None) -> Section:
    zone, span = history.source.zone, history.source.latest_trips(history.period, limit)
    trips = history.trips(span)
    rows: list[Sequence[object]] = [
        [
            _linked(time_text(trip.start_s, zone), account.spans[0], link_to),
            Badge("open") if trip.end_s is None else time_text(trip.end_s, zone, trip.start_s),
            *fuel_cells(account),
            number(account.row["co2_kg"], 0),
            number(account.row["distance_nm"] if trip.end_s is None else trip.distance_nm, 1),
            number(account.row["fuel_kg_per_nm"], 1),
        ]
        for trip, account in trips
    ]
    if not rows:
        return Section("Trips", ["None."])
    notes = [] if span == history.period else [f"The latest {limit}; trips.csv has them all."]
    if any(account.seconds_in() > account.seconds_in(*history.period) for _, account in trips):
        notes.append("A trip that runs past an end of the period is shown whole.")
    advised = [(t.transit_kg, t.economical_kg, t.economical_extra_s or 0) for t, _ in trips if t.transit_kg]
    sailed_kg, economical_kg, extra_s = np.nansum(np.array([(0, 0, 0), *advised], float), axis=0)
    if economical_kg and sailed_kg - economical_kg >= 0.5:
        notes.append(
            f"By the vessel's models, these transits at the economical speed would have burnt "
            f"{sailed_kg - economical_kg:,.0f} kg less and taken {duration(abs(extra_s))} "
            f"{'longer' if extra_s >= 0 else 'less'}."
        )
    header = ["Start", "End", *FUEL_HEADER, CO2_HEADER, "Miles", "kg/nm in transit"]
    return Section("Trips", [Table(header, rows), *filter(None, [" ".join(notes)])])


def _linked(text: str, span: Span, link_to: LinkTo) -> str | Hyperlink:
    return Hyperlink(text, link_to(span)) if link_to and span[1] > span[0] else text
