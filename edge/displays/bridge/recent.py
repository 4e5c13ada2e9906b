"""What the core said lately. One thread adds and another reads, and neither ever waits."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from edge.config.load import Config
from edge.records.status import Status
from edge.records.types import Record, Seconds

TREND_S = 900
# Rows and status come once a second. After this long without, what we hold is stale.
SILENCE_S = 4
# The filters hold a row for some seconds. One much older than that is backlog, however lately it came.
MAX_ROW_AGE_S = 20


class TrendPoint(NamedTuple):
    time_s: int
    burn_kg_h: float
    expected_kg_h: float


class Recent:
    def __init__(self, config: Config) -> None:
        roles = {consumer.role for consumer in config.consumers.values()}
        # Only propulsion has an expectation, but a meter shared with a generator cannot tell it apart.
        self.trend_is_propulsion = "mixed" not in roles and (not roles or "propulsion" in roles)
        self._trend_channels = (
            "propulsion_fuel_kg_h" if self.trend_is_propulsion else "fuel_kg_h",
            "expected_fuel_kg_h",
        )
        self._trend: deque[TrendPoint] = deque(maxlen=TREND_S)
        # Each with the monotonic time of its arrival.
        self._status: tuple[Status | None, float] = None, -math.inf
        self._rows: tuple[Seconds | None, float] = None, -math.inf

    def add(self, records: Sequence[Record], status: Status, now_s: float) -> None:
        for record in records:
            if isinstance(record, Seconds) and len(record.time_s):
                times_s = record.time_s[-TREND_S:].tolist()
                burn, expected = (
                    record.values[name][-TREND_S:].tolist() if name in record.values else [math.nan] * len(times_s)
                    for name in self._trend_channels
                )
                self._trend.extend(list(map(TrendPoint, times_s, burn, expected)))
                self._rows = record, now_s
        self._status = status, now_s

    def status(self, now_s: float) -> Status | None:
        """None when the core has stopped calling."""
        status, came_s = self._status
        return status if now_s - came_s <= SILENCE_S else None

    def values(self, now_s: float) -> dict[str, float]:
        """The known values of the latest row, while it is fresh."""
        (rows, came_s), status = self._rows, self.status(now_s)
        if not rows or not status or now_s - came_s > SILENCE_S or status.time_s - rows.time_s[-1] > MAX_ROW_AGE_S:
            return {}
        return {name: value for name, column in rows.values.items() if math.isfinite(value := float(column[-1]))}

    def trend(self) -> list[TrendPoint]:
        return list(self._trend.copy())  # copy() is one step for the interpreter; iterating the live deque is not
