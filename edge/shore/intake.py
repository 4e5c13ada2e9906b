"""From vessels' messages to commits, so that a message which cannot be read or stored costs no other."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter

from edge.config.vessel import VESSEL_ID
from edge.records.status import Status
from edge.records.types import Seconds
from edge.shore.database import is_away, reason_of
from edge.shore.store import Store
from edge.shore.writing import Arrivals
from edge.wire import codec
from edge.wire.checks import dated
from edge.wire.messages import BadMessage, Batch, Receipt, ReceiptRequest, count_records
from edge.wire.newer import NewerRecord

log = logging.getLogger(__name__)

_COUNTERS = "messages records newer_records receipts malformed oversized over_expanding odd_values unstorable"


@dataclass
class Message:
    """One message, and what could be read of it."""

    vessel: str
    kind: str  # the last level of its topic
    payload: bytes
    is_retained: bool = False
    status: Status | None = None
    request: ReceiptRequest | None = None
    batches: list[Batch] = field(default_factory=list)
    fault: tuple[str, str] | None = None  # the reason and the detail, for the copy that is set aside

    @property
    def record_count(self) -> int:
        return sum(count_records(batch.records) for batch in self.batches)

    def add_to(self, arrivals: Arrivals) -> None:
        if self.status:
            arrivals.statuses.append((self.vessel, self.status, self.is_retained))
        if self.request:
            arrivals.requests.append((self.vessel, self.request))
        for batch in self.batches:
            if (storable := _with_dated_rows(batch)).records:
                arrivals.add_batch(self.vessel, storable)
            if storable is not batch:
                arrivals.batches.append((self.vessel, batch))  # all its numbers are confirmed: they would not improve
        if self.fault:
            reason, detail = self.fault
            arrivals.rejects.append((self.vessel, reason, self.kind, detail, self.payload))


class Intake:
    """Reads messages and commits them. It counts, logs and sets aside whatever is wrong with one."""

    def __init__(self, store: Store) -> None:
        self.counters = Counter(dict.fromkeys(_COUNTERS.split(), 0))
        self._store = store
        self._newer_vessels: set[str] = set()

    def read(self, vessel: str, kind: str, payload: bytes, is_retained: bool = False) -> Message:
        self.counters["messages"] += 1
        message = Message(vessel, kind, payload, is_retained)
        if not VESSEL_ID.fullmatch(vessel):
            return self._refused(replace(message, vessel="(no id)"), "malformed", f"{vessel} is no valid vessel id")
        try:
            faults = _decode(message)
        except BadMessage as error:
            return self._refused(message, error.reason, str(error))
        except Exception as error:  # a fault of ours must not end the service, only to meet the same message again
            log.exception("%s: a message cannot be read", vessel)
            return self._refused(message, "malformed", repr(error))
        if faults:
            self._note_fault(message, "odd_values", "; ".join(list(dict.fromkeys(faults))[:5]))
        else:
            self._note_newer(message)
        return message

    def commit(
        self, messages: list[Message], now_s: int, wait: Callable[[str], bool]
    ) -> Iterator[tuple[Message, Receipt]]:
        """Yields each request with its receipt, after the commit.

        While the database is away it calls `wait` with the reason, and gives up if that returns False.
        """
        # If a commit fails, its halves are tried apart. Each vessel's messages stay in their order.
        parts = [sorted(messages, key=attrgetter("vessel"))]
        while parts:
            part, arrivals = parts.pop(), Arrivals(now_s)
            try:
                for message in part:
                    message.add_to(arrivals)
                receipts = self._store.write(arrivals)
            except Exception as error:
                if is_away(error):
                    if not wait(reason_of(error)):
                        return
                    parts.append(part)
                elif len(part) > 1:
                    parts += [part[len(part) // 2 :], part[: len(part) // 2]]
                elif part[0].status or part[0].request or part[0].batches:
                    parts.append([self._refused(part[0], "unstorable", f"{type(error).__name__}: {error}")])
                else:
                    raise  # not even a copy can be kept, so the fault is no vessel's
            else:
                self.counters.update(records=sum(message.record_count for message in part), receipts=len(receipts))
                yield from zip((message for message in part if message.request), receipts, strict=True)

    def _refused(self, message: Message, reason: str, detail: str) -> Message:
        refused = Message(message.vessel, message.kind, message.payload)
        self._note_fault(refused, reason, detail)
        return refused

    def _note_fault(self, message: Message, reason: str, detail: str) -> None:
        message.fault = reason, detail
        self.counters[reason] += 1
        log.warning("%s: set aside a message on %s (%s): %.200r", message.vessel, message.kind, reason, detail)

    def _note_newer(self, message: Message) -> None:
        count = sum(isinstance(record, NewerRecord) for batch in message.batches for record in batch.records)
        self.counters["newer_records"] += count
        if count and (vessel := message.vessel) not in self._newer_vessels:
            self._newer_vessels.add(vessel)
            log.warning("%s sends records of a later version. They are kept: upgrade shore to read them whole.", vessel)


def _decode(message: Message) -> list[str]:
    """Fill in the message. Returns what was odd in it."""
    faults: list[str] = []
    if message.kind == "status":
        message.status = codec.decode(message.payload, Status)
        faults += [f"a status is used without its {path}" for path in message.status.unread]
    elif message.kind == "sent":
        message.request = codec.decode(message.payload, ReceiptRequest)
    else:
        message.batches = codec.decode_batches(message.payload, message.kind, faults.append)
        if any(_with_dated_rows(batch) is not batch for batch in message.batches):
            faults.append("one-second rows are left out, because their time is not from 1970 to 2106")
    return faults


def _with_dated_rows(batch: Batch) -> Batch:
    """The same object if it has no other rows."""
    records = [dated(record) if isinstance(record, Seconds) else record for record in batch.records]
    if all(new is old for new, old in zip(records, batch.records, strict=True)):
        return batch
    return replace(batch, records=[record for record in records if count_records([record])])
