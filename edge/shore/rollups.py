"""Each vessel's days, digested ahead of time so that a year's page reads 365 rows and not two million.

The table is only a cache: it may be dropped at any time. A day whose records have changed since is digested afresh
by whoever needs it, and only the Refresher writes.
"""

import logging
import math
import threading
import time
from collections.abc import Sequence

from msgspec import msgpack
from msgspec.structs import replace
from sqlalchemy import BigInteger, Column, Connection, LargeBinary, MetaData, Table, Text, bindparam, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.schema import CreateTable

from edge.errors import Failure
from edge.history.period import Span
from edge.history.sources import Day
from edge.records.totals import Totals, local_days
from edge.shore.database import insert_into, reason_of, transaction
from edge.shore.presence import Contact
from edge.shore.schema import changed_hours
from edge.shore.source import StoreSource
from edge.shore.store import Store

# Of a digest, and of how it is worked out. A row of another format counts as absent.
# A new kind of fuel or activity needs a new one.
FORMAT = 3
MAX_FRESH_DAYS = 40  # that one request will digest for itself
IDLE_S = 2.0
_HOURS_A_TURN = 7 * 24  # so that one vessel's backlog keeps no other waiting
_DAYS_A_TURN = 8

log = logging.getLogger(__name__)
rollups = Table(
    "day_rollups",
    MetaData(),
    Column("vessel", Text, primary_key=True),
    Column("start_s", BigInteger, primary_key=True, autoincrement=False),
    Column("end_s", BigInteger),
    Column("format", BigInteger),
    Column("generation", BigInteger),  # rises at each write, so that two processes cannot put old over new
    Column("digest", LargeBinary),
    Column("minutes", LargeBinary),
)
_IN_SPAN = rollups.c.start_s.between(bindparam("start_s"), bindparam("end_s"))
_DIGESTS = select(rollups.c.digest, rollups.c.minutes).where(
    rollups.c.vessel == bindparam("vessel"), rollups.c.format == FORMAT, _IN_SPAN
)
_CHANGES = select(changed_hours.c.hour_s).where(
    changed_hours.c.vessel == bindparam("vessel"),
    changed_hours.c.hour_s.between(bindparam("start_s"), bindparam("end_s")),
)


class StillSumming(Failure):
    """Too much has arrived at once for one request to digest."""


class RolledSource(StoreSource):
    """A StoreSource that reads stored digests of days. Raises StillSumming if too many are out of date."""

    def __init__(self, store: Store, contact: Contact, hurry_at_s: float = math.inf) -> None:
        """Once the monotonic clock has passed `hurry_at_s`, it makes do with digests that are a little behind."""
        super().__init__(store, contact)
        self._hurry_at_s = hurry_at_s

    def days(self, spans: Sequence[Span]) -> list[Day]:
        if not spans:
            return []
        asked = {"vessel": self.vessel_id, "start_s": spans[0][0] - 3599, "end_s": spans[-1][1] - 1}
        with self.store.engine.connect() as connection:
            # In this order: a change that is no longer noted is in the digest that we read next.
            changed = _days_of(self, connection.scalars(_CHANGES, asked).all())
            rows = connection.execute(_DIGESTS, asked).all()
        held = {day.span: day for day in (replace(msgpack.decode(a, type=Day), minutes=b) for a, b in rows)}
        first_s, last_s = self.recorded()
        # A minute may reach a little beyond the first and the last interval.
        absent = {span for span in spans if span not in held and span[0] < last_s + 60 and span[1] > first_s - 60}
        wanted = sorted(absent | changed.intersection(spans))
        if len(wanted) > MAX_FRESH_DAYS:
            raise StillSumming(f"{len(wanted)} days of {self.vessel_id} are still being summed. Try again in a minute.")
        for span in wanted:
            if time.monotonic() < self._hurry_at_s:
                held[span] = self.digest(span)
        return [held.get(span) or Day(span, Totals()) for span in spans]


def _days_of(source: StoreSource, hours_s: Sequence[int]) -> set[Span]:
    """Where a zone's offset is not whole hours, the hour at midnight is in two days."""
    days: set[Span] = set()
    done_s = 0
    for hour_s in sorted(hours_s):
        if touched := local_days(max(hour_s, done_s), hour_s + 3600, source.zone):
            days.update(touched)
            done_s = touched[-1][1]
    return days


