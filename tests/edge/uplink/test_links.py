"""Status, flat messages, security, and the choice between links."""

import logging
import time

import pytest
from msgspec.structs import replace

from edge.config.load import load_config
from edge.errors import UserError
from edge.records.status import CoreHealth, MeterHealth, Status
from edge.records.types import Alert, Seconds
from edge.wire import codec
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.certificates import make_certificates
from tests.support.proxy import Proxy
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


def wait_for_presence(shore, presence):
    wait_until(
        lambda: [contact.presence(time.time()) for contact in shore.store.contacts()] == [presence], what=presence
    )


def test_shore_tells_a_failed_meter_a_lost_link_a_power_cut_and_a_clean_stop_apart(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("edge.shore.presence._SHORTEST_OUTAGE_S", 0)
    with running_shore(tmp_path / "shore.db", broker.url) as shore, Proxy(broker.port) as proxy:

        def last_cause():
            return [outage.cause for outage in shore.store.outages("tug-01")][-1:]

        with Gateway(tmp_path, proxy.url) as gateway:
            wait_for_presence(shore, "online")
            gateway.uplink.report(replace(gateway.status, core=CoreHealth({"gen": MeterHealth("silent")})))
            gateway.skip(2)
            wait_for_presence(shore, "meter failed")
            proxy.set_mode("refuse")
            wait_for_presence(shore, "out of contact")
            proxy.set_mode("pass")
            gateway.hurry_until(lambda: last_cause() == ["link"])
            proxy.set_mode("refuse")
        with Gateway(tmp_path, broker.url, boot_id="boot-2"):
            wait_until(lambda: last_cause() == ["power"])
        wait_for_presence(shore, "stopped")
        with Gateway(tmp_path, broker.url, boot_id="boot-3"):
            wait_until(lambda: last_cause() == ["stopped"])


def test_flat_messages_carry_the_present_alone_and_the_channels_are_retained(tmp_path, broker):
    with Subscriber(broker) as heard, Gateway(tmp_path, broker.url, time_s=T0 + 3600) as gateway:
        gateway.commit([make_vessel(), *make_records(T0, 600)])
        wait_until(gateway.is_sent)
        latest = make_seconds(T0 + 3590, 3)
        gateway.uplink.show_latest([make_fuel(T0), make_fuel(T0 + 3540, fuel_kg=1.7), latest])
        heard.wait_for(f"{UP}/flat/#", 2)
        with Subscriber(broker, f"{UP}/channels") as late:
            late.wait_for("#")
    values = {name: column[-1] for name, column in latest.values.items()}
    assert heard.json(f"{UP}/flat/values") == [{"time": "2026-03-03T00:59:52Z", **values}]
    fuel = {"engine": "port", "kind": "measured", "fuel_kg": 1.7, "fuel_l": 2.0, "co2_kg": 5.45}
    assert heard.json(f"{UP}/flat/fuel") == [{"time": "2026-03-03T00:59:00Z", "duration_s": 60, **fuel}]
    assert {entry["name"]: entry["unit"] for entry in late.json("#")[0]["channels"]}["fuel_kg_h"] == "kg/h"


def test_fuel_that_is_settled_minutes_after_its_time_is_still_the_present(tmp_path, broker):
    fuel = replace(make_fuel(T0, fuel_kg=1.7), fuel_low_kg=1.5, metered_kg=0.25, cause="A meter is in alarm.")
    with Subscriber(broker) as heard, Gateway(tmp_path, broker.url, time_s=T0 + 60 + 250) as gateway:
        gateway.commit([make_vessel()])
        wait_until(gateway.is_sent)
        gateway.uplink.show_latest([fuel])
        heard.wait_for(f"{UP}/flat/fuel")
    (flat,) = heard.json(f"{UP}/flat/fuel")
    assert (flat["fuel_low_kg"], flat["metered_kg"], flat["cause"]) == (1.5, 0.25, fuel.cause)
    assert "fuel_high_kg" not in flat


def test_a_metered_link_stands_in_with_summaries_and_the_detail_waits_for_the_cheap_one(tmp_path, broker):
    records, alert = make_records(T0, 600), Alert("long_idle", "", T0, "Idle")
    with (
        running_shore(tmp_path / "shore.db", broker.url) as shore,
        Proxy(broker.port) as cheap,
        Proxy(broker.port) as dear,
    ):
        cheap.set_mode("refuse")
        gateway = Gateway(tmp_path, cheap.url, {"url": dear.url, "metered": True, "interface": "lo"})
        gateway.commit(records)
        with gateway:
            wait_for_presence(shore, "asleep")
            assert content(shore.store.records("tug-01")) == content(records[1:])
            wait_until(lambda: gateway.link("link2").state == "asleep")
            assert sum(dear.bytes) < gateway.link("link2").used_bytes < sum(dear.bytes) + 3000  # TCP/IP headers
            gateway.skip(600)
            gateway.commit([alert])
            wait_until(lambda: alert in shore.store.records("tug-01") and gateway.link("link2").state == "asleep")
            assert dear.connections == 2
            gateway.skip(3600)
            wait_until(lambda: dear.connections == 3 and gateway.link("link2").state == "asleep")
            cheap.set_mode("pass")
            gateway.hurry_until(gateway.is_confirmed)
            assert content(shore.store.records("tug-01")) == content([*records, alert])
            assert [gateway.link(name).state for name in ("link1", "link2")] == ["connected", "standby"]
        assert dear.connections == 3


def test_a_second_link_gives_way_when_the_first_returns(tmp_path, broker):
    with Proxy(broker.port) as first, Subscriber(broker) as heard:
        first.set_mode("refuse")
        with Gateway(tmp_path, first.url, broker.url) as gateway:
            heard.wait_for(f"{UP}/status")
            first.set_mode("pass")
            gateway.hurry_until(lambda: gateway.link("link2").state == "standby")
            wait_until(
                lambda: heard.json(f"{UP}/status")[-1].get("links", {}).get("link1", {}).get("state") == "connected"
            )


def test_the_budget_holds_across_restarts_until_the_next_month(tmp_path, broker):
    with Proxy(broker.port) as proxy:
        link = {"url": proxy.url, "metered": True, "monthly_budget_mb": 0.005}
        with Gateway(tmp_path, link) as gateway:
            gateway.hurry_until(lambda: gateway.link().state == "over budget", step_s=1800)
        connections = proxy.connections
        with Gateway(tmp_path, link) as gateway:
            wait_until(lambda: gateway.link().state == "over budget")
            assert (proxy.connections, gateway.link().used_bytes // 2500) == (connections, 2)
            gateway.uplink.report(replace(gateway.status, time_s=T0 + 30 * 86_400))
            wait_until(lambda: proxy.connections > connections)


def test_a_missing_interface_is_named_and_not_passed_over(tmp_path, broker):
    with Gateway(tmp_path, {"url": broker.url, "interface": "absent0"}) as gateway:
        wait_until(lambda: "absent0" in gateway.link().reason)


def test_mutual_tls_delivers_and_a_later_contact_resumes_the_session(tmp_path):
    config = make_certificates(tmp_path, "rsa") + "require_certificate true"
    files = {"ca_file": tmp_path / "ca.crt", "cert_file": tmp_path / "tug-01.crt", "key_file": tmp_path / "tug-01.key"}
    with Broker(tmp_path, config) as broker, Proxy(broker.port) as proxy:
        with Gateway(tmp_path, {"url": f"mqtts://127.0.0.1:{broker.port}", "ca_file": files["ca_file"]}) as gateway:
            wait_until(lambda: "certificate" in gateway.link().reason)
        gateway = Gateway(tmp_path, {"url": f"mqtts://127.0.0.1:{proxy.port}", "metered": True} | files)
        gateway.commit([make_fuel(T0)])
        with gateway:
            gateway.hurry_until(lambda: gateway.link().state == "asleep", step_s=1)
            assert gateway.is_sent()
            first = sum(proxy.bytes)
            gateway.skip(3600)
            gateway.hurry_until(lambda: proxy.connections == 2 and gateway.link().state == "asleep", step_s=1)
            assert sum(proxy.bytes) - first < 0.7 * first


@pytest.mark.parametrize(("host", "trusted"), [("IP:127.0.0.1", "other"), ("DNS:elsewhere.example", "own")])
def test_a_broker_with_a_strangers_or_another_hosts_certificate_gets_nothing(tmp_path, host, trusted):
    make_certificates(tmp_path / "other")
    with Broker(tmp_path, make_certificates(tmp_path / "own", host=host)) as broker:
        link = {"url": f"mqtts://127.0.0.1:{broker.port}", "ca_file": tmp_path / trusted / "ca.crt"}
        with Gateway(tmp_path, link) as gateway:
            wait_until(lambda: "not trusted" in gateway.link().reason)
        assert "New client connected" not in broker.log()


def test_a_password_comes_from_systemd_as_notepad_saved_it_and_a_wrong_one_is_never_shown(
    tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with Broker(tmp_path, users={"tug-01": "right sécret"}) as broker:
        link = {"url": broker.url, "password_file": tmp_path / "unreadable/password"}
        (tmp_path / "password").write_bytes("\ufeffright sécret\r\n".encode())
        with Gateway(tmp_path, link) as gateway:
            wait_until(lambda: gateway.link().state == "connected")
        (tmp_path / "password").write_text("wrong sécret")
        with Gateway(tmp_path, link) as gateway:
            wait_until(lambda: "Not authorized" in gateway.link().reason)
    assert "Not authorized" in caplog.text
    assert "cret" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ('url = "mqtt://broker.example"', "allow_plain"),
        ('url = "mqtts://tug:hunter2@broker.example"', "password_file"),
        ('url = "broker.example:8883"', "mqtts://"),
        ('url = "mqtts://broker.example:88830"', "mqtts://"),
        ('url = "mqtt://127.0.0.1"\nca_file = "ca.crt"', "mqtts://"),
        ('url = "mqtt://127.0.0.1"\n[mqtt]\nprefix = "fleet/#"', "prefix"),
    ],
)
def test_a_bad_link_in_the_config_names_the_fix(tmp_path, settings, fix):
    (tmp_path / "vessel.toml").write_text(f'[vessel]\nid = "tug-01"\n[[links]]\nname = "4g"\n{settings}')
    with pytest.raises(UserError, match=fix) as error:
        load_config(tmp_path / "vessel.toml")
    assert "hunter2" not in str(error.value)


def test_a_stop_sends_what_is_waiting_for_its_batch_and_does_not_hang_on_a_silent_link(tmp_path, broker):
    with Subscriber(broker) as heard, Proxy(broker.port) as proxy:
        with Gateway(tmp_path, {"url": proxy.url, "encoding": "compact"}) as gateway:
            gateway.commit([make_seconds(T0, 10)])
            heard.wait_for(f"{UP}/compact")
            gateway.commit([make_seconds(T0 + 10, 10)])
        wait_until(lambda: codec.decode(heard.on(f"{UP}/status")[-1].payload, Status).state == "stopped")
        (batch,) = codec.decode_batches(heard.on(f"{UP}/compact")[1].payload)
        assert (batch.seq, type(batch.records[0])) == (10, Seconds)
        proxy.set_mode("swallow")
        with Gateway(tmp_path, proxy.url):
            wait_until(lambda: proxy.connections == 2)
            began = time.monotonic()
        assert time.monotonic() - began < 15  # the handshake's own time-out is 30 s
