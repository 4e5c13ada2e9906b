"""Checks of how the meters and controllers are fitted to the engines, from a trial in which each engine runs alone."""

from collections.abc import Iterator
from math import isfinite, isnan

import numpy as np

from edge.config.drives import rated_shafts
from edge.config.ecus import reporting_engines
from edge.config.load import Config
from edge.pipeline.account.plant import plant_of
from edge.records.types import Floats
from edge.tools.commission.check_ecus import against_meters, check_ecus, reported_kg_h
from edge.tools.commission.check_ports import check_channels, check_ports, check_reads
from edge.tools.commission.check_signals import (
    FLOWING_KG_H,
    check_direction,
    check_health,
    check_shafts,
    check_unit,
    is_backwards,
)
from edge.tools.commission.seconds import ENOUGH_S, Mask, Shafts, despiked, level, minute_levels, settled
from edge.tools.commission.sheet import Judged, Result
from edge.tools.commission.trial import Trial

_ZERO_KG_H = 0.5  # 4.4 t a year
_BALANCE = 0.005  # two meters, each good to 0.25%
_CIRCULATING_KG_H = 20.0
_LOADED_RPM_SHARE = 0.4
_BURN_FACTOR = 3.0  # either way: the propeller law is a rough guide, alongside above all


def check_installation(trial: Trial, config: Config) -> list[Result]:
    checks = check_ports, check_reads, check_shafts, check_ecus, check_channels
    results = [result for check in checks for result in check(trial, config)]
    failed_ecus = {result.subject for result in results if (result.check, result.verdict) == ("ecu", "fail")}
    return [*results, *_Plant(trial, config).results(failed_ecus)]


