"""Records with a false date. They are kept in `held_records`, out of every total, and a repeat of one stays out too.

Shore refuses a date that is beyond its own clock. The office removes any other, in `corrections.py`.
"""

import hashlib
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from msgspec import json
from sqlalchemy import Connection, Table, exists, func, select

from edge.history.period import Span
from edge.records.times import END_OF_TIME_S
from edge.records.types import Fuel
from edge.shore import schema
from edge.shore.bulk import insert_rows
from edge.shore.record_rows import Row, record_of
from edge.shore.seconds import channels_of
from edge.shore.spans import FUEL_LAG_S, read_rows, span_of
from edge.shore.timeline.counters import burn_kg, slack_kg, with_counts
from edge.shore.timeline.derive import LONGEST_S
from edge.shore.timeline.engines import Engine

# More than any time zone, and enough for a simulation that runs faster than real time.
AHEAD_S = 2 * 86_400
_SKEW_S = 3600  # between two clocks that are both right enough
# 2027-01-01. This version did not exist before then, so a clock that says so is wrong, and judges nothing.
_EARLIEST_NOW_S = 1_798_761_600
_HELD = schema.held_records
# What tells a repeat from another record of the same time, whichever version stored the first.
_IDENTIFYING = {
    "fuel": ("engine", "digest"),
    "minutes": ("rows", "means", "activity_s", "distance_nm"),
    "trips": ("end_s",),
    "alerts": ("kind", "subject", "end_s"),
    "vessel_records": ("config_id", "model_id", "version"),
}


def latest_true_s(now_s: int) -> int:
    """The latest time that a record can truly have, when shore's clock says `now_s`."""
    return now_s + AHEAD_S if now_s >= _EARLIEST_NOW_S else END_OF_TIME_S


def is_misdated(row: Row, latest_s: int) -> bool:
    start_s, end_s = span_of(row)
    return end_s > latest_s or end_s - start_s > LONGEST_S


