"""The size-capped log of records that a gateway owes to shore, with the core's checkpoint beside it.

New records wait in memory until a write succeeds, and all but fuel are sent from there too.
"""

import logging
import shutil
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from msgspec import DecodeError, msgpack

from edge.errors import UserError
from edge.outbox.file import Entry, OutboxFile
from edge.outbox.progress import Progress
from edge.records.grid import Grid
from edge.records.status import OutboxStatus
from edge.records.types import Alert, Record, Seconds, Vessel
from edge.wire.compact import pack_records, unpack_records
from edge.wire.messages import STREAMS, Stream, count_records, start_of, stream_of
from edge.wire.newer import WireRecord, known_part, read_record
from edge.wire.ranges import Range, Ranges, size, without

log = logging.getLogger(__name__)

MAX_UNSAVED_BYTES = 8_000_000
EVICTION_ORDER: tuple[Stream, ...] = ("seconds", "minutes", "events", "fuel")
# Few enough for an entry to make a message of at most about 4 kB as JSON.
_ENTRY_RECORDS: dict[Stream, int] = {"fuel": 6, "minutes": 2, "seconds": 20}
_ENTRY_OVERHEAD_BYTES = 24
_LOW_DISK_BYTES = 4_000_000
_PROGRESS = "ledger"  # its name in the file
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


