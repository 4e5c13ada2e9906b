"""Each engine has one timeline ashore, whatever its gateways did."""

import random
from contextlib import closing

import pytest
from msgspec.structs import replace
from sqlalchemy import text

from edge.records.doubt import is_in_doubt
from edge.records.types import Alert, Fuel, MeterSetup, Trip
from edge.shore import schema, upgrade
from edge.shore.database import insert_into
from edge.shore.record_rows import row_of
from edge.shore.store import Store
from tests.support.frames import config_from, run_pipeline
from tests.support.plant import PLANT, Plant
from tests.support.shipping import T0, content, make_minute, make_seconds
from tests.support.timelines import (
    CEILING_KG_H,
    TrueEngine,
    holds,
    of_format_1,
    timeline,
    total_kg,
    vessel_record,
)


@pytest.fixture
def lite(tmp_path):
    """For the rules that no SQL decides."""
    with closing(Store(tmp_path / "lite.db")) as store:
        yield store


def query(store, sql):
    with store.engine.connect() as connection:
        return [tuple(row) for row in connection.execute(text(sql))]


def at(intervals, time_s):
    return next(fuel for fuel in intervals if fuel.start_s <= T0 + time_s < fuel.end_s)


@pytest.mark.parametrize("version", [list, of_format_1])
def test_a_restored_gateway_adds_only_what_the_minutes_lack(store, version):
    engine = TrueEngine()
    minutes, again = version(engine.minutes(0, 3000)), version([engine.gap(1230, 4000), *engine.minutes(4000, 4200)])
    for records in (minutes, again, again):
        store.add("tug-01", records)
    intervals = timeline(store)
    rest = at(intervals, 3500)
    assert intervals == [*minutes, rest, *again[1:]]
    assert (rest.kind, rest.fuel_kg, rest.fuel_l) == ("recovered", pytest.approx(100), pytest.approx(100 / 0.85))
    assert "restore from a backup" in rest.cause and holds([rest], 3000, 4000, 100)
    assert query(store, "SELECT derived, replay FROM v_fuel WHERE derived <> ''") == [("remainder", False)]
    assert query(store, "SELECT count(*) FROM v_fuel_received") == [(len(minutes) + len(again),)]


def test_a_restored_gateway_that_could_not_believe_its_totalisers_leaves_a_doubt(lite):
    engine = TrueEngine()
    gap = replace(engine.gap(600, 4000), kind="missing", fuel_kg=0.0, fuel_low_kg=0.0, fuel_high_kg=680.0)
    was_reset = replace(gap, notes=("reset",), totalisers_kg={"in": 3.0, "out": 2.0})
    for vessel, long, figure_kg in (("kept", gap, 100), ("reset", was_reset, 0)):
        lite.add(vessel, [vessel_record(), *engine.minutes(0, 3000), long])
        rest = timeline(lite, vessel)[-1]
        assert (rest.fuel_kg, rest.fuel_low_kg, rest.fuel_high_kg) == (pytest.approx(figure_kg), 0, CEILING_KG_H / 3.6)
        assert is_in_doubt(rest) and (rest.kind == "missing") == (not figure_kg)


def test_a_restored_gateway_with_no_date_does_not_add_all_its_fuel_in_one_second(lite):
    engine = TrueEngine()
    undated = replace(engine.gap(600, 4000), end_s=T0 + 601, notes=("clock",))
    lite.add("tug-01", [vessel_record(), *engine.minutes(0, 600), engine.gap(600, 2400), undated])
    assert total_kg(timeline(lite)) == pytest.approx(240) and holds(timeline(lite), 0, 2400, 240)


def test_a_long_interval_vouches_for_totalisers_that_seemed_to_jump_after_a_false_date(lite):
    engine = TrueEngine()
    jumped = replace(engine.interval(3000, 3060), notes=("reset",), cause="A totaliser jumped.")
    lite.add("tug-01", [vessel_record(), *engine.minutes(0, 1200), engine.gap(600, 3090), jumped])
    rest = at(timeline(lite), 2000)
    assert (rest.kind, rest.fuel_kg) == ("recovered", pytest.approx(180))


@pytest.mark.parametrize("back_s", [20, 60, 600, 3000])
@pytest.mark.parametrize("version", [list, of_format_1])
def test_fuel_that_a_clock_dates_twice_is_all_counted(lite, back_s, version):
    engine = TrueEngine()
    lite.add("tug-01", version([*engine.minutes(0, 3000), *engine.minutes(3000, 7000, ahead_s=-back_s)]))
    intervals = timeline(lite)
    assert total_kg(intervals) == pytest.approx(700, abs=1) and "clock is put back" in at(intervals, 2999).cause
    assert version is of_format_1 or holds(intervals, 0, 7000, 700)


