"""Keeping the table `fuel` equal to the settled timeline of all that has arrived.

An interval that simply follows the one before it is inserted. Any other has the timeline around it worked out again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, select, text

from edge.records.times import END_OF_TIME_S
from edge.records.types import Fuel, Vessel
from edge.shore.bulk import delete_rows, insert_rows
from edge.shore.record_rows import Row, record_of, row_of
from edge.shore.schema import IS_DERIVED, IS_LONG_SPAN, fuel, overlapped_fuel, vessel_records
from edge.shore.spans import Overlaps, Span, joined, overlapping, read_rows
from edge.shore.timeline.derive import LONGEST_RIVAL_S, LONGEST_S, REACH_S, settle
from edge.shore.timeline.engines import ANNOUNCED_WITHIN_S, Engines

_MAX_QUERIES = 8  # a message whose times are scattered costs no more than this many
_GIVES_WAY = ("hole", "remainder")
BRIEF_COLUMNS = ("vessel", "start_s", "engine", "digest", "end_s", "replay", "engines_id", "derived")
# Of the intervals that end before an arrival starts, only derived ones can be changed by it.
_NEAR = overlapping(fuel, *BRIEF_COLUMNS, where=f"(derived <> '' OR derived = '' AND end_s - {REACH_S} >= :start_s)")
_key_of = itemgetter("start_s", "engine", "digest")


class StoredTimeline:
    """One vessel's fuel, within one transaction that holds her lock. Rows that are not yet settled are ignored."""

    def __init__(self, connection: Connection, vessel: str) -> None:
        self._connection, self.vessel = connection, vessel
        self.changed: list[Span] = []  # where the timeline is no longer what it was
        self.was_resettled = False

    def sort_out(self, rows: list[Row]) -> tuple[list[Row], list[Row]]:
        """Those that can be inserted as they are, and those for `add`. Repeats and beaten replays are in neither.

        Only the BRIEF_COLUMNS of the rows are read. Replays that a live row overlaps are deleted.
        """
        rows = list({(*_key_of(row), row["replay"]): row for row in rows}.values())
        near: dict[Any, Row] = {}
        for start_s, end_s in joined(map(_searched, rows), at_most=_MAX_QUERIES):
            found = read_rows(self._connection, _NEAR, {"vessel": self.vessel, "start_s": start_s, "end_s": end_s})
            near |= {_key_of(row): row for row in found}
        live = [row for row in rows if not row["replay"] and not _is_live(near.get(_key_of(row)))]
        beaten: list[Row] = []
        if replays := [row for row in near.values() if row["replay"] and not row["derived"]]:
            live = [row for row in live if not self._is_overlapped(row)]
            beaten = list(filter(_Claims(live).clashes, replays))
            for row in beaten:
                del near[_key_of(row)]
        accepted = live
        if replays := [row for row in rows if row["replay"]]:
            claims = _Claims([*live, *(row for row in near.values() if row["derived"] not in _GIVES_WAY)])
            accepted = live + list(filter(claims.take, replays))
        if not beaten:
            return _split(accepted, near.values())
        self._delete(beaten)
        self.resettle(beaten)
        return [], accepted

    def add(self, rows: list[Row]) -> None:
        """Whole rows, which `sort_out` has let through."""
        insert_rows(self._connection, overlapped_fuel, [row for row in rows if not row["replay"]])
        if replays := [row | {"derived": ""} for row in rows if row["replay"]]:
            self._insert(replays)
        self.resettle(rows)

    def resettle(self, rows: Iterable[Row]) -> None:
        """Work out the timeline again around these rows, which have come, gone or may have changed."""
        spans: dict[frozenset[str], list[Span]] = defaultdict(list)
        for row in rows:
            spans[self._engines.names_of(row["engine"])] += self._affected(row)
        for names, own_spans in spans.items():
            self.was_resettled = True
            apart = joined(own_spans, 2 * REACH_S, _MAX_QUERIES)
            for span in joined(self._widened(names, span) for span in apart):
                self._resettle(names, span)

    def note_vessel_records(self, times_s: list[int]) -> None:
        """They may give a ceiling to what was derived near them, or show that two names are one engine's."""
        c = vessel_records.c
        later = select(c.time_s).where(c.vessel == self.vessel, c.time_s > max(times_s)).order_by(c.time_s).limit(1)
        span = min(times_s) - ANNOUNCED_WITHIN_S, self._connection.scalar(later) or END_OF_TIME_S
        renamed = [
            {"engine": name, "start_s": at_s, "end_s": at_s} for name in self._engines.renamed() for at_s in times_s
        ]
        self.resettle(self._some(IS_DERIVED, span) + renamed)

    @cached_property
    def _engines(self) -> Engines:
        c = vessel_records.c
        query = select(*(column for column in c if column is not c.channels)).where(c.vessel == self.vessel)
        rows = self._connection.execute(query.order_by(c.time_s)).mappings()
        return Engines([record_of(Vessel, [*row.items(), ("channels", [])]) for row in rows])

    def _affected(self, row: Row) -> list[Span]:
        """A very long interval changes none of the minutes inside it, and they need not be read."""
        span = start_s, end_s = row["start_s"], row["end_s"]
        if end_s - start_s <= LONGEST_RIVAL_S:
            return [span]
        inside = self._some(IS_DERIVED, span) + self._some(IS_LONG_SPAN, span)
        own = [(one["start_s"], one["start_s"]) for one in inside if one["engine"] == row["engine"]]
        return [(start_s, start_s), (end_s, end_s), *own]

    def _widened(self, names: frozenset[str], span: Span) -> Span:
        """To the ends of stored intervals that are too far from the span to be changed by what happened in it."""
        c, start_s, end_s = fuel.c, span[0] - REACH_S, span[1] + REACH_S
        own = select(c.start_s, c.end_s).where(c.vessel == self.vessel, c.engine.in_(names), c.derived.is_not(None))
        before = own.where(c.start_s.between(start_s - 2 * LONGEST_S, start_s)).order_by(c.start_s.desc()).limit(1)
        first = self._connection.execute(before).first()
        ends_s = [
            row["end_s"] for row in self._read(fuel, (end_s, end_s + 1), *BRIEF_COLUMNS) if row["engine"] in names
        ]
        if not ends_s:
            after = own.where(c.start_s.between(end_s, end_s + LONGEST_S)).order_by(c.start_s).limit(1)
            ends_s = [row.end_s for row in self._connection.execute(after)]
        return first.start_s if first else start_s - LONGEST_S, max(ends_s, default=end_s + LONGEST_S)

    def _resettle(self, names: frozenset[str], span: Span) -> None:
        context = span[0] - REACH_S - 60, span[1] + REACH_S + 60
        stored, overlapped = (
            {_key_of(row): row for row in self._read(table, context, engines=names)}
            for table in (fuel, overlapped_fuel)
        )
        received = {key: row for key, row in stored.items() if not row["derived"]} | overlapped
        rows = [received[key] for key in sorted(received)]
        records = [record_of(Fuel, row.items()) for row in rows]
        wanted: dict[Any, Row] = {}
        for one in settle(records, [row["replay"] for row in rows], self._engines):
            if one.fuel.start_s < span[1] and one.fuel.end_s > span[0]:
                row = row_of(self.vessel, one.fuel, one.derived in _GIVES_WAY) if one.place is None else rows[one.place]
                wanted[_key_of(row)] = row | {"derived": one.derived}
        held = {key: row for key, row in stored.items() if row["start_s"] < span[1] and row["end_s"] > span[0]}
        gone = [row for key, row in held.items() if not _is_same(row, wanted.get(key))]
        new = [row for key, row in wanted.items() if not _is_same(row, held.get(key))]
        self._delete(gone)
        self._insert(new)
        if beaten := [row for row in gone if _is_live(row) and _key_of(row) not in overlapped]:
            self._connection.execute(overlapped_fuel.insert(), beaten)
        whole = [row for key, row in wanted.items() if not row["derived"] and key in overlapped]
        delete_rows(self._connection, overlapped_fuel, whole)

    def _is_overlapped(self, row: Row) -> bool:
        """Whether it has come before, and lost."""
        key = {column.name: row[column.name] for column in overlapped_fuel.primary_key}
        return self._connection.scalar(select(overlapped_fuel.c.end_s).filter_by(**key)) is not None

    def _read(self, table: Table, span: Span, *columns: str, engines: frozenset[str] | None = None) -> Iterator[Row]:
        period = {"vessel": self.vessel, "start_s": span[0], "end_s": span[1], "among": list(engines or ())}
        rows = read_rows(self._connection, overlapping(table, *columns, among="engine" if engines else ""), period)
        return (row for row in rows if row.get("derived", "") is not None)

    def _some(self, condition: str, span: Span) -> list[Row]:
        """The rows in a span that one of the partial indexes holds."""
        c = fuel.c
        query = select(c.engine, c.start_s, c.end_s).where(c.vessel == self.vessel, text(condition))
        query = query.where(c.end_s > span[0], c.start_s + 0 < span[1])
        return read_rows(self._connection, query)

    def _insert(self, rows: list[Row]) -> None:
        insert_settled(self._connection, rows)
        self.changed += [(row["start_s"], row["end_s"]) for row in rows]

    def _delete(self, rows: list[Row]) -> None:
        delete_rows(self._connection, fuel, rows)
        self.changed += [(row["start_s"], row["end_s"]) for row in rows]


