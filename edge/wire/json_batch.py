"""A batch of records in the JSON encoding, version 1."""

from json import loads
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct, json

from edge.records.grid import Grid, plain_quality
from edge.records.types import Seconds
from edge.wire.limits import check_counts
from edge.wire.messages import MAX_COLUMNS, MAX_RECORDS, Batch, Number, OutboxId
from edge.wire.newer import ReadRecord, WireRecord, fields_of, read_record


class _Message(Struct, omit_defaults=True):
    outbox: OutboxId
    seq: Number
    replay: bool = False
    records: Annotated[list[dict[str, Any]], Meta(max_length=MAX_RECORDS)] = []
    start_s: Annotated[int, Meta(gt=-(2**61), lt=2**61)] | None = None
    offsets_s: list[Annotated[int, Meta(gt=-(2**61), lt=2**61)]] = []  # left out where they are 0, 1, 2...
    values: Annotated[
        dict[str, Annotated[list[float | None], Meta(max_length=MAX_RECORDS)]], Meta(max_length=MAX_COLUMNS)
    ] = {}
    quality: dict[str, str] = {}  # a digit for each row


_MESSAGE = json.Decoder(_Message)


def encode_batch(batch: Batch) -> bytes:
    summaries = [fields_of(record) for record in batch.records if not isinstance(record, Seconds)]
    check_counts((fields["type"], 1) for fields in summaries)
    message = _Message(batch.outbox, batch.seq, batch.replay, summaries)
    if not (blocks := [record for record in batch.records if isinstance(record, Seconds)]):
        return json.encode(message)
    grid = Grid.join(blocks)
    message.start_s = int(grid.time_s[0])
    if not grid.names or (np.diff(grid.time_s) != 1).any():
        message.offsets_s = (grid.time_s - message.start_s).tolist()
    message.values = dict(zip(grid.names, grid.values.tolist(), strict=True))
    message.quality = {grid.names[row]: (grid.quality[row] + 48).tobytes().decode() for row in grid.flagged_rows()}
    # 12.0 and 12 are the same number in JSON, and no channel's name holds a point.
    return json.encode(message).replace(b".0,", b",").replace(b".0]", b"]")


def decode_batch(payload: bytes, read: ReadRecord = read_record) -> Batch:
    try:
        message = _MESSAGE.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError):
        message = msgspec.convert(decode_loosely(payload), _Message)
    check_counts((str(fields.get("type")), 1) for fields in message.records)
    records: list[WireRecord] = [*map(read, message.records)]
    if message.start_s is not None:
        records.append(_seconds_of(message, message.start_s))
    return Batch(message.outbox, message.seq, records, message.replay)


def decode_loosely(payload: bytes) -> Any:
    """Takes what other programs' JSON may hold, and msgspec refuses: NaN, Infinity, 1e400 and lone surrogates."""
    # Python itself refuses a whole number of thousands of digits.
    return loads(payload.decode(errors="replace"), parse_int=lambda text: int(text) if len(text) < 25 else float(text))


def _seconds_of(message: _Message, start_s: int) -> Seconds:
    names, columns = list(message.values), list(message.values.values())
    offsets = np.array(message.offsets_s or range(len(columns[0]) if columns else 0), np.int64)
    if any(len(column) != len(offsets) for column in (*columns, *message.quality.values())):
        raise ValueError("the columns differ in length")
    values = np.array(columns, np.float64).reshape(len(names), len(offsets))
    quality = plain_quality(values)
    for name, digits in message.quality.items():
        quality[names.index(name)] = np.frombuffer(digits.encode("ascii", "replace"), np.uint8) - 48
    return Grid(start_s + offsets, names, values, quality).seconds()