def test_two_vessels_with_one_id_are_not_added_up_and_not_passed_off_as_one(lite):
    one, other = TrueEngine(1), TrueEngine(2, opening_kg=170_000)
    lite.add("tug-01", [vessel_record(), *one.minutes(0, 3600), *other.minutes(0, 1800), other.gap(1800, 3600)])
    intervals = timeline(lite)
    assert total_kg(intervals) == pytest.approx(one.burnt_kg(0, 3600))
    assert [fuel for fuel in intervals if not is_in_doubt(fuel) or "may have one id" not in fuel.cause] == []
    for start_s in range(0, 3600, 450):
        assert all(
            holds(intervals, start_s, start_s + 450, boat.burnt_kg(start_s, start_s + 450)) for boat in (one, other)
        )


def test_a_hole_gets_its_figure_from_the_totalisers_and_gives_way_to_the_backlog(store):
    engine = TrueEngine()
    before, backlog, after = engine.minutes(0, 600), engine.minutes(600, 2400), engine.minutes(2400, 3000)
    store.add("tug-01", [vessel_record(), *before])
    store.add("tug-01", after)
    hole = at(timeline(store), 1000)
    assert (hole.kind, hole.fuel_kg, hole.fuel_low_kg, hole.fuel_high_kg) == ("recovered", pytest.approx(180), 0, 360)
    assert is_in_doubt(hole)
    store.add("tug-01", backlog[10:20])
    assert total_kg(timeline(store)) == pytest.approx(300)
    store.add("tug-01", backlog)
    assert timeline(store) == [*before, *backlog, *after]


@pytest.mark.parametrize(
    "gained_kg",
    [{"in": 0, "out": 0}, {"in": -50_000, "out": -50_000}, {"in": 9000, "out": 540}, {"in": 300, "out": 0}],
    ids=["both off", "reset", "replaced", "return off"],
)
def test_a_hole_is_missing_if_the_meters_cannot_have_counted_it(lite, gained_kg):
    before = TrueEngine().minutes(0, 600)
    totalisers = {name: kg + gained_kg[name] for name, kg in before[-1].totalisers_kg.items()}
    after = Fuel("port", T0 + 2400, T0 + 2460, "measured", 0, 0, 0, totalisers_kg=totalisers)
    lite.add("tug-01", [vessel_record(), *before, after])
    hole = at(timeline(lite), 1000)
    assert (hole.kind, hole.fuel_low_kg, hole.fuel_high_kg) == ("missing", 0, 360)


def test_the_records_of_a_real_gateway_and_its_replacement(lite, tmp_path):
    config, plant = config_from(PLANT, tmp_path), Plant()
    for is_on in (True, False, True):
        plant.events.clear()
        plant.run(300)
        if is_on:
            lite.add("test", run_pipeline(config, plant.events))
    intervals = [fuel for fuel in lite.records("test", types=[Fuel]) if fuel.engine == "main"]
    (hole,) = (fuel for fuel in intervals if "hole" in fuel.notes)
    assert hole.fuel_high_kg == pytest.approx(0.4 * 1000 * 300 / 3600, rel=0.01)
    assert total_kg(intervals) == pytest.approx(plant.true_kg["main"], rel=0.01)


def test_a_hole_across_a_change_of_unit_is_missing_and_one_with_no_engine_is_left(lite):
    engine = TrueEngine()
    fuel = [vessel_record(), *engine.minutes(0, 600), *engine.minutes(2400, 3000)]
    for vessel in ("unit", "removed"):
        lite.add(vessel, fuel)
    lite.add("unit", [vessel_record(T0 + 2400, meters=[MeterSetup("in", False, "lb"), MeterSetup("out", True, "lb")])])
    lite.add("removed", [replace(vessel_record(T0 + 600), engines={}), vessel_record(T0 + 2400)])
    assert at(timeline(lite, "unit"), 1000).kind == "missing"
    assert list(lite.records("removed", types=[Fuel])) == fuel[1:]


def test_an_engine_with_no_meter(lite):
    engine = TrueEngine()
    sent = [*engine.minutes(0, 1200), engine.gap(600, 1800), *engine.minutes(2400, 3000), *engine.minutes(2700, 3000)]
    kinds = {"measured": "reported", "recovered": "estimated"}
    sent = [replace(fuel, kind=kinds[fuel.kind], totalisers_kg={}, metered_kg=None) for fuel in sent]
    lite.add("tug-01", [vessel_record(meters=[]), *sent])
    intervals = timeline(lite)
    assert [at(intervals, time_s).kind for time_s in (900, 1500, 2000, 2900)] == [
        "reported",
        "estimated",
        "missing",
        "reported",
    ]
    assert total_kg(intervals) == pytest.approx(240, abs=0.1) and holds(intervals, 0, 3000, 300)


