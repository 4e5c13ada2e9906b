"""The real outbox and sender against a model of the broker and two shores, through seeded restarts and restores."""

import random
import shutil
from collections import deque
from types import SimpleNamespace

import pytest

from edge.config.links import LinkSettings
from edge.outbox.outbox import Outbox
from edge.uplink.sender import Sender
from edge.wire import codec
from edge.wire.messages import Receipt, ReceiptRequest
from edge.wire.ranges import without
from tests.support.shipping import T0, make_fuel


class Shores:
    """Stands in for the connection. Each shore holds {(outbox id, number): the record's time}."""

    receive_maximum = 20

    def __init__(self, chance, names):
        self.chance, self.names, self.loss = chance, names, 0.0
        self.held = [{} for _ in names]
        self.ever_sent = {}
        self.messages, self.acks, self.mid = deque(), deque(), 0

    def subscribe(self, topics, qos):
        self.messages.clear()
        self.acks.clear()

    def room_for(self, topic):
        return 10**6

    def publish(self, topic, payload, qos, retain):
        self.mid += 1
        self.acks.append((self.mid, ""))
        for name, held in zip(self.names, self.held, strict=True):
            if self.chance.random() < self.loss:
                continue
            if topic.endswith("/sent"):
                request = codec.decode(payload, ReceiptRequest)
                numbers = [(number, number + 1) for outbox, number in held if outbox == request.outbox]
                receipt = Receipt(request.ask, {"fuel": without([(0, request.next["fuel"])], numbers)}, name)
                self.messages.append(SimpleNamespace(topic=request.outbox, payload=codec.encode(receipt, "json")))
            else:
                (batch,) = codec.decode_batches(payload)
                for number, record in enumerate(batch.records, batch.seq):
                    held[batch.outbox, number] = record.start_s
                    assert self.ever_sent.setdefault((batch.outbox, number), record.start_s) == record.start_s
        return self.mid


class Boat:
    def __init__(self, folder, shores):
        self.folder, self.shores, self.now, self.minutes = folder, shores, 0.0, 0
        self.start()

    def start(self):
        self.outbox = Outbox(self.folder, 10**7)
        self.sender = Sender(self.outbox, LinkSettings(name="4g", url="mqtt://127.0.0.1"), "edge", "tug-01")
        self.sender.begin(self.shores, self.now)

    def record(self):
        self.minutes += 1
        self.outbox.commit([make_fuel(T0 + 60 * self.minutes)], b"")

    def talk(self, steps):
        self.now += 61
        for _ in range(steps):
            self.sender.step(self.now)


@pytest.mark.parametrize("names", [["real"], ["test", "real"], ["", ""]])
@pytest.mark.parametrize("seed", range(2))
def test_every_shore_ends_with_all_that_the_disk_holds(tmp_path, seed, names):
    chance = random.Random(seed)
    boat = Boat(tmp_path / "disk", shores := Shores(chance, names))
    shore_backups = [[{}] for _ in names]
    for _ in range(3):
        for _ in range(60):
            shores.loss, which, draw = chance.choice([0, 0, 0.3, 1]), chance.randrange(len(names)), chance.random()
            if draw < 0.3:
                boat.record()
            elif draw < 0.65:
                boat.talk(chance.choice([1, 2, 3, 5, 20]))
            elif draw < 0.8:
                shore_backups[which].append(dict(shores.held[which]))
            else:
                boat.outbox.close()
                if draw > 0.97 and (tmp_path / "backup").exists():
                    shutil.copytree(tmp_path / "backup", boat.folder, dirs_exist_ok=True)
                elif draw > 0.93:
                    shutil.copytree(boat.folder, tmp_path / "backup", dirs_exist_ok=True)
                boat.start()
        shores.loss = 0
        del shore_backups[which][chance.randrange(len(shore_backups[which])) + 1 :]
        shores.held[which] = dict(shore_backups[which][-1])
        for _ in range(25):
            boat.talk(20)
        entries = boat.outbox.read(boat.outbox.progress.id, "fuel", (0, 2**31), 10**6)
        aboard = {record.start_s for _, records in entries for record in records}
        assert [aboard - set(held.values()) for held in shores.held] == [set()] * len(names)
    boat.outbox.close()
