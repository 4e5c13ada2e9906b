"""Another logger's recording of a CAN bus."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import chain, pairwise
from pathlib import Path

from drivers.can.text import TextForm, match_line
from drivers.nmea0183.decode import DAY_MS
from edge.capture.recordings.can_time import (
    FIRST_DATED_MS,
    dated_by_gps,
    first_told,
    gps_reader,
    stamp_ms,
    stamp_offset_ms,
    standard_duration_s,
)
from edge.capture.recordings.nights import Batches, Stretches, across_nights
from edge.capture.recordings.stamps import STAMP_FORMS
from edge.errors import UserError
from edge.records.events import CAN, NMEA, TICK, Event
from edge.records.times import iso_time

_SAMPLE_LINES = 2_000
_MAX_LATE_MS = 2_000
_TAIL_LINES = 50  # enough to hold some frames that we use


class CanLog:
    """Dates the log from its first lines, which `head` gives anew at each call. Raises UserError if it cannot.

    With no `form`, the lines are $PCDIN or $MXPGN sentences. `without_strays` drops lone stamps from the future.
    `reread` passes all the lines anew through the function that it is given.
    """

    def __init__(
        self,
        path: Path,
        form: TextForm | None,
        head: Callable[[], Iterator[list[str]]],
        lines_per_s: float | None,
        without_strays: Callable[[Batches], Batches],
        reread: Callable[[Callable[[Iterator[list[str]]], Batches]], Batches],
    ) -> None:
        self._ports: dict[str, str] = {}  # our names for its buses
        self.bad_lines = self.late_lines = 0
        self.doubt = ""
        self._path, self._form, self._without_strays = path, form, without_strays
        self._port = str(path.absolute())
        sample = next(filter(None, head()))[:_SAMPLE_LINES]
        matches = list(filter(None, map(form.pattern.match, sample))) if form else []
        self.has_clock = any(found["stamp"] for found in matches)
        self._has_colons = not (form and form.name.startswith("Actisense"))
        self._are_stamps_gaps = _are_gaps([found["stamp"] for found in matches if found["stamp"]], self._has_colons)
        first_stamp = next((found["stamp"] for found in matches if found["stamp"]), "")
        self._is_time_of_day = first_stamp[2:3] == ":" or not self._has_colons
        self._line_ms = 0.0
        self._unset_clock_ms = 0  # how far behind the stamps are that come before the logger's clock was set
        opening = next(filter(None, self._timed(head())), [])
        self._buses = list(dict.fromkeys(port for _, port, _, _ in opening))
        self.has_date = bool(opening) and opening[0][0] >= FIRST_DATED_MS
        told = first_told(self._timed(iter([sample]) if self.has_date else head()))
        if opening and self.has_clock and not (self.has_date or told or self._is_time_of_day or self._are_stamps_gaps):
            self._find_clock_setting(reread)
        self._told = None if self.has_date else told
        self.gps_start_ms = told.utc_ms - told.stamp_ms + opening[0][0] if told else None
        self._stretches = None
        if self.has_clock and not self.has_date:
            offset_ms, gps = (stamp_offset_ms(told), gps_reader) if told else (0, None)
            # A copy reads, so that the bad lines are not counted twice.
            self._stretches = Stretches(offset_ms, gps, lambda: reread(copy(self)._timed))
        if self._told:
            self.has_date = True
        elif not self.has_clock:
            self._line_ms = 1000 / (lines_per_s or self._usual_rate(sample))
        self.start_ms = next((events[0][0] for events in self.events(head())), None)

    def name_buses(self, ports: dict[str, str]) -> None:
        """Give each bus the name of our port on the same interface. `ports` has those names, by interface."""
        self._ports = {name: f"logged_{name}" for bus, name in ports.items() if bus in self._buses} | ports

    def events(self, batches: Iterable[list[str]]) -> Batches:
        """The frames that we use, in batches that are not empty."""
        self.bad_lines = self.late_lines = 0
        dated = self._timed(batches)
        if self._stretches:
            dated = self._stretches.dated(dated)
        elif self._told:
            dated = dated_by_gps(dated, self._told)
        is_first = True
        for events in self._in_order(dated):
            if is_first:  # the decoder must know all the buses before it decides whose frames it hears
                events[:0] = [(events[0][0], self._ports.get(bus, bus), TICK, "") for bus in self._buses]
            is_first = False
            yield events

    def notices(self) -> Iterator[str]:
        if self.doubt:
            yield self.doubt
        if self._stretches and self._is_time_of_day:
            yield from self._stretches.notices()
        if self.bad_lines:
            yield f"skipped {self.bad_lines:,} lines that are no whole CAN frame, or have no real time."
        if self.late_lines:
            yield (
                f"left out {self.late_lines:,} frames that are stamped over {_MAX_LATE_MS // 1000} s earlier than "
                "those before them. If several logs were joined into this file, give them as separate files."
            )

    def _find_clock_setting(self, reread: Callable[[Callable[[Iterator[list[str]]], Batches]], Batches]) -> None:
        """A logger with no clock battery starts in 1970, until the network gives it the time. That dates its start."""
        before = None
        for event in chain.from_iterable(reread(copy(self)._around_first_date)):
            if event[0] < FIRST_DATED_MS:
                before = event
            elif before:
                self._unset_clock_ms, self.has_date = event[0] - before[0], True
                self.doubt = (
                    f"its logger's clock was set at {iso_time(event[0] // 1000)}. The lines before that were dated "
                    "back from it, which is wrong if the logger was off in between."
                )
                return

    def _around_first_date(self, batches: Iterator[list[str]]) -> Batches:
        """The events about each batch that ends with a date. Most such logs have none, so the rest are not parsed."""
        before: list[str] = []
        for lines in filter(None, batches):
            tail = next(self._stamped([lines[-_TAIL_LINES:]]))
            if sum(event[0] >= FIRST_DATED_MS for event in tail) > 1:  # one may be a stray
                yield from self._timed([before + lines])
            before = lines

    def _usual_rate(self, sample: list[str]) -> float:
        if not (paced := standard_duration_s(list(chain.from_iterable(self._stamped([sample]))))):
            raise UserError(
                f"{self._path} has no clock: no time stamps, no GPS time, and no CAN message with a standard period. "
                "Say how fast its lines arrived with --rate, such as --rate 10 for ten a second."
            )
        pgn, duration_s = paced
        self.doubt = (
            f"it has no clock. If PGN {pgn} came as often as the standard says, {len(sample) / duration_s:.3g} lines "
            "came each second. All times, and so any fuel total, rest on that guess. --rate sets another."
        )
        return len(sample) / duration_s

    def _timed(self, batches: Iterable[list[str]]) -> Batches:
        stamped = self._stamped(batches)
        if behind_ms := self._unset_clock_ms:
            stamped = (
                [(event[0] + behind_ms, *event[1:]) if event[0] < FIRST_DATED_MS else event for event in events]
                for events in stamped
            )
        return self._without_strays(across_nights(stamped, self._count_late) if self._is_time_of_day else stamped)

    def _count_late(self, count: int) -> None:
        self.late_lines += count

    def _stamped(self, batches: Iterable[list[str]]) -> Batches:
        """With the log's own times. A line with no stamp of its own arrived with the one before."""
        form, ports, count = self._form, self._ports, 0
        has_clock, has_colons, line_ms = self.has_clock, self._has_colons, self._line_ms
        last_ms, summed_s = None if has_clock else 0, 0.0
        for lines in batches:
            events: list[Event] = []
            for number, line in enumerate(lines, count):
                if line_ms:
                    last_ms = int(number * line_ms)
                if not (form and (found := form.pattern.match(line))):
                    if line[0] != "#" and ("$" in line or "!" in line) and last_ms is not None:
                        events.append((last_ms, self._port, NMEA, line))
                    elif line[0] != "#" and not line.isspace():
                        self.bad_lines += 1
                    continue
                try:
                    if self._are_stamps_gaps:
                        summed_s += float(found["stamp"] or 0)
                    if not (frame := form.frame(found)):
                        continue
                    if has_clock and (stamp := found["stamp"]):
                        last_ms = stamp_ms(str(summed_s) if summed_s else stamp, has_colons)
                except (ValueError, IndexError, OverflowError):
                    self.bad_lines += 1
                    continue
                if last_ms is not None:
                    bus = found["bus"] or self._port
                    events.append((last_ms, ports.get(bus, bus), CAN, frame))
            count += len(lines)
            yield events

    def _in_order(self, batches: Batches) -> Batches:
        """Some loggers repeat old messages with their old stamps. Those would pass for a clock that went back."""
        latest_ms = -DAY_MS
        for events in filter(None, batches):
            times_ms = [latest_ms, *(event[0] for event in events)]
            if times_ms == sorted(times_ms):
                latest_ms = times_ms[-1]
                yield events
                continue
            kept = []
            for event in events:
                if event[0] >= latest_ms:
                    latest_ms = event[0]
                    kept.append(event)
                elif latest_ms - event[0] <= _MAX_LATE_MS:
                    kept.append((latest_ms, *event[1:]))
            self.late_lines += len(events) - len(kept)
            if kept:
                yield kept


def is_stamped_frame(line: str) -> bool:
    """Whether a logger has put its own stamp before a CAN gateway's line."""
    stamped = (found for form in STAMP_FORMS if (found := form.pattern.match(line)))
    return any(match_line(found.groups()[-1]) for found in stamped)


def with_frames(batches: Batches) -> Batches:
    """For a logger that puts its own stamp before each line, be it NMEA 0183 or a CAN gateway's."""
    for events in batches:
        yield [converted for event in events if (converted := _as_frame(event))]


def _as_frame(event: Event) -> Event | None:
    time_ms, port, _, line = event
    if line[0] in "$!" or (matched := match_line(line)) is None:
        return event
    form, found = matched
    try:
        frame = form.frame(found)
    except ValueError:
        return time_ms, port, CAN, ""  # counted as a bad frame
    return (time_ms, found["bus"] or port, CAN, frame) if frame else None


def _are_gaps(stamps: list[str], has_colons: bool) -> bool:
    """`candump -td` stamps each line with the time since the one before."""
    if not has_colons or not all(stamp.replace(".", "", 1).isdecimal() and float(stamp) < 1000 for stamp in stamps):
        return False
    return 10 * sum(float(after) < float(before) for before, after in pairwise(stamps)) > len(stamps)
