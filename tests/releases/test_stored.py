"""What release 0.1.0 stored opens whole, and gives the values that it gave then."""

import json
from contextlib import closing

import msgspec
import pytest
from sqlalchemy import text

from edge.formats.folder import read_summaries
from edge.outbox.outbox import Outbox
from edge.records.status import Status
from edge.records.types import Alert, Fuel, Minute, Trip, Vessel
from edge.shore.store import Store
from edge.shore.writing import Arrivals
from edge.wire import codec
from edge.wire.messages import Receipt, ReceiptRequest
from tests.support.cli import edge
from tests.support.gateway import Driven, stored
from tests.support.host import FakeHost
from tests.support.release import (
    START_S,
    STOPPED_S,
    STORED,
    assert_voyage_is_accounted_for,
    rest_of_voyage,
    stored_gateway,
    stored_shore,
)
from tests.support.shipping import content
from tests.support.tables import differences, read_rows

ENCODINGS = ["json", "compact"]
OUTBOX_ID = "cfd89fa57854"


def message(name, encoding):
    return (STORED / "messages" / f"{name}.{encoding}").read_bytes()


def assert_holds(found, then):
    """Every value that was written then is there now. Later versions may add more."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(found[key], value)
    elif isinstance(then, list):
        for pair in zip(found, then, strict=True):
            assert_holds(*pair)
    else:
        assert found == then


def test_the_outbox_has_its_backlog_and_its_records(tmp_path):
    config = stored_gateway(tmp_path)
    with closing(Outbox(config.parent / "storage", 10**9)) as outbox:
        status = outbox.status()
        assert (outbox.progress.id, outbox.vessel.id) == (OUTBOX_ID, "sim-tug")
    assert (status.backlog, status.unconfirmed, status.oldest_unsent_s) == (325, 0, START_S + 300)
    assert (status.dropped, status.problem) == ({}, "")
    rows, summaries = content(stored(config))
    assert [time_s - START_S for time_s, _ in rows] == [at_s for at_s in range(600) if at_s not in (30, 301)]
    assert ("stbd_fuel_kg_h", 129.7, 0) in dict(rows)[START_S + 299]
    replayed = list(read_summaries(STORED / "replayed"))
    assert len(summaries) == 60 and all(record in replayed for record in summaries)


def test_a_gateway_carries_on_from_the_checkpoint_and_recovers_the_open_gap(tmp_path):
    config = stored_gateway(tmp_path)
    gateway = Driven(config, FakeHost(1000 * STOPPED_S, synchronised=True))
    gateway.hear(rest_of_voyage(), step_s=5)
    status = gateway.status
    gateway.stop()
    assert status.problems == [] and not any("afresh" in notice for notice in status.core.notices)
    records = stored(config)
    port_l = sum(record.fuel_l for record in records if isinstance(record, Fuel) and record.engine == "port")
    assert status.core.today_l["port"] == {"measured": pytest.approx(port_l, abs=0.05)}
    assert_voyage_is_accounted_for(records, START_S + 1020)
    assert [(trip.start_s, bool(trip.end_s)) for trip in records if isinstance(trip, Trip)] == [
        (START_S + 60, False),
        (START_S + 60, True),
    ]
    silences = [alert for alert in records if isinstance(alert, Alert) and alert.subject == "stbd_return"]
    assert [(alert.start_s, bool(alert.end_s)) for alert in silences] == [(START_S + 514, False), (START_S + 514, True)]


@pytest.mark.parametrize("is_served", [False, True], ids=["as it is", "after edge shore has opened it"])
def test_the_shore_database_exports_the_same_tables(db, is_served, tmp_path):
    stored_shore(db)
    if is_served:
        Store(db).close()
    for folder in (STORED / "exported").iterdir():
        edge("export", "--db", db, "--vessel", folder.name, "--out", tmp_path / folder.name)
        for then in folder.iterdir():
            now = tmp_path / folder.name / then.name.removesuffix(".gz")
            assert differences(read_rows(now), read_rows(then)) == {}, then
    edge("report", "--db", db, "--vessel", "sim-launch", "--trip", "last", "--out", tmp_path / "trip.html")
    assert "sim-launch" in (tmp_path / "trip.html").read_text()


def test_the_shore_database_keeps_its_views_its_receipts_and_who_was_heard(db):
    with closing(Store(stored_shore(db))) as store, store.engine.connect() as connection:

        def rows(query):
            return [tuple(row) for row in connection.execute(text(query))]

        assert [(contact.vessel, contact.state) for contact in store.contacts()] == [
            ("sim-launch", "replay only"),
            ("sim-tug", "stopped"),
        ]
        assert [outage.cause for outage in store.outages("sim-tug")] == ["stopped"]
        assert rows("SELECT reason, kind FROM set_aside") == [("malformed", "fuel")]
        assert rows("SELECT count(*) FROM v_fuel WHERE vessel = 'sim-tug' AND NOT replay") == [(21,)]
        assert rows("SELECT sum(lost_records) FROM v_vessels") == [(0,)]
        assert rows(f"SELECT value FROM v_readings WHERE channel = 'stbd_rpm' AND time_s = {START_S + 299}") == [(180,)]
        connection.rollback()
        ask = ReceiptRequest(OUTBOX_ID, 1, {"fuel": 30, "seconds": 300})
        assert store.write(Arrivals(0, requests=[("sim-tug", ask)])) == [Receipt(1, {"fuel": [(21, 30)]})]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_records_that_the_shore_database_holds_are_not_doubled_when_they_come_again(db, encoding):
    with closing(Store(stored_shore(db))) as store:
        before, arrivals = content(store.records("sim-tug")), Arrivals(0)
        for stream in ("events", "fuel", "minutes", "seconds"):
            arrivals.add_batch("sim-tug", *codec.decode_batches(message(stream, encoding)))
        store.write(arrivals)
        assert content(store.records("sim-tug")) == before


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("stream", "kind"), [("events", Vessel), ("fuel", Fuel), ("minutes", Minute)])
def test_a_message_of_records(stream, kind, encoding):
    then = json.loads(message(stream, "json"))
    (batch,) = codec.decode_batches(message(stream, encoding))
    assert (batch.outbox, batch.seq, type(batch.records[0])) == (OUTBOX_ID, then["seq"], kind)
    assert_holds(msgspec.to_builtins(batch.records), then["records"])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_message_of_rows(encoding):
    then = json.loads(message("seconds", "json"))
    (batch,) = codec.decode_batches(message("seconds", encoding))
    (rows,) = batch.records
    assert (batch.seq, rows.time_s[0], rows.values.keys()) == (then["seq"], then["start_s"], then["values"].keys())
    for name, values in then["values"].items():
        assert [value if value == value else None for value in rows.values[name].tolist()] == values
    assert then["quality"] == {name: "".join(map(str, rows.quality[name])) for name in then["quality"]}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("name", "kind"), [("status", Status), ("sent", ReceiptRequest), ("receipt", Receipt)])
def test_a_message_that_holds_no_records(name, kind, encoding):
    decoded = codec.decode(message(name, encoding), kind)
    assert_holds(json.loads(codec.encode(decoded, "json")), json.loads(message(name, "json")))


@pytest.mark.parametrize("model", ["fuel", "speed"])
def test_a_model_predicts_what_it_did(model, tmp_path):
    edge("predict", STORED / f"gateway/{model}.onnx", STORED / "predicted/table.csv", "--out", tmp_path / "out.csv")
    then = read_rows(STORED / f"predicted/{model}.csv")
    assert differences(read_rows(tmp_path / "out.csv"), then, ["time", "expected", "quality"]) == {}


def test_the_captures_replay_with_all_three_models(tmp_path):
    edge("replay", STORED / "gateway/storage/captures", "--config", STORED / "gateway/vessel.toml", "--out", tmp_path)
    assert differences(read_rows(tmp_path / "raw.csv"), read_rows(STORED / "replayed/raw.csv.gz")) == {}
    # Filters may improve, so the models are judged in one second of steady running.
    now, then = (read_rows(path)[299] for path in (tmp_path / "samples.csv", STORED / "replayed/samples.csv.gz"))
    for name in ("expected_fuel_kg_h", "expected_stw_kn", "forecast_1min_kg_h", "forecast_15min_kg_h"):
        assert float(now[name]) == pytest.approx(float(then[name]), rel=0.01)


def test_records_jsonl_is_read_whole_and_makes_a_report(tmp_path):
    _, *lines = (STORED / "replayed/records.jsonl").read_text().splitlines()
    assert_holds(msgspec.to_builtins(list(read_summaries(STORED / "replayed"))), list(map(json.loads, lines)))
    edge("report", STORED / "replayed", "--day", "2026-05-06", "--out", tmp_path / "day.html")
    (day,) = read_rows(STORED / "replayed/days.csv")
    assert f">{float(day['fuel_kg']):.1f}<" in (tmp_path / "day.html").read_text()
