"""Sets of sequence numbers, as sorted (first, end) pairs that neither overlap nor touch. An end is excluded."""

from collections.abc import Iterable

Range = tuple[int, int]
Ranges = list[Range]
ENDLESS = 2**62


def union(*sets: Iterable[Range]) -> Ranges:
    """Also puts pairs that are out of order, empty or overlapping into the normal form."""
    merged: Ranges = []
    for first, end in sorted(pair for ranges in sets for pair in ranges if pair[0] < pair[1]):
        if merged and first <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((first, end))
    return merged


def without(ranges: Iterable[Range], *others: Iterable[Range]) -> Ranges:
    return _complement(union(_complement(union(ranges)), *others))


def common(ranges: Iterable[Range], other: Iterable[Range]) -> Ranges:
    return without(ranges, _complement(union(other)))


def shifted(ranges: Iterable[Range], by: int) -> Ranges:
    return [(first + by, end + by) for first, end in ranges]


def size(ranges: Ranges) -> int:
    return sum(end - first for first, end in ranges)


def _complement(ranges: Ranges) -> Ranges:
    edges = [0, *(edge for pair in ranges for edge in pair), ENDLESS]
    return [(first, end) for first, end in zip(edges[::2], edges[1::2], strict=True) if first < end]
