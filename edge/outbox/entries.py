"""Records to the content of entries, and back."""

import zlib
from collections.abc import Iterator

from edge.outbox.later_channels import pack_stored, unpack_stored
from edge.records.grid import Grid
from edge.records.types import Record, Seconds
from edge.wire.messages import STREAMS, Stream, count_records, start_of, stream_of
from edge.wire.newer import WireRecord

# Few enough for an entry to make a message of at most about 4 kB as JSON.
_ENTRY_RECORDS: dict[Stream, int] = {"fuel": 6, "minutes": 2, "seconds": 20}


def pack(records: list[Record], coarseness: int) -> Iterator[tuple[Stream, int, int, bytes]]:
    """Each entry's stream, number of records, time and content."""
    for stream in STREAMS:
        most = 1 if stream == "events" else _ENTRY_RECORDS[stream] * coarseness
        own = [record for record in records if stream_of(record) == stream]
        parts = [own[at : at + most] for at in range(0, len(own), most)]
        if blocks := [record for record in own if isinstance(record, Seconds)]:
            grid = Grid.join(blocks)
            parts = [[grid.cut(at, at + most).seconds()] for at in range(0, len(grid.time_s), most)]
        for part in parts:
            packed = pack_stored(part)
            yield stream, count_records(part), start_of(part[0]), packed + zlib.crc32(packed).to_bytes(4)


def is_sound(sealed: bytes) -> bool:
    # SQLite does not notice a flipped bit, which would pass as a reading.
    return isinstance(sealed, bytes) and len(sealed) > 4 and zlib.crc32(sealed[:-4]).to_bytes(4) == sealed[-4:]


def unseal(sealed: bytes) -> list[WireRecord]:
    if not is_sound(sealed):
        raise ValueError("the checksum is wrong")
    return unpack_stored(sealed[:-4])
