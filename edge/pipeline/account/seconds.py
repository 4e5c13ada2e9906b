"""From the rows' columns to one engine's seconds."""

from collections.abc import Callable, Iterator
from math import isnan
from typing import NamedTuple

import numpy as np

from edge.config.plant import Consumer
from edge.pipeline.account.checks import failed_each_second, pair_air_share
from edge.pipeline.account.evidence import (
    QUIET,
    SHAFT_STOPPED,
    STOPPED,
    TRAILING,
    TRAILING_SHARE,
    TRICKLE_KG_H,
    TURNING,
    UNKNOWN,
    UNPOWERED,
    Second,
)
from edge.pipeline.account.plant import Plant
from edge.pipeline.decode.meters import OK
from edge.pipeline.rows import Rows
from edge.pipeline.voyage.activity import MOVING_KN, UNDER_WAY_KN
from edge.pipeline.voyage.ignition import Ignition
from edge.records.channels import ACTIVITIES, STOPPED_RPM, Quality
from edge.records.types import Floats
from models.physics import STILL_KN

_CLEAR_BURN_KG_H = 3.0  # well above a meter's cut-off


class _Metered(NamedTuple):
    """The fields of Second that depend on the meters, in its order, with a row for each second."""

    net_kg_h: Floats
    flows_kg_h: Floats
    totals_kg: Floats
    steps_kg: Floats
    serials: Floats
    failed: np.ndarray
    engine: np.ndarray
    density_kg_m3: Floats
    temperature_c: Floats
    air_share: Floats
    sweep_s: Floats


def seconds_of(rows: Rows, name: str, plant: Plant, consumer: Consumer, is_oil: bool) -> Iterator[Second]:
    expected_kg_h = rows.value(f"{name}/expected_kg_h")
    rpm = rows.value(f"{name}/shaft_rpm") if plant.has_shaft else np.full(len(rows), np.nan)
    for shaft in consumer.shafts:
        rpm = np.where(rows.flags(f"{shaft}_rpm") == Quality.FROZEN.value, np.nan, rpm)
    engine = _by_tachometer(plant, rpm, expected_kg_h, rows.value("motion/sog_kn"))
    own_word = []
    if plant.ecu_ids or not plant.meters:
        ignition = rows.value(f"{name}/ignition")
        engine = _by_ignition(engine, ignition, plant)
        own_word = [ignition == Ignition.OFF.value, *_reported(rows, name, plant, consumer, ignition)]
    metered = _metered(rows, name, plant, engine, rpm, is_oil) if plant.meters else _unmetered(len(rows), engine)
    is_modelled = (metered.engine == TURNING) | (metered.engine == TRAILING)
    return map(
        Second,
        rows.time_s.tolist(),
        *(column.tolist() for column in metered[:7]),
        np.where(is_modelled, expected_kg_h, np.nan).tolist(),
        ["" if isnan(code) else ACTIVITIES[int(code)] for code in rows.value("activity").tolist()],
        rows.value("motion/sog_kn").tolist(),
        rows.trusted("lat_deg").tolist(),
        rows.value("lon_deg").tolist(),
        *(column.tolist() for column in (*metered[7:], *own_word)),
    )


def _unmetered(length: int, engine: np.ndarray) -> _Metered:
    unknown, none, zeros = np.full(length, np.nan), np.empty((length, 0)), np.zeros(length, int)
    return _Metered(unknown, none, none, none, none, zeros, engine, unknown, unknown, *[zeros.astype(float)] * 2)


