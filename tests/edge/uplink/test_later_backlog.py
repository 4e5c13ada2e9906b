"""A gateway whose upgrade was rolled back finds a later version's records and state in its outbox."""

import json
import zlib
from contextlib import closing

import numpy as np
import pytest
from msgspec import msgpack

from edge.outbox.outbox import Outbox
from edge.pipeline.core import Snapshot
from edge.pipeline.state import pack, unpack
from edge.records.types import Minute, Seconds
from edge.wire import codec
from edge.wire.compact import pack_records
from edge.wire.newer import fields_of, read_record
from tests.support.broker import Subscriber
from tests.support.core import pipeline_for
from tests.support.frames import config_from, of_type, rows_of
from tests.support.plant import PLANT, Plant
from tests.support.shipping import T0, UP, Gateway, content, make_fuel, make_seconds, make_vessel, running_shore


def later_records():
    block, vessel = make_seconds(T0, 10), fields_of(make_vessel())
    roll = {"name": "roll_deg", "unit": "deg", "low": -90, "high": 90, "decimals": 1, "description": "", "kind": "tilt"}
    values, quality = {"roll_deg": np.arange(10) / 4}, {"roll_deg": np.zeros(10, np.uint8)}
    return {
        "events": [vessel | {"channels": [roll, *vessel["channels"]]}, {"type": "update", "time_s": T0, "step": "ok"}],
        "fuel": [fields_of(make_fuel(T0)) | {"batch": "B7"}, fields_of(make_fuel(T0 + 60)) | {"kind": "sounded"}],
        "seconds": [Seconds(block.time_s, values | block.values, quality | block.quality)],
    }


@pytest.mark.parametrize("encoding", ["json", "compact"])
def test_it_sends_channels_kinds_and_fields_that_it_does_not_know_as_they_are(tmp_path, broker, encoding):
    later = json.loads(json.dumps({stream: later_records()[stream] for stream in ("events", "fuel")}))
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        outbox.commit(later_records()["seconds"], b"")
        for stream, records in later.items():
            packed = pack_records(list(map(read_record, records)))
            outbox._append(stream, len(records), T0, packed + zlib.crc32(packed).to_bytes(4))
        outbox._set_state("vessel", msgpack.encode(later["events"][0]))
    with (
        running_shore(tmp_path / "shore.db", broker.url) as shore,
        Subscriber(broker) as heard,
        Gateway(tmp_path, {"url": broker.url, "encoding": encoding}) as gateway,
    ):
        gateway.hurry_until(gateway.is_confirmed)
        assert (gateway.outbox.status().dropped, shore.counters["malformed"]) == ({}, 0)
        assert gateway.outbox.vessel == make_vessel()
    topics = ["compact"] if encoding == "compact" else ["events", "fuel", "seconds"]
    batches = [batch for t in topics for one in heard.on(f"{UP}/{t}") for batch in codec.decode_batches(one.payload)]
    sent = {stream: batch.records for batch in batches for stream in batch.streams}
    assert content(sent.pop("seconds")) == content(later_records()["seconds"])
    assert json.loads(json.dumps({stream: list(map(fields_of, records)) for stream, records in sent.items()})) == later


def test_the_core_carries_on_from_state_that_holds_such_a_channel(tmp_path):
    config, plant = config_from(PLANT, tmp_path), Plant().run(90)
    before, after = pipeline_for(config), pipeline_for(config)
    records, saved = before.feed(plant.events), unpack(before.snapshot(), Snapshot)
    clean, minutes = (unpack(saved.stages[key], dict) for key in ("clean", "minutes"))
    clean["names"].append("roll_deg")
    for part in ("raw", "quality"):
        clean["waiting"][part]["roll_deg"] = clean["waiting"][part]["sog_kn"]
    minutes["sums"]["roll_deg"] = 50, 20
    saved.stages |= {"clean": pack(clean), "minutes": pack(minutes)}
    after.restore(pack(saved))
    plant.events = []
    records += after.feed(plant.run(90).events) + after.finish()
    assert (len(rows_of(records)), [minute.rows for minute in of_type(records, Minute)]) == (180, [60, 60, 60])
