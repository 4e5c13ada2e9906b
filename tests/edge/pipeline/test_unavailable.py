"""A meter's "not available" code, from its frames to the account and the alerts."""

import struct

import pytest

from edge.records.types import Alert, Fuel
from tests.support.frames import NOON_S, config_from, exchange, of_type, run_pipeline

VESSEL = """
vessel = { id = "x" }
ports.fuel = { protocol = "modbus", url = "/dev/absent" }
meters.m = { port = "fuel", address = 1, profile = "meter.toml" }
engines.gen = { role = "auxiliary", meter = "m", rated_kw = 800 }
"""
FLOW = '[registers]\nmass_flow = { address = 0, type = "int16", scale = 0.1, unit = "kg/h" }\n'
TOTAL = 'mass_total = { address = 1, type = "uint32", unit = "g" }\n'


def run(folder, profile, void):
    """Stopped for 120 s, then 10 kg in 360 s. The register `void` is all ones from just before the start."""
    (folder / "meter.toml").write_text(profile)
    events = []
    for second in range(480):
        words = {"flow": 1000 + second % 7 - 3 if second >= 120 else 0, "total": 5000 + max(0, second - 120) * 250 // 9}
        if second >= 110:
            words[void] = -1
        request, reply = exchange(1, 3, 0, struct.pack(">hi", *words.values()))
        time_ms = 1000 * (NOON_S + second)
        events += [(time_ms, "fuel", "tx", request), (time_ms + 20, "fuel", "rx", reply)]
    records = run_pipeline(config_from(VESSEL, folder), events)
    assert {(alert.kind, alert.subject) for alert in of_type(records, Alert)} == {("sensor_fault", "m")}
    return of_type(records, Fuel)


def test_a_code_that_begins_at_zero_flow_is_not_booked_as_zero(tmp_path):
    intervals = run(tmp_path, FLOW, "flow")
    assert {fuel.kind for fuel in intervals if fuel.end_s > NOON_S + 120} == {"missing"}
    assert sum(fuel.fuel_high_kg for fuel in intervals) > 10


@pytest.mark.parametrize("void", ["flow", "total"])
def test_the_other_register_still_counts(tmp_path, void):
    intervals = [fuel for fuel in run(tmp_path, FLOW + TOTAL, void) if fuel.end_s <= NOON_S + 420]
    assert sum(fuel.fuel_kg for fuel in intervals if fuel.kind == "measured") == pytest.approx(8.33, abs=0.05)
