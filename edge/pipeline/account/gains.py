"""Giving each stretch its share of what the totalisers gained, and joining a gap's stretches into one."""

from collections.abc import Callable

from msgspec.structs import replace

from edge.pipeline.account.causes import Cause
from edge.pipeline.account.evidence import Scene, Stretch, joined
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.slow_flow import allow_for_misdating, move_deficits
from edge.pipeline.account.totalisers import Gain
from edge.pipeline.account.usual import Usual
from edge.pipeline.account.verdict import judge


def share_out(
    gain: Gain, stretches: list[Stretch], plant: Plant, usual: Usual, scene_after: Callable[[int], Scene]
) -> None:
    """`stretches` are all that are unsettled, and are changed in place. They take the whole gain between them."""
    end_s = gain.reading.end_s
    for stretch in stretches:
        if stretch.start_s < end_s <= stretch.end_s:
            stretch.totals_kg = gain.reading.totals_kg
    places = [at for at, stretch in enumerate(stretches) if _overlap_s(stretch, gain) > 0]
    unseen = [at for at in places if gain.is_flow_void or not stretches[at].is_seen]
    if not places:
        return
    if gain.fault:
        for at in unseen or places:
            stretches[at].fail(gain.fault)
        stretches[places[-1]].unsure_kg += sum(gain.reading.steps_kg)
        return
    for at in places:
        stretches[at].compared_s += _overlap_s(stretches[at], gain)
        stretches[at].step_kg = sum(gain.reading.steps_kg)
    if gain.is_gap and unseen:
        span = slice(unseen[0], unseen[-1] + 1)
        stretches[span] = _as_gap(stretches[span], gain, plant, usual, scene_after)
    else:
        _spread(gain, [stretches[at] for at in unseen or places])
        if len(places) > 1:
            allow_for_misdating(gain, [stretches[at] for at in places], plant)
    move_deficits(stretches, plant)


def _overlap_s(stretch: Stretch, gain: Gain) -> int:
    return min(stretch.end_s, gain.reading.end_s) - max(stretch.start_s, gain.start_s)


def _spread(gain: Gain, stretches: list[Stretch]) -> None:
    """By the fuel that flowed in each, or else by time."""
    weights = [_overlap_s(each, gain) * abs(each.flowed_kg[0]) / each.length_s for each in stretches]
    if not any(weights):
        weights = [_overlap_s(each, gain) for each in stretches]
    for stretch, weight in zip(stretches, weights, strict=True):
        for at, surplus_kg in enumerate(gain.surplus_kg):
            stretch.surplus_kg[at] += surplus_kg * weight / sum(weights)


def _as_gap(
    stretches: list[Stretch], gain: Gain, plant: Plant, usual: Usual, scene_after: Callable[[int], Scene]
) -> list[Stretch]:
    """One stretch that holds the gain. If that would not be believed, the same stretches, each to be estimated."""
    gap = joined(stretches)
    gap.is_gap, gap.is_seen, gap.has_serials, gap.totals_kg = True, False, gain.has_serials, gain.reading.totals_kg
    gap.surplus_kg = [old + new for old, new in zip(gap.surplus_kg, gain.surplus_kg, strict=True)]
    if gain.is_flow_void:
        gap.faults, gap.failed_kg, gap.failed_s = [], 0.0, 0
    # Each reading is timed only to a second, and a meter in alarm may not have counted.
    ends_kg_h = [gain.reading.flows_kg_h, gap.before.flows_kg_h if gap.before else gain.reading.flows_kg_h]
    gap.unsure_kg += sum(abs(plant.net(flows_kg_h)) for flows_kg_h in ends_kg_h) / 3600
    gap.unsure_kg += gap.failed_kg + (gap.alarm_s + gap.failed_s) * max(map(max, ends_kg_h)) / 3600
    if len(stretches) == 1 or gap.is_untimed or gap.compared_s < gap.length_s:
        return [gap]
    verdict = judge(replace(gap, after=gap.after or scene_after(gap.end_s)), plant, usual)
    # A count that is only unconfirmed may yet be right, and one interval's range must hold all of it.
    if verdict.kind == "recovered" or Cause.UNCONFIRMED in verdict.causes:
        return [gap]
    stretches[0].rejected_kg = verdict.metered_kg
    for stretch in stretches:
        if not stretch.is_seen:
            stretch.compared_s, stretch.faults = 0, list(verdict.causes)
    return stretches
