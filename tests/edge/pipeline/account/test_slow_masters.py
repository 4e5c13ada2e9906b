"""The account on a bus that another master reads slowly, against the simulator's truth."""

import pytest

from edge.pipeline.decode.pace import Pace
from edge.pipeline.decode.stage import Decoder
from edge.sim.simulation import START_S, Simulation
from tests.support.mishaps import range_kg
from tests.support.slow_master import Habit, day_of, overheard

FIRST_SWEEPS_S = 120  # the master's pace is not known yet


@pytest.mark.parametrize(
    ("habit", "error"),
    [
        (Habit(2), 0.005),
        (Habit(10, is_piecemeal=True, lost_share=0.01), 0.01),
        (Habit(30), 0.02),
        (Habit(10, leaves_out=("total", "status")), 0.1),
    ],
    ids=["2 s", "10 s, a value a read", "30 s", "10 s, flows alone"],
)
def test_the_fuel_is_measured_and_inside_its_range(habit, error):
    day = day_of(Simulation("tug", "short"), habit)
    for engine, intervals in day.fuel.items():
        later = [each for each in intervals if each.start_s >= START_S + FIRST_SWEEPS_S]
        true_kg = day.true_kg(engine, later[0].start_s - START_S, later[-1].end_s - START_S)
        low_kg, high_kg = range_kg(later)
        assert {each.kind for each in later} == {"measured"}
        assert low_kg <= true_kg <= high_kg
        assert sum(each.fuel_kg for each in later) == pytest.approx(true_kg, rel=error)
    assert not {"sensor_silent", "sensor_fault"} & {alert.kind for alert in day.alerts}


def test_manoeuvres_between_slow_readings_raise_no_doubt():
    day = day_of(Simulation("tug", "hour", seed=3, duration_s=1700), Habit(30), seed=3)
    assert not day.alerts
    assert not [each for fuel in day.fuel.values() for each in fuel if each.cause and each.start_s > START_S + 120]


def test_a_meter_is_silent_only_once_it_has_missed_its_masters_sweeps():
    config, events, _ = overheard(Simulation("tug", "short", faults=["silent:gen@200+300"]), Habit(20))
    decoder, silent = Decoder(config), {}
    for end_s in range(10, 310, 10):
        decoder.process([event for event in events if end_s - 10 <= event[0] / 1000 - START_S < end_s])
        silent[end_s] = {name for name, meter in decoder.device_health().items() if meter.state == "silent"}
    assert not any(silent[end_s] for end_s in range(50, 210, 10))
    assert silent[260] == silent[300] == {"gen"}


def test_an_outage_is_no_pace():
    pace = Pace()
    for time_s in (0, 1, 2, 22, 23, 123):
        pace.note(1000 * time_s)
        assert pace.sweep_ms == 0
