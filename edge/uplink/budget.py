"""A link's bytes in each UTC month, kept in the outbox so that a restart forgets none."""

import math
import time

from edge.config.links import LinkSettings
from edge.outbox.outbox import Outbox
from edge.wire.messages import STREAMS, Stream

_RESERVE = 0.1  # of a budget, for status, events and fuel


class Budget:
    """Counts one link's bytes, and says which streams it can still afford. Each method takes the present UTC time."""

    def __init__(self, link: LinkSettings, outbox: Outbox) -> None:
        self._link, self._outbox = link, outbox

    def spend(self, more_bytes: int, time_s: int) -> None:
        with self._outbox.lock:
            months = self._outbox.progress.used_bytes.setdefault(self._link.name, {})
            months[_month(time_s)] = self.used_bytes(time_s) + more_bytes
            # A few months are kept, so that a clock which is wrong for a while resets nothing.
            if len(months) > 4:
                del months[next(month for month in months if month != _month(time_s))]

    def used_bytes(self, time_s: int) -> int:
        return self._outbox.progress.used_bytes.get(self._link.name, {}).get(_month(time_s), 0)

    def is_spent(self, time_s: int) -> bool:
        return self._share(time_s) >= 1

    def is_on_pace(self, time_s: int) -> bool:
        """Old records must not use up what the rest of the month needs."""
        return self._share(time_s) < min(_RESERVE + time.gmtime(time_s).tm_mday / 31, 1 - _RESERVE)

    def streams(self, time_s: int) -> tuple[Stream, ...]:
        if self._share(time_s) >= 1 - _RESERVE:
            return "events", "fuel"
        return ("events", "fuel", "minutes") if self._link.metered else STREAMS

    def _share(self, time_s: int) -> float:
        return self.used_bytes(time_s) / (self._link.budget_bytes or math.inf)


def _month(time_s: int) -> str:
    return time.strftime("%Y-%m", time.gmtime(time_s))
