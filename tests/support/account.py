"""One engine's fuel records, added up, with what must hold of any of them."""

from collections import Counter
from itertools import pairwise
from math import inf

from edge.records.types import Fuel
from tests.support.frames import NOON_S, of_type, run_pipeline

EVERY = {"feed", "spill", "gen"}
STOPPED = {"rpm": 0, "sog_kn": 0, "burn_kg_h": 0, "spill_kg_h": 0}


class Account:
    def __init__(self, records, *names):
        self.intervals = [fuel for fuel in of_type(records, Fuel) if fuel.engine in names]
        assert all(earlier.end_s == later.start_s for earlier, later in pairwise(self.intervals))
        self.kg, self.seconds = Counter(), Counter()
        for fuel in self.intervals:
            assert fuel.start_s < fuel.end_s and 0 <= fuel.fuel_low_kg <= fuel.fuel_kg <= high_kg(fuel)
            assert fuel.cause or fuel.kind in ("measured", "reported")
            self.kg[fuel.kind] += fuel.fuel_kg
            self.seconds[fuel.kind] += fuel.end_s - fuel.start_s
        self.total_kg = sum(self.kg.values())
        self.low_kg, self.high_kg = sum(f.fuel_low_kg for f in self.intervals), sum(map(high_kg, self.intervals))
        self.notes = {note for fuel in self.intervals for note in fuel.notes}
        self.causes = " ".join({fuel.cause for fuel in self.intervals}).strip()

    def assert_each_holds(self, burnt_kg):
        """Every interval's range holds the truth of its own seconds."""
        for fuel in self.intervals:
            true_kg = sum(burnt_kg[fuel.start_s - NOON_S : fuel.end_s - NOON_S])
            assert fuel.fuel_low_kg - 0.005 <= true_kg <= high_kg(fuel) + 0.005, (true_kg, fuel)


def high_kg(fuel):
    return inf if fuel.fuel_high_kg is None else fuel.fuel_high_kg


def accounts(config, plant):
    records = run_pipeline(config, plant.events)
    return Account(records, "main"), Account(records, "gen")
