"""The core reads no file, knows its columns, and keeps its account whatever happens to another stage."""

import subprocess
import sys
from functools import cache
from shutil import copy

import numpy as np
import pytest
from msgspec import msgpack

from edge.loading import load_inputs
from edge.pipeline.account.stage import Account
from edge.pipeline.clean.stage import Cleaner
from edge.pipeline.columns import declared_columns
from edge.pipeline.core import Snapshot
from edge.pipeline.rows import Rows, UndeclaredColumn
from edge.pipeline.stage import RowStage
from edge.pipeline.stages import Stages
from edge.pipeline.state import pack, unpack
from edge.pipeline.voyage.motion import Motion
from edge.pipeline.voyage.trips import Trips
from edge.records.events import GATEWAY, STOP
from edge.records.types import Fuel, Seconds, Trip
from tests.support.core import pipeline_for
from tests.support.frames import config_from, of_type
from tests.support.plant import PLANT, Plant
from tests.support.release import STORED, stored_gateway

TIDE = "time,current_speed_kn,current_dir_deg\n2026-03-03 10:00,1.0,90\n2026-03-03 13:00,{},270\n"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return config_from(PLANT, tmp_path_factory.mktemp("plant"))


@cache
def an_hour_off():
    """The events before and after an hour in which the gateway was off and the engines ran."""
    plant = Plant().run(150)
    before, plant.events = [*plant.events, (plant.events[-1][0], GATEWAY, STOP, "")], []
    return before, plant.run(3600, is_gateway_on=False).run(150).events, plant.true_kg


def carry_on(config, change=lambda saved: None, **options):
    before, after, _ = an_hour_off()
    first, second = pipeline_for(config), pipeline_for(config, **options)
    records, saved = first.feed(before), unpack(first.snapshot(), Snapshot)
    change(saved.stages)
    second.restore(pack(saved))
    return records + second.feed(after) + second.finish(), second


def assert_the_hour_is_recovered(records):
    for engine, true_kg in an_hour_off()[2].items():
        fuel = [record for record in of_type(records, Fuel) if record.engine == engine]
        assert {record.kind for record in fuel} == {"measured", "recovered"}
        assert sum(record.fuel_kg for record in fuel) == pytest.approx(true_kg, abs=0.03)


def stages_of(config):
    return Stages(config, load_inputs(config), "", None)


def test_the_core_opens_no_file(tmp_path):
    (tmp_path / "tide.csv").write_text(TIDE.format(2.0))
    path = stored_gateway(tmp_path)
    path.write_text(path.read_text().replace("[advice]", '[advice]\ntide_table = "../tide.csv"'))
    script = """
import pathlib, sys
from edge.config.load import load_config
from edge.loading import load_inputs
from edge.pipeline.core import Pipeline
from tests.support.release import rest_of_voyage
events = [event for _, some in rest_of_voyage() for event in some]
for text in (sys.argv[2], pathlib.Path(sys.argv[1]).read_text()):
    pathlib.Path(sys.argv[1]).write_text(text)
    config = load_config(pathlib.Path(sys.argv[1]))
    inputs, opened = load_inputs(config), []
    sys.addaudithook(lambda what, args: what == "open" and opened.append(str(args[0])))
    core = Pipeline(config, inputs)
    core.restore(core.snapshot())
    assert len(core.feed(events) + core.finish()) > 20 and core.health()
    print([name for name in opened if not name.endswith((".py", ".pyc"))])
"""
    day_one = path.read_text().partition("[model]")[0]
    command = [sys.executable, "-c", script, path, day_one]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n[]\n"


def test_the_config_id_follows_what_a_tide_table_says_and_not_where_it_is(tmp_path):
    def config_id(name, text):
        (tmp_path / name).write_text(text, newline="")
        return pipeline_for(config_from(f'{PLANT}[advice]\ntide_table = "{name}"', tmp_path)).config_id

    first = config_id("tide.csv", TIDE.format(2.0))
    assert config_id("copy.csv", TIDE.format("2").replace("\n", "\r\n")) == first
    assert (
        len({first, config_id("tide.csv", TIDE.format(2.1)), pipeline_for(config_from(PLANT, tmp_path)).config_id}) == 3
    )


@pytest.mark.parametrize("name", ["fuel", "forecast", "speed"])
def test_the_config_id_follows_each_model_and_not_its_folder(name, tmp_path):
    def config_id(folder):
        return pipeline_for(config_from((STORED / "gateway/vessel.toml").read_text(), folder)).config_id

    folder = stored_gateway(tmp_path).parent
    for path in folder.glob("*.onnx"):
        copy(path, tmp_path)
    assert config_id(tmp_path) == config_id(folder)
    with (folder / f"{name}.onnx").open("ab") as file:
        file.write(b"\x32\x01x")  # the ONNX field doc_string
    assert config_id(tmp_path) != config_id(folder)


@pytest.mark.parametrize(
    "name", ["sog_knots", "mian_fuel_kg_h", "propulsoin_fuel_kg_h", "main/runing", "feed/running", "aft_rpm", ""]
)
def test_a_name_that_is_not_declared_fails(config, name):
    rows = Rows(np.arange(2), np.ones(2, bool), {}, {}, {}, {}, declared_columns(config, load_inputs(config)))
    for declared in ("sog_kn", "main_fuel_kg_h", "main/running", "feed/health", "main_rpm"):
        assert np.isnan(rows.value(declared)).all()
    for read in (rows.value, rows.raw_value, rows.flags, rows.trusted):
        with pytest.raises(UndeclaredColumn):
            read(name)
    for put in (rows.put_value, rows.put_work):
        with pytest.raises(UndeclaredColumn):
            put(name, np.zeros(2))


