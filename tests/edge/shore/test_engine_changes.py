"""Engines are renamed, added and removed, while disks are put back and captures replayed."""

import random
from contextlib import closing
from itertools import permutations

import pytest
from msgspec.structs import replace

from edge.history.period import Period
from edge.history.sources import FolderSource
from edge.history.vessel import History
from edge.records.types import Fuel, Seconds, Vessel
from edge.shore.store import Store
from edge.shore.timeline.names import engines_id_of
from tests.edge.shore.test_false_dates import DAY_S, history
from tests.support.cli import edge
from tests.support.frames import config_from, pipeline_for
from tests.support.plant import PLANT, Plant
from tests.support.shipping import T0
from tests.support.timelines import Config, holds, total_kg

ONE, WITH_GEN = Config(port="p"), Config(port="p", gen="g")
RENAMED = Config(main="p")


@pytest.fixture
def lite(tmp_path):
    with closing(Store(tmp_path / "lite.db")) as store:
        yield store


def fuel_of(store, vessel="tug-01"):
    return list(store.records(vessel, types=[Fuel]))


def summaries(store, vessel):
    return [replace(one, id="") if isinstance(one, Vessel) else one for one in store.records(vessel)]


def figures(store, start_s, end_s):
    row = history(store, T0 + start_s, T0 + end_s).whole.row
    return round(row["fuel_kg"]), row["pending_s"], row["coverage_pct"]


@pytest.mark.parametrize("with_setups", [True, False], ids=["this version", "0.1.0"])
@pytest.mark.parametrize(
    ("old", "new", "true_kg"),
    [(ONE, RENAMED, 420), (ONE, Config(gen="g", main="p"), 600), (Config(port="p", stbd="s"), RENAMED, 840)],
    ids=["alone", "and one added", "and one dropped"],
)
def test_a_restore_from_before_a_renaming_doubles_nothing_in_any_order(lite, old, new, true_kg, with_setups):
    parts = [
        [old.record(0, with_setups), *old.minutes(0, 1200), *new.minutes(1200, 3000)],
        [new.record(1200, with_setups)],
        [*old.gap(600, 4000), *old.minutes(4000, 4200)],
    ]
    for number, order in enumerate(permutations(parts)):
        for records in order:
            lite.add(f"v{number}", records)
        assert total_kg(fuel_of(lite, f"v{number}")) == pytest.approx(true_kg)
        assert summaries(lite, f"v{number}") == summaries(lite, "v0")


def test_engines_that_are_renamed_and_reordered_follow_their_meters(lite):
    old, new = Config(port="p", stbd="s"), Config(me1="s", me2="p")
    lite.add("tug-01", [old.record(0), *old.minutes(0, 1200), new.record(2400), *new.minutes(2400, 3000)])
    assert figures(lite, 0, 3000) == (600, 0, 100)


def test_a_new_engine_that_takes_an_old_name_is_another_engine(store):
    later = Config(main="p", port="x")
    first = [ONE.record(0), *ONE.minutes(0, 1200), RENAMED.record(1200), *RENAMED.minutes(1200, 3000)]
    first += ONE.gap(600, 4200)
    parts = [first, [later.record(4200)], [*later.minutes(4200, 4800), *later.minutes(5400, 6000)]]
    for number, order in enumerate(permutations(parts)):
        for records in order:
            store.add(f"v{number}", records)
        assert total_kg(fuel_of(store, f"v{number}")) == pytest.approx(600 + 180)


@pytest.mark.parametrize("other_s", [0, 30])
@pytest.mark.parametrize("other", [Config(main="m"), Config(gen="g")])
def test_two_vessels_with_one_id_and_other_names_are_in_doubt(lite, other, other_s):
    for records in (ONE.minutes(0, 3600), other.minutes(0, 3600), [ONE.record(0)], [other.record(other_s)]):
        lite.add("tug-01", records)
    assert figures(lite, 0, 3600) == (360, 0, 100) and holds(fuel_of(lite), 0, 3600, 720)
    assert all("may have one id" in fuel.cause for fuel in fuel_of(lite))


def test_a_restore_across_a_change_of_all_names_holds_both_possibilities(lite):
    new = Config(crane="c")
    lite.add("tug-01", [ONE.record(0), *ONE.minutes(0, 1200), new.record(1200), *new.minutes(1200, 3000)])
    lite.add("tug-01", ONE.gap(600, 4000))
    assert holds(fuel_of(lite), 0, 4000, 400) and holds(fuel_of(lite), 0, 4000, 580)


