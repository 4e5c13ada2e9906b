"""The shore database, on SQLite or PostgreSQL. One Store serves any number of threads."""

import heapq
import logging
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection, exists, func, inspect, select

from edge.errors import UserError
from edge.history.caveats import Correction
from edge.records.times import END_OF_TIME_S
from edge.records.types import Fuel, Record, Seconds, Summary, Vessel
from edge.shore import schema
from edge.shore.corrections import Action, correct
from edge.shore.database import database_faults, open_database, transaction
from edge.shore.newer import count_unread
from edge.shore.presence import Contact, Outage
from edge.shore.record_rows import record_of
from edge.shore.seconds import read_seconds
from edge.shore.spans import overlapping
from edge.shore.tables import Tables
from edge.shore.upgrade import settle_some, unsettled_vessels
from edge.shore.writing import Arrivals, forget_replays, lock_contacts, read_newer_again, write
from edge.system.host import notify
from edge.wire.messages import Receipt, start_of

log = logging.getLogger(__name__)


class Store:
    """With `create`, an empty database is set up and an older one is upgraded. Otherwise it is left as it is."""

    def __init__(self, path_or_url: str | Path, create: bool = True) -> None:
        self.engine, self.id = open_database(path_or_url, create)
        with database_faults(), self.engine.connect() as connection:
            self._columns = {kind: _stored_columns(connection, kind) for kind in schema.RECORD_TABLES}
        self.is_upgraded = "derived" in self._columns[Fuel]  # false until `edge shore` has opened one of 0.1.0
        if create:
            with database_faults():
                self._settle_older_fuel()

    def close(self) -> None:
        self.engine.dispose()

    def write(self, arrivals: Arrivals) -> list[Receipt]:
        """Commit. Returns a receipt for each request."""
        with transaction(self.engine, to_write=True) as connection:
            return write(connection, arrivals)

    def add(self, vessel: str, records: Iterable[Record], replay: bool = False) -> None:
        """Store records that did not come through a broker, by the same rules."""
        records = iter(records)
        while some := list(islice(records, 500)):
            self.write(Arrivals(int(time.time()), records=[(vessel, record, replay) for record in some]))

    def vessels(self) -> list[str]:
        with self.engine.connect() as connection:
            return sorted(connection.scalars(select(schema.contacts.c.vessel)))

    def contacts(self) -> list[Contact]:
        with self.engine.connect() as connection:
            rows = connection.execute(select(schema.contacts))
            return sorted(map(Contact.from_row, rows), key=lambda contact: contact.vessel)

    def outages(self, vessel: str) -> list[Outage]:
        c = schema.outages.c
        with self.engine.connect() as connection:
            rows = connection.execute(select(c.start_s, c.end_s, c.cause).where(c.vessel == vessel).order_by(c.start_s))
            return [Outage(*row) for row in rows]

    def records(
        self,
        vessel: str,
        start_s: int | None = None,
        end_s: int | None = None,
        types: Collection[type[Record]] | None = None,
    ) -> Iterator[Record]:
        """Stream what overlaps a period, by start time, from the Vessel record that was in force."""
        period = start_s or 0, END_OF_TIME_S if end_s is None else end_s
        with transaction(self.engine, to_write=False) as connection:
            readers: list[Iterator[Record]] = [
                _read_summaries(connection, kind, self._columns[kind], vessel, *period)
                for kind in schema.RECORD_TABLES
                if types is None or kind in types
            ]
            if types is None or Seconds in types:
                readers.append(read_seconds(connection, vessel, *period))
            yield from heapq.merge(*readers, key=start_of)

    def unread_records(self, vessel: str, start_s: int = 0, end_s: int = END_OF_TIME_S) -> int:
        """How many of a period's records only a later version can read. They are in no total until then."""
        with self.engine.connect() as connection:
            return count_unread(connection, vessel, start_s, end_s)

    def read_newer_again(self, vessel: str, from_s: int = 0) -> int | None:
        """Read some of the records that another version kept. Returns the time to go on from, until all are done."""
        with transaction(self.engine, to_write=True) as connection:
            return read_newer_again(connection, vessel, from_s, int(time.time()))

    def vessels_with_newer_records(self) -> list[str]:
        vessel, kept = schema.contacts.c.vessel, schema.newer_records.c
        with self.engine.connect() as connection:
            return list(connection.scalars(select(vessel).where(exists().where(kept.vessel == vessel))))

    def forget_replays(self, vessel: str) -> int:
        """Delete all of a vessel's records that came from replays. Returns how many."""
        with transaction(self.engine, to_write=True) as connection:
            return forget_replays(connection, vessel)

    def correct(
        self, vessel: str, action: Action, span: tuple[int, int], author: str, reason: str
    ) -> Correction | None:
        """Remove or reinstate the records that start or end in a span. Returns the trace, if there were any."""
        if not self.is_upgraded:
            raise UserError("the database is of an earlier version. Start `edge shore` on it once, to upgrade it.")
        with self._locked(vessel) as tables:
            return correct(tables, vessel, action, span, author, reason)

    def forget_seconds(self, vessel: str, before_s: int) -> bool:
        """Delete up to six hours of a vessel's oldest one-second rows. Returns whether there were any."""
        c = schema.seconds.c
        with transaction(self.engine, to_write=True) as connection:
            oldest_s = connection.scalar(select(func.min(c.time_s)).where(c.vessel == vessel))
            if oldest_s is None or oldest_s >= before_s:
                return False
            is_old = c.time_s < min(before_s, oldest_s + 6 * 3600)
            connection.execute(schema.seconds.delete().where(c.vessel == vessel, is_old))
            return True

    def _settle_older_fuel(self) -> None:
        """In many short transactions, so that a start that is cut short loses none of the work."""
        with self.engine.connect() as connection:
            vessels = unsettled_vessels(connection)
        for vessel in vessels:
            log.info("settling the fuel that an earlier version stored for %s", vessel)
            from_s: int | None = 0
            while from_s is not None:
                notify("EXTEND_TIMEOUT_USEC=90000000")
                with self._locked(vessel) as tables:
                    from_s = settle_some(tables, vessel, from_s)

    @contextmanager
    def _locked(self, vessel: str) -> Iterator[Tables]:
        """To change one vessel's stored records, while nothing of hers can arrive."""
        with transaction(self.engine, to_write=True) as connection:
            lock_contacts(connection, {vessel})
            yield (tables := Tables(connection, [vessel], int(time.time())))
            tables.finish()


