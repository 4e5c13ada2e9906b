"""One recorded file: what form it has, when it starts, and its events."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

from drivers.can.sentences import is_wrapped
from drivers.can.text import TextForm, unsupported_form, usual_form
from drivers.nmea0183.decode import DAY_MS, GOOD, OTHER, decode_line
from edge.capture.misdating import Misdating, rough_length
from edge.capture.recordings.can_log import CanLog, is_stamped_frame, with_frames
from edge.capture.recordings.false_times import FalseTimes
from edge.capture.recordings.gps_time import Fix, GpsClock, date_lines, dated_times_ms, find_fixes, first_time
from edge.capture.recordings.joined import Part, joined_parts, refusing_disorder
from edge.capture.recordings.lines import MAX_LINE_CHARS, LineReader
from edge.capture.recordings.nights import Stretches, across_nights
from edge.capture.recordings.stamps import STAMP_FORMS, StampForm
from edge.capture.redate import Redater
from edge.capture.text import CaptureParser, Origin, parse_origin
from edge.errors import UserError
from edge.records.events import BOOT, CLOCK, FORMAT_VERSION, GATEWAY, NMEA, SETTINGS, Event
from edge.records.times import iso_time

# The form and the date must show within this much of the start.
_HEAD_BYTES = 4_000_000
_HEAD_LINES = 2_000
_CAPTURE_LINE = re.compile(r"\d{4}-\d\d-\d\dT\S+ \S+ [a-z-]+( |$)")
_LEAP_MS = 60_000
_DISAGREE_MS = 900_000
_SIGNATURES = {
    b"PK": "a zip archive or an Excel workbook",
    b"%PDF": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"SQLite": "an SQLite database",
    b"\xff\xfe": "UTF-16 text. Save it again as ANSI or UTF-8",
    b"\xfe\xff": "UTF-16 text. Save it again as ANSI or UTF-8",
    b"BZh": "bzip2 data. Unpack it first",
    b"\xfd7zXZ": "xz data. Unpack it first",
    b"\x28\xb5\x2f\xfd": "zstd data. Unpack it first",
    b"<": "XML, GPX or HTML",
    b"{": "JSON",
    b"[": "a config file or JSON",
}


Stamper = Callable[[Iterator[list[str]]], Iterator[list[Event]]]


class NotARecording(UserError):
    pass


class Recording:
    """Making one reads the start of the file, and raises UserError if it cannot be replayed.

    With a `part`, it is one of the captures that were joined into the file, and `number` counts them from 1.
    """

    def __init__(self, path: Path, lines_per_s: float | None = None, part: Part | None = None, number: int = 0) -> None:
        self.path = path
        self.number = number
        self.name = f"{path} (capture {number})" if part else str(path)
        self._part = part
        self.size_bytes = path.stat().st_size
        self.is_capture = False
        self.has_date = True
        self.has_clock = True
        self.start_ms: int | None = None  # None for a capture with no events
        self.end_ms = 0  # as far as it has been read
        self.shift_ms = 0
        self.skipped_lines = 0
        self.reader = self.new_reader()
        # What a gateway's capture says of itself at its start.
        self.origin: Origin | None = None
        self.settings = ""
        # What follows from the other captures that it is read with.
        self.config_ids: set[str] = set()
        self.is_place_a_guess = False
        self.step_back_ms = 0  # its clock was not trusted, and began this far before the end of the last file
        self._copied_lines, self._original = 0, self.name
        self._port = str(path)
        self._doubt = ""
        self.can_log: CanLog | None = None
        self._stretches: Stretches | None = None
        self._misdating, self._gps_error_ms = Misdating(), 0
        self._stamp: Stamper = self._choose_form(lines_per_s)

    def new_reader(self) -> LineReader:
        return LineReader(self.path, self._part)

    def split(self) -> list["Recording"]:
        """The captures that were joined into this file, or else itself alone."""
        parts = joined_parts(self.path) if self.is_capture else []
        if len(parts) < 2:
            return [self]
        captures = [Recording(self.path, part=part, number=number) for number, part in enumerate(parts, 1)]
        offsets = [*(part.offset for part in parts), self.size_bytes]
        for capture, (start, stop) in zip(captures, pairwise(offsets), strict=True):
            capture.size_bytes = stop - start
        return captures

    def events(self) -> Iterator[list[Event]]:
        self.reader, self.skipped_lines = self.new_reader(), 0
        step_ms = self.step_back_ms
        for events in self._stamp(self._lines(self.reader)):
            if step_ms and events:
                at = int(events[0][2] == BOOT)
                events.insert(at, (events[0][0], GATEWAY, CLOCK, f"{step_ms} system"))
                step_ms = 0
            if self.shift_ms:
                events = [(time_ms + self.shift_ms, port, kind, payload) for time_ms, port, kind, payload in events]
            if events:
                self.end_ms = events[-1][0]
                yield events

    def leave_out(self, line_count: int, original: str) -> None:
        """Pass over a capture's first events, which `original` has too."""
        self._copied_lines, self._original = line_count, original
        self._read_capture_start()

    def redate(self, misdating: Misdating) -> None:
        """Read a capture without the false dates that its gateway followed."""
        self._misdating, self._gps_error_ms = misdating, max(map(abs, misdating.errors_ms))
        self._read_capture_start()

    def capture_lines(self, batches: Iterable[list[str]]) -> Iterator[list[str]]:
        """Without those that are left out."""
        to_pass = self._copied_lines
        for lines in batches:
            comments, at = [], 0
            while to_pass and at < len(lines):
                if lines[at][0] == "#":
                    comments.append(lines[at])
                else:
                    to_pass -= 1
                at += 1
            yield comments + lines[at:] if at else lines

    def notices(self) -> Iterator[str]:
        if self._copied_lines:
            share = "all its" if self.start_ms is None else f"its first {self._copied_lines:,}"
            yield f"{self.name}: {share} lines are also in {self._original}. They were read once."
        if self.is_place_a_guess:
            yield (
                f"{self.name} has no trusted time, so its place among the other captures is a guess. "
                "If it is wrong, so is the fuel recovered before and after it."
            )
        if self._doubt and not self.shift_ms:
            yield f"{self.name}: {self._doubt}"
        if self.can_log:
            yield from (f"{self.name}: {notice}" for notice in self.can_log.notices())
        if self._stretches:
            yield from (f"{self.name}: {notice}" for notice in self._stretches.notices())
        if self._gps_error_ms:
            error = rough_length(self._gps_error_ms)
            yield f"{self.name}: for a time its GPS was {error} out. Those readings were dated by the time around them."
        if self.reader.is_damaged:
            yield f"{self.name}: the gzip data is damaged. It was read up to that point."
        if self.reader.long_lines:
            yield f"{self.name}: skipped {self.reader.long_lines:,} lines of over {MAX_LINE_CHARS:,} characters."
        if self.skipped_lines:
            yield f"{self.name}: skipped {self.skipped_lines:,} lines whose time stamp is missing or stray."

    def _lines(self, reader: LineReader) -> Iterator[list[str]]:
        yield from reader
        # We end every line that we write, so a capture's unfinished one was cut.
        if reader.unfinished and not self.is_capture:
            yield [reader.unfinished]

    def _reread(self, stamp: Stamper) -> Iterator[list[Event]]:
        """All the events once more, in the middle of a reading whose count of skipped lines must stand."""
        skipped_lines = self.skipped_lines
        yield from stamp(self._lines(self.new_reader()))
        self.skipped_lines = skipped_lines

    def _head(self, enough: Callable[[list[str]], bool]) -> list[str]:
        head: list[str] = []
        for lines in self._head_batches():
            head += lines
            if enough(head):
                break
        return head

    def _head_batches(self) -> Iterator[list[str]]:
        reader = self.new_reader()
        for batches, lines in enumerate(self._lines(reader)):
            yield lines
            if reader.bytes_read > _HEAD_BYTES or batches > 64:
                return

    def _choose_form(self, lines_per_s: float | None) -> Stamper:
        head = self._head(lambda lines: any(map(_has_data, lines[-200:])) or bool(usual_form(lines[-200:])))
        version = re.match(r"# edge capture (\d+)", head[0]) if head else None
        if version and int(version[1]) > FORMAT_VERSION:
            raise UserError(f"{self.name} is a capture of format {version[1]}. Upgrade harbour-edge to read it.")
        if version or self._part or (head and _is_usual(_CAPTURE_LINE, head[:50], share=0.6)):
            self.is_capture = True
            self.origin = parse_origin(head[1]) if len(head) > 1 else None
            self._read_capture_start()
            if version:
                return self._capture_events
            return lambda batches: refusing_disorder(self._capture_events(batches), self.name)
        if can_form := usual_form(head[:200]):
            return self._follow_can_log(can_form, lines_per_s)
        sample = [line for line in head[:_HEAD_LINES] if _has_data(line)] or list(filter(_has_data, head))
        # Binary data can hold what looks like a sentence, and an iKonvert writes real ones.
        if not any(map(_has_reading, sample)) and (what := unsupported_form("\n".join(head[:200]))):
            raise UserError(f"{self.name} is {what}.")
        if not sample:
            raise NotARecording(
                f"{self.name} holds no NMEA sentence, Modbus frame or CAN frame. It seems to be {_guess(head)}."
            )
        fixes = find_fixes(head[:_HEAD_LINES])
        forms = [form for form in STAMP_FORMS if _is_usual(form.pattern, sample[:200], share=0.25)]
        if forms:
            stamp = self._follow_logger(forms, head[:_HEAD_LINES], fixes)
            return (lambda batches: with_frames(stamp(batches))) if any(map(is_stamped_frame, sample)) else stamp
        # From a cold start, a receiver's RMC takes minutes to get a date.
        if not fixes or (not _is_dated(fixes) and any(fix.clock.endswith("RMC") for fix in fixes)):
            fixes = find_fixes(self._head(lambda lines: _is_dated(find_fixes(lines[-200:]))))
        if fixes:
            return self._follow_gps(fixes)
        if any(map(is_wrapped, sample)):
            return self._follow_can_log(None, lines_per_s)
        if lines_per_s is None:
            raise UserError(
                f"{self.name} has no clock: no logger's time stamps, and no time in an RMC, GGA, GLL or ZDA sentence. "
                "Say how fast its lines arrived with --rate, such as --rate 10 for ten a second."
            )
        self.has_date, self.has_clock, self.start_ms = False, False, 0
        return lambda batches: self._paced_events(batches, lines_per_s)

    def _follow_can_log(self, form: TextForm | None, lines_per_s: float | None) -> Stamper:
        log = self.can_log = CanLog(
            self.path, form, self._head_batches, lines_per_s, self._without_strays, self._reread
        )
        if log.start_ms is None:
            raise UserError(
                f"{self.name} is a CAN log, but it starts with no J1939 or NMEA 2000 message that edge can use. "
                "Other protocols, such as CANopen and makers' own, are unsupported."
            )
        self.start_ms, self.has_date, self.has_clock = log.start_ms, log.has_date, log.has_clock
        if log.gps_start_ms is not None:
            self._compare_with_gps(log.start_ms, log.gps_start_ms)
        return log.events

    def _compare_with_gps(self, start_ms: int, gps_ms: int) -> None:
        if abs(start_ms - gps_ms) > _DISAGREE_MS:
            self._doubt = f"its logger's clock starts at {iso_time(start_ms // 1000)}, but its GPS says "
            self._doubt += f"{iso_time(gps_ms // 1000)}. The logger's is used; --start sets another."

    def _follow_gps(self, fixes: list[Fix]) -> Stamper:
        false_times = FalseTimes(first_time(fixes)[0], lambda: self._lines(self.new_reader()))
        lead, start_ms, has_date = first_time(false_times.corrected(fixes))
        self.start_ms, self.has_date = start_ms, has_date

        def stamp(batches: Iterator[list[str]]) -> Iterator[list[Event]]:
            yield from date_lines(batches, self._port, GpsClock(lead, start_ms, has_date), false_times.corrected)
            self._gps_error_ms = false_times.greatest_error_ms

        return stamp

    def _follow_logger(self, forms: list[StampForm], head: list[str], fixes: list[Fix]) -> Stamper:
        """Several forms fit where the day and the month can be read either way round."""
        _, gps_ms, is_gps_dated = first_time(fixes) if fixes else ("", 0, False)
        starts_ms = {form: _first_ms(self._logged_events(iter([head]), form)) for form in forms}
        usable = {form: start_ms for form, start_ms in starts_ms.items() if start_ms is not None}
        if not usable:
            raise UserError(f"{self.name}: its time stamps are no real dates, such as in {head[0][:40]!r}.")
        form = next((form for form in usable if is_gps_dated and abs(usable[form] - gps_ms) < DAY_MS), None)
        form = form or next(iter(usable))
        start_ms, day_ms = usable[form], 0
        if not form.has_date:
            self.has_date = is_gps_dated
            day_ms = round((gps_ms - start_ms) / DAY_MS) * DAY_MS if is_gps_dated else 0
        self.start_ms = start_ms + day_ms
        if is_gps_dated:
            self._compare_with_gps(self.start_ms, gps_ms)
        elif len(set(usable.values())) > 1:
            self._doubt = "its dates were read with the month first. If the day comes first, give --start."
        stamp = partial(self._logged_events, form=form)
        if form.has_date:
            return stamp
        gps = (lambda: dated_times_ms) if is_gps_dated else None
        stretches = self._stretches = Stretches(day_ms, gps, lambda: self._reread(stamp), keeps_time_of_day=True)
        return lambda batches: stretches.dated(stamp(batches))

    def _read_capture_start(self) -> None:
        opening: list[Event] = []
        for events in self._capture_events(self._lines(self.new_reader())):
            opening += events[:3]  # at most a boot and its clock come before the config
            if len(opening) >= 3:
                break
        self.start_ms = opening[0][0] if opening else None
        self.settings = sys.intern(next((payload for _, _, kind, payload in opening if kind == SETTINGS), ""))

    def _capture_events(self, batches: Iterator[list[str]]) -> Iterator[list[Event]]:
        def parsed() -> Iterator[list[Event]]:
            parser, redater = CaptureParser(), Redater()
            yield from map(redater.feed, self._misdating.undone(map(parser.parse, self.capture_lines(batches))))
            self.skipped_lines += parser.damaged_lines
            yield redater.flush()

        return self._without_strays(parsed())

    def _logged_events(self, batches: Iterator[list[str]], form: StampForm) -> Iterator[list[Event]]:
        def parsed() -> Iterator[list[Event]]:
            time_ms = None
            for lines in batches:
                events = []
                for line in lines:
                    source = ""
                    if found := form.pattern.match(line):
                        try:
                            time_ms, source, line = form.read(found)
                        except (ValueError, KeyError):
                            self.skipped_lines += 1
                            continue
                    # A line with no stamp of its own arrived with the one before.
                    if line and time_ms is not None:
                        events.append((time_ms, source or self._port, NMEA, line))
                yield events

        return self._without_strays(parsed() if form.has_date else across_nights(parsed(), self._count_skipped))

    def _count_skipped(self, count: int) -> None:
        self.skipped_lines += count

    def _paced_events(self, batches: Iterator[list[str]], lines_per_s: float) -> Iterator[list[Event]]:
        count = 0
        for lines in batches:
            yield [(int(1000 * n / lines_per_s), self._port, NMEA, line) for n, line in enumerate(lines, count)]
            count += len(lines)

    def _without_strays(self, batches: Iterator[list[Event]]) -> Iterator[list[Event]]:
        """Drop a lone stamp from the future: time never runs backwards, so it would hide all that follows."""
        waiting: list[Event] = []
        for batch in chain(batches, [None]):
            if batch is None:
                yield waiting
                return
            events = waiting + batch
            times_ms = [event[0] for event in events]
            if times_ms != sorted(times_ms):
                kept = [
                    event
                    for at, event in enumerate(events[:-1])
                    if event[0] - times_ms[at + 1] < _LEAP_MS
                    or (event[0] - times_ms[at - 1] < _LEAP_MS if at else waiting)
                ]
                self.skipped_lines += len(events) - 1 - len(kept)
                events = [*kept, events[-1]]
            # The last two wait, so that each event is judged between its neighbours.
            events, waiting = events[:-2], events[-2:]
            yield events