class HeldRecords:
    """For one transaction, which holds the locks of these vessels."""

    def __init__(self, connection: Connection, vessels: Iterable[str], now_s: int) -> None:
        self._connection, self._now_s, self._latest_s = connection, now_s, latest_true_s(now_s)
        self._channels: dict[int, list[str]] = {}
        vessel = schema.contacts.c.vessel
        query = select(vessel).where(vessel.in_(vessels), exists().where(_HELD.c.vessel == vessel))
        self.vessels = set(connection.scalars(query))  # that have any

    def screen(self, table: Table, rows: list[Row]) -> list[Row]:
        """Hold the arrivals whose date is false, and drop repeats of those held. Returns the rows to store."""
        if self.vessels:
            rows = self._without_repeats(table, rows)
        latest_s = {vessel: self._latest_s_of(vessel) for vessel in {row["vessel"] for row in rows}}
        if "end_s" in table.c:
            misdated = [row for row in rows if is_misdated(row, latest_s[row["vessel"]])]
        else:
            misdated = [row for row in rows if row["time_s"] > latest_s[row["vessel"]]]
        if not misdated:
            return rows
        self.hold(table, misdated)
        held_ids = set(map(id, misdated))
        rows = [row for row in rows if id(row) not in held_ids]
        if table is schema.vessel_records:
            # She will not say again what she works with, and whatever its date, it is so by now.
            rows += [row | {"time_s": self._now_s} for row in misdated]
        return rows

    def hold(self, table: Table, rows: list[Row], correction: int | None = None) -> None:
        common = {"home": table.name, "held_s": self._now_s, "correction": correction}
        held = [
            common
            | dict(zip(("start_s", "end_s"), span_of(row), strict=True))
            | {"vessel": row["vessel"], "replay": row["replay"], "digest": self._digest_of(table, row)}
            | {"fields": json.encode(row).decode()}
            for row in rows
        ]
        if held:
            insert_rows(self._connection, _HELD, held)
            self.vessels.update(row["vessel"] for row in rows)

    def vouched_for(self, vessel: str, rows: list[Row]) -> Span | None:
        """It was shore's clock that was wrong if refused intervals lead from an accepted one to one of these live ones.

        Returns the time between the two. That the later one carries on from them is not enough, since it may have the
        same false date. But a gateway comes to a false date by a jump.
        """
        c, fuel = _HELD.c, schema.fuel.c
        for engine in {row["engine"] for row in rows} if vessel in self.vessels else ():
            first = min((row for row in rows if row["engine"] == engine), key=span_of)
            refused = select(c.fields).where(c.vessel == vessel, c.home == "fuel", c.correction.is_(None))
            refused = refused.where(c.start_s.between(first["start_s"] - LONGEST_S, first["start_s"] - 1))
            latest = self._connection.scalars(refused.order_by(c.start_s.desc()).limit(32))
            if any(_carries_on(json.decode(fields), rows) for fields in latest.all()):
                earlier = select(fuel.end_s).where(fuel.vessel == vessel, fuel.engine == engine, fuel.derived == "")
                earlier = earlier.where(fuel.start_s < first["start_s"]).order_by(fuel.start_s.desc()).limit(1)
                from_s = self._connection.scalar(earlier)
                if from_s is not None and self._leads_on(vessel, (from_s, first["start_s"])):
                    return from_s - FUEL_LAG_S, first["start_s"] + FUEL_LAG_S
        return None

    def _leads_on(self, vessel: str, span: Span) -> bool:
        """Whether refused intervals cross the span with no step that is long enough for a date to be refused."""
        c = _HELD.c
        refused = select(c.start_s).where(c.vessel == vessel, c.home == "fuel", c.correction.is_(None))
        starts_s = self._connection.scalars(refused.where(c.start_s.between(*span)).order_by(c.start_s)).all()
        steps = pairwise([span[0], *starts_s, span[1]])
        return bool(starts_s) and all(next_s - start_s < AHEAD_S - FUEL_LAG_S for start_s, next_s in steps)

    def _latest_s_of(self, vessel: str) -> int:
        """A date that was refused stays false while it lies ahead, though the clock comes nearer to it."""
        if vessel not in self.vessels or self._latest_s == END_OF_TIME_S:
            return self._latest_s
        c = _HELD.c
        is_ahead = c.start_s.between(self._now_s + _SKEW_S, self._latest_s)
        refused = select(func.min(c.start_s)).where(c.vessel == vessel, c.correction.is_(None), ~c.replay, is_ahead)
        return self._connection.scalar(refused) or self._latest_s

    def _without_repeats(self, table: Table, rows: list[Row]) -> list[Row]:
        c, repeats = _HELD.c, set[int]()
        for vessel in self.vessels.intersection(row["vessel"] for row in rows):
            own = [row for row in rows if row["vessel"] == vessel]
            query = select(c.start_s, c.digest).where(c.vessel == vessel, c.home == table.name)
            found = read_rows(self._connection, query.where(c.start_s.in_({span_of(row)[0] for row in own})))
            starts_s, digests = {one["start_s"] for one in found}, {(one["start_s"], one["digest"]) for one in found}
            for row in own:
                if (start_s := span_of(row)[0]) in starts_s:
                    is_open = "end_s" in row and row["end_s"] is None  # so its ended form is the one that is held
                    if is_open or (start_s, self._digest_of(table, row)) in digests:
                        repeats.add(id(row))
        return [row for row in rows if id(row) not in repeats]

    def _digest_of(self, table: Table, row: Row) -> str:
        content: Any
        if table is schema.seconds:
            # The same row has another layout in another batch.
            if (layout := row["layout"]) not in self._channels:
                self._channels[layout] = channels_of(self._connection, layout)
            readings = zip(self._channels[layout], json.decode(row["readings"]), strict=False)
            content = {name: float(value) for name, value in readings if value is not None}
        else:
            content = [row[name] for name in _IDENTIFYING[table.name]]
        identity = json.encode([str(table.name), row["replay"], content], order="sorted")
        return hashlib.sha256(identity).hexdigest()[:24]


def _carries_on(refused: Row, rows: list[Row]) -> bool:
    later = [row for row in rows if row["engine"] == refused["engine"] and 0 <= row["start_s"] - refused["end_s"] < 60]
    if not later:
        return False
    last, following, *_ = with_counts(record_of(Fuel, row.items()) for row in [refused, *sorted(later, key=span_of)])
    if following.fuel.start_s != last.fuel.end_s:
        return False
    if last.closing is None and following.closing is None:
        return True  # an engine with no meter
    between_kg = burn_kg(last.closing, following.opening, Engine())
    return between_kg is not None and abs(between_kg) <= slack_kg(last, following)
