"""One engine's fuel account: seconds in, settled intervals out.

A cycle runs from one trusted reading of the totalisers to the next: normally a few seconds, or a whole gap. Meanwhile
its fallback records what would be booked without the totalisers: integrated flow, the model's estimate, or missing
time. When the totalisers are read again, what they gained is booked if it can be believed, and the fallback if not.
"""

from itertools import groupby
from math import isfinite, isnan, nan

from msgspec import Struct, field

from edge.pipeline.account.totalisers import (
    BRIEF_S,
    Cycle,
    FuelInterval,
    Limits,
    MeterInCycle,
    Second,
    TotaliserGains,
    fault_in,
    have_moved,
    is_mostly_alarm,
)
from edge.records.types import FUEL_KINDS, FuelKind

# A totaliser that is stuck, or whose meter is in alarm, is given up on after this long.
_PATIENCE_S = 60
# With the flow known, one that is unreadable or too coarse to move gets longer.
_MAX_UNCONFIRMED_S = 600
# A silent meter is waited for through this much running time of the gateway; then the gap is settled without it.
_MAX_PENDING_S = 86_400
_MAX_FALLBACK_INTERVALS = 300
# The fallback is cut at quarter-hours, so that none straddles a local midnight.
_QUARTER_HOUR_S = 900
# How long the gateway is taken to have been off, when it has no clock to say.
_UNTIMED_S = 7 * 86_400
# A longer hole in time is a clock being set, not a vessel laid up.
_MAX_HOLE_S = 3 * 365 * 86_400
_DENSITY_MEMORY_S = 600
_CLEAR_FLOW_KG_H = 10.0


class LedgerState(Struct):
    """What one engine's account remembers between rows, and across a restart."""

    meters_id: str = ""
    end_s: int | None = None  # the end of the last second seen
    cycle: Cycle = field(default_factory=Cycle, name="step")
    # Fuel that the totalisers have counted and the account has not, by less than their resolution.
    carry_kg: float = 0.0
    open: FuelInterval | None = None
    density_15c_kg_m3: float = nan  # a slow mean: one bubble must not price a night's fuel
    density_s: int = 0
    peak_kg_h: float = 0.0  # the most that it has burnt for a minute
    return_s: int = 0  # how long the return line has been seen to flow, up to _PATIENCE_S
    no_return_s: int = 0  # and for how long now it has not, with the supply flowing


