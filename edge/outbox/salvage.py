"""Replacing a damaged outbox file with a new one that has all that can still be read."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path

from msgspec import DecodeError, msgpack

from edge.outbox.entries import is_sound
from edge.outbox.file import Entry, OutboxFile, connect, is_plausible, is_whole, move
from edge.outbox.progress import Progress
from edge.outbox.state import CHECKPOINT, PROGRESS, RECEIPTS, RUNS, VESSEL, State, read_stored, unpack
from edge.system.host import notify
from edge.wire.messages import STREAMS, Stream
from edge.wire.ranges import Ranges, union, without

_ORDER: tuple[Stream, ...] = ("fuel", "events", "minutes", "seconds")  # in case the disk fills on the way
_ENTRIES_AT_ONCE = 2_000


def damaged_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("outbox.damaged-*"))


def salvage(path: Path, wal_bytes: int) -> tuple[Path, dict[Stream, Ranges]]:
    """Returns the damaged file's new name, and the numbers that were saved. They stay as they were.

    The file must be closed. It is renamed last, so a salvage that is cut short is made again.
    """
    fresh = path.with_name("outbox.salvage")
    for leftover in path.parent.glob(f"{fresh.name}*"):
        leftover.unlink()
    saved: dict[Stream, Ranges] = {stream: [] for stream in STREAMS}
    with closing(connect(path, is_read_only=True)) as old, closing(OutboxFile(fresh, wal_bytes)) as new:
        with suppress(sqlite3.DatabaseError):
            # With a writable schema, SQLite also reads a file that is shorter than its header says.
            old.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON")
        state = _readable_state(old)
        new.write({}, [], state)
        with suppress(sqlite3.OperationalError):  # a full disk
            for stream in _ORDER:
                entries = _readable_entries(old, stream)
                while some := list(islice(entries, _ENTRIES_AT_ONCE)):
                    new.write({stream: some}, [], {})
                    saved[stream] = union(saved[stream], [entry[:2] for entry in some])
                    notify("WATCHDOG=1\nEXTEND_TIMEOUT_USEC=60000000")
        progress = _progress_with(unpack(state, PROGRESS, Progress), saved)
        with suppress(sqlite3.OperationalError):  # without it, each loss is found when its turn comes to be sent
            new.write({}, [], {PROGRESS: zlib.compress(msgpack.encode(progress))})
    names = (path.with_name(f"outbox.damaged-{number}.db") for number in count(1))
    move(path, aside := next(name for name in names if not name.exists()))
    move(fresh, path)
    return aside, saved


def _progress_with(stored: Progress | None, saved: dict[Stream, Ranges]) -> Progress:
    progress = stored or Progress()
    for stream, own in progress.streams.items():
        if not stored and saved[stream]:
            own.next = saved[stream][-1][1]
            own.evicted = without([(0, saved[stream][0][0])])  # in the ordinary way, for all that is known
        own.evict(without([(0, own.next)], saved[stream]))
    return progress


def _readable_state(old: sqlite3.Connection) -> State:
    """Without all three parts of the bookkeeping, no record's id is known. They then all go under a new one."""
    state: State = {}
    for name in (CHECKPOINT, VESSEL, PROGRESS, RUNS, RECEIPTS):
        for index in ("", "NOT INDEXED"):
            for (value,) in _until_error(old, f"SELECT sealed FROM state {index} WHERE name = ? LIMIT 1", name):
                if isinstance(value, bytes) and is_whole(value):
                    state[name] = value
    for names in ([CHECKPOINT, VESSEL, PROGRESS, RUNS, RECEIPTS], [CHECKPOINT, VESSEL], [CHECKPOINT]):
        if PROGRESS not in names or state.keys() >= {PROGRESS, RUNS, RECEIPTS}:
            with suppress(DecodeError):
                read_stored(part := {name: state[name] for name in names if name in state}, dict.fromkeys(STREAMS, 0))
                return part
    return {}


def _readable_entries(old: sqlite3.Connection, stream: Stream) -> Iterator[Entry]:
    """Read up to a damaged page, leap over it in growing steps, and read back towards it from the far side."""
    query = f"SELECT first, end, time_s, sealed FROM {stream} WHERE first >= ? AND first < ? ORDER BY first"
    done, leap = 0, 0
    while (start := done + leap) < 2**32:
        reached = start
        for entry in _sound_entries(old, query, start, 2**32):
            if entry.first >= reached:
                reached = entry.end
                yield entry
        if reached == start:
            leap = 2 * leap or 1
        else:
            yield from _sound_entries(old, f"{query} DESC", done, start)
            done, leap = reached, 0
    yield from _sound_entries(old, f"{query} DESC", done, 2**32)


def _sound_entries(old: sqlite3.Connection, query: str, first: int, end: int) -> Iterator[Entry]:
    entries = map(Entry._make, _until_error(old, query, first, end))
    return (entry for entry in entries if is_plausible(entry) and is_sound(entry.sealed))


def _until_error(old: sqlite3.Connection, query: str, *values: object) -> Iterator[tuple[object, ...]]:
    with suppress(sqlite3.DatabaseError):
        yield from old.execute(query, values)
