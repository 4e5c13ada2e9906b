"""Checks that each shaft and meter is heard, and makes sense by itself."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from drivers.flowmeters.profile import UNITS
from edge.config.ecus import ecu_channels
from edge.config.load import Config
from edge.config.plant import FROM_ECU
from edge.pipeline.decode.meters import OK
from edge.tools.commission.seconds import ENOUGH_S, FAULTY_SHARE, HEARD_SHARE, despiked, level, minute_levels
from edge.tools.commission.sheet import Result
from edge.tools.commission.trial import Trial
from edge.tools.commission.unasked import unasked

FLOWING_KG_H = 1.0
# Totalisers are dated to the second, so a minute's comparison can be 2% out. Litres for kilograms would be 18%.
_AGREEMENT, _AGREEMENT_PER_SWEEP_S = 0.05, 0.002
_MIN_STEPS = 50  # of a totaliser, before its rounding stops mattering
_MAX_TOTAL_GAP_S = 120
_MIN_SWEEPS = 12  # of a slow master, before the moments of its readings stop mattering


def check_shafts(trial: Trial, config: Config) -> Iterator[Result]:
    channels = {name.removesuffix("_rpm") for name in trial.columns if name.endswith("_rpm")}
    engines = {own.removesuffix("_rpm") for name in config.engines for own in ecu_channels(config, name)["rpm"]}
    others = ", ".join(sorted(channels - engines - config.shafts.keys()))
    for name, shaft in config.shafts.items():
        rpm = np.abs(trial.column(f"{name}_rpm"))
        share = float(np.mean(~np.isnan(rpm)))
        highest = float(np.nanmax(despiked(rpm), initial=0))
        if shaft.source == FROM_ECU and not share:
            yield Result("shaft", name, "untested", "its engine's controller gave no speed. Turn the ignition on.")
        elif shaft.source != FROM_ECU and share < HEARD_SHARE:
            hint = f" Heard, but not in the config: {others}." if others else " Keep its sensor switched on throughout."
            yield Result("shaft", name, "fail", f"{shaft.source} was heard {share:.0%} of the time.{hint}")
        elif shaft.rated_rpm and highest > 1.25 * shaft.rated_rpm:
            detail = f"reached {highest:.0f} rpm, but is rated {shaft.rated_rpm:g}. Is that the engine's speed?"
            yield Result("shaft", name, "fail", detail)
        elif highest:
            yield Result("shaft", name, "pass", f"{shaft.source}, up to {highest:.0f} rpm")
        else:
            yield Result("shaft", name, "untested", f"{shaft.source} was heard, but never turned.")


def check_health(trial: Trial, meter: str) -> Result:
    health = trial.column(f"{meter}/health")
    lacks_flow = (health == OK) & np.isnan(trial.column(f"{meter}_flow_kg_h"))
    # It takes two sweeps to learn another master's pace.
    learnt = slice(min(2 * trial.sweep_s, len(health) // 2), None)
    share, unwell_s = float(np.mean(~np.isnan(health[learnt]))), int(np.sum(health > OK) + np.sum(lacks_flow[learnt]))
    if share < HEARD_SHARE:
        return Result("health", meter, "fail", f"answered {share:.0%} of the time. Try `edge probe --config`.")
    if unwell_s > FAULTY_SHARE * len(health):
        reasons = "; ".join(trial.complaints[meter].values()) or "the flow is frozen at one value"
        return Result("health", meter, "fail", f"in alarm or doubtful for {unwell_s} s: {reasons}.")
    density_kg_m3 = level(trial.column(f"{meter}/density_kg_m3"))
    density = "" if isnan(density_kg_m3) else f", density {density_kg_m3:.1f} kg/m3"
    return Result("health", meter, "pass", f"answered {share:.0%} of the time, doubtful for {unwell_s} s{density}")


def is_backwards(levels_kg_h: list[float]) -> bool:
    """Whether it shows reverse flow, and forward no more than a zero offset could explain."""
    return min(levels_kg_h) < -FLOWING_KG_H and max(levels_kg_h) < -0.2 * min(levels_kg_h)


def check_direction(trial: Trial, meter: str) -> Result:
    levels_kg_h = minute_levels(trial.column(f"{meter}_flow_kg_h")) or [0.0]
    if is_backwards(levels_kg_h):
        return Result("direction", meter, "fail", f"reads {min(levels_kg_h):.1f} kg/h. Is it fitted against its arrow?")
    if max(levels_kg_h) > FLOWING_KG_H:
        return Result("direction", meter, "pass", f"forward, up to {max(levels_kg_h):.1f} kg/h")
    return Result("direction", meter, "untested", "it never had a minute of flow.")


def check_unit(trial: Trial, config: Config, meter: str) -> Result:
    """The flow, summed, must be what the totaliser gained."""
    registers = config.profiles[meter].registers
    if not any(name.endswith("_total") for name in registers):
        return Result("unit", meter, "untested", "it has no totaliser. Compare its flow with its own display.")
    settings = config.meters[meter]
    reads = trial.reads.get((settings.port, settings.address))
    if reads and any(name.endswith("_total") for name in unasked(config.profiles[meter], reads)):
        return Result("unit", meter, "untested", "its totaliser is not read. Compare its flow with its own display.")
    if not (spans := list(_flow_and_total_kg(trial, meter))):
        return Result("unit", meter, "untested", "too little passed for its totaliser to show. Run the engine longer.")
    # The median of several spans is not moved by a reset or an alarm in one of them.
    summed_kg, counted_kg = sorted(spans, key=lambda span: np.arctan2(abs(span[0]), abs(span[1])))[len(spans) // 2]
    if not counted_kg:
        return Result("unit", meter, "fail", f"its totaliser stood still while {summed_kg:.3g} kg passed. Start it.")
    ratio = summed_kg / counted_kg
    if abs(ratio - 1) <= _AGREEMENT + _AGREEMENT_PER_SWEEP_S * trial.sweep_s:
        return Result("unit", meter, "pass", f"flow is {ratio:.3f} times the totaliser's gain")
    hints = [
        f"{name} is really in {unit}"
        for name, register in registers.items()
        if name.endswith(("_flow", "_total"))
        for unit, (scale, _) in UNITS[name].items()
        if abs(ratio ** (1 if name.endswith("_flow") else -1) * scale / UNITS[name][str(register.unit)][0] - 1) < 0.03
    ]
    hint = f" That would fit if {', or if '.join(hints)}." * bool(hints)
    detail = f"flow is {ratio:.4g} times the totaliser's gain. Read both units at the meter.{hint}"
    return Result("unit", meter, "fail", detail)


def _flow_and_total_kg(trial: Trial, meter: str) -> Iterator[tuple[float, float]]:
    """What the flow adds up to and what the totaliser gained, over spans long enough to compare them."""
    flow_kg_h = despiked(trial.column(f"{meter}_flow_kg_h"))
    if lag_s := trial.sweep_s // 2:  # a slow reading is held until the next, but speaks for the time before it too
        flow_kg_h = np.r_[flow_kg_h[lag_s:], np.full(lag_s, np.nan)][: len(flow_kg_h)]
    total_kg, step_kg = trial.column(f"{meter}/total_kg"), trial.column(f"{meter}/step_kg")
    read = np.flatnonzero(~np.isnan(total_kg))
    if len(read) < 2:
        return
    seconds = np.diff(trial.time_s[read])
    gained_kg = np.diff(total_kg[read])
    passed_kg = np.add.reduceat(flow_kg_h, read)[:-1] / np.diff(read) * seconds / 3600
    # A flow in too large a unit reads next to nothing, so the totaliser's own movement counts too.
    is_moving = np.maximum(np.abs(passed_kg), np.abs(gained_kg)) > FLOWING_KG_H * seconds / 3600
    usable = is_moving & (seconds <= _MAX_TOTAL_GAP_S) & (np.diff(read) >= 0.9 * seconds)
    span = np.zeros(3)
    for piece, step in zip(np.c_[passed_kg, gained_kg, seconds][usable], step_kg[read[1:]][usable], strict=True):
        span += piece
        if (
            span[2] >= max(ENOUGH_S, _MIN_SWEEPS * trial.sweep_s)
            and max(abs(span[0]), abs(span[1])) >= _MIN_STEPS * step
        ):
            yield float(span[0]), float(span[1])
            span[:] = 0
