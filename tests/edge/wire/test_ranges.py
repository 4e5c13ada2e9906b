from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from edge.wire.ranges import common, size, union, without

PAIRS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


def numbers(ranges):
    return {number for pair in ranges for number in range(*pair)}


@given(PAIRS, PAIRS)
def test_ranges_behave_as_sets(a, b):
    for result, expected in (
        (union(a, b), numbers(a) | numbers(b)),
        (without(a, b), numbers(a) - numbers(b)),
        (common(a, b), numbers(a) & numbers(b)),
    ):
        assert (numbers(result), size(result)) == (expected, len(expected))
        assert all(before[1] < after[0] for before, after in pairwise(result))
