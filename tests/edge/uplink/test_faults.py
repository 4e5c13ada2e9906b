"""A short run of the fault benchmark, and proof that each of its checks can fail."""

import numpy as np
import pytest
from msgspec.structs import replace

from edge.records.types import Fuel, Seconds
from tests.support.fault_oracle import Case, Truth, breaches, facts_of
from tests.support.link_faults import FAULTS, run_faults
from tests.support.shipping import T0

SAILED_S = 1200


def test_through_each_kind_of_fault_nothing_is_lost_or_doubled(tmp_path):
    outcome = run_faults(tmp_path, seed=1, fault_count=len(FAULTS))
    assert not outcome.breaches, (tmp_path / "log").read_text()
    assert outcome.faults.keys() == FAULTS.keys()
    assert outcome.overlapping > len(FAULTS) / 2


def rows(start_s, end_s, late_s=0):
    """Of a vessel who makes 0.0001 degrees a second."""
    elapsed_s = np.arange(start_s, end_s)
    values = {"lat_deg": elapsed_s / 10_000, "lon_deg": 0.0 * elapsed_s}
    return Seconds(T0 + elapsed_s + late_s, values, dict.fromkeys(values, np.zeros(len(elapsed_s), np.uint8)))


def minute_of_fuel(start_s):
    return Fuel("main", T0 + start_s, T0 + start_s + 60, "measured", 6, 7, 19, fuel_low_kg=5.9, fuel_high_kg=6.1)


ROWS = rows(0, SAILED_S)
FUEL = [minute_of_fuel(start_s) for start_s in range(0, SAILED_S, 60)]
ALL_MISSING = [replace(fuel, kind="missing", fuel_kg=0, fuel_low_kg=0, fuel_high_kg=None) for fuel in FUEL]


@pytest.mark.parametrize(
    ("check", "ashore"),
    [
        (None, [ROWS, *FUEL]),
        ("lost from a disk", [rows(0, SAILED_S - 1), *FUEL]),
        ("lost from the broker", [rows(1, SAILED_S), *FUEL]),
        ("heard, but not ashore", [rows(0, 100), rows(101, SAILED_S), *FUEL]),
        ("not her own", [rows(0, SAILED_S + 1), *FUEL]),
        ("in the wrong place", [rows(0, SAILED_S, late_s=60), *FUEL]),
        ("interval lost or changed", [ROWS, replace(FUEL[0], fuel_kg=6.01), *FUEL[1:]]),
        ("overlap", [ROWS, *FUEL, minute_of_fuel(59)]),
        ("hole", [ROWS, *FUEL[:5], *FUEL[6:]]),
        ("hole", [ROWS, *FUEL[:5]]),
        ("false date believed", [ROWS, *FUEL, minute_of_fuel(86_400)]),
        ("counted twice", [ROWS, *FUEL, minute_of_fuel(-86_400)]),
        ("outside the range", [ROWS, *(replace(fuel, fuel_high_kg=5.95) for fuel in FUEL)]),
        ("far from the truth", [ROWS, *ALL_MISSING]),
    ],
)
def test_each_check_fails_on_what_it_is_meant_to_find(check, ashore):
    positions = [(elapsed_s / 10_000, 0.0) for elapsed_s in range(SAILED_S)]
    truth = Truth(T0, {"main": [elapsed_s / 10 for elapsed_s in range(SAILED_S + 1)]}, {"main"}, positions)
    made = facts_of([ROWS, *FUEL])
    case = Case(truth, made, [*made, ("heard", T0, T0 + SAILED_S)], {T0}, ashore)
    failed = {name for name, _ in breaches(case)}
    assert check in failed if check else not failed