@pytest.mark.parametrize(("today", "from_s"), [(ONE, 600), (RENAMED, 0), (Config(main="p", gen2="g"), 600)])
def test_a_replay_with_another_config_fills_only_its_own_engines_holes(store, today, from_s):
    store.add("tug-01", [WITH_GEN.record(0), *WITH_GEN.minutes(0, 600), *WITH_GEN.minutes(2400, 3000)])
    before = list(store.records("tug-01"))
    store.add("tug-01", [today.record(from_s), *today.minutes(from_s, 3000)], replay=True)
    assert (figures(store, 0, 3000), figures(store, 2400, 3000)) == ((600, 0, 100), (120, 0, 100))
    assert today.minutes(0, 3000)[15] in fuel_of(store)
    store.forget_replays("tug-01")
    assert list(store.records("tug-01")) == before


@pytest.mark.parametrize(("old", "new"), [(ONE, RENAMED), (ONE, WITH_GEN), (WITH_GEN, ONE)])
def test_after_a_whole_disk_is_put_back_the_engines_are_those_that_send_fuel(store, db, tmp_path, old, new):
    store.add("tug-01", [old.record(0), *old.minutes(0, 1200), new.record(1200), *new.minutes(1200, 3000)])
    for records in (old.gap(600, 3600), old.minutes(3600, 4200), old.minutes(4200, 4800), old.minutes(6000, 6600)):
        store.add("tug-01", records)
    assert figures(store, 4200, 6600) == (240 * len(old.record(0).engines), 0, 100)
    assert list(store.records("tug-01", T0 + 4200, types=[Vessel])) == [old.record(3600)]
    edge("export", "--db", db, "--vessel", "tug-01", "--out", tmp_path / "out")
    exported = History(FolderSource(tmp_path / "out"), Period(T0 + 4200, T0 + 6600), T0 + DAY_S)
    assert exported.whole.row == history(store, T0 + 4200, T0 + 6600).whole.row


def test_a_vessel_record_on_a_false_past_date_counts_from_its_fuel(lite):
    false_s = -7168 * DAY_S
    lite.add("tug-01", [ONE.record(0), *ONE.minutes(0, 600), WITH_GEN.record(false_s)])
    lite.add("tug-01", WITH_GEN.minutes(600, 660, false_s))
    lite.correct("tug-01", "removed", (T0 + false_s - DAY_S, T0 + false_s + DAY_S), "A", "B")
    lite.add("tug-01", [*WITH_GEN.minutes(660, 1200), *WITH_GEN.minutes(3000, 3600)])
    assert figures(lite, 1200, 3600) == (480, 0, 100) and figures(lite, 0, 600) == (60, 0, 100)
    assert history(lite, T0 + 1200, T0 + 3000).whole.row["fuel_high_kg"] == 720


def test_real_gateways_that_are_reconfigured_and_put_back(lite, tmp_path):
    renamed = PLANT.replace("main = { role", "me = { role").replace('engine = "main"', 'engine = "me"')
    alone = "\n".join(line for line in renamed.splitlines() if not line.startswith("gen = "))
    plant = Plant(gen_kg_h=0)

    def run(text, snapshot):
        pipeline = pipeline_for(config_from(text, tmp_path))
        if snapshot:
            pipeline.restore(snapshot)
        plant.events.clear()
        plant.boot().run(900)
        lite.add("test", (one for one in pipeline.feed(list(plant.events)) if not isinstance(one, Seconds)))
        return pipeline.snapshot()

    backup = run(PLANT, None)
    run(alone, backup)
    run(PLANT, backup)
    intervals, latest = fuel_of(lite, "test"), list(lite.records("test", types=[Vessel]))[-1]
    length_s = max(fuel.end_s for fuel in intervals if fuel.engine == "main") - intervals[0].start_s
    assert total_kg(intervals) == pytest.approx(plant.true_kg["main"] * length_s / 2700, rel=0.01)
    assert (list(latest.engines), engines_id_of(latest.engines)) == (["main", "gen"], intervals[-1].engines_id)


def test_any_order_gives_the_same_records_through_changes_and_restores(lite, seeds=(0, 3, 19, 30, 34)):
    configs = [ONE, WITH_GEN, RENAMED, Config(gen2="g", main="p"), Config(main="p", port="x")]
    for seed in seeds:
        draw, config, now_s = random.Random(seed), ONE, 0
        batches, backups = [[ONE.record(0)]], []
        while now_s < 5400:
            batches += [config.minutes(now_s + step_s, now_s + step_s + 420) for step_s in (0, 420)]
            backups.append((config, now_s + 300))
            end_s, now_s = now_s + 840, now_s + 840 + draw.choice([0, 300])
            if draw.random() < 0.4:
                config, end_s = draw.choice(backups)
            else:
                config = draw.choice(configs)
                batches.append([config.record(now_s)])
            if end_s < now_s and draw.random() < 0.8:
                batches.append(config.gap(end_s, now_s))
        for vessel, order in (("in order", batches), ("shuffled", draw.sample(batches, len(batches)))):
            for records in order:
                lite.add(f"{vessel} {seed}", records)
        assert summaries(lite, f"shuffled {seed}") == summaries(lite, f"in order {seed}"), seed
