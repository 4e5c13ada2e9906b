"""Disks that are put back or copied, many starts, and more than one shore, through a real broker."""
# ruff: noqa: SIM117

import json
import shutil
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from edge.gateway.status_text import status_text
from edge.outbox.outbox import Outbox
from edge.records.status import Status
from edge.shore import schema
from edge.wire import codec
from edge.wire.messages import Receipt
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.proxy import Proxy
from tests.support.shipping import T0, UP, Gateway, content, make_fuel, make_records, running_shore


def stored(shore):
    return content(shore.store.records("tug-01"))


def lost_records(shore):
    with shore.store.engine.connect() as connection:
        return sum(row.lost_records for row in connection.execute(schema.deliveries.select()))


def start_many_times(folder, count, first=0):
    """Each start makes a minute's fuel."""
    records = [make_fuel(T0 + 60 * number) for number in range(first, first + count)]
    for record in records:
        with closing(Outbox(folder, 10**7)) as outbox:
            outbox.commit([record], b"")
    return records


def finish_contact(gateway):
    """Of a metered link, whose patience with shore would run out if the clock were hurried sooner."""
    sender = gateway.uplink._shared.links[0]._sender
    wait_until(lambda: gateway.link().state == "connected" and gateway.is_confirmed() and sender.is_settled)
    gateway.hurry_until(lambda: gateway.link().state == "asleep")


def leave_receipts_unnamed(monkeypatch):
    """As the shore of release 0.1.0 does."""
    encode = codec.encode
    monkeypatch.setattr(
        codec, "encode", lambda one, how: encode(replace(one, shore="") if isinstance(one, Receipt) else one, how)
    )


@pytest.mark.parametrize("encoding", ["json", "compact"])
def test_a_disk_that_was_put_back_and_sailed_out_of_reach_delivers_all_that_it_made(tmp_path, broker, encoding):
    link, disk, backup = {"url": broker.url, "encoding": encoding}, tmp_path / "disk", tmp_path / "backup"
    before, since, after = make_records(T0, 120), make_records(T0 + 120, 900), make_records(T0 + 1020, 600)
    with running_shore(tmp_path / "shore.db", broker.url) as shore:
        with Gateway(disk, link) as gateway:
            with gateway.outbox.lock:
                gateway.commit(before)
                shutil.copytree(disk, backup)
            gateway.commit(since)
            gateway.hurry_until(gateway.is_confirmed)
        with closing(Outbox(backup, 10**7)) as outbox:
            outbox.commit(after, b"")
        with Gateway(backup, link) as gateway:
            gateway.hurry_until(gateway.is_confirmed)
        assert (stored(shore), lost_records(shore)) == (content(before + since + after), 0)


def test_a_receipt_confirms_nothing_that_was_not_sent(tmp_path, broker):
    with Subscriber(broker) as heard, Gateway(tmp_path, {"url": broker.url, "metered": True}) as gateway:
        gateway.commit(make_records(T0, 120))

        def is_fuel_confirmed():
            for request in (codec.decode(one.payload, dict) for one in heard.on(f"{UP}/sent")[-1:]):
                heard.publish(f"edge/v1/tug-01/down/{request['outbox']}", json.dumps({"ask": request["ask"]}))
            return gateway.outbox.progress.streams["fuel"].confirmed

        gateway.hurry_until(is_fuel_confirmed, step_s=30)
        assert (gateway.outbox.progress.streams["seconds"].confirmed, gateway.outbox.status().backlog) == ([], 120)


@pytest.mark.parametrize("is_named", [True, False])
def test_many_starts_cost_no_requests_until_shore_is_restored_or_new(tmp_path, broker, monkeypatch, is_named):
    if not is_named:
        leave_receipts_unnamed(monkeypatch)
    db, link, records = tmp_path / "shore.db", {"url": broker.url, "metered": True}, []

    def contact(gateway):
        """Returns how many runs it asked about."""
        records.append(make_fuel(T0 + 60 * len(records)))
        with Subscriber(broker, f"{UP}/#") as heard:
            gateway.commit(records[-1:])
            gateway.skip(3600)
            finish_contact(gateway)
            return len({codec.decode(one.payload, dict)["outbox"] for one in heard.on(f"{UP}/sent") if not one.retain})

    for count in (5, 40):
        records += start_many_times(tmp_path, count, len(records))
        with running_shore(db, broker.url), Gateway(tmp_path, link) as gateway:
            finish_contact(gateway)
            asked = [contact(gateway) for _ in range(5)]
            assert asked[-1] == 1
        if count == 5:
            shutil.copy(db, tmp_path / "backup")
    # A start that makes no record must not end the watch on the one before.
    with running_shore(db, broker.url), Gateway(tmp_path, link) as gateway:
        finish_contact(gateway)
    shutil.copy(tmp_path / "backup", db)
    for path, refill in ((db, 45), (tmp_path / "new.db", 55)):
        with running_shore(path, broker.url) as shore, Gateway(tmp_path, link) as gateway:
            wait_until(lambda: stored(shore) == content(records))
            finish_contact(gateway)
            assert shore.counters["records"] == refill


