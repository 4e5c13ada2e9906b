"""Whether anything has confirmed the clock that dates the rows, and the minutes and trips that wait for that."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.records.types import Minute, Record, Trip

# They are in the state that is saved every 10 s, so more would wear the flash.
MAX_WAITING_MINUTES = 60


class ClockState(Struct):
    """What the latest clock event said, and what waits for a better one."""

    clock_unverified: bool = False
    waiting_since_s: int | None = None  # the unverified boot; None once records no longer wait
    minutes: list[Minute] = []
    trips: list[Trip] = []


class ClockTrust(RowStage):
    """Adds `clock/unverified`. After an unverified boot, it holds minutes and trips until they can be dated truly."""

    state: ClockState

    def __init__(self) -> None:
        self.state = ClockState()

    def process(self, rows: Rows) -> None:
        rows.put_work("clock/unverified", np.full(len(rows), float(self.state.clock_unverified)))

    def note_lost_state(self) -> None:
        self.state.clock_unverified = True

    def passed(self, records: list[Record]) -> list[Record]:
        """Give it all the core's records. Returns those that need not wait, or can wait no longer."""
        state = self.state
        if state.waiting_since_s is None:
            return records
        state.minutes += [record for record in records if isinstance(record, Minute)]
        state.trips += [record for record in records if isinstance(record, Trip)]
        others: list[Record] = [record for record in records if not isinstance(record, Minute | Trip)]
        return others + (self.release() if len(state.minutes) > MAX_WAITING_MINUTES else [])

    def release(self) -> list[Record]:
        """All that waits, as it is dated now."""
        state, self.state = self.state, ClockState(self.state.clock_unverified)
        return [*state.minutes, *state.trips]

    def clock_changed(self, time_s: int, step_s: int, is_verified: bool) -> list[Record]:
        """`time_s` is after the step. Returns what can now be dated."""
        state = self.state
        # The core ends the open minute and trip only for such a step, and a smaller one matters to neither.
        if state.waiting_since_s is not None and abs(step_s) >= 60:
            state.minutes = _moved_minutes(state.minutes, step_s, time_s)
            state.trips = [_moved_trip(trip, step_s, state.waiting_since_s) for trip in state.trips]
            state.waiting_since_s += step_s
        state.clock_unverified = not is_verified
        if is_verified:
            state.minutes = [replace(minute, clock_unverified=False) for minute in state.minutes]
            return self.release()
        if state.waiting_since_s is None:
            state.waiting_since_s = time_s
        return []


def _moved_minutes(minutes: list[Minute], step_s: int, now_s: int) -> list[Minute]:
    """By whole minutes, to end before the present one: shore keeps one record for each."""
    if not minutes:
        return []
    shift_s = min(60 * round(step_s / 60), now_s // 60 * 60 - 60 - minutes[-1].time_s)
    return [replace(minute, time_s=minute.time_s + shift_s) for minute in minutes]


def _moved_trip(trip: Trip, step_s: int, boot_s: int) -> Trip:
    if trip.start_s >= boot_s:
        return replace(trip, start_s=trip.start_s + step_s, end_s=trip.end_s and trip.end_s + step_s)
    if trip.end_s is None or trip.end_s <= boot_s:
        return trip
    # It went on over the time off, which was longer or shorter than it seemed.
    end_s = max(trip.start_s + 1, trip.end_s + step_s)
    return replace(trip, end_s=end_s, may_hide_berth=trip.may_hide_berth or step_s > 0)
