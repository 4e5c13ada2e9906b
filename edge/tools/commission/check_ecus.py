"""Checks of the engines' own controllers, on CAN or through a panel. One is silent while its ignition is off."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from edge.config.ecus import EcuQuantity, ecu_channels, kg_per_reported_l, reporting_engines
from edge.config.load import Config
from edge.config.plant import FROM_ECU
from edge.records.channels import STOPPED_RPM
from edge.records.types import Floats
from edge.tools.commission.seconds import ENOUGH_S, HEARD_SHARE, Mask, despiked, level, minute_levels, settled
from edge.tools.commission.sheet import Judged, Result
from edge.tools.commission.trial import Trial, port_in

_RUNNING_RPM = 300.0  # faster than a starter turns it
_SPEED_CHANGE = 1.15  # no real fuel rate stays the same through this
_BURNING_KG_H = 3.0
_AGREEMENT = 0.15  # the account gives a controller 10% under load, and the meters have a range too
_IDLE_FACTOR = 2.0  # either way: at idle a controller can be 50% out
_LOADED_SHARE = 0.1  # of the most that the rating allows, which is about twice the full burn


def check_ecus(trial: Trial, config: Config) -> Iterator[Result]:
    for name, engine in config.engines.items():
        if engine.ecu:
            yield Result("ecu", name, *_heard(trial, config, name))
    for name, place in trial.unlisted_engines.items():
        detail = f"{place} is not in the config, so its fuel is in no total. Add it, unless it is one of the others."
        yield Result("ecu", name, "untested", detail)


def _own(trial: Trial, config: Config, engine: str, quantity: EcuQuantity) -> Floats:
    return trial.column(ecu_channels(config, engine)[quantity][0])


def _heard(trial: Trial, config: Config, name: str) -> Judged:
    engine = config.engines[name]
    if rivals := trial.conflicts.get(name):
        return "fail", f"{' and '.join(rivals)} both speak for it. Give each engine its own instance or address."
    rpm, rate_l_h, total_l, load_pct, hours_h = (
        _own(trial, config, name, each) for each in ("rpm", "reported_l_h", "reported_total_l", "load_pct", "hours_h")
    )
    is_heard = ~np.isnan([rpm, rate_l_h, total_l, load_pct, hours_h]).all(axis=0)
    if not is_heard.any():
        return _unheard(trial, config, name)
    running = settled(np.asarray(despiked(rpm) >= _RUNNING_RPM))
    if np.isnan(rate_l_h).all():
        if engine.signs or running.sum() < ENOUGH_S:
            return "untested", "it was heard, but gave no fuel rate." + " Run the engine." * (not running.any())
        return "fail", "it ran, but gave no fuel rate. Have that switched on in its controller or its gateway."
    if running.sum() >= ENOUGH_S:
        rates_l_h, speeds_rpm = rate_l_h[running], minute_levels(rpm[running])
        if (share := float(np.mean(~np.isnan(rates_l_h)))) < HEARD_SHARE:
            return "fail", f"it gave a fuel rate for only {share:.0%} of the time that it ran."
        if not np.nanmax(rates_l_h):
            return "fail", "it reported no burn while it ran, so its figure cannot be used."
        if np.nanmax(rates_l_h) == np.nanmin(rates_l_h) and max(speeds_rpm) > _SPEED_CHANGE * min(speeds_rpm):
            return "fail", f"its fuel rate stayed at {np.nanmax(rates_l_h):.1f} L/h while its speed changed."
    if not (highest_l_h := float(np.nanmax(rate_l_h))):
        return "untested", "it was heard, but reported no burn. Run the engine."
    counter = "no fuel counter was heard" if np.isnan(total_l).all() else "it has a fuel counter"
    return "pass", f"it reported up to {highest_l_h:.1f} L/h; {counter}"


def _unheard(trial: Trial, config: Config, name: str) -> Judged:
    """Silence is a fault only where something else shows that the engine ran, or that its id is another."""
    ecu = config.engines[name].ecu
    assert ecu
    nothing = f"nothing came from id {ecu.id} on {ecu.port}"
    others = [
        place
        for place in trial.unlisted_engines.values()
        if (port := port_in(place)) == ecu.port or port not in config.ports
    ]
    if others and name not in config.panels:
        return "fail", f"{nothing}. Heard, but not in the config: {', '.join(others)}. Check the id and the protocol."
    shafts = [key for key, shaft in config.shafts.items() if shaft.engine == name and shaft.source != FROM_ECU]
    has_turned = any(np.sum(np.abs(trial.column(f"{shaft}_rpm")) >= STOPPED_RPM) >= ENOUGH_S for shaft in shafts)
    # An offset of the meters is steady, and a burn starts or stops.
    levels_kg_h = minute_levels(trial.column(f"{name}_fuel_kg_h")) if config.engines[name].signs else []
    if has_turned or (levels_kg_h and np.ptp(levels_kg_h) > _BURNING_KG_H):
        return "fail", f"the engine ran, but {nothing}. Look into it with `edge probe --config`."
    return "untested", f"could not tell: {nothing}. Turn the ignition on, and run the engine."


def reported_kg_h(trial: Trial, config: Config, consumer: str) -> Floats:
    """Of an account whose engines all have a controller."""
    engines = reporting_engines(config, consumer)
    rates = [_own(trial, config, engine, "reported_l_h") * kg_per_reported_l(config, engine) for engine in engines]
    return np.asarray(np.sum(rates, axis=0))


def against_meters(trial: Trial, config: Config, consumer: str, ceiling_kg_h: float) -> Judged:
    """The hardest work of the trial counts, because a controller's figure is rough at idle."""
    own_kg_h, metered_kg_h = reported_kg_h(trial, config, consumer), trial.column(f"{consumer}_fuel_kg_h")
    higher_kg_h = despiked(np.maximum(own_kg_h, metered_kg_h))
    most_kg_h = max(minute_levels(higher_kg_h), default=0.0)
    working: Mask = higher_kg_h >= most_kg_h / 2
    own, metered = level(own_kg_h[working]), level(metered_kg_h[working])
    if isnan(own + metered) or most_kg_h < _BURNING_KG_H:
        return "untested", "it needs a minute of burn, with both its meters and its controller heard."
    detail = f"it reported {own:.1f} kg/h, and its meters showed {metered:.1f}"
    if abs(own - metered) <= _AGREEMENT * metered:
        return "pass", detail
    if not metered / _IDLE_FACTOR <= own <= metered * _IDLE_FACTOR:
        return "fail", f"{detail}. Check that the id is this engine's, and the units and scales."
    if metered < _LOADED_SHARE * ceiling_kg_h:
        return "untested", f"{detail}. That can be so at idle. It needs rated_kw, and a minute under load."
    return "fail", f"{detail}. If the meters are right, multiply its `ecu.calibration` by {metered / own:.2f}."
