"""Messages to bytes and back, in either encoding. What is decoded here has been checked and is safe to store."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct, json, msgpack

from edge.config.links import Encoding
from edge.config.vessel import VesselSettings
from edge.records.channels import Quality
from edge.records.types import Fuel, Seconds, Vessel
from edge.wire import compact, json_batch
from edge.wire.messages import (
    MAX_MESSAGE_BYTES,
    MAX_RECORDS,
    TIME_LIMIT_S,
    BadMessage,
    Batch,
    count_records,
    start_of,
)
from edge.wire.newer import NewerRecord, WireRecord

T = TypeVar("T", bound=Struct)
_MAX_SPANS_S = 100 * 366 * 86_400  # in a batch: shore does some work for each hour
_MAX_NUMBER = 1e15
_MAX_DEPTH = 10  # of lists and maps inside a record


def decode_batches(payload: bytes, topic: str = "") -> list[Batch]:
    """`topic` is the last level of the one that the message came on. Raises BadMessage."""
    with _refusing():
        batches = (
            [json_batch.decode_batch(payload)] if encoding_of(payload) == "json" else compact.decode_message(payload)
        )
        batches = [replace(batch, topic=topic) for batch in batches]
        for batch in batches:
            if not 0 < count_records(batch.records) <= MAX_RECORDS or len(batch.streams) > 1:
                raise ValueError(f"a batch holds from 1 to {MAX_RECORDS:,} records, all of one stream")
            if sum(map(check_record, batch.records)) > _MAX_SPANS_S:
                raise ValueError("its spans add up to over a century")
    return batches


def encode(message: Struct, encoding: Encoding) -> bytes:
    """A status, a receipt request or a receipt."""
    return json.encode(message) if encoding == "json" else compact.VERSION + compact.deflate(msgpack.encode(message))


def decode(payload: bytes, kind: type[T]) -> T:
    with _refusing():
        if encoding_of(payload) == "compact":
            # Through JSON, which is how a status is stored: it has no NaN, for one.
            payload = json.encode(msgpack.decode(compact.inflate(payload[1:])[0], type=kind))
        return json.decode(payload, type=kind)


def encoding_of(payload: bytes) -> Encoding:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadMessage("oversized", f"{len(payload):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}")
    return "compact" if payload.startswith(compact.VERSION) else "json"


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, zlib.error, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise BadMessage("malformed", str(error)) from None


def check_record(record: WireRecord) -> int:
    """Raises ValueError if it is past a limit. Returns how many seconds it spans, if it has an end."""
    if isinstance(record, NewerRecord):
        _check_depth(record.fields, _MAX_DEPTH)
        return 0 if record.known is None else check_record(record.known)
    if isinstance(record, Seconds):
        _check_names(tuple(record.values))
        if not 0 <= record.time_s.min() <= record.time_s.max() < TIME_LIMIT_S:
            raise ValueError("a time is out of range")
        if record.quality and np.concatenate(list(record.quality.values())).max() > Quality.MISSING:
            raise ValueError("a quality is out of range")
        return 0
    start_s, end_s = start_of(record), getattr(record, "end_s", None)
    shortest_s = 1 if isinstance(record, Fuel) else 0
    if not 0 <= start_s < TIME_LIMIT_S or (end_s is not None and not start_s + shortest_s <= end_s < TIME_LIMIT_S):
        raise ValueError("a time is out of range, or a span ends before it starts")
    _check_fields(msgspec.to_builtins(record))
    if isinstance(record, Vessel):
        VesselSettings(id="any", timezone=record.timezone)  # reports cut days by it
    return 0 if end_s is None else int(end_s - start_s)


@lru_cache(maxsize=1024)
def _check_names(names: tuple[str, ...]) -> None:
    if not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,255}", name) for name in names):
        raise ValueError("a channel's name is not letters, digits, '_' and '-'")


def _check_fields(value: Any) -> None:
    """Refuse what SQLite would take and PostgreSQL would not, and what would spoil a sum."""
    if isinstance(value, float | int):
        if not abs(value) < _MAX_NUMBER:
            raise ValueError("a number is out of range")
    elif isinstance(value, str):
        if "\0" in value or len(value) > 600:
            raise ValueError("a text is too long or holds a NUL")
    elif value:
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_fields(item)


def _check_depth(value: object, depth: int) -> None:
    """What this version does not know is stored as JSON, so it must be plain data that can be read back."""
    if isinstance(value, dict | list):
        if not depth or (isinstance(value, dict) and not all(isinstance(key, str) for key in value)):
            raise ValueError("a record is nested too deeply, or has a key that is no text")
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth - 1)
    elif not (value is None or isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 2**64)):
        raise ValueError("a value is not text, or not a number that 64 bits can hold")
