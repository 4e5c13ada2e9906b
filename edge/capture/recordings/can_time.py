"""The time of a CAN log's lines: from their stamps, and from the GPS on the bus where those have no date."""

from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import median_low
from typing import NamedTuple

from drivers.can.gps_time import GpsTimes
from drivers.can.listener import LAYOUTS, Listener
from drivers.nmea0183.decode import DAY_MS
from edge.capture.recordings.nights import GpsReader
from edge.capture.recordings.stamps import iso_ms
from edge.records.events import CAN, Event

# A stamp before 1990 counts from midnight, from the start of the log, or from a clock that was never set.
FIRST_DATED_MS = 631_152_000_000
_LAST_DATED_MS = 4_102_444_800_000  # 2100
_AGREE_MS = 2_500
_JUMP_MS = 10_000  # a longer step of the GPS needs a second message to confirm it
_MAX_JUMP_MS = 366 * DAY_MS
_FIRST_TIMES = 5
_FUEL_RATES = (127489, 65266)  # fuel is summed over time, so their period is the one to keep


class Told(NamedTuple):
    clock: str  # the message and its sender
    stamp_ms: int
    utc_ms: int


def stamp_ms(text: str, has_colons: bool = True) -> int:
    """A date and time, a time of day, or seconds. Actisense leaves the colons out. Raises ValueError."""
    if not has_colons:
        text = f"{text[:2]}:{text[2:4]}:{text[4:]}"
    if ":" not in text:
        seconds = float(text)
        time_ms = int(seconds * 1000 + 0.01) if seconds < _LAST_DATED_MS else _LAST_DATED_MS
    elif text[2] == ":":
        time_ms = (int(text[:2]) * 60 + int(text[3:5])) * 60_000 + int(float(text[6:]) * 1000 + 0.01)
    else:
        time_ms = iso_ms(text)
    if not 0 <= time_ms < _LAST_DATED_MS:
        raise ValueError(text)
    return time_ms


def _told(times: GpsTimes, event: Event) -> list[tuple[str, int]]:
    time_ms, port, kind, payload = event
    return times.in_frame(time_ms, port, payload) if kind == CAN else times.in_line(time_ms, port, payload)


def first_told(batches: Iterable[list[Event]]) -> Told | None:
    """One of the first times that a GPS tells, chosen so that a stray one does not count."""
    times, told = GpsTimes(), list[Told]()
    for events in batches:
        told += [Told(clock, event[0], utc_ms) for event in events for clock, utc_ms in _told(times, event)]
        if len(told) >= _FIRST_TIMES:
            break
    if not (told := [each for each in told if FIRST_DATED_MS <= each.utc_ms < _LAST_DATED_MS]):
        return None
    heard = Counter(each.clock for each in told)
    regular = [each for each in told if 10 * heard[each.clock] >= max(heard.values())]
    # Stale dates and week rollovers both err towards the past.
    days = {
        clock: median_low(each.utc_ms // DAY_MS for each in regular if each.clock == clock) for clock, *_ in regular
    }
    lead = max(days, key=days.__getitem__)
    own = [each for each in told if each.clock == lead][:_FIRST_TIMES]
    usual_ms = median_low(each.utc_ms - each.stamp_ms for each in own)
    return next(each for each in own if abs(each.utc_ms - each.stamp_ms - usual_ms) <= _JUMP_MS)


def gps_reader() -> GpsReader:
    times = GpsTimes()
    return lambda event: [utc_ms for _, utc_ms in _told(times, event)]


def stamp_offset_ms(first: Told) -> int:
    """What dates a log's first stamps. A gateway's time of day is finer than a message's, which comes after its fix."""
    offset_ms = first.utc_ms - first.stamp_ms
    days_ms = round(offset_ms / DAY_MS) * DAY_MS
    return days_ms if abs(days_ms - offset_ms) <= _AGREE_MS else offset_ms


def dated_by_gps(batches: Iterable[list[Event]], first: Told) -> Iterator[list[Event]]:
    """For a log with no stamps at all: each event takes the last time that the GPS told."""
    times, now_ms, doubted_ms = GpsTimes(), first.utc_ms, None
    for events in batches:
        dated = []
        for event in events:
            for clock, utc_ms in _told(times, event):
                if clock != first.clock:
                    continue
                is_confirmed = doubted_ms is not None and 0 <= utc_ms - doubted_ms <= _JUMP_MS
                if 0 < utc_ms - now_ms <= (_MAX_JUMP_MS if is_confirmed else _JUMP_MS):
                    now_ms = utc_ms
                doubted_ms = utc_ms
            dated.append((now_ms, *event[1:]))
        yield dated


def standard_duration_s(events: list[Event]) -> tuple[int, float] | None:
    """A PGN in these events, and how long they took if it came as often as the standard says."""
    listener, heard = Listener(), Counter[tuple[int, int, int | None, int]]()
    for _, _, kind, payload in events:
        messages = [listener.take_frame(0, payload, {})] if kind == CAN else listener.take_sentences(0, payload, {})
        heard.update((pgn, source, each.instance, each.rank) for pgn, source, each in filter(None, messages))
    paced = [key for key in heard if LAYOUTS[key[0]].period_ms]
    if not paced:
        return None
    key = max(paced, key=lambda key: (key[0] in _FUEL_RATES, heard[key]))
    return key[0], heard[key] * LAYOUTS[key[0]].period_ms / 1000
