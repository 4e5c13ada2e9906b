"""Dating the stretches of a log whose stamps have no date, across nights and restarts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from operator import sub

from drivers.nmea0183.decode import DAY_MS
from edge.records.events import Event

Batches = Iterator[list[Event]]
GpsReader = Callable[[Event], Iterable[int]]  # the UTC times that an event tells, in milliseconds

_PAUSE_MS = 60_000  # a longer step of the stamps may hide any number of days
_JITTER_MS = 2_500
_CORRECTION_MS = 600_000  # a clock that goes back by less was set, and no night has passed
_CONFIRM_MS, _CONFIRM_EVENTS = 5_000, 20_000  # stamps that keep to a new time for this long are no strays
_SAME_OFFSET_MS = 10_000
_MIN_TIMES = 2
_MAX_OFFSETS = 32
_MAX_AWAY_MS = 366 * DAY_MS


def _runs(events: list[Event], last_ms: int | None) -> Iterator[tuple[bool, list[Event]]]:
    """Split where the stamps break. Gives each part, and whether it starts with a break."""
    times_ms = [event[0] for event in events]
    steps_ms = list(map(sub, times_ms, [times_ms[0] if last_ms is None else last_ms, *times_ms]))
    breaks = []
    if min(steps_ms) < -_JITTER_MS or max(steps_ms) > _PAUSE_MS:
        breaks = [at for at, step_ms in enumerate(steps_ms) if not -_JITTER_MS <= step_ms <= _PAUSE_MS]
    for number, (start, stop) in enumerate(pairwise([0, *breaks, len(events)])):
        if start < stop:
            yield number > 0, events[start:stop]


def _parts(batches: Iterable[list[Event]]) -> Iterator[tuple[bool, list[Event]]]:
    """As `_runs`, for a whole log."""
    last_ms = None
    for events in filter(None, batches):
        yield from _runs(events, last_ms)
        last_ms = events[-1][0]


def _moved(events: list[Event], by_ms: int) -> list[Event]:
    return [(time_ms + by_ms, port, kind, payload) for time_ms, port, kind, payload in events] if by_ms else events


def _ahead_ms(time_ms: int, of_ms: int) -> int:
    """To the next moment with this time of day."""
    return (time_ms - of_ms + _CORRECTION_MS) % DAY_MS - _CORRECTION_MS


def across_nights(batches: Iterable[list[Event]], count_strays: Callable[[int], None]) -> Batches:
    """Turn times of day into a time that runs on. An earlier time of day is the next day's, if the log keeps to it.

    Stamps that leave the log's time and soon return to it are strays, and are left out.
    """
    last_ms: int | None = None
    held: list[Event] = []
    for _, events in _parts(batches):
        first_ms = events[0][0]
        if last_ms is None:
            last_ms = first_ms
        step_ms = _ahead_ms(first_ms, last_ms)
        if held and abs(_ahead_ms(first_ms, held[-1][0])) < abs(step_ms):
            held += _moved(events, held[-1][0] + _ahead_ms(first_ms, held[-1][0]) - first_ms)
        else:
            count_strays(len(held))
            held = _moved(events, last_ms + step_ms - first_ms)
        is_confirmed = held[-1][0] - held[0][0] >= _CONFIRM_MS or len(held) >= _CONFIRM_EVENTS
        if is_confirmed or held[0][0] - last_ms <= _PAUSE_MS:
            last_ms = held[-1][0]
            yield held
            held = []
    if len(held) == 1 and held[0][0] - (last_ms or 0) > DAY_MS // 2:
        count_strays(1)
    elif held:
        yield held


@dataclass
class _Stretch:
    """Stamps with no break, and what the GPS said meanwhile. An offset is its time less the stamp."""

    first_ms: int
    last_ms: int
    times_told: dict[int, int] = field(default_factory=dict)  # by offset
    last_offset_ms: int | None = None

    def note(self, offset_ms: int) -> None:
        offset_ms = next((each for each in self.times_told if abs(each - offset_ms) <= _SAME_OFFSET_MS), offset_ms)
        if offset_ms in self.times_told or len(self.times_told) < _MAX_OFFSETS:
            self.times_told[offset_ms] = self.times_told.get(offset_ms, 0) + 1
            if self.times_told[offset_ms] >= _MIN_TIMES:
                self.last_offset_ms = offset_ms

    @property
    def offsets_ms(self) -> list[int]:
        """The one that was told most comes first."""
        told = self.times_told
        return sorted((each for each in told if told[each] >= _MIN_TIMES), key=lambda each: -told[each])


class Stretches:
    """Dates each stretch of a log by its GPS. Within a stretch the stamps lead, so no GPS time moves anything there.

    `offset_ms` dates the first stretch. With no `gps`, it serves for them all. `read` gives the log's events anew, and
    is called only if the stamps break. With `keeps_time_of_day`, the GPS gives only the day.
    """

    def __init__(
        self,
        offset_ms: int,
        gps: Callable[[], GpsReader] | None,
        read: Callable[[], Batches],
        keeps_time_of_day: bool = False,
    ) -> None:
        self._first_offset_ms, self._gps, self._read = offset_ms, gps, read
        self._keeps_time_of_day = keeps_time_of_day
        self._offsets_ms: list[int] | None = None
        self._guessed_nights = self._false_dates = 0

    def dated(self, batches: Iterable[list[Event]]) -> Batches:
        number, offset_ms, last_ms, nights = 0, self._first_offset_ms, 0, 0
        for is_break, events in _parts(batches):
            if is_break and self._gps:
                number += 1
                if self._offsets_ms is None:
                    self._offsets_ms = list(self._place(self._survey(self._gps())))
                offset_ms = self._offsets_ms[min(number, len(self._offsets_ms) - 1)]  # the file may have grown
            elif is_break:
                self._guessed_nights = nights = nights + _is_night(last_ms, events[0][0])
            last_ms = events[-1][0]
            yield _moved(events, offset_ms)

    def notices(self) -> Iterator[str]:
        if self._guessed_nights:
            yield (
                f"its stamps have no date, and no GPS says how many days passed in {self._guessed_nights:,} of its "
                "pauses. What follows each was taken to be of the next day."
            )
        if self._false_dates:
            yield (
                f"after {self._false_dates:,} of its pauses, its GPS told a time that the rest of the log rules out. "
                "Those lines were dated by their stamps."
            )

    def _survey(self, told_in: GpsReader) -> list[_Stretch]:
        stretches: list[_Stretch] = []
        for is_break, events in _parts(self._read()):
            if is_break or not stretches:
                stretches.append(_Stretch(events[0][0], events[0][0]))
            stretch = stretches[-1]
            stretch.last_ms = events[-1][0]
            for event in events:
                for utc_ms in told_in(event):
                    stretch.note(utc_ms - event[0])
        return stretches

    def _place(self, stretches: Sequence[_Stretch]) -> Iterator[int]:
        offset_ms, end_ms = self._first_offset_ms, -inf
        # How far a logger's clock is from UTC, as with local time; and how far the GPS was out when last heard.
        zone_ms = next((each - offset_ms for each in stretches[0].offsets_ms), 0) if self._keeps_time_of_day else 0
        zone_ms, error_ms = zone_ms - round(zone_ms / DAY_MS) * DAY_MS, 0
        for at, stretch in enumerate(stretches):
            told_ms = [each - zone_ms for each in stretch.offsets_ms]
            if at:
                believed_ms = self._believed(stretches, at, told_ms, offset_ms, end_ms, error_ms)
                self._false_dates += bool(told_ms) and believed_ms is None
                self._guessed_nights += not told_ms and _is_night(stretches[at - 1].last_ms, stretch.first_ms)
                offset_ms = offset_ms if believed_ms is None else believed_ms
            if stretch.last_offset_ms is not None:
                error_ms = stretch.last_offset_ms - zone_ms - offset_ms
            end_ms = max(end_ms, stretch.last_ms + offset_ms)
            yield offset_ms

    def _believed(
        self, stretches: Sequence[_Stretch], at: int, told_ms: list[int], offset_ms: int, end_ms: float, error_ms: int
    ) -> int | None:
        """One of the offsets that a stretch's GPS tells. The log before it has `offset_ms`, and ends at `end_ms`."""
        stretch = stretches[at]
        # A GPS that was out before the pause may still be so.
        errors_ms = (0, error_ms) if abs(error_ms) > _CORRECTION_MS else (0,)
        for each_ms in told_ms:
            for new_ms in sorted(self._snapped(each_ms - out_ms, offset_ms) for out_ms in errors_ms):
                start_ms = stretch.first_ms + new_ms
                # The stamps went back, and the GPS agrees: these lines repeat a time, and no night has passed.
                is_repeat = new_ms == offset_ms - DAY_MS and stretch.first_ms - stretches[at - 1].last_ms > DAY_MS // 2
                if new_ms == offset_ms or is_repeat:
                    return new_ms
                if -_JITTER_MS <= start_ms - end_ms < _MAX_AWAY_MS and not _returns(
                    stretches[at + 1 :], end_ms, start_ms
                ):
                    return new_ms
        return None

    def _snapped(self, new_ms: int, offset_ms: int) -> int:
        """A stamp is finer than a message's time, which was sent some time after its fix."""
        by_days_ms = offset_ms + round((new_ms - offset_ms) / DAY_MS) * DAY_MS
        return by_days_ms if self._keeps_time_of_day or abs(by_days_ms - new_ms) <= _SAME_OFFSET_MS else new_ms


def _returns(later: Iterable[_Stretch], after_ms: float, before_ms: int) -> bool:
    """Whether the GPS later goes back into the time that it jumped over, which shows that jump to be false."""
    starts_ms = (each.first_ms + offset_ms for each in later for offset_ms in each.offsets_ms[:1])
    return any(after_ms <= start_ms < before_ms for start_ms in starts_ms)


def _is_night(before_ms: int, after_ms: int) -> bool:
    return after_ms - before_ms > _CORRECTION_MS and after_ms // DAY_MS > before_ms // DAY_MS
