"""The outbox's SQLite file. Every method may raise sqlite3.Error."""

import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from edge.errors import UserError
from edge.wire.messages import STREAMS, Stream
from edge.wire.ranges import Range

FORMAT_VERSION = 1
# A commit rewrites whole pages, and ours are a few kB: small pages halve the wear on the flash.
_PAGE_BYTES = 1024


class Entry(NamedTuple):
    """A few consecutive records of one stream: the unit that is stored, sent and evicted."""

    first: int
    end: int
    time_s: int
    sealed: bytes


class OutboxFile:
    """Holds the file's lock until it is closed. A `write` is all or nothing, and survives a power cut once it returns.

    It leaves alone any table or state that it does not know. Raises UserError for a later format.
    """

    def __init__(self, path: Path, wal_bytes: int) -> None:
        self._db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(path, wal_bytes)
            self.state = self._read_state()  # as it was on opening
        except (sqlite3.Error, UserError):
            self._db.close()
            raise

    def _prepare(self, path: Path, wal_bytes: int) -> None:
        # The exclusive lock keeps a second gateway out, and spares the shared-memory file that a full disk refuses.
        self._db.executescript(f"""
            PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -500;
            PRAGMA wal_autocheckpoint = {wal_bytes // 2 // _PAGE_BYTES}; PRAGMA journal_size_limit = {wal_bytes}""")
        if (version := self._pragma("user_version")) > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer harbour-edge (format {version}). Install that version.")
        if not version:
            columns = "first INTEGER PRIMARY KEY, end INTEGER NOT NULL, time_s INTEGER NOT NULL, sealed BLOB NOT NULL"
            tables = "".join(f"CREATE TABLE {stream} ({columns});" for stream in STREAMS)
            self._db.executescript(f"""
                BEGIN; {tables} CREATE TABLE state (name TEXT NOT NULL UNIQUE, sealed BLOB NOT NULL);
                PRAGMA user_version = {FORMAT_VERSION}; COMMIT""")

    def _read_state(self) -> dict[str, bytes]:
        state = dict(self._db.execute("SELECT name, sealed FROM state"))
        try:
            for sealed in state.values():
                zlib.decompress(sealed)
        except (zlib.error, TypeError):
            error = sqlite3.DatabaseError("its checksum is wrong")
            error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise error from None
        return state

    def write(
        self,
        added: dict[Stream, list[Entry]],
        evicted: Iterable[tuple[Stream, Range]],
        state: dict[str, bytes],
    ) -> None:
        self._db.execute("BEGIN")
        with self._db:
            for stream, pair in evicted:
                self._db.execute(f"DELETE FROM {stream} WHERE first >= ? AND first < ?", pair)
            for stream, entries in added.items():
                self._db.executemany(f"INSERT INTO {stream} VALUES (?, ?, ?, ?)", entries)
            upsert = "INSERT INTO state VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed"
            self._db.executemany(upsert, state.items())

    def read(self, stream: Stream, wanted: Range, limit: int) -> list[Entry]:
        """The first entries that hold any of the wanted numbers."""
        query = f"""SELECT * FROM {stream} WHERE first < ?2 AND end > ?1
            AND first >= coalesce((SELECT max(first) FROM {stream} WHERE first <= ?1), 0) ORDER BY first LIMIT ?3"""
        return list(map(Entry._make, self._db.execute(query, (*wanted, limit))))

    def end_before(self, stream: Stream, time_s: int) -> int:
        """The number that follows the last entry from before a time."""
        query = f"SELECT end FROM {stream} WHERE time_s < ? ORDER BY first DESC LIMIT 1"
        return int((self._db.execute(query, (time_s,)).fetchone() or [0])[0])

    def used_bytes(self) -> int:
        return self._pragma("page_count") * _PAGE_BYTES - self.reusable_bytes()

    def reusable_bytes(self) -> int:
        return self._pragma("freelist_count") * _PAGE_BYTES

    def close(self) -> None:
        self._db.close()

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
