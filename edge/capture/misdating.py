"""Undoing the false GPS dates that release 0.1.0 followed. Later releases follow only a jump that is confirmed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from edge.records.events import BOOT, CLOCK, GATEWAY, UNTRUSTED, Event, clock_step

# The source of a step by which GPS moved a verified clock. Release 0.1.0 followed any jump, and wrote plain "gps".
CONFIRMED_GPS = "gps-confirmed"
_JUMP_MS = 60_000  # a smaller step is a correction
_DAY_MS = 86_400_000
_SYSTEM_ERROR_MS = 900_000
_AGREED_MS = 5_000


class Misdating(NamedTuple):
    """How far a capture's stamps are ahead of the truth: at its start, and from each boot or clock event on."""

    errors_ms: Sequence[int] = ()

    def undone(self, batches: Iterable[list[Event]]) -> Iterator[list[Event]]:
        if not any(self.errors_ms):
            yield from batches
            return
        errors_ms = iter(self.errors_ms)
        error_ms = next(errors_ms)
        for events in batches:
            corrected = []
            for time_ms, port, kind, payload in events:
                if port == GATEWAY and kind in (BOOT, CLOCK):
                    was_ms, error_ms = error_ms, next(errors_ms, error_ms)
                    if kind == CLOCK and error_ms != was_ms:
                        step_ms, source = clock_step(payload)
                        payload = f"{step_ms + was_ms - error_ms} {source}"
                corrected.append((time_ms - error_ms, port, kind, payload))
            yield corrected


class _Change(NamedTuple):
    """A boot or a clock event."""

    step_ms: int
    source: str  # empty for a boot
    is_jump: bool  # GPS alone moved a clock that was verified


def clock_errors_ms(events: Sequence[Event]) -> list[int]:
    """How far the clock was ahead after each boot or clock event, in captures whose stamps run on from one another."""
    changes, errors_ms = _changes(events), []
    error_ms, first_step_ms = 0, None  # the step by which this run's clock was first verified
    for at, (step_ms, source, is_jump) in enumerate(changes):
        if is_jump and error_ms:
            error_ms = 0 if abs(error_ms + step_ms) <= _JUMP_MS else error_ms + step_ms
        elif is_jump:
            # With no return, a jump back may itself be the return from a false date that these files do not show.
            was_agreed = first_step_ms is not None and abs(first_step_ms) <= _AGREED_MS
            is_false = _is_taken_back(changes, at) or step_ms > _DAY_MS or (step_ms < -_DAY_MS and was_agreed)
            error_ms = step_ms if is_false else 0
        elif source not in ("", "gps", *UNTRUSTED) or 2 * abs(error_ms + step_ms) < abs(error_ms):
            error_ms = 0
        elif source == "gps" and not error_ms:
            error_ms = _false_start_ms(changes, at)
        if not source:
            first_step_ms = None
        elif first_step_ms is None and source not in UNTRUSTED:
            first_step_ms = step_ms
        errors_ms.append(error_ms)
    return errors_ms


def _changes(events: Sequence[Event]) -> list[_Change]:
    changes, is_verified = [], True
    for _, _, kind, payload in events:
        step_ms, source = clock_step(payload) if kind == CLOCK else (0, "")
        changes.append(_Change(step_ms, source, is_verified and source == "gps" and abs(step_ms) > _JUMP_MS))
        is_verified = source not in ("", *UNTRUSTED)
    return changes


def _is_taken_back(changes: list[_Change], at: int) -> bool:
    """Whether the steps that follow in this run bring the clock back to where it was."""
    moved_ms = changes[at].step_ms
    for change in changes[at + 1 :]:
        moved_ms += change.step_ms
        if not change.source or abs(moved_ms) <= _JUMP_MS:
            return bool(change.source)
    return False


def _false_start_ms(changes: list[_Change], at: int) -> int:
    """The error of a first GPS time, if the clock later jumps back to near where it had booted."""
    first_ms = changes[at].step_ms
    for later, (step_ms, source, _) in enumerate(changes[at + 1 :], at + 1):
        if not source:
            break
        if abs(step_ms) > _JUMP_MS:
            left_ms = abs(first_ms + step_ms)
            is_near = left_ms <= _SYSTEM_ERROR_MS or (abs(step_ms) > _DAY_MS and not _is_taken_back(changes, later))
            return -step_ms if source == "gps" and is_near and 2 * left_ms < abs(first_ms) else 0
    return 0


def rough_length(length_ms: float) -> str:
    """Of a clock's error, in words."""
    length_ms = abs(length_ms)
    return f"{length_ms / _DAY_MS:,.0f} days" if length_ms > 2 * _DAY_MS else f"{length_ms / 60_000:,.0f} min"
