"""Vessel records that shore says again for a vessel, so that the one in force names the engines that send fuel.

A gateway announces only what differs from its saved state. So it says nothing when its whole disk is put back, and
it never learns that a record of its own had a false date, or that a replay or another gateway has spoken since.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, select

from edge.history.period import Span
from edge.records.times import END_OF_TIME_S
from edge.shore.bulk import delete_rows, insert_rows
from edge.shore.record_rows import Row
from edge.shore.schema import fuel, vessel_records
from edge.shore.spans import FUEL_LAG_S, MAX_QUERIES, joined, read_rows
from edge.shore.timeline.names import engines_id_of

_RECORDS, _FUEL = vessel_records.c, fuel.c
_MOST_MOVED_S = 3


class _Said(NamedTuple):
    """A Vessel record, in brief."""

    time_s: int
    engines: dict[str, str]
    replay: bool
    restated_from_s: int | None

    @property
    def engines_id(self) -> str:
        return engines_id_of(self.engines)


def is_as_announced(connection: Connection, vessel: str, rows: Sequence[Row]) -> bool:
    """The quick check for arriving fuel: whether it is all of the config that she herself said was in force."""
    starts_s, ids = [row["start_s"] for row in rows], {row["engines_id"] for row in rows}
    found = connection.execute(_in_force(), {"vessel": vessel, "start_s": min(starts_s), "end_s": max(starts_s)})
    said = [_Said(*row) for row in found]
    return bool(said) and all(one.restated_from_s is None and {one.engines_id} == ids for one in said)


def restate(connection: Connection, vessel: str, spans: list[Span]) -> list[int]:
    """Make the copies afresh where fuel or her own records changed. Returns the times of those that came or went."""
    query = select(*(_RECORDS[name] for name in _Said._fields)).where(_RECORDS.vessel == vessel)
    said = [_Said(*row) for row in connection.execute(query.order_by(_RECORDS.time_s))]
    own = [one for one in said if one.restated_from_s is None]
    if len(own) == len(said) and len({one.engines_id for one in own}) < 2:
        return []
    held = wanted = [one for one in said if one.restated_from_s is not None]
    near = joined(((start_s - FUEL_LAG_S, end_s) for start_s, end_s in spans), at_most=MAX_QUERIES)
    for start_s, end_s in joined(_whole_minutes(connection, vessel, span) for span in near):
        earlier = [one for one in wanted if one.time_s < start_s]
        later = [one for one in wanted if one.time_s >= end_s]
        minutes = _minutes(vessel).where(_FUEL.start_s >= start_s, _FUEL.start_s < end_s)
        wanted = [*earlier, *_restated(own, earlier[-1:], read_rows(connection, minutes)), *later]
    gone, new = [one for one in held if one not in wanted], [one for one in wanted if one not in held]
    delete_rows(connection, vessel_records, [{"vessel": vessel, "time_s": one.time_s} for one in gone])
    if new:
        is_source = _RECORDS.vessel == vessel, _RECORDS.time_s.in_({one.restated_from_s for one in new})
        sources = {row["time_s"]: row for row in read_rows(connection, select(vessel_records).where(*is_source))}
        insert_rows(connection, vessel_records, [sources[one.restated_from_s] | one._asdict() for one in new])
    return [one.time_s for one in (*gone, *new)]


def without_clashes(connection: Connection, vessel: str, rows: list[Row]) -> list[Row]:
    """Her own records, as they are to be stored. Of two for one second with other engines, one moves to the next.

    A replay gives its record the very time of the live one, and shore needs both to know their engines.
    """
    times_s = {row["time_s"] + step for row in rows for step in range(_MOST_MOVED_S + 1)}
    query = select(vessel_records).where(_RECORDS.vessel == vessel, _RECORDS.time_s.in_(times_s))
    stored = read_rows(connection, query)
    copies = [row for row in stored if row["restated_from_s"] is not None]
    taken = {row["time_s"]: row for row in stored if row["restated_from_s"] is None}
    placed = list[Row]()
    for row in rows:
        for time_s in range(row["time_s"], row["time_s"] + _MOST_MOVED_S + 1):
            row = row | {"time_s": time_s, "restated_from_s": None}
            other = taken.setdefault(time_s, row)
            if other["engines"].keys() == row["engines"].keys():
                placed.append(row)
                break
            if _rank(row) < _rank(other):
                delete_rows(connection, vessel_records, [other])
                placed = [*(one for one in placed if one["time_s"] != time_s), row]
                taken[time_s], row = row, other
    placed_s = {row["time_s"] for row in placed}
    delete_rows(connection, vessel_records, [row for row in copies if row["time_s"] in placed_s])
    return placed


def _rank(row: Row) -> tuple[bool, str]:
    return row["replay"], engines_id_of(row["engines"])


def _restated(own: list[_Said], earlier: Sequence[_Said], minutes: list[Row]) -> Iterator[_Said]:
    """One for each minute in which no interval is of the config in force. `earlier` has the last before them."""
    if not own:
        return
    times_s, restated = [one.time_s for one in own], next(iter(earlier), None)
    sources: dict[tuple[str, bool], list[_Said]] = {}
    for _, group in groupby(minutes, lambda row: row["start_s"] // 60):
        rows = list(group)
        first = rows[0]
        start_s, engines_id, replay = first["start_s"], first["engines_id"], first["replay"]
        # At a change of config, the fuel that was pending is booked under the new one before that is announced.
        coming = own[bisect_left(times_s, start_s) : bisect_right(times_s, start_s + FUEL_LAG_S)]
        in_force = own[max(bisect_right(times_s, start_s) - 1, 0)]
        if restated and restated.time_s > in_force.time_s:
            in_force = restated
        ids = {row["engines_id"] for row in rows}
        if any(one.engines_id in ids or one.time_s == start_s for one in (in_force, *coming)):
            continue
        if (key := (engines_id, replay)) not in sources:
            sources[key] = [one for one in own if one.engines_id == engines_id and (replay or not one.replay)]
        if source := next((one for one in reversed(sources[key]) if one.time_s < start_s), None):
            yield (restated := _Said(start_s, source.engines, replay, source.time_s))


def _minutes(vessel: str) -> Select[Any, Any, Any, Any]:
    """The intervals of the timeline that a gateway watched. A longer one may reach back into another config's time."""
    query = select(_FUEL.start_s, _FUEL.engine, _FUEL.engines_id, _FUEL.replay).order_by(_FUEL.start_s, _FUEL.engine)
    return query.where(_FUEL.vessel == vessel, _FUEL.end_s - _FUEL.start_s <= 60, _FUEL.derived.in_(("", "overlap")))


def _whole_minutes(connection: Connection, vessel: str, span: Span) -> Span:
    """With the next minute that has fuel, since what is in force there may have changed."""
    next_s = connection.scalar(_minutes(vessel).where(_FUEL.start_s >= span[1] // 60 * 60 + 60).limit(1))
    return span[0] // 60 * 60, END_OF_TIME_S if next_s is None else next_s // 60 * 60 + 60


@cache
def _in_force() -> Select[Any, Any, Any, Any]:
    is_hers = _RECORDS.vessel == bindparam("vessel")
    first_s = select(func.max(_RECORDS.time_s)).where(is_hers, _RECORDS.time_s <= bindparam("start_s"))
    from_s = func.coalesce(first_s.correlate(None).scalar_subquery(), 0)
    query = select(*(_RECORDS[name] for name in _Said._fields))
    return query.where(is_hers, _RECORDS.time_s >= from_s, _RECORDS.time_s <= bindparam("end_s"))
