"""A recording's lines, plain or gzipped, up to wherever a power cut ended it."""

from collections.abc import Iterator
from pathlib import Path

from edge.capture.recordings.chunks import ChunkReader
from edge.capture.recordings.joined import Part

# The standard allows 82 characters, but gateways glue sentences together by the dozen.
MAX_LINE_CHARS = 16_384


class LineReader:
    """Iterates over lists of lines. Bytes are read as Latin-1, so junk from a serial line cannot fail to decode."""

    def __init__(self, path: Path, part: Part | None = None) -> None:
        self.path = path
        self._part = part or Part()
        self.bytes_read = 0
        self.long_lines = 0
        self.is_damaged = False  # the gzip stream is corrupt, as opposed to merely unfinished
        self.unfinished = ""  # what followed the last line end

    def __iter__(self) -> Iterator[list[str]]:
        rest, is_first = "", True
        for chunk in self._chunks():
            if is_first:
                chunk, is_first = chunk.removeprefix(b"\xef\xbb\xbf"), False
            *lines, rest = (rest + chunk.decode("latin-1")).replace("\r", "\n").split("\n")
            rest = rest[: MAX_LINE_CHARS + 1]
            lines = list(filter(None, lines))
            if lines and max(map(len, lines)) > MAX_LINE_CHARS:
                self.long_lines += sum(len(line) > MAX_LINE_CHARS for line in lines)
                lines = [line for line in lines if len(line) <= MAX_LINE_CHARS]
            yield lines
        self.unfinished = rest if len(rest) <= MAX_LINE_CHARS else ""

    def _chunks(self) -> Iterator[bytes]:
        part = self._part
        reader, to_skip, to_read = ChunkReader(self.path, part.start, part.stop), part.skip_bytes, part.text_bytes
        for _, chunk in reader:
            wanted, to_skip = chunk[to_skip:][:to_read], max(0, to_skip - len(chunk))
            to_read -= len(wanted)
            self.bytes_read = max(0, reader.offset - part.offset)
            if wanted:
                yield wanted
            if not to_read:
                return
        self.is_damaged = reader.is_damaged
