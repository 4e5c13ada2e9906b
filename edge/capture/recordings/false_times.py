"""Finding the parts of a plain NMEA log in which its GPS told a false time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

from drivers.nmea0183.decode import DAY_MS
from edge.capture.recordings.gps_time import Fix, find_fixes

_JUMP_MS = 600_000
_SLACK_MS = 60_000  # for the fixes that a receiver misses as it jumps
_MAX_JUMPS_AWAY = 8  # before it returns


class _Jump(NamedTuple):
    line: int
    step_ms: int  # beyond the usual time between two fixes
    fixes_before: int


class FalseTimes:
    """Corrects the fixes of the sentence `lead`. A log has no other clock, so the rest of it is the witness.

    A jump is false if the GPS later jumps back. Where only the date changes, and for good, the longer part is true.
    `read` gives the log's lines anew, and is called only if there is a jump.
    """

    def __init__(self, lead: str, read: Callable[[], Iterable[list[str]]]) -> None:
        self._lead, self._read = lead, read
        self._errors_ms: list[tuple[int, int]] | None = None  # from which line on, and how far ahead the GPS is
        self._last_ms: int | None = None

    @property
    def greatest_error_ms(self) -> int:
        return max((abs(error_ms) for _, error_ms in self._errors_ms or ()), default=0)

    def corrected(self, fixes: list[Fix], lines_before: int = 0) -> list[Fix]:
        """Give it the fixes in order. Other sentences' fixes are left out of a false part."""
        if self._errors_ms is None:
            times_ms = [_time_ms(fix) for fix in fixes if self._is_dated_lead(fix)]
            times_ms = times_ms if self._last_ms is None else [self._last_ms, *times_ms]
            self._last_ms = times_ms[-1] if times_ms else None
            if not any(abs(later - earlier) > _JUMP_MS for earlier, later in pairwise(times_ms)):
                return fixes
            self._errors_ms = _errors_ms(*self._jumps())
        kept = []
        for fix in fixes:
            _, error_ms = self._errors_ms[bisect_right(self._errors_ms, (lines_before + fix.line, inf)) - 1]
            if not error_ms:
                kept.append(fix)
            elif self._is_dated_lead(fix):
                day, time_of_day_ms = divmod(_time_ms(fix) - error_ms, DAY_MS)
                kept.append(fix._replace(day=day, time_of_day_ms=time_of_day_ms))
        return kept

    def _is_dated_lead(self, fix: Fix) -> bool:
        return fix.clock == self._lead and fix.day is not None

    def _jumps(self) -> tuple[list[_Jump], int]:
        """And the number of fixes in all."""
        jumps, line_count, fix_count = [], 0, 0
        last_ms, period_ms = None, 1000
        for lines in self._read():
            for fix in filter(self._is_dated_lead, find_fixes(lines, line_count)):
                step_ms = 0 if last_ms is None else _time_ms(fix) - last_ms
                if abs(step_ms) > _JUMP_MS:
                    jumps.append(_Jump(fix.line, step_ms - period_ms, fix_count))
                elif 0 < step_ms < _SLACK_MS:
                    period_ms = step_ms
                last_ms, fix_count = _time_ms(fix), fix_count + 1
            line_count += len(lines)
        return jumps, fix_count


def _time_ms(fix: Fix) -> int:
    return (fix.day or 0) * DAY_MS + fix.time_of_day_ms


def _errors_ms(jumps: list[_Jump], fix_count: int) -> list[tuple[int, int]]:
    errors_ms, at = [(0, 0)], 0
    while at < len(jumps):
        jump = jumps[at]
        if away := _until_the_return(jumps[at : at + _MAX_JUMPS_AWAY]):
            is_slip = jumps[at + len(away) - 1].fixes_before == jump.fixes_before + 1  # which the clock passes over
            errors_ms += [] if is_slip else away
        elif days_ms := _whole_days_ms(jump.step_ms):
            fixes_after = (jumps[at + 1].fixes_before if at + 1 < len(jumps) else fix_count) - jump.fixes_before
            if at == 0 and fixes_after > jump.fixes_before:
                errors_ms = [(0, -days_ms), (jump.line, 0)]
            elif at + 1 == len(jumps) and fixes_after <= jump.fixes_before:
                errors_ms.append((jump.line, days_ms))
        at += len(away) or 1
    return errors_ms


def _until_the_return(jumps: Sequence[_Jump]) -> list[tuple[int, int]]:
    """The error from each jump on, up to the one that takes the first back. Empty if none does."""
    away: list[tuple[int, int]] = []
    error_ms = 0
    for jump in jumps:
        error_ms += jump.step_ms
        if abs(error_ms) <= _SLACK_MS:
            return [*away, (jump.line, 0)]
        away.append((jump.line, _whole_days_ms(error_ms) or error_ms))
    return []


def _whole_days_ms(step_ms: int) -> int:
    """0 unless the time of day has carried on."""
    days_ms = round(step_ms / DAY_MS) * DAY_MS
    return days_ms if abs(step_ms - days_ms) <= _SLACK_MS // 6 else 0