class Ledger:
    """Takes one engine's seconds in rising time, and appends to `settled` the intervals that can no longer change.

    The intervals never overlap, and together they cover all the time up to the open cycle. The caller empties
    `settled`.
    """

    def __init__(self, state: LedgerState, limits: Limits) -> None:
        self.state = state
        self._limits = limits
        self._has_one_return = limits.signs == [1, -1]
        self.settled: list[FuelInterval] = []
        for interval in filter(None, [state.open, *state.cycle.fallback]):
            # A later version's kind of figure cannot be booked. The totalisers may still recover that time.
            if interval.kind not in FUEL_KINDS:
                interval.kind, interval.fuel_kg = "missing", 0.0

    def take(self, second: Second) -> None:
        state, time_s = self.state, second.time_s
        if state.end_s is None:
            state.cycle.start_s = time_s
        elif time_s < state.end_s:
            return
        elif time_s - state.end_s > _MAX_HOLE_S:
            self.shift(time_s - state.end_s)
        elif time_s > state.end_s:
            state.cycle.fallback.append(FuelInterval("missing", state.end_s, time_s, 0.0))
        state.end_s = time_s + 1
        self._observe(second)
        self._extend_fallback(second)
        meters, is_read = state.cycle.meters, not second.in_alarm and isfinite(sum(second.totals_kg))
        if meters is None:
            self._book_fallback("", second.totals_kg if is_read else None)
        elif have_moved(meters, second) and is_read:
            # A totaliser that lags may yet catch up, and counting from here would book that as fuel.
            is_read = self._close_cycle(meters, second) != "stalled"
        else:
            self._give_up_if_due(meters, time_s + 1 - state.cycle.start_s)
            return
        if is_read:
            state.cycle.meters = list(map(MeterInCycle, second.totals_kg, second.flows_kg_h))

    def close(self) -> None:
        """Settle what is already booked."""
        state = self.state
        if (interval := state.open) is not None:
            if interval.kind == "measured" and self._is_disputed(interval):
                interval.notes.append("disputed")
            elif interval.kind == "measured" and interval.length_s >= BRIEF_S:
                state.peak_kg_h = max(state.peak_kg_h, 3600 * interval.fuel_kg / interval.length_s)
            interval.density_15c_kg_m3 = state.density_15c_kg_m3
            self.settled.append(interval)
            state.open = None

    def finish(self) -> None:
        """No more readings will come: settle the open cycle without the totalisers."""
        self._book_fallback("")
        self.close()

    def shift(self, step_s: int) -> None:
        """The clock was stepped. What is pending moves with it."""
        self.close()
        state, cycle = self.state, self.state.cycle
        if state.end_s is None:
            return
        if 0 < step_s <= _MAX_HOLE_S:
            # Whatever was burnt in the skipped time, the totalisers have already put it somewhere.
            kind: FuelKind = "missing" if cycle.meters is None else "recovered"
            self.settled.append(FuelInterval(kind, cycle.start_s, cycle.start_s + step_s, 0.0, "", ["clock"]))
        cycle.start_s, state.end_s = cycle.start_s + step_s, state.end_s + step_s
        for interval in cycle.fallback:
            interval.start_s, interval.end_s = interval.start_s + step_s, interval.end_s + step_s

    def _observe(self, second: Second) -> None:
        state = self.state
        if second.density_15c_kg_m3 > 0:
            state.density_s = min(state.density_s + 1, _DENSITY_MEMORY_S)
            mean_kg_m3 = state.density_15c_kg_m3 if state.density_s > 1 else second.density_15c_kg_m3
            state.density_15c_kg_m3 = mean_kg_m3 + (second.density_15c_kg_m3 - mean_kg_m3) / state.density_s
        if self._has_one_return:
            supply_kg_h, return_kg_h = second.flows_kg_h
            if return_kg_h > _CLEAR_FLOW_KG_H and state.return_s < _PATIENCE_S:
                state.return_s += 1
            is_dry = supply_kg_h > _CLEAR_FLOW_KG_H and abs(return_kg_h) < 0.01 * supply_kg_h
            state.no_return_s = state.no_return_s + 1 if is_dry and state.return_s >= _PATIENCE_S else 0

    def _is_disputed(self, interval: FuelInterval) -> bool:
        if self.state.no_return_s >= BRIEF_S:
            return True
        # Over a few seconds, the totalisers and the flow differ by when each was read.
        if interval.length_s < 30:
            return False
        is_backwards = interval.fuel_kg < -_CLEAR_FLOW_KG_H * interval.length_s / 3600 - interval.slack_kg
        allowed_kg = 0.15 * max(abs(interval.fuel_kg), abs(interval.flow_kg)) + interval.slack_kg
        return is_backwards or abs(interval.fuel_kg - interval.flow_kg) > allowed_kg

    def _extend_fallback(self, second: Second) -> None:
        cycle = self.state.cycle
        kind: FuelKind = "missing"
        rate_kg_h, activity = 0.0, ""
        if not isnan(second.net_kg_h):
            kind, rate_kg_h, activity = "measured", second.net_kg_h, second.activity
            cycle.flow_s += 1
        elif not isnan(second.estimate_kg_h):
            kind, rate_kg_h, activity = "estimated", second.estimate_kg_h, second.activity
        cycle.seen_s += 1
        cycle.held_s += second.is_held
        cycle.alarm_s += second.in_alarm
        cycle.is_suspect |= second.is_suspect
        last = cycle.fallback[-1] if cycle.fallback else None
        is_cut = second.time_s % (60 if kind == "measured" else _QUARTER_HOUR_S) == 0
        if last and last.kind == kind and last.activity == activity and not is_cut:
            last.end_s, last.fuel_kg = second.time_s + 1, last.fuel_kg + rate_kg_h / 3600
        else:
            cycle.fallback.append(FuelInterval(kind, second.time_s, second.time_s + 1, rate_kg_h / 3600, activity))

    def _give_up_if_due(self, meters: list[MeterInCycle], length_s: int) -> None:
        cycle = self.state.cycle
        if len(cycle.fallback) > _MAX_FALLBACK_INTERVALS:
            cycle.fallback = _by_quarter_hour(cycle.fallback)
        if cycle.alarm_s > _PATIENCE_S and is_mostly_alarm(cycle, length_s):
            self._book_fallback("alarm")
        elif cycle.flow_s > _PATIENCE_S and any(meter.stood_still for meter in meters):
            self._book_fallback("stalled")
        elif (
            cycle.flow_s > _MAX_UNCONFIRMED_S
            or cycle.seen_s > _MAX_PENDING_S
            or len(cycle.fallback) > _MAX_FALLBACK_INTERVALS
        ):
            self._book_fallback("")

    def _close_cycle(self, meters: list[MeterInCycle], second: Second) -> str:
        """Book the cycle. Returns why the totalisers were not believed, if they were not."""
        state, cycle = self.state, self.state.cycle
        length_s = second.time_s + 1 - cycle.start_s
        gains_kg = [total_kg - meter.start_kg for total_kg, meter in zip(second.totals_kg, meters, strict=True)]
        net_kg = 0.0
        for sign, gain_kg in zip(self._limits.signs, gains_kg, strict=True):
            net_kg += sign * gain_kg
        gains = TotaliserGains(cycle, meters, second, gains_kg, net_kg)
        known = self._limits, state.peak_kg_h, state.return_s >= _PATIENCE_S
        owed_kg, state.carry_kg = net_kg + state.carry_kg, 0.0
        notes = ["alarm"] if cycle.alarm_s else []
        why = fault_in(gains, length_s, *known)
        if cycle.is_untimed and (why or self._is_too_much(gains, length_s)):
            why, notes = fault_in(gains, _UNTIMED_S, *known), [*notes, "clock"]
        if why:
            self._book_fallback(why, second.totals_kg)
            return why
        if notes or length_s - cycle.flow_s > BRIEF_S:
            intervals = [FuelInterval("recovered", cycle.start_s, second.time_s + 1, owed_kg, "", notes)]
        else:
            intervals = self._measured(gains, owed_kg, length_s)
        intervals[-1].totals_kg = second.totals_kg
        for interval in intervals:
            self._book(interval, slack_kg=2 * sum(second.resolutions_kg) + 0.02)
        state.cycle = Cycle(second.time_s + 1)
        return ""

    @staticmethod
    def _is_too_much(gains: TotaliserGains, length_s: int) -> bool:
        """More than the flow at its end explains, in the time that the cycle seems to have taken."""
        explained_kg = 2 * abs(gains.second.net_kg_h) * (length_s + 2) / 3600 + 2 * sum(gains.second.resolutions_kg)
        return not gains.net_kg <= explained_kg + 0.02

    def _measured(self, gains: TotaliserGains, owed_kg: float, length_s: int) -> list[FuelInterval]:
        """The cycle's fallback, adjusted to add up to what the totalisers gained."""
        cycle, second = gains.cycle, gains.second
        flow_kg = 0.0
        for interval in cycle.fallback:
            if interval.kind != "measured":
                # The flow at the two ends stands in for the few seconds between.
                start_kg_h = sum(sign * d.start_kg_h for sign, d in zip(self._limits.signs, gains.meters, strict=True))
                ends_kg_h = [rate for rate in (start_kg_h, second.net_kg_h) if not isnan(rate)] or [0.0]
                interval.kind, interval.activity = "measured", second.activity
                interval.fuel_kg = sum(ends_kg_h) / len(ends_kg_h) * interval.length_s / 3600
            interval.flow_kg, flow_kg = interval.fuel_kg, flow_kg + interval.fuel_kg
        # A float32 totaliser moves in lumps. Within its resolution, the flow says when the fuel was burnt.
        resolution_kg = sum(second.resolutions_kg)
        booked_kg = min(max(flow_kg, owed_kg - resolution_kg), owed_kg + resolution_kg)
        for interval in cycle.fallback:
            interval.fuel_kg += (booked_kg - flow_kg) * interval.length_s / length_s
        self.state.carry_kg = owed_kg - booked_kg
        cycle.fallback[-1].slack_kg = 0.005 * sum(map(abs, gains.gains_kg))
        return cycle.fallback

    def _book_fallback(self, why: str, totals_kg: list[float] | None = None) -> None:
        state, cycle = self.state, self.state.cycle
        if cycle.fallback:
            cycle.fallback[-1].totals_kg = totals_kg
        for interval in cycle.fallback:
            if why or cycle.alarm_s:
                interval.notes.append(why or "alarm")
            if interval.kind == "measured":
                interval.notes.append("integrated")
                interval.flow_kg = interval.fuel_kg
            self._book(interval)
        state.cycle, state.carry_kg = Cycle(state.end_s or 0), 0.0

    def _book(self, interval: FuelInterval, slack_kg: float = 0.0) -> None:
        state, current = self.state, self.state.open
        if state.cycle.is_suspect:
            interval.notes.append("suspect")
        if (
            current
            and current.kind == interval.kind
            and current.activity == interval.activity
            and interval.length_s <= 60
        ):
            current.end_s, current.totals_kg = interval.end_s, interval.totals_kg or current.totals_kg
            current.fuel_kg += interval.fuel_kg
            current.flow_kg += interval.flow_kg
            current.slack_kg += interval.slack_kg
            if interval.notes:
                current.notes += [note for note in interval.notes if note not in current.notes]
        else:
            self.close()
            current = state.open = interval
            interval.slack_kg += slack_kg
        if current.kind == "recovered" or current.end_s // 60 > current.start_s // 60:
            self.close()


def _by_quarter_hour(fallback: list[FuelInterval]) -> list[FuelInterval]:
    """Give up the activities to keep the saved state small."""
    merged = []
    for (kind, _), group in groupby(fallback, lambda interval: (interval.kind, interval.start_s // _QUARTER_HOUR_S)):
        first, *rest = run = list(group)
        fuel_kg = sum(interval.fuel_kg for interval in run)
        merged.append(FuelInterval(kind, first.start_s, rest[-1].end_s, fuel_kg) if rest else first)
    return merged
