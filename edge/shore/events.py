"""Trips and alerts in the database. Each comes open and then ended, in either order, and perhaps from two gateways."""

from bisect import bisect_left, insort
from collections import defaultdict
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, exists, func, select, text

from edge.history.period import Span
from edge.records.types import TRIP_MARKS
from edge.shore import schema
from edge.shore.bulk import delete_rows
from edge.shore.record_rows import Row
from edge.shore.spans import FUEL_LAG_S, MAX_QUERIES, Overlaps, joined, overlapping, read_rows, span_of
from edge.shore.timeline.engines import ANNOUNCED_WITHIN_S

# A trip or alert whose end never came would otherwise shut out every later replay.
_OPEN_SPAN_S = 12 * 3600
# Two gateways that see one event date its start, or its end, this close together.
_TOGETHER_S = 120
_NEIGHBOURS = 4  # on each side, among which a twin is looked for
_MAX_OPEN = 100  # of a vessel's latest open trips or alerts, that are looked at for a gateway that is gone
_start_of = itemgetter("start_s")


def write_events(connection: Connection, table: Table, vessel: str, rows: list[Row]) -> list[Span]:
    """Returns the spans of the rows that were written or removed."""
    stored: dict[Any, Row] = {}
    among = "subject" if table is schema.alerts else ""
    query, subjects = (
        overlapping(table, among=among, with_open=False),
        sorted({row.get("subject") or "" for row in rows}),
    )
    for start_s, end_s in joined(map(_searched, rows), at_most=MAX_QUERIES):
        period = {"vessel": vessel, "start_s": start_s, "end_s": end_s, "among": subjects}
        stored |= {(row["start_s"], _subject_of(row)): row for row in read_rows(connection, query, period)}
    held, arrivals = defaultdict[Any, list[Row]](list), defaultdict[Any, list[Row]](list)
    for row in stored.values():
        held[_subject_of(row)].append(row)
    for row in rows:
        arrivals[_subject_of(row)].append(row | {"ended_ashore": None})
    removed, added = list[Row](), list[Row]()
    for subject, own in arrivals.items():
        kept = _contest(held[subject], own)
        kept_ids, held_ids = set(map(id, kept)), set(map(id, held[subject]))
        removed += [row for row in held[subject] if id(row) not in kept_ids]
        added += [row for row in kept if id(row) not in held_ids]
    delete_rows(connection, table, removed)
    if added:
        connection.execute(table.insert(), added)
    return list(map(span_of, removed + added))


def end_orphans(connection: Connection, table: Table, vessel: str) -> list[Span]:
    """End what a gateway left open when it was replaced or put back, and open it again if that proves wrong.

    Returns the spans that have changed.
    """
    c, changed = table.c, []
    rows = select(*table.primary_key, c.end_s, _gone_at_s(table).label("gone_s")).where(c.vessel == vessel, ~c.replay)
    for condition in (f"{schema.IS_LONG_SPAN} AND end_s IS NULL", "ended_ashore"):
        latest = select(c.start_s + 0).where(c.vessel == vessel, text(condition)).order_by((c.start_s + 0).desc())
        if not (starts_s := connection.scalars(latest.limit(_MAX_OPEN)).all()):
            continue
        for row in read_rows(connection, rows.where(text(condition), c.start_s.in_(starts_s)).limit(_MAX_OPEN)):
            if (end_s := row.pop("gone_s")) is not None:
                end_s = max(end_s, row["start_s"])
            if end_s != (old_end_s := row.pop("end_s")):
                mark = None if end_s is None else True
                values = {"end_s": end_s, "ended_ashore": mark} | (
                    {"ended_in_gap": bool(mark)} if "ended_in_gap" in c else {}
                )
                connection.execute(table.update().filter_by(**row).values(values))
                changed.append(span_of(row | {"end_s": max(end_s or 0, old_end_s or 0)}))
    return changed


