"""Dating a plain NMEA recording from its own GPS sentences."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from drivers.nmea0183.decode import DAY_MS, decode_line
from edge.records.events import NMEA, Event

_MAY_TELL_TIME = re.compile(r"(?:RMC|ZDA|GGA|GLL),").search
_PREFERENCE = ("RMC", "ZDA", "GGA", "GLL")
_AGREE_MS = 2_500  # the sentences of one receiver differ by a fix or two
_JUMP_MS = 10_000  # a longer step is a gap or a slip, and needs a second opinion
_LOOKAHEAD_FIXES = 12
_MAX_WAITING_LINES = 50_000
_DATE_CHANGE_FIXES = 20


class Fix(NamedTuple):
    line: int
    clock: str  # the sentence's address
    time_of_day_ms: int
    day: int | None


def find_fixes(lines: Sequence[str], first_line: int = 0) -> list[Fix]:
    return [
        Fix(index, sentence.address, sentence.time_of_day_ms, sentence.day)
        for index, line in enumerate(lines, first_line)
        if _MAY_TELL_TIME(line)
        for sentence in decode_line(line)
        if sentence.time_of_day_ms is not None
    ]


def dated_times_ms(event: Event) -> list[int]:
    """The times with a date that a line tells."""
    return [fix.day * DAY_MS + fix.time_of_day_ms for fix in find_fixes([event[3]]) if fix.day is not None]


def _ahead_ms(time_of_day_ms: int, of_ms: int) -> int:
    """The shorter way round the clock."""
    return (time_of_day_ms - of_ms + DAY_MS // 2) % DAY_MS - DAY_MS // 2


def first_time(fixes: Sequence[Fix]) -> tuple[str, int, bool]:
    """From a recording's first fixes: the clock to follow, the time at the start, and whether that has a date."""
    heard = Counter(fix.clock for fix in fixes)
    regular = [clock for clock in heard if 10 * heard[clock] >= max(heard.values())]
    dated = {fix.clock for fix in fixes if fix.day is not None}
    lead = min(regular, key=lambda clock: (clock not in dated, _PREFERENCE.index(clock[-3:])))
    own_ms = [fix.time_of_day_ms for fix in fixes if fix.clock == lead][:3]
    is_slip = len(own_ms) == 3 and abs(_ahead_ms(own_ms[1], own_ms[0])) > _JUMP_MS > abs(own_ms[2] - own_ms[1])
    start_ms = own_ms[1 if is_slip else 0]
    if -_AGREE_MS <= _ahead_ms(fixes[0].time_of_day_ms, start_ms) < 0:
        start_ms = fixes[0].time_of_day_ms
    # A fix whose time of day is before the start's was taken after midnight.
    start_days = [fix.day + (fix.time_of_day_ms - start_ms + 60_000) // DAY_MS for fix in fixes if fix.day is not None]
    days = Counter(start_days[:_LOOKAHEAD_FIXES])
    # Stale dates and week rollovers both err towards the past.
    day = max((day for day in days if 2 * days[day] > max(days.values())), default=0)
    return lead, day * DAY_MS + start_ms, bool(days)


class GpsClock:
    """Follows one clock. Others move it only while they agree with it, or once it has fallen silent."""

    def __init__(self, lead: str, start_ms: int, has_date: bool) -> None:
        self._has_date = has_date
        self.now_ms = start_ms
        self._lead = lead
        self._offsets_ms = {lead: 0}  # how far ahead of the true time each clock runs
        self._later_dates = 0

    def advance(self, fixes: Sequence[Fix], at: int) -> None:
        _, clock, time_of_day_ms, day = fixes[at]
        ahead_ms = _ahead_ms(time_of_day_ms, self.now_ms)
        if (offset_ms := self._offsets_ms.get(clock)) is None:
            offset_ms = self._offsets_ms[clock] = ahead_ms if abs(ahead_ms) > _AGREE_MS else 0
        step_ms = _ahead_ms(ahead_ms, offset_ms) if offset_ms else ahead_ms
        if abs(step_ms) > _JUMP_MS:
            self._jump(fixes[at], fixes[at + 1 : at + 1 + _LOOKAHEAD_FIXES], step_ms)
        elif step_ms > 0 and (clock == self._lead or not offset_ms or step_ms > _AGREE_MS):
            self.now_ms += step_ms
        if day is not None and self._has_date and not offset_ms:
            # One wrong date changes nothing. A later date that every sentence keeps telling is the truth.
            days_ahead = round((day * DAY_MS + time_of_day_ms - self.now_ms) / DAY_MS)
            self._later_dates = self._later_dates + 1 if days_ahead > 0 else 0
            if self._later_dates >= _DATE_CHANGE_FIXES:
                self.now_ms, self._later_dates = self.now_ms + days_ahead * DAY_MS, 0

    def _jump(self, fix: Fix, coming: Sequence[Fix], step_ms: int) -> None:
        old_ms, new_ms = self.now_ms, self.now_ms + step_ms
        for judge in (self._lead, fix.clock):
            if (witness := next((later for later in coming if later.clock == judge), None)) is not None:
                says_ms = witness.time_of_day_ms - self._offsets_ms[judge]
                if abs(_ahead_ms(says_ms, old_ms)) < abs(_ahead_ms(says_ms, new_ms)):
                    if fix.clock != self._lead:
                        del self._offsets_ms[fix.clock]  # it slipped or was set; measure it anew
                    return
                break
        for later in (fix, *coming):
            after_ms = _ahead_ms(later.time_of_day_ms, new_ms)
            if later.day is not None and abs(after_ms) <= _JUMP_MS:
                dated_ms = later.day * DAY_MS + later.time_of_day_ms - after_ms
                if abs(dated_ms - old_ms) < 366 * DAY_MS:
                    self.now_ms = dated_ms
                    return
        # With no date to go by, an earlier time of day is the next day's, unless a clock was merely corrected.
        self.now_ms += step_ms if -600_000 < step_ms < 0 else step_ms % DAY_MS


def date_lines(
    batches: Iterable[list[str]], port: str, clock: GpsClock, corrected: Callable[[list[Fix], int], list[Fix]]
) -> Iterator[list[Event]]:
    """Stamp each line with the time of the last GPS sentence at or before it.

    `corrected` gets each batch's fixes, and the number of lines before those that they count from.
    """
    line_total = 0
    lines: list[str] = []
    fixes: list[Fix] = []

    def stamp(fix_count: int, line_count: int) -> list[Event]:
        times_ms: list[int] = []
        for at in range(fix_count):
            times_ms += [clock.now_ms] * (fixes[at].line - len(times_ms))
            clock.advance(fixes, at)
        times_ms += [clock.now_ms] * (line_count - len(times_ms))
        events = [(time_ms, port, NMEA, line) for time_ms, line in zip(times_ms, lines, strict=False)]
        del lines[:line_count]
        fixes[:] = [fix._replace(line=fix.line - line_count) for fix in fixes[fix_count:]]
        return events

    for batch in batches:
        fixes += corrected(find_fixes(batch, len(lines)), line_total - len(lines))
        lines += batch
        line_total += len(batch)
        if len(fixes) > _LOOKAHEAD_FIXES:
            yield stamp(len(fixes) - _LOOKAHEAD_FIXES, fixes[-_LOOKAHEAD_FIXES].line)
        if len(lines) > _MAX_WAITING_LINES:
            yield stamp(len(fixes), len(lines))
    yield stamp(len(fixes), len(lines))
