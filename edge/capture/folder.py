"""The gateway's folder of captures: names, the size cap, and what a crash leaves behind."""

import os
import re
import shutil
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from edge.capture.text import Origin, parse_origin
from edge.records.times import iso_time

GZIP = 16 + zlib.MAX_WBITS
# Free space that is left for the outbox, whose fuel totals matter more than old captures.
RESERVE_BYTES = 50_000_000
_KEPT_ON_A_FULL_DISK = 24  # files: about a day
_BLOCK_BYTES = 4096
CAPTURE_NAME = re.compile(r"(\d{8,})-\w+\.log\.gz")
_FLUSH_MARK = b"\x00\x00\xff\xff"  # what zlib ends a sync flush with
_LAST_BLOCK = b"\x03\x00"  # an empty deflate block that is marked final


def capture_name(number: int, time_ms: int) -> str:
    """The number gives the order. The time is a hint for people, and is wrong if the clock was."""
    return f"{number:08d}-{re.sub('[-:]', '', iso_time(time_ms // 1000))}.log.gz"


def captures_in(folder: Path) -> dict[int, Path]:
    """By number, oldest first."""
    return dict(_numbered(folder))


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    """A number occurs twice where a backup was put back over later files."""
    names = (CAPTURE_NAME.fullmatch(path.name) for path in folder.glob("*.log.gz"))
    return sorted((int(name[1]), folder / name[0]) for name in names if name)


def origin_of(path: Path) -> Origin | None:
    """None if it cannot be read, or is from release 0.1.0."""
    with suppress(OSError, zlib.error), path.open("rb") as file:
        head = zlib.decompressobj(GZIP).decompress(file.read(_BLOCK_BYTES), _BLOCK_BYTES // 4).decode("latin-1")
        return next(filter(None, map(parse_origin, head.split("\n")[:2])), None)
    return None


def prune(folder: Path, max_bytes: float) -> None:
    """Delete the oldest captures while they are over the cap, or while the disk is nearly full."""
    paths = [path for _, path in _numbered(folder)]
    sizes = [-(-path.stat().st_size // _BLOCK_BYTES) * _BLOCK_BYTES for path in paths]
    excess, shortage = sum(sizes) - max_bytes, RESERVE_BYTES - shutil.disk_usage(folder).free
    for index, (path, size) in enumerate(zip(paths[:-1], sizes, strict=False)):
        if excess <= 0 and (shortage <= 0 or len(paths) - index <= _KEPT_ON_A_FULL_DISK):
            break
        path.unlink()
        excess, shortage = excess - size, shortage - size


def read_flushed(path: Path) -> bytes:
    """The text of a capture, up to the last flush that reached the disk whole."""
    return _inflate(path.read_bytes())[0]


def seal(path: Path) -> None:
    """Make a capture that was cut off into a whole gzip file, so that any tool reads it without complaint."""
    text, good_bytes = _inflate(path.read_bytes())
    if not text:
        path.unlink()
    elif good_bytes is not None:
        with path.open("r+b") as file:
            file.truncate(good_bytes)
            file.seek(good_bytes)
            file.write(_LAST_BLOCK + struct.pack("<II", zlib.crc32(text), len(text)))
            file.flush()
            os.fsync(file.fileno())


def _inflate(packed: bytes) -> tuple[bytes, int | None]:
    """The text, and how many bytes gave it: None if the file is whole. A power cut can leave any bytes at the end."""
    inflater = zlib.decompressobj(GZIP)
    texts: list[bytes] = []
    good_bytes = 0
    try:
        *flushes, tail = packed.split(_FLUSH_MARK)
        for flush in flushes:
            texts.append(inflater.decompress(flush + _FLUSH_MARK))
            good_bytes += len(flush) + len(_FLUSH_MARK)
        last = inflater.decompress(tail)
        if inflater.eof:
            return b"".join([*texts, last]), None
    except zlib.error:
        pass
    return b"".join(texts), good_bytes