class _Plant:
    def __init__(self, trial: Trial, config: Config) -> None:
        self._trial, self._config = trial, config
        self._shafts = Shafts(trial, config)
        self._driving = {
            name: consumer.shafts for name, consumer in config.consumers.items() if consumer.shafts and consumer.signs
        }
        self._alone = {name: self._shafts.only(shafts) for name, shafts in self._driving.items()}

    def results(self, failed_ecus: set[str]) -> Iterator[Result]:
        """A check is left untested if it rests on one that failed, so that one mistake is not blamed on another."""
        trial, config = self._trial, self._config
        unsound = set()
        for meter in config.meters:
            own = [check_health(trial, meter), check_direction(trial, meter), check_unit(trial, config, meter)]
            own.append(Result("zero", meter, *self._zero(meter)))
            yield from own
            if any(result.verdict == "fail" for result in own):
                unsound.add(meter)
        for name, consumer in config.consumers.items():
            checks = {"pair": self._pair, "balance": self._balance} if len(consumer.signs) > 1 else {}
            if consumer.signs and consumer.role != "auxiliary":
                checks |= {"side": self._side, "burn": self._burn}
            blocker = ", ".join(sorted(unsound & consumer.signs.keys()))
            for check, find in checks.items():
                found: Judged = ("untested", f"put {blocker} right first.") if blocker else find(name)
                yield Result(check, name, *found)
                if found[0] == "fail" and check != "balance":
                    blocker = f"the {check}"
            if reporting_engines(config, name):
                blocker = blocker or "its controller" * bool(failed_ecus & set(consumer.engines))
                found = ("untested", f"put {blocker} right first.") if blocker else self._rate(name)
                yield Result("rate", name, *found)

    def _flow(self, meter: str) -> Floats:
        return self._trial.column(f"{meter}_flow_kg_h")

    def _net(self, consumer: str) -> Floats:
        return self._trial.column(f"{consumer}_fuel_kg_h")

    def _circulating(self, meters: list[str]) -> Mask:
        flows_kg_h = np.abs([despiked(self._flow(meter)) for meter in meters])
        return settled(np.asarray(flows_kg_h.min(axis=0) > _CIRCULATING_KG_H))

    def _zero(self, meter: str) -> Judged:
        """The minute of least flow counts: an engine may idle, or a pump run, with the shafts stopped."""
        consumer = next((each for each in self._config.consumers.values() if meter in each.signs), None)
        still = self._shafts.all_stopped
        if consumer and len(consumer.signs) > 1:
            still = still & ~self._circulating(list(consumer.signs))
        if not (levels_kg_h := minute_levels(self._flow(meter)[still])):
            return "untested", "it needs a minute with every engine and fuel pump stopped."
        all_levels_kg_h = minute_levels(self._flow(meter))
        zero_kg_h = max(levels_kg_h) if is_backwards(all_levels_kg_h) else min(levels_kg_h)
        if abs(zero_kg_h) <= _ZERO_KG_H:
            return "pass", f"{zero_kg_h:.2f} kg/h when stopped"
        if consumer and consumer.shafts and consumer.role == "propulsion":
            was_stopped = zero_kg_h < _CIRCULATING_KG_H or len(consumer.signs) == 1
        else:
            # No shaft tells. In a trial, as against a working day, the engine is off until its flow steps up.
            is_trial = not self._shafts.rpm or any(alone.sum() >= ENOUGH_S for alone in self._alone.values())
            was_stopped = zero_kg_h < 0 or (is_trial and max(all_levels_kg_h) > 2 * zero_kg_h)
        if not was_stopped:
            return (
                "untested",
                f"never below {zero_kg_h:.2f} kg/h. If its engine and pump were stopped, that is an offset.",
            )
        return "fail", (
            f"reads {zero_kg_h:.2f} kg/h when its engine should be stopped. If it was, look for a leak, "
            "then close the valves and zero the meter at its keypad."
        )

    def _pair(self, name: str) -> Judged:
        """More must go to a running engine than comes back."""
        consumer = self._config.consumers[name]
        running = self._circulating(list(consumer.signs))
        if consumer.shafts:
            running &= self._shafts.any_turning()
        returns = [meter for meter, sign in consumer.signs.items() if sign < 0]
        net_kg_h = level(self._net(name)[running])
        doubt_kg_h = FLOWING_KG_H + _BALANCE * sum(abs(level(self._flow(meter)[running])) for meter in returns)
        if net_kg_h > doubt_kg_h:
            return "pass", f"supply is {net_kg_h:.1f} kg/h above return when running"
        if net_kg_h < -doubt_kg_h:
            return "fail", f"return is {-net_kg_h:.1f} kg/h above supply: supply and return are swapped."
        return "untested", "it needs a minute with the engine running, and fuel through both meters."

    def _balance(self, name: str) -> Judged:
        """Pumped round a stopped engine, all the supply comes back."""
        signs = self._config.consumers[name].signs
        pumped = self._circulating(list(signs)) & self._shafts.all_stopped
        levels_kg_h = minute_levels(self._net(name)[pumped])
        if not levels_kg_h:
            return "untested", "it needs a minute and a half of fuel pumped round the stopped engine."
        net_kg_h = min(levels_kg_h, key=abs)
        supply_kg_h = sum(level(self._flow(meter)[pumped]) for meter, sign in signs.items() if sign > 0)
        detail = f"supply less return is {net_kg_h:.1f} kg/h in {supply_kg_h:.0f} kg/h"
        if abs(net_kg_h) <= _BALANCE * abs(supply_kg_h):
            return "pass", f"{detail} pumped round"
        if not self._config.consumers[name].shafts:
            return "untested", f"{detail} at best. If the engine was stopped then, the meters disagree."
        return "fail", f"{detail} with the shafts stopped. Unless the engine was idling, that would be billed as burn."

    def _side(self, name: str) -> Judged:
        """Run alone, an engine must show on its own meters and on no other's."""
        if name not in self._alone:
            return "untested", "it has no shaft sensor to compare with. Start it, and watch its meters' displays."
        alone, stopped = self._alone[name], self._shafts.all_stopped
        rises_kg_h = {
            other: abs(level(self._net(other)[alone]) - level(self._net(other)[stopped])) for other in self._driving
        }
        own_kg_h = rises_kg_h.pop(name)
        if isnan(own_kg_h + sum(rises_kg_h.values())):
            return "untested", "it needs 90 s with only its own shaft turning, and as long with none."
        other_kg_h, other = max(((rise, other) for other, rise in rises_kg_h.items()), default=(0.0, ""))
        if max(own_kg_h, other_kg_h) < FLOWING_KG_H:
            return "fail", "its shaft turned alone, but no engine's meters showed any burn."
        if own_kg_h > 3 * other_kg_h:
            return "pass", f"run alone, it burnt {own_kg_h:.1f} kg/h" + f" and {other} {other_kg_h:.1f}" * bool(other)
        cause = "the sides are swapped, in the meters' addresses or in the shafts' sources"
        if other_kg_h <= 3 * own_kg_h:
            cause = "one meter of each is swapped, or the other engine was running out of gear"
        return "fail", f"run alone, it showed {own_kg_h:.1f} kg/h and {other} {other_kg_h:.1f} kg/h: {cause}."

    def _rate(self, name: str) -> Judged:
        """An engine's own figure, against the best that there is: its meters, the propeller law or its rating."""
        consumer, ceiling_kg_h = self._config.consumers[name], plant_of(self._config, name, "").ceiling_kg_h
        if consumer.signs:
            return against_meters(self._trial, self._config, name, ceiling_kg_h)
        own_kg_h = reported_kg_h(self._trial, self._config, name)
        if not (most_kg_h := max(minute_levels(own_kg_h), default=0.0)):
            return "untested", "it needs a minute with the engine running."
        advice = "Check the ratings, and a panel's units and scales."
        if most_kg_h > ceiling_kg_h:
            return "fail", f"it reported {most_kg_h:.1f} kg/h, which is more than its rated_kw allows. {advice}"
        if consumer.shafts:
            return self._against_law(name, own_kg_h, advice)
        within = ", which its rated_kw allows" * isfinite(ceiling_kg_h)
        return "untested", f"it reported {most_kg_h:.1f} kg/h{within}. Compare that with its maker's fuel curve."

    def _burn(self, name: str) -> Judged:
        """Catches a flow and a totaliser that are both in a wrong unit, and a supply meter taken for consumption."""
        advice = "Check the units, the shaft's ratings, and that no return line is left unmetered."
        return self._against_law(name, self._net(name), advice)

    def _against_law(self, name: str, burn_kg_h: Floats, advice: str) -> Judged:
        consumer, rated = self._config.consumers[name], rated_shafts(self._config)
        shafts = [self._config.shafts[shaft] for shaft in consumer.shafts if shaft in rated]
        if not shafts or len(shafts) < len(consumer.shafts) or any(shaft.pitch != "fixed" for shaft in shafts):
            return "untested", "it needs fixed-pitch shafts with rated_kw and rated_rpm."
        rpm = self._shafts.rpm
        loaded = np.all([rpm[s] >= _LOADED_RPM_SHARE * rated[s].law.rated_rpm for s in consumer.shafts], axis=0)
        expected_kg_h = np.sum([rated[s].law.fuel_kg_h(rpm[s]) for s in consumer.shafts], axis=0)
        ratio = level(burn_kg_h[loaded] / expected_kg_h[loaded])
        if isnan(ratio):
            return "untested", f"it needs a minute above {_LOADED_RPM_SHARE:.0%} of rated rpm."
        detail = f"{ratio:.2f} times what the propeller law expects"
        if 1 / _BURN_FACTOR <= ratio <= _BURN_FACTOR:
            return "pass", detail
        return "fail", f"{detail}. {advice}"
