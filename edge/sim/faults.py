"""What can be made to go wrong, where and when."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edge.errors import UserError
from edge.sim.craft import BACKBONE, Craft

FOREVER_S = 10**9
MAKES_THAT_WARN_OF_AIR = ("krohne-mfc400", "siemens-fc410")


class Kind(NamedTuple):
    targets: Callable[[Craft], list[str]]  # none: the craft cannot have this fault
    usual_target: int  # an index into them
    duration_s: int  # in a working day
    size: float = 0.0
    sizes: tuple[float, float] | None = None  # the least and the most that may be asked for; None: it has no size


def _meters(craft: Craft) -> list[str]:
    return [meter.name for meter in craft.meters]


def _meters_and_pairs(craft: Craft) -> list[str]:
    """An engine's name stands for all its meters."""
    return list(dict.fromkeys(_meters(craft) + craft.metered_engines))


def _totalisers(craft: Craft) -> list[str]:
    names = [(meter.name, meter.engine) for meter in craft.meters if meter.has_totaliser]
    return list(dict.fromkeys([meter for meter, _ in names] + [engine for _, engine in names]))


def _warning_meters(craft: Craft) -> list[str]:
    return [meter.name for meter in craft.meters if meter.make in MAKES_THAT_WARN_OF_AIR]


def _mains(craft: Craft) -> list[str]:
    return [main.name for main in craft.mains]


def _metered_mains(craft: Craft) -> list[str]:
    return list(filter(craft.meters_of, _mains(craft)))


def _tachometers(craft: Craft) -> list[str]:
    return list(filter(craft.has_tachometer, craft.engines))


def _sensors(craft: Craft) -> list[str]:
    shafts = [f"{shaft}_rpm" for shaft in _tachometers(craft)]
    return ["wind"] * ("MWV" in craft.sentences) + shafts + _meters(craft)


def _controlled(craft: Craft) -> list[str]:
    return [controller.engine for controller in craft.controllers]


def _vessel(_: Craft) -> list[str]:
    return [""]


# In the order in which they befall a faulty day. Excess burn is last: an engine's normal burn is learned first.
FAULTS = {
    "gateway_power_cut": Kind(_vessel, 0, 600),
    "gps_lost": Kind(_vessel, 0, 90),
    "silent": Kind(_meters, 1, 420),
    "garbled_lines": Kind(lambda craft: [""] * bool(craft.sentences), 0, 300, size=0.15, sizes=(0, 1)),  # a share
    "alarm_total_held": Kind(_meters, 2, 300),
    "wind_failed": Kind(lambda craft: [""] * ("MWV" in craft.sentences or BACKBONE in craft.buses), 0, 300),
    "total_reset": Kind(_meters, -1, 1),
    "late_reply": Kind(_meters, 0, 120, size=1.5, sizes=(0.01, 60)),  # seconds, on live ports
    "total_overflow": Kind(lambda craft: [m.name for m in craft.meters if m.make == "eh-promass-83"], 0, 1),
    "frozen": Kind(_sensors, 0, 300),
    "ecu_silent": Kind(_controlled, 0, 420),
    "ecu_no_rate": Kind(_controlled, -1, 300),
    "bus_cut": Kind(lambda craft: craft.buses, 1, 300),
    "excess_burn": Kind(_mains, 0, 1500, size=1.4, sizes=(0.1, 10)),  # a factor
}
# Not part of "all", whose meaning is fixed.
MISHAPS = {
    "bypass": Kind(_meters_and_pairs, 0, 600, size=1.0, sizes=(0, 1)),  # the share of the flow that goes round
    "air": Kind(_meters, 1, 600, size=0.1, sizes=(0, 0.9)),  # the share by which flow and density read low
    "air_warning": Kind(_warning_meters, 1, 600, size=0.3, sizes=(0, 0.9)),
    "frozen_total_held": Kind(_meters_and_pairs, 0, 600),
    "frozen_total_runs": Kind(_meters_and_pairs, 0, 600),
    "unpowered": Kind(_meters_and_pairs, 0, 600),
    "backwards": Kind(_meters_and_pairs, 0, 600),
    "replaced": Kind(_meters, 0, 600, size=3000.0, sizes=(-1e7, 1e7)),  # kg more on the new meter's count
    "total_wild": Kind(_totalisers, 0, 1, size=500.0, sizes=(-1e7, 1e7)),  # kg
    "total_zero": Kind(_totalisers, 0, 1),
    "zeros": Kind(_meters_and_pairs, 0, 300),
    "total_wrong_unit": Kind(_totalisers, 0, 900, size=1.18, sizes=(0.001, 1000)),  # a factor: litres taken for kg
    "flow_not_available": Kind(_meters_and_pairs, 0, 120),
    "leak": Kind(lambda craft: craft.metered_engines, 0, 900, size=20.0, sizes=(0, 1000)),  # kg/h
    "declutched": Kind(_mains, 0, 300),
    "fire_pump": Kind(_mains, 0, 600, size=0.4, sizes=(0, 1)),  # the share of rated power
    "rpm_silent": Kind(_tachometers, 0, 300),
    "rpm_zero": Kind(_tachometers, 0, 300),
    "gateway_off": Kind(_vessel, 0, 600),
    # Its size is the seconds by which the meters are back first.
    "blackout": Kind(lambda craft: [""] * bool(craft.meters), 0, 600, size=45.0, sizes=(0, 3600)),
    "clock_behind": Kind(_vessel, 0, 900, size=3600.0, sizes=(0, 10**8)),  # seconds
    "clock_ahead": Kind(_vessel, 0, 900, size=600.0, sizes=(0, 10**8)),
}
MISTAKES = {
    "swapped_sides": Kind(lambda craft: [""] * (len(_metered_mains(craft)) == 2), 0, FOREVER_S),
    "swapped_supply_return": Kind(lambda craft: [m.engine for m in craft.meters if m.line == "return"], 0, FOREVER_S),
    "wrong_unit": Kind(_meters, 0, FOREVER_S, size=2.20462, sizes=(-1e4, 1e4)),  # a factor: lb/h taken for kg/h
    "zero_offset": Kind(_meters, 0, FOREVER_S, size=4.0, sizes=(-1000, 1000)),  # kg/h
}
# These last the whole voyage as well, but no commissioning trial should object to them.
TRAITS = {
    "calibration": Kind(_meters_and_pairs, 0, FOREVER_S, size=0.2, sizes=(-20, 20)),  # per cent
    "engine_powered": Kind(_metered_mains, 0, FOREVER_S),
}
PASSING = FAULTS | MISHAPS
KINDS = PASSING | MISTAKES | TRAITS

