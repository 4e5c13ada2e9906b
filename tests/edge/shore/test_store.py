"""The rules of the database, on SQLite and PostgreSQL alike."""

import sqlite3
from contextlib import closing
from itertools import permutations

import numpy as np
import pytest
from msgspec.structs import replace
from sqlalchemy import text

from edge.errors import Failure, UserError
from edge.records.channels import CLOCK_UNVERIFIED
from edge.records.grid import Grid
from edge.records.status import Status
from edge.records.types import Alert, Fuel, Seconds, Trip, Vessel
from edge.shore.store import Store
from tests.support.broker import free_port
from tests.support.shipping import (
    T0,
    add_status,
    content,
    make_fuel,
    make_minute,
    make_records,
    make_seconds,
    make_vessel,
)


def query(store, sql):
    with store.engine.connect() as connection:
        return [tuple(row) for row in connection.execute(text(sql))]


def test_records_come_back_as_they_went_in_by_time_and_once_each(store):
    records = [
        make_seconds(T0 + 300, 5, ["depth_m"]),
        make_seconds(T0 + 305, 2, []),
        *make_records(T0, 300),
        make_vessel(),
    ]
    records += [Trip(T0 + 5, T0 + 9, 0.1, {"idle": 4}, 1.5), Alert("sensor_fault", "o'brien%", T0, "=é\n")]
    store.add("tug-01", records + records)
    store.add("tug-01", records)
    store.add("tug-02", make_records(T0, 60))
    assert content(store.records("tug-01")) == content(records)
    times = [time_s for block in store.records("tug-01", types=[Seconds]) for time_s in block.time_s]
    assert times == list(range(T0, T0 + 307))
    assert store.vessels() == ["tug-01", "tug-02"]


def test_a_period_gets_all_that_reaches_into_it_and_the_vessel_record_in_force(store):
    start_s = T0 + 100_000
    inside = [make_vessel(T0 + 5), make_fuel(T0, start_s + 1), make_fuel(start_s - 30, engine="gen"), Trip(T0)]
    inside += [make_minute(start_s - 40), make_seconds(start_s, 100)]
    outside = [make_vessel(T0), make_fuel(T0, start_s, "stbd"), make_fuel(start_s + 100, engine="aux")]
    outside += [make_seconds(start_s - 9, 9)]
    store.add("tug-01", inside + outside)
    assert content(store.records("tug-01", start_s, start_s + 100)) == content(inside)
    assert {type(record) for record in store.records("tug-01", types=[Fuel, Vessel])} == {Fuel, Vessel}


def test_live_outranks_replay_in_any_order_and_no_second_is_counted_twice(store):
    live = [make_fuel(T0 + 60), make_minute(T0), make_seconds(T0, 10), Trip(T0, T0 + 500)]
    replayed = [make_fuel(T0 + 30), replace(make_minute(T0), rows=7), make_seconds(T0 + 5, 10, ["depth_m"])]
    replayed += [Trip(T0 + 3), Trip(T0 + 3, T0 + 502), *(extra := [make_fuel(T0 + 120), Trip(T0 + 600, T0 + 700)])]
    shifted = [make_fuel(T0 + 100, T0 + 130), Trip(T0 + 400, T0 + 650)]
    for number, order in enumerate(permutations([(live, False), (replayed, True), (replayed, True)])):
        for records, replay in (*order, (shifted, True)):
            store.add(f"v{number}", records, replay)
        assert content(store.records(f"v{number}")) == content([*live, *extra, make_seconds(T0 + 10, 5, ["depth_m"])])


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize("count", [10, 120])
def test_a_row_whose_time_is_unverified_never_takes_the_place_of_a_true_one(store, replay, count):
    def unverified(start_s, rows):
        block = make_seconds(start_s, rows)
        block.values[CLOCK_UNVERIFIED], block.quality[CLOCK_UNVERIFIED] = np.ones(rows), np.zeros(rows, np.uint8)
        return block

    true, later = make_seconds(T0, count, ["depth_m"]), make_seconds(T0 + count + 5, 5)
    false = unverified(T0, count + 5)
    arrivals = [([true], replay), ([Grid.join([false, later]).seconds()], False)]
    for vessel, order in {"first": arrivals, "last": arrivals[:: 1 if replay else -1]}.items():
        for records, is_replay in order:
            store.add(vessel, records, is_replay)
        assert content(store.records(vessel)) == content(
            [true, Grid.join([false]).cut(count, count + 5).seconds(), later]
        )


def test_the_end_of_a_trip_or_alert_wins_in_either_order(store):
    opened = [Trip(T0), Alert("long_idle", "", T0, "Idle"), Alert("sensor_silent", "gen", T0, "Silent")]
    ended = [replace(record, end_s=T0 + 900) for record in opened]
    for replay in (False, True):
        for name, calls in {"a": [opened, ended], "b": [ended, opened], "c": [ended + opened]}.items():
            for records in calls:
                store.add(f"{name}{replay}", records, replay)
            assert content(store.records(f"{name}{replay}")) == content(ended)


def test_each_hour_that_a_write_changes_is_noted(store):
    store.add("tug-01", [make_fuel(T0 + 3000, T0 + 7200)], replay=True)
    store.add("tug-01", [make_fuel(T0 + 3000), make_seconds(T0 + 90_000, 5)])  # removes the replayed interval
    assert query(store, "SELECT hour_s, revision FROM changed_hours ORDER BY 1") == [(T0, 2), (T0 + 3600, 2)]


