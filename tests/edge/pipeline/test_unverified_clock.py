"""After a boot with no trusted clock, minutes and trips wait to be dated truly."""

import pytest

from edge.config.load import load_config
from edge.records.types import Minute, Trip
from tests.support.core import pipeline_for
from tests.support.frames import NOON_S, of_type, run_pipeline
from tests.support.plant import PLANT, Plant

AT_REST = {"rpm": 0, "sog_kn": 0, "burn_kg_h": 0, "spill_kg_h": 0}


@pytest.fixture
def config(tmp_path):
    (tmp_path / "vessel.toml").write_text(PLANT)
    return load_config(tmp_path / "vessel.toml")


def morning(error_s):
    plant = Plant().run(120, **AT_REST).run(7200, is_gateway_on=False, **AT_REST)
    plant.boot("system" if error_s else "gps", error_s).run(100, **AT_REST).run(400).run(700, **AT_REST)
    return plant.set_clock(-error_s).run(120, **AT_REST).events


@pytest.mark.parametrize("error_s", [600, -7000, 400 * 86_400 + 17])
def test_they_get_the_times_that_a_true_clock_gives_also_over_a_restore(config, error_s):
    true, events = run_pipeline(config, morning(0)), morning(error_s)
    first, second = pipeline_for(config), pipeline_for(config)
    records = first.feed(events[: len(events) // 2])
    second.restore(first.snapshot())
    records += second.feed(events[len(events) // 2 :]) + second.finish()
    spans_s = [(trip.start_s, trip.end_s) for trip in of_type(true, Trip)]
    assert spans_s and [(trip.start_s, trip.end_s) for trip in of_type(records, Trip)] == spans_s
    minutes = of_type(records, Minute)
    times_s = [minute.time_s for minute in minutes]
    assert times_s == sorted(set(times_s)) and not any(minute.clock_unverified for minute in minutes)
    assert times_s[2] == pytest.approx(NOON_S + 7320, abs=60) and times_s[-1] == of_type(true, Minute)[-1].time_s
    assert sum(minute.rows for minute in minutes) == 1440


def test_if_the_time_does_not_come_they_are_sent_all_the_same(config, monkeypatch):
    monkeypatch.setattr("edge.pipeline.summary.clock.MAX_WAITING_MINUTES", 3)
    minutes = of_type(pipeline_for(config).feed(Plant().boot("system").run(400).events), Minute)
    assert len(minutes) == 6 and all(minute.clock_unverified for minute in minutes)
