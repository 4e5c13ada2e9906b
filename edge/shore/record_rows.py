"""A summary record as a row of its table."""

import zlib
from typing import Any

import msgspec

from edge.records.types import Fuel, Summary, Vessel

Row = dict[str, Any]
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
