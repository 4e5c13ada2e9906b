"""Records from a later version, which may have a type, a kind or a field that this one does not know.

Shore meets them when a vessel is upgraded first, and a gateway in its own outbox after an upgrade is rolled back.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec import inspect

from edge.records.types import Record, Summary

Fields = dict[str, Any]


@dataclass(frozen=True, slots=True)
class NewerRecord:
    """A record that this version cannot read whole, being newer or odd. It is kept and sent on with all its fields."""

    fields: Fields
    known: Summary | None  # what this version can make of it; None for an unknown type or kind
    left_out: tuple[str, ...]  # the fields that `known` lacks, or has only in part


WireRecord = Record | NewerRecord
ReadRecord = Callable[[Fields], Summary | NewerRecord]


class Shape(NamedTuple):
    """What this version knows of one type of record, or of the items in one of its lists."""

    names: frozenset[str]
    kinds: dict[str, frozenset[str]]  # the values of each field that has a fixed set of them
    lists: dict[str, "Shape"]


def _shape_of(struct: inspect.StructType) -> Shape:
    types = {field.name: field.type for field in struct.fields}
    items = {name: kind.item_type for name, kind in types.items() if isinstance(kind, inspect.ListType)}
    return Shape(
        frozenset([*types, *filter(None, [struct.tag_field])]),
        {
            name: frozenset(map(str, kind.values))
            for name, kind in types.items()
            if isinstance(kind, inspect.LiteralType)
        },
        {name: _shape_of(item) for name, item in items.items() if isinstance(item, inspect.StructType)},
    )


SHAPES = {
    str(struct.tag): _shape_of(struct)
    for struct in inspect.multi_type_info(get_args(Summary))
    if isinstance(struct, inspect.StructType)
}


def vocabulary_id() -> str:
    """Changes whenever a version learns a type, a kind or a field."""
    return hashlib.sha256(msgspec.json.encode(SHAPES, order="sorted")).hexdigest()[:12]


def read_record(fields: Fields) -> Summary | NewerRecord:
    """Raises ValueError for what no version writes, such as a known field with a value of the wrong type."""
    if not isinstance(tag := fields.get("type"), str):
        raise ValueError("a record has no type")
    known = _known_fields(fields, SHAPES[tag]) if tag in SHAPES else None
    record: Summary | None = None if known is None else msgspec.convert(known, Summary)
    if record is not None and known is fields:
        return record
    left_out = (
        () if known is None else tuple(name for name in fields if name not in known or known[name] != fields[name])
    )
    return NewerRecord(fields, record, left_out)


def known_part(record: Summary | NewerRecord) -> Summary | None:
    return record.known if isinstance(record, NewerRecord) else record


def fields_of(record: Summary | NewerRecord) -> Fields:
    """A new dict, which `read_record` turns back into the record."""
    fields: Fields = msgspec.to_builtins(record.fields if isinstance(record, NewerRecord) else record)
    return fields


def _known_fields(fields: Fields, shape: Shape) -> Fields | None:
    """The same object if all of it is known. None for an unknown kind, which may change what the rest means."""
    for name, kinds in shape.kinds.items():
        if isinstance(kind := fields.get(name), str) and kind not in kinds:
            return None
    known = fields if fields.keys() <= shape.names else {name: fields[name] for name in fields.keys() & shape.names}
    for name, item_shape in shape.lists.items():
        if isinstance(items := fields.get(name), list) and all(isinstance(item, dict) for item in items):
            parts = [part for item in items if (part := _known_fields(item, item_shape)) is not None]
            known = known if parts == items else known | {name: parts}
    return known
