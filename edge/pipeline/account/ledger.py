"""One engine's fuel account: seconds in, settled intervals out.

A *step* runs from one trusted reading of the totalisers to the next: normally a second, or a whole gap. While it is
open, *pieces* record what would be booked without the totalisers: integrated flow, the model's estimate, or missing
time. When the totalisers return and their difference is believable it replaces the pieces; otherwise they stand.
"""

from itertools import groupby
from math import isfinite, nan

from msgspec import Struct, field

from edge.pipeline.account.totalisers import (
    BRIEF_S,
    Dial,
    Meters,
    Reading,
    Second,
    Span,
    Step,
    fault_in,
    have_moved,
    is_mostly_alarm,
)
from edge.records.types import FuelKind

# A totaliser that is stuck, or whose meter is in alarm, is given up on after this long.
_PATIENCE_S = 60
# With the flow known, one that is unreadable or too coarse to move gets longer.
_MAX_UNCONFIRMED_S = 600
# A silent meter is waited for through this much running time of the gateway; then the gap is settled without it.
_MAX_PENDING_S = 86_400
_MAX_PIECES = 300
# Pending pieces are cut at quarter-hours, so that none straddles a local midnight.
_PIECE_S = 900
# How long the gateway is taken to have been off, when it has no clock to say.
_UNTIMED_S = 7 * 86_400
# A longer hole in time is a clock being set, not a vessel laid up.
_MAX_HOLE_S = 3 * 365 * 86_400
_DENSITY_MEMORY_S = 600
_CLEAR_FLOW_KG_H = 10.0


class LedgerState(Struct):
    meters_id: str = ""
    end_s: int | None = None  # the end of the last second seen
    step: Step = field(default_factory=Step)
    # Fuel that the totalisers have counted and the account has not, by less than their resolution.
    carry_kg: float = 0.0
    open: Span | None = None
    density_15c_kg_m3: float = nan  # a slow mean: one bubble must not price a night's fuel
    density_s: int = 0
    peak_kg_h: float = 0.0  # the most that it has burnt for a minute
    return_s: int = 0  # how long the return line has been seen to flow, up to _PATIENCE_S
    no_return_s: int = 0  # and for how long now it has not, with the supply flowing


