"""How often each value is read, which another master or the sensor decides, and so for how long a reading stands."""

from collections.abc import Collection
from itertools import pairwise
from math import ceil

from msgspec import Struct

_SLOW_MS = 1500  # anything faster is read in every second, more or less
# A flow, a speed or a temperature that is read less often says nothing of the time between.
SLOWEST_RATE_MS = 130_000
SLOWEST_MS = 1_000_000  # any longer interval is an outage
_INTERVALS_KEPT = 6
_ALIKE_FACTOR = 4
# Readings may come in bursts. The pauses between them are remembered until a burst has lasted too long to be one.
_PAUSE_MS, _LONGEST_BURST_MS = 10_000, 120_000
_HELD_SWEEPS = 2.5  # so that one lost reading leaves no hole
_SHORTEST_HOLD_S = 5


class Pace(Struct):
    """`sweep_ms` is the longest time that usually passes between one value's readings, or 0 if that is a second."""

    read_ms: int | None = None
    intervals_ms: list[int] = []
    sweep_ms: int = 0
    pauses_ms: list[int] = []
    burst_ms: int = 0  # since the last pause
    is_interrupted: bool = False  # by a failure since the last reading, so this interval shows no pace
    is_steady: bool = False  # all that it remembers is fast, so another fast reading changes nothing

    @property
    def is_known(self) -> bool:
        return len(self.intervals_ms) == _INTERVALS_KEPT

    @property
    def rate_sweep_ms(self) -> int:
        """As `sweep_ms`, but 0 where that is too slow for a value that keeps changing, which then is not held."""
        return self.sweep_ms if self.sweep_ms <= SLOWEST_RATE_MS else 0

    def note(self, time_ms: int, may_pause: bool = True) -> None:
        """`may_pause` is false for a sender that has no bursts, so that its pauses are all failures."""
        last_ms, self.read_ms = self.read_ms, time_ms
        if last_ms is None or self.is_interrupted or (interval_ms := time_ms - last_ms) > SLOWEST_MS:
            self.is_interrupted = False
            return
        intervals_ms = self.intervals_ms
        intervals_ms.append(interval_ms)
        del intervals_ms[:-_INTERVALS_KEPT]
        if interval_ms > _SLOW_MS or self.sweep_ms or self.pauses_ms:
            self.burst_ms += interval_ms
            if may_pause and interval_ms > _PAUSE_MS:
                self.pauses_ms, self.burst_ms = [*self.pauses_ms[-2:], interval_ms], 0
            elif self.burst_ms > _LONGEST_BURST_MS:
                self.pauses_ms, self.burst_ms = [], 0
            usual_ms = max(_recurring(intervals_ms), _recurring(self.pauses_ms), min(intervals_ms))
            self.sweep_ms = usual_ms if usual_ms > _SLOW_MS else 0
        self.is_steady = self.is_known and not self.pauses_ms and max(intervals_ms) <= _SLOW_MS

    def note_each_second(self, time_ms: int, may_pause: bool = True) -> None:
        """For a sender that may speak many times in a second."""
        if self.read_ms is None or time_ms // 1000 != self.read_ms // 1000:
            self.note(time_ms, may_pause)


def _recurring(intervals_ms: list[int]) -> int:
    """The longest that has come twice, more or less, or else 0. One that stands alone is an outage."""
    pairs = pairwise(sorted(intervals_ms, reverse=True))
    return next((shorter for longer, shorter in pairs if longer <= _ALIKE_FACTOR * shorter), 0)


class DevicePace(Struct):
    """The pace of each register of one Modbus device. A value that is overdue counts as not read."""

    registers: dict[str, Pace] = {}
    read_ms: int = 0
    resumed_ms: int = 0  # after the device's last silence, in which no register could be read

    def of(self, name: str) -> Pace:
        return self.registers.get(name) or Pace()

    def note(self, names: Collection[str], time_ms: int) -> list[str]:
        """Note one reply's registers. Returns those that the master has stopped reading, once in each second."""
        paces, sweep_ms = self.registers, 0
        for name in names:
            pace = paces.get(name) or paces.setdefault(name, Pace())
            # This runs for every register of every reply, so the usual case saves the call.
            if pace.is_steady and not pace.is_interrupted and time_ms - (pace.read_ms or 0) <= _SLOW_MS:
                pace.read_ms = time_ms
            else:
                pace.note(time_ms)
                sweep_ms = pace.sweep_ms
        last_ms, self.read_ms = self.read_ms, time_ms
        if time_ms // 1000 == last_ms // 1000:
            return []
        least_ms = 1000 * (hold_s(sweep_ms) if sweep_ms else _SHORTEST_HOLD_S)
        if time_ms - last_ms > least_ms:
            self.resumed_ms = time_ms
        stale = []
        for name, pace in paces.items():
            if time_ms - (read_ms := pace.read_ms or 0) > least_ms:
                own_ms = 1000 * hold_s(pace.rate_sweep_ms if keeps_changing(name) else pace.sweep_ms)
                if time_ms - max(read_ms, self.resumed_ms) > max(least_ms, own_ms):
                    stale.append(name)
        return stale


def keeps_changing(register: str) -> bool:
    """Whether a register of a meter or a panel is of no use if it is read less often than SLOWEST_RATE_MS."""
    return register in ("mass_flow", "volume_flow", "density", "temperature", "fuel_rate", "rpm", "load")


def hold_s(sweep_ms: float) -> int:
    """For how long a reading stands, if no other follows it."""
    return max(ceil(_HELD_SWEEPS * sweep_ms / 1000), _SHORTEST_HOLD_S)
