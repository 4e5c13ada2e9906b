"""One engine's messages: which of them to believe, when several devices or several counters speak for it."""

from math import inf, isnan, nan

from msgspec import Struct

from drivers.can.messages import FUEL_COUNTERS, Readings
from edge.pipeline.align.stage import Collected
from edge.pipeline.decode.pace import Pace, hold_s

DAY_MS = 86_400_000
# Values of the working column `<engine>/heard`, which is unknown while its controller is silent.
HEARD, PORT_LOST = 1.0, 0.0
RATE, TOTAL = "reported_l_h", "reported_total_l"
_HANDOVER_MS = 2_000  # a source that is silent for this long has gone, or has changed its address
_TOGETHER_MS = 10_000  # sources that take turns within this time are both on the bus
_MAX_SOURCES = 8
_MAX_DISAGREEMENT = 20
_CHOICE_MS = 5_000  # to hear all the counters that an engine sends unasked
_ABANDON_MS = 3_600_000
_MAX_BURN_L_H = 20_000
# The most that each counter can gain in an hour, and the largest step in which devices count.
_COUNTER_LIMITS = {"hours_h": (1.1, 1.0)} | dict.fromkeys(FUEL_COUNTERS, (_MAX_BURN_L_H, 1.0))


def note_slow_rate(out: Collected, engine: str, second: int, sweep_ms: int) -> None:
    """Tell the account that this reading of an engine's fuel rate has to stand for a whole sweep."""
    slot = out.slot(f"{engine}/rate_sweep_s")
    out.readings += (second, slot, sweep_ms / 1000)
    out.holds += (second, slot, hold_s(sweep_ms))


class Counter(Struct):
    """A counter's last reading. Controllers send false ones as they start, so each must fit the one before it."""

    value: float = nan
    time_ms: float = -inf
    interval_ms: float = inf  # between the last two

    def confirms(self, time_ms: int, value: float, most_per_h: float, step: float) -> bool:
        interval_ms = time_ms - self.time_ms
        # After an unusual silence almost any value would fit.
        is_regular = interval_ms <= max(_TOGETHER_MS, 10 * self.interval_ms)
        fits = 0 <= value - self.value <= step + most_per_h * interval_ms / 3_600_000
        self.value, self.time_ms, self.interval_ms = value, time_ms, interval_ms
        return fits and is_regular


class Lead(Struct):
    """The source that one quantity is taken from, and the others that have given it."""

    source: str
    value: float
    valid_ms: int
    last_source: str  # of the last valid reading, followed or not
    heard_ms: dict[str, int] = {}  # by source, once there is more than one
    disagreement: int = 0  # above 0 while the others mostly give another value


class Ecu(Struct):
    """What has been heard of one engine. Each quantity comes from one source, so two are never added or averaged.

    A source that replaces another is the same device at a new address. Two that take turns are a conflict.
    """

    place: str  # where it was first heard, in words
    heard_ms: int = 0
    sources: list[str] = []
    leads: dict[str, Lead] = {}  # by quantity
    counters: dict[str, Counter] = {}
    conflict_ms: float = -inf
    rivals: list[str] = []  # the sources of the last conflict, the one that led first
    waiting_ms: int | None = None  # since when fuel counters are heard, but none that was chosen
    paces: dict[str, Pace] = {}  # by quantity

    def believed(self, time_ms: int, source: str, readings: Readings) -> list[tuple[str, float]]:
        """Those of the readings that count. NaN ends a value that would else be held."""
        if time_ms - self.heard_ms > _TOGETHER_MS and self.waiting_ms is not None:
            self.waiting_ms += time_ms - self.heard_ms - _TOGETHER_MS  # time with the ignition off does not count
        self.heard_ms = time_ms
        kept = []
        for quantity, value in readings:
            lead = self.leads.get(quantity)
            if isnan(value):
                if lead and lead.source == source:
                    kept.append((quantity, value))
                continue
            if lead is None:
                lead = self.leads[quantity] = Lead(source, value, time_ms, source)
            elif (lead.heard_ms or lead.source != source) and not self._contest(lead, time_ms, source, value):
                continue
            lead.value, lead.valid_ms = value, time_ms
            if (limits := _COUNTER_LIMITS.get(quantity)) is not None:
                counter = self.counters.get(quantity) or self.counters.setdefault(quantity, Counter())
                if not counter.confirms(time_ms, value, *limits):
                    continue
            kept.append((quantity, value))
        return kept

    def is_in_conflict(self, time_ms: int, source: str) -> bool:
        """A rival that gave other values is another engine, and stays in doubt when the first is switched off."""
        since_ms = time_ms - self.conflict_ms
        return since_ms <= _TOGETHER_MS or (
            since_ms <= DAY_MS
            and source in self.rivals[1:]
            and any(lead.disagreement > 0 for lead in self.leads.values())
        )

    def sweep_ms(self, time_ms: int, quantity: str) -> int:
        """Note a reading, and give the usual time between two. It is 0 if they come every second, as they should."""
        pace = self.paces.get(quantity) or self.paces.setdefault(quantity, Pace())
        pace.note_each_second(time_ms, may_pause=False)
        return pace.rate_sweep_ms

    def add_source(self, source: str) -> None:
        self.sources = [*self.sources[1 - _MAX_SOURCES :], source]

    def fuel_counter(self, time_ms: int, chosen: str, heard: str) -> str:
        """The one counter that gives the total, now that `heard` has a good reading. Empty while that is open.

        A change of counter would look like fuel, so the choice stands until its counter has been absent for an hour.
        """
        if heard == chosen:
            self.waiting_ms = None
            return chosen
        if self.waiting_ms is None:
            self.waiting_ms = time_ms
        wait_ms = _ABANDON_MS if chosen else 0 if heard == FUEL_COUNTERS[0] else _CHOICE_MS
        if time_ms - self.waiting_ms < wait_ms:
            return chosen
        since_ms, self.waiting_ms = self.waiting_ms, None
        present = (name for name in FUEL_COUNTERS if name in self.counters)
        return next(name for name in present if name == heard or self.counters[name].time_ms >= since_ms - _CHOICE_MS)

    def _contest(self, lead: Lead, time_ms: int, source: str, value: float) -> bool:
        """Note a valid reading of a quantity that has had several sources. Returns whether this source leads."""
        heard_ms = lead.heard_ms
        heard_ms[lead.source] = lead.valid_ms
        if source != lead.last_source and time_ms - heard_ms.get(source, -inf) <= _TOGETHER_MS:
            first = self.rivals[0] if self.rivals and time_ms - self.conflict_ms <= DAY_MS else lead.source
            self.rivals = list(dict.fromkeys([first, source, lead.last_source, *self.rivals[1:]]))[:_MAX_SOURCES]
            self.conflict_ms = time_ms
            if source != lead.source:
                differs = abs(value - lead.value) > 0.1 * max(value, lead.value)
                lead.disagreement += 1 if differs else -1
                lead.disagreement = max(-_MAX_DISAGREEMENT, min(lead.disagreement, _MAX_DISAGREEMENT))
        heard_ms[source], lead.last_source = time_ms, source
        if len(heard_ms) > _MAX_SOURCES:
            del heard_ms[min(heard_ms, key=heard_ms.__getitem__)]
        if time_ms - lead.valid_ms > _HANDOVER_MS:
            lead.source = source
        return lead.source == source