class Outbox:
    """Numbers records, stores them with the core's checkpoint, and keeps them until their room is needed.

    A fault of the disk does not raise: `status` reports it. Confirmed records are evicted first, and fuel last. One
    thread commits and others send. `progress` is used only under `lock`, and is saved with the next commit.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.coarseness = 1  # makes entries, and so the smallest messages, this many times larger and quicker to handle
        self.lock = threading.RLock()
        self.progress = Progress()
        self.on_commit: Callable[[], None] = lambda: None
        self.last_alert: Range = (0, 0)  # the number of the latest Alert that opened
        self._newest_s = 0  # the time of the latest entry since the start
        self._path = folder / "outbox.db"
        self._wal_bytes = min(1_000_000, max_bytes // 8)
        self._max_bytes = max_bytes - self._wal_bytes
        self._file: OutboxFile | None = None
        self._state: dict[str, bytes] = {}
        self._unsaved_state: set[str] = set()
        self._unsaved: dict[Stream, list[Entry]] = {stream: [] for stream in STREAMS}
        self._evictions: list[tuple[Stream, Range]] = []
        self._used_bytes = 0
        self._fault = self._damage = ""
        self._closed = False
        self._save()
        self.vessel = _known_vessel(self._get_state("vessel"))  # the latest, even once it is evicted

    def commit(self, records: list[Record], checkpoint: bytes) -> None:
        """Store both or neither."""
        entries = list(_pack(records, self.coarseness))
        with self.lock:
            events = (record for record in records if stream_of(record) == "events")
            for number, event in enumerate(events, self.progress.streams["events"].next):
                if isinstance(event, Vessel):
                    self.vessel = event
                    self._set_state("vessel", msgpack.encode(event))
                elif isinstance(event, Alert) and event.end_s is None:
                    self.last_alert = number, number + 1
            for stream, length, time_s, sealed in entries:
                self._append(stream, length, time_s, sealed)
            self._set_state("checkpoint", checkpoint)
            self._save()
        self.on_commit()

    def checkpoint(self) -> bytes | None:
        return self._get_state("checkpoint")

    def save(self) -> None:
        """Write the progress now."""
        with self.lock:
            self._save()

    def close(self) -> None:
        with self.lock:
            self._save()
            self._closed = True
            if self._file:
                self._file.close()
                self._file = None

    def read(self, outbox_id: str, stream: Stream, wanted: Range, limit: int) -> list[tuple[Range, list[WireRecord]]]:
        """Up to `limit` consecutive entries from the start of `wanted`. One that is damaged counts as dropped."""
        with self.lock:
            own, entries = self.progress.streams[stream], self._entries(stream, wanted, limit)
            if outbox_id != self.progress.id or self._closed:
                return []
            if not self._fault and wanted[0] < (found := entries[0].first if entries else wanted[1]):
                own.evict([(wanted[0], min(found, own.next))])
        result: list[tuple[Range, list[WireRecord]]] = []
        for first, end, _, sealed in entries:
            if result and first != result[-1][0][1]:
                break
            try:
                result.append(((first, end), _unseal(sealed)))
            except (ValueError, DecodeError) as error:
                log.warning("%s %d to %d are unreadable, and count as dropped: %s", stream, first, end - 1, error)
                with self.lock:
                    self._evict(stream, [(first, end)])
        return result

    def sendable_to(self, stream: Stream) -> int:
        """Fuel leaves only once its checkpoint is on disk: a restart from an older one would settle it again."""
        unsaved = self._unsaved[stream]
        return unsaved[0].first if unsaved and stream == "fuel" else self.progress.streams[stream].next

    def first_recent(self, stream: Stream, age_s: float) -> int:
        """The number from which the stream's records are at most this much older than the newest."""
        time_s = int(self._newest_s - age_s)
        with self.lock, self._surviving():
            old = [entry.end for entry in self._unsaved[stream] if entry.time_s < time_s]
            if self._newest_s:
                return old[-1] if old else self._file.end_before(stream, time_s) if self._file else 0
        return self.progress.streams[stream].next

    def status(self) -> OutboxStatus:
        with self.lock:
            status = OutboxStatus(problem=self._fault or self._damage)
            oldest, stored, confirmed = [], 0, 0
            for stream, own in self.progress.streams.items():
                unsent = own.unsent()
                status.backlog += size(unsent)
                status.unconfirmed += size(without(own.sent, own.confirmed, own.evicted))
                oldest += [entry.time_s for pair in unsent[:1] for entry in self._entries(stream, pair, 1)]
                stored += own.next - size(own.evicted)
                confirmed += size(without(own.confirmed, own.evicted))
                if own.dropped:
                    status.dropped[stream] = own.dropped
            status.oldest_unsent_s = min(oldest, default=None)
            # Confirmed records give way, so they count as room. Their share of the bytes is taken from their number.
            status.room_bytes = max(0, self._max_bytes - self._used_bytes * (stored - confirmed) // max(stored, 1))
            return status

    def _append(self, stream: Stream, length: int, time_s: int, sealed: bytes) -> None:
        own = self.progress.streams[stream]
        self._unsaved[stream].append(Entry(own.next, own.next + length, time_s, sealed))
        own.next += length
        self._newest_s = time_s

    def _entries(self, stream: Stream, wanted: Range, limit: int) -> list[Entry]:
        entries = []
        with self._surviving():
            entries = self._file.read(stream, wanted, limit) if self._file else []
        entries += [entry for entry in self._unsaved[stream] if entry.end > wanted[0] and entry.first < wanted[1]]
        return entries[:limit]

    def _set_state(self, name: str, value: bytes) -> None:
        if (sealed := zlib.compress(value, 1)) != self._state.get(name):
            self._state[name] = sealed
            self._unsaved_state.add(name)

    def _get_state(self, name: str) -> bytes | None:
        return zlib.decompress(self._state[name]) if name in self._state else None

    def _save(self) -> None:
        # After a damaged file has been set aside, the second try starts a new one.
        for _ in range(0 if self._closed else 2):
            with self._surviving():
                self._write(self._file or self._open())
                return
        self._shed_unsaved()

    def _write(self, file: OutboxFile) -> None:
        needed = self._unsaved_bytes() + sum(len(self._state[name]) for name in self._unsaved_state)
        if not self._evictions:
            self._make_room(file, needed)
        self._set_state(_PROGRESS, msgpack.encode(self.progress))
        file.write(self._unsaved, self._evictions, {name: self._state[name] for name in self._unsaved_state})
        self._unsaved, self._evictions, self._unsaved_state = {stream: [] for stream in STREAMS}, [], set()
        self._used_bytes = file.used_bytes()
        if self._fault:
            self._fault = ""
            for marker in self._markers():
                marker.unlink()

    def _open(self) -> OutboxFile:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = file = OutboxFile(self._path, self._wal_bytes)
        state = file.state
        if _PROGRESS in state:
            self._adopt(msgpack.decode(zlib.decompress(state[_PROGRESS]), type=Progress))
        self._state = state | self._state
        self._used_bytes = file.used_bytes()
        return file

    def _adopt(self, progress: Progress) -> None:
        """Carry on from stored progress, renumbering whatever was committed while the file could not be opened."""
        for marker in self._markers():
            _, outbox_id, *numbers = marker.name.split(".")
            for (stream, own), number in zip(progress.streams.items(), map(int, numbers), strict=False):
                if outbox_id == progress.id and number > own.next and stream != "fuel":
                    own.evict([(own.next, number)])
                    own.next = number
        self._renumber(progress)
        self._fault = self._fault or "opening"  # so that the first write clears the markers

    def _renumber(self, progress: Progress) -> None:
        self.progress, unsaved = progress, self._unsaved
        self._unsaved, self._evictions = {stream: [] for stream in STREAMS}, []
        for stream, entries in unsaved.items():
            for entry in entries:
                self._append(stream, entry.end - entry.first, entry.time_s, entry.sealed)

    def _make_room(self, file: OutboxFile, needed: int) -> None:
        excess = self._used_bytes + needed - self._max_bytes
        is_over_cap = excess > 0
        if not is_over_cap and shutil.disk_usage(self._path.parent).free < _LOW_DISK_BYTES:
            excess = 2 * needed - file.reusable_bytes()
        if excess <= 0:
            return
        # A slice at a time: evicting at every commit would double the pages that it writes.
        excess += min(self._max_bytes // 50, 200_000)
        for only_confirmed in (True, False) if is_over_cap else (True,):
            for stream in EVICTION_ORDER:
                own = self.progress.streams[stream]
                for first, end in without(own.confirmed if only_confirmed else [(0, own.next)], own.evicted):
                    while excess > 0 and (entries := self._entries(stream, (first, end), 200)):
                        for entry in entries:
                            excess -= len(entry.sealed) + _ENTRY_OVERHEAD_BYTES
                            if excess <= 0:
                                break
                        self._evict(stream, [(min(first, entries[0].first), entry.end)])
                        first = entry.end

    def _evict(self, stream: Stream, ranges: Ranges) -> None:
        self.progress.streams[stream].evict(ranges)
        for first, end in ranges:
            self._evictions.append((stream, (first, end)))
            self._unsaved[stream] = [entry for entry in self._unsaved[stream] if not first <= entry.first < end]

    def _shed_unsaved(self) -> None:
        excess = self._unsaved_bytes() - MAX_UNSAVED_BYTES
        for stream in EVICTION_ORDER:
            while excess > 0 and self._unsaved[stream]:
                entry = self._unsaved[stream].pop(0)
                self.progress.streams[stream].evict([(entry.first, entry.end)])
                excess -= len(entry.sealed) + _ENTRY_OVERHEAD_BYTES
        # Shore may get records that the file never will. A restart must not use their numbers again, and a full
        # disk still has room for an empty file's name.
        if self._file:
            numbers = ".".join(str(own.next) for own in self.progress.streams.values())
            marker = self._path.with_name(f"unsaved.{self.progress.id}.{numbers}")
            with suppress(OSError):
                for old in self._markers():
                    old.replace(marker)
                marker.touch()

    def _markers(self) -> list[Path]:
        return sorted(self._path.parent.glob("unsaved.*"))

    def _unsaved_bytes(self) -> int:
        return sum(len(entry.sealed) + _ENTRY_OVERHEAD_BYTES for entries in self._unsaved.values() for entry in entries)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Note a fault of the disk, and carry on after the block."""
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise UserError(f"{self._path} is in use. Is another `edge run` using this storage folder?") from None
            if code in _DAMAGE_CODES:
                self._set_aside(error)
            elif (fault := f"the outbox cannot be written ({error}); new records wait in memory") != self._fault:
                log.warning(fault)
                self._fault = fault

    def _set_aside(self, error: Exception) -> None:
        if self._file:
            self._file.close()
            self._file = None
        names = (self._path.with_name(f"outbox.damaged-{number}.db") for number in count(1))
        aside = next(name for name in names if not name.exists())
        for suffix in ("-wal", ""):
            with suppress(OSError):
                Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        self._damage = f"the outbox was damaged ({error}) and is set aside as {aside.name}"
        log.warning(self._damage)
        fresh = Progress(used_bytes=self.progress.used_bytes)
        for stream, own in self.progress.streams.items():
            own.evict(without([(0, own.next)], [entry[:2] for entry in self._unsaved[stream]]))
            fresh.streams[stream].dropped = own.dropped
        self._renumber(fresh)
        self._unsaved_state = set(self._state)


def _pack(records: list[Record], coarseness: int) -> Iterator[tuple[Stream, int, int, bytes]]:
    """Each entry's stream, number of records, time and content."""
    for stream in STREAMS:
        most = 1 if stream == "events" else _ENTRY_RECORDS[stream] * coarseness
        own = [record for record in records if stream_of(record) == stream]
        parts = [own[at : at + most] for at in range(0, len(own), most)]
        if blocks := [record for record in own if isinstance(record, Seconds)]:
            grid = Grid.join(blocks)
            parts = [[grid.cut(at, at + most).seconds()] for at in range(0, len(grid.time_s), most)]
        for part in parts:
            packed = pack_records(part)
            yield stream, count_records(part), start_of(part[0]), packed + zlib.crc32(packed).to_bytes(4)


def _unseal(sealed: bytes) -> list[WireRecord]:
    # SQLite does not notice a flipped bit, which would pass as a reading.
    if not isinstance(sealed, bytes) or zlib.crc32(sealed[:-4]).to_bytes(4) != sealed[-4:]:
        raise ValueError("the checksum is wrong")
    return unpack_records(sealed[:-4])


def _known_vessel(packed: bytes | None) -> Vessel | None:
    known = known_part(read_record(msgpack.decode(packed))) if packed else None
    return known if isinstance(known, Vessel) else None
