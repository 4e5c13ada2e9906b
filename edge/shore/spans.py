"""Fuel intervals, trips and alerts in the database, and the rules that keep any time from being counted twice."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import CompoundSelect, Connection, Table, bindparam, or_, select, text, union_all

from edge.shore.record_rows import Row
from edge.shore.schema import IS_LONG_SPAN, SHORT_SPAN_S, fuel

# A trip or alert whose end never came would otherwise shut out every later replay.
_OPEN_SPAN_S = 12 * 3600


@cache
def overlapping(table: Table, *columns: str) -> CompoundSelect[Any]:
    """Selects :vessel's spans that reach into :start_s to :end_s, or are open, in the order of their starts."""
    start_s, c = bindparam("start_s", type_=table.c.start_s.type), table.c
    rows = select(*(c[name] for name in columns or c.keys())).where(c.vessel == bindparam("vessel"))
    reaches_in = or_(c.end_s.is_(None), c.end_s > start_s, c.start_s >= start_s)
    near = rows.where(c.start_s >= start_s - SHORT_SPAN_S, c.start_s < bindparam("end_s"), reaches_in)
    # Adding 0 keeps the planner from walking the vessel's whole history along the primary key, to filter or to sort.
    unindexed = (c.start_s + 0).label("start_s")
    long = rows.with_only_columns(*(unindexed if column is c.start_s else column for column in rows.selected_columns))
    long = long.where(text(IS_LONG_SPAN), unindexed < start_s - SHORT_SPAN_S)
    still_open = [] if table is fuel else [long.where(c.end_s.is_(None))]
    parts = union_all(near, long.where(c.end_s > start_s), *still_open)
    return parts.order_by(*(column.name for column in table.primary_key if column.name != "vessel"))


def write_spans(connection: Connection, table: Table, rows: list[Row]) -> list[Row]:
    """Returns the rows that were written or removed."""
    key = [column.name for column in table.primary_key]
    columns = [*key, "end_s", "replay", *(["engines_id"] if table is fuel else [])]
    removed: list[Row] = []
    added: list[Row] = []
    for vessel, group in groupby(sorted(rows, key=itemgetter("vessel")), itemgetter("vessel")):
        arrivals = list(group)
        stored: dict[Any, Row] = {}
        for start_s, end_s in _periods(arrivals):
            period = {"vessel": vessel, "start_s": start_s, "end_s": end_s}
            for found in connection.execute(overlapping(table, *columns), period).mappings():
                stored[tuple(found[name] for name in key)] = {**found, "is_stored": True}
        # Once engines have been renamed, any engine's interval may be the same fuel as any other's.
        is_renamed = len({row.get("engines_id") for row in (*arrivals, *stored.values())}) > 1
        ignored = ("start_s", "digest", "engine") if is_renamed else ("start_s", "digest")
        subject_of = itemgetter(*(name for name in key if name not in ignored))
        held: dict[Any, list[Row]] = {}
        for row in stored.values():
            held.setdefault(subject_of(row), []).append(row)
        for row in arrivals:
            rivals = held.setdefault(subject_of(row), [])
            wins, losers = _contest_fuel(row, rivals) if table is fuel else _contest(row, rivals)
            for loser in losers:
                rivals.remove(loser)
            removed += [loser for loser in losers if "is_stored" in loser]
            if wins:
                rivals.append(row)
        added += [row for rivals in held.values() for row in rivals if "is_stored" not in row]
    if removed:
        delete = table.delete().where(*(table.c[name] == bindparam(f"old_{name}") for name in key))
        connection.execute(delete, [{f"old_{name}": row[name] for name in key} for row in removed])
    if added:
        connection.execute(table.insert(), added)
    return removed + added


def end_of(row: Row) -> int:
    """An open or empty span takes up its first second."""
    return int(max(row.get("end_s") or 0, row["start_s"] + 1))


def _periods(rows: list[Row]) -> Iterator[tuple[int, int]]:
    """Current data and backlog come side by side, and what lies between them need not be read."""
    for _, near in groupby(sorted(rows, key=itemgetter("start_s")), lambda row: row["start_s"] // 86_400):
        day = list(near)
        yield day[0]["start_s"], max(map(end_of, day))


def _contest_fuel(row: Row, rivals: list[Row]) -> tuple[bool, list[Row]]:
    """Whether the row is to be kept, and which rivals go."""
    start_s, end_s = row["start_s"], row["end_s"]
    clashing = [rival for rival in rivals if rival["start_s"] < end_s and start_s < rival["end_s"]]
    clashing = [one for one in clashing if one["engine"] == row["engine"] or one["engines_id"] != row["engines_id"]]
    if row["replay"]:
        return not clashing, []
    # Live intervals overlap only where a gateway's clock was put back, and then each is fuel of its own.
    is_new = all(rival["replay"] or rival["digest"] != row["digest"] for rival in clashing)
    return is_new, [rival for rival in clashing if rival["replay"]]


def _contest(row: Row, rivals: list[Row]) -> tuple[bool, list[Row]]:
    """The same for a trip or an alert, which comes open and then ended, in either order."""
    twins = [rival for rival in rivals if rival["start_s"] == row["start_s"]]
    if any(_rank(twin) >= _rank(row) for twin in twins):
        return False, []
    others = [rival for rival in rivals if rival not in twins and rival["start_s"] < end_of(row)]
    if row["replay"]:
        reaches = (rival["end_s"] or rival["start_s"] + _OPEN_SPAN_S for rival in others if _blocks_replay(rival))
        return all(end_s <= row["start_s"] for end_s in reaches), twins
    return True, twins + [rival for rival in others if rival["replay"] and end_of(rival) > row["start_s"]]


def _blocks_replay(rival: Row) -> bool:
    # A replay's own open span will be followed by its end, which is judged when it comes.
    return rival["end_s"] is not None or not rival["replay"]


def _rank(row: Row) -> tuple[bool, bool]:
    return not row["replay"], row["end_s"] is not None
