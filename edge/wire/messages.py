"""Topics, streams, and the messages of the delivery protocol."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge.records.types import Fuel, Minute, Record, Seconds, Vessel

Stream = Literal["events", "fuel", "minutes", "seconds"]
STREAMS: tuple[Stream, ...] = ("events", "fuel", "minutes", "seconds")  # most precious to shore first
# A JSON batch goes to its stream's topic. Compact ones share a message, and so a topic.
RECORD_TOPICS = (*STREAMS, "compact")

MAX_MESSAGE_BYTES = 256_000
MAX_INFLATED_BYTES = 1_000_000
MAX_RECORDS = 5_000  # in a batch
MAX_COLUMNS = 1_000
MAX_CELLS = 250_000  # in a compact batch
MAX_RANGES = 200  # for each stream of a receipt request or a receipt

OUTBOX_ID_BYTES = 6
OutboxId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{12}\Z")]
Number = Annotated[int, Meta(ge=0, lt=2**32)]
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
    records: list[Record]
    replay: bool = False


class ReceiptRequest(Struct, omit_defaults=True):
    """The vessel asks for a receipt."""

    outbox: OutboxId
    ask: Number
    next: dict[Stream, Number]  # one past each stream's highest number
    evicted: dict[Stream, RangeList] = {}
    replay: bool = False


class Receipt(Struct, omit_defaults=True):
    """Shore has committed all that request `ask` named, but for these."""

    ask: Number
    lacks: dict[Stream, RangeList] = {}


def up_topic(prefix: str, vessel: str, kind: str) -> str:
    return f"{prefix}/v1/{vessel}/up/{kind}"


def receipt_topic(prefix: str, vessel: str, outbox: str) -> str:
    return f"{prefix}/v1/{vessel}/down/{outbox}"


def stream_of(record: Record) -> Stream:
    if isinstance(record, Seconds):
        return "seconds"
    return "fuel" if isinstance(record, Fuel) else "minutes" if isinstance(record, Minute) else "events"


def count_records(records: Iterable[Record]) -> int:
    return sum(len(record.time_s) if isinstance(record, Seconds) else 1 for record in records)


def start_of(record: Record) -> int:
    if isinstance(record, Seconds):
        return int(record.time_s[0])
    return record.time_s if isinstance(record, Minute | Vessel) else record.start_s
