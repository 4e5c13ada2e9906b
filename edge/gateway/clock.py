"""Event time: elapsed time plus an offset to UTC, which comes from a synchronised system clock or from GPS."""

import logging
from dataclasses import dataclass

from drivers.nmea0183.decode import utc_ms
from edge.records.events import BOOT, CLOCK, GATEWAY, NMEA, TICK, Event
from edge.system.host import HostTime

PATIENCE_MS = 300_000  # without a trusted source for this long, the system clock serves
# Older than this product: a receiver whose week counter has rolled over, or one that has just been reset.
EARLIEST_GPS_MS = 1_767_225_600_000  # 2026-01-01
_STEP_MS = 3_000  # a smaller error is slewed away
_SLEW = 0.0005  # as fast as the kernel slews: a flow integrated meanwhile is out by 0.05%
_GOOD_ENOUGH_MS = 250
_JITTER_MS = 1_500  # how much a sentence's delay may vary, on a busy 4800 baud line
_FIRST_PROOF_MS, _LATER_PROOF_MS = 2_000, 10_000  # how long GPS must keep time before it sets the clock, or steps it
_STALE_MS = 30_000
_MAX_TRACKS = 32

log = logging.getLogger(__name__)


@dataclass
class _Track:
    """A run of times from one sentence of one port that advance as our elapsed time does."""

    first_utc_ms: int
    last_utc_ms: int
    offset_ms: int  # by its first fix, which later ones must agree with
    heard_ms: int


class Clock:
    """Turns the inbox's events into the one ordered stream. `after_ms` is the last time recorded before this start."""

    def __init__(self, host: HostTime, started_ms: int, after_ms: int) -> None:
        self.source = ""  # "ntp", "gps" or "system", once UTC is settled
        self.problem = ""
        self._host = host
        self._started_ms = self._checked_ms = started_ms
        self._least_offset_ms = after_ms - started_ms
        self._offset_ms: float = max(self._system_offset_ms(), self._least_offset_ms)
        self.now_ms = started_ms + round(self._offset_ms)  # of the last event
        self._tick_s = -1
        self._tracks: dict[tuple[str, str], _Track] = {}

    def read_ms(self) -> int:
        return self._host.elapsed_ms() + round(self._offset_ms)

    def boot(self, payload: str) -> Event:
        return self.now_ms, GATEWAY, BOOT, payload

    def stamp(self, arrivals: list[Event], elapsed_ms: int) -> list[Event]:
        """The arrivals in UTC, then a TICK if a new second has begun, and any CLOCK event."""
        offset_ms, floor_ms = round(self._offset_ms), self.now_ms
        events = [(max(at_ms + offset_ms, floor_ms), port, kind, payload) for at_ms, port, kind, payload in arrivals]
        self.now_ms = max(elapsed_ms + offset_ms, floor_ms)
        if self.now_ms // 1000 != self._tick_s:
            events.append((self.now_ms, GATEWAY, TICK, ""))
        for at_ms, port, kind, payload in arrivals:
            if kind == NMEA and (told_ms := utc_ms(payload)) is not None:
                self._hear_gps((port, payload.rpartition("$")[2][:5]), told_ms, at_ms)
        if reference := self._reference(elapsed_ms):
            events += self._follow(*reference, elapsed_ms)
        elif elapsed_ms - self._started_ms >= PATIENCE_MS:
            events += self.settle()
        self._tick_s, self._checked_ms = self.now_ms // 1000, elapsed_ms
        return events

    def settle(self) -> list[Event]:
        """Stop waiting for a trusted source. A system clock that is behind what was recorded is surely wrong."""
        if self.source:
            return []
        return [self._step("system", max(self._system_offset_ms(), self._least_offset_ms))]

    def _system_offset_ms(self) -> int:
        return self._host.system_ms() - self._host.elapsed_ms()

    def _hear_gps(self, sentence: tuple[str, str], told_ms: int, at_ms: int) -> None:
        if told_ms < EARLIEST_GPS_MS:
            self.problem = f"the GPS on {sentence[0]} gives a date before 2026, so its time is not used"
            return
        track = self._tracks.get(sentence)
        if track and abs(told_ms - at_ms - track.offset_ms) <= _JITTER_MS:
            track.last_utc_ms, track.heard_ms = told_ms, at_ms
        elif track or len(self._tracks) < _MAX_TRACKS:
            self._tracks[sentence] = _Track(told_ms, told_ms, told_ms - at_ms, at_ms)

    def _reference(self, elapsed_ms: int) -> tuple[str, int] | None:
        """The best source now, and its offset."""
        system_ms = self._system_offset_ms()
        if self._host.is_synchronised():
            return "ntp", system_ms
        self._tracks = {key: track for key, track in self._tracks.items() if elapsed_ms - track.heard_ms < _STALE_MS}
        # Of two receivers that disagree, the one nearer to our own time leads, so they never take turns.
        for track in sorted(self._tracks.values(), key=lambda track: abs(track.offset_ms - self._offset_ms)):
            kept_ms = track.last_utc_ms - track.first_utc_ms
            if self.source in ("ntp", "gps"):
                if kept_ms >= _LATER_PROOF_MS:
                    return "gps", track.last_utc_ms - track.heard_ms
                if abs(track.offset_ms - self._offset_ms) <= _STEP_MS:
                    return None
            elif kept_ms >= _FIRST_PROOF_MS or abs(track.offset_ms - system_ms) <= _JITTER_MS:
                return "gps", track.last_utc_ms - track.heard_ms
        return None

    def _follow(self, source: str, offset_ms: int, elapsed_ms: int) -> list[Event]:
        self.problem = ""
        if not self.source:
            # A sentence's delay must not put a quick restart before the last stop.
            is_just_before = 0 < self._least_offset_ms - offset_ms <= _STEP_MS
            return [self._step(source, self._least_offset_ms if is_just_before else offset_ms)]
        error_ms = offset_ms - self._offset_ms
        if abs(error_ms) > _STEP_MS:
            return [self._step(source, offset_ms)]
        if self.source == "system" or (self.source, source) == ("gps", "ntp"):
            return [self._step(source, round(self._offset_ms))]
        if abs(error_ms) > _GOOD_ENOUGH_MS:
            most_ms = _SLEW * (elapsed_ms - self._checked_ms)
            self._offset_ms += max(-most_ms, min(error_ms, most_ms))
        return []

    def _step(self, source: str, offset_ms: int) -> Event:
        step_ms = offset_ms - round(self._offset_ms)
        self.source, self._offset_ms = source, offset_ms
        self.now_ms += step_ms
        log.info("time from %s, after a step of %+.3f s", source, step_ms / 1000)
        return self.now_ms, GATEWAY, CLOCK, f"{step_ms} {source}"
