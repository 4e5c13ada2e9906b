"""One stream's progress on one link: what it wants to send, in what size, and when it has to hold back."""

from collections.abc import Callable

from edge.outbox.progress import StreamProgress
from edge.wire.messages import MAX_RECORDS, BadMessage
from edge.wire.newer import WireRecord
from edge.wire.ranges import Range, Ranges, common, union, without

_MAX_ENTRIES = 200  # in a message
_SMALLEST_MESSAGE_BYTES = 500
_LONGEST_PAUSE_S = 900.0


def pause_s(setbacks: int) -> float:
    return float(min(2 ** min(setbacks, 20), _LONGEST_PAUSE_S))


class StreamSender:
    """Chooses one stream's next records and their batch, and notes acknowledgements and receipts in `progress`.

    The caller holds the outbox's lock for whatever reads or changes `progress`.
    """

    def __init__(self, progress: StreamProgress, message_bytes: int) -> None:
        self.progress = progress
        self.entries = 8  # how many made a full message last time
        self.current_from = 0  # below this is backlog
        self.due_to = 0  # from this on, records wait for their batch
        self.too_large: Ranges = []
        self.resume_at = 0.0
        self._message_bytes = self._full_message_bytes = message_bytes
        self._lacking: Ranges = []  # sent before, in vain
        self._setbacks = 0
        self._refusal = ""  # while there is one, new records wait for `resume_at` too

    @property
    def problem(self) -> str:
        if self._refusal:
            return self._refusal
        if self.too_large:
            return "a record is too large for the broker"
        return "the broker takes them but shore does not get them (ACL or size limit?)" if self._setbacks > 1 else ""

    def wanted(self, in_flight: Ranges, now: float) -> tuple[Ranges, Ranges]:
        """What may go now: the current records, and all."""
        is_paused = now < self.resume_at
        if is_paused and self._refusal:
            return [], []
        held_back = self._lacking if is_paused else []
        wanted = without(
            [(0, self.due_to)], self.progress.sent, self.progress.evicted, in_flight, self.too_large, held_back
        )
        return wanted and without(wanted, [(0, self.current_from)], self._lacking), wanted

    def fit(
        self, entries: list[tuple[Range, list[WireRecord]]], encode: Callable[[int, list[WireRecord]], bytes], room: int
    ) -> tuple[Range, bytes]:
        """A batch of as many of the entries as fit, and at least one."""
        limit = min(self._message_bytes, room)
        entries = [entry for entry in entries if entry[0][1] - entries[0][0][0] <= MAX_RECORDS]
        while True:
            first, end = entries[0][0][0], entries[-1][0][1]
            records = [record for _, part in entries for record in part]
            try:
                payload = encode(first, records)
            except BadMessage:  # shore would refuse to inflate it
                entries = entries[: len(entries) // 2]
                continue
            growth = min(0.9 * limit / len(payload), MAX_RECORDS / (end - first))
            self.entries = max(1, min(_MAX_ENTRIES, int(len(entries) * growth)))
            if len(payload) <= limit or len(entries) == 1:
                return (first, end), payload
            entries = entries[: self.entries]

    def accepted(self, pair: Range) -> None:
        self.progress.sent = union(self.progress.sent, [pair])
        if self._refusal:
            self._refusal, self._setbacks, self.resume_at = "", 0, 0.0

    def refused(self, reason: str, now: float) -> None:
        self._refusal = reason
        self._set_back(now)

    def settle(self, held: Ranges, lost: Ranges, now: float) -> None:
        """Take in what a receipt says of records that were sent."""
        progress = self.progress
        progress.sent = without(progress.sent, lost)
        if common(held, self._lacking) or not (lost or self._lacking or self._refusal):
            self._setbacks = 0
            self._message_bytes = min(self._message_bytes * 5 // 4, self._full_message_bytes)
        elif common(lost, self._lacking):
            # Under MQTT 3.1.1 this is all that shows of a refusal.
            self._set_back(now)
        self._lacking = without(union(self._lacking, lost), held, progress.evicted)

    def shrink(self) -> None:
        self._message_bytes = max(self._message_bytes // 2, _SMALLEST_MESSAGE_BYTES)

    def _set_back(self, now: float) -> None:
        if now >= self.resume_at:
            self.resume_at = now + pause_s(self._setbacks)
            self._setbacks += 1
            self.shrink()


class SizeLimit:
    """Some brokers state no limit, and hang up on a message over it. That one must not be first in line for ever."""

    def __init__(self) -> None:
        self._largest_accepted = self._suspect = self._hang_ups = 0
        self._until = 0.0

    def room(self, now: float) -> int:
        return self._suspect - 1 if now < self._until else 2**28

    def accepted(self, size: int) -> None:
        self._largest_accepted = max(self._largest_accepted, size)
        if size >= self._suspect:
            self._hang_ups, self._until = 0, 0.0

    def hung_up(self, largest_in_flight: int, now: float) -> None:
        if largest_in_flight > max(self._largest_accepted, 2 * _SMALLEST_MESSAGE_BYTES):
            self._suspect = largest_in_flight
            self._hang_ups += 1
            if self._hang_ups > 1:
                self._until = now + pause_s(self._hang_ups + 1)
        else:
            self._largest_accepted = self._largest_accepted * 3 // 4  # the broker may have been given a new limit
