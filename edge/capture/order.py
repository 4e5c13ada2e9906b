"""Putting captures in the order in which they were recorded, by what is in them.

Names and numbers start again with each install, and a clock can be wrong. So a file comes after the one that it
carries on from, and only where that leaves a choice does trusted time decide.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise
from math import inf

from edge.capture.folder import CAPTURE_NAME
from edge.capture.misdating import Misdating, clock_errors_ms
from edge.capture.recordings.recording import Recording
from edge.capture.survey import Survey, survey_captures
from edge.errors import UserError
from edge.records.events import RX, TCP_RX
from edge.records.times import iso_time

# A file that begins this close to the end of another carries on from it, and does not overlap it.
_JOIN_MS = 5_000

Before = dict[Survey, Survey]  # the file that each carries on from


def capture_streams(captures: list[Recording]) -> list[list[Recording]]:
    """Each stream is to be read file after file. There are several only if different ports were recorded at once.

    Raises UserError for captures that cannot be one vessel's history.
    """
    _require_one_vessel(captures)
    if len(captures) == 1 and captures[0].origin:
        return [captures]
    files = sorted(survey_captures(captures), key=lambda file: (file.start_ms, file.end_ms))
    for file in files:
        file.recording.config_ids = file.config_ids
    before = _stated_links(files)
    _infer_links(files, before)
    _undo_false_dates(files, before)
    files.sort(key=lambda file: (file.start_ms, file.end_ms))
    clocks = _Clocks(files, before)
    streams: list[list[Survey]] = []
    for file in _in_order(files, before, clocks):
        stream = _stream_for(file, streams, before, clocks)
        if stream and file.start_ms < stream[-1].end_ms - _JOIN_MS and not clocks.begins_trusted(file):
            file.recording.step_back_ms = file.start_ms - stream[-1].end_ms
            file.recording.is_place_a_guess |= not file.recording.origin
        stream.append(file)
    _require_separate_meters(streams)
    return [[file.recording for file in stream] for stream in streams]


def _require_one_vessel(captures: list[Recording]) -> None:
    examples = {capture.origin.vessel: capture.name for capture in reversed(captures) if capture.origin}
    if len(examples) > 1:
        found = ", ".join(f"{vessel!r} ({name})" for vessel, name in sorted(examples.items()))
        raise UserError(f"the captures are of {len(examples)} vessels: {found}. Replay each vessel's files separately.")


def _stated_links(files: list[Survey]) -> Before:
    """From the files' origins: each run in order, and its first file after the last of the run before."""
    runs: dict[str, list[Survey]] = {}
    stated = [(origin, file) for file in files if (origin := file.recording.origin)]
    for origin, file in sorted(stated, key=lambda pair: pair[0].file):
        runs.setdefault(origin.run, []).append(file)
    before = {later: earlier for run in runs.values() for earlier, later in pairwise(run)}
    for origin, file in stated:
        if file not in before and origin.after in runs:
            _link(before, runs[origin.after][-1], file)
    return before


def _infer_links(files: list[Survey], before: Before) -> None:
    """From the stamps: rotation leaves no gap, and a start with no clock carries on from the last time recorded."""
    loose = sorted((file for file in files if file not in before), key=lambda file: file.first_stamp_ms)
    stamps_ms, taken = [file.first_stamp_ms for file in loose], set(before.values())
    ends = [file for file in files if file not in taken]
    joins = [
        (earlier, later)
        for earlier in ends
        for later in loose[bisect_left(stamps_ms, earlier.end_ms) : bisect_right(stamps_ms, earlier.end_ms + _JOIN_MS)]
    ]
    joins.sort(key=lambda join: _doubt_of_join(*join))
    for earlier, later in joins:
        if earlier not in taken and later not in before and _link(before, earlier, later):
            taken.add(earlier)
    # A system clock that was wrong to the end of one run is as wrong at the start of the next.
    clocks = _Clocks(files, before)
    for earlier in sorted(ends, key=lambda file: -file.end_ms):
        if earlier not in taken and not earlier.recording.origin and not clocks.ends_trusted(earlier):
            following = (file for file in loose[bisect_left(stamps_ms, earlier.end_ms) :] if file not in before)
            if (following_file := next(following, None)) and following_file.begins_with_boot:
                _link(before, earlier, following_file)


def _undo_false_dates(files: list[Survey], before: Before) -> None:
    after = _successors(files, before)
    for first in after[None]:
        run = [first]
        while after[run[-1]]:
            run.append(after[run[-1]][0])
        errors_ms = [0, *clock_errors_ms([event for file in run for event in file.clock_events])]
        at = 0
        for file in run:
            own_ms = errors_ms[at : at + len(file.clock_events) + 1]
            at += len(file.clock_events)
            # An origin shows a later release, which has judged its dates itself.
            if any(own_ms) and not file.recording.origin:
                file.redate(Misdating(own_ms))


