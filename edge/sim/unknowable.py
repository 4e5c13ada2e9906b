"""All that a mixture of mishaps leaves out, and why no instrument could know of it.

In each case a sound vessel doing something else would give the same signals. A range that held the truth on that day
would be as wide on the sound one, and so of no use. Every case can still be played by naming its faults.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from random import Random

from edge.sim.craft import Craft
from edge.sim.faults import DECLUTCHING, REBOOTING, Fault
from edge.sim.meters import Flowmeter, faults_of, is_silent, is_unpowered, line_flow_kg_h
from edge.sim.recorder import is_gateway_off
from edge.sim.truth import M_PER_DEG, Second

NEVER_DRAWN = (
    # Wrong since installation, these look like a leak, a thirsty engine or the other engine. `edge check` finds them.
    *("zero_offset", "wrong_unit", "swapped_sides"),
    # No limit: gateway_off is the same, with the boot that a real gateway records.
    "gateway_power_cut",
)

_FREEZING = ("frozen", "frozen_total_held", "frozen_total_runs")
_MISCOUNTING = (
    *("bypass", "air", "air_warning", "backwards", "swapped_supply_return", "frozen_total_held", "frozen_total_runs"),
    *("alarm_total_held", "total_reset", "total_wrong_unit", "unpowered", "replaced"),
)
_SEEN_S = 30  # a fault shows within this long, if it shows at all
_ONE_PLACE_M = 275
_LIVELY_S = 120
_KNOWN_S = 300  # of sound running, after which a pair's usual return is known
_CEILING_KG_PER_KWH = 0.4


class _Engine:
    """What the instruments of one engine could see on a voyage."""

    def __init__(self, craft: Craft, name: str, faults: Sequence[Fault], seconds: Sequence[Second]) -> None:
        self.craft, self.name, self.seconds = craft, name, seconds
        self.meters = craft.meters_of(name)
        self.is_pair, self.has_totalisers = len(self.meters) == 2, self.meters[0].has_totaliser
        targets = ("", name, f"{name}_rpm", *(meter.name for meter in self.meters))
        self._faults = [fault for fault in faults if fault.target in targets]

    def faults(self, *kinds: str) -> list[Fault]:
        return [fault for fault in self._faults if fault.kind in kinds]

    def burning(self, span: range) -> list[Second]:
        return [second for second in self.seconds[span.start : span.stop] if second.fuel_kg_h[self.name]]

    def has(self, second: Second, *kinds: str) -> bool:
        return any(fault.kind in kinds for meter in self.meters for fault in faults_of(meter, second))

    def is_read(self, second: Second) -> bool:
        is_off = is_gateway_off(second) or any(is_silent(meter, second) for meter in self.meters)
        return not (is_off or self.has(second, "zeros"))

    def is_speed_seen(self, second: Second) -> bool:
        blinding = ("rpm_silent", "rpm_zero", *(() if self.craft.gear_ratio else DECLUTCHING))
        is_blind = is_gateway_off(second) or self.has(second, *blinding) or second.fault("frozen", f"{self.name}_rpm")
        return self.craft.has_tachometer(self.name) and not is_blind

    def is_fuel_lost(self, second: Second) -> bool:
        """Whether the meters will never give this second's fuel."""
        if self.has(second, *_MISCOUNTING) or any(is_unpowered(meter, second) for meter in self.meters):
            return True
        is_flow_lost = not self.is_read(second) or self.has(second, "frozen", "flow_not_available")
        return is_flow_lost and not self.has_totalisers

    def sound_running_s(self, span: range) -> int:
        return sum(self.is_read(second) and not self.is_fuel_lost(second) for second in self.burning(span))

    def gaps(self) -> Iterator[range]:
        for is_read, run in groupby(self.seconds, self.is_read):
            if not is_read:
                elapsed_s = [second.elapsed_s for second in run]
                yield range(elapsed_s[0], elapsed_s[-1] + 1)

    def counted_kg(self, span: range) -> float:
        """The net difference of the totalisers over a span."""
        net_kg = 0.0
        for meter in self.meters:
            flowmeter, sign = Flowmeter(self.craft, meter, 1, Random(0)), -1 if meter.line == "return" else 1
            for second in self.seconds[: span.start]:
                flowmeter.advance(second)
            net_kg -= sign * flowmeter.total_at_kg(1.0)
            for second in self.seconds[span.start : span.stop]:
                flowmeter.advance(second)
            net_kg += sign * flowmeter.total_at_kg(1.0)
        return net_kg