@pytest.mark.parametrize(("is_metered", "is_named"), [(False, True), (True, True), (False, False)])
def test_a_nearer_test_shore_does_not_confirm_for_the_real_one(tmp_path, broker, monkeypatch, is_metered, is_named):
    if not is_named:
        leave_receipts_unnamed(monkeypatch)
    link, records = {"url": broker.url, "metered": is_metered}, start_many_times(tmp_path, 3)
    with running_shore(tmp_path / "test.db", broker.url) as near:
        with Gateway(tmp_path, link) as gateway:
            wait_until(gateway.is_confirmed)
        with Proxy(broker.port, round_trip_s=0.3) as far, running_shore(tmp_path / "real.db", far.url) as real:
            with Gateway(tmp_path, link) as gateway:
                gateway.commit(more := [make_fuel(T0 + 180)])
                hurry = wait_until if is_metered else gateway.hurry_until
                hurry(lambda: stored(real) == stored(near) == content(records + more))


def test_what_an_absent_shore_lacks_is_kept_until_that_shore_is_gone_for_good(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("edge.outbox.shores.FORGET_AFTER_MINUTES", 5)
    with Gateway(tmp_path, broker.url) as gateway:
        fuel = gateway.outbox.progress.streams["fuel"]
        with running_shore(tmp_path / "real.db", broker.url):
            gateway.commit(make_records(T0, 60))
            gateway.hurry_until(gateway.is_confirmed)
        with running_shore(tmp_path / "test.db", broker.url):
            gateway.commit(make_records(T0 + 60, 120))
            gateway.hurry_until(gateway.is_confirmed)  # the status goes by the shores that answer
            assert fuel.confirmed == [(0, 1)]  # eviction goes by all
            gateway.commit(make_records(T0 + 180, 240))
            gateway.hurry_until(lambda: fuel.confirmed == [(0, 7)])


def test_an_absent_shore_is_named_with_what_it_lacks_and_what_another_has_is_not_dropped(tmp_path, broker):
    with running_shore(tmp_path / "one.db", broker.url), Gateway(tmp_path, broker.url, max_bytes=40_000) as gateway:
        with running_shore(tmp_path / "other.db", broker.url) as other:
            gateway.commit(make_records(T0, 60))
            gateway.hurry_until(lambda: other.name in gateway.outbox.shores.by_name)
        for at in range(600, 4200, 600):
            gateway.commit(make_records(T0 + at, 600))
            gateway.hurry_until(gateway.is_confirmed)
        status = gateway.uplink.fill(gateway.status)
        assert status.outbox.behind[other.name].lacks >= 3600 and status.outbox.behind[other.name].evicted > 0
        assert not status.outbox.dropped and f"Shore {other.name} does not answer" in status_text(status)


def test_the_status_does_not_wait_a_minute_for_a_shore_that_was_replaced(tmp_path, broker):
    with running_shore(tmp_path / "old.db", broker.url), Gateway(tmp_path, broker.url) as gateway:
        wait_until(lambda: gateway.outbox.shores.by_name)
    start_many_times(tmp_path, 1)
    with running_shore(tmp_path / "new.db", broker.url), Gateway(tmp_path, broker.url) as gateway:
        wait_until(gateway.is_confirmed)


def test_what_an_earlier_start_had_to_evict_is_counted_ashore(tmp_path, broker):
    for at in range(0, 6000, 600):
        with closing(Outbox(tmp_path, 40_000)) as outbox:
            outbox.commit(make_records(T0 + at, 600), b"")
    with running_shore(tmp_path / "shore.db", broker.url) as shore, Gateway(tmp_path, broker.url) as gateway:
        dropped = gateway.outbox.status().dropped["seconds"]
        gateway.hurry_until(lambda: gateway.is_confirmed() and lost_records(shore) == dropped)
        assert dropped == 6000 - len(stored(shore)[0]) > 1200


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_two_gateways_from_one_image_soon_stop_displacing_each_other(tmp_path, broker, version):
    Outbox(tmp_path / "one", 10**7).close()
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    link = {"url": broker.url, "mqtt_version": version}
    with Gateway(tmp_path / "one", link) as one, Gateway(tmp_path / "two", link) as two:

        def have_own_ids():
            two.skip(0.3)
            return one.uplink._shared.client_id != two.uplink._shared.client_id

        one.hurry_until(have_own_ids, step_s=0.3)
        for gateway in (one, two):
            gateway.hurry_until(lambda: gateway.link().state == "connected")  # noqa: B023
        connections = broker.log().count("New client connected")
        with running_shore(tmp_path / "shore.db", broker.url):
            for gateway in (one, two):
                gateway.commit(make_records(T0, 60))
                gateway.hurry_until(gateway.is_confirmed)
        assert broker.log().count("New client connected") == connections + 1


def test_a_will_that_comes_after_the_next_start_does_not_stay_as_the_status(tmp_path, broker):
    def last_state():
        return codec.decode(heard.on(f"{UP}/status")[-1].payload, Status).state

    with Subscriber(broker) as heard, Gateway(tmp_path, {"url": broker.url, "encoding": "compact"}) as gateway:
        heard.wait_for(f"{UP}/status")
        heard.publish(f"{UP}/status", b'{"state":"offline","boot_id":"boot-0"}', retain=True)
        wait_until(lambda: last_state() == "offline")
        gateway.skip(61)
        wait_until(lambda: last_state() == "running")


@pytest.mark.parametrize("version", ["5", "3.1.1", None])
def test_a_broker_with_no_retained_messages_carries_records_status_and_will(tmp_path, version):
    records = make_records(T0, 120)
    with Broker(tmp_path, "retain_available false") as broker, Proxy(broker.port) as proxy, Subscriber(broker) as heard:
        with Gateway(tmp_path, {"url": proxy.url, "mqtt_version": version}) as gateway:
            gateway.commit(records)
            gateway.hurry_until(gateway.is_sent)
            with running_shore(tmp_path / "shore.db", broker.url) as shore:  # late, and with no retained request
                gateway.hurry_until(lambda: gateway.is_confirmed() and shore.store.contacts()[0].state == "online")
                assert stored(shore) == content(records)
            connections = proxy.connections
            proxy.cut()
            wait_until(lambda: "offline" in [status["state"] for status in heard.json(f"{UP}/status")])
            gateway.hurry_until(lambda: heard.json(f"{UP}/status")[-1]["state"] == "running")
            assert proxy.connections == connections + 1  # it has remembered


def test_one_hang_up_is_not_taken_for_a_broker_with_no_retained_messages(tmp_path, broker):
    with Proxy(broker.port) as proxy, Subscriber(broker) as heard:
        proxy.set_mode("swallow")
        with Gateway(tmp_path, {"url": proxy.url, "mqtt_version": "3.1.1"}):
            wait_until(lambda: proxy.bytes[0])
            proxy.set_mode("pass")
            proxy.cut()
            heard.wait_for(f"{UP}/status")
            with Subscriber(broker, f"{UP}/status") as late:
                assert late.wait_for("#", timeout_s=10)[0].retain


def test_a_cloud_brokers_rate_is_heeded(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("edge.config.links.LinkSettings.messages_per_s", 10)
    start_many_times(tmp_path, 25)
    with Subscriber(broker) as heard:
        began = time.monotonic()
        with Gateway(tmp_path, broker.url):
            heard.wait_for(f"{UP}/fuel", 25)
            assert time.monotonic() - began >= 2


def test_a_prefix_too_deep_for_aws_is_named_before_any_connection(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("edge.config.links.LinkSettings.is_aws_iot", True)
    for prefix, state in (("a/b/c/d", "down"), ("a/b/c", "connected")):
        gateway = Gateway(tmp_path, broker.url)
        gateway.uplink._shared.prefix = prefix
        with gateway:
            wait_until(lambda: gateway.link().state == state)  # noqa: B023
            assert ("mqtt.prefix" in gateway.link().reason) == (state == "down")
