"""The stretches of a period whose fuel is in doubt."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from edge.history.period import Span
from edge.history.sources import Source
from edge.records.doubt import cause_of, is_in_doubt
from edge.records.totals import Totals
from edge.records.types import Fuel


@dataclass
class Stretch:
    """Adjacent doubtful intervals of one engine that have one cause."""

    engine: str
    cause: str
    start_s: int
    end_s: int
    totals: Totals = field(default_factory=Totals)
    metered_kg: float | None = 0.0  # None unless the meters gave a figure for all of it

    def extend(self, fuel: Fuel, end_s: int) -> None:
        share = fuel.share(self.end_s, end_s)
        self.totals.add_fuel(fuel, share)
        if self.metered_kg is not None:
            self.metered_kg = None if fuel.metered_kg is None else self.metered_kg + share * fuel.metered_kg
        self.end_s = end_s


def doubtful_stretches(source: Source, spans: Iterable[Span], cuts_s: Sequence[int] = ()) -> list[Stretch]:
    """Those in the spans, by their start. None runs across one of `cuts_s`. Both are in rising time."""
    stretches: list[Stretch] = []
    latest: dict[tuple[str, str, int], Stretch] = {}  # by engine, cause, and the number of cuts before it
    for span in spans:
        for fuel in source.intervals(*span):
            if not is_in_doubt(fuel):
                continue
            start_s, last_s, cause = max(fuel.start_s, span[0]), min(fuel.end_s, span[1]), cause_of(fuel)
            while start_s < last_s:
                passed = bisect_right(cuts_s, start_s)
                key, end_s = (fuel.engine, cause, passed), min([last_s, *cuts_s[passed : passed + 1]])
                if key not in latest or latest[key].end_s != start_s:
                    latest[key] = Stretch(fuel.engine, cause, start_s, start_s)
                    stretches.append(latest[key])
                latest[key].extend(fuel, end_s)
                start_s = end_s
    return sorted(stretches, key=lambda stretch: (stretch.start_s, stretch.engine))