def test_two_gateways_that_measured_exactly_the_same_raise_no_doubt_without_totalisers(lite):
    minutes = [replace(fuel, totalisers_kg={}) for fuel in TrueEngine().minutes(0, 600)]
    lite.add("tug-01", [*minutes, *(replace(fuel, fuel_l=fuel.fuel_l + 0.001) for fuel in minutes)])
    intervals = timeline(lite)
    assert total_kg(intervals) == pytest.approx(60) and not any(map(is_in_doubt, intervals))


def test_minutes_with_no_totalisers_may_be_other_fuel_though_their_figures_agree(lite):
    engine = TrueEngine()
    sent = [*engine.minutes(0, 3000), *engine.minutes(3000, 6000, ahead_s=-1800)]
    lite.add(
        "tug-01", [replace(fuel, kind="reported", totalisers_kg={}, fuel_l=number) for number, fuel in enumerate(sent)]
    )
    intervals = timeline(lite)
    assert holds(intervals, 0, 4200, 600) and holds(intervals, 0, 4200, 420)
    assert [is_in_doubt(at(intervals, time_s)) for time_s in (600, 2000, 3600)] == [False, True, False]


def test_a_replay_takes_the_place_of_a_remainder_in_either_order(store):
    engine = TrueEngine()
    minutes, replayed = engine.minutes(0, 1200), engine.minutes(900, 3600)
    parts = [(replayed, True), ([engine.gap(600, 4000), *engine.minutes(4000, 4200)], False)]
    for vessel, order in {"a": parts, "b": parts[::-1]}.items():
        for records, replay in ((minutes, False), *order):
            store.add(vessel, records, replay)
    assert timeline(store, "a") == timeline(store, "b") and replayed[-1] in timeline(store, "a")


def test_what_the_unreplay_of_release_0_1_0_deleted_is_made_again_at_the_next_start(store, db):
    engine = TrueEngine()
    store.add("tug-01", [*engine.minutes(0, 1200), engine.gap(600, 3000), *engine.minutes(3600, 3900)])
    store.add("tug-01", engine.minutes(5400, 6000))
    live = timeline(store)
    store.add("tug-01", engine.minutes(3900, 5400), replay=True)
    with store.engine.begin() as connection:
        connection.execute(schema.fuel.delete().where(schema.fuel.c.replay))
    Store(db).close()
    assert timeline(store) == live
    with store.engine.connect() as connection:
        assert upgrade.unsettled_vessels(connection) == []


def test_a_replay_fills_a_hole_until_it_is_taken_out(store):
    engine = TrueEngine()
    store.add("tug-01", [*engine.minutes(0, 600), *engine.minutes(2400, 3000)])
    with_hole = timeline(store)
    store.add("tug-01", replayed := engine.minutes(660, 1800), replay=True)
    assert all(fuel in timeline(store) for fuel in replayed) and total_kg(timeline(store)) == pytest.approx(300)
    assert store.forget_replays("tug-01") == len(replayed) and timeline(store) == with_hole


def troubled_voyage(seed):
    """What gateways send while they are put back, replaced and doubled, and while some records are lost."""
    draw, engine, sent, now_s = random.Random(seed), TrueEngine(seed, 9000), [], 0
    while now_s < 6000:
        end_s = now_s + draw.randrange(200, 900)
        sent += [fuel for fuel in engine.minutes(now_s, end_s) if draw.random() > 0.03]
        now_s = end_s + draw.randrange(11, 900)
        match draw.choice(["off", "restored", "replaced", "doubled"]):
            case "off":
                sent.append(engine.gap(end_s, now_s))
            case "restored":
                sent.append(engine.gap(draw.randrange(end_s), now_s))
            case "doubled":
                sent += engine.minutes(draw.randrange(max(0, end_s - 900), end_s), now_s)
    return engine, [engine.gap(0, 1), *sent, *engine.minutes(now_s, now_s + 120)], now_s + 120


def store_as_release_0_1_0(store, vessel, intervals):
    """It deletes what it takes for a replay, and keeps every live interval that `fuel` does not have."""
    c = schema.fuel.c
    with store.engine.begin() as connection:
        for fuel in intervals:
            overlaps = c.vessel == vessel, c.start_s < fuel.end_s, c.end_s > fuel.start_s
            connection.execute(schema.fuel.delete().where(c.replay, *overlaps))
            connection.execute(
                insert_into(connection, schema.fuel).on_conflict_do_nothing(), row_of(vessel, fuel, False)
            )


