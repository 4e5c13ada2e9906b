"""A step of the account, from one trusted reading of an engine's totalisers to the next, and whether to believe it."""

from math import inf, nan
from typing import NamedTuple

from msgspec import Struct

from edge.records.types import FuelKind

# With the flow unknown for no longer than this, the totalisers are timed well enough to count as measured.
BRIEF_S = 10
# Below this a meter's low-flow cut-off may rightly hold its totaliser still.
TRICKLE_KG_H = 1.0
# With its flow known throughout, a totaliser may run this much ahead: enough for a flow in the wrong unit.
_AHEAD_KG_H = 1000.0


class Second(NamedTuple):
    """What is known of one second. The lists have an entry for each meter, and NaN is unknown."""

    time_s: int
    net_kg_h: float
    estimate_kg_h: float
    activity: str
    is_held: bool  # the flows are an earlier second's
    in_alarm: bool
    is_suspect: bool
    density_15c_kg_m3: float
    flows_kg_h: list[float]
    totals_kg: list[float]
    steps_kg: list[float]  # each totaliser's resolution


class Span(Struct, array_like=True):
    kind: FuelKind
    start_s: int
    end_s: int
    fuel_kg: float
    activity: str = ""
    notes: list[str] = []
    totals_kg: list[float] | None = None  # as last read in it
    # The same time by the flow registers, and how far the two may honestly differ.
    flow_kg: float = nan
    slack_kg: float = 0.0
    density_15c_kg_m3: float = nan

    @property
    def length_s(self) -> int:
        return self.end_s - self.start_s


class Dial(Struct, array_like=True):
    """One meter during a step."""

    start_kg: float  # its totaliser at the step's start
    start_kg_h: float
    flowed_kg: float = 0.0
    flow_s: int = 0
    stood_still: bool = False


class Step(Struct):
    start_s: int = 0
    dials: list[Dial] | None = None  # None: no trusted reading to count from
    pieces: list[Span] = []  # what would be booked without the totalisers
    seen_s: int = 0
    flow_s: int = 0
    held_s: int = 0
    alarm_s: int = 0
    is_suspect: bool = False
    is_untimed: bool = False  # it holds a boot with no trusted clock, so it may be far longer than it looks


class Meters(NamedTuple):
    """An engine's meters, and the most that it can burn: by its rating, or as a multiple of the most seen so far."""

    signs: list[int]
    max_flows_kg_h: list[float]
    rated_kg_h: float = 0.0
    times_peak: float = 0.0

    def max_burn_kg_h(self, peak_kg_h: float) -> float:
        return self.rated_kg_h or (self.times_peak * peak_kg_h if peak_kg_h > TRICKLE_KG_H else inf)


def have_moved(dials: list[Dial], second: Second) -> bool:
    """Take in a second. Says whether each totaliser has either moved in this step, or had too little flow to move."""
    all_moved = True
    for dial, flow_kg_h, total_kg, step_kg in zip(
        dials, second.flows_kg_h, second.totals_kg, second.steps_kg, strict=True
    ):
        dial.flow_s += flow_kg_h == flow_kg_h
        if abs(flow_kg_h) > TRICKLE_KG_H:
            dial.flowed_kg += flow_kg_h / 3600
            if total_kg == dial.start_kg:
                # A coarse totaliser is waited for too, so that a step never starts on one that has stuck.
                dial.stood_still = dial.stood_still or abs(dial.flowed_kg) > 2 * step_kg
                all_moved = False
    return all_moved


class Reading(NamedTuple):
    """The totalisers' word on a step, which `second` ends."""

    step: Step
    dials: list[Dial]
    second: Second
    gains_kg: list[float]
    net_kg: float


def fault_in(reading: Reading, length_s: int, meters: Meters, peak_kg_h: float, has_return_flow: bool) -> str:
    """Why the totalisers cannot be believed over a step of this length, or "" if they can."""
    step, gap_s = reading.step, length_s - reading.step.flow_s
    if _has_jumped(reading, length_s, meters):
        return "reset"
    if _falls_short(reading, length_s):
        return "stalled"
    if length_s > BRIEF_S:
        slack_kg = 2 * sum(reading.second.steps_kg) + 0.2
        most_kg = meters.max_burn_kg_h(max(peak_kg_h, reading.second.net_kg_h)) * length_s / 3600
        if not -0.01 * max(reading.gains_kg) - slack_kg <= reading.net_kg <= most_kg + slack_kg:
            return "reset"
        if gap_s > BRIEF_S and _lost_power(reading, length_s, slack_kg, meters.signs if has_return_flow else []):
            return "stalled"
    return "alarm" if is_mostly_alarm(step, length_s) else ""


