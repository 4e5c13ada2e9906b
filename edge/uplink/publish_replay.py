"""Publishing a replay: the live sender over an outbox of its own, with no status."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from time import monotonic, sleep

from msgspec import json
from msgspec.structs import replace

from edge.config.links import LinkSettings
from edge.config.load import Config
from edge.errors import Failure, UserError
from edge.mqtt import Credentials, LinkDown, MqttConnection, Waker
from edge.outbox.outbox import Outbox
from edge.records.types import Record, Vessel
from edge.uplink.sender import Sender
from edge.wire.messages import MAX_MESSAGE_BYTES, STREAMS, count_records

# How long a shore that has never answered gets to do so, and how long one that has may keep us waiting.
SHORE_GRACE_S = 2.0
PATIENCE_S = 60.0
_OUTBOX_BYTES = 200_000_000
_COMMIT_RECORDS = 2_000
_COMMIT_PERIOD_S = 1.0
_RECONNECTS = 6


def publish_replay(records: Iterable[Record], config: Config, broker_url: str) -> Iterator[Record]:
    """Pass the records through, publishing them. Ends when shore, or with no shore the broker, has them all."""
    link = _link_for(config, broker_url)
    with TemporaryDirectory(prefix="edge-replay-") as folder:
        publisher = _Publisher(Outbox(Path(folder), _OUTBOX_BYTES), link, config)
        try:
            publisher.connect()
            for record in records:
                publisher.add(record)
                yield record
            publisher.finish()
        except LinkDown as error:
            raise Failure(f"{link.url}: {error}") from None
        finally:
            publisher.close()


def _link_for(config: Config, url: str) -> LinkSettings:
    """The config's link to the same broker lends its credentials and encoding."""
    try:
        wanted = LinkSettings(name="replay", url=url, allow_plain=True)
        for link in config.links:
            if (link.address, link.is_tls) == (wanted.address, wanted.is_tls):
                return replace(link, encoding=link.wire_encoding, metered=False, batch_s=1)
        return LinkSettings(name="replay", url=url, batch_s=1)
    except ValueError as error:
        raise UserError(f"--broker: {error}. Settings come from the config's [[links]] entry with this URL.") from None


class _Publisher:
    def __init__(self, outbox: Outbox, link: LinkSettings, config: Config) -> None:
        self._outbox, self._link = outbox, link
        self._sender = Sender(outbox, link, config.mqtt.prefix, config.vessel.id, replay=True)
        self._connection = MqttConnection(
            link, Credentials(link, config.vessel.id), f"replay-{outbox.progress.id}", Waker()
        )
        self._pending: list[Record] = []
        self._vessel: Vessel | None = None  # as last published, retained
        self._pending_count = self._reconnects = 0
        self._committed_at = monotonic()

    def connect(self) -> None:
        self._connection.open()
        self._outbox.coarseness = 6 if self._connection.max_packet_bytes >= MAX_MESSAGE_BYTES else 1
        self._sender.begin(self._connection, monotonic())

    def add(self, record: Record) -> None:
        self._pending.append(record)
        self._pending_count += count_records([record])
        if self._pending_count >= _COMMIT_RECORDS or monotonic() >= self._committed_at + _COMMIT_PERIOD_S:
            self._send_pending()

    def finish(self) -> None:
        self._send_pending()
        sender, progress_at, asked_at, left = self._sender, monotonic(), -1.0, None
        while (status := self._outbox.status()).backlog or status.unconfirmed:
            now = monotonic()
            if left is None or status.backlog + status.unconfirmed < left:
                progress_at, left = now, status.backlog + status.unconfirmed
            if not sender.receipts.shore_heard and not status.backlog and now >= progress_at + SHORE_GRACE_S:
                print("The broker took every message. No `edge shore` answered, so none is confirmed.", file=sys.stderr)
                return
            if now >= progress_at + PATIENCE_S:
                raise LinkDown(f"shore has not confirmed {left:,} records. Replay again: nothing will be doubled")
            if sender.is_idle and now >= asked_at + 0.5:
                sender.receipts.due_at = asked_at = now
            self._exchange()
        if status.dropped and sender.receipts.shore_heard:
            raise LinkDown(f"shore fell behind, and may lack {sum(status.dropped.values()):,} records. Replay again")

    def close(self) -> None:
        self._connection.close(cleanly=True)
        self._outbox.close()

    def _send_pending(self) -> None:
        self._outbox.commit(self._pending, b"")
        if problem := self._outbox.status().problem:
            raise Failure(f"in the temporary folder {gettempdir()}, {problem}")
        self._pending, self._pending_count, self._committed_at = [], 0, monotonic()
        self._sender.flush()
        self._exchange(0)
        while not self._sender.is_idle:
            self._exchange()
        self._reconnects = 0

    def _exchange(self, wait_s: float = 0.05) -> None:
        try:
            if self._vessel is not self._outbox.vessel and self._link.wire_encoding == "json":
                self._vessel = self._outbox.vessel
                self._sender.publish("channels/replay", json.encode(self._vessel), retain=True)
            self._connection.poll(wait_s)
            self._sender.step(monotonic())
        except LinkDown as error:
            self._sender.note_lost_connection()
            self._reconnect(error)
        for kind, reason in self._sender.problems().items():
            if kind in STREAMS:
                raise LinkDown(f"{kind}: {reason}")

    def _reconnect(self, error: LinkDown) -> None:
        while (tries := self._reconnects) < _RECONNECTS:
            self._reconnects += 1
            sleep(0.1 * 2**tries)
            with suppress(LinkDown):
                return self.connect()
        raise error
