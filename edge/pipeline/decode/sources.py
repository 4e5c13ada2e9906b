"""NMEA lines to readings: one source leads each channel, and another takes over when it fails."""

from math import inf, nan

from msgspec import Struct

from drivers.nmea0183.decode import CUT, GOOD, NOT_NMEA, OTHER, Habit, Sentence, decode_line
from edge.config.load import Config
from edge.pipeline.align.stage import Collected
from edge.records.channels import Quality, channel

OUT_OF_RANGE = "value out of range"
# A multiplexer that echoes a line does so at once.
_ECHO_MS = 20
_MAX_HABITS = 500


class Lead(Struct):
    """A channel, and the source that it follows."""

    slot: int
    low: float
    high: float
    is_angle: bool
    max_age_ms: int
    small_change: float
    port: str = ""
    source: str = ""
    rank: int = 0
    address: str = ""
    value: float = nan
    valid_ms: float = -inf
    rivals_ms: dict[str, int] = {}  # when each better-ranked source was last heard


class SensorState(Struct):
    leads: dict[str, Lead] = {}
    habits: dict[str, dict[str, Habit]] = {}  # by port and address


class Sensors:
    def __init__(self, config: Config) -> None:
        self._shaft_names = {shaft.source: name for name, shaft in config.shafts.items()}
        self._wind_offsets_deg = {name: port.wind_offset_deg for name, port in config.ports.items()}
        # Another logger's recording does not use our port names.
        offsets_deg = set(self._wind_offsets_deg.values()) - {0}
        self._other_offset_deg = offsets_deg.pop() if len(offsets_deg) == 1 else 0.0

    def take(
        self, state: SensorState, out: Collected, counts: dict[str, int], time_ms: int, port: str, line: str
    ) -> bool:
        """Decode one line. Returns whether it held a sentence, used or not."""
        is_heard = False
        for sentence in decode_line(line):
            outcome = sentence.outcome
            if outcome is GOOD:
                is_heard = True
                try:
                    habit = state.habits[port][sentence.address]
                except KeyError:
                    habit = _new_habit(state, port, sentence.address)
                if not habit.accepts(sentence):
                    outcome = CUT
                elif not self._take_readings(state.leads, out, time_ms, port, sentence):
                    outcome = OUT_OF_RANGE
            elif outcome is not NOT_NMEA:
                is_heard = is_heard or outcome is OTHER
            counts[outcome] = counts.get(outcome, 0) + 1
        return is_heard

    def _take_readings(self, leads: dict[str, Lead], out: Collected, time_ms: int, port: str, said: Sentence) -> bool:
        second, in_range = time_ms // 1000, True
        for name, value in said.readings:
            lead = leads.get(name)
            if lead is None and (value != value or (lead := self._new_lead(leads, out, name)) is None):
                continue
            if not lead.low <= value <= lead.high:
                in_range, value = in_range and value != value, nan
            elif lead.is_angle:
                if name == "wind_rel_angle_deg":
                    value += self._wind_offsets_deg.get(port, self._other_offset_deg)
                value = (value - lead.low) % 360 + lead.low
            if lead.source != said.source or lead.port != port:
                if value != value or not _takes_over(lead, time_ms, port, said):
                    continue
                out.retract(second, lead.slot)
            elif lead.valid_ms >= second * 1000 and lead.address == said.address:
                # A stamp on the whole second comes from a coarse clock, and says nothing of echoes.
                if value == lead.value and time_ms - lead.valid_ms <= _ECHO_MS and time_ms % 1000:
                    out.flags += (second, lead.slot, Quality.DUPLICATE.value)
                    continue
                if abs(value - lead.value) > lead.small_change and _contradicts(lead, value):
                    out.flags += (second, lead.slot, Quality.CONFLICT.value)
            lead.address, lead.value, lead.valid_ms = said.address, value, time_ms if value == value else -inf
            out.readings += (second, lead.slot, value)
        return in_range

    def _new_lead(self, leads: dict[str, Lead], out: Collected, name: str) -> Lead | None:
        source, _, quantity = name.partition("_")
        column = name
        if source[0] in "SE":
            unmapped = f"{'shaft' if source[0] == 'S' else 'engine'}{source[1:]}"
            if source not in self._shaft_names and unmapped in self._shaft_names.values():
                return None  # the config gave this name to another source
            column = f"{self._shaft_names.get(source, unmapped)}_{quantity}"
        entry = channel(column)
        small_change = 50 * 10.0**-entry.decimals
        leads[name] = Lead(
            out.slot(column), entry.low, entry.high, entry.kind == "angle", entry.max_age_s * 1000, small_change
        )
        return leads[name]


def _new_habit(state: SensorState, port: str, address: str) -> Habit:
    habits = state.habits.setdefault(port, {})
    if len(habits) >= _MAX_HABITS:  # junk can invent talkers without end
        habits.clear()
    return habits.setdefault(address, Habit())


def _takes_over(lead: Lead, time_ms: int, port: str, said: Sentence) -> bool:
    if time_ms - lead.valid_ms <= lead.max_age_ms:
        if said.rank >= lead.rank:
            return False
        # A better source that speaks too seldom to stay fresh would only alternate with this one.
        rival = f"{port} {said.source}"
        last_ms, lead.rivals_ms[rival] = lead.rivals_ms.get(rival, time_ms), time_ms
        if time_ms - last_ms > lead.max_age_ms:
            return False
    lead.port, lead.source, lead.rank = port, said.source, said.rank
    return True


def _contradicts(lead: Lead, value: float) -> bool:
    """Whether two readings of one second are further apart than the real thing can move."""
    if lead.is_angle:
        return abs((value - lead.value + 180) % 360 - 180) > 60
    return abs(value - lead.value) > 0.3 * max(abs(value), abs(lead.value))
