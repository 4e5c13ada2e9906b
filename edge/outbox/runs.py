"""Which start of the service made each record, and so under which id and number it is sent.

Nothing on a disk shows that it was put back from a backup or copied. So no start carries on the numbers of another:
each takes a random id, and on the wire counts from 0. Inside the outbox the numbers run on, as release 0.1.0 expects.
"""

import secrets
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

from edge.wire.messages import OUTBOX_ID_BYTES, STREAMS, Stream
from edge.wire.ranges import ENDLESS, Range, Ranges

Numbers = dict[Stream, int]


def new_id() -> str:
    return secrets.token_hex(OUTBOX_ID_BYTES)


class Run(Struct, array_like=True, frozen=True):
    """The records of one start. They end where those of the next begin."""

    serial: int  # one more than that of the run before
    id: str
    firsts: tuple[int, ...]  # the outbox's numbers of its first records, in the order of STREAMS
    counts_from_zero: bool = True  # release 0.1.0 sends the outbox's own numbers

    def first(self, stream: Stream) -> int:
        return self.firsts[STREAMS.index(stream)]

    def offset(self, stream: Stream) -> int:
        """The outbox's number of a record, less its number on the wire."""
        return self.first(stream) if self.counts_from_zero else 0


class Runs(Struct):
    """The runs of one outbox, oldest first, and the vessel that they belong to. The last is the present one."""

    vessel: str = ""
    all: list[Run] = []

    def add(self, run_id: str, firsts: Numbers, counts_from_zero: bool = True) -> None:
        """A run that made no record is forgotten, so a crash loop leaves nothing behind."""
        numbers = tuple(firsts[stream] for stream in STREAMS)
        if self.all and self.all[-1].firsts == numbers:
            serial = self.all.pop().serial
        else:
            serial = self.all[-1].serial + 1 if self.all else 0
        self.all.append(Run(serial, run_id, numbers, counts_from_zero))

    def span(self, run: Run, stream: Stream) -> Range:
        following = run.serial + 1 - self.all[0].serial
        return run.first(stream), self.all[following].first(stream) if following < len(self.all) else ENDLESS

    def holding(self, stream: Stream, number: int) -> Run:
        return self.all[max(self._index(stream, number), 0)]

    def newest_first(self, stream: Stream, ranges: Ranges) -> Iterator[Run]:
        """Those that hold any of these numbers. One may come more than once."""
        for first, end in reversed(ranges):
            while end > first and (index := self._index(stream, end - 1)) >= 0:
                yield self.all[index]
                end = self.all[index].first(stream)

    def with_serials(self, serials: Ranges) -> list[Run]:
        oldest = self.all[0].serial
        return [run for first, end in serials for run in self.all[max(first - oldest, 0) : max(end - oldest, 0)]]

    def forget_evicted(self, kept_from: Numbers, spare: int) -> None:
        """Of the oldest runs that have no record left, keep only `spare`, so that shore can still count the loss."""
        emptied = min(self._index(stream, number) for stream, number in kept_from.items())
        del self.all[: max(emptied - spare, 0)]

    def _index(self, stream: Stream, number: int) -> int:
        return bisect_right(self.all, number, key=lambda run: run.first(stream)) - 1
