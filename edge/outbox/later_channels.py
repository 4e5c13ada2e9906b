"""One-second rows stored so that release 0.1.0 can still send them after a rollback.

That release fails on a channel that it does not know when it packs a compact message, and would then send nothing
more. It ignores an extra item at the end of a table, so such channels are stored there.
"""

from collections.abc import Iterable, Sequence

from msgspec import Raw, msgpack

from edge.records.channels import is_known_to_first_release
from edge.records.types import Seconds
from edge.wire.compact import deflate, inflate, pack_records, unpack_records
from edge.wire.newer import WireRecord

_TABLE_ITEMS = 5
_TABLES = msgpack.Decoder(list[list[Raw]])


def pack_stored(records: Sequence[WireRecord]) -> bytes:
    """The records of one entry: summaries, or else one block of seconds."""
    block = records[0]
    if not isinstance(block, Seconds) or all(map(is_known_to_first_release, block.values)):
        return pack_records(records)
    shapes, numbers = inflate(pack_records([_only(block, filter(is_known_to_first_release, block.values))]))
    later = pack_records([_only(block, (name for name in block.values if not is_known_to_first_release(name)))])
    (table,) = _TABLES.decode(shapes)
    return deflate(msgpack.encode([[*table, later]])) + numbers


def unpack_stored(packed: bytes) -> list[WireRecord]:
    """The reverse of `pack_stored`."""
    records = unpack_records(packed)
    if isinstance(block := records[0], Seconds):
        for item in _TABLES.decode(inflate(packed)[0])[0][_TABLE_ITEMS : _TABLE_ITEMS + 1]:
            (later,) = unpack_records(msgpack.decode(item, type=bytes))
            assert isinstance(later, Seconds)
            return [Seconds(block.time_s, block.values | later.values, block.quality | later.quality)]
    return records


def _only(block: Seconds, names: Iterable[str]) -> Seconds:
    values = {name: block.values[name] for name in names}
    return Seconds(block.time_s, values, {name: block.quality[name] for name in values})
