"""A file's text in chunks, plain or gzipped, from any point that an earlier reading marked."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from edge.capture.folder import GZIP

CAPTURE_START = b"# edge capture "
GZIP_MAGIC = b"\x1f\x8b"
END = sys.maxsize
_CHUNK_BYTES = 1 << 17


class Mark(NamedTuple):
    """A point from which a file can be read. With only an offset, the bytes there show whether they are gzip."""

    offset: int = 0
    inflater: "zlib._Decompress | None" = None  # as it was at this point; about 40 kB
    is_plain: bool = False


class ChunkReader:
    """Iterates over chunks of text, each with the mark of its start, up to the byte `stop` of the file."""

    def __init__(self, path: Path, start: Mark, stop: int) -> None:
        self._path, self._start, self._stop = path, start, stop
        self.offset = start.offset  # as far as the file has been read
        self.is_damaged = False  # the gzip stream is corrupt, as opposed to merely unfinished

    def __iter__(self) -> Iterator[tuple[Mark, bytes]]:
        with self._path.open("rb") as file:
            self.offset, inflater, is_plain = self._start
            file.seek(self.offset)
            is_gzip = not is_plain and (inflater or file.read(2) == GZIP_MAGIC)
            file.seek(self.offset)
            if is_gzip:
                yield from self._inflate(file, inflater.copy() if inflater else zlib.decompressobj(GZIP))
            else:
                yield from self._plain(file)

    def _read(self, file: BinaryIO, size: int) -> bytes:
        data = file.read(min(size, self._stop - self.offset))
        self.offset += len(data)
        return data

    def _plain(self, file: BinaryIO) -> Iterator[tuple[Mark, bytes]]:
        while chunk := self._read(file, _CHUNK_BYTES):
            yield Mark(self.offset - len(chunk), is_plain=True), chunk

    def _inflate(self, file: BinaryIO, inflater: "zlib._Decompress") -> Iterator[tuple[Mark, bytes]]:
        """The gzip module would throw away the last stretch before the damage."""
        data = b""
        while data := data or self._read(file, _CHUNK_BYTES // 8):
            if inflater.eof:
                data += self._read(file, len(CAPTURE_START))
                if data.startswith(CAPTURE_START):  # a plain capture was joined on
                    self.offset = file.seek(self.offset - len(data))
                    yield from self._plain(file)
                    return
                inflater = zlib.decompressobj(GZIP)
            before = inflater.copy()
            mark = Mark(self.offset - len(data), before)
            try:
                yield mark, inflater.decompress(data, 2 * _CHUNK_BYTES)
            except zlib.error:
                # Some file systems pad a file with zeros after a power cut.
                self.is_damaged = bool(data.strip(b"\0")) and not data.endswith(b"\0\0\0\0")
                yield mark, _up_to_damage(before.copy(), data)
                return
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        yield Mark(self.offset, inflater.copy()), inflater.flush()


def _up_to_damage(inflater: "zlib._Decompress", data: bytes) -> bytes:
    text = bytearray()
    with suppress(zlib.error):
        for at in range(len(data)):
            text += inflater.decompress(data[at : at + 1])
    return bytes(text)
