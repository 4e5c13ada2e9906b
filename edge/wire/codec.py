"""Messages to bytes and back, in either encoding. What is decoded here has been checked and is safe to store."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct, json, msgpack

from edge.config.links import Encoding
from edge.config.vessel import VesselSettings
from edge.records.channels import Quality
from edge.records.types import Fuel, Record, Seconds, Vessel
from edge.wire import compact, json_batch
from edge.wire.messages import MAX_MESSAGE_BYTES, MAX_RECORDS, BadMessage, Batch, count_records, start_of, stream_of

T = TypeVar("T", bound=Struct)
_TIME_LIMIT_S = 2**32
_MAX_SPANS_S = 100 * 366 * 86_400  # in a batch: shore does some work for each hour
_MAX_NUMBER = 1e15


def decode_batches(payload: bytes) -> list[Batch]:
    with _refusing():
        batches = (
            [json_batch.decode_batch(payload)] if encoding_of(payload) == "json" else compact.decode_message(payload)
        )
        for batch in batches:
            if not 0 < count_records(batch.records) <= MAX_RECORDS or len(set(map(stream_of, batch.records))) > 1:
                raise ValueError(f"a batch holds from 1 to {MAX_RECORDS:,} records, all of one stream")
            if sum(map(_check_record, batch.records)) > _MAX_SPANS_S:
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


def _check_record(record: Record) -> int:
    """Returns how many seconds it spans, if it has an end."""
    if isinstance(record, Seconds):
        _check_names(tuple(record.values))
        if not 0 <= record.time_s.min() <= record.time_s.max() < _TIME_LIMIT_S:
            raise ValueError("a time is out of range")
        if record.quality and np.concatenate(list(record.quality.values())).max() > Quality.MISSING:
            raise ValueError("a quality is out of range")
        return 0
    start_s, end_s = start_of(record), getattr(record, "end_s", None)
    shortest_s = 1 if isinstance(record, Fuel) else 0
    if not 0 <= start_s < _TIME_LIMIT_S or (end_s is not None and not start_s + shortest_s <= end_s < _TIME_LIMIT_S):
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
