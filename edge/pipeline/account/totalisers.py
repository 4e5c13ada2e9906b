"""Whether to believe what an engine's totalisers gained between two readings."""

from math import inf, isnan, nan
from typing import NamedTuple

from msgspec import Struct, field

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
    resolutions_kg: list[float]  # each totaliser's resolution


class FuelInterval(Struct, array_like=True):
    """A stretch of one engine's time and its fuel, before it becomes a Fuel record. It excludes its end."""

    kind: str  # a FuelKind, except in state that a later version saved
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


class MeterInCycle(Struct, array_like=True):
    """One meter during a cycle."""

    start_kg: float  # its totaliser at the cycle's start
    start_kg_h: float
    flowed_kg: float = 0.0
    flow_s: int = 0
    stood_still: bool = False


class Cycle(Struct):
    """The time since the last trusted reading of an engine's totalisers, and what has been seen in it."""

    start_s: int = 0
    # None: there is no trusted reading to count from.
    meters: list[MeterInCycle] | None = field(default=None, name="dials")
    # What would be booked without the totalisers.
    fallback: list[FuelInterval] = field(default_factory=list, name="pieces")
    seen_s: int = 0
    flow_s: int = 0
    held_s: int = 0
    alarm_s: int = 0
    is_suspect: bool = False
    is_untimed: bool = False  # it holds a boot with no trusted clock, so it may be far longer than it looks


class Limits(NamedTuple):
    """An engine's meters, and the most that it can burn: by its rating, or as a multiple of the most seen so far."""

    signs: list[int]
    max_flows_kg_h: list[float]
    rated_kg_h: float = 0.0
    times_peak: float = 0.0

    def max_burn_kg_h(self, peak_kg_h: float) -> float:
        return self.rated_kg_h or (self.times_peak * peak_kg_h if peak_kg_h > TRICKLE_KG_H else inf)


def have_moved(meters: list[MeterInCycle], second: Second) -> bool:
    """Take in a second. Says whether each totaliser has either moved in this cycle, or had too little flow to move."""
    all_moved = True
    for meter, flow_kg_h, total_kg, resolution_kg in zip(
        meters, second.flows_kg_h, second.totals_kg, second.resolutions_kg, strict=True
    ):
        meter.flow_s += not isnan(flow_kg_h)
        if abs(flow_kg_h) > TRICKLE_KG_H:
            meter.flowed_kg += flow_kg_h / 3600
            if total_kg == meter.start_kg:
                # A coarse totaliser is waited for too, so that a cycle never starts on one that has stuck.
                meter.stood_still = meter.stood_still or abs(meter.flowed_kg) > 2 * resolution_kg
                all_moved = False
    return all_moved


class TotaliserGains(NamedTuple):
    """What each totaliser gained in a cycle that `second` ends, and the burn that this adds up to."""

    cycle: Cycle
    meters: list[MeterInCycle]
    second: Second
    gains_kg: list[float]
    net_kg: float


def fault_in(gains: TotaliserGains, length_s: int, limits: Limits, peak_kg_h: float, has_return_flow: bool) -> str:
    """Why the totalisers cannot be believed over a cycle of this length, or "" if they can."""
    cycle, gap_s = gains.cycle, length_s - gains.cycle.flow_s
    if _has_jumped(gains, length_s, limits):
        return "reset"
    if _falls_short(gains, length_s):
        return "stalled"
    if length_s > BRIEF_S:
        slack_kg = 2 * sum(gains.second.resolutions_kg) + 0.2
        most_kg = limits.max_burn_kg_h(max(peak_kg_h, gains.second.net_kg_h)) * length_s / 3600
        if not -0.01 * max(gains.gains_kg) - slack_kg <= gains.net_kg <= most_kg + slack_kg:
            return "reset"
        if gap_s > BRIEF_S and _lost_power(gains, length_s, slack_kg, limits.signs if has_return_flow else []):
            return "stalled"
    return "alarm" if is_mostly_alarm(cycle, length_s) else ""


