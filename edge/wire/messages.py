"""Topics, streams, and the messages of the delivery protocol."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge.records.types import Minute, Record, Seconds, Vessel
from edge.wire.newer import NewerRecord, WireRecord

Stream = Literal["events", "fuel", "minutes", "seconds"]
# There will be no other stream: a new type of record goes in `events`.
STREAMS: tuple[Stream, ...] = ("events", "fuel", "minutes", "seconds")  # most precious to shore first
# A JSON batch goes to its stream's topic. Compact ones share a message, and so a topic.
RECORD_TOPICS = (*STREAMS, "compact")
_STREAM_OF_TYPE: dict[object, Stream] = {
    "vessel": "events",
    "trip": "events",
    "alert": "events",
    "fuel": "fuel",
    "minute": "minutes",
}

MAX_MESSAGE_BYTES = 256_000
MAX_INFLATED_BYTES = 1_000_000
TIME_LIMIT_S = 2**32
MAX_RECORDS = 5_000  # in a batch
MAX_COLUMNS = 1_000
MAX_CELLS = 250_000  # in a compact batch
MAX_RANGES = 200  # for each stream of a receipt request or a receipt

OUTBOX_ID_BYTES = 6
OutboxId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{12}\Z")]
Number = Annotated[int, Meta(ge=0, lt=2**32)]
# Shore answers for a stream that it does not know, too: it lacks all of it.
StreamName = Annotated[str, Meta(pattern=r"\A[a-z_]{1,32}\Z")]
RangeList = Annotated[list[tuple[Number, Number]], Meta(max_length=MAX_RANGES)]


class BadMessage(Exception):
    """A message that cannot be read, or is past a limit. None of it is to be stored or confirmed."""

    def __init__(self, reason: Literal["malformed", "oversized", "over_expanding"], detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive records of one stream, numbered from `seq`. Each one-second row takes a number."""

    outbox: str
    seq: int
    records: list[WireRecord]
    replay: bool = False
    topic: str = ""  # the last level of the one that it came on

    @property
    def streams(self) -> set[Stream]:
        """Those of its records; a good batch has one. If no record's type is known, its topic's, or else `events`."""
        known = {stream for record in self.records if (stream := stream_of(record))}
        return known or {self.topic if self.topic in STREAMS else "events"}


class ReceiptRequest(Struct, omit_defaults=True):
    """The vessel asks for a receipt."""

    outbox: OutboxId
    ask: Number
    next: Annotated[dict[StreamName, Number], Meta(max_length=16)]  # one past each stream's highest number
    evicted: Annotated[dict[StreamName, RangeList], Meta(max_length=16)] = {}
    replay: bool = False


class Receipt(Struct, omit_defaults=True):
    """Shore has committed all that request `ask` named, but for these."""

    ask: Number
    lacks: dict[StreamName, RangeList] = {}
    shore: Annotated[str, Meta(max_length=64)] = ""  # its name; release 0.1.0 gives none


def up_topic(prefix: str, vessel: str, kind: str) -> str:
    return f"{prefix}/v1/{vessel}/up/{kind}"


def receipt_topic(prefix: str, vessel: str, outbox: str) -> str:
    return f"{prefix}/v1/{vessel}/down/{outbox}"


def stream_of(record: WireRecord) -> Stream | None:
    """None for a type that only a later version knows."""
    if isinstance(record, Seconds):
        return "seconds"
    if isinstance(record, NewerRecord):
        return _STREAM_OF_TYPE.get(record.fields["type"])
    return _STREAM_OF_TYPE.get(record.__struct_config__.tag, "events")


def count_records(records: Iterable[WireRecord]) -> int:
    return sum(len(record.time_s) if isinstance(record, Seconds) else 1 for record in records)


def start_of(record: Record) -> int:
    if isinstance(record, Seconds):
        return int(record.time_s[0])
    return record.time_s if isinstance(record, Minute | Vessel) else record.start_s
