"""A recording's lines, plain or gzipped, up to wherever a power cut ended it."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from edge.capture.folder import GZIP

# The standard allows 82 characters, but gateways glue sentences together by the dozen.
MAX_LINE_CHARS = 16_384
_CHUNK_BYTES = 1 << 17
_GZIP_MAGIC = b"\x1f\x8b"


class LineReader:
    """Iterates over lists of lines. Bytes are read as Latin-1, so junk from a serial line cannot fail to decode."""

    def __init__(self, path: Path) -> None:
        self.path = path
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
        with self.path.open("rb") as file:
            if file.peek(2).startswith(_GZIP_MAGIC):
                yield from self._inflate(file)
                return
            while chunk := file.read(_CHUNK_BYTES):
                self.bytes_read += len(chunk)
                yield chunk

    def _inflate(self, file: BinaryIO) -> Iterator[bytes]:
        """The gzip module would throw away the last stretch before the damage."""
        inflater, data = zlib.decompressobj(GZIP), b""
        while True:
            if not data:
                data = file.read(_CHUNK_BYTES // 8)
                self.bytes_read += len(data)
                if not data:
                    yield inflater.flush()
                    return
            if inflater.eof:
                inflater = zlib.decompressobj(GZIP)
            before = inflater.copy()
            try:
                yield inflater.decompress(data, 2 * _CHUNK_BYTES)
            except zlib.error:
                # Some file systems pad a file with zeros after a power cut.
                self.is_damaged = bool(data.strip(b"\0")) and not data.endswith(b"\0\0\0\0")
                for at in range(len(data)):
                    try:
                        yield before.decompress(data[at : at + 1])
                    except zlib.error:
                        break
                return
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
