"""The range of a total holds the truth however the period cuts the intervals, and is no wider than it must be."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack

from edge.history.coverage import added
from edge.records.doubt import cause_of, is_in_doubt
from edge.records.totals import Totals, share_out
from edge.records.types import Fuel
from tests.support.voyage import fuel_record

MINUTE, GAP = fuel_record("port", 0, 60, 3.0), fuel_record("port", 60, 600, 100.0, "recovered")
MISSING = fuel_record("port", 600, 900, 0.0, "missing", fuel_high_kg=50.0)


def range_of(records, *spans_s):
    return added(share_out(records, spans_s)).fuel_range(["port"])


@pytest.mark.parametrize(
    ("spans_s", "expected"),
    [
        ([(0, 600)], (101.97, 104.03)),
        ([(0, 61)], (2.97, 104.03)),
        ([(100, 101)], (0, 101)),
        ([(100, 200), (300, 400)], (0, 101)),
        ([(60, 100), (100, 300), (300, 600)], (99, 101)),
        ([(600, 900)], (0, 50)),
    ],
)
def test_a_cut_interval_counts_from_none_to_all_and_only_once(spans_s, expected):
    assert range_of([MINUTE, GAP, MISSING], *spans_s) == expected


@given(st.sets(st.integers(1, 899), max_size=8))
def test_the_stored_parts_of_a_period_add_up_to_its_own_range(cuts_s):
    parts = share_out([MINUTE, GAP, MISSING], list(pairwise([0, *sorted(cuts_s), 900])))
    whole = added(msgpack.decode(msgpack.encode(part), type=Totals) for part in parts)
    assert whole.fuel_range(["port"]) == (101.97, 154.03)


def test_adding_leaves_the_parts_as_they_were():
    parts = share_out([GAP], [(60, 100), (100, 600)])
    added(parts)
    assert [part.fuel_range(["port"]) for part in parts] == [(0, 101)] * 2


@pytest.mark.parametrize("end_s", [601, 900])
def test_one_interval_with_no_bound_or_no_range_decides_for_the_total(end_s):
    unbounded = fuel_record("port", 600, 900, 0.0, "missing", fuel_high_kg=None)
    assert range_of([GAP, unbounded], (60, end_s)) == (99, None)
    assert range_of([GAP, Fuel("port", 600, 900, "measured", 1, 1, 3)], (60, end_s)) == (None, None)


@pytest.mark.parametrize(
    ("kind", "notes", "cause", "is_doubtful", "has_cause"),
    [
        ("measured", ("integrated",), "", False, False),
        ("reported", (), "", False, False),
        ("measured", (), "Why.", True, True),
        ("reported", (), "Why.", True, True),
        ("recovered", (), "Why.", False, True),
        ("recovered", ("clock",), "Why.", True, True),
        ("measured", ("suspect",), "", True, True),
        ("recovered", (), "", False, True),
        ("estimated", (), "", True, True),
        ("missing", (), "", True, True),
    ],
)
def test_what_is_in_doubt_has_a_cause_even_in_format_1(kind, notes, cause, is_doubtful, has_cause):
    fuel = fuel_record("port", 0, 60, 0.0, kind, notes=notes, cause=cause)
    assert (is_in_doubt(fuel), bool(cause_of(fuel))) == (is_doubtful, has_cause)
