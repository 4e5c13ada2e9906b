import json
import time
import zlib
from contextlib import ExitStack

from msgspec import msgpack

from edge.shore import schema
from edge.wire import compact, json_batch
from edge.wire.messages import Batch
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.cli import edge
from tests.support.shipping import (
    T0,
    UP,
    Gateway,
    content,
    make_fuel,
    make_records,
    make_seconds,
    make_vessel,
    running_shore,
)

OUTBOX = "0123456789ab"


def message(*records, seq=0):
    return json_batch.encode_batch(Batch(OUTBOX, seq, list(records)))


def test_bad_messages_are_counted_and_set_aside_and_the_rest_go_on(tmp_path, db):
    bomb = zlib.compress(bytes(50_000_000), wbits=-15)
    wide = compact.deflate(msgpack.encode([["seconds", 5000, ["time_s"] * 999, [], {}]]))
    bad = {
        "malformed": [
            b"\xff\x00 not json",
            b"[" * 100_000,
            message(make_fuel(T0))[:-9],
        ],
        "oversized": [b" " * 300_000 + message(make_fuel(T0))],
        "over_expanding": [compact.encode_message(OUTBOX, False, [(0, packed)]) for packed in (bomb, wide)],
    }
    with (
        Broker(tmp_path) as broker,
        running_shore(db, broker.url) as shore,
        Subscriber(broker, "edge/v1/+/down/#") as vessel,
    ):
        for payload in (payload for payloads in bad.values() for payload in payloads):
            vessel.publish(f"{UP}/fuel", payload)
        vessel.publish("edge/v1/<b>/up/fuel", message(make_fuel(T0)))
        vessel.publish(f"{UP}/fuel", message(make_fuel(T0 + 60), seq=1))
        vessel.publish(f"{UP}/sent", json.dumps({"outbox": OUTBOX, "ask": 7, "next": {"fuel": 3}}))
        receipt = {"ask": 7, "lacks": {"fuel": [[0, 1], [2, 3]]}, "shore": shore.name}
        assert json.loads(vessel.wait_for("#")[0].payload) == receipt
        assert (shore.store.vessels(), list(shore.store.records("tug-01"))) == (["tug-01"], [make_fuel(T0 + 60)])
        assert {reason: shore.counters[reason] for reason in bad} == {
            "malformed": 4,
            "oversized": 1,
            "over_expanding": 2,
        }
        with shore.store.engine.connect() as connection:
            assert bad["malformed"][0] in (
                kept := [row.payload for row in connection.execute(schema.set_aside.select())]
            )
        assert len(kept) == 7


def test_the_vessel_is_taken_from_the_topic(tmp_path):
    with (
        Broker(tmp_path) as broker,
        running_shore(tmp_path / "shore.db", broker.url) as shore,
        Subscriber(broker) as other,
    ):
        other.publish("edge/v1/tug-02/up/events", message(make_vessel()))
        assert wait_until(shore.store.vessels) == ["tug-02"]
        assert [record.id for record in shore.store.records("tug-02")] == ["tug-02"]


def test_two_processes_split_a_fleet_over_one_postgresql(tmp_path, postgres):
    db, records, vessels = postgres.new_database(), make_records(T0, 60), [f"tug-0{number}" for number in range(1, 6)]
    with Broker(tmp_path) as broker, ExitStack() as stack:
        parts = [stack.enter_context(running_shore(db, broker.url, part=(number, 2))) for number in (1, 2)]
        for vessel in vessels:
            with Gateway(tmp_path / vessel, broker.url, vessel=vessel) as gateway:
                gateway.commit(records)
                gateway.hurry_until(gateway.is_confirmed)
            assert content(parts[0].store.records(vessel)) == content(records)
        assert sorted(part.counters["records"] // 62 for part in parts) == [2, 3]


def test_while_the_database_is_away_nothing_is_confirmed(tmp_path, postgres):
    records = make_records(T0, 60)
    with Broker(tmp_path) as broker, running_shore(postgres.new_database(), broker.url) as shore:
        postgres.stop()
        with Gateway(tmp_path, broker.url) as gateway:
            gateway.commit(records)
            wait_until(lambda: gateway.is_sent() and shore.counters["database_errors"])
            assert not shore.counters["receipts"]
            postgres.start()
            gateway.hurry_until(gateway.is_confirmed)
        assert content(shore.store.records("tug-01")) == content(records)


def test_the_service_applies_a_retention(tmp_path, store, db):
    recent = make_seconds(int(time.time()) - 3600, 5)
    store.add("tug-01", [make_seconds(int(time.time()) - 3 * 86_400, 5), recent])
    with Broker(tmp_path) as broker, running_shore(db, broker.url, keep_seconds_days=2):
        wait_until(lambda: content(store.records("tug-01")) == content([recent]))


def test_a_bad_option_is_named_before_anything_is_made(tmp_path):
    done = edge(
        "shore", "--broker", "mqtt://127.0.0.1:1", "--ca-file", "ca.crt", "--db", tmp_path / "shore.db", status=2
    )
    assert "mqtts://" in done.stderr
    assert not list(tmp_path.iterdir())