def _metered(rows: Rows, name: str, plant: Plant, engine: np.ndarray, rpm: Floats, is_oil: bool) -> _Metered:
    def by_meter(read: Callable[[str], Floats], suffix: str) -> Floats:
        return np.array([read(meter.name + suffix) for meter in plant.meters])

    net_kg_h = _net_kg_h(rows, f"{name}_fuel_kg_h")
    flows_kg_h, health = by_meter(rows.raw_value, "_flow_kg_h"), by_meter(rows.value, "/health")
    temperatures_c = by_meter(rows.value, "/temperature_c")
    # The tables of expansion are for fuel oils only.
    densities_kg_m3 = by_meter(rows.value, "/density_kg_m3") + (0 if is_oil else np.nan)
    sog_kn, expected_kg_h = rows.value("motion/sog_kn"), rows.value(f"{name}/expected_kg_h")
    if plant.has_shaft:
        engine = _with_meters(engine, plant, rpm, expected_kg_h, sog_kn, flows_kg_h, health)
    is_burning = engine == TURNING
    if plant.ecu_ids:
        is_burning |= rows.value(f"{name}/reported_kg_h") > _CLEAR_BURN_KG_H
    air_share = pair_air_share(flows_kg_h, densities_kg_m3, temperatures_c) if plant.is_pair else np.zeros(len(rows))
    failed = failed_each_second(plant, health, flows_kg_h, air_share, temperatures_c, engine, is_burning, sog_kn)
    # The first meter takes any difference from the net flow, which leaves a spike out of both.
    others_kg_h = sum(meter.sign * flow_kg_h for meter, flow_kg_h in zip(plant.meters[1:], flows_kg_h[1:], strict=True))
    flows_kg_h[0] = net_kg_h - others_kg_h
    has_density = (health[0] == OK) & (flows_kg_h[0] > TRICKLE_KG_H) & (temperatures_c[0] > -50)
    return _Metered(
        np.where(np.isnan(flows_kg_h[0]), np.nan, net_kg_h),
        flows_kg_h.T,
        by_meter(rows.value, "/total_kg").T,
        by_meter(rows.value, "/step_kg").T,
        by_meter(rows.value, "/serial").T,
        failed,
        engine,
        np.where(has_density, densities_kg_m3[0], np.nan),
        temperatures_c[0],
        air_share,
        np.nan_to_num(rows.value(f"{name}/sweep_s")),
    )


def _reported(rows: Rows, name: str, plant: Plant, consumer: Consumer, ignition: Floats) -> list[Floats]:
    """The engine's own rate and counters. A meter is never set against a mere silence."""
    if not plant.ecu_ids:
        return []
    is_off = (ignition == Ignition.OFF.value) & (not plant.meters)
    columns = [np.where(is_off, 0.0, rows.value(f"{name}/reported_kg_h"))]
    sweeps_s = [rows.value(f"{engine}/rate_sweep_s") for engine in consumer.engines]
    columns.append(np.nan_to_num(np.fmax.reduce(sweeps_s)))
    if len(consumer.engines) == 1:
        for counter, scale in ((f"{name}_reported_total_l", plant.kg_per_reported_l), (f"{name}_hours_h", 1.0)):
            is_fresh = np.isin(rows.flags(counter), (Quality.GOOD.value, Quality.DUPLICATE.value))
            columns.append(np.where(is_fresh, scale * rows.raw_value(counter), np.nan))
    return columns


def _net_kg_h(rows: Rows, channel: str) -> Floats:
    """What the meters said, never the smoothed signal. But a wild reading is not fuel, and a held one is not new."""
    quality = rows.flags(channel)
    net_kg_h = np.where(quality == Quality.SPIKE.value, rows.value(channel), rows.raw_value(channel))
    return np.where(quality == Quality.HELD.value, np.nan, net_kg_h)


def _by_tachometer(plant: Plant, rpm: Floats, expected_kg_h: Floats, sog_kn: Floats) -> np.ndarray:
    engine = np.where((rpm >= STOPPED_RPM) & (expected_kg_h > 0), TURNING, UNKNOWN)
    is_stopped = rpm < STOPPED_RPM
    engine[is_stopped] = SHAFT_STOPPED
    if plant.senses_engine:
        # If she is under way on her only engine, it is the tachometer that has stopped.
        engine[is_stopped & ~((sog_kn > UNDER_WAY_KN) & plant.is_only_main)] = STOPPED
    return engine


def _by_ignition(engine: np.ndarray, ignition: Floats, plant: Plant) -> np.ndarray:
    is_stopped = (ignition == Ignition.STOPPED.value) & bool(plant.ecu_ids)
    return np.where(is_stopped | ((ignition == Ignition.OFF.value) & (not plant.meters)), STOPPED, engine)


def _with_meters(
    engine: np.ndarray,
    plant: Plant,
    rpm: Floats,
    expected_kg_h: Floats,
    sog_kn: Floats,
    flows_kg_h: Floats,
    health: Floats,
) -> np.ndarray:
    if not plant.senses_engine and not plant.is_only_main:
        is_slow = expected_kg_h < TRAILING_SHARE * plant.ceiling_kg_h
        has_no_flow = np.abs(flows_kg_h).max(axis=0) < TRICKLE_KG_H
        engine[(engine == TURNING) & is_slow & has_no_flow & ~(sog_kn < MOVING_KN)] = TRAILING
    is_silent_at_rest = (sog_kn < STILL_KN) & np.isnan(health).all(axis=0)
    engine[is_silent_at_rest & np.isnan(rpm) & (engine != STOPPED)] = UNPOWERED
    engine[is_silent_at_rest & (engine == SHAFT_STOPPED)] = QUIET
    return engine