def is_mostly_alarm(cycle: Cycle, length_s: int) -> bool:
    """Meters that boot with the gateway start in alarm, and that must not cost the whole night's recovery."""
    return cycle.alarm_s > 0 and 10 * cycle.alarm_s > length_s - cycle.flow_s


def _has_jumped(gains: TotaliserGains, length_s: int, limits: Limits) -> bool:
    """Overflow, reset and replacement show as a change that no flow could make."""
    for meter, gain_kg, resolution_kg, max_kg_h in zip(
        gains.meters, gains.gains_kg, gains.second.resolutions_kg, limits.max_flows_kg_h, strict=True
    ):
        # A reading may be a few seconds old, and fuel can drain backwards through a stopped meter.
        least_kg = 4 * min(meter.flowed_kg, 0) - 2 * resolution_kg - (0.05 if length_s <= BRIEF_S else 0.5)
        most_kg = max_kg_h * (length_s + 2) / 3600
        if meter.flow_s == length_s:
            most_kg = min(most_kg, 4 * abs(meter.flowed_kg) + _AHEAD_KG_H * (length_s + 2) / 3600)
        if not least_kg <= gain_kg <= most_kg + resolution_kg:
            return True
    return False


def _falls_short(gains: TotaliserGains, length_s: int) -> bool:
    """A totaliser stood still while fuel flowed, or did not count the few seconds in which its meter was away."""
    cycle, second = gains.cycle, gains.second
    was_briefly_away = (cycle.held_s or cycle.flow_s < length_s) and length_s - cycle.flow_s <= BRIEF_S
    for meter, gain_kg, resolution_kg, now_kg_h in zip(
        gains.meters, gains.gains_kg, second.resolutions_kg, second.flows_kg_h, strict=True
    ):
        # One slow reading at the end of a night is no reason to doubt the night.
        if (
            meter.stood_still
            and (meter.flow_s > BRIEF_S or length_s < 60)
            and gain_kg < 0.6 * meter.flowed_kg - 2 * resolution_kg
        ):
            return True
        if was_briefly_away and meter.start_kg_h > TRICKLE_KG_H and now_kg_h > TRICKLE_KG_H:
            kg_per_s = min(meter.start_kg_h, now_kg_h) / 3600
            flowed_kg = min(meter.flowed_kg + kg_per_s * (length_s - meter.flow_s), kg_per_s * length_s)
            if gain_kg < 0.9 * flowed_kg - 2 * kg_per_s - 2 * resolution_kg:
                return True
    return False


def _lost_power(gains: TotaliserGains, length_s: int, slack_kg: float, signs: list[int]) -> bool:
    """A meter that loses power in a gap stops counting, and says nothing of it when it comes back."""
    cycle, second = gains.cycle, gains.second
    # Fuel flowed through it at both ends of a gap that was short, or in which the gateway stayed on.
    if 2 * cycle.seen_s > length_s or length_s < 3600:
        for meter, gain_kg, now_kg_h in zip(gains.meters, gains.gains_kg, second.flows_kg_h, strict=True):
            if meter.start_kg_h > TRICKLE_KG_H and now_kg_h > TRICKLE_KG_H:
                least_kg = min(meter.start_kg_h, now_kg_h) / 3600 * min(0.3 * length_s, 20)
                if gain_kg + sum(second.resolutions_kg) < least_kg:
                    return True
    for sign, gain_kg in zip(signs, gains.gains_kg, strict=False):
        if sign < 0 and gain_kg + slack_kg < 0.02 * max(gains.gains_kg):
            return True
    if sum(interval.length_s for interval in cycle.fallback if interval.kind != "missing") > 0.95 * length_s:
        modelled_kg = sum(interval.fuel_kg for interval in cycle.fallback)
        return modelled_kg > slack_kg and not modelled_kg / 2 - slack_kg <= gains.net_kg <= 2 * modelled_kg + slack_kg
    return False