def is_mostly_alarm(step: Step, length_s: int) -> bool:
    """Meters that boot with the gateway start in alarm, and that must not cost the whole night's recovery."""
    return step.alarm_s > 0 and 10 * step.alarm_s > length_s - step.flow_s


def _has_jumped(reading: Reading, length_s: int, meters: Meters) -> bool:
    """Overflow, reset and replacement show as a change that no flow could make."""
    for dial, gain_kg, step_kg, max_kg_h in zip(
        reading.dials, reading.gains_kg, reading.second.steps_kg, meters.max_flows_kg_h, strict=True
    ):
        # A reading may be a few seconds old, and fuel can drain backwards through a stopped meter.
        least_kg = 4 * min(dial.flowed_kg, 0) - 2 * step_kg - (0.05 if length_s <= BRIEF_S else 0.5)
        most_kg = max_kg_h * (length_s + 2) / 3600
        if dial.flow_s == length_s:
            most_kg = min(most_kg, 4 * abs(dial.flowed_kg) + _AHEAD_KG_H * (length_s + 2) / 3600)
        if not least_kg <= gain_kg <= most_kg + step_kg:
            return True
    return False


def _falls_short(reading: Reading, length_s: int) -> bool:
    """A totaliser stood still while fuel flowed, or did not count the few seconds in which its meter was away."""
    step, second = reading.step, reading.second
    was_briefly_away = (step.held_s or step.flow_s < length_s) and length_s - step.flow_s <= BRIEF_S
    for dial, gain_kg, step_kg, now_kg_h in zip(
        reading.dials, reading.gains_kg, second.steps_kg, second.flows_kg_h, strict=True
    ):
        # One slow reading at the end of a night is no reason to doubt the night.
        if (
            dial.stood_still
            and (dial.flow_s > BRIEF_S or length_s < 60)
            and gain_kg < 0.6 * dial.flowed_kg - 2 * step_kg
        ):
            return True
        if was_briefly_away and dial.start_kg_h > TRICKLE_KG_H and now_kg_h > TRICKLE_KG_H:
            kg_per_s = min(dial.start_kg_h, now_kg_h) / 3600
            flowed_kg = min(dial.flowed_kg + kg_per_s * (length_s - dial.flow_s), kg_per_s * length_s)
            if gain_kg < 0.9 * flowed_kg - 2 * kg_per_s - 2 * step_kg:
                return True
    return False


def _lost_power(reading: Reading, length_s: int, slack_kg: float, signs: list[int]) -> bool:
    """A meter that loses power in a gap stops counting, and says nothing of it when it comes back."""
    step, second = reading.step, reading.second
    # Fuel flowed through it at both ends of a gap that was short, or in which the gateway stayed on.
    if 2 * step.seen_s > length_s or length_s < 3600:
        for dial, gain_kg, now_kg_h in zip(reading.dials, reading.gains_kg, second.flows_kg_h, strict=True):
            if dial.start_kg_h > TRICKLE_KG_H and now_kg_h > TRICKLE_KG_H:
                least_kg = min(dial.start_kg_h, now_kg_h) / 3600 * min(0.3 * length_s, 20)
                if gain_kg + sum(second.steps_kg) < least_kg:
                    return True
    for sign, gain_kg in zip(signs, reading.gains_kg, strict=False):
        if sign < 0 and gain_kg + slack_kg < 0.02 * max(reading.gains_kg):
            return True
    if sum(piece.length_s for piece in step.pieces if piece.kind != "missing") > 0.95 * length_s:
        modelled_kg = sum(piece.fuel_kg for piece in step.pieces)
        return modelled_kg > slack_kg and not modelled_kg / 2 - slack_kg <= reading.net_kg <= 2 * modelled_kg + slack_kg
    return False
