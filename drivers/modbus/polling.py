"""Sweeping a bus's meters once a second, around those that are slow or dead."""

import time
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from drivers.flowmeters.profile import SERIAL, Profile, Read
from drivers.modbus.master import GATEWAY_EXCEPTIONS, Master, Reply

SWEEP_S = 1.0
_FIRST_REST_S, _LONGEST_REST_S = 0.5, 4.0
_LONGEST_TEST_GAP_S = 30.0
_WARY_S = 30.0
_LINGER_S = 0.03  # beyond the time that the meter took over its test read
_OVERRUN_SHARE = 0.04  # of the time, that waiting for dead meters may take from the others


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
    missed: Read
    reply: Reply  # what came of its last read
    length_s: float
    until_s: float


class Poller:
    """A meter that misses a reply is out of step: the reply may yet come, and would pass for that of a later read.

    It gets no more reads until it has answered a test read, whose length none of its real reads has. A meter
    answers in order, so by then the missing reply has either come, as junk, or never will. Test reads go at the end
    of a sweep, and seldom if they hold up the next, so a dead meter takes little time from the others. In case
    something on the way reorders replies, each of its reads for a while afterwards waits to see that only one comes.
    """

    def __init__(self, master: Master) -> None:
        self._master = master
        self._resting: dict[int, _Rest] = {}
        self._wary: dict[int, tuple[float, float]] = {}  # by address: until when, and how long to linger
        self._next_s = time.monotonic()
        self._next_test_s = 0.0
        self._has_answered: set[int] = set()
        self.has_data = False  # whether any read of the last sweep gave some

    def sweep(self, steps: list[Step]) -> dict[int, Reply]:
        """Read every meter once, and return when the next sweep is due. Raises PortError or AnotherMaster.

        Gives the worst reply of each address. The steps may differ from one sweep to the next in any way.
        """
        self._next_s = max(self._next_s + SWEEP_S, time.monotonic() + SWEEP_S / 2)
        replies = {address: self._resting[address].reply for address, _ in steps if address in self._resting}
        self.has_data = False
        for address, read in steps:
            if address not in self._resting:
                until_s, linger_s = self._wary.get(address, (0.0, 0.0))
                reply = self._master.read(address, read, linger_s=linger_s if time.monotonic() < until_s else 0.0)
                if address not in replies or reply.outcome != "data":
                    replies[address] = reply
                self.has_data |= reply.outcome == "data"
                if _is_answer(reply):
                    self._has_answered.add(address)
                else:
                    self._resting[address] = _Rest(read, reply, _FIRST_REST_S, time.monotonic() + _FIRST_REST_S)
        for address in self._due_for_test(replies.keys()):
            replies[address] = self._test(address, steps) or replies[address]
        self._master.wait(self._next_s - time.monotonic())
        return replies

    def _test(self, address: int, steps: list[Step]) -> Reply | None:
        """Give a resting meter its test read. Returns the reply if it fails."""
        rest, asked_s = self._resting[address], time.monotonic()
        reply = self._master.read(address, _test_read(address, steps, rest.missed), is_reading=False)
        now_s = time.monotonic()
        if _is_answer(reply):
            del self._resting[address]
            self._wary[address] = (asked_s + _WARY_S, _LINGER_S + now_s - asked_s)
            return None
        rest.reply, rest.length_s = reply, min(2 * rest.length_s, _LONGEST_REST_S)
        rest.until_s = now_s + rest.length_s
        # A short wait costs the others no row, even on a bus with no time to spare.
        overrun_s = now_s - max(self._next_s, asked_s + SWEEP_S / 3)
        self._next_test_s = now_s + min(overrun_s / _OVERRUN_SHARE, _LONGEST_TEST_GAP_S)
        return reply

    def _due_for_test(self, addresses: Set[int]) -> Iterator[int]:
        """The longest overdue meter, even on a bus with no time to spare, and then as many as there is time for."""
        started_s = time.monotonic()
        must_spare_others = started_s < self._next_test_s and bool(addresses - self._resting.keys())
        due = sorted((rest.until_s, address) for address, rest in self._resting.items() if address in addresses)
        longest_s = 0.0
        for until_s, address in due:
            now_s = time.monotonic()
            if until_s > started_s or (longest_s and now_s + longest_s > self._next_s):
                return
            has_missed_once = address in self._has_answered and self._resting[address].length_s == _FIRST_REST_S
            if has_missed_once or not must_spare_others:
                yield address
                longest_s = max(longest_s, time.monotonic() - now_s)


def _is_answer(reply: Reply) -> bool:
    return reply.outcome == "data" or (reply.outcome == "exception" and reply.exception_code not in GATEWAY_EXCEPTIONS)


def _test_read(address: int, steps: list[Step], missed: Read) -> Read:
    """Starts at the flow register. A meter may refuse it, but a refusal is an answer too.

    The read that was missed may be of an earlier plan.
    """
    reads = [step.read for step in steps if step.address == address]
    taken = {read.words for read in (*reads, missed) if read.function == reads[0].function}
    return reads[0]._replace(words=next(words for words in (2, 1, *range(4, 126, 2)) if words not in taken))
