"""What each shore has confirmed, and which earlier runs it must still be asked about.

Only the present run is asked about all the time. A database that is restored loses what came last, so an earlier run is
watched until the shore has confirmed a record that was made afterwards. If a shore lacks anything that it had
confirmed, all its confirmations are void, and it is asked about every run once more.
"""

from collections.abc import Container
from functools import reduce
from itertools import islice

from msgspec import Struct

from edge.outbox.progress import Progress
from edge.outbox.runs import Numbers, Run, Runs
from edge.records.status import AbsentShore
from edge.wire.messages import STREAMS, Stream
from edge.wire.ranges import ENDLESS, Ranges, common, size, union, without

ByStream = dict[Stream, Ranges]
MAX_SHORES = 8
# A shore is gone for good once others have answered for two weeks of recording without it. No clock can falsify that.
FORGET_AFTER_MINUTES = 20_000


class ShoreProgress(Struct, omit_defaults=True):
    """What one shore's receipts have said, in the outbox's own numbers."""

    confirmed: ByStream = {}
    told_evicted: ByStream = {}
    watched: Ranges = []  # serials of runs
    proof_from: Numbers = {}  # a record from these numbers on was made after the last news of an earlier run
    heard_at_minute: int = 0  # the number that the next minute had
    missed: int = 0  # requests in a row that only other shores have answered

    @property
    def is_absent(self) -> bool:
        return self.missed >= 2

    def note(self, held: ByStream, lacks: ByStream, evicted: ByStream) -> bool:
        """Take in a receipt. `held` has only records that were sent. Returns whether any is newly confirmed."""
        if any(common(lacks[stream], self.confirmed.get(stream, [])) for stream in STREAMS):
            self.confirmed, self.told_evicted, self.watched = {}, {}, []
        before, self.confirmed = self.confirmed, _joined(self.confirmed, held)
        self.told_evicted = _joined(self.told_evicted, evicted)
        return self.confirmed != before

    def watch(self, run: Run, has_news: bool, present: Run, ends: Numbers) -> None:
        """After a receipt for `run`. `ends` are the outbox's next numbers."""
        serial = [(run.serial, run.serial + 1)]
        if has_news:
            self.watched = union(self.watched, serial)
            if run != present:
                self.proof_from = ends
        elif run != present and any(self._holds_proof(stream, present) for stream in STREAMS):
            self.watched = without(self.watched, serial)

    def _holds_proof(self, stream: Stream, present: Run) -> bool:
        first = max(self.proof_from.get(stream, 0), present.first(stream))
        return bool(common(self.confirmed.get(stream, []), [(first, ENDLESS)]))

    def runs_in_doubt(self, runs: Runs, progress: Progress, passed_over: Container[int], limit: int) -> list[Run]:
        """Newest first: those with records that were sent or evicted, and of which this shore has said nothing."""
        found: dict[int, Run] = {}
        for stream, own in progress.streams.items():
            answered = self.confirmed.get(stream, []), self.told_evicted.get(stream, [])
            doubtful = runs.newest_first(stream, without(union(own.sent, own.evicted), *answered))
            found |= {run.serial: run for run in islice((r for r in doubtful if r.serial not in passed_over), limit)}
        return [found[serial] for serial in sorted(found, reverse=True)[:limit]]


class Shores(Struct):
    """Every shore that has answered, by the name in its receipts. Those of release 0.1.0 share the empty name."""

    by_name: dict[str, ShoreProgress] = {}

    def hear(self, name: str, progress: Progress, is_first_answer: bool) -> ShoreProgress:
        """`is_first_answer` is for the first receipt from any shore for a request about the present run."""
        minute = progress.streams["minutes"].next
        shore = self.by_name.pop(name, None) or ShoreProgress()
        shore.heard_at_minute, shore.missed = minute, 0
        others = list(self.by_name.items())[1 - MAX_SHORES :]  # in the order in which they were last heard
        self.by_name = {key: one for key, one in others if minute - one.heard_at_minute < FORGET_AFTER_MINUTES}
        for other in self.by_name.values():
            other.missed += is_first_answer
        self.by_name[name] = shore
        return shore

    @property
    def is_one_late(self) -> bool:
        """Only another request can tell whether it is slow or absent."""
        return any(one.missed == 1 for one in self.by_name.values())

    def confirmed(self, stream: Stream, by_absent_too: bool = True) -> Ranges:
        """By every shore. One is absent once it has left two requests in a row to the others."""
        each = [one.confirmed.get(stream, []) for one in self.by_name.values() if by_absent_too or not one.is_absent]
        return reduce(common, each) if each else []

    def behind(self, progress: Progress) -> dict[str, AbsentShore]:
        """The absent shores that lack what the others have confirmed. Nothing aboard tells which is the real one."""
        found = {name: AbsentShore() for name, one in self.by_name.items() if one.is_absent}
        for name, absent in found.items():
            one = self.by_name[name]
            for stream, own in progress.streams.items():
                answered = one.confirmed.get(stream, []), one.told_evicted.get(stream, [])
                lacking = without(self.confirmed(stream, by_absent_too=False), *answered)
                absent.lacks += size(lacking)
                absent.evicted += size(common(lacking, own.evicted))
        return {name: absent for name, absent in found.items() if absent.lacks}


def _joined(one: ByStream, other: ByStream) -> ByStream:
    return {stream: both for stream in STREAMS if (both := union(one.get(stream, []), other.get(stream, [])))}
