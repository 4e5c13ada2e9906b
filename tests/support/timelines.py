"""An engine whose true burn is known to the second, and the intervals that gateways would make of it."""

import random
from itertools import accumulate, pairwise

from msgspec.structs import replace

from edge.records.totals import share_out
from edge.records.types import EngineSetup, Fuel, MeterSetup
from edge.shore.timeline.names import engines_id_of
from tests.support.shipping import T0, make_vessel

CEILING_KG_H = 720.0
PAIR = [MeterSetup("in", False, "kg"), MeterSetup("out", True, "kg")]


def vessel_record(time_s=T0, engine="port", meters=PAIR):
    setups = [EngineSetup(engine, meters, CEILING_KG_H)]
    return replace(make_vessel(time_s), engines={engine: "propulsion"}, setups=setups)


class Config:
    """A gateway's engines, each with the start of its meters' names. One whose name starts with "gen" is auxiliary."""

    def __init__(self, **meters):
        self._meters = meters

    def record(self, time_s, with_setups=True):
        roles = {name: "auxiliary" if name.startswith("gen") else "propulsion" for name in self._meters}
        setups = [
            EngineSetup(name, [replace(meter, name=start + meter.name) for meter in PAIR], CEILING_KG_H)
            for name, start in self._meters.items()
        ]
        return replace(make_vessel(T0 + time_s), engines=roles, setups=setups if with_setups else [])

    def booked(self, make):
        """`make` gives the intervals of a TrueEngine. There is one for each set of meters."""
        return [
            replace(
                fuel,
                engine=name,
                engines_id=engines_id_of(self._meters),
                totalisers_kg={start + meter: kg for meter, kg in fuel.totalisers_kg.items()},
            )
            for name, start in self._meters.items()
            for fuel in make(TrueEngine(opening_kg=1000.0 * ord(start)))
        ]

    def minutes(self, start_s, end_s, ahead_s=0):
        return self.booked(lambda engine: engine.minutes(start_s, end_s, ahead_s))

    def gap(self, start_s, end_s):
        return self.booked(lambda engine: [engine.gap(start_s, end_s)])


class TrueEngine:
    """Times are seconds from T0. A pair of meters, whose supply is four times the burn."""

    def __init__(self, seed=0, length_s=7200, opening_kg=50_000.0):
        self._random, self._opening_kg = random.Random(seed), opening_kg
        rates = [self._random.choice([0.0, 0.004, 0.03, 0.15] if seed else [0.1]) for _ in range(length_s // 100 + 1)]
        self._burnt_kg = [0.0, *accumulate(rates[second // 100] for second in range(length_s))]

    def burnt_kg(self, start_s, end_s):
        return self._burnt_kg[end_s] - self._burnt_kg[start_s]

    def interval(self, start_s, end_s, kind="measured", ahead_s=0, with_totalisers=True):
        kg, so_far_kg = round(self.burnt_kg(start_s, end_s), 4), self._burnt_kg[end_s]
        # The return meter comes first, as it may in a compact message.
        totalisers = {
            "out": round(self._opening_kg + 3 * so_far_kg, 3),
            "in": round(self._opening_kg + 4 * so_far_kg, 3),
        }
        fuel = Fuel("port", T0 + start_s + ahead_s, T0 + end_s + ahead_s, kind, kg, kg / 0.85, kg * 3.206)
        fuel = replace(fuel, fuel_low_kg=0.98 * kg, fuel_high_kg=1.02 * kg + 0.001, metered_kg=kg)
        cause = "The gateway was off." if kind == "recovered" else ""
        return replace(fuel, totalisers_kg=totalisers if with_totalisers else {}, cause=cause)

    def gap(self, start_s, end_s):
        return self.interval(start_s, end_s, "recovered")

    def minutes(self, start_s, end_s, ahead_s=0):
        """Some are cut in two, and then only the second part has the totalisers. `ahead_s` is the clock's error."""
        edges_s = [start_s, *(s for s in range(start_s + 1, end_s) if (s + ahead_s) % 60 == 0), end_s]
        intervals = []
        for first_s, last_s in pairwise(edges_s):
            if last_s - first_s > 1 and self._random.random() < 0.15:
                cut_s = self._random.randrange(first_s + 1, last_s)
                intervals.append(self.interval(first_s, cut_s, ahead_s=ahead_s, with_totalisers=False))
                first_s = cut_s
            intervals.append(self.interval(first_s, last_s, ahead_s=ahead_s))
        return intervals


def of_format_1(intervals):
    return [replace(fuel, fuel_low_kg=None, fuel_high_kg=None, metered_kg=None, cause="") for fuel in intervals]


def timeline(store, vessel="tug-01"):
    """Checks that it has no overlap and no hole."""
    intervals = list(store.records(vessel, types=[Fuel]))
    assert [
        (one.end_s - T0, next_one.start_s - T0)
        for one, next_one in pairwise(intervals)
        if one.end_s != next_one.start_s
    ] == []
    return intervals


def total_kg(intervals):
    return sum(fuel.fuel_kg for fuel in intervals)


def holds(intervals, start_s, end_s, true_kg):
    """Whether the range of a period holds the truth."""
    (totals,) = share_out(intervals, [(T0 + start_s, T0 + end_s)])
    low_kg, high_kg = totals.fuel_range(list(totals.engines))
    return low_kg - 0.002 <= true_kg and (high_kg is None or true_kg <= high_kg + 0.002)
