"""The keystone: live and replay are one code path, so how events are grouped must not matter."""

import random

import pytest

from edge.config.load import load_config
from edge.records.types import Alert, Fuel, Minute, Trip, Vessel
from edge.sim.simulation import Simulation
from tests.support.core import pipeline_for
from tests.support.frames import config_from, of_type, rows_of, run_pipeline, sentence

CASES = {
    "tug": ["all"],
    "double-ender": ["gps_lost", "garbled_lines", "gateway_power_cut"],
    "launch": ["silent:main", "total_reset:main"],
    "no config": ["gps_lost", "wind_failed", "garbled_lines"],
}


def comparable(records):
    rows = {part: rows_of(records, part) for part in ("values", "quality", "raw")}
    return rows | {kind.__name__: of_type(records, kind) for kind in (Vessel, Minute, Fuel, Trip, Alert)}


@pytest.fixture(scope="module", params=CASES)
def whole(request, tmp_path_factory):
    has_config = request.param != "no config"
    sim = Simulation(request.param if has_config else "tug", "short", seed=5, faults=CASES[request.param])
    config = config_from(sim.config_text, tmp_path_factory.mktemp("sim")) if has_config else load_config(None)
    events = list(sim.events())
    # A sensor that starts late, a clean stop, and a boot.
    for at in range(len(events) * 9 // 10, len(events) // 2, -40):
        events.insert(at, (events[at][0], "extra", "nmea", sentence(f"ERRPM,E,7,{900 + at % 11},,A")))
    for kind, at in (("boot", len(events) * 2 // 3), ("stop", len(events) // 3)):
        events.insert(at, (events[at][0], "-", kind, ""))
    wanted = comparable(run_pipeline(config, events))
    assert len(wanted["values"]) > 900 and wanted["Trip"]
    return config, events, wanted


@pytest.mark.parametrize("seed", range(3))
def test_any_split_with_restores_gives_the_same_records(whole, seed):
    config, events, wanted = whole
    rng, pipeline, records, at = random.Random(seed), pipeline_for(config), [], 0
    while at < len(events):
        size = rng.choice([0, 1, 3, 20, 20, 50, 50, 50, 200, 700 * seed])
        records += pipeline.feed(events[at : at + size])
        at += size
        if rng.random() < 0.05:
            snapshot, pipeline = pipeline.snapshot(), pipeline_for(config)
            pipeline.restore(snapshot)
    found = comparable(records + pipeline.finish())
    for part in wanted:
        assert found[part] == wanted[part], part
