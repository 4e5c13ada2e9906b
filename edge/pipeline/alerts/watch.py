"""From a condition that holds in some rows to an alert with a start and an end."""

from math import isnan
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge.records.types import Alert, Times

AlertKind = Literal[
    "excess_burn", "low_burn", "fuel_in_doubt", "flow_while_stopped", "long_idle", "sensor_silent", "sensor_fault"
]

# After a longer silence nothing is known of what was wrong, so it ends where the data does.
_FORGET_AFTER_S = 900
# The account settles a few minutes late, so its doubt about an event can come after that event's alert has ended.
_EXPLAINS_FOR_S = 360


class Rule(NamedTuple):
    """One kind of alert on one subject, and in which rows of a block its condition holds."""

    kind: AlertKind
    subject: str
    message: str
    holds: np.ndarray  # for each row: 1, 0, or NaN for no news
    raise_after: int = 60  # rows
    clear_after: int = 10
    excused: np.ndarray | None = None  # rows in which it may not be raised; if it is open already, it stays so


class Watch(Struct):
    """A rule's progress towards opening its alert, or towards ending the one that is open."""

    count: int = 0  # rows in a row that speak for a change
    alert: Alert | None = None
    explains_until_s: int = 0


class Block:
    """Follows rules through one block of rows. It updates `watches`, and gathers the alerts that start or end."""

    def __init__(self, watches: dict[str, Watch], time_s: Times, last_end_s: int | None) -> None:
        self._watches, self._last_end_s = watches, last_end_s
        self._times_s: list[int] = time_s.tolist()
        self._unfollowed = set(watches)
        self._never = np.zeros(len(time_s), bool)
        self._records: list[Alert] = []

    def follow(self, rule: Rule) -> np.ndarray:
        """The rows in which this alert explains what other rules may see: it is about to open, open, or just ended."""
        key = f"{rule.kind} {rule.subject}"
        self._unfollowed.discard(key)
        if key not in self._watches and not np.count_nonzero(rule.holds == 1):
            return self._never
        watch, end_s, explains = self._watches.pop(key, None) or Watch(), self._last_end_s, []
        excused = self._never if rule.excused is None else rule.excused
        for time_s, is_so, is_excused in zip(self._times_s, rule.holds.tolist(), excused.tolist(), strict=True):
            if end_s is not None and time_s - end_s >= _FORGET_AFTER_S:
                self._records += ended([watch], end_s)
                watch = Watch()
            end_s = time_s + 1
            if is_so == (watch.alert is not None) or (is_excused and watch.alert is None):
                watch.count = 0
            elif not isnan(is_so):
                watch.count += 1
                if watch.alert is None and watch.count >= rule.raise_after:
                    watch.count, watch.alert = 0, Alert(rule.kind, rule.subject, time_s, rule.message)
                    self._records.append(watch.alert)
                elif watch.alert is not None and watch.count >= rule.clear_after:
                    self._records += ended([watch], time_s)
                    watch = Watch(explains_until_s=time_s + _EXPLAINS_FOR_S)
            if not 0 < watch.explains_until_s - time_s <= _EXPLAINS_FOR_S:
                watch.explains_until_s = 0
            explains.append(is_so == 1 or watch.alert is not None or watch.explains_until_s > 0)
        if watch.count or watch.alert or watch.explains_until_s:
            self._watches[key] = watch
        return np.array(explains)

    def finish(self) -> list[Alert]:
        """The records, in order of time. An alert that no rule followed has lost its subject, and ends."""
        dropped = [self._watches.pop(key) for key in sorted(self._unfollowed)]
        return sorted(self._records + ended(dropped, self._last_end_s), key=_when)


def ended(watches: list[Watch], end_s: int | None) -> list[Alert]:
    return [replace(watch.alert, end_s=end_s) for watch in watches if watch.alert]


def _when(alert: Alert) -> tuple[int, str, str]:
    return alert.start_s if alert.end_s is None else alert.end_s, alert.kind, alert.subject