class Refresher:
    """Keeps the stored digests up to date. Several processes may run one on the same database."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unchecked = set(store.vessels())  # those that may have days with no digest
        with transaction(store.engine, to_write=True) as connection:
            connection.execute(CreateTable(rollups, if_not_exists=True))

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                is_idle = not self.refresh(stop, gently=True)
            except OperationalError as error:
                log.warning("the fleet view's sums cannot be brought up to date: %s", reason_of(error))
                is_idle = True
            stop.wait(IDLE_S if is_idle else 0)

    def refresh(self, stop: threading.Event, gently: bool = False) -> bool:
        """Give each vessel a turn. Returns whether more may be left."""
        c, has_worked = changed_hours.c, False
        for contact in self._store.contacts():
            with self._store.engine.connect() as connection:
                is_changed = connection.scalar(select(c.hour_s).where(c.vessel == contact.vessel).limit(1)) is not None
            if stop.is_set() or not (is_changed or contact.vessel in self._unchecked):
                continue
            began_s = time.monotonic()
            days = self._turn(StoreSource(self._store, contact), stop)
            has_worked = has_worked or days > 2 or contact.vessel in self._unchecked
            if gently:
                # Storing what arrives comes first. Keeping up takes a tenth of our time, and catching up two thirds.
                stop.wait((time.monotonic() - began_s) * (9 if days <= 2 else 0.5))
        return has_worked

    def _turn(self, source: StoreSource, stop: threading.Event) -> int:
        """Returns how many days were due."""
        vessel, r, c = source.vessel_id, rollups.c, changed_hours.c
        with self._store.engine.connect() as connection:
            held = connection.execute(
                select(r.start_s, r.end_s, r.format, r.generation).where(r.vessel == vessel)
            ).all()
            changes = select(c.hour_s, c.revision).where(c.vessel == vessel).order_by(c.hour_s.desc())
            revisions = {row.hour_s: row.revision for row in connection.execute(changes.limit(_HOURS_A_TURN))}
        generations = {row.start_s: row.generation for row in held}
        good = {(row.start_s, row.end_s) for row in held if row.format == FORMAT}
        absent = [day for day in local_days(*source.recorded(), source.zone) if day not in good]
        due = sorted(_days_of(source, list(revisions)) | set(absent[-_DAYS_A_TURN:]))
        if set(absent) <= set(due):
            self._unchecked.discard(vessel)
        else:
            self._unchecked.add(vessel)
        for span in due:
            day = source.digest(span)
            with transaction(self._store.engine, to_write=True) as connection:
                if stop.is_set() or not _save(connection, vessel, day, generations.get(span[0], 0)):
                    self._unchecked.add(vessel)
                    break
                # An hour that runs on into the next day stays noted until that day is done too.
                done = [{"hour": h, "seen": revisions.pop(h)} for h in list(revisions) if h + 3600 <= span[1]]
                if done:
                    is_unchanged = c.vessel == vessel, c.hour_s == bindparam("hour"), c.revision == bindparam("seen")
                    connection.execute(changed_hours.delete().where(*is_unchanged), done)
        return len(due)


def _save(connection: Connection, vessel: str, day: Day, generation: int) -> bool:
    """False if another process has written the day since `generation` was read."""
    (start_s, end_s), r = day.span, rollups.c
    row = {"end_s": end_s, "format": FORMAT, "generation": generation + 1}
    content = {"digest": msgpack.encode(replace(day, minutes=b"")), "minutes": day.minutes, **row}
    insert = insert_into(connection, rollups).values(vessel=vessel, start_s=start_s, **content)
    save = insert.on_conflict_do_update(
        index_elements=rollups.primary_key, set_=content, where=r.generation == generation
    )
    if not connection.execute(save, execution_options={"preserve_rowcount": True}).rowcount:
        return False
    # The days of a zone that the vessel has left would go stale unnoticed.
    overlaps = r.start_s.between(start_s - 2 * 86_400, end_s - 1), r.end_s > start_s, r.start_s != start_s
    connection.execute(rollups.delete().where(r.vessel == vessel, *overlaps))
    return True
