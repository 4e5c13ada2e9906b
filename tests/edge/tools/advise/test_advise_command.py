import re

import pytest

from edge.cli.main import run_command
from edge.formats.folder import read_summaries, write_output
from edge.records.times import iso_time
from edge.records.types import Vessel
from edge.sim.craft import TUG, Weather
from edge.sim.simulation import START_S, Simulation
from edge.sim.skipper import Transit
from tests.support.browser import chromium, table_rows, visit
from tests.support.cli import edge
from tests.support.transits import config_of, minutes_of, rows_of, sailed

FOUL = "--course 90 --wind 8 90 --current 1 270"
LEAVING = "--depart 2026-05-07T09:00"


def write_history(folder, minutes, vessel_id="sim-tug"):
    vessel = Vessel(START_S, vessel_id, "tug", "Asia/Singapore", "MGO", 3.206, 850, {}, [], "", "", "")
    write_output([vessel, *minutes], folder)
    return folder


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return write_history(tmp_path_factory.mktemp("history"), minutes_of(rows_of(sailed(seed=2))))


@pytest.fixture
def ask(history, tmp_path, capsys, monkeypatch):
    def run(options="", status=0, folder=history):
        assert run_command(["advise", str(folder), *options.split()]) == status
        assert (tmp_path / "advice.html").exists() or status
        return capsys.readouterr()[bool(status)]

    monkeypatch.chdir(tmp_path)
    return run


def figure(text, label):
    return float(re.search(rf"{label}: ([\d.]+)", text)[1])


def test_an_arrival_time_gives_the_speed_rpm_and_fuel_that_the_simulator_needs(ask):
    text, truth = ask(f"{FOUL} --distance 6 {LEAVING} --arrive 09:45"), TUG.at_speed(8, Weather(8, 90, 1, 270), 90)
    assert figure(text, "Sail at") == 8.0
    assert figure(text, "Shaft speed") == pytest.approx(truth.rpm, rel=0.015)
    assert figure(text, "Fuel") == pytest.approx(0.75 * (truth.fuel_kg_h + TUG.generator_kg_h), rel=0.04)
    assert "arrives at 2026-05-07T09:45+08:00" in text


def test_with_time_to_spare_she_goes_no_slower_than_the_economical_speed(ask):
    text = ask("--distance 2 --depart 2026-05-07T23:30 --arrive 03:00")
    assert figure(text, "Sail at") == figure(text, "Economical speed")
    assert "to spare" in text and "calm and slack water" in text


@pytest.mark.parametrize(("arrive", "problem"), [("09:20", "needs 18.0 kn"), ("08:55", "not after the departure")])
def test_an_arrival_that_cannot_be_met_names_the_earliest_that_can(ask, arrive, problem):
    message = ask(f"{FOUL} --distance 6 {LEAVING} --arrive {arrive}", status=2)
    assert f"T{arrive}+08:00 cannot be met" in message and problem in message
    earliest = re.search(r"earliest arrival is (\S+),", message)[1]
    assert figure(ask(f"{FOUL} --distance 6 {LEAVING} --arrive {earliest}"), "Sail at") > 9


def test_a_wind_never_asks_for_revs_that_she_has_not_used(ask):
    most_rpm = sailed(seed=2)["port_rpm"].max()
    for from_deg in (0, 180):
        table = re.findall(r" (\d+) +[+-]\d+%", ask(f"--course 0 --wind 9 {from_deg} --current 1 0"))
        assert 0.98 * TUG.idle_rpm <= int(table[0]) < int(table[-1]) <= 1.02 * most_rpm


def test_the_present_weather_is_the_last_measured_and_only_while_it_is_fresh(ask, history):
    last = [r for r in read_summaries(history) if getattr(r, "activity_s", {}).get("transit")][-1]
    assert "as last measured" in ask(f"--depart {iso_time(last.time_s + 300)}")
    assert "calm assumed" in ask(f"--course 0 --depart {iso_time(last.time_s + 7200)}")