class Ledger:
    def __init__(self, state: LedgerState, meters: Meters) -> None:
        self.state = state
        self._meters = meters
        self._has_one_return = meters.signs == [1, -1]
        self.settled: list[Span] = []

    def take(self, second: Second) -> None:
        state, time_s = self.state, second.time_s
        if state.end_s is None:
            state.step.start_s = time_s
        elif time_s < state.end_s:
            return
        elif time_s - state.end_s > _MAX_HOLE_S:
            self.shift(time_s - state.end_s)
        elif time_s > state.end_s:
            state.step.pieces.append(Span("missing", state.end_s, time_s, 0.0))
        state.end_s = time_s + 1
        self._observe(second)
        self._add_piece(second)
        dials, is_read = state.step.dials, not second.in_alarm and isfinite(sum(second.totals_kg))
        if dials is None:
            self._book_pieces("", second.totals_kg if is_read else None)
        elif have_moved(dials, second) and is_read:
            # A totaliser that lags may yet catch up, and counting from here would book that as fuel.
            is_read = self._close_step(dials, second) != "stalled"
        else:
            self._give_up_if_due(dials, time_s + 1 - state.step.start_s)
            return
        if is_read:
            state.step.dials = list(map(Dial, second.totals_kg, second.flows_kg_h))

    def close(self) -> None:
        """Settle what is already booked."""
        state = self.state
        if (span := state.open) is not None:
            if span.kind == "measured" and self._is_disputed(span):
                span.notes.append("disputed")
            elif span.kind == "measured" and span.length_s >= BRIEF_S:
                state.peak_kg_h = max(state.peak_kg_h, 3600 * span.fuel_kg / span.length_s)
            span.density_15c_kg_m3 = state.density_15c_kg_m3
            self.settled.append(span)
            state.open = None

    def finish(self) -> None:
        """No more readings will come: settle the open step without the totalisers."""
        self._book_pieces("")
        self.close()

    def shift(self, step_s: int) -> None:
        """The clock was stepped. What is pending moves with it."""
        self.close()
        state, step = self.state, self.state.step
        if state.end_s is None:
            return
        if 0 < step_s <= _MAX_HOLE_S:
            # Whatever was burnt in the skipped time, the totalisers have already put it somewhere.
            kind: FuelKind = "missing" if step.dials is None else "recovered"
            self.settled.append(Span(kind, step.start_s, step.start_s + step_s, 0.0, "", ["clock"]))
        step.start_s, state.end_s = step.start_s + step_s, state.end_s + step_s
        for piece in step.pieces:
            piece.start_s, piece.end_s = piece.start_s + step_s, piece.end_s + step_s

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

    def _is_disputed(self, span: Span) -> bool:
        if self.state.no_return_s >= BRIEF_S:
            return True
        # Over a few seconds, the totalisers and the flow differ by when each was read.
        if span.length_s < 30:
            return False
        is_backwards = span.fuel_kg < -_CLEAR_FLOW_KG_H * span.length_s / 3600 - span.slack_kg
        allowed_kg = 0.15 * max(abs(span.fuel_kg), abs(span.flow_kg)) + span.slack_kg
        return is_backwards or abs(span.fuel_kg - span.flow_kg) > allowed_kg

    def _add_piece(self, second: Second) -> None:
        step = self.state.step
        kind: FuelKind = "missing"
        rate_kg_h, activity = 0.0, ""
        if second.net_kg_h == second.net_kg_h:
            kind, rate_kg_h, activity = "measured", second.net_kg_h, second.activity
            step.flow_s += 1
        elif second.estimate_kg_h == second.estimate_kg_h:
            kind, rate_kg_h, activity = "estimated", second.estimate_kg_h, second.activity
        step.seen_s += 1
        step.held_s += second.is_held
        step.alarm_s += second.in_alarm
        step.is_suspect |= second.is_suspect
        last = step.pieces[-1] if step.pieces else None
        is_cut = second.time_s % (60 if kind == "measured" else _PIECE_S) == 0
        if last and last.kind == kind and last.activity == activity and not is_cut:
            last.end_s, last.fuel_kg = second.time_s + 1, last.fuel_kg + rate_kg_h / 3600
        else:
            step.pieces.append(Span(kind, second.time_s, second.time_s + 1, rate_kg_h / 3600, activity))

    def _give_up_if_due(self, dials: list[Dial], length_s: int) -> None:
        step = self.state.step
        if len(step.pieces) > _MAX_PIECES:
            step.pieces = _by_quarter_hour(step.pieces)
        if step.alarm_s > _PATIENCE_S and is_mostly_alarm(step, length_s):
            self._book_pieces("alarm")
        elif step.flow_s > _PATIENCE_S and any(dial.stood_still for dial in dials):
            self._book_pieces("stalled")
        elif step.flow_s > _MAX_UNCONFIRMED_S or step.seen_s > _MAX_PENDING_S or len(step.pieces) > _MAX_PIECES:
            self._book_pieces("")

    def _close_step(self, dials: list[Dial], second: Second) -> str:
        """Book the step. Returns why the totalisers were not believed, if they were not."""
        state, step = self.state, self.state.step
        length_s = second.time_s + 1 - step.start_s
        gains_kg = [total_kg - dial.start_kg for total_kg, dial in zip(second.totals_kg, dials, strict=True)]
        net_kg = 0.0
        for sign, gain_kg in zip(self._meters.signs, gains_kg, strict=True):
            net_kg += sign * gain_kg
        reading = Reading(step, dials, second, gains_kg, net_kg)
        habits = self._meters, state.peak_kg_h, state.return_s >= _PATIENCE_S
        owed_kg, state.carry_kg = net_kg + state.carry_kg, 0.0
        notes = ["alarm"] if step.alarm_s else []
        why = fault_in(reading, length_s, *habits)
        if step.is_untimed and (why or self._is_too_much(reading, length_s)):
            why, notes = fault_in(reading, _UNTIMED_S, *habits), [*notes, "clock"]
        if why:
            self._book_pieces(why, second.totals_kg)
            return why
        if notes or length_s - step.flow_s > BRIEF_S:
            spans = [Span("recovered", step.start_s, second.time_s + 1, owed_kg, "", notes)]
        else:
            spans = self._measured(reading, owed_kg, length_s)
        spans[-1].totals_kg = second.totals_kg
        for span in spans:
            self._book(span, slack_kg=2 * sum(second.steps_kg) + 0.02)
        state.step = Step(second.time_s + 1)
        return ""

    @staticmethod
    def _is_too_much(reading: Reading, length_s: int) -> bool:
        """More than the flow at its end explains, in the time that the step seems to have taken."""
        explained_kg = 2 * abs(reading.second.net_kg_h) * (length_s + 2) / 3600 + 2 * sum(reading.second.steps_kg)
        return not reading.net_kg <= explained_kg + 0.02

    def _measured(self, reading: Reading, owed_kg: float, length_s: int) -> list[Span]:
        """The step's pieces, made to add up to the totalisers' word."""
        step, second = reading.step, reading.second
        flow_kg = 0.0
        for span in step.pieces:
            if span.kind != "measured":
                # The flow at the two ends stands in for the few seconds between.
                start_kg_h = sum(sign * d.start_kg_h for sign, d in zip(self._meters.signs, reading.dials, strict=True))
                ends_kg_h = [rate for rate in (start_kg_h, second.net_kg_h) if rate == rate] or [0.0]
                span.kind, span.activity = "measured", second.activity
                span.fuel_kg = sum(ends_kg_h) / len(ends_kg_h) * span.length_s / 3600
            span.flow_kg, flow_kg = span.fuel_kg, flow_kg + span.fuel_kg
        # A float32 totaliser moves in lumps. Within its resolution, the flow says when the fuel was burnt.
        step_kg = sum(second.steps_kg)
        booked_kg = min(max(flow_kg, owed_kg - step_kg), owed_kg + step_kg)
        for span in step.pieces:
            span.fuel_kg += (booked_kg - flow_kg) * span.length_s / length_s
        self.state.carry_kg = owed_kg - booked_kg
        step.pieces[-1].slack_kg = 0.005 * sum(map(abs, reading.gains_kg))
        return step.pieces

    def _book_pieces(self, why: str, totals_kg: list[float] | None = None) -> None:
        state, step = self.state, self.state.step
        if step.pieces:
            step.pieces[-1].totals_kg = totals_kg
        for piece in step.pieces:
            if why or step.alarm_s:
                piece.notes.append(why or "alarm")
            if piece.kind == "measured":
                piece.notes.append("integrated")
                piece.flow_kg = piece.fuel_kg
            self._book(piece)
        state.step, state.carry_kg = Step(state.end_s or 0), 0.0

    def _book(self, span: Span, slack_kg: float = 0.0) -> None:
        state, current = self.state, self.state.open
        if state.step.is_suspect:
            span.notes.append("suspect")
        if current and current.kind == span.kind and current.activity == span.activity and span.length_s <= 60:
            current.end_s, current.totals_kg = span.end_s, span.totals_kg or current.totals_kg
            current.fuel_kg += span.fuel_kg
            current.flow_kg += span.flow_kg
            current.slack_kg += span.slack_kg
            if span.notes:
                current.notes += [note for note in span.notes if note not in current.notes]
        else:
            self.close()
            current = state.open = span
            span.slack_kg += slack_kg
        if current.kind == "recovered" or current.end_s // 60 > current.start_s // 60:
            self.close()


def _by_quarter_hour(pieces: list[Span]) -> list[Span]:
    """Give up the activities to keep the saved state small."""
    merged = []
    for (kind, _), group in groupby(pieces, lambda piece: (piece.kind, piece.start_s // _PIECE_S)):
        first, *rest = run = list(group)
        fuel_kg = sum(piece.fuel_kg for piece in run)
        merged.append(Span(kind, first.start_s, rest[-1].end_s, fuel_kg) if rest else first)
    return merged
