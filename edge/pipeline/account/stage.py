"""The fuel account stage: a ledger for each engine, and its intervals as records."""

from collections.abc import Callable
from functools import lru_cache
from math import isnan
from operator import itemgetter
from typing import cast

import numpy as np
from msgspec import Struct

from drivers.flowmeters.density import density_at_15c
from edge.config.load import Config, fingerprint
from edge.config.plant import Consumer
from edge.pipeline.account.ledger import Ledger, LedgerState
from edge.pipeline.account.totalisers import FuelInterval, Limits, Second
from edge.pipeline.decode.meters import FROZEN, OK
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.records.channels import ACTIVITIES, Quality
from edge.records.types import Floats, Fuel, FuelKind

# Well above what any diesel burns for its rated power.
_MAX_KG_PER_KWH = 0.4
# With no rating: full load over the lightest, for a generator and for a main engine that has so far only idled.
_AUXILIARY_RANGE, _MAIN_RANGE = 10, 50


class AccountState(Struct):
    """Each engine's ledger, under the engine's name."""

    ledgers: dict[str, LedgerState] = {}
    meters: dict[str, list[str]] = {}  # by engine, in the ledger's order
    leftovers: list[Fuel] = []  # settled by a change of meters, and not yet returned


class Account(RowStage):
    """Books each engine's fuel, returns each interval once when it is settled, and adds `<engine>/disputed`.

    It needs only the meters' columns. Without an activity or a prediction, it books the same metered fuel.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._engines_id = fingerprint(sorted(config.consumers))
        self._ledgers: dict[str, Ledger] = {}
        self.state = AccountState()

    @property
    def state(self) -> AccountState:
        return self._state

    @state.setter
    def state(self, state: AccountState) -> None:
        self._state, config = state, self._config
        meters_ids = {
            name: fingerprint(consumer.signs, [_what_it_counts(config, meter) for meter in consumer.signs])
            for name, consumer in config.consumers.items()
        }
        for name, saved in list(state.ledgers.items()):
            # After a change of meters, maps or units the old readings are nothing to count from.
            if saved.meters_id != meters_ids.get(name):
                ledger = Ledger(saved, Limits([], []))
                ledger.finish()
                self._state.leftovers += self._records(name, ledger)
                if name not in meters_ids:
                    del state.ledgers[name], state.meters[name]
        for name, consumer in config.consumers.items():
            saved = state.ledgers.setdefault(name, LedgerState())
            saved.meters_id, state.meters[name] = meters_ids[name], list(consumer.signs)
            max_flows_kg_h = [config.meters[meter].max_flow_kg_h for meter in consumer.signs]
            rated_kw = [config.shafts[shaft].rated_kw or 0 for shaft in consumer.shafts]
            is_rated = all(rated_kw) and consumer.role == "propulsion" and len(rated_kw) >= len(consumer.engines)
            times_peak = _AUXILIARY_RANGE if consumer.role == "auxiliary" else _MAIN_RANGE
            rated_kg_h = _MAX_KG_PER_KWH * sum(rated_kw) * is_rated
            limits = Limits(list(consumer.signs.values()), max_flows_kg_h, rated_kg_h, times_peak)
            self._ledgers[name] = Ledger(saved, limits)

    def process(self, rows: Rows) -> list[Fuel]:
        records: list[tuple[int, Fuel]] = []
        for name, consumer in self._config.consumers.items():
            ledger = self._ledgers[name]
            disputed = np.full(len(rows), np.nan)
            rows.put_work(f"{name}/disputed", disputed)
            for index, second in enumerate(self._seconds(rows, name, consumer)):
                ledger.take(second)
                if ledger.settled:
                    disputed[index] = bool({"disputed", "stalled", "reset"} & set(ledger.settled[-1].notes))
                    records += [(index, fuel) for fuel in self._records(name, ledger)]
        leftovers, self._state.leftovers = self._state.leftovers, []
        # In the order that they were settled, whatever the size of the block.
        return leftovers + [fuel for _, fuel in sorted(records, key=itemgetter(0))]

    def close(self, for_good: bool = False, step_s: int = 0) -> list[Fuel]:
        records, self._state.leftovers = self._state.leftovers, []
        for name, ledger in self._ledgers.items():
            if for_good:
                ledger.finish()
            ledger.shift(step_s)
            records += self._records(name, ledger)
        return records

    def forget_volume_totals(self) -> bool:
        """Volumetric meters' sums of mass have started again, so their earlier readings are nothing to count from.

        Returns whether the vessel has any.
        """
        volumetric = {meter for meter, profile in self._config.profiles.items() if profile.is_volumetric}
        for name, consumer in self._config.consumers.items():
            if volumetric & consumer.signs.keys():
                self._ledgers[name].finish()
                self._state.leftovers += self._records(name, self._ledgers[name])
        return bool(volumetric)

    def doubt_the_gap(self) -> None:
        """The gateway has booted with no trusted clock: it may have been off for far longer than it seems."""
        for ledger in self._ledgers.values():
            ledger.state.cycle.is_untimed = True

    def density_15c_kg_m3(self, name: str) -> float:
        return self._density_or_stated(name, self._ledgers[name].state.density_15c_kg_m3)

    def _density_or_stated(self, name: str, density_kg_m3: float) -> float:
        if density_kg_m3 > 0:
            return density_kg_m3
        supply = self._config.meters.get(self._state.meters[name][0])
        return (supply and supply.density_kg_m3) or self._config.vessel.stated_density_kg_m3

    def _seconds(self, rows: Rows, name: str, consumer: Consumer) -> "map[Second]":
        def by_meter(read: Callable[[str], Floats], suffix: str) -> Floats:
            return np.array([read(meter + suffix) for meter in consumer.signs]).T

        channel = f"{name}_fuel_kg_h"
        quality = rows.flags(channel)
        # The account sums what the meters said, never the smoothed signal; but a wild reading is not fuel.
        net_kg_h = np.where(quality == Quality.SPIKE.value, rows.value(channel), rows.raw_value(channel))
        # Generators are never estimated: nothing that we measure says what they are doing.
        is_estimated = consumer.role == "propulsion"
        estimate_kg_h = rows.value(f"{name}/predicted_kg_h") if is_estimated else np.full(len(rows), np.nan)
        health = np.fmax.reduce(by_meter(rows.value, "/health"), axis=1)
        supply = next(iter(consumer.signs))
        densities = [np.nan] * len(rows)
        # The table of expansion is for fuel oils only.
        if self._config.vessel.fuel not in ("LNG", "methanol"):
            hot_kg_m3 = np.where(health == OK, rows.value(f"{supply}/density_kg_m3"), 0).round(1)
            temperature_c = np.nan_to_num(rows.value(f"{supply}/temperature_c"), nan=-999).round(1)
            densities = list(map(_density_at_15c, np.nan_to_num(hot_kg_m3).tolist(), temperature_c.tolist()))
        return map(
            Second,
            rows.time_s.tolist(),
            net_kg_h.tolist(),
            estimate_kg_h.tolist(),
            ["" if isnan(code) else ACTIVITIES[int(code)] for code in rows.value("activity").tolist()],
            (quality == Quality.HELD.value).tolist(),
            (health > FROZEN).tolist(),
            ((health > OK) & (health <= FROZEN)).tolist(),
            densities,
            by_meter(rows.raw_value, "_flow_kg_h").tolist(),
            np.where((health == FROZEN)[:, None], np.nan, by_meter(rows.value, "/total_kg")).tolist(),
            by_meter(rows.value, "/step_kg").tolist(),
        )

    def _records(self, name: str, ledger: Ledger) -> list[Fuel]:
        records = [self._record(name, interval) for interval in ledger.settled]
        ledger.settled.clear()
        return records

    def _record(self, name: str, interval: FuelInterval) -> Fuel:
        totals_kg = zip(self._state.meters[name], interval.totals_kg or (), strict=False)
        return Fuel(
            name,
            interval.start_s,
            interval.end_s,
            cast(FuelKind, interval.kind),
            round(interval.fuel_kg, 4),
            round(1000 * interval.fuel_kg / self._density_or_stated(name, interval.density_15c_kg_m3), 4),
            round(interval.fuel_kg * self._config.vessel.co2_factor, 4),
            tuple(interval.notes),
            {meter: round(total_kg, 3) for meter, total_kg in totals_kg},
            interval.activity,
            self._engines_id,
        )


def _what_it_counts(config: Config, meter: str) -> object:
    settings, profile = config.meters[meter], config.profiles[meter]
    totalisers = {name: register for name, register in profile.registers.items() if "total" in name}
    return settings.address, profile.byte_order, totalisers, settings.density_kg_m3


@lru_cache(maxsize=1024)
def _density_at_15c(density_kg_m3: float, temperature_c: float) -> float:
    return density_at_15c(density_kg_m3, temperature_c) if density_kg_m3 > 0 and temperature_c > -50 else np.nan