def test_the_tide_table_is_averaged_over_the_passage_and_a_tug_is_outside_the_method(ask, tmp_path):
    (tmp_path / "tide.csv").write_text(
        "time,current_speed_kn,current_dir_deg\n2026-05-07 09:00,0,\n2026-05-07 11:00,2,0"
    )
    config_of(tmp_path, '[advice]\ntide_table = "tide.csv"\n[hull]\nlength_m = 30\nbeam_m = 11\ndraft_m = 3.5')
    text = ask(f"--config vessel.toml --course 0 --distance 8 {LEAVING} --arrive 10:00")
    assert "current 0.5 kn towards 000, by the tide table" in text and "7.5 through the water" in text
    assert "outside the range of Holtrop's method (length over beam is 2.73" in text
    assert "does not cover" in ask(f"--config vessel.toml --course 0 --distance 30 {LEAVING}", status=2)
    assert "needs --course" in ask(f"--config vessel.toml --distance 3 {LEAVING}", status=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--arrive 10:00", "needs --distance"),
        ("--distance 0", "--distance 0: should be between"),
        ("--distance nan", "--distance nan"),
        ("--distance 3 --arrive teatime", "'teatime' is not a time"),
        ("--distance 3 --depart 9999-12-31T23:59", "Check its year"),
        ("--wind 5 0", "needs --course"),
        ("--course 0 --wind 5 400", "--wind direction 400"),
        ("--course 0 --wind 30 0", "a wind of 30.0 m/s"),
        ("--course 0 --current 15 180", "makes no passage"),
        ("--out records.jsonl", "name of a page"),
    ],
)
def test_a_bad_question_is_refused_by_name(ask, tmp_path, options, message):
    assert message in ask(options, status=2)
    assert not list(tmp_path.iterdir())


def test_two_vessels_are_never_mixed(ask, tmp_path):
    assert "several vessels (other, sim-tug)" in ask(str(write_history(tmp_path / "b", [], "other")), status=2)
    config_of(tmp_path, vessel="ferry")
    assert "describes sim-ferry" in ask("--config vessel.toml", status=2)


def test_speed_loss_is_shown_by_local_week_even_with_no_meters(ask, tmp_path):
    minutes = []
    for week, share in enumerate((1.0, 0.94)):
        columns = sailed(without=["fuel", "propulsion"], later_s=week * 7 * 86_400)
        columns |= {"expected_stw_kn": columns["stw_kn"], "stw_kn": share * columns["stw_kn"]}
        minutes += minutes_of(rows_of(columns))
    text = ask(folder=write_history(tmp_path / "weeks", minutes))
    assert re.findall(r"(2026-\S+) .* (\S+)\n", text) == [("2026-05-04", "0.0"), ("2026-05-11", "6.0")]
    assert "No advice can be given" in text


def test_from_a_capture_to_trips_and_a_page(tmp_path):
    speeds_kn = (9, 5, 11, 7, 6, 10, 8, 9)
    Simulation("tug", [Transit(kn / 5, 133 * i % 360, kn) for i, kn in enumerate(speeds_kn)]).write(tmp_path)
    edge("replay", "capture.log.gz", "--config", "vessel.toml", "--out", "out", cwd=tmp_path)
    *_, trip = (record for record in read_summaries(tmp_path / "out") if hasattr(record, "transit_kg"))
    assert trip.economical_kg < 0.7 * trip.transit_kg and trip.economical_extra_s > 200
    economical_kn = figure(edge("advise", "out", cwd=tmp_path).stdout, "Economical speed")
    with chromium() as browser, visit(browser, (tmp_path / "advice.html").as_uri()) as page:
        page.locator(".js-plotly-plot .scatterlayer .point").first.wait_for()
        assert float(table_rows(page, "Fuel per mile")[0]["Over ground, kn"]) == economical_kn