def insert_settled(connection: Connection, rows: list[Row]) -> None:
    """One with the same key can only be there if release 0.1.0 has just stored it. It is settled at the next start."""
    insert_rows(connection, fuel, rows)


class _Claims:
    """The time that some intervals take up. Once engines have been renamed, any one's fuel may be any other's."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._by_engine: dict[tuple[str, str], Overlaps] = defaultdict(Overlaps)
        self._by_names: dict[str, Overlaps] = defaultdict(Overlaps)
        for row in rows:
            self._add(row)

    def clashes(self, row: Row) -> bool:
        span, own_id = (row["start_s"], row["end_s"]), row["engines_id"]
        others = (claimed for engines_id, claimed in self._by_names.items() if engines_id != own_id)
        return self._by_engine[own_id, row["engine"]].touches(span) or any(each.touches(span) for each in others)

    def take(self, row: Row) -> bool:
        """Add it, unless it clashes."""
        if is_free := not self.clashes(row):
            self._add(row)
        return is_free

    def _add(self, row: Row) -> None:
        self._by_engine[row["engines_id"], row["engine"]].add((row["start_s"], row["end_s"]))
        self._by_names[row["engines_id"]].add((row["start_s"], row["end_s"]))


def _split(rows: list[Row], near: Iterable[Row]) -> tuple[list[Row], list[Row]]:
    """A row is plain if it follows straight on from another, and none of its engine nearby overlaps or is derived."""
    everything = sorted([*near, *rows], key=itemgetter("start_s"))
    if len({row["engines_id"] for row in everything}) > 1:
        return [], rows
    new_ids, last = set(map(id, rows)), dict[str, Row]()
    disturbed, broken, edge_ids = set[str](), set[str](), set[int]()
    for row in everything:
        engine, is_new = row["engine"], id(row) in new_ids
        before, last[engine] = last.get(engine), row
        is_very_long = is_new and row["end_s"] - row["start_s"] > LONGEST_RIVAL_S
        if is_very_long or row.get("derived") or (before and before["end_s"] > row["start_s"]):
            disturbed.add(engine)
        elif (is_new or id(before) in new_ids) and not (before and _follows(row, before)):
            broken.add(engine)
            edge_ids.update((id(row), id(before)))
    # After a break, there may also be a hole between the last of these rows and something that is stored.
    edge_ids.update(id(last[engine]) for engine in broken)
    plain, others = list[Row](), list[Row]()
    for row in rows:
        (others if row["engine"] in disturbed or id(row) in edge_ids else plain).append(row)
    return plain, others


def _follows(row: Row, before: Row) -> bool:
    return bool(before["end_s"] == row["start_s"] and before["replay"] == row["replay"])


def _searched(row: Row) -> Span:
    """Of a very long live interval, only the start is looked at. It is never plain, and replays inside it stay."""
    is_very_long = row["end_s"] - row["start_s"] > LONGEST_RIVAL_S and not row["replay"]
    return row["start_s"] - REACH_S, row["start_s"] + 1 if is_very_long else row["end_s"]


def _is_live(row: Row | None) -> bool:
    """As it came."""
    return row is not None and not row["replay"] and not row["derived"]


def _is_same(row: Row, other: Row | None) -> bool:
    """Of two rows with the same key, and so with the same fields of format 1."""
    return other is not None and all(
        row[name] == other[name] for name in ("derived", "replay", "fuel_low_kg", "fuel_high_kg", "metered_kg", "cause")
    )