DECLUTCHING = ("declutched", "fire_pump")
WRONG_CLOCKS = ("clock_behind", "clock_ahead")
REBOOTING = ("gateway_off", "blackout", *WRONG_CLOCKS)


@dataclass(frozen=True)
class Fault:
    """What is left out is chosen: the usual target and size, and a time at which the engines run."""

    kind: str
    target: str | None = None
    start_s: int | None = None  # from the start of the scenario
    duration_s: int | None = None
    size: float | None = None

    @property
    def label(self) -> str:
        return f"{self.target}_{self.kind}" if self.target else self.kind

    @property
    def span(self) -> range:
        return range(self.start_s or 0, (self.start_s or 0) + (self.duration_s or 0))

    @property
    def text(self) -> str:
        """As `parse_fault` reads it, once the fault has its target, time and size."""
        target = f":{self.target}" if self.target else ""
        when = "" if self.span == range(FOREVER_S) else f"@{self.start_s}+{self.duration_s}"
        return f"{self.kind}{target}{when}" + (f"={self.size:.10g}" if KINDS[self.kind].sizes else "")


def parse_fault(text: str) -> Fault:
    """KIND[:TARGET][@START_S[+DURATION_S]][=SIZE]"""
    unsized, has_size, size = text.partition("=")
    if has_size and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", size):
        raise UserError(f"{text!r} is not a fault. Its size is a number and comes last: bypass:port@600+120=0.5.")
    what, _, when = unsized.partition("@")
    kind, _, target = what.partition(":")
    start, _, duration = when.partition("+")
    if not all(number.isdecimal() for number in (start, duration) if number):
        raise UserError(f"{text!r} is not a fault. Write it like silent:port_return@600+120, in whole seconds.")
    start_s, duration_s = (int(number) if number else None for number in (start, duration))
    return Fault(kind, target or None, start_s, duration_s, float(size) if size else None)


def possible_faults(craft: Craft) -> list[str]:
    return [name for name, kind in FAULTS.items() if kind.targets(craft)]


def aimed(fault: Fault, craft: Craft) -> Fault:
    """The fault with its target checked, and its target and size filled in."""
    if (kind := KINDS.get(fault.kind)) is None:
        raise UserError(f"there is no fault {fault.kind!r}. Use one of: {', '.join(KINDS)}.")
    if not (targets := kind.targets(craft)):
        others = ", ".join(name for name, other in KINDS.items() if other.targets(craft))
        raise UserError(f"the {craft.type} has nothing that {fault.kind} could happen to. Use one of: {others}.")
    target = targets[kind.usual_target % len(targets)] if fault.target is None else fault.target
    if target not in targets:
        fix = f"Use one of: {', '.join(targets)}." if any(targets) else "It takes no target."
        raise UserError(f"{fault.kind} cannot happen to {target!r}. {fix}")
    if fault.size is not None and fault.size != kind.size:
        if kind.sizes is None:
            raise UserError(f"{fault.kind} takes no size.")
        if not kind.sizes[0] <= fault.size <= kind.sizes[1]:
            raise UserError(f"the size of {fault.kind} must be from {kind.sizes[0]:.10g} to {kind.sizes[1]:.10g}.")
    return replace(fault, target=target, size=kind.size if fault.size is None else fault.size)


def scheduled(faults: Iterable[Fault], working_s: Sequence[int]) -> list[Fault]:
    """Spread the faults that have no start over the working seconds, shortened if that keeps them apart."""
    done, waiting = [], []
    for fault in faults:
        if fault.start_s is None and fault.kind in PASSING:
            waiting.append(fault)
        else:
            duration_s = fault.duration_s or KINDS[fault.kind].duration_s
            done.append(replace(fault, start_s=fault.start_s or 0, duration_s=duration_s))
    waiting.sort(key=lambda fault: list(PASSING).index(fault.kind))
    wanted_s = sum(fault.duration_s or PASSING[fault.kind].duration_s for fault in waiting)
    scale = min(1.0, 0.5 * len(working_s) / max(wanted_s, 1))
    pause_s = max(len(working_s) - scale * wanted_s, 0) / (len(waiting) + 1)
    index = 0.0
    for fault in waiting:
        share_s = scale * (fault.duration_s or PASSING[fault.kind].duration_s)
        duration_s = fault.duration_s or max(round(share_s), 1)
        index += pause_s
        done.append(replace(fault, start_s=_unbroken_start_s(working_s, int(index), duration_s), duration_s=duration_s))
        index += share_s
    return done


def _unbroken_start_s(working_s: Sequence[int], index: int, duration_s: int) -> int:
    """The working second nearest to `index` from which she works for the whole duration, if there is one."""
    starts = (i for i in range(len(working_s) - duration_s) if working_s[i + duration_s] - working_s[i] == duration_s)
    return working_s[min(starts, key=lambda start: abs(start - index), default=index)]
