import tempfile
from functools import cache
from pathlib import Path

import pytest

from edge.config.load import load_config
from edge.errors import UserError
from edge.records.events import HEADER, format_event
from edge.sim.faults import Fault
from edge.sim.simulation import Simulation
from edge.tools.commission import trial
from edge.tools.commission.check_plant import check_installation
from tests.support.cli import edge
from tests.support.slow_master import Habit, overheard


@cache
def results(vessel="tug", *faults, scenario="commissioning", edits=()):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulation = Simulation(vessel, scenario, faults=faults)
        simulation.write(folder)
        text = simulation.config_text
        for old, new in edits:
            text = text.replace(old, new)
        (folder / "vessel.toml").write_text(text)
        config = load_config(folder / "vessel.toml")
        found = check_installation(trial.read_trial([folder / "capture.log.gz"], config), config)
    return {(result.check, result.subject): result for result in found}


def having(verdict, found):
    return {key for key, result in found.items() if result.verdict == verdict}


@pytest.mark.parametrize(
    ("vessel", "untested"),
    [
        ("tug", set()),
        ("ferry", {("unit", "stbd_supply"), ("unit", "stbd_return")}),  # no totalisers
        ("launch", {("side", "main"), ("burn", "main")}),  # no shaft sensor
    ],
)
def test_a_sound_installation_passes(vessel, untested):
    assert having("fail", results(vessel)) == set()
    assert having("untested", results(vessel)) == untested


@pytest.mark.parametrize(
    ("vessel", "fault", "failures", "words"),
    [
        ("tug", "swapped_sides", {("side", "port"), ("side", "stbd")}, "sides are swapped"),
        ("tug", "swapped_supply_return:stbd", {("pair", "stbd")}, "supply and return are swapped"),
        ("tug", "wrong_unit:stbd_return", {("unit", "stbd_return")}, "mass_flow is really in lb/h"),
        ("tug", Fault("wrong_unit", "stbd_supply", size=1 / 3600), {("unit", "stbd_supply")}, "really in kg/s"),
        ("tug", "zero_offset:port_return", {("zero", "port_return")}, "zero the meter"),
        ("tug", "zero_offset:gen", {("zero", "gen")}, "kg/h when its engine should be stopped"),
        ("tug", Fault("zero_offset", "port_supply", size=-1.2), {("zero", "port_supply")}, "reads -1."),
        ("tug", "alarm_total_held:gen@0+2000", {("health", "gen")}, "status is 66"),
        ("launch", Fault("zero_offset", size=-2.8), {("zero", "main")}, "reads -2."),  # idling, it reads about 0
        ("launch", "zero_offset", {("zero", "main")}, "should be stopped"),
    ],
)
def test_a_mistake_fails_its_own_check_and_no_other(vessel, fault, failures, words):
    found = results(vessel, fault)
    assert having("fail", found) == failures
    assert all(words in found[key].detail for key in failures)


def test_the_same_capture_passes_once_the_config_is_put_right():
    assert not having("fail", results("tug", "swapped_sides", edits=(("S1", "Sx"), ("S2", "S1"), ("Sx", "S2"))))


def test_a_meter_fitted_backwards():
    assert results("tug", Fault("wrong_unit", "port_return", size=-1))["direction", "port_return"].verdict == "fail"


def test_meters_that_disagree_by_two_percent_fail_the_balance():
    assert having("fail", results("tug", Fault("wrong_unit", "port_return", size=0.98))) == {("balance", "port")}


def test_one_meter_of_each_engine_swapped():
    found = results("tug", edits=(('n = "port_r', 'n = "other'), ('n = "stbd_r', 'n = "port_r'), ("other", "stbd_r")))
    assert having("fail", found) == {("side", "port"), ("side", "stbd")}
    assert "one meter of each" in found["side", "port"].detail


def test_a_supply_meter_taken_for_consumption():
    found = results("tug", edits=(('supply = "port_supply"\nreturn = "port_return"', 'meter = "port_supply"'),))
    assert ("burn", "port") in having("fail", found)


