"""Finding, joining and deleting the rows that have a start and an end: fuel intervals, trips and alerts."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import CompoundSelect, Connection, Table, bindparam, or_, select, text, union_all

from edge.history.period import Span
from edge.shore.record_rows import Row
from edge.shore.schema import IS_LONG_SPAN, SHORT_SPAN_S
from edge.wire.ranges import union

MAX_QUERIES = 8  # a message whose times are scattered costs no more than this many
# A gateway's other records are up to date, while its fuel is this far behind at the most.
FUEL_LAG_S = 600


@cache
def overlapping(
    table: Table, *columns: str, among: str = "", where: str = "", with_open: bool = True
) -> CompoundSelect[Any]:
    """Selects :vessel's spans that reach into :start_s to :end_s, in the order of their starts.

    `among` names a column that must have one of the values in :among, and `where` is any further condition.
    Without `with_open`, a span that has no end is found only by its start.
    """
    start_s, c = bindparam("start_s", type_=table.c.start_s.type), table.c
    rows = select(*(c[name] for name in columns or c.keys())).where(c.vessel == bindparam("vessel"))
    if among:
        rows = rows.where(c[among].in_(bindparam("among", expanding=True)))
    if where:
        rows = rows.where(text(where))
    reaches_in = or_(c.end_s.is_(None), c.end_s > start_s, c.start_s >= start_s)
    near = rows.where(c.start_s >= start_s - SHORT_SPAN_S, c.start_s < bindparam("end_s"), reaches_in)
    # Adding 0 keeps the planner from walking the vessel's whole history along the primary key, to filter or to sort.
    unindexed = (c.start_s + 0).label("start_s")
    long = rows.with_only_columns(*(unindexed if column is c.start_s else column for column in rows.selected_columns))
    long = long.where(text(IS_LONG_SPAN), unindexed < start_s - SHORT_SPAN_S)
    still_open = [long.where(c.end_s.is_(None))] if with_open and "engine" not in c else []
    parts = union_all(near, long.where(c.end_s > start_s), *still_open)
    return parts.order_by(*(column.name for column in table.primary_key if column.name != "vessel"))


def read_rows(connection: Connection, query: Any, parameters: Row | None = None) -> list[Row]:
    result = connection.execute(query, parameters)
    names = list(map(str, result.keys()))
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def span_of(row: Row) -> Span:
    """Of any table's row. A moment, or an open or empty span, takes up its first second."""
    start_s = row["start_s"] if "start_s" in row else row["time_s"]
    return start_s, max(row.get("end_s") or 0, start_s + 1)


def joined(spans: Iterable[Span], apart_s: int = 0, at_most: int | None = None) -> list[Span]:
    """In rising time. Those no more than `apart_s` apart become one, and so do the nearest of any beyond `at_most`."""
    parts = [(start_s, end_s - apart_s) for start_s, end_s in union((a, b + apart_s) for a, b in spans)]
    if at_most is None or len(parts) <= at_most:
        return parts
    widest = sorted(range(1, len(parts)), key=lambda at: parts[at - 1][1] - parts[at][0])[: at_most - 1]
    firsts = [0, *sorted(widest)]
    return [(parts[first][0], parts[end - 1][1]) for first, end in zip(firsts, [*firsts[1:], len(parts)], strict=True)]


class Overlaps:
    """The time that some spans take up together. Neither method looks at more than the spans that it meets."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._edges_s = [edge_s for span in union(spans) for edge_s in span]  # a start, an end, a start...

    def touches(self, span: Span) -> bool:
        passed = bisect_right(self._edges_s, span[0])
        return passed % 2 == 1 or bisect_left(self._edges_s, span[1]) > passed

    def add(self, span: Span) -> None:
        first, end = bisect_left(self._edges_s, span[0]), bisect_right(self._edges_s, span[1])
        self._edges_s[first:end] = [edge_s for edge_s, at in zip(span, (first, end), strict=True) if at % 2 == 0]