def test_writing_and_reading_the_latest_fuel_do_not_walk_the_history(tmp_path):
    with closing(Store(tmp_path / "shore.db")) as store:
        store.add("tug-01", (make_fuel(T0 + 60 * minute) for minute in range(3000)))
        steps, latest = [], make_fuel(T0 + 60 * 3000)
        with store.engine.connect() as connection:  # the pool's only one
            connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        store.add("tug-01", [latest])
        assert list(store.records("tug-01", latest.start_s)) == [latest]
    assert 0 < len(steps) < 3000


def test_the_views(store):
    block = make_seconds(T0, 120, ["sog_kn"])
    store.add(
        "tug-01", [block, make_minute(T0), Trip(T0, T0 + 9, 0.5, {"idle": 9}), Alert("long_idle", "", T0, "Idle")]
    )
    add_status(store, "tug-01", Status(state="running", boot_id="a"), T0)
    values = [None if value != value else value for value in block.values["sog_kn"].tolist()]
    readings = query(store, "SELECT value, quality FROM v_readings WHERE channel = 'sog_kn' ORDER BY time_s")
    assert readings == list(zip(values, block.quality["sog_kn"].tolist(), strict=True))
    assert query(store, "SELECT value FROM v_minute_means WHERE channel = 'port_rpm'") == [(200.5,)]
    assert query(store, "SELECT transit_s, idle_s FROM v_minutes") == [(60, 0)]
    assert query(store, "SELECT distance_nm, idle_s FROM v_trips") == [(0.5, 9)]
    assert query(store, "SELECT kind FROM v_alerts WHERE time = '2026-03-03T00:00:00Z'") == [("long_idle",)]
    assert query(store, "SELECT presence, lost_records FROM v_vessels") == [("out of contact", 0)]


def test_retention_takes_only_old_one_second_rows(store):
    store.add("tug-01", [*make_records(T0, 60), make_seconds(T0 + 86_400, 10)])
    while store.forget_seconds("tug-01", T0 + 86_404):
        pass
    assert content(store.records("tug-01")) == content([make_fuel(T0), make_minute(T0), make_seconds(T0 + 86_404, 6)])


def test_asleep_lasts_until_the_promised_contact_is_overdue(tmp_path):
    with closing(Store(tmp_path / "shore.db")) as store:
        add_status(store, "tug-01", Status(state="asleep", boot_id="a", next_contact_in_s=3600), T0)
        assert [store.contacts()[0].presence(T0 + after_s) for after_s in (3700, 7200)] == ["asleep", "out of contact"]


def test_a_channel_that_this_version_does_not_know_is_stored_but_not_exported(tmp_path):
    block = make_seconds(T0, 3)
    newer = Seconds(
        block.time_s, block.values | {"sea_state": block.time_s * 1.0}, block.quality | {"sea_state": block.time_s * 0}
    )
    with closing(Store(tmp_path / "shore.db")) as store:
        store.add("tug-01", [newer])
        assert content(store.records("tug-01")) == content([block])
        assert len(query(store, "SELECT * FROM v_readings WHERE channel = 'sea_state'")) == 3


def test_what_is_not_our_database_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, but long enough to be looked at as one")
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE fuel (x)")
    Store(tmp_path / "newer.db").close()
    with closing(sqlite3.connect(tmp_path / "newer.db")) as newer, newer:
        newer.execute("UPDATE about SET version = 2")
    for name, message in (
        ("notes.txt", "not a database"),
        ("other.db", "not a harbour-edge"),
        ("newer.db", "version 2"),
    ):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(UserError, match=message):
            Store(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(UserError, match="no such database"):
        Store(tmp_path / "typo.db", create=False)
    with pytest.raises(Failure, match="refused") as error:
        Store(f"postgresql://edge:hunter2@127.0.0.1:{free_port()}/shore")
    assert "hunter2" not in str(error.value)


def test_renaming_an_engine_does_not_double_its_fuel(store):
    old = [replace(make_fuel(T0, engine=name), engines_id="old") for name in ("gen", "port")]
    new = [replace(make_fuel(T0, engine=name), engines_id="new") for name in ("aux", "port")]
    for vessel, order in {
        "a": [(old, False), (new, True)],
        "b": [(new, True), (old, False)],
        "c": [(old, True), (new, True)],
    }.items():
        for records, replay in order:
            store.add(vessel, records, replay)
        assert list(store.records(vessel)) == old


def test_forgetting_replays_makes_room_for_a_better_one_and_keeps_live_data(store):
    live, better = make_fuel(T0), make_fuel(T0 + 60, fuel_kg=1)
    store.add("tug-01", [live])
    wrong = [make_fuel(T0 + 60, fuel_kg=4), make_minute(T0 + 60), Trip(T0 + 70), make_seconds(T0 + 60, 5)]
    for vessel in ("tug-01", "tug-02"):
        store.add(vessel, wrong, replay=True)
    assert store.forget_replays("tug-01") == 8
    store.add("tug-01", [better], replay=True)
    assert list(store.records("tug-01")) == [live, better]
    assert content(store.records("tug-02")) == content(wrong)
