"""What a gap or a new meter hides must show in every table, view and report."""

import re
from contextlib import closing

import pytest
from msgspec.structs import replace
from sqlalchemy import text

from edge.cli.main import run_command
from edge.formats.folder import write_output
from edge.history.period import Period
from edge.history.sources import FolderSource
from edge.history.vessel import History
from edge.records.times import parse_time_s
from edge.records.types import Trip
from edge.shore.store import Store
from tests.support.cli import read_csv
from tests.support.voyage import fuel_record, minute_record, vessel_record

START_S = int(parse_time_s("2026-03-03T08:00Z"))


def at(minute):
    return START_S + 60 * minute


def morning(gap_kg=50.0, vessel_type="tug", closing_kg=1100.0, **gap):
    """Ten minutes of assist on each side of a gap of 100 minutes."""
    yield replace(vessel_record("tug-01", START_S), engines={"main": "propulsion"}, vessel_type=vessel_type)
    for minute in [*range(10), *range(110, 120)]:
        yield replace(minute_record(START_S), time_s=at(minute), activity_s={"assist": 60}, running_s={"main": 60})
        totalisers_kg = {"supply": 1000.0 if minute < 10 else closing_kg}
        yield fuel_record("main", at(minute), at(minute + 1), 3.0, activity="assist", totalisers_kg=totalisers_kg)
    yield replace(fuel_record("main", at(10), at(110), gap_kg, "recovered"), activity="", **gap)
    yield Trip(at(0), at(10), 1.0, {"assist": 600}, may_hide_berth=True)
    yield Trip(at(110), at(120), 1.0, {"assist": 600}, started_in_gap=True)


def report(folder, *args):
    assert run_command(["report", str(folder), *args, "--out", str(folder / "report.html")]) == 0
    return (folder / "report.html").read_text()


def test_a_trip_that_started_in_a_gap_is_marked_and_has_no_high_end(tmp_path):
    write_output(morning(), tmp_path)
    names = "started_in_gap", "may_hide_berth", "fuel_high_kg"
    rows = [tuple(row[name] for name in names) for row in read_csv(tmp_path / "trips.csv")]
    assert rows == [("no", "yes", "30.3"), ("yes", "no", "")]
    first, second = (report(tmp_path, "--trip", number) for number in "12")
    assert "may be several trips" in first and "range 29 to 31" in first
    assert "range 29 or more" in second and "in a gap, before" in second and not re.search(r"29\.7 to", second)
    assert second.index("started in a gap") < second.index("Engines")


def test_shore_keeps_a_trips_marks(db):
    with closing(Store(db)) as store:
        store.add("tug-01", morning())
        with store.engine.connect() as connection:
            rows = connection.execute(text("SELECT started_in_gap, may_hide_berth FROM v_trips ORDER BY start_s"))
            assert list(map(tuple, rows)) == [(False, True), (True, False)]


@pytest.mark.parametrize(
    ("changes", "unknown_s"),
    [
        ({}, 6000),
        ({"gap_kg": 2.0}, 720),
        ({"gap_kg": 0.0}, 0),
        ({"gap_kg": 0.0, "kind": "missing", "fuel_high_kg": None}, 6000),
        ({"vessel_type": "ferry"}, 0),
    ],
    ids=["she worked", "a little fuel", "engines stopped", "fuel unknown", "no tug"],
)
def test_a_gap_hides_as_much_assist_as_its_fuel_allows(tmp_path, changes, unknown_s):
    summary = write_output(morning(**changes), tmp_path)
    assert summary["assist_unknown_h"] == round(unknown_s / 3600, 4)
    assert (summary["activity_h"]["assist"] is None) == bool(unknown_s)
    assert [day["assist_h"] for day in read_csv(tmp_path / "days.csv")] == ["" if unknown_s else "0.3333"]
    # All the fuel of the gap may belong to a job that has only five minutes of it.
    job = History(FolderSource(tmp_path), Period(at(0), at(15)), at(200)).whole.row
    assert job["assist_unknown_h"] == round(min(unknown_s, 300) / 3600, 4)


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({}, "100.0"),
        ({"notes": ("reset",)}, "reset or replaced"),
        ({"closing_kg": 20.0}, "reset or replaced"),
        ({"notes": ("disputed",)}, "100.0, fuel in doubt"),
    ],
)
def test_a_totalisers_difference_is_marked_where_it_is_not_the_fuel(tmp_path, changes, shown):
    write_output(morning(**changes), tmp_path)
    table = report(tmp_path, "--month", "2026-03").partition("Difference")[2].partition("</table>")[0]
    assert re.findall(r">([^<>\s][^<>]*)<", table)[-1] == shown


def test_replay_prints_each_range_and_cause(tmp_path, capsys):
    assert run_command(["sim", "--out", str(tmp_path), "--scenario", "hour", "--fault", "replaced:port_supply"]) == 0
    assert run_command(["replay", str(tmp_path / "capture.log.gz"), "--config", str(tmp_path / "vessel.toml")]) == 0
    printed = capsys.readouterr().err
    assert re.search(r"port: .*, range \d+\.\d\d to \d+\.\d\d\n +In doubt for 10 min: A totaliser jumped", printed)
    assert printed.count("In doubt") == 1
