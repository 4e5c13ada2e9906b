"""Whether to believe the date that a GPS tells. docs/gateway.md has these rules as a table.

Only a clock that has kept going can overrule a GPS: this run's, the kernel's since the last run, or a working RTC's.
Any other time that the machine has is a saved one, which says only that the present is no earlier.

An offset is UTC less elapsed time, so it stays the same for as long as a clock runs true.
"""

from enum import Enum, auto

from msgspec import Struct

from edge.gateway.receivers import EARLIEST_MS, JITTER_MS
from edge.system.host import HostTime

_MINUTE_MS, _HOUR_MS, _DAY_MS = 60_000, 3_600_000, 86_400_000
_WEEK_MS, _YEAR_MS = 7 * _DAY_MS, 366 * _DAY_MS
_DRIFT = 0.0002  # the most that a poor crystal gains or loses
_RUNNING_ERROR_MS = 30_000  # a receiver that has just started may lack the leap seconds
_SYSTEM_ERROR_MS = 15 * _MINUTE_MS  # of a system clock that was set by hand, some time ago
_TRIAL_MS = 5 * _HOUR_MS  # less than the fuel account waits for a date
# A time from one GPS alone is unproven until the GPS has borne it out for this long, and fuel waits.
_PROOF_MS = 2 * _MINUTE_MS
# Until this long, it gives way to another time that the GPS has told for so many times as long.
_ESTABLISHED_MS, _OUTWEIGHING = 10 * _MINUTE_MS, 4


class Ruling(Enum):
    """What to do with a GPS time."""

    CONFIRMED = auto()  # something else tells the same time
    CONTINUED = auto()  # it is the time that we had, give or take drift
    BELIEVED = auto()  # on the word of the GPS alone
    UNVERIFIED = auto()  # the best date that we have, but fuel waits in case it is false
    REFUSED = auto()


class ClockMemory(Struct):
    """What one run knows of the time, for the next. It is saved with each checkpoint."""

    verified_ms: int = 0  # the last time that NTP or a GPS gave
    floor_ms: int = 0  # the last that was confirmed: the present cannot be earlier
    alone_since_ms: int | None = None  # our time has rested on one GPS alone since then
    refused_since_ms: int | None = None  # by its own time, the GPS has told a date that is not yet believed
    system_error_ms: int | None = None  # at `verified_ms`; None if the system clock may have stopped since
    # The machine's two clocks when this was saved.
    system_ms: int = 0
    elapsed_ms: int = 0
    boot_id: str = ""  # the kernel's
    believed_since_ms: int = 0  # the GPS has told our present time since then