def _stored_columns(connection: Connection, kind: type[Summary]) -> list[str]:
    """A database that `edge shore` has not migrated yet lacks the later ones."""
    table = schema.RECORD_TABLES[kind]
    return [column["name"] for column in inspect(connection).get_columns(table.name) if column["name"] in table.c]


def _read_summaries(
    connection: Connection, kind: type[Summary], columns: Sequence[str], vessel: str, start_s: int, end_s: int
) -> Iterator[Summary]:
    table, streaming = schema.RECORD_TABLES[kind], {"yield_per": 1_000}
    if "end_s" in table.c:
        period = {"vessel": vessel, "start_s": start_s, "end_s": end_s}
        result = connection.execute(overlapping(table, *columns), period, execution_options=streaming)
    else:
        c = table.c
        if kind is Vessel:
            start_s = connection.scalar(select(func.max(c.time_s)).where(c.vessel == vessel, c.time_s <= start_s)) or 0
        else:
            start_s -= 59  # a minute that began earlier reaches in
        query = select(*(c[name] for name in columns)).order_by(c.time_s)
        query = query.where(c.vessel == vessel, c.time_s >= start_s, c.time_s < end_s)
        result = connection.execute(query, execution_options=streaming)
    names = list(map(str, result.keys()))
    for row in result:
        yield record_of(kind, zip(names, row, strict=True))
