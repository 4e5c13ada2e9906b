"""The outbox's SQLite file. Every method may raise sqlite3.Error."""

import sqlite3
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edge.errors import UserError
from edge.wire.messages import STREAMS, Stream
from edge.wire.ranges import Range

FILE_NAME = "outbox.db"
FORMAT_VERSION = 1
# A commit rewrites whole pages, and ours are a few kB: small pages halve the wear on the flash.
_PAGE_BYTES = 1024


class Entry(NamedTuple):
    """A few consecutive records of one stream: the unit that is stored, sent and evicted."""

    first: int
    end: int
    time_s: int
    sealed: bytes


class Damaged(sqlite3.DatabaseError):
    """Damage that SQLite itself does not notice."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class OutboxFile:
    """Holds the file's lock until it is closed. A `write` is all or nothing, and survives a power cut once it returns.

    It leaves alone any table or state that it does not know. Raises UserError for a later format.
    """

    def __init__(self, path: Path, wal_bytes: int, is_read_only: bool = False) -> None:
        self._db = connect(path, is_read_only)
        try:
            self._prepare(path, wal_bytes, is_read_only)
            self.state = dict(self._db.execute("SELECT name, sealed FROM state"))  # as it was on opening
            if not all(map(is_whole, self.state.values())):
                raise Damaged("its checksum is wrong")
        except (sqlite3.Error, UserError):
            self._db.close()
            raise

    def _prepare(self, path: Path, wal_bytes: int, is_read_only: bool) -> None:
        # The exclusive lock keeps a second gateway out, and spares the shared-memory file that a full disk refuses.
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -500")
        if (version := self._pragma("user_version")) > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer harbour-edge (format {version}). Install that version.")
        if is_read_only:
            return
        columns = "first INTEGER PRIMARY KEY, end INTEGER NOT NULL, time_s INTEGER NOT NULL, sealed BLOB NOT NULL"
        tables = "".join(f"CREATE TABLE IF NOT EXISTS {stream} ({columns});" for stream in STREAMS)
        self._db.executescript(f"""
            PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;
            PRAGMA wal_autocheckpoint = {wal_bytes // 2 // _PAGE_BYTES}; PRAGMA journal_size_limit = {wal_bytes};
            BEGIN IMMEDIATE; {tables}
            CREATE TABLE IF NOT EXISTS state (name TEXT NOT NULL UNIQUE, sealed BLOB NOT NULL);
            {"" if version else f"PRAGMA user_version = {FORMAT_VERSION};"} COMMIT""")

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
                # A commit that reported a failure of the disk may have reached it after all.
                self._db.executemany(f"INSERT OR REPLACE INTO {stream} VALUES (?, ?, ?, ?)", entries)
            upsert = "INSERT INTO state VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed"
            self._db.executemany(upsert, state.items())

    def read(self, stream: Stream, wanted: Range, limit: int) -> list[Entry]:
        """The first entries that hold any of the wanted numbers."""
        query = f"""SELECT first, end, time_s, sealed FROM {stream} WHERE first < ?2 AND end > ?1
            AND first >= coalesce((SELECT max(first) FROM {stream} WHERE first <= ?1), 0) ORDER BY first LIMIT ?3"""
        entries = list(map(Entry._make, self._db.execute(query, (*wanted, limit))))
        if not all(map(is_plausible, entries)):
            raise Damaged("an entry's numbers are wrong")
        return entries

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


def connect(path: Path, is_read_only: bool) -> sqlite3.Connection:
    # A file that is open only for reading cannot take the exclusive lock, or make a log. Without locks, SQLite still
    # reads the log that a power cut left, which `immutable` would pass over.
    reading = "?mode=ro&vfs=unix-none" if Path(f"{path}-wal").exists() else "?mode=ro&immutable=1"
    uri = path.absolute().as_uri() + (reading if is_read_only else "")
    return sqlite3.connect(uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True)


def move(path: Path, target: Path) -> None:
    """Rename a closed file, with its log."""
    with suppress(FileNotFoundError):
        Path(f"{path}-wal").rename(f"{target}-wal")
    path.rename(target)


def is_whole(value: bytes) -> bool:
    """Whether a value of the state passes its checksum."""
    try:
        zlib.decompress(value)
    except (zlib.error, TypeError):
        return False
    return True


def is_plausible(entry: Entry) -> bool:
    return all(isinstance(number, int) for number in entry[:3]) and 0 <= entry.first < entry.end < 2**32
