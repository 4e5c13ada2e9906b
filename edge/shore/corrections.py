"""The office's removal of live records that are on a false date, and their return. Each leaves a trace."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, func, select

from edge.history.caveats import Correction, Misdated
from edge.history.period import Span
from edge.shore import schema
from edge.shore.bulk import delete_rows
from edge.shore.record_rows import Row
from edge.shore.spans import read_rows, span_of
from edge.shore.tables import PAGE_ROWS, Tables
from edge.shore.timeline.stored import StoredTimeline

Action = Literal["removed", "reinstated"]
_HELD = schema.held_records.c
# Vessel records stay. They hold no figures, a gateway does not repeat them, and shore restates them from her fuel.
_REMOVABLE = (schema.fuel, schema.overlapped_fuel, schema.minutes, schema.trips, schema.alerts, schema.seconds)


def correct(tables: Tables, vessel: str, action: Action, span: Span, author: str, reason: str) -> Correction | None:
    """Of the records that start or end in the span. None if there are none."""
    c, counts = schema.corrections.c, Counter[str]()
    number = 1 + (tables.connection.scalar(select(func.max(c.number)).where(c.vessel == vessel)) or 0)
    (first_s, last_s), fuel_kg = span, 0.0
    pages = (
        _remove(tables, vessel, span, number) if action == "removed" else tables.release(vessel, _lies_in(_HELD, span))
    )
    for table, rows in pages:
        counts[str(table.name)] += len(rows)
        fuel_kg += sum(row.get("fuel_kg", 0) for row in rows)
        starts_s, ends_s = zip(*map(span_of, rows), strict=True)
        first_s, last_s = min(first_s, *starts_s), max(last_s, *ends_s)
    if not counts:
        return None
    trace = Correction(
        number, action, tables.now_s, author, reason, *span, first_s, last_s, dict(counts), round(fuel_kg, 3)
    )
    tables.connection.execute(schema.corrections.insert().values(vessel=vessel, **msgspec.structs.asdict(trace)))
    return trace


def corrections_in(connection: Connection, vessel: str, span: Span) -> list[Correction]:
    c = schema.corrections.c
    query = select(schema.corrections).where(c.vessel == vessel, c.first_s < span[1], c.last_s > span[0])
    return msgspec.convert(read_rows(connection, query.order_by(c.number)), list[Correction])


def misdated_in(connection: Connection, vessel: str, span: Span) -> Misdated | None:
    """Those that start in the span, or came in it, which is the best guess at their true time."""
    query = select(func.count(), func.min(_HELD.start_s), func.max(_HELD.end_s))
    is_near = _HELD.start_s.between(span[0], span[1] - 1) | _HELD.held_s.between(span[0], span[1] - 1)
    count, first_s, last_s = connection.execute(
        query.where(_HELD.vessel == vessel, _HELD.correction.is_(None), is_near)
    ).one()
    return Misdated(count, first_s, last_s) if count else None


def _remove(tables: Tables, vessel: str, span: Span, number: int) -> Iterator[tuple[Table, list[Row]]]:
    connection, timeline, gone = tables.connection, StoredTimeline(tables.connection, vessel), list[Row]()
    # What shore had refused is in no table. It only stops waiting for the office.
    refused = _HELD.vessel == vessel, _HELD.correction.is_(None), ~_HELD.replay, _lies_in(_HELD, span)
    for table in (*schema.RECORD_TABLES.values(), schema.seconds):
        is_own = (*refused, _HELD.home == table.name)
        for page in _pages(connection, schema.held_records, is_own):
            yield table, [msgspec.json.decode(one["fields"]) for one in page]
            keys = (
                _HELD.start_s.between(page[0]["start_s"], page[-1]["start_s"]),
                _HELD.digest.in_(one["digest"] for one in page),
            )
            connection.execute(schema.held_records.update().where(*is_own, *keys).values(correction=number))
    for table in _REMOVABLE:
        home = schema.fuel if table is schema.overlapped_fuel else table
        as_they_came = [table.c.vessel == vessel, ~table.c.replay, _lies_in(table.c, span)]
        if table is schema.fuel:
            as_they_came.append(func.coalesce(table.c.derived, "") == "")
        for page in _pages(connection, table, as_they_came):
            delete_rows(connection, table, page)
            if table is not schema.seconds:
                tables.note(vessel, map(span_of, page))
            if home is schema.fuel:
                gone += ({name: row[name] for name in ("engine", "engines_id", "start_s", "end_s")} for row in page)
            rows = [row | {"end_s": None} if row.get("ended_ashore") else row for row in page]
            tables.held.hold(home, rows, number)
            yield home, rows
    timeline.resettle(gone)
    tables.note_timeline(timeline)


def _pages(connection: Connection, table: Table, conditions: Iterable[ColumnElement[bool]]) -> Iterator[list[Row]]:
    """In rising time. The caller must make each page stop meeting the conditions."""
    start, from_s = _start_in(table.c), 0
    query = select(table).where(*conditions).order_by(start).limit(PAGE_ROWS)
    while page := read_rows(connection, query.where(start >= from_s)):
        yield page
        from_s = span_of(page[-1])[0]


def _lies_in(columns: Any, span: Span) -> ColumnElement[bool]:
    """One end is enough, because the interval that leads up to a false date starts on a true one."""
    starts_in = _start_in(columns).between(span[0], span[1] - 1)
    if "end_s" not in columns:
        return starts_in
    ends_in: ColumnElement[bool] = columns.end_s.between(span[0] + 1, span[1])
    if "ended_ashore" in columns:
        ends_in &= columns.ended_ashore.is_(None)
    return starts_in | ends_in


def _start_in(columns: Any) -> ColumnElement[int]:
    start: ColumnElement[int] = columns["start_s" if "start_s" in columns else "time_s"]
    return start
