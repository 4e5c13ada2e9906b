"""`edge replay --broker`, `edge shore` and `edge export`, as users run them."""

import json
import time

import pytest

from edge.errors import Failure
from edge.sim.simulation import Simulation
from edge.uplink.publish_replay import publish_replay
from tests.support.broker import Broker, Subscriber, free_port
from tests.support.cli import edge, read_csv
from tests.support.shipping import T0, UP, content, make_config, make_records, make_vessel, running_shore, start_shore


def test_export_after_two_replays_equals_one_replays_own_output(tmp_path):
    Simulation("tug", "short", duration_s=400, vessel_id="tug-01").write(tmp_path)
    replay = ["replay", tmp_path / "capture.log.gz", "--config", tmp_path / "vessel.toml", "--out", tmp_path / "aboard"]
    with Broker(tmp_path) as broker:
        shore = start_shore(tmp_path / "shore.db", broker.url, tmp_path / "log")
        try:
            for _ in range(2):
                assert "none is confirmed" not in edge(*replay, "--broker", broker.url).stderr
        finally:
            shore.terminate()
        assert shore.wait() == 0
    export = ["export", "--db", tmp_path / "shore.db", "--out", tmp_path / "ashore", "--vessel"]
    assert "Did you mean 'tug-01'?" in edge(*export, "tug01", status=2).stderr
    edge(*export, "tug-01")
    aboard, ashore = tmp_path / "aboard", tmp_path / "ashore"
    assert len(read_csv(ashore / "samples.csv")) == 400
    for name in ("samples.csv", "quality.csv", "fuel.csv"):
        assert sorted((ashore / name).read_text().splitlines()) == sorted((aboard / name).read_text().splitlines())
    assert json.loads((ashore / "summary.json").read_text()) == json.loads((aboard / "summary.json").read_text())


def test_a_replay_loses_nothing_to_a_full_queue(tmp_path):
    records = make_records(T0, 12_000)
    with Broker(tmp_path, "max_queued_messages 1\nmax_inflight_messages 1") as broker:
        with running_shore(tmp_path / "shore.db", broker.url, {"mqtt_version": "3.1.1"}) as shore:
            write = shore.store.write
            shore.store.write = lambda arrivals: time.sleep(0.2) or write(arrivals)  # a slow disk
            assert list(publish_replay(records, make_config(), broker.url)) == records
            assert content(shore.store.records("tug-01")) == content(records)
            assert [contact.presence(0) for contact in shore.store.contacts()] == ["replay only"]
        assert "being dropped" in broker.log()


def test_with_only_a_plain_subscriber_it_sends_each_row_once_and_no_status(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("edge.uplink.publish_replay.SHORE_GRACE_S", 0.1)
    with Broker(tmp_path) as broker, Subscriber(broker) as heard:
        list(publish_replay([make_vessel(), *make_records(T0, 100)], make_config(), broker.url))
        heard.wait_for(f"{UP}/sent")
    assert "No `edge shore` answered" in capsys.readouterr().err
    assert [(batch["replay"], len(batch["values"]["sog_kn"])) for batch in heard.json(f"{UP}/seconds")] == [(True, 100)]
    kinds = {message.topic.removeprefix(f"{UP}/") for message in heard.messages}
    assert kinds == {"events", "fuel", "minutes", "seconds", "sent", "channels/replay"}


def test_a_broker_that_is_absent_or_refuses_ends_it_with_the_reason(tmp_path):
    with pytest.raises(Failure, match="Connection refused"):
        next(publish_replay([make_vessel()], make_config(), f"mqtt://127.0.0.1:{free_port()}"))
    with Broker(tmp_path, acl="topic other/#") as broker, pytest.raises(Failure, match="Not authorized"):
        list(publish_replay([make_vessel()], make_config(), broker.url))