def test_any_order_and_repetition_gives_one_timeline_that_holds_the_truth(store, db, seeds=range(1, 5)):
    for seed in seeds:
        draw, (engine, sent, end_s) = random.Random(seed), troubled_voyage(seed)
        store.add(f"whole-{seed}", [vessel_record(), *sent])
        intervals = timeline(store, f"whole-{seed}")
        assert total_kg(intervals) == pytest.approx(engine.burnt_kg(0, end_s), rel=0.02), seed
        for start_s, stop_s in [(0, end_s), *(sorted(draw.sample(range(end_s), 2)) for _ in range(40))]:
            assert holds(intervals, start_s, stop_s, engine.burnt_kg(start_s, stop_s)), (seed, start_s, stop_s)
        # With a clock put back and another vessel's records too, only the order is checked.
        sent += [*engine.minutes(3000, 3400, ahead_s=-250), *TrueEngine(seed, opening_kg=9e4).minutes(900, 1200)]
        batches = [[vessel_record()], *(sent[at : at + 7] for at in range(0, len(sent), 6)), draw.sample(sent, 9)]
        store.add(f"whole-{seed}", sent)
        for batch in draw.sample(batches, len(batches)):
            store.add(f"shuffled-{seed}", batch)
        assert timeline(store, f"shuffled-{seed}") == timeline(store, f"whole-{seed}"), seed


def test_what_release_0_1_0_stored_is_settled_at_the_next_start(store, db, monkeypatch):
    monkeypatch.setattr(upgrade, "PAGE_ROWS", 25)
    _, sent, _ = troubled_voyage(3)
    store.add("new", [vessel_record(), *sent])
    store.add("upgraded", [vessel_record()])
    store_as_release_0_1_0(store, "upgraded", sent)
    store.add("rolled back", [vessel_record(), *sent[:5], *sent[12:20], *sent[30:]])
    store_as_release_0_1_0(store, "rolled back", [*sent[5:8], *sent[20:23]])
    Store(db).close()
    assert len(timeline(store, "rolled back")) < len(timeline(store, "new"))
    store_as_release_0_1_0(store, "rolled back", sent)
    Store(db).close()
    assert timeline(store, "upgraded") == timeline(store, "rolled back") == timeline(store, "new")


def test_a_minute_with_a_verified_date_outranks_a_fuller_one_without(store):
    minutes = [replace(make_minute(T0), rows=20), replace(make_minute(T0), clock_unverified=True)]
    for vessel, order in {"a": minutes, "b": minutes[::-1]}.items():
        for minute in order:
            store.add(vessel, [minute])
        assert list(store.records(vessel)) == minutes[:1]


def test_a_restored_gateway_replaces_no_better_minute_row_or_trip(store):
    trip = Trip(T0, T0 + 900, 2.0, {"transit": 900})
    first = [make_minute(T0), make_seconds(T0, 5), trip]
    again = [replace(make_minute(T0), rows=20), make_seconds(T0, 5, ["sog_kn"])]
    again += [Trip(T0, T0 + 20, 0.1, {"transit": 20}, ended_in_gap=True), Trip(T0 + 2), Trip(T0 + 2, T0 + 500)]
    # It carries the trip on across its gap, and a second gateway comes on in the middle of it.
    again += [
        Trip(T0, T0 + 4000, 3.0, {"transit": 1000}),
        Trip(T0 + 400),
        Trip(T0 + 400, T0 + 901, 1.0, {"transit": 501}),
    ]
    for vessel, parts in {"a": (first, again), "b": (again, first)}.items():
        for records in parts:
            store.add(vessel, records)
        assert content(store.records(vessel)) == content(first)


@pytest.mark.parametrize("fault", ["restored", "replaced"])
def test_what_a_gateway_that_is_gone_left_open_is_ended_until_its_own_end_comes(store, fault):
    engine, old, opened = (
        TrueEngine(),
        Alert("long_idle", "", T0 + 100, "Idle"),
        Alert("sensor_silent", "gps", T0 + 2000, "No fix"),
    )
    store.add("tug-01", [vessel_record(), *engine.minutes(0, 3000), old, opened, Trip(T0 + 2500)])
    new = Alert("sensor_silent", "gps", T0 + 4100, "No fix")
    evidence = engine.gap(600, 4000) if fault == "restored" else vessel_record(T0 + 4000)
    store.add("tug-01", [evidence, *engine.minutes(4000, 4200), new])

    def ends_s():
        return [event.end_s and event.end_s - T0 for event in store.records("tug-01", types=[Alert, Trip])]

    # The restored gateway still knows of the alert that was open in its backup.
    assert ends_s() == [None if fault == "restored" else 3000, 3000, 3000, None]
    store.add("tug-01", [replace(opened, end_s=T0 + 3100), *engine.minutes(3000, 4000)])
    assert ends_s() == [None, 3100, None, None]
