"""The meters' own counters at the two ends of a period, as the fuel intervals carry them."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from edge.records.types import Fuel


class Totaliser(Struct, array_like=True):
    """A meter's totaliser, as last read in the interval that ended at `time_s`."""

    meter: str
    engine: str
    time_s: int
    total_kg: float


def totalisers_of(intervals: Iterable[Fuel]) -> Iterator[Totaliser]:
    for fuel in intervals:
        for meter, total_kg in fuel.totalisers_kg.items():
            yield Totaliser(meter, fuel.engine, fuel.end_s, total_kg)


def first_and_last(readings: Iterable[Totaliser]) -> list[tuple[Totaliser, Totaliser]]:
    """For each meter, in order of their names."""
    ends: dict[str, tuple[Totaliser, Totaliser]] = {}
    for reading in readings:
        first, last = ends.get(reading.meter, (reading, reading))
        ends[reading.meter] = (
            reading if reading.time_s < first.time_s else first,
            reading if reading.time_s >= last.time_s else last,
        )
    return [ends[meter] for meter in sorted(ends)]
