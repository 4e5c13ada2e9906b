"""How often a register is read, which another master decides on a bus that we only listen to."""

from math import ceil, isnan, nan

from msgspec import Struct, field

# Anything faster is read in every second, more or less. Anything slower is an outage.
_SLOW_MS, _SLOWEST_MS = 1500, 45_000
_INTERVALS_KEPT = 6
_HELD_SWEEPS = 2.5  # so that one lost reading leaves no hole
_SHORTEST_HOLD_S = 5
_TOGETHER_MS = 1000


class Pace(Struct):
    """`sweep_ms` is the usual time between one register's reads, or 0 if it is read every second."""

    read_ms: int | None = None
    intervals_ms: list[int] = []
    sweep_ms: int = 0

    def note(self, time_ms: int) -> None:
        last_ms, self.read_ms = self.read_ms, time_ms
        if last_ms is None or time_ms - last_ms > _SLOWEST_MS:
            return
        intervals_ms = self.intervals_ms
        intervals_ms.append(time_ms - last_ms)
        del intervals_ms[:-_INTERVALS_KEPT]
        if self.sweep_ms or time_ms - last_ms > _SLOW_MS:
            # The longest may be a lost reply, and the shortest may be two reads in one sweep.
            usual_ms = sorted(intervals_ms)[-2:][0]
            self.sweep_ms = usual_ms if usual_ms > _SLOW_MS else 0


class MeterPace(Struct):
    """How often one meter's flow and its totaliser are read."""

    flow: Pace = field(default_factory=Pace)
    total: Pace = field(default_factory=Pace)
    total_kg: float = nan  # as last read
    counting_kg_h: float = nan  # between its last two readings

    def note_total(self, total_kg: float, time_ms: int) -> None:
        if self.total.read_ms is not None and time_ms > self.total.read_ms:
            self.counting_kg_h = (total_kg - self.total_kg) * 3.6e6 / (time_ms - self.total.read_ms)
        self.total.note(time_ms)
        self.total_kg = total_kg

    def counted_since_kg(self, flow_kg_h: float, now_ms: int) -> float:
        """What brings a totaliser that was read seconds before its partner's up to the same moment.

        Its error does not add up, because the next reading starts again from the totaliser itself.
        """
        age_ms = now_ms - (self.total.read_ms or now_ms)
        if age_ms <= _TOGETHER_MS:
            return 0.0
        is_flow_fresh = now_ms - (self.flow.read_ms or 0) <= 1000 * hold_s(self.flow.sweep_ms)
        return (flow_kg_h if is_flow_fresh and not isnan(flow_kg_h) else self.counting_kg_h) * age_ms / 3.6e6


def hold_s(sweep_ms: float) -> int:
    """For how long a reading stands, if no other follows it."""
    return max(ceil(_HELD_SWEEPS * sweep_ms / 1000), _SHORTEST_HOLD_S)
