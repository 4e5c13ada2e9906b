"""The shore service: take in what vessels publish, commit it, and only then answer with receipts."""

import logging
import threading
import time
import zlib
from collections import Counter

from paho.mqtt.client import MQTTMessage
from sqlalchemy.exc import OperationalError

from edge.config.links import Encoding, LinkSettings
from edge.config.vessel import VESSEL_ID
from edge.mqtt import Credentials, LinkDown, MqttConnection, Waker
from edge.records.status import Status
from edge.shore.database import reason_of
from edge.shore.store import Store
from edge.shore.writing import Arrivals
from edge.system.host import notify
from edge.wire import codec
from edge.wire.messages import RECORD_TOPICS, BadMessage, ReceiptRequest, count_records, receipt_topic, up_topic
from edge.wire.newer import NewerRecord

log = logging.getLogger(__name__)

SESSION_S = 7 * 86_400
_COMMIT_PERIOD_S = 0.1  # at the least, so that a busy fleet shares each commit's cost
_MAX_COMMIT_RECORDS = 20_000
_MAX_COMMIT_MESSAGES = 2_000
_RETENTION_PERIOD_S = 3_600
_COUNTERS = "messages records newer_records receipts malformed oversized over_expanding database_errors disconnections"


class Shore:
    """Confirms only what it has committed. A bad message is set aside, and stops nothing."""

    def __init__(
        self,
        store: Store,
        broker: LinkSettings,
        prefix: str = "edge",
        part: tuple[int, int] = (1, 1),
        keep_seconds_days: float | None = None,
    ) -> None:
        """With `part` (2, 3), this process takes the second third of the fleet."""
        self.ready = threading.Event()  # set while subscribed
        self.counters = Counter(dict.fromkeys(_COUNTERS.split(), 0))
        self._store, self._broker, self._prefix, self._part = store, broker, prefix, part
        self._keep_seconds_days = keep_seconds_days
        self._credentials = Credentials(broker, "shore")
        self._to_prune: list[str] = []
        # For each vessel, the time from which an earlier version's unread records are still to be read.
        self._to_read_again = dict.fromkeys(filter(self._is_mine, store.vessels_with_newer_records()), 0)
        self._newer_vessels: set[str] = set()
        self._prune_at = self._progress_at = 0.0

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set. Waits for a broker or a database that is away."""
        client_id, last_fault, waker = "shore-{}-{}of{}".format(self._store.id, *self._part), "", Waker()
        while not stop.is_set():
            self._show_progress()
            connection = MqttConnection(self._broker, self._credentials, client_id, waker)
            try:
                connection.open(session_s=SESSION_S)
                self._serve(connection, stop)
            except LinkDown as error:
                if self.ready.is_set():
                    self.counters["disconnections"] += 1
                if self.ready.is_set() or str(error) != last_fault:
                    log.warning("%s: %s. Trying again.", self._broker.url, error)
                last_fault = str(error)
                self.ready.clear()
                stop.wait(0.5)
            finally:
                connection.close(cleanly=True)

    def _serve(self, connection: MqttConnection, stop: threading.Event) -> None:
        kinds = (*RECORD_TOPICS, "status", "sent")
        subscription = connection.subscribe([up_topic(self._prefix, "+", kind) for kind in kinds], qos=1)
        commit_at = 0.0
        while not stop.is_set():
            self._show_progress()
            has_work = connection.messages or self._to_prune or self._to_read_again
            connection.poll(commit_at - time.monotonic() if has_work else 0.2)
            while connection.acks:
                mid, refusal = connection.acks.popleft()
                if refusal:
                    raise LinkDown(f"the broker refuses shore's subscription: {refusal}")
                if mid == subscription and not self.ready.is_set():
                    log.info("subscribed to %s at %s", up_topic(self._prefix, "+", "#"), self._broker.url)
                    self.ready.set()
            if time.monotonic() >= commit_at or len(connection.messages) >= _MAX_COMMIT_MESSAGES // 4:
                commit_at = time.monotonic() + _COMMIT_PERIOD_S if connection.messages else 0.0
                while connection.messages:
                    self._take_in(connection, stop)
                self._prune()
                self._read_again(stop)
        # What the broker has already handed over would otherwise have to be sent again.
        connection.poll(0)
        while connection.messages:
            self._take_in(connection, stop)

    def _take_in(self, connection: MqttConnection, stop: threading.Event) -> None:
        arrivals, records = Arrivals(int(time.time())), 0
        encodings: list[Encoding] = []  # of each request, and so of its receipt
        for _ in range(_MAX_COMMIT_MESSAGES):
            if not connection.messages or records >= _MAX_COMMIT_RECORDS:
                break
            records += self._sort(connection.messages.popleft(), arrivals, encodings)
        while True:
            self._show_progress()
            try:
                receipts = self._store.write(arrivals)
                break
            except OperationalError as error:
                self.counters["database_errors"] += 1
                log.warning("the database cannot be written, so nothing is confirmed: %s", reason_of(error))
                if stop.wait(2):
                    return
        self.counters.update(records=records, receipts=len(receipts))
        for (vessel, request), receipt, encoding in zip(arrivals.requests, receipts, encodings, strict=True):
            topic = receipt_topic(self._prefix, vessel, request.outbox)
            connection.publish(topic, codec.encode(receipt, encoding), qos=0)

    def _sort(self, message: MQTTMessage, arrivals: Arrivals, encodings: list[Encoding]) -> int:
        """Returns how many records the message held."""
        *_, vessel, _, kind = message.topic.split("/")
        if not self._is_mine(vessel):
            return 0
        payload = bytes(message.payload)
        if not payload:
            return 0  # someone cleared a retained message
        self.counters["messages"] += 1
        try:
            if not VESSEL_ID.fullmatch(vessel):
                vessel = "(no id)"
                raise BadMessage("malformed", f"the topic {message.topic} names no valid vessel id")
            if kind == "status":
                arrivals.statuses.append((vessel, codec.decode(payload, Status), message.retain))
            elif kind == "sent":
                arrivals.requests.append((vessel, codec.decode(payload, ReceiptRequest)))
                encodings.append(codec.encoding_of(payload))
            else:
                for batch in (batches := codec.decode_batches(payload, kind)):
                    arrivals.add_batch(vessel, batch)
                    self._note_newer(vessel, sum(isinstance(record, NewerRecord) for record in batch.records))
                return sum(count_records(batch.records) for batch in batches)
        except BadMessage as error:
            self.counters[error.reason] += 1
            log.warning("set aside a message that is %s, from %s on %s: %.200r", error.reason, vessel, kind, str(error))
            arrivals.rejects.append((vessel, error.reason, kind, str(error), payload))
        return 0

    def _note_newer(self, vessel: str, count: int) -> None:
        self.counters["newer_records"] += count
        if count and vessel not in self._newer_vessels:
            self._newer_vessels.add(vessel)
            log.warning("%s sends records of a later version. They are kept: upgrade shore to read them whole.", vessel)

    def _read_again(self, stop: threading.Event) -> None:
        """A little at a time, between commits."""
        if not self._to_read_again:
            return
        vessel, from_s = next(iter(self._to_read_again.items()))
        try:
            next_s = self._store.read_newer_again(vessel, from_s)
        except OperationalError as error:
            log.warning("the records that an earlier version kept cannot be read yet: %s", reason_of(error))
            stop.wait(2)
            return
        del self._to_read_again[vessel]
        if next_s is not None:
            self._to_read_again[vessel] = next_s

    def _show_progress(self) -> None:
        if (now := time.monotonic()) >= self._progress_at + 1:
            self._progress_at = now
            notify("WATCHDOG=1")

    def _is_mine(self, vessel: str) -> bool:
        return zlib.crc32(vessel.encode()) % self._part[1] == self._part[0] - 1

    def _prune(self) -> None:
        """A little at a time, between commits."""
        if self._keep_seconds_days is None:
            return
        try:
            if not self._to_prune and time.monotonic() >= self._prune_at:
                self._prune_at = time.monotonic() + _RETENTION_PERIOD_S
                self._to_prune = list(filter(self._is_mine, self._store.vessels()))
            before_s = int(time.time() - self._keep_seconds_days * 86_400)
            if self._to_prune and not self._store.forget_seconds(self._to_prune[-1], before_s):
                self._to_prune.pop()
        except OperationalError as error:
            log.warning("old rows cannot be deleted: %s", reason_of(error))
            self._to_prune = []