def with_a_changed_field(packed):
    """As if another version had given each field another type."""
    fields = msgpack.decode(packed, ext_hook=lambda code, data: msgpack.Ext(code, bytes(data)))
    return pack({name: [["other"]] for name in fields or ["any"]})


@pytest.mark.parametrize("damage", [with_a_changed_field, lambda packed: packed[:-1]], ids=["changed", "cut"])
def test_no_other_stages_saved_state_can_cost_the_account(config, damage):
    for listing in stages_of(config).listed.values():
        if listing.key != "account":
            records, core = carry_on(config, lambda saved, key=listing.key: saved.update({key: damage(saved[key])}))
            assert_the_hour_is_recovered(records)
            notices = [notice for notice in core.health().notices if "afresh" in notice]
            assert len(notices) == (listing.key not in ("decode", "align"))
            assert all(listing.title in notice for notice in notices)


def test_a_stage_that_is_new_or_gone_is_no_fault(config):
    records, core = carry_on(config, lambda saved: saved.update(route=saved.pop("advise")))
    assert_the_hour_is_recovered(records)
    assert not any("afresh" in notice for notice in core.health().notices)


def test_litres_that_the_bridge_has_lost_are_shown_as_missing_time(config):
    assert carry_on(config)[1].health().today_missing_s == 0
    assert carry_on(config, lambda saved: saved.update(tally=b""))[1].health().today_missing_s >= 2 * 150


def test_an_account_that_cannot_be_restored_says_so(config):
    with pytest.raises(ValueError, match="Expected"):
        carry_on(config, lambda saved: saved.update(account=with_a_changed_field(saved["account"])))


def test_an_account_that_is_absent_from_the_saved_state_says_so(config):
    with pytest.raises(ValueError, match="account"):
        carry_on(config, lambda saved: saved.pop("account"))


def test_a_later_versions_kind_of_fuel_and_activity_cost_neither_the_gap_nor_the_trip(config):
    def as_a_later_version(saved):
        account, trips = unpack(saved["account"], dict), unpack(saved["trips"], dict)
        account["engines"] = pack({"main": "in a later form"})
        for ledger in account["ledgers"].values():
            ledger["step"]["pieces"].append(["reported", ledger["end_s"], ledger["end_s"] + 5, 0.1])
            ledger["end_s"] += 5
        trips["trip"]["activity_s"].append(9)
        saved.update(account=pack(account), trips=pack(trips))

    records, _ = carry_on(config, as_a_later_version)
    assert_the_hour_is_recovered(records)
    assert [bool(trip.end_s) for trip in of_type(records, Trip)] == [False, True]


def test_state_that_loads_and_then_crashes_its_stage_costs_only_that_state(config):
    def shorten_the_window(saved):
        state = unpack(saved["advise"], dict)
        saved["advise"] = pack(state | {"findings": np.zeros(2)})

    with pytest.raises((ValueError, IndexError)):
        carry_on(config, shorten_the_window)
    faults = []
    assert_the_hour_is_recovered(carry_on(config, shorten_the_window, on_fault=faults.append)[0])
    assert faults == ["speed advice"]


def test_a_bug_in_any_other_stage_of_the_rows_leaves_the_account_whole(config, monkeypatch):
    before, after, _ = an_hour_off()
    for stage, listing in stages_of(config).listed.items():
        if isinstance(stage, RowStage | Cleaner) and not isinstance(stage, Account):
            with monkeypatch.context() as patch:
                for method in (
                    ("process", "flush") if isinstance(stage, Cleaner) else ("process", "close_spans", "notices")
                ):
                    patch.setattr(type(stage), method, lambda *_: 1 / 0)
                faults = []
                core = pipeline_for(config, on_fault=faults.append)
                assert_the_hour_is_recovered(core.feed(before + after) + core.finish())
                assert core.health().today_l and set(faults) == {listing.title}


def test_a_stage_that_fails_once_is_tried_again_on_the_same_rows(config, monkeypatch):
    attempts = iter([lambda *_: 1 / 0, Motion.process])
    monkeypatch.setattr(Motion, "process", lambda *args: next(attempts)(*args))
    (rows,) = of_type(pipeline_for(config, on_fault=lambda _: None).feed(an_hour_off()[0][:-1]), Seconds)
    assert not np.isnan(rows.values["activity"]).any()


def test_a_trip_that_is_open_when_its_stage_fails_gets_an_end(config, monkeypatch):
    before, after, _ = an_hour_off()
    core = pipeline_for(config, on_fault=lambda _: None)
    records = core.feed(before)
    monkeypatch.setattr(Trips, "process", lambda *_: 1 / 0)
    opened, ended = of_type(records + core.feed(after), Trip)
    assert (ended.start_s, ended.end_s) == (opened.start_s, opened.start_s + 150)


def test_the_accounts_own_bug_is_never_hidden(config, monkeypatch):
    monkeypatch.setattr(Account, "process", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pipeline_for(config, on_fault=lambda _: None).feed(an_hour_off()[0])
