"""Several recordings as one stream of events in time order."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path

from drivers.nmea0183.decode import DAY_MS
from edge.capture.order import capture_streams
from edge.capture.recordings.recording import NotARecording, Recording
from edge.config.load import Config
from edge.errors import UserError
from edge.records.events import Event
from edge.records.times import parse_time_s

_TIME = itemgetter(0)


def is_recording(path: Path) -> bool:
    try:
        Recording(path, lines_per_s=1)
    except NotARecording:
        return False
    return True


def carries_config(path: Path) -> bool:
    return is_recording(path) and bool(Recording(path, lines_per_s=1).settings)


def open_recordings(paths: Iterable[Path], start: str | None = None, rate: float | None = None) -> list[Recording]:
    """A folder stands for the files in it, and a file of joined captures for each of them.

    `start` dates those that have no date or, if all have one, moves them.
    """
    files: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(file for file in path.glob("[!.]*") if file.is_file()) if path.is_dir() else [path]
        if not inside:
            raise UserError(f"{path} is an empty folder.")
        if path.exists() and not (path.is_dir() or path.is_file()):
            raise UserError(f"{path} is a device or a pipe. Replay reads files; `edge run` reads ports.")
        files |= {file.resolve(): file for file in inside}
    recordings = [r for path in files.values() for r in Recording(path, rate).split() if r.start_ms is not None]
    if start is not None and recordings:
        start_ms = round(parse_time_s(start) * 1000)
        undated = [recording for recording in recordings if not recording.has_date]
        for group in ([r for r in undated if r.has_clock], [r for r in undated if not r.has_clock]):
            _move(group, start_ms, keep_time_of_day=":" not in start)
        if not undated:
            _move(recordings, start_ms, keep_time_of_day=":" not in start)
    return recordings


def name_buses(recordings: list[Recording], config: Config) -> None:
    """Give each bus in another logger's CAN log to the port that has its interface."""
    on_can = {port.url.removeprefix("can://"): name for name, port in config.ports.items() if "can://" in port.url}
    for recording in recordings:
        if recording.can_log:
            recording.can_log.name_buses(on_can)


def _move(recordings: list[Recording], start_ms: int, keep_time_of_day: bool) -> None:
    first_ms = min(map(_start_ms, recordings), default=0)
    for recording in recordings:
        recording.shift_ms = start_ms - (first_ms - first_ms % DAY_MS if keep_time_of_day else first_ms)
        recording.has_date = True


def _start_ms(recording: Recording) -> int:
    return (recording.start_ms or 0) + recording.shift_ms


def streams_of(recordings: list[Recording]) -> list[list[Recording]]:
    """A stream's files follow one another, whatever the clock did. Raises UserError if captures do not fit together."""
    logs = [[recording] for recording in recordings if not recording.is_capture]
    streams = logs + capture_streams([recording for recording in recordings if recording.is_capture])
    return sorted(streams, key=lambda stream: (_start_ms(stream[0]), stream[0].path))


def merged_events(streams: list[list[Recording]]) -> Iterator[list[Event]]:
    """A file is opened when its time comes, so a year of captures needs no more memory than a day."""
    waiting = streams[::-1]
    reading: list[tuple[list[Event], Iterator[list[Event]]]] = []
    while True:
        reading = [(batch, rest) for events, rest in reading if (batch := events or next(rest, []))]
        horizon_ms = min((events[-1][0] for events, _ in reading), default=None)
        if waiting and (horizon_ms is None or _start_ms(waiting[-1][0]) < horizon_ms):
            reading.append(([], chain.from_iterable(map(Recording.events, waiting.pop()))))
            continue
        if horizon_ms is None:
            return
        merged: list[Event] = []
        for events, _ in reading:
            count = len(events) if events[-1][0] == horizon_ms else bisect_right(events, horizon_ms, key=_TIME)
            merged += events[:count]
            del events[:count]
        yield sorted(merged, key=_TIME) if len(reading) > 1 else merged
