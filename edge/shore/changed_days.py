"""Which of a vessel's days have records, at a cost that does not depend on the empty time between them.

Only such days have a stored digest, so only they need to be told of a change.
"""

from bisect import bisect_right
from collections.abc import Iterable

from sqlalchemy import Connection, func, select, text

from edge.shore import schema
from edge.wire.ranges import union

_SHORTEST_DAY_S = 22 * 3600
# Steps along the primary key, from each UTC day that has a record straight to the next.
_FIRST_AND_LAST = """
WITH RECURSIVE firsts(first_s) AS (
    SELECT min({time}) FROM {table} WHERE vessel = :vessel AND {time} >= :start_s
    UNION ALL
    SELECT (SELECT min({time}) FROM {table} WHERE vessel = :vessel AND {time} >= (first_s / 86400 + 1) * 86400)
    FROM firsts WHERE first_s < :end_s
)
SELECT first_s, (
    SELECT max({time}) FROM {table}
    WHERE vessel = :vessel AND {time} < (first_s / 86400 + 1) * 86400 AND {time} < :end_s
) FROM firsts WHERE first_s < :end_s
"""
_QUERIES = [
    text(_FIRST_AND_LAST.format(table=table, time=time)) for table, time in (("fuel", "start_s"), ("minutes", "time_s"))
]


def busy_times_s(connection: Connection, vessel: str, start_s: int, end_s: int) -> list[int]:
    """Sorted start times of intervals and minutes in a period: at least one in each day that has any, in any zone."""
    asked = {"vessel": vessel, "start_s": start_s, "end_s": end_s}
    return sorted({time_s for query in _QUERIES for row in connection.execute(query, asked) for time_s in row})


def last_start_s(connection: Connection, vessel: str, before_s: int) -> int | None:
    """Of the intervals and minutes that start before a time."""
    queries = (
        select(func.max(time)).where(time.table.c.vessel == vessel, time < before_s)
        for time in (schema.fuel.c.start_s, schema.minutes.c.time_s)
    )
    return max((time_s for query in queries if (time_s := connection.scalar(query)) is not None), default=None)


def hours_to_note(connection: Connection, vessel: str, spans: Iterable[tuple[int, int]]) -> set[int]:
    """The hours for `changed_hours`, when records with these spans have been written or removed."""
    spans = list(spans)
    times_s = [time_s for start_s, end_s in spans for time_s in (start_s, max(start_s, end_s - 1))]
    if long := union(span for span in spans if span[1] - span[0] > _SHORTEST_DAY_S):
        edges_s = [edge_s for span in long for edge_s in span]
        busy_s = busy_times_s(connection, vessel, edges_s[0], edges_s[-1])
        times_s += [time_s for time_s in busy_s if bisect_right(edges_s, time_s) % 2]
    return {time_s - time_s % 3600 for time_s in times_s}
