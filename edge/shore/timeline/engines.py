"""What a vessel's own records say of each of her engines, under whichever names it has had."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

from edge.records.types import EngineSetup, Vessel

# For an engine with no rating. They only decide whether a figure is plausible, and never bound a range.
_MOST_MAIN_KG_H, _MOST_AUXILIARY_KG_H = 1000.0, 200.0
# A gateway says what it is working with in its first minutes.
ANNOUNCED_WITHIN_S = 120


class Engine(NamedTuple):
    """One engine throughout some stretch of time. The defaults are for one that no Vessel record describes."""

    signs: dict[str, int] = {}
    ceiling_kg_h: float = inf
    plausible_kg_h: float = _MOST_MAIN_KG_H
    is_fitted: bool = True  # it was in the config all the time
    has_same_counters: bool = True
    density_15c_kg_m3: float = 850.0
    co2_kg_per_kg: float = 3.206


class Engines:
    """From all of one vessel's Vessel records, in rising time."""

    def __init__(self, vessels: Sequence[Vessel]) -> None:
        self._vessels, self._times_s = vessels, [vessel.time_s for vessel in vessels]
        self._names: dict[str, frozenset[str]] = {}
        rosters = {frozenset(vessel.engines) for vessel in vessels}
        for before, after in pairwise(vessel.engines for vessel in vessels):
            gone, new = [name for name in before if name not in after], [name for name in after if name not in before]
            if [before[name] for name in gone] == [after[name] for name in new]:
                for old_name, new_name in zip(gone, new, strict=True):
                    names = self.names_of(old_name) | self.names_of(new_name)
                    if all(len(names & roster) < 2 for roster in rosters):
                        self._names |= dict.fromkeys(names, names)

    def names_of(self, engine: str) -> frozenset[str]:
        """A name that goes just as another of the same role comes is the same engine's."""
        return self._names.get(engine) or frozenset([engine])

    def renamed(self) -> list[str]:
        return list(self._names)

    def during(self, engine: str, start_s: int, end_s: int) -> Engine:
        first, last = bisect_right(self._times_s, start_s), bisect_right(self._times_s, end_s + ANNOUNCED_WITHIN_S)
        vessels, names = self._vessels[max(first - 1, 0) : last], self.names_of(engine)
        if not vessels:
            return Engine()
        setups = [next((one for one in v.setups if one.engine in names), EngineSetup(engine)) for v in vessels]
        ceiling_kg_h = max(abs(one.ceiling_kg_h or inf) for one in setups)
        is_auxiliary = any(vessels[-1].engines.get(name) == "auxiliary" for name in names)
        unrated_kg_h = _MOST_AUXILIARY_KG_H if is_auxiliary else _MOST_MAIN_KG_H
        return Engine(
            {meter.name: -1 if meter.is_return else 1 for one in setups for meter in one.meters},
            ceiling_kg_h,
            unrated_kg_h if ceiling_kg_h == inf else ceiling_kg_h,
            not any(names.isdisjoint(vessel.engines) for vessel in vessels if vessel.time_s < end_s),
            len({frozenset(one.meters) for one in setups if one.meters}) < 2,
            max(vessels[-1].density_15c_kg_m3, 1.0),
            vessels[-1].co2_kg_per_kg,
        )
