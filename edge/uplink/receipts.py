"""When to ask shore for a receipt, and how far the sender may run ahead of the answers."""

import math
from dataclasses import dataclass

# Well under the 1,000 messages that Mosquitto queues for a subscriber by default.
UNRECEIPTED_MESSAGES = 100
RECEIPT_WAIT_S = 10.0
_LATE_SHORE_WAIT_S = 2.0


@dataclass
class OpenRequest:
    """A receipt request that no shore has answered."""

    messages: int  # of records, sent before it
    at: float


class ReceiptTimer:
    """Says, for one connection, when to ask about the present run, and when the backlog must wait for a receipt."""

    def __init__(self, period_s: float, shore_heard: bool) -> None:
        self.shore_heard = shore_heard
        self.open: dict[int, OpenRequest] = {}
        self.messages = 0  # of records, so far
        self.when_drained = True  # ask as soon as there is no more to send
        self.due_at = math.inf
        self.is_one_shore_late = False
        self._period_s = period_s
        self._asked, self._receipted = -1, 0  # as counts of messages
        self._asked_at = -math.inf

    @property
    def is_answered(self) -> bool:
        return not self.open and self._asked == self.messages

    @property
    def patience_ends_at(self) -> float:
        return self._asked_at + RECEIPT_WAIT_S

    @property
    def next_at(self) -> float:
        """When to ask if nothing more is sent."""
        is_sooner = self.is_one_shore_late and not self.open
        return min(self.due_at, self._asked_at + _LATE_SHORE_WAIT_S) if is_sooner else self.due_at

    def holds_backlog(self, now: float) -> bool:
        if not self._is_far_ahead():
            return False
        if self._asked == self.messages and now >= self.patience_ends_at:
            self._receipted = self.messages  # shore is away, but other subscribers may not be
            return False
        return True

    def is_due(self, now: float, has_more: bool) -> bool:
        unasked = self.messages - self._asked
        has_reason = (self.when_drained and not has_more) or (has_more and self._is_far_ahead())
        return now >= self.next_at or unasked >= UNRECEIPTED_MESSAGES // 2 or (unasked > 0 and has_reason)

    def ask(self, number: int, now: float, has_more: bool) -> None:
        self.open = dict(list(self.open.items())[-15:]) | {number: OpenRequest(self.messages, now)}
        self._asked, self._asked_at = self.messages, now
        self.when_drained &= has_more
        # An answer that was to be expected is chased a few times.
        is_chasing = self.shore_heard and len(self.open) <= 3
        self.due_at = now + (RECEIPT_WAIT_S * len(self.open) if is_chasing else self._period_s)

    def heard_late(self) -> None:
        """A shore has started and found the retained request. It may have missed something since."""
        self.shore_heard = self.when_drained = True
        self.due_at = min(self.due_at, self.patience_ends_at)

    def answered(self, number: int, now: float) -> None:
        """The first answer to an open request."""
        was_heard, self.shore_heard, ask = self.shore_heard, True, self.open[number]
        # If shore was away, what has been sent since is in doubt too.
        self.when_drained |= not was_heard or now > ask.at + RECEIPT_WAIT_S
        self.open = {later: other for later, other in self.open.items() if later > number}
        self._receipted = max(self._receipted, ask.messages)
        self.due_at = self._asked_at + (RECEIPT_WAIT_S if self.open else self._period_s)

    def _is_far_ahead(self) -> bool:
        return self.shore_heard and self.messages - self._receipted >= UNRECEIPTED_MESSAGES
