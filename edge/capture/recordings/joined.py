"""Finding the captures in a file that was made by joining several, as `cat` does."""

import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from edge.capture.folder import GZIP
from edge.capture.recordings.chunks import CAPTURE_START, END, GZIP_MAGIC, ChunkReader, Mark
from edge.errors import UserError
from edge.records.events import BOOT, CLOCK, UNTRUSTED, Event, clock_step
from edge.records.times import iso_time

# Not only at the start of a line: the capture before may have been cut in the middle of one.
_HEADER = re.compile(re.escape(CAPTURE_START) + rb"\d{1,4}[\r\n]")
_HEADER_BYTES = len(CAPTURE_START) + 5
_MEMBER = re.compile(GZIP_MAGIC + b"\x08")  # 8 is deflate, the only method
_BLOCK_BYTES = 1 << 18
_MEMBER_HEAD_BYTES = 2048  # enough for a file name, the code tables and the first line
# Marks inside a gzip stream take memory, so in a long file several captures share one.
_MAX_MARKS = 256
_MAX_OVERLAP_MS = 5_000  # between one run and the next, whose clocks may differ a little


class Part(NamedTuple):
    """Some of a file's text: `text_bytes` of it, from `skip_bytes` after `start`. By default, all."""

    start: Mark = Mark()
    skip_bytes: int = 0
    text_bytes: int = END
    offset: int = 0  # roughly where in the file it begins
    stop: int = END  # the byte of the file at which reading must end


def joined_parts(path: Path) -> list[Part]:
    """One for each capture in the file, in the file's order."""
    starts = sorted({0, *_gzipped_captures(path)})
    spacing_bytes = path.stat().st_size // _MAX_MARKS
    return [part for start, stop in pairwise([*starts, END]) for part in _parts(path, start, stop, spacing_bytes)]


def refusing_disorder(batches: Iterator[list[Event]], name: str) -> Iterator[list[Event]]:
    """For a capture with no header, which may be several. Raises UserError if a run goes back over time covered."""
    last: Event | None = None
    has_gone_back = False
    for events in batches:
        for event in events:
            time_ms, _, kind, payload = event
            if has_gone_back and kind == CLOCK and clock_step(payload)[1] not in UNTRUSTED:
                raise UserError(
                    f"{name} goes back to {iso_time(time_ms // 1000)}. It seems to be captures that were joined out "
                    "of order without their `# edge capture` lines, so fuel would count twice. Replay the originals."
                )
            has_gone_back = kind == BOOT and last is not None and time_ms < last[0] - _MAX_OVERLAP_MS
            last = event
        yield events


def _gzipped_captures(path: Path) -> Iterator[int]:
    """Their offsets. They are sought in the packed bytes, because inflating cannot pass a capture that was cut off."""
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, _BLOCK_BYTES):
            file.seek(offset)
            block = file.read(_BLOCK_BYTES + _MEMBER_HEAD_BYTES)
            for found in _MEMBER.finditer(block):
                head = block[found.start() : found.start() + _MEMBER_HEAD_BYTES]
                try:
                    if zlib.decompressobj(GZIP).decompress(head, len(CAPTURE_START)) == CAPTURE_START:
                        yield offset + found.start()
                except zlib.error:
                    continue


def _parts(path: Path, start: int, stop: int, spacing_bytes: int) -> Iterator[Part]:
    """Splits the text between two offsets at each header. Names that end in `_at` are places in that text."""
    part, part_at = Part(Mark(start), offset=start, stop=stop), 0
    kept, kept_at = part.start, 0
    tail, chunk_at = b"", 0
    for mark, chunk in ChunkReader(path, part.start, stop):
        text = tail + chunk
        for found in _HEADER.finditer(text) if b"#" in text else ():
            if (header_at := chunk_at - len(tail) + found.start()) > part_at + len(BOM_UTF8):
                yield part._replace(text_bytes=header_at - part_at)
                part, part_at = Part(kept, header_at - kept_at, offset=mark.offset, stop=stop), header_at
        # The next header may begin in the tail, which the mark must not be beyond.
        if len(chunk) >= _HEADER_BYTES and (mark.is_plain or mark.offset - kept.offset > spacing_bytes):
            kept, kept_at = mark, chunk_at
        tail, chunk_at = text[-_HEADER_BYTES:], chunk_at + len(chunk)
    yield part
