"""A summary record as a row of its table, and back."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import msgspec
from sqlalchemy import Connection, Table

from edge.records.types import FUEL_KINDS, Fuel, Summary, Vessel
from edge.shore.bulk import insert_rows
from edge.shore.database import Insert
from edge.wire.checks import mended
from edge.wire.newer import known_part, read_record

Row = dict[str, Any]
S = TypeVar("S", bound=Summary)
_FUEL_FIELDS_OF_FORMAT_1 = 11


def row_of(vessel: str, record: Summary, replay: bool) -> Row:
    row = msgspec.structs.asdict(record) | {"vessel": vessel, "replay": replay}
    if isinstance(record, Vessel):
        row["id"] = vessel  # the topic says whose it is
    elif isinstance(record, Fuel):
        # Every version must give a record the same digest, whichever later fields it knows. Otherwise a record that
        # is sent again across an upgrade would pass for other fuel, and be counted twice.
        first_fields = Fuel(*msgspec.structs.astuple(record)[:_FUEL_FIELDS_OF_FORMAT_1])
        row["digest"] = zlib.crc32(msgspec.json.encode(first_fields, order="deterministic"))
    return row


def record_of(kind: type[S], cells: Iterable[tuple[str, Any]]) -> S:
    """From a row's names and values, whichever version wrote it. A column that it left null has the default."""
    fields = {name: value for name, value in cells if value is not None}
    if kind is Vessel:
        return mended(cast(S, known_part(read_record(fields | {"type": "vessel"}))))
    if kind is Fuel and fields["kind"] not in FUEL_KINDS:
        # A later shore stored it. This version cannot say what the figure is worth, so to it that time has none.
        fields |= {"kind": "missing", "fuel_kg": 0.0, "fuel_l": 0.0, "co2_kg": 0.0}
    return msgspec.convert(fields, kind)


def upsert_if(connection: Connection, table: Table, rows: list[Row], is_as_good: Callable[[Any], Any]) -> None:
    """A live row goes over a replayed one, and over a live one if the condition on the new row's columns holds."""

    def on_conflict(insert: Insert) -> Insert:
        new = insert.excluded
        changes = {column.name: new[column.name] for column in table.c if not column.primary_key}
        outranks = ~new.replay & (table.c.replay | is_as_good(new))
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=outranks)

    insert_rows(connection, table, rows, on_conflict)
