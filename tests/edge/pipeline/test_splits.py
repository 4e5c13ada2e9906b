"""The keystone: live and replay are one code path, so how events are grouped must not matter."""

import random

import pytest

from edge.config.load import load_config
from edge.records.types import Alert, Fuel, Minute, Trip, Vessel
from edge.sim.simulation import Simulation
from tests.support import can
from tests.support.core import pipeline_for
from tests.support.frames import config_from, of_type, rows_of, run_pipeline, sentence

CASES = {
    "tug": ["all"],
    "double-ender": ["gps_lost", "garbled_lines", "gateway_power_cut"],
    "launch": ["silent:main", "total_reset:main"],
    "no config": ["gps_lost", "wind_failed", "garbled_lines"],
}
CAN_PORT = '[ports.bus]\nurl = "can://can0"\nprotocol = "j1939"\n'


def comparable(records):
    rows = {part: rows_of(records, part) for part in ("values", "quality", "raw")}
    return rows | {kind.__name__: of_type(records, kind) for kind in (Vessel, Minute, Fuel, Trip, Alert)}


def can_traffic(n):
    """Counters, a change of address, two sources for one engine, broken packets, and a sensor that wakes up."""
    source = 5 * (n % 200 < 100)
    frames = [
        can.j1939_rate(20 + n % 3, source),
        can.j1939_used(9000 + n / 2, 3, source),
        can.j1939_speed(1500, source),
    ]
    frames += [can.claim(77, source)] * (n % 100 == 99) + can.n2k_state(n % 50, 1, 9 + n % 3 // 2, n)[n % 17 == 0 :]
    frames += [can.frame(128267, 4, bytes([0, n % 7, 9, 0, 0])), *can.n2k_fix(can.NOON_MS, method=n % 9)]
    return [*(("can", each) for each in frames), ("nmea", can.mxpgn(can.n2k_speed(700 + n % 9, 2), is_reversed=True))]


@pytest.fixture(scope="module", params=CASES)
def whole(request, tmp_path_factory):
    has_config = request.param != "no config"
    sim = Simulation(request.param if has_config else "tug", "short", seed=5, faults=CASES[request.param])
    text = sim.config_text.replace("[engines.gen]", CAN_PORT + '[engines.gen]\necu = { port = "bus", id = 0 }')
    config = config_from(text, tmp_path_factory.mktemp("sim")) if has_config else load_config(None)
    events = list(sim.events())
    # A sensor that starts late, a clean stop, and a boot.
    for at in range(len(events) * 9 // 10, len(events) // 2, -40):
        events.insert(at, (events[at][0], "extra", "nmea", sentence(f"ERRPM,E,7,{900 + at % 11},,A")))
    for at in range(len(events) // 2, len(events) // 4, -10):
        events[at:at] = [(events[at][0], "bus", *each) for each in can_traffic(at // 10)]
    for kind, at in (("boot", len(events) * 2 // 3), ("stop", len(events) // 3)):
        events.insert(at, (events[at][0], "-", kind, ""))
    wanted = comparable(run_pipeline(config, events))
    assert len(wanted["values"]) > 900 and wanted["Trip"]
    assert any(name.endswith("_reported_total_l") for row in wanted["raw"].values() for name in row)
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