def test_a_dead_meter_and_a_wrong_shaft_number():
    found = results("tug", "silent:stbd_return@0+2000", edits=(('"S2"', '"S4"'),))
    assert having("fail", found) == {("port", "fuel"), ("health", "stbd_return"), ("shaft", "port")}
    assert "shaft2" in found["shaft", "port"].detail


def test_ordinary_work_leaves_the_sides_untested_and_blames_nothing():
    found = results("tug", "swapped_sides", "total_reset:port_supply@500", scenario="short")
    assert having("fail", found) == set()
    assert {("side", "port"), ("zero", "gen"), ("balance", "port")} <= having("untested", found)


def test_the_command_saves_a_sheet_and_exits_1_on_a_failure(tmp_path):
    Simulation("launch", "commissioning", faults=["wrong_unit"]).write(tmp_path)
    done = edge("check", "--config", "vessel.toml", "capture.log.gz", cwd=tmp_path, status=1)
    (sheet,) = tmp_path.glob("commissioning-sim-launch-*.txt")
    assert "FAIL      unit       main" in sheet.read_text()
    assert sheet.read_text() in done.stdout
    edge("check", "--config", "vessel.toml", "capture.log.gz", "--out", "vessel.toml", cwd=tmp_path, status=2)


def test_the_command_explains_a_config_offline(tmp_path):
    path = tmp_path / "vessel.toml"
    text = Simulation().config_text
    path.write_text(text.replace('supply = "stbd_supply"', 'supply = "port_supply"').replace("rated_kw = 1800\n", ""))
    said = edge("check", "--config", path).stdout
    assert "port and stbd share a meter, so they share one account, port_stbd" in said
    assert "meter stbd_supply serves no engine" in said
    assert "rated_kw" in said
    path.write_text(text + '\n[model]\npath = "vessel.toml"\n')
    assert "vessel.toml" in edge("check", "--config", path, status=2).stderr


def test_too_long_a_trial_is_refused(tmp_path, monkeypatch):
    Simulation("launch", "commissioning").write(tmp_path)
    monkeypatch.setattr(trial, "MAX_HOURS", 0.1)
    with pytest.raises(UserError, match="only the files of the trial"):
        trial.read_trial([tmp_path / "capture.log.gz"], load_config(tmp_path / "vessel.toml"))


def overheard_results(tmp_path, habit, *faults):
    simulation = Simulation("tug", "commissioning", faults=faults)
    config, events, _ = overheard(simulation, habit)
    (path := tmp_path / "capture.log").write_text(HEADER + "".join(map(format_event, events)))
    found = check_installation(trial.read_trial([path], config), config)
    return {(result.check, result.subject): result for result in found}


@pytest.mark.parametrize("sweep_s", [5, 30])
def test_a_bus_that_another_master_reads_slowly_can_be_checked(tmp_path, sweep_s):
    assert having("fail", overheard_results(tmp_path, Habit(sweep_s))) == set()
    found = overheard_results(tmp_path, Habit(sweep_s), "wrong_unit:stbd_return")
    assert having("fail", found) == {("unit", "stbd_return")}


def test_the_registers_that_the_other_master_leaves_out_are_named(tmp_path):
    found = overheard_results(tmp_path, Habit(1, is_spread=False, leaves_out=("total",)))
    assert {check for check, _ in having("fail", found)} == {"read"}
    assert "never asks for mass_total (function 3, registers 2609 to 2610)" in found["read", "stbd_supply"].detail
    assert "not read" in found["unit", "stbd_supply"].detail


def test_engines_with_no_meter(tmp_path):
    Simulation("tug", "commissioning").write(tmp_path)
    path = tmp_path / "vessel.toml"
    text = path.read_text().replace('supply = "port_supply"\nreturn = "port_return"', "")
    can = '[ports.can]\nurl = "can://can0"\nprotocol = "j1939"\n'
    path.write_text(text.replace('meter = "gen"', 'ecu = { port = "can", id = 0 }') + can)
    said = edge("check", "--config", path, "capture.log.gz", cwd=tmp_path).stdout
    assert "port has no meter and no `ecu`" in said and "no meter; reported by J1939 address 0 on can" in said
    assert "UNTESTED  ecu        gen" in said and "PASS      side       stbd" in said