def _slight_bypass(engine: _Engine) -> bool:
    """At one speed, a sound engine's burn varies by tens of per cent with the load on its propeller.

    That hides a bypass which takes under half of the flow. On one meter of a pair it hides 15%, which is a third of
    the burn or more.
    """
    for fault in engine.faults("bypass"):
        least = 0.5 if fault.target == engine.name else 0.15
        if (fault.size or 0) < least and engine.burning(fault.span):
            return True
    return False


def _low_reading_with_no_witness(engine: _Engine) -> bool:
    """A meter that is bypassed, or frozen at zero, looks like an engine that does less or has stopped.

    Only the engine's speed says otherwise, or the sound meter of a pair, or a vessel under way on no fuel at all.
    """
    low: dict[Fault, list[str]] = {}  # with the meters that it makes read low
    for fault in engine.faults("bypass", *_FREEZING):
        before = engine.seconds[max(fault.span.start - 1, 0)]
        meters = [meter for meter in engine.meters if fault.target in (meter.name, meter.engine)]
        if fault.kind in _FREEZING:
            meters = [m for m in meters if not fault.span.start or not line_flow_kg_h(engine.craft, m, before)]
        if meters and not (fault.kind == "frozen" and engine.has_totalisers):
            low[fault] = [meter.name for meter in meters]
    for fault in low:
        is_whole = fault.kind in _FREEZING or fault.size == 1
        shows_in_a_pair = is_whole or engine.sound_running_s(range(fault.span.start)) >= _KNOWN_S
        for second in engine.burning(fault.span):
            sound_meters = len(engine.meters) - len({name for each in second.faults for name in low.get(each, ())})
            is_driven = second.activity == "transit" and second.stw_kn > 3 and second.has_gps_fix
            is_witnessed = (
                engine.is_speed_seen(second)
                or (sound_meters and shows_in_a_pair)
                or (is_whole and is_driven and len(engine.craft.engines) == 1)
            )
            if engine.is_read(second) and not is_witnessed:
                return True
    return False


def _frozen_before_it_was_lively(engine: _Engine) -> bool:
    """A meter that has never been seen to vary may be a coarse one on a steady load. That takes a minute or two."""
    faults = [fault for fault in engine.faults(*_FREEZING) if fault.target != f"{engine.name}_rpm"]
    return any(
        engine.sound_running_s(range(fault.span.start)) < _LIVELY_S and not all(map(engine.is_speed_seen, burning))
        for fault in faults
        if (burning := engine.burning(fault.span))
    )


