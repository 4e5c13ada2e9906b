"""What each receipt request says, and what follows from each shore's answer to it."""

import secrets
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from edge.outbox.outbox import Outbox
from edge.outbox.runs import Run
from edge.outbox.shores import ByStream, ShoreProgress
from edge.wire.messages import MAX_RANGES, STREAMS, Receipt, ReceiptRequest
from edge.wire.ranges import common, shifted, union, without

_RUNS_AT_ONCE = 16
_RUNS_WHEN_SPARING = 2
_REMEMBERED = 200  # requests, since a slower shore answers them too


@dataclass
class _Asked:
    """A request, in the outbox's own numbers."""

    run: Run
    at: float
    span: ByStream
    sent: ByStream  # by then: only these can be confirmed
    losable: ByStream  # the same, less those that another receipt has already reported lacking
    evicted: ByStream


class Answer(NamedTuple):
    """What one receipt means for the sender."""

    asked_at: float
    held: ByStream
    lost: ByStream  # to be sent again


class Requests:
    """Makes one link's requests, and notes every shore's answers in the outbox. The caller holds the outbox's lock.

    A shore is asked about earlier runs only once it has answered for the present one, so they cost nothing while it is
    away. Those that are due are in `waiting`.
    """

    def __init__(self, outbox: Outbox, replay: bool) -> None:
        self._outbox, self._replay = outbox, replay
        self._number = secrets.randbelow(2**16)
        self.begin()

    def begin(self) -> None:
        """Start on a new connection."""
        self.waiting: deque[Run] = deque()
        self._asked: dict[int, _Asked] = {}
        self._covered: set[int] = set()  # the serials asked about or waiting, since the present run was
        self._last_about_earlier = self._last_answered = -1

    @property
    def are_answered(self) -> bool:
        """Those about earlier runs."""
        return not self.waiting and self._last_answered >= self._last_about_earlier

    def make(self, run: Run, in_flight: ByStream, now: float) -> ReceiptRequest:
        self._number += 1
        request, asked = ReceiptRequest(run.id, self._number, {}, {}, self._replay), _Asked(run, now, {}, {}, {}, {})
        for stream, own in self._outbox.progress.streams.items():
            first, end = self._outbox.runs.span(run, stream)
            asked.span[stream] = span = [(first, end := min(end, own.next))]
            asked.sent[stream] = asked.losable[stream] = common(union(own.sent, in_flight[stream]), span)
            asked.evicted[stream] = evicted = common(own.evicted, span)
            request.next[stream] = end - run.offset(stream)
            if evicted:
                request.evicted[stream] = shifted(evicted[:MAX_RANGES], -run.offset(stream))
        self._asked[self._number] = asked
        self._asked.pop(self._number - _REMEMBERED, None)
        if run == self._outbox.run:
            self._covered = {run.serial}
        else:
            self._last_about_earlier = self._number
        return request

    def take(self, run_id: str, receipt: Receipt, is_first: bool, is_thorough: bool) -> Answer | None:
        """None for a receipt that answers no request of this connection.

        `is_first` is for the first answer to a request about the present run. Unless `is_thorough`, only the last few
        runs are asked about.
        """
        if not (asked := self._asked.get(receipt.ask)) or asked.run.id != run_id:
            return None
        outbox, answer, lacking = self._outbox, Answer(asked.at, {}, {}), ByStream()
        for stream, own in outbox.progress.streams.items():
            lacks = shifted(union(receipt.lacks.get(stream, ())), asked.run.offset(stream))
            answer.held[stream] = without(asked.sent[stream], lacks)
            answer.lost[stream] = lost = without(common(lacks, asked.losable[stream]), own.evicted)
            # The last of so many ranges also takes in records that shore holds.
            lacking[stream] = common(lacks[: MAX_RANGES - 1], asked.span[stream])
            for other in self._asked.values() if lost else ():
                other.losable[stream] = without(other.losable[stream], lost)
        is_present = asked.run == outbox.run
        shore = outbox.shores.hear(receipt.shore, outbox.progress, is_first)
        has_news = shore.note(answer.held, lacking, asked.evicted)
        shore.watch(asked.run, has_news, outbox.run, outbox.progress.ends())
        for stream in STREAMS:
            outbox.progress.streams[stream].confirmed = outbox.shores.confirmed(stream)
        self._last_answered = max(self._last_answered, receipt.ask)
        if not self.waiting and receipt.ask >= self._last_about_earlier and (is_present or is_thorough):
            self._follow_up(shore, is_present, _RUNS_AT_ONCE if is_thorough else _RUNS_WHEN_SPARING)
        elif is_present:
            self._follow_up(shore, is_present, _RUNS_WHEN_SPARING)
        return answer

    def _follow_up(self, shore: ShoreProgress, with_watched: bool, limit: int) -> None:
        runs = self._outbox.runs
        watched = runs.with_serials(shore.watched)[-limit - 1 :] if with_watched else []
        for run in (*shore.runs_in_doubt(runs, self._outbox.progress, self._covered, limit), *reversed(watched)):
            if run.serial not in self._covered:
                self._covered.add(run.serial)
                self.waiting.append(run)
