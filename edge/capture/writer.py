"""Writing events to rotating, compressed captures. A disk that fails loses events and stops nothing."""

import logging
import os
import shutil
import zlib
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge.capture.folder import GZIP, RESERVE_BYTES, capture_name, captures_in, prune, seal
from edge.capture.text import Origin, config_lines, origin_line
from edge.records.events import HEADER, SETTINGS, Event, format_event

_HOUR_MS = 3_600_000
_MAX_TEXT_BYTES = 16_000_000  # a start after a crash holds one file's text in memory
# Of the cap. The closed files leave room for the open one, and for what comes between two looks at its size.
_FILE_SHARE, _CLOSED_SHARE = 0.1, 0.8

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """A point between two events."""

    file: int
    text_bytes: int


class CaptureWriter:
    """Files are numbered on from `after`, or from the newest in the folder. Each has `origin` and `settings`."""

    def __init__(self, folder: Path, max_bytes: float, after: int = 0) -> None:
        self.max_bytes = max_bytes
        self.place = Place(max([after, *captures_in(folder)]) + 1, 0)
        self.problem = ""
        self.origin: Origin | None = None
        self.settings = ""  # the payload of the last SETTINGS event
        self._folder = folder
        self._file: FileIO | None = None
        self._may_open = True
        self._deflater = zlib.compressobj(wbits=GZIP)
        self._hour = self._file_hour = 0

    def write(self, events: list[Event]) -> None:
        """When this returns, the events survive the death of the process."""
        # Before any return, because the next file must have the right config even if these events are lost.
        head = "" if self._file else self._head()
        text = (head + "".join(map(self._line, events))).encode("latin-1", "replace")
        if not events or not (self._file or self._may_open):
            return
        self._hour = events[-1][0] // _HOUR_MS
        try:
            if self._file is None:
                self._open(events[0][0])
            self._append(self._deflater.compress(text) + self._deflater.flush(zlib.Z_SYNC_FLUSH))
        except OSError as error:
            self._give_up(error)
            return
        self.place = Place(self.place.file, self.place.text_bytes + len(text))
        if self.problem:
            self.problem = ""
            log.info("captures are being written again")

    def sync(self) -> None:
        """When this returns, what was written survives a power cut. A disk that had failed gets another try."""
        self._may_open = True
        try:
            if self._file:
                os.fdatasync(self._file.fileno())
        except OSError as error:
            self._give_up(error)

    def rotate_if_due(self) -> None:
        """Call this once nothing before `place` is needed for a restart, because old files may be deleted."""
        if not self._file:
            return
        is_large = self._file.tell() >= _FILE_SHARE * self.max_bytes or self.place.text_bytes >= _MAX_TEXT_BYTES
        if is_large or self._hour != self._file_hour:
            self.close()
            return
        with suppress(OSError):  # a disk this broken fails the next write, which reports it
            if shutil.disk_usage(self._folder).free < RESERVE_BYTES:
                prune(self._folder, self.max_bytes)

    def close(self) -> None:
        """Finish the file. A later write starts the next."""
        if self._file:
            try:
                self._append(self._deflater.flush())
                os.fdatasync(self._file.fileno())
            except OSError as error:
                self._give_up(error)
            self._leave_file()

    def _head(self) -> str:
        origin = origin_line(replace(self.origin, file=self.place.file)) if self.origin else ""
        return HEADER + origin + (config_lines(self.settings) if self.settings else "")

    def _line(self, event: Event) -> str:
        if event[2] != SETTINGS:
            return format_event(event)
        is_new, self.settings = event[3] != self.settings, event[3]
        return config_lines(self.settings) if is_new else ""

    def _open(self, time_ms: int) -> None:
        self._folder.mkdir(exist_ok=True)
        prune(self._folder, _CLOSED_SHARE * self.max_bytes)
        self._file = FileIO(self._folder / capture_name(self.place.file, time_ms), "x")
        self._deflater = zlib.compressobj(wbits=GZIP)
        self._file_hour = self._hour
        # The new name, too, has to survive a power cut.
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _append(self, packed: bytes) -> None:
        while packed and self._file:
            packed = packed[self._file.write(packed) :]

    def _give_up(self, error: OSError) -> None:
        problem = f"captures cannot be written to {self._folder}: {error.strerror}"
        if problem != self.problem:
            log.error("%s. Readings are still taken and sent.", problem)
        self.problem, self._may_open = problem, False
        if self._file:
            with suppress(OSError):
                seal(Path(str(self._file.name)))
            self._leave_file()

    def _leave_file(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
            self._file, self.place = None, Place(self.place.file + 1, 0)
