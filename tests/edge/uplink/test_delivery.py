"""From the outbox to the shore database, through a real broker."""
# ruff: noqa: SIM117

import shutil

import pytest

from edge.records.types import Alert, Trip
from edge.shore import schema
from edge.wire import codec
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.proxy import Proxy
from tests.support.shipping import ACL, T0, UP, Gateway, content, make_records, make_vessel, running_shore


def stored(shore, vessel="tug-01"):
    return content(shore.store.records(vessel))


@pytest.mark.parametrize(("encoding", "version"), [("json", "5"), ("compact", "3.1.1")])
def test_every_kind_of_record_arrives_as_it_was(tmp_path, broker, encoding, version):
    records = [
        make_vessel(),
        Trip(T0, T0 + 90, 1.5, {"transit": 90}),
        Alert("long_idle", "", T0, "Idle"),
        *make_records(T0, 900),
    ]
    link = {"url": broker.url, "encoding": encoding, "mqtt_version": version}
    with running_shore(tmp_path / "shore.db", broker.url) as shore, Gateway(tmp_path, link) as gateway:
        gateway.commit(records)
        gateway.hurry_until(gateway.is_confirmed)
        assert stored(shore) == content(records)


def test_a_plain_subscriber_gets_each_record_once_even_across_a_restart(tmp_path, broker):
    records = make_records(T0, 600)
    with Subscriber(broker) as heard:
        for part in (records[:5], records[5:]):
            with Gateway(tmp_path, broker.url) as gateway:
                gateway.commit(part)
                asks = len(heard.on(f"{UP}/sent"))
                gateway.hurry_until(lambda asks=asks: len(heard.on(f"{UP}/sent")) > asks + 5, step_s=20)
        messages = [message for kind in ("seconds", "minutes", "fuel") for message in heard.on(f"{UP}/{kind}")]
    batches = [batch for message in messages for batch in codec.decode_batches(message.payload)]
    assert content(record for batch in batches for record in batch.records) == content(records)


def test_a_late_shore_gets_everything_without_waiting_for_the_next_request(tmp_path, broker):
    records = make_records(T0, 600)
    with Gateway(tmp_path, broker.url) as gateway:
        gateway.commit(records)
        wait_until(gateway.is_sent)
        with running_shore(tmp_path / "shore.db", broker.url) as shore:
            wait_until(gateway.is_confirmed, timeout_s=40)  # requests are a minute apart
            assert stored(shore) == content(records)


def test_a_database_restored_from_a_backup_gets_only_what_it_lacks(tmp_path, broker):
    db, early, late = tmp_path / "shore.db", make_records(T0, 600), make_records(T0 + 600, 120)
    with Gateway(tmp_path, broker.url) as gateway:
        for records, copy in ((early, (db, tmp_path / "backup")), (late, (tmp_path / "backup", db))):
            with running_shore(db, broker.url):
                gateway.commit(records)
                gateway.hurry_until(gateway.is_confirmed)
            shutil.copy(*copy)
        with running_shore(db, broker.url) as shore:
            gateway.hurry_until(lambda: stored(shore) == content(early + late))
            gateway.hurry_until(gateway.is_confirmed)
            assert shore.counters["records"] == 120 + 2 + 2


def test_after_an_outage_status_alerts_and_current_data_go_first(tmp_path, broker):
    with Subscriber(broker) as heard:
        gateway = Gateway(tmp_path, broker.url)
        gateway.commit([*make_records(T0, 7200), Alert("long_idle", "", T0 + 3000, "Idle")])
        gateway.commit(make_records(T0 + 7200, 10))
        with gateway:
            wait_until(gateway.is_sent)
        kinds = [message.topic.removeprefix(f"{UP}/") for message in heard.messages]
        starts = [message["start_s"] - T0 for message in heard.json(f"{UP}/seconds")]
    assert kinds[0] == "status"
    assert next(kind for kind in kinds if kind in ("events", "fuel", "minutes", "seconds")) == "events"
    assert starts[0] > 7000
    assert 0 in starts


