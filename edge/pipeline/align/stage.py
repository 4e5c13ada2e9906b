"""From readings at any moment to one row a second."""

from math import nan
from typing import TypeVar

import numpy as np
from msgspec import Struct, field

from edge.pipeline.rows import Rows
from edge.pipeline.stage import Stage
from edge.records.channels import Quality, channel
from edge.records.types import Floats, Times
from filters.fill import last_known_places

# Rows go on this long after the last event: enough for every value to go stale and for the filters to empty.
TAIL_S = 14
# Working columns that hold nothing over: a totaliser counts only in the second in which it was read.
_MOMENTARY = ("/total_kg", "/step_kg", "/serial")
_WORK_MAX_AGE_S = 5
T = TypeVar("T", int, float)


class Collected(Struct):
    """What the decoders have gathered and no row holds yet. Flat lists, because they turn into arrays fastest."""

    names: list[str] = []  # a column's place here is its slot
    readings: list[float] = []  # second, slot, value, second, ...; NaN is a void reading
    flags: list[int] = []  # second, slot, quality, ...
    alive_s: list[int] = []  # the seconds that had any event
    heard_s: list[int] = []  # those in which a sensor spoke
    holds: list[int] = []  # second, slot, seconds, ...: how long that reading stays fresh, if not as its channel says

    def slot(self, name: str) -> int:
        if name not in self.names:
            self.names.append(name)
        return self.names.index(name)

    def retract(self, second: int, slot: int) -> None:
        """Void a column's readings of the present second."""
        at = len(self.readings) - 3
        while at >= 0 and self.readings[at] == second:
            if self.readings[at + 1] == slot:
                self.readings[at + 2] = nan
            at -= 3


class AlignState(Struct):
    """The next second that needs a row, and each slot's last reading with its time."""

    next_s: int = 0
    alive_s: int | None = None
    last_value: Floats = field(default_factory=lambda: np.zeros(0))
    last_s: Times = field(default_factory=lambda: np.zeros(0, np.int64))


class Aligner(Stage):
    """A row holds the mean of its second's readings, as vectors for angles, or else the last reading while fresh."""

    state: AlignState

    def __init__(self, declared: frozenset[str]) -> None:
        self._declared = declared
        self.state = AlignState()
        self._describe([])

    def _describe(self, names: list[str]) -> None:
        channels = [None if "/" in name else channel(name) for name in names]
        self._names = list(names)
        self._is_momentary = np.array([name.endswith(_MOMENTARY) for name in names], bool)
        self._is_angle = np.array([bool(c and c.kind == "angle") for c in channels], bool)
        self._low = np.array([c.low if c else 0 for c in channels], float)
        max_age_s = np.array([c.max_age_s if c else _WORK_MAX_AGE_S for c in channels], np.int64)
        self._max_age_s = np.where(self._is_momentary, 0, max_age_s)[:, None]

    def process(self, collected: Collected, before_s: int) -> Rows | None:
        """The rows of the seconds before `before_s`, whose readings leave `collected`."""
        time_s = self._row_times(_take(collected.alive_s, 1, before_s), before_s)
        if not len(time_s):
            return None
        if collected.names != self._names:
            self._describe(collected.names)
        heard = np.zeros(len(time_s), bool)
        heard[np.searchsorted(time_s, _take(collected.heard_s, 1, before_s))] = True
        second, slot, value = np.array(_take(collected.readings, 3, before_s), float).reshape(-1, 3).T
        slots, row_numbers = slot.astype(np.intp), np.asarray(np.searchsorted(time_s, second))

        held = self._held(time_s, slots, row_numbers, value, _take(collected.holds, 3, before_s))
        mean = self._means(slots, slots * len(time_s) + row_numbers, value, held.shape)
        is_fresh = ~np.isnan(mean)
        table = np.where(is_fresh, mean, held)
        quality = np.where(is_fresh, np.uint8(Quality.GOOD), np.uint8(Quality.HELD))
        if flags := _take(collected.flags, 3, before_s):
            flag_s, flag_slot, flag = np.array(flags).reshape(-1, 3).T
            np.maximum.at(quality, (flag_slot, np.searchsorted(time_s, flag_s)), flag.astype(np.uint8))
        quality[np.isnan(table)] = Quality.MISSING

        rows = Rows(time_s, heard, {}, {}, {}, {}, self._declared)
        for name, column, column_quality in zip(self._names, table, quality, strict=True):
            if "/" in name:
                rows.put_work(name, column)
            else:
                rows.raw[name], rows.quality[name] = column, column_quality
        return rows

    def end_run(self) -> None:
        """The gateway stops here: no rows run on, and nothing is held over."""
        self.state = AlignState(self.state.next_s)

    def _row_times(self, alive_s: list[int], before_s: int) -> Times:
        state, times = self.state, []
        starts = alive_s if state.alive_s is None else [state.alive_s, *alive_s]
        for start_s, next_s in zip(starts, [*starts[1:], before_s], strict=False):
            if next_s == start_s + 1 and start_s >= state.next_s:
                times.append(start_s)
            else:
                times.extend(range(max(start_s, state.next_s), min(next_s, start_s + TAIL_S)))
        if times:
            state.alive_s, state.next_s = starts[-1], times[-1] + 1
        return np.array(times, np.int64)

    def _held(self, time_s: Times, slots: Times, row_numbers: Times, value: Floats, holds: list[int]) -> Floats:
        """For each column and row, the last reading up to then, while it is fresh. A void reading counts as one."""
        state, shape = self.state, (len(self._names), 1 + len(time_s))
        last, last_s, has_reading = np.full(shape, nan), np.zeros(shape, np.int64), np.zeros(shape, bool)
        # An extra first place holds the last reading from before this block.
        last[: len(state.last_value), 0] = state.last_value
        last_s[: len(state.last_s), 0] = state.last_s
        cells = slots * shape[1] + 1 + row_numbers
        last.put(cells, value)
        last_s.put(cells, time_s[row_numbers])
        if holds:  # such a reading's age counts from a later second, so that it goes stale when its hold ends
            read_s, slot, hold_s = np.array(holds).reshape(-1, 3).T
            held_cells = slot * shape[1] + 1 + np.searchsorted(time_s, read_s)
            last_s.put(held_cells, read_s + hold_s - self._max_age_s[slot, 0])
        has_reading.put(cells, True)
        places = last_known_places(has_reading)[:, 1:]
        last, last_s = last.take(places), last_s.take(places)
        state.last_value, state.last_s = last[:, -1].copy(), last_s[:, -1].copy()
        return np.where(time_s - last_s <= self._max_age_s, last, nan)

    def _means(self, slots: Times, cells: Times, value: Floats, shape: tuple[int, ...]) -> Floats:
        size = shape[0] * shape[1]
        usable = ~(np.isnan(value) | self._is_momentary[slots])
        slots, cells, value = slots[usable], cells[usable], value[usable]
        count = np.bincount(cells, minlength=size)
        mean = np.bincount(cells, value, size) / np.where(count, count, nan)
        if (several := self._is_angle[slots] & (count[cells] > 1)).any():
            at, radians, low = cells[several], np.radians(value[several]), self._low[slots[several]]
            east, north = np.bincount(at, np.sin(radians))[at], np.bincount(at, np.cos(radians))[at]
            mean[at] = (np.degrees(np.arctan2(east, north)) - low) % 360 + low
        return np.asarray(mean.reshape(shape))


def _take(flat: list[T], width: int, before_s: int) -> list[T]:
    end = len(flat)
    while end and flat[end - width] >= before_s:
        end -= width
    taken = flat[:end]
    del flat[:end]
    return taken
