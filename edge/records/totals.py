"""Totals of a period. Trips, jobs and days share each interval and each minute by time, so they always add up."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo

from msgspec import Struct

from edge.records.channels import ACTIVITIES
from edge.records.times import local_day_s
from edge.records.types import Fuel, Minute, Summary


class EngineTotals(Struct):
    """One engine's fuel and time in a period, by kind."""

    measured_kg: float = 0.0
    recovered_kg: float = 0.0
    estimated_kg: float = 0.0
    fuel_l: float = 0.0  # at 15 C
    co2_kg: float = 0.0
    measured_s: float = 0.0
    recovered_s: float = 0.0
    estimated_s: float = 0.0
    missing_s: float = 0.0
    disputed_s: float = 0.0  # measured, but the totalisers and the flow disagree
    suspect_s: float = 0.0  # measured while a meter warned of air or the like
    running_s: float = 0.0

    @property
    def total_kg(self) -> float:
        return self.measured_kg + self.recovered_kg + self.estimated_kg

    @property
    def settled_s(self) -> float:
        return self.measured_s + self.recovered_s + self.estimated_s + self.missing_s


class Totals(Struct):
    """Every number in here is a plain sum, so the totals of two periods add up to those of both."""

    engines: dict[str, EngineTotals] = {}
    distance_nm: float = 0.0
    activity_s: dict[str, float] = {}
    activity_kg: dict[str, float] = {}  # with "unknown", these add up to all the fuel
    # Minutes spent wholly in transit with every meter read: only these say what a mile costs.
    free_s: float = 0.0
    free_nm: float = 0.0
    free_kg: float = 0.0

    def engine(self, name: str) -> EngineTotals:
        return self.engines.get(name) or self.engines.setdefault(name, EngineTotals())

    def add_fuel(self, fuel: Fuel, share: float = 1.0) -> None:
        engine, seconds = self.engine(fuel.engine), share * (fuel.end_s - fuel.start_s)
        for key, amount in ((f"{fuel.kind}_s", seconds), (f"{fuel.kind}_kg", share * fuel.fuel_kg)):
            if key != "missing_kg":
                setattr(engine, key, getattr(engine, key) + amount)
        if fuel.fuel_kg:
            _add(self.activity_kg, {fuel.activity if fuel.activity in ACTIVITIES else "unknown": fuel.fuel_kg}, share)
        engine.fuel_l += share * fuel.fuel_l
        engine.co2_kg += share * fuel.co2_kg
        engine.disputed_s += seconds * ("disputed" in fuel.notes)
        engine.suspect_s += seconds * ("suspect" in fuel.notes)

    def add_minute(self, minute: Minute, share: float = 1.0) -> None:
        self.distance_nm += share * minute.distance_nm
        _add(self.activity_s, minute.activity_s, share)
        for name, seconds in minute.running_s.items():
            self.engine(name).running_s += share * seconds
        if minute.activity_s.get("transit") == 60 and {"fuel_kg_h", "sog_kn"} <= minute.means.keys():
            self.free_s += share * 60
            self.free_nm += share * minute.means["sog_kn"] / 60
            self.free_kg += share * minute.means["fuel_kg_h"] / 60

    def add(self, other: "Totals") -> None:
        _add_numbers(self, other)
        _add(self.activity_s, other.activity_s)
        _add(self.activity_kg, other.activity_kg)
        for name, engine in other.engines.items():
            _add_numbers(self.engine(name), engine)

    def sum(self, name: str) -> float:
        """One figure of EngineTotals, over all engines."""
        return float(sum(getattr(engine, name) for engine in self.engines.values()))

    @property
    def fuel_kg_per_nm(self) -> float | None:
        """When running free, generators included."""
        return self.free_kg / self.free_nm if self.free_nm > 0.1 else None

    def efficiency_index(self, displacement_t: float | None) -> float | None:
        """Displacement in t to the 2/3, times speed in kn cubed, over burn in kg/h, when running free."""
        if not (displacement_t and self.fuel_kg_per_nm and self.free_kg > 0):
            return None
        hours = self.free_s / 3600
        return float(displacement_t ** (2 / 3) * (self.free_nm / hours) ** 3 / (self.free_kg / hours))


def _add(sums: dict[str, float], amounts: Mapping[str, float], share: float = 1.0) -> None:
    for name, amount in amounts.items():
        sums[name] = sums.get(name, 0.0) + share * amount


def _add_numbers(sums: Struct, other: Struct) -> None:
    for name in sums.__struct_fields__:
        if isinstance(amount := getattr(other, name), int | float):
            setattr(sums, name, getattr(sums, name) + amount)


def share_out(records: Iterable[Summary], spans_s: Sequence[tuple[int, int]]) -> list[Totals]:
    """The totals of each span. The spans are in rising time and do not overlap."""
    totals, ends_s = [Totals() for _ in spans_s], [end_s for _, end_s in spans_s]
    for record in records:
        if isinstance(record, Fuel | Minute):
            start_s, end_s = span_of(record)
            for at in range(bisect_right(ends_s, start_s), len(spans_s)):
                if spans_s[at][0] >= end_s:
                    break
                if isinstance(record, Fuel):
                    totals[at].add_fuel(record, record.share(*spans_s[at]))
                else:
                    totals[at].add_minute(record, (min(end_s, ends_s[at]) - max(start_s, spans_s[at][0])) / 60)
    return totals


def span_of(record: Fuel | Minute) -> tuple[int, int]:
    return (record.start_s, record.end_s) if isinstance(record, Fuel) else (record.time_s, record.time_s + 60)


def local_days(start_s: int, end_s: int, zone: tzinfo) -> list[tuple[int, int]]:
    """The local days that a period touches."""
    days = []
    while start_s < end_s:
        days.append(local_day_s(start_s, zone))
        start_s = days[-1][1]
    return days