def test_bytes_that_a_silent_link_swallowed_are_sent_again(tmp_path, broker):
    records = make_records(T0, 300)
    with running_shore(tmp_path / "shore.db", broker.url) as shore, Proxy(broker.port) as proxy:
        with Gateway(tmp_path, proxy.url) as gateway:
            wait_until(lambda: gateway.link().state == "connected" and shore.counters["receipts"])
            proxy.set_mode("swallow")
            before = proxy.bytes[0]
            gateway.commit(records)
            gateway.hurry_until(lambda: proxy.bytes[0] > before + 2000)
            proxy.set_mode("pass")
            proxy.cut()
            gateway.hurry_until(gateway.is_confirmed)
        assert stored(shore) == content(records)


@pytest.mark.parametrize(("version", "reason"), [("5", "Not authorized"), ("3.1.1", "ACL")])
def test_a_denied_topic_shows_in_the_status_and_blocks_nothing(tmp_path, version, reason):
    allowed = "".join(f"topic {UP}/{kind}\n" for kind in ("status", "sent", "events", "minutes", "seconds"))
    records = make_records(T0, 300)
    with Broker(tmp_path, acl=allowed + "topic edge/v1/+/down/#") as broker:
        link = {"url": broker.url, "mqtt_version": version}
        with running_shore(tmp_path / "shore.db", broker.url) as shore, Gateway(tmp_path, link) as gateway:
            gateway.commit(records)
            gateway.hurry_until(lambda: reason in gateway.link().reason)
            assert gateway.link().reason.startswith("fuel: ")
            wait_until(lambda: stored(shore) == content(records[:6]))
            wait_until(lambda: reason in shore.store.contacts()[0].status.links["link1"].reason)
            broker.acl = None
            broker.restart()
            gateway.hurry_until(gateway.is_confirmed)
            assert stored(shore) == content(records)
            gateway.hurry_until(lambda: not gateway.link().reason)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_messages_shrink_to_a_brokers_limit_and_one_that_cannot_blocks_nothing(tmp_path, limit, version):
    vessel, records = make_vessel(), [Trip(T0, T0 + 5), *make_records(T0, 600)]
    vessel.channels *= 4
    with Broker(tmp_path, f"{limit} 1500") as broker, running_shore(tmp_path / "shore.db", broker.url) as shore:
        with Gateway(tmp_path, {"url": broker.url, "mqtt_version": version}) as gateway:
            gateway.commit([vessel, *records])
            gateway.hurry_until(lambda: stored(shore) == content(records), step_s=5)
            gateway.hurry_until(lambda: "events: " in gateway.link().reason, step_s=5)


def test_what_the_cap_drops_is_counted_aboard_and_ashore(tmp_path, broker):
    gateway = Gateway(tmp_path, broker.url, max_bytes=80_000)
    for at in range(0, 12_000, 600):
        gateway.commit(make_records(T0 + at, 600))
    dropped = gateway.outbox.status().dropped
    with running_shore(tmp_path / "shore.db", broker.url) as shore, gateway:
        gateway.hurry_until(gateway.is_confirmed)
        rows, summaries = stored(shore)
        with shore.store.engine.connect() as connection:
            lost = {row.stream: row.lost_records for row in connection.execute(schema.deliveries.select())}
        assert shore.store.contacts()[0].status.outbox.dropped == dropped
    assert dropped == {"seconds": 12_000 - len(rows)}
    assert lost == dropped | {"minutes": 0, "fuel": 0}
    assert len(summaries) == 400


def test_under_the_documented_acl_a_vessel_delivers_but_cannot_confirm_or_speak_for_another(tmp_path):
    (tmp_path / "password").write_text("secret\n")
    access = {"password_file": tmp_path / "password"}
    with Broker(tmp_path, acl=ACL, users={"tug-01": "secret", "shore": "secret"}) as broker:
        with Gateway(tmp_path, {"url": broker.url} | access) as gateway, Subscriber(broker, user="tug-01") as vessel:
            with running_shore(tmp_path / "shore.db", broker.url, access) as shore:
                vessel.publish(f"edge/v1/tug-01/down/{gateway.outbox.progress.id}", b"forged")
                vessel.publish("edge/v1/tug-02/up/status", b'{"state":"running","boot_id":"x"}')
                gateway.commit(make_records(T0, 60))
                gateway.hurry_until(gateway.is_confirmed)
                assert shore.store.vessels() == ["tug-01"]
            assert b"forged" not in [message.payload for message in vessel.wait_for("edge/v1/tug-01/down/#")]
