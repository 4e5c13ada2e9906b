"""Litres today and on this trip, for the bridge."""

from collections.abc import Iterable
from copy import copy
from math import inf
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from edge.config.load import Config
from edge.pipeline.stage import Stage
from edge.pipeline.voyage.trips import TripState
from edge.records.times import local_day_s
from edge.records.types import Fuel


class Count(Struct):
    """The settled litres of one day or trip, by engine and kind. It starts again when `add` gets another start."""

    start_s: int | None = None
    litres: dict[str, dict[str, float]] = {}
    missing_s: float = 0.0
    end_s: float = inf

    def add(self, start_s: int, end_s: float, records: Iterable[Fuel]) -> None:
        if start_s != self.start_s:
            self.start_s, self.litres, self.missing_s = start_s, {}, 0.0
        self.end_s = end_s
        for fuel in records:
            share = fuel.share(start_s, end_s)
            if fuel.kind == "missing":
                self.missing_s += share * (fuel.end_s - fuel.start_s)
            elif share:
                parts = self.litres.setdefault(fuel.engine, {})
                parts[fuel.kind] = parts.get(fuel.kind, 0.0) + share * fuel.fuel_l


class TallyState(Struct):
    """The two counts that the bridge shows."""

    today: Count = field(default_factory=Count)
    trip: Count = field(default_factory=Count)
    is_lost: bool = False  # what was counted until now is gone


class Tally(Stage):
    """Adds up settled fuel for the local day and for the latest trip. No record or total ashore comes from here."""

    state: TallyState

    def __init__(self, config: Config) -> None:
        self._zone = ZoneInfo(config.vessel.timezone)
        self._engine_count = len(config.consumers)
        self.state = TallyState()

    def add(self, records: list[Fuel], now_s: int, trips: TripState) -> None:
        self.state.today.add(*local_day_s(now_s, self._zone), records)
        if trips.trip:
            self.state.trip.add(trips.trip.start_s, trips.trip.end_s, records)
        elif trips.last_span_s and trips.last_span_s[0] == self.state.trip.start_s:
            self.state.trip.add(*trips.last_span_s, records)
        if self.state.is_lost:
            self.state.is_lost = False
            for count in (self.state.today, self.state.trip):
                count.missing_s += self._engine_count * (now_s - (count.start_s or now_s))

    def including(self, unsettled: list[Fuel]) -> TallyState:
        """A copy of the counts with the latest minutes in them, so that the bridge need not wait for them."""
        shown = TallyState(copy(self.state.today), copy(self.state.trip))
        for count in (shown.today, shown.trip):
            count.litres = {engine: dict(parts) for engine, parts in count.litres.items()}
            if count.start_s is not None:
                count.add(count.start_s, count.end_s, unsettled)
        return shown

    def note_lost_state(self) -> None:
        self.state.is_lost = True
