"""The compact encoding, version 1: records as tables, with their shape deflated and their numbers coded as bits.

It is lossless and each message decodes alone. The outbox stores records in the same form.
"""

import zlib
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct, msgpack

from edge.records.channels import column_order
from edge.records.grid import Grid
from edge.records.types import Flags, Floats, Seconds
from edge.wire import series
from edge.wire.golomb import Bits
from edge.wire.limits import MAX_TABLES, check_counts, check_inflated
from edge.wire.messages import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_INFLATED_BYTES,
    MAX_RECORDS,
    OUTBOX_ID_BYTES,
    STREAMS,
    BadMessage,
    Batch,
    Number,
)
from edge.wire.newer import ReadRecord, WireRecord, fields_of, read_record

VERSION = b"\x01"
_SHARED_TABLE_ROWS = 12
_SUMMARY_CELL = 7  # a value of a summary costs shore as much as this many of a one-second row
_UNKNOWN = 16  # added to a cell's quality to make its mark

# Names cost next to nothing once deflate has seen them. Part of version 1: never change these words.
CHANNEL_WORDS = """lat_deg lon_deg sog_kn cog_deg heading_deg stw_kn depth_m current_speed_kn current_dir_deg
wind_rel_speed_ms wind_rel_angle_deg wind_true_speed_ms wind_true_dir_deg port_rpm stbd_rpm gen_fuel_kg_h
port_fuel_kg_h stbd_fuel_kg_h propulsion_fuel_kg_h fuel_kg_h expected_fuel_kg_h predicted_fuel_kg_h predicted_low_kg_h
predicted_high_kg_h expected_stw_kn advised_speed_kn activity"""
OTHER_WORDS = """state running asleep stopped offline boot_id uptime_s version clock config_id ports core meters outbox
backlog unconfirmed oldest_unsent_s room_bytes links connected used_bytes budget_bytes next_contact_in_s reason counts
alerts notices density_15c_kg_m3 today_l trip_l trip_start_s flow_kg_h density_kg_m3 total_kg ask next events fuel
minutes seconds evicted lacks totalisers_kg.port_supply totalisers_kg.port_return totalisers_kg.stbd_supply
totalisers_kg.stbd_return start_s end_s fuel_kg fuel_l co2_kg engine kind activity port stbd gen measured berth idle
transit assist minute time_s rows activity_s.berth activity_s.idle activity_s.assist activity_s.transit distance_nm
transit_nm running_s.port running_s.stbd running_s.gen model_id"""
DICTIONARY = b"".join(
    msgpack.encode(prefix + word)
    for prefix, words in (("", OTHER_WORDS), ("means.", CHANNEL_WORDS), ("", CHANNEL_WORDS))
    for word in words.split()
)


class _Table(Struct, array_like=True):
    type: str
    rows: Annotated[int, Meta(ge=1, le=MAX_RECORDS)]
    names: Annotated[list[str], Meta(max_length=MAX_COLUMNS)]  # the first columns' numbers are in the bits
    verbatim: list[list[Any]]  # the values of the last columns
    marks: dict[int, list[Annotated[int, Meta(ge=0, le=MAX_RECORDS)]]]  # by column: mark, run length, mark...


class _Message(Struct, array_like=True):
    outbox: Annotated[bytes, Meta(min_length=OUTBOX_ID_BYTES, max_length=OUTBOX_ID_BYTES)]
    replay: bool
    parts: Annotated[list[tuple[Number, bytes]], Meta(min_length=1, max_length=len(STREAMS))]


_TABLES = msgpack.Decoder(list[_Table])


def encode_message(outbox: str, replay: bool, parts: list[tuple[int, bytes]]) -> bytes:
    """Each part is its first number, and its packed records."""
    return VERSION + msgpack.encode(_Message(bytes.fromhex(outbox), replay, parts))


def decode_message(payload: bytes, read: ReadRecord = read_record) -> list[Batch]:
    message = msgpack.decode(payload[len(VERSION) :], type=_Message)
    inflated = [(seq, *inflate(packed)) for seq, packed in message.parts]
    check_inflated(b"".join(shapes for _, shapes, _ in inflated))
    parts = [(seq, _TABLES.decode(shapes), numbers) for seq, shapes, numbers in inflated]
    _check_size([table for _, tables, _ in parts for table in tables])
    outbox = message.outbox.hex()
    return [Batch(outbox, seq, _records_of(tables, numbers, read), message.replay) for seq, tables, numbers in parts]


def pack_records(records: Sequence[WireRecord]) -> bytes:
    tables = []
    if blocks := [record for record in records if isinstance(record, Seconds)]:
        tables.append(_seconds_table(Grid.join(blocks)))
    summaries = [fields_of(record) for record in records if not isinstance(record, Seconds)]
    groups: dict[tuple[str, str | None], list[dict[str, Any]]] = {}
    for fields in summaries:
        # An engine's figures differ least from its own earlier ones, if there are enough to pay for a table.
        engine = fields.get("engine") if len(summaries) > _SHARED_TABLE_ROWS else None
        groups.setdefault((fields.pop("type"), engine), []).append(_flatten(fields))
    tables += [_summary_table(kind, rows) for (kind, _), rows in groups.items()]
    shapes, bits = zip(*tables, strict=True)
    _check_size(list(shapes))
    return deflate(msgpack.encode(shapes)) + np.packbits(np.concatenate(bits)).tobytes()


def unpack_records(packed: bytes) -> list[WireRecord]:
    shapes, numbers = inflate(packed)
    _check_size(tables := _TABLES.decode(shapes))
    return _records_of(tables, numbers, read_record)


