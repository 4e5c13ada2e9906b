"""Settling the fuel that release 0.1.0 stored or deleted, before an upgrade or while one was rolled back."""

from sqlalchemy import Connection, and_, exists, select, text

from edge.shore import schema
from edge.shore.bulk import delete_rows
from edge.shore.held import is_misdated, latest_true_s
from edge.shore.spans import read_rows, span_of
from edge.shore.tables import PAGE_ROWS, TABLES, Tables
from edge.shore.timeline.stored import BRIEF_COLUMNS, IS_GONE, StoredTimeline, key_of

_FUEL = schema.fuel.c
_IS_UNSETTLED = text(schema.IS_UNSETTLED)


def unsettled_vessels(connection: Connection) -> list[str]:
    added, deleted = select(_FUEL.vessel).where(_IS_UNSETTLED), select(schema.fuel_stand_ins.c.vessel).where(IS_GONE)
    return sorted(connection.scalars(added.union(deleted)))


def settle_some(tables: Tables, vessel: str, from_s: int) -> int | None:
    """Treat a page of rows as if they arrived now. Returns the time to go on from, until all are done."""
    connection, latest_s = tables.connection, latest_true_s(tables.now_s)
    is_unsettled = and_(_FUEL.vessel == vessel, _IS_UNSETTLED, _FUEL.start_s >= from_s)
    in_order = select(_FUEL.start_s).where(is_unsettled).order_by(_FUEL.start_s)
    last_s = connection.scalar(in_order.offset(PAGE_ROWS).limit(1))
    in_page = is_unsettled if last_s is None else is_unsettled & (_FUEL.start_s <= last_s)
    rows = read_rows(connection, select(*(_FUEL[name] for name in BRIEF_COLUMNS)).where(in_page))
    timeline = StoredTimeline(connection, vessel)
    believed = [row for row in rows if not is_misdated(row, latest_s)]
    # Nearly all just follow one another, and need only be marked.
    plain, _ = timeline.sort_out(believed)
    if len(plain) < len(rows):
        plain_ids = set(map(id, plain))
        keys = {key_of(row) for row in rows if id(row) not in plain_ids}
        others = [row for row in read_rows(connection, select(schema.fuel).where(in_page)) if key_of(row) in keys]
        delete_rows(connection, schema.fuel, others)
        tables.note(vessel, map(span_of, others))
    else:
        others = []
    connection.execute(schema.fuel.update().where(in_page).values(derived=""))
    # Release 0.1.0 deletes a derived interval when a record comes for any part of it.
    starts = {(row["engine"], row["start_s"]) for row in plain}
    timeline.resettle(row for row in plain if (row["engine"], row["end_s"]) not in starts)
    if last_s is None:
        timeline.note_deleted()
    tables.note_timeline(timeline, plain)
    if len(believed) < len(rows):
        _refuse_other_records(tables, vessel, latest_s)
    tables.receive({schema.fuel: others})
    return None if last_s is None else last_s + 1


def _refuse_other_records(tables: Tables, vessel: str, latest_s: int) -> None:
    connection = tables.connection
    for table in TABLES:
        c = table.c
        for time in (c[name] for name in ("time_s", "start_s", "end_s") if name in c and table is not schema.fuel):
            while rows := read_rows(
                connection, select(table).where(c.vessel == vessel, time > latest_s).limit(PAGE_ROWS)
            ):
                delete_rows(connection, table, rows)
                if table is not schema.seconds:
                    tables.note(vessel, map(span_of, rows))
                if table is schema.vessel_records and not connection.scalar(select(exists().where(c.vessel == vessel))):
                    tables.receive({table: rows})  # which keeps a copy, to say what she is
                else:
                    tables.held.hold(table, rows)
