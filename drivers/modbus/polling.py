"""Sweeping a bus's meters once a second, around those that are slow or dead."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from drivers.flowmeters.profile import SERIAL, Profile, Read
from drivers.modbus.master import Master, Reply

SWEEP_S = 1.0
_FIRST_REST_S, _LONGEST_REST_S = 0.5, 4.0
_WARY_S = 30.0
_LINGER_S = 0.03  # beyond the time that the meter took over its test read
GATEWAY_EXCEPTIONS = (10, 11)  # a Modbus TCP gateway saying that the meter behind it did not answer


class Step(NamedTuple):
    address: int
    read: Read


def plan_sweep(groups: list[dict[int, Profile]]) -> list[Step]:
    """Each group is the meters, by address, whose readings are subtracted: their like reads go back to back."""
    steps = []
    for group in groups:
        for stage in zip(*(_stages(address, profile) for address, profile in group.items()), strict=True):
            steps += [step for turn in zip_longest(*stage) for step in turn if step]
    return steps


def _stages(address: int, profile: Profile) -> tuple[list[Step], ...]:
    """A meter's reads of its flow, of its serial number, of its totaliser and of the rest.

    In that order, a new meter's total is never taken for the old meter's.
    """
    flow, *others = (Step(address, read) for read in profile.reads())
    totals = [step for step in others if any("total" in name for name in profile.covered_by(step.read))]
    others = [step for step in others if step not in totals]
    serials = [step for step in others if SERIAL in profile.covered_by(step.read)]
    return [flow], serials, totals, [step for step in others if step not in serials]


@dataclass
class _Rest:
    length_s: float
    until_s: float


class Poller:
    """A meter that misses a reply is out of step: the reply may yet come, and would pass for that of a later read.

    It gets no more reads until it has answered a test read, whose length none of its real reads has. A meter
    answers in order, so by then the missing reply has either come, as junk, or never will. Test reads go at the end
    of a sweep, so a dead meter takes no time from the others. In case something on the way reorders replies, each of
    its reads for a while afterwards waits to see that only one reply comes.
    """

    def __init__(self, master: Master) -> None:
        self._master = master
        self._resting: dict[int, _Rest] = {}
        self._wary: dict[int, tuple[float, float]] = {}  # by address: until when, and how long to linger
        self._next_s = time.monotonic()
        self.replies: dict[int, Reply] = {}  # by address: the worst of its last sweep

    def sweep(self, steps: list[Step]) -> None:
        """Read every meter once, and return when the next sweep is due. Raises PortError or AnotherMaster."""
        self._next_s = max(self._next_s + SWEEP_S, time.monotonic() + SWEEP_S / 2)
        replies = {step.address: self.replies[step.address] for step in steps if step.address in self._resting}
        for address, read in steps:
            if address not in self._resting:
                until_s, linger_s = self._wary.get(address, (0.0, 0.0))
                reply = self._master.read(address, read, linger_s=linger_s if time.monotonic() < until_s else 0.0)
                if address not in replies or reply.outcome != "data":
                    replies[address] = reply
                if not _is_answer(reply):
                    self.replies[address] = reply
                    self._rest(address, _FIRST_REST_S)
        self.replies = replies
        for address in self._due_for_test():
            asked_s = time.monotonic()
            reply = self._master.read(address, _test_read(address, steps), is_reading=False)
            if _is_answer(reply):
                del self._resting[address]
                self._wary[address] = (asked_s + _WARY_S, _LINGER_S + time.monotonic() - asked_s)
            else:
                self.replies[address] = reply
                self._rest(address, min(2 * self._resting[address].length_s, _LONGEST_REST_S))
        self._master.wait(self._next_s - time.monotonic())

    def _rest(self, address: int, length_s: float) -> None:
        self._resting[address] = _Rest(length_s, time.monotonic() + length_s)

    def _due_for_test(self) -> Iterator[int]:
        """The longest overdue meter, even on a bus with no time to spare, and then as many as there is time for."""
        started_s = time.monotonic()
        due = sorted((rest.until_s, address) for address, rest in self._resting.items() if address in self.replies)
        longest_s = 0.0
        for until_s, address in due:
            now_s = time.monotonic()
            if until_s > started_s or (longest_s and now_s + longest_s > self._next_s):
                return
            yield address
            longest_s = max(longest_s, time.monotonic() - now_s)


def _is_answer(reply: Reply) -> bool:
    return reply.outcome == "data" or (reply.outcome == "exception" and reply.exception_code not in GATEWAY_EXCEPTIONS)


def _test_read(address: int, steps: list[Step]) -> Read:
    """Starts at the flow register. A meter may refuse it, but a refusal is an answer too."""
    reads = [step.read for step in steps if step.address == address]
    taken = {read.words for read in reads if read.function == reads[0].function}
    return reads[0]._replace(words=next(words for words in (2, 1, *range(4, 126, 2)) if words not in taken))