def _first_ms(batches: Iterator[list[Event]]) -> int | None:
    return next((events[0][0] for events in batches if events), None)


def _is_usual(pattern: re.Pattern[str], lines: list[str], share: float) -> bool:
    return sum(bool(pattern.match(line)) for line in lines) >= share * len(lines)


def _is_dated(fixes: list[Fix]) -> bool:
    return any(fix.day is not None for fix in fixes)


def _has_data(line: str) -> bool:
    is_sentence = any(s.outcome is GOOD or (s.outcome is OTHER and len(s.address) >= 4) for s in decode_line(line))
    return is_sentence or is_stamped_frame(line)


def _has_reading(line: str) -> bool:
    return is_wrapped(line) or any(s.outcome is GOOD for s in decode_line(line)) or is_stamped_frame(line)


def _guess(head: list[str]) -> str:
    text = "\n".join(head[:50])
    if not text.strip():
        return "empty"
    for signature, kind in _SIGNATURES.items():
        if text.encode("latin-1").startswith(signature):
            return kind
    if sum(not (char.isprintable() and char.isascii()) and char not in "\n\t" for char in text) > len(text) / 10:
        return "binary data, or a serial line recorded at the wrong baud rate"
    if any(all(separator in line for line in head[:50][-5:]) for separator in ",;\t"):
        return "a table. `edge train`, `edge predict` and `edge clean` read those"
    return "ordinary text"