def _gone_at_s(table: Table) -> Any:
    """For each row of the table, when the gateway that opened it was last at work. Null if it may still be."""
    event, vessels, held = table.c, schema.vessel_records.c, schema.held_records.c
    fuel, overlapped = schema.fuel.c, schema.overlapped_fuel.c
    # A gateway that was put back books the time since its backup again, so it knows nothing of what began then.
    is_forgotten = exists().where(
        overlapped.vessel == event.vessel,
        text(schema.IS_LONG_SPAN),
        overlapped.end_s == fuel.end_s,
        overlapped.start_s + 0 < event.start_s,
    )
    is_announced = exists().where(
        vessels.vessel == event.vessel,
        vessels.restated_from_s.is_(None),
        vessels.time_s.between(fuel.start_s, fuel.end_s + ANNOUNCED_WITHIN_S),
    )
    is_restored = (fuel.derived == "remainder") & is_forgotten.correlate(table, schema.fuel)
    is_replaced = (fuel.derived == "hole") & is_announced.correlate(table, schema.fuel)
    gone = select(func.min(fuel.start_s + 0)).where(fuel.vessel == event.vessel, text(schema.IS_DERIVED))
    gone = gone.where(
        fuel.end_s > event.start_s, fuel.start_s + 0 > event.start_s - FUEL_LAG_S, is_restored | is_replaced
    )
    # Its end has come, but with a false date.
    misdated = select(func.min(held.held_s)).where(
        held.vessel == event.vessel, held.start_s == event.start_s, held.home == table.name
    )
    return func.coalesce(gone.correlate(table).scalar_subquery(), misdated.correlate(table).scalar_subquery())


def _contest(held: list[Row], arrivals: list[Row]) -> list[Row]:
    """Of one subject: the rows that stay or come in."""
    live = sorted((row for row in held if not row["replay"]), key=_start_of)
    for row in arrivals:
        if not row["replay"]:
            _admit(row, live)
    taken = Overlaps(map(span_of, live))
    replays = {row["start_s"]: row for row in held if row["replay"] and not taken.touches(span_of(row))}
    # A replay's own open span will be followed by its end, which is judged when it comes.
    blockers = [*live, *(row for row in replays.values() if row["end_s"] is not None)]
    taken = Overlaps(
        (row["start_s"], row["start_s"] + _OPEN_SPAN_S) if _is_open(row) else span_of(row) for row in blockers
    )
    for row in arrivals:
        if row["replay"] and not taken.touches(span_of(row)):
            if row["end_s"] is not None:
                taken.add(span_of(row))
            elif row["start_s"] in replays:
                continue
            replays[row["start_s"]] = row
    return [*live, *replays.values()]


def _admit(row: Row, live: list[Row]) -> None:
    """Put it in the sorted list in place of its twins, unless one of them is as good."""
    at = bisect_left(live, row["start_s"], key=_start_of)
    near = slice(max(0, at - _NEIGHBOURS), at + _NEIGHBOURS)
    twins = [other for other in live[near] if _are_twins(row, other)]
    wins = all(_rank(row) > _rank(twin) for twin in twins)
    # Even if it loses, its open form must not be left behind.
    beaten = {id(twin) for twin in twins if wins or (_is_open(twin) and not _is_open(row))}
    live[near] = [other for other in live[near] if id(other) not in beaten]
    if wins:
        insort(live, row, key=_start_of)


def _are_twins(one: Row, other: Row) -> bool:
    """One event, seen twice. Two that are open and start apart are both kept, until an end shows more."""
    first, second = (one, other) if one["start_s"] < other["start_s"] else (other, one)
    if first["start_s"] == second["start_s"]:
        return True
    start_together = second["start_s"] - first["start_s"] <= _TOGETHER_S
    if _is_open(first):
        return bool(start_together and not _is_open(second))
    if first["end_s"] <= second["start_s"]:
        return False
    return bool(start_together or _is_open(second) or abs(first["end_s"] - second["end_s"]) <= _TOGETHER_S)


def _rank(row: Row) -> tuple[bool, int, int]:
    """A gateway that is put back ends its trip again: at its backup, or after a gap in which it saw nothing."""
    if _is_open(row) or "activity_s" not in row:
        return not _is_open(row), 0, 0
    gaps = sum(bool(row[mark]) for mark in TRIP_MARKS)
    seen_s = sum((row["activity_s"] or {}).values())
    unseen_s = row["end_s"] - row["start_s"] - seen_s
    return True, -gaps, seen_s - unseen_s


def _is_open(row: Row) -> bool:
    """As far as the vessel has said."""
    return row["end_s"] is None or bool(row["ended_ashore"])


def _searched(row: Row) -> Span:
    start_s, end_s = span_of(row)
    return start_s - (_OPEN_SPAN_S if row["replay"] else _TOGETHER_S), max(end_s, start_s + _TOGETHER_S + 1)


def _subject_of(row: Row) -> tuple[Any, Any]:
    return row.get("kind"), row.get("subject")