def _doubt_of_join(earlier: Survey, later: Survey) -> tuple[bool, bool, int]:
    """An hour that the clock repeated ends twice. Only in such a tie do the files' numbers count."""
    return later.begins_with_boot, _number(later) != _number(earlier) + 1, later.first_stamp_ms - earlier.end_ms


def _number(file: Survey) -> int:
    name = CAPTURE_NAME.fullmatch(file.recording.path.name)
    return file.recording.number or (int(name[1]) if name else 0)


def _link(before: Before, earlier: Survey, later: Survey) -> bool:
    """False if it would close a circle."""
    ancestor: Survey | None = earlier
    while ancestor is not None and ancestor is not later:
        ancestor = before.get(ancestor)
    if ancestor is None:
        before[later] = earlier
    return ancestor is None


def _successors(files: list[Survey], before: Before) -> dict[Survey | None, list[Survey]]:
    """Under None are the files that carry on from no other."""
    after: dict[Survey | None, list[Survey]] = {None: [], **{file: [] for file in files}}
    for file in files:
        after[before.get(file)].append(file)
    return after


class _Clocks:
    """When each file's clock could be trusted. One that says nothing is as the file before it, or else trusted."""

    def __init__(self, files: list[Survey], before: Before) -> None:
        after = _successors(files, before)
        self._states: dict[Survey, list[tuple[int, bool]]] = {}
        walk = list(after[None])
        for file in walk:
            walk += after[file]
            is_trusted = self.ends_trusted(before[file]) if file in before else True
            if not file.begins_with_boot:
                self._states[file] = [(file.start_ms, is_trusted), *file.clocks]
            else:  # its first clock event dates all that went before
                self._states[file] = file.clocks[1:] or file.clocks
        # The first trusted time in each file, or in those that carry on from it.
        self.anchor_ms: dict[Survey, float] = {}
        for file in reversed(walk):
            own_ms = next((time_ms for time_ms, is_trusted in self._states[file] if is_trusted), None)
            later_ms = min((self.anchor_ms[later] for later in after[file]), default=inf)
            self.anchor_ms[file] = later_ms if own_ms is None else own_ms

    def begins_trusted(self, file: Survey) -> bool:
        return self._states[file][0][1]

    def ends_trusted(self, file: Survey) -> bool:
        return self._states[file][-1][1]


def _in_order(files: list[Survey], before: Before, clocks: _Clocks) -> Iterator[Survey]:
    after, ranks = _successors(files, before), {file: rank for rank, file in enumerate(files)}

    def turn(file: Survey) -> tuple[float, int]:
        earlier, time_ms = before.get(file), clocks.anchor_ms[file]
        if time_ms == inf and earlier is None:
            time_ms, file.recording.is_place_a_guess = file.start_ms, len(after[None]) > 1
        # Where a disk was put back, two runs carry on from one, and the run with no clock goes last.
        elif time_ms == inf and earlier and after[earlier] == [file] and file.start_ms >= earlier.end_ms - _JOIN_MS:
            time_ms = -inf
        return time_ms, ranks[file]

    ready = sorted(map(turn, after[None]))
    while ready:
        yield (file := files[heapq.heappop(ready)[1]])
        for later in after[file]:
            heapq.heappush(ready, turn(later))


def _stream_for(file: Survey, streams: list[list[Survey]], before: Before, clocks: _Clocks) -> list[Survey]:
    """A new one, if by trusted clocks the file begins before each of them has ended."""
    for stream in chain(
        (stream for stream in streams if stream[-1] is before.get(file)),
        (stream for stream in streams if file.start_ms >= stream[-1].end_ms - _JOIN_MS),
        (stream for stream in streams if not (clocks.begins_trusted(file) and clocks.ends_trusted(stream[-1]))),
    ):
        return stream
    streams.append([])
    return streams[-1]


def _require_separate_meters(streams: list[list[Survey]]) -> None:
    @cache
    def buses(file: Survey) -> set[str]:
        return {event[1] for events in file.recording.events() for event in events if event[2] in (RX, TCP_RX)}

    for at, stream in enumerate(streams):
        for one, other in ((one, other) for other in chain(*streams[at + 1 :]) for one in stream):
            start_ms, end_ms = max(one.start_ms, other.start_ms), min(one.end_ms, other.end_ms)
            are_gateways = one.recording.origin and other.recording.origin
            if end_ms - start_ms > _JOIN_MS and (are_gateways or buses(one) & buses(other)):
                raise UserError(
                    f"{one.recording.name} and {other.recording.name} both cover {iso_time(start_ms // 1000)} to "
                    f"{iso_time(end_ms // 1000)}, with different readings. They are of two vessels or two gateways, "
                    "and together they would give wrong fuel. Replay them separately."
                )