def _likely_count_after_a_gap(engine: _Engine) -> bool:
    """Counters that go wrong only while nobody reads them, and come back with a figure that she might have burnt.

    Examples are a round trip within a blackout, and a meter that is off for a small part of a gap. Left in is any
    figure that is impossible, or out by a factor of two while something else suggests so.
    """
    faults = engine.faults(*_MISCOUNTING, "blackout") if engine.has_totalisers else []
    for gap in engine.gaps() if faults else ():
        within = [fault for fault in faults if fault.span.start < gap.stop and gap.start < fault.span.stop]
        if not within or any(sum(map(engine.is_read, engine.burning(fault.span))) >= _SEEN_S for fault in within):
            continue
        hours, burning = len(gap) / 3600, engine.burning(gap)
        true_kg, counted_kg = sum(second.fuel_kg_h[engine.name] for second in burning) / 3600, engine.counted_kg(gap)
        ends = engine.seconds[max(gap.start - 1, 0)], engine.seconds[min(gap.stop, len(engine.seconds) - 1)]
        at_ends_kg = hours * max(second.fuel_kg_h[engine.name] for second in ends)
        is_speed_seen = all(map(engine.is_speed_seen, engine.seconds[gap.start : gap.stop]))
        metres = M_PER_DEG * math.dist(*((second.lat_deg, second.lon_deg) for second in ends))
        is_round_trip = metres < _ONE_PLACE_M and all(second.activity in ("berth", "idle") for second in ends)
        is_plain = (
            not -0.01 <= counted_kg <= hours * _CEILING_KG_PER_KWH * engine.craft.rating_kw(engine.name)
            or (counted_kg < true_kg / 2 and (is_speed_seen or (counted_kg < at_ends_kg / 2 and not is_round_trip)))
            or (counted_kg > 2 * true_kg and (is_speed_seen or engine.is_pair))
        )
        if abs(counted_kg - true_kg) > 0.001 and not is_plain:
            return True
    return False


def _odd_burn_with_no_meter(engine: _Engine) -> bool:
    """Only a meter can see a leak, or a burn that does not go with the engine's speed."""
    kinds = ["leak"]
    if engine.craft.has_tachometer(engine.name):
        kinds += ["excess_burn", *(DECLUTCHING if engine.craft.gear_ratio else ())]
    return any(engine.is_fuel_lost(s) for fault in engine.faults(*kinds) for s in engine.burning(fault.span))


def _false_stop_with_no_meter(engine: _Engine) -> bool:
    """An engine's own tachometer at zero looks like a stop, unless working meters have already shown it up."""
    stuck = engine.faults("rpm_zero") + [
        fault
        for fault in engine.faults("frozen")
        if fault.target == f"{engine.name}_rpm"
        and not engine.seconds[max(fault.span.start - 1, 0)].engine_rpm[engine.name]
    ]
    for fault in stuck if engine.craft.gear_ratio else ():
        lost = next(filter(engine.is_fuel_lost, engine.burning(fault.span)), None)
        if lost and engine.sound_running_s(range(fault.span.start, lost.elapsed_s)) < _SEEN_S:
            return True
    return False


def _day_without_an_end(engine: _Engine) -> bool:
    """Nothing can be said of time before the first record or after the last, nor dated before the time is known."""
    for fault in engine.faults(*REBOOTING):
        after = engine.seconds[fault.span.stop :]
        if fault.span.start < _SEEN_S or sum(s.has_gps_fix and not is_gateway_off(s) for s in after) < _SEEN_S:
            return True
    return False


LEFT_OUT: dict[str, Callable[[_Engine], bool]] = {
    "the day begins or ends with the gateway off, or ends with its clock not set": _day_without_an_end,
    "a bypass only slightly open": _slight_bypass,
    "a meter that reads low with nothing to compare it with": _low_reading_with_no_witness,
    "a meter that is frozen before it was ever seen to vary": _frozen_before_it_was_lively,
    "a leak or an unusual load while the meters have failed": _odd_burn_with_no_meter,
    "an engine's tachometer that falls to zero while the meters have failed": _false_stop_with_no_meter,
    "counters that go wrong unseen, and return with a likely figure": _likely_count_after_a_gap,
}


def why_unknowable(craft: Craft, faults: Sequence[Fault], seconds: Sequence[Second]) -> str:
    """A key of LEFT_OUT, or nothing. `seconds` is the whole voyage, sailed with these faults."""
    engines = [_Engine(craft, name, faults, seconds) for name in craft.engines]
    return next((reason for reason, applies in LEFT_OUT.items() if any(map(applies, engines))), "")