def _records_of(tables: list[_Table], numbers: bytes, read: ReadRecord) -> list[WireRecord]:
    bits = np.unpackbits(np.frombuffer(numbers, np.uint8))
    records: list[WireRecord] = []
    for table in tables:
        if len(table.verbatim) > len(table.names) or any(len(column) != table.rows for column in table.verbatim):
            raise ValueError("a table's columns differ in number or length")
        matrix, decimals, bits = series.read(bits, len(table.names) - len(table.verbatim), table.rows)
        if table.type == "seconds":
            records.append(_seconds_of(table, matrix))
        else:
            records += map(read, _summaries_of(table, matrix, decimals.tolist()))
    if len(bits) >= 8:
        raise ValueError("other bytes follow the last number")
    return records


def deflate(data: bytes) -> bytes:
    check_inflated(data)
    deflater = zlib.compressobj(6, wbits=-15, zdict=DICTIONARY)
    return deflater.compress(data) + deflater.flush()


def inflate(packed: bytes) -> tuple[bytes, bytes]:
    """The data, and what follows the deflate stream."""
    inflater = zlib.decompressobj(-15, DICTIONARY)
    data = inflater.decompress(packed, MAX_INFLATED_BYTES + 1)
    check_inflated(data)
    if not inflater.eof:
        raise ValueError("the deflate stream is cut short")
    return data, inflater.unused_data


def _check_size(tables: list[_Table]) -> None:
    """Before any work is done on them. A sender that hears of this makes its batch smaller."""
    check_counts((table.type, table.rows) for table in tables)
    cells = sum(table.rows * len(table.names) * (1 if table.type == "seconds" else _SUMMARY_CELL) for table in tables)
    if cells > MAX_CELLS or len(tables) > MAX_TABLES:
        raise BadMessage("over_expanding", f"holds over {MAX_CELLS:,} values or {MAX_TABLES} tables")


def _seconds_table(grid: Grid) -> tuple[_Table, Bits]:
    order = sorted(range(len(grid.names)), key=lambda at: column_order(grid.names[at]))
    matrix = np.vstack([grid.time_s, grid.values[order]])
    quality = np.vstack([np.zeros(len(grid.time_s), np.uint8), grid.quality[order]])
    return _table("seconds", ["time_s", *(grid.names[at] for at in order)], matrix, quality, {})


def _summary_table(kind: str, rows: list[dict[str, Any]]) -> tuple[_Table, Bits]:
    columns = {name: [row.get(name) for row in rows] for name in {name: None for row in rows for name in row}}
    names = [name for name, column in columns.items() if set(map(type, column)) <= {int, float, type(None)}]
    matrix = np.array([columns.pop(name) for name in names], np.float64)
    return _table(kind, names, matrix, np.zeros(matrix.shape, np.uint8), columns)


def _table(
    kind: str, names: list[str], matrix: Floats, quality: Flags, others: dict[str, list[Any]]
) -> tuple[_Table, Bits]:
    decimals = series.decimals_of(matrix)
    order, coded = np.argsort(decimals < 0, kind="stable"), int((decimals >= 0).sum())
    matrix, is_unknown = matrix[order], ~np.isfinite(matrix[order])
    marks = quality[order] + _UNKNOWN * is_unknown
    runs = {}
    for column in np.flatnonzero(marks.any(axis=1)).tolist():
        ends = [*(np.flatnonzero(marks[column, 1:] != marks[column, :-1]) + 1).tolist(), matrix.shape[1]]
        starts = [0, *ends[:-1]]
        runs[column] = np.array([marks[column, starts], np.subtract(ends, starts)]).T.ravel().tolist()
    verbatim = np.where(is_unknown[coded:], 0.0, matrix[coded:]).tolist() + list(others.values())
    table = _Table(kind, matrix.shape[1], [names[at] for at in order] + list(others), verbatim, runs)
    return table, series.write(matrix[:coded], decimals[order[:coded]])


def _marks_of(table: _Table) -> Flags:
    marks = np.zeros((len(table.names), table.rows), np.uint8)
    for column, runs in table.marks.items():
        if not 0 <= column < len(marks) or sum(runs[1::2]) != table.rows:
            raise ValueError("a column's marks do not fit the table")
        marks[column] = np.repeat(np.array(runs[::2], np.uint8), runs[1::2])
    return marks


def _seconds_of(table: _Table, matrix: Floats) -> Seconds:
    if table.verbatim:
        matrix = np.vstack([matrix, msgspec.convert(table.verbatim, list[list[float]])])
    marks = _marks_of(table)
    if table.names[:1] != ["time_s"]:
        raise ValueError("time_s is not the first column")
    time_s = np.where(np.abs(matrix[0]) < 2**62, matrix[0], -1)  # one that is no number is as impossible as -1
    values = np.where(marks[1:] >= _UNKNOWN, np.nan, matrix[1:])
    return Grid(time_s.astype(np.int64), table.names[1:], values, marks[1:] % _UNKNOWN).seconds()


def _flatten(fields: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            flat.update({f"{name}.{key}": item for key, item in value.items()})
        else:
            flat[name] = value
    return flat


def _summaries_of(table: _Table, matrix: Floats, decimals: list[int]) -> list[dict[str, Any]]:
    columns = [
        column if places else list(map(int, column)) for column, places in zip(matrix.tolist(), decimals, strict=True)
    ]
    rows: list[dict[str, Any]] = [{"type": table.type} for _ in range(table.rows)]
    for name, column, marks in zip(table.names, columns + table.verbatim, _marks_of(table).tolist(), strict=True):
        field, _, key = name.partition(".")
        for row, value, mark in zip(rows, column, marks, strict=True):
            if value is not None and mark < _UNKNOWN:
                (row.setdefault(field, {}) if key else row)[key or field] = value
    return rows
