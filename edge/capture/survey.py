"""A quick pass over captures: which lines are copies, and how each file begins and ends."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from edge.capture.misdating import Misdating
from edge.capture.recordings.recording import Recording
from edge.capture.recordings.stamps import parse_event
from edge.records.events import BOOT, CLOCK, CONFIG, GATEWAY, TICK, UNSET, UNTRUSTED, Event, clock_step

# Two gateways can write the same tick, but not this many same lines in a row.
_PROOF_LINES = 20


@dataclass(eq=False)
class Survey:
    """One capture, without the lines that another has too."""

    recording: Recording
    line_count: int = 0
    first_stamp_ms: int = 0  # as written, before any step of the clock
    end_ms: int = 0
    begins_with_boot: bool = False
    # When the clock was set, and whether it could be trusted from then on. A file may have none.
    clocks: list[tuple[int, bool]] = field(default_factory=list)
    clock_events: list[Event] = field(default_factory=list)  # the boots too, as written
    config_ids: set[str] = field(default_factory=set)
    holds: dict[str, int] = field(default_factory=dict)  # where it has the first lines of the files that were asked for

    @property
    def start_ms(self) -> int:
        return self.recording.start_ms or 0

    def redate(self, misdating: Misdating) -> None:
        first_ms, *later_ms = misdating.errors_ms
        self.first_stamp_ms -= first_ms
        self.end_ms -= misdating.errors_ms[-1]
        self.clocks = [(at_ms - ms, is_trusted) for (at_ms, is_trusted), ms in zip(self.clocks, later_ms, strict=True)]
        self.recording.redate(misdating)


def survey_captures(captures: list[Recording]) -> list[Survey]:
    """Sets `copied_lines` of each that begins with lines of another. One that has nothing else is left out."""
    openings = {capture: next(_event_lines(capture), "") for capture in captures}
    wanted = set(openings.values())
    surveys = sorted((_survey(capture, wanted) for capture in captures), key=lambda survey: -survey.line_count)
    holders: dict[str, list[tuple[int, Survey]]] = {}
    for rank, survey in enumerate(surveys):
        for line in survey.holds:
            holders.setdefault(line, []).append((rank, survey))
    copies: dict[Survey, tuple[int, Survey]] = {}
    for rank, survey in enumerate(surveys):
        opening = openings[survey.recording]
        for other_rank, other in holders.get(opening, ()):
            # Of files that begin alike, the longest is the original.
            if other is not survey and (other.holds[opening] or other_rank < rank):
                count = _common_lines(survey, other, other.holds[opening])
                if count > copies.get(survey, (0, other))[0]:
                    copies[survey] = count, other
    for survey, (count, other) in copies.items():
        survey.recording.leave_out(count, other.recording.name)
    surveys = [_survey(survey.recording, set()) if survey in copies else survey for survey in surveys]
    return [survey for survey in surveys if survey.recording.start_ms is not None]


def _event_lines(capture: Recording) -> Iterator[str]:
    return (line for line in chain.from_iterable(capture.new_reader()) if line[0] != "#")


def _common_lines(copy: Survey, original: Survey, start: int) -> int:
    count = 0
    pairs = zip(_event_lines(copy.recording), islice(_event_lines(original.recording), start, None), strict=False)
    for line, other in pairs:
        if line != other:
            return count if count >= _PROOF_LINES else 0
        count += 1
    return count


def _survey(capture: Recording, wanted: set[str]) -> Survey:
    survey, first = Survey(capture), None
    for batch in capture.capture_lines(capture.new_reader()):
        lines = [line for line in batch if line[0] != "#"]
        for line in wanted.intersection(lines):
            survey.holds.setdefault(line, survey.line_count + lines.index(line))
        survey.line_count += len(lines)
        first = first or next(filter(None, map(parse_event, lines)), None)
        if last := next(filter(None, map(parse_event, reversed(lines))), None):
            survey.end_ms = last[0]
        for line in [line for line in lines if f" {GATEWAY} " in line and f" {TICK}" not in line]:
            if event := parse_event(line):
                _note(survey, event)
    if first:
        survey.first_stamp_ms = first[0] - (clock_step(first[3])[0] if first[2] == CLOCK else 0)
        survey.begins_with_boot = first[2] == BOOT
    return survey


def _note(survey: Survey, event: Event) -> None:
    time_ms, _, kind, payload = event
    if kind in (BOOT, CLOCK):
        survey.clock_events.append(event)
        survey.clocks.append((time_ms, (clock_step(payload)[1] if kind == CLOCK else UNSET) not in UNTRUSTED))
    elif kind == CONFIG:
        survey.config_ids.add(payload.partition(" ")[0])