class DateJudge:
    """Weighs GPS times against the running clock, the system clock and the last record. It keeps `memory` current."""

    def __init__(self, memory: ClockMemory, host: HostTime, started_ms: int, after_ms: int) -> None:
        """`after_ms` is the last time recorded before this start."""
        self.memory, self._started_ms, self._after_ms = memory, started_ms, after_ms
        system_offset_ms, has_rtc = host.system_ms() - host.elapsed_ms(), host.has_working_rtc()
        self._has_rtc = has_rtc and started_ms + system_offset_ms >= max(after_ms, EARLIEST_MS)
        self._known_ms = memory.verified_ms if memory.system_ms else after_ms
        last_boot_id, memory.boot_id = memory.boot_id, host.boot_id()
        self._is_same_boot = (
            last_boot_id == memory.boot_id
            and started_ms > memory.elapsed_ms > 0
            and abs(system_offset_ms - memory.system_ms + memory.elapsed_ms) <= JITTER_MS
        )
        error_ms = memory.system_error_ms
        # A system clock that was far out may since have been set, or be another PC's.
        is_carried_by_rtc = (
            has_rtc
            and abs(error_ms or 0) <= _SYSTEM_ERROR_MS
            and started_ms + system_offset_ms >= memory.system_ms - JITTER_MS
        )
        if not (self._is_same_boot or is_carried_by_rtc):
            memory.system_error_ms = error_ms = None
        # The machine has booted at the time that it last saved, or before it.
        self.has_stood_still = (
            not (self._is_same_boot or self._has_rtc or is_carried_by_rtc)
            and after_ms > 0
            and started_ms + system_offset_ms < after_ms + _SYSTEM_ERROR_MS
        )
        # Our last verified time, as the system clock has carried it on.
        self._carried_offset_ms = None if error_ms is None else system_offset_ms - error_ms
        self._refused_offset_ms: int | None = None
        self._last_run_ms = memory.verified_ms

    @property
    def is_proven(self) -> bool:
        """Whether the time that we follow rests on more than the first moments of one GPS."""
        return self.memory.alone_since_ms is None or self._borne_out_ms >= _PROOF_MS

    @property
    def is_disputed(self) -> bool:
        """Whether a GPS has told another time since ours was last borne out."""
        return self.memory.refused_since_ms is not None

    @property
    def _borne_out_ms(self) -> int:
        return self.memory.verified_ms - self.memory.believed_since_ms

    def unverified_offset_ms(self, system_offset_ms: int) -> int:
        """The best that we have with no NTP and no GPS."""
        offset_ms = system_offset_ms if self._carried_offset_ms is None else self._carried_offset_ms
        time_ms = self._started_ms + offset_ms
        # A clock that is behind the last record is wrong, unless nothing had confirmed that record's far date.
        is_record_false = max(self.memory.floor_ms, EARLIEST_MS) <= time_ms < self._after_ms - _WEEK_MS
        return offset_ms if is_record_false else max(offset_ms, self._after_ms - self._started_ms)

    def rule(
        self, offset_ms: int, running_offset_ms: int | None, system_offset_ms: int, elapsed_ms: int, is_seconded: bool
    ) -> Ruling:
        """For a GPS that keeps time at `offset_ms`. `running_offset_ms` is ours, if this run has verified it."""
        told_ms, is_running = elapsed_ms + offset_ms, running_offset_ms is not None
        own_offset_ms = running_offset_ms if is_running else self._carried_offset_ms
        is_sure = own_offset_ms is not None and self.memory.alone_since_ms is None
        is_continued = False
        if own_offset_ms is not None:
            drift_ms = _DRIFT * max(0, elapsed_ms + own_offset_ms - self.memory.verified_ms)
            error_ms = _RUNNING_ERROR_MS if is_running else _SYSTEM_ERROR_MS
            is_continued = abs(offset_ms - own_offset_ms) <= error_ms + drift_ms
        from_system_ms = abs(offset_ms - system_offset_ms)
        if from_system_ms <= _SYSTEM_ERROR_MS and (
            running_offset_ms is None or is_continued or 4 * from_system_ms < abs(running_offset_ms - system_offset_ms)
        ):
            return Ruling.CONFIRMED
        # Jamming can mislead every receiver aboard at once, so two do not outweigh a running clock that was confirmed.
        if is_seconded and (is_continued or not (is_running and is_sure)):
            return Ruling.CONFIRMED
        if is_continued:
            return Ruling.CONTINUED
        kept_ms = self._kept_ms(offset_ms, told_ms)
        if told_ms < self.memory.floor_ms - _RUNNING_ERROR_MS:
            return _believed_if(not is_sure and kept_ms >= _WEEK_MS)
        if own_offset_ms is None:
            return Ruling.UNVERIFIED if kept_ms < self._trial_ms(told_ms) else Ruling.BELIEVED
        return self._rule_on_jump(told_ms, elapsed_ms + own_offset_ms, is_running, is_sure, kept_ms)

    def note_verified(self, ruling: Ruling, now_ms: int, system_ms: int) -> None:
        """Our clock follows a source that got this ruling."""
        memory, since_ms = self.memory, self.memory.alone_since_ms
        has_lasted = since_ms is not None and memory.verified_ms - since_ms >= _DAY_MS
        if ruling is Ruling.CONFIRMED or (ruling is Ruling.CONTINUED and has_lasted):
            memory.alone_since_ms = None
        elif ruling is not Ruling.CONTINUED:
            memory.believed_since_ms = memory.refused_since_ms or now_ms
            # With no RTC every start rests on the GPS alone. A start on a later day bears out the runs before it.
            if since_ms is not None and now_ms - since_ms >= _DAY_MS and now_ms >= memory.verified_ms:
                memory.floor_ms, since_ms = memory.verified_ms, None
            memory.alone_since_ms = now_ms if since_ms is None else min(since_ms, now_ms)
            memory.floor_ms = min(memory.floor_ms, now_ms)
        if memory.alone_since_ms is None:
            memory.floor_ms = now_ms
        memory.verified_ms, memory.system_error_ms = now_ms, system_ms - now_ms
        memory.refused_since_ms = self._refused_offset_ms = None

    def _kept_ms(self, offset_ms: int, told_ms: int) -> int:
        """For how long the GPS has held to a date that is not ours, over restarts and lost fixes."""
        since_ms, was_ms = self.memory.refused_since_ms, self._refused_offset_ms
        is_same_date = was_ms is None or abs(offset_ms - was_ms) <= _RUNNING_ERROR_MS
        if since_ms is None or not (is_same_date and 0 <= told_ms - since_ms <= 2 * _WEEK_MS):
            since_ms = told_ms
        self.memory.refused_since_ms, self._refused_offset_ms = since_ms, offset_ms
        return told_ms - since_ms

    def _is_return(self, told_ms: int, own_ms: int, least_ms: int) -> bool:
        """The last confirmed time bears out a jump back from a date that is far beyond it."""
        floor_ms = self.memory.floor_ms or self._last_run_ms  # in the first day, no time has been confirmed
        return 0 < floor_ms <= told_ms + _RUNNING_ERROR_MS and own_ms - told_ms > max(told_ms - floor_ms, least_ms)

    def _rule_on_jump(self, told_ms: int, own_ms: int, is_running: bool, is_sure: bool, kept_ms: int) -> Ruling:
        jump_ms = told_ms - own_ms
        if self._is_return(told_ms, own_ms, _WEEK_MS if is_sure else _DAY_MS // 2):
            return Ruling.BELIEVED
        if is_sure and (is_running or self._is_same_boot or jump_ms > _YEAR_MS):
            return Ruling.REFUSED
        if is_running and self._borne_out_ms < _ESTABLISHED_MS:
            return _believed_if(kept_ms >= max(_OUTWEIGHING * self._borne_out_ms, _MINUTE_MS, self._trial_ms(told_ms)))
        if jump_ms > _YEAR_MS:
            return _believed_if(kept_ms >= _WEEK_MS)
        if is_running:
            return _believed_if(kept_ms >= _DAY_MS)
        return _believed_if(kept_ms >= _TRIAL_MS or (not is_sure and jump_ms <= _WEEK_MS))

    def _trial_ms(self, told_ms: int) -> int:
        """For how long a GPS must hold to a date at a start, with no clock that could overrule it."""
        is_far_ahead = self._known_ms >= EARLIEST_MS and told_ms - self._known_ms > _WEEK_MS
        # Before the last run's end, one of the two dates is false.
        is_behind = told_ms < self._last_run_ms - _RUNNING_ERROR_MS and not self._is_return(
            told_ms, self._last_run_ms, _DAY_MS // 2
        )
        # An RTC that nothing has checked yet does not overrule the GPS, but it is reason to doubt it.
        return _TRIAL_MS if self._has_rtc or is_far_ahead or is_behind else 0


def _believed_if(condition: bool) -> Ruling:
    return Ruling.BELIEVED if condition else Ruling.REFUSED
