"""Activity, trips and alerts, against simulated days and hand-built cases."""

import re

import pytest

from edge.config.load import load_config
from edge.formats.folder import write_output
from edge.records.channels import ACTIVITIES
from edge.records.types import Alert, Fuel, Minute, Trip
from edge.sim.simulation import Simulation
from tests.support.cli import read_csv
from tests.support.frames import NOON_S, config_from, of_type, rows_of, run_pipeline, sentence
from tests.support.plant import PLANT, Plant

STOPPED = {"rpm": 0, "sog_kn": 0, "burn_kg_h": 0, "spill_kg_h": 0}
IDLING = {"rpm": 90, "sog_kn": 0, "burn_kg_h": 15}
PUSHING = {"rpm": 200, "sog_kn": 1, "burn_kg_h": 90}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return config_from(PLANT, tmp_path_factory.mktemp("plant"))


def ended(records, kind):
    return [record for record in of_type(records, kind) if record.end_s is not None]


@pytest.mark.parametrize(
    ("vessel", "has_shafts"),
    [("tug", True), ("tug", False), ("ferry", True), ("double-ender", True), ("launch", False)],
)
def test_a_simulated_day(tmp_path, vessel, has_shafts):
    sim = Simulation(vessel, seed=11, duration_s=2 * 3600)
    text = sim.config_text if has_shafts else re.sub(r"\[shafts\.[^\[]*", "", sim.config_text)
    seconds, events = [], []
    for second, its_events in sim.recording():
        seconds.append(second)
        events += [event for event in its_events if has_shafts or "RPM" not in event[3]]
    records, truth = run_pipeline(config_from(text, tmp_path), events), sim.truth()
    rows = rows_of(records)
    wrong = sum(rows[second.time_s].get("activity") != ACTIVITIES.index(second.activity) for second in seconds)
    assert wrong / len(seconds) < 0.03
    assert len(ended(records, Trip)) == len(truth.trips)
    assert sum(trip.distance_nm for trip in ended(records, Trip)) == pytest.approx(truth.distance_nm, rel=0.02)
    for engine, true_kg in truth.fuel_kg.items():
        found_kg = sum(fuel.fuel_kg for fuel in of_type(records, Fuel) if fuel.engine == engine)
        assert found_kg == pytest.approx(true_kg, rel=0.001)
    assert of_type(records, Alert) == []


@pytest.mark.parametrize(("kind", "wanted"), [("tug", "assist"), ("launch", "idle"), ("ferry", "berth")])
def test_the_vessels_type_says_what_power_without_speed_is(tmp_path, kind, wanted):
    config = config_from(PLANT.replace('"tug"', f'"{kind}"'), tmp_path)
    rows = rows_of(run_pipeline(config, Plant().run(60, **PUSHING | {"sog_kn": 0.1}).events))
    assert ACTIVITIES[int(rows[NOON_S + 50]["activity"])] == wanted


def test_a_trip_runs_from_berth_to_berth_through_a_restart(config, tmp_path):
    plant = Plant().run(120, **STOPPED).run(60, **IDLING).run(300)
    plant.run(200, is_gateway_on=False).events.append((plant.time_s * 1000, "-", "boot", ""))
    # Turning the shaft at the quay afterwards is no trip.
    plant.run(300).run(120, **STOPPED).run(100, **IDLING).run(120, **STOPPED)
    records = run_pipeline(config, plant.events)
    assert [(trip.start_s - NOON_S, trip.end_s and trip.end_s - NOON_S) for trip in of_type(records, Trip)] == [
        (120, None),
        (120, 980),
    ]
    write_output(records, tmp_path)
    (row,) = read_csv(tmp_path / "trips.csv")
    assert float(row["main_fuel_kg"]) == pytest.approx(15 / 60 + 72 * 800 / 3600, abs=0.01)
    assert float(row["fuel_kg_per_nm"]) == pytest.approx(90 / 8, abs=0.01)
    assert float(row["efficiency_index"]) == pytest.approx(64 * 8**3 / 90, abs=0.1)


def test_a_power_off_at_the_berth_parts_two_trips(config):
    plant = Plant().run(100).run(30, **STOPPED).run(900, is_gateway_on=False, **STOPPED).run(100)
    assert len(ended(run_pipeline(config, plant.events), Trip)) == 2


@pytest.mark.parametrize("every_s", [1, 7, 10, 60])
@pytest.mark.parametrize("form", ["GPRMC,120000,A,{},7.2,0.0,030326,,,A", "GPGGA,120000,{},1,9,1,3,M,4,M,,"])
def test_distance_is_counted_once_however_seldom_the_fixes(every_s, form):
    fixes = [(at_s, f"51{10 + at_s * 7.2 / 3600:07.4f},N,00430.500,W") for at_s in range(0, 2101, every_s)]
    events = [((NOON_S + at_s) * 1000, "gps", "nmea", sentence(form.format(fix))) for at_s, fix in fixes]
    records = run_pipeline(load_config(None), events)
    assert sum(minute.distance_nm for minute in of_type(records, Minute)) == pytest.approx(4.2, abs=0.02)
    assert [trip.distance_nm for trip in ended(records, Trip)] == [pytest.approx(4.2, abs=0.03)]


def alerts(config, plant):
    records = run_pipeline(config, plant.events)
    assert len(of_type(records, Alert)) == 2 * len(ended(records, Alert))
    return [(a.kind, a.subject, a.start_s - NOON_S, a.end_s - NOON_S) for a in ended(records, Alert)]


def test_excess_burn_is_judged_by_the_engines_own_first_hour(config):
    # This engine burns 15% more than the day-one model says, and a quarter more again when it pushes.
    plant = Plant().run(3700).run(600, **PUSHING).run(200).run(500, burn_kg_h=72 * 1.35).run(400)
    ((kind, engine, start_s, end_s),) = alerts(config, plant)
    assert (kind, engine) == ("excess_burn", "main")
    assert 4500 < start_s < 4800 and 5000 < end_s < 5300


def test_fuel_flowing_with_the_shaft_stopped(config):
    plant = Plant().run(60, **STOPPED).run(400, **STOPPED | {"burn_kg_h": 12}).run(60, **STOPPED)
    assert alerts(config, plant) == [("flow_while_stopped", "main", 359, 469)]


def test_long_idling(config):
    assert alerts(config, Plant().run(1700, **IDLING).run(60).run(1900, **IDLING).run(60)) == [
        ("long_idle", "", 3559, 3689)
    ]


def test_a_silent_or_faulty_meter_but_not_a_hiccup(config):
    plant = Plant().run(30).run(20, silent={"gen"}).run(30).run(100, silent={"gen"}).run(100, in_alarm={"feed"}).run(60)
    assert [alert[:2] for alert in alerts(config, plant)] == [("sensor_silent", "gen"), ("sensor_fault", "feed")]


def test_ticks_alone_raise_alerts_when_every_port_is_silent(config):
    plant = Plant().run(30)
    plant.events += [((plant.time_s + at_s) * 1000, "-", "tick", "") for at_s in range(100)]
    assert {alert[1] for alert in alerts(config, plant)} == {"gps", "feed", "spill", "gen"}
    assert len(rows_of(run_pipeline(config, plant.events))) == 30
