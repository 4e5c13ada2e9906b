"""From the rows' columns to one engine's seconds."""

from collections.abc import Callable, Iterator
from math import isnan

import numpy as np

from edge.pipeline.account.checks import failed_each_second, pair_air_share
from edge.pipeline.account.evidence import (
    QUIET,
    SHAFT_STOPPED,
    STOPPED,
    TRAILING,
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
from edge.records.channels import ACTIVITIES, STOPPED_RPM, Quality
from edge.records.types import Floats
from models.physics import STILL_KN

# A shaft that the water turns makes under half its rated speed, which under power would take this share of the ceiling.
_TRAILING_SHARE = 0.1


def seconds_of(rows: Rows, name: str, plant: Plant, shafts: tuple[str, ...], is_oil: bool) -> Iterator[Second]:
    def by_meter(read: Callable[[str], Floats], suffix: str) -> Floats:
        return np.array([read(meter.name + suffix) for meter in plant.meters])

    net_kg_h = _net_kg_h(rows, f"{name}_fuel_kg_h")
    flows_kg_h, health = by_meter(rows.raw_value, "_flow_kg_h"), by_meter(rows.value, "/health")
    temperatures_c = by_meter(rows.value, "/temperature_c")
    # The tables of expansion are for fuel oils only.
    densities_kg_m3 = by_meter(rows.value, "/density_kg_m3") + (0 if is_oil else np.nan)
    sog_kn, expected_kg_h = rows.value("motion/sog_kn"), rows.value(f"{name}/expected_kg_h")
    engine = np.full(len(rows), UNKNOWN)
    if plant.has_shaft:
        rpm = rows.value(f"{name}/shaft_rpm")
        for shaft in shafts:
            rpm = np.where(rows.flags(f"{shaft}_rpm") == Quality.FROZEN.value, np.nan, rpm)
        engine = _engine(plant, rpm, expected_kg_h, sog_kn, flows_kg_h, health)
    air_share = pair_air_share(flows_kg_h, densities_kg_m3, temperatures_c) if plant.is_pair else np.zeros(len(rows))
    failed = failed_each_second(plant, health, flows_kg_h, air_share, temperatures_c, engine, sog_kn)
    # The first meter takes any difference from the net flow, which leaves a spike out of both.
    others_kg_h = sum(meter.sign * flow_kg_h for meter, flow_kg_h in zip(plant.meters[1:], flows_kg_h[1:], strict=True))
    flows_kg_h[0] = net_kg_h - others_kg_h
    has_density = (health[0] == OK) & (flows_kg_h[0] > TRICKLE_KG_H) & (temperatures_c[0] > -50)
    return map(
        Second,
        rows.time_s.tolist(),
        np.where(np.isnan(flows_kg_h[0]), np.nan, net_kg_h).tolist(),
        flows_kg_h.T.tolist(),
        by_meter(rows.value, "/total_kg").T.tolist(),
        by_meter(rows.value, "/step_kg").T.tolist(),
        by_meter(rows.value, "/serial").T.tolist(),
        failed.tolist(),
        engine.tolist(),
        np.where((engine == TURNING) | (engine == TRAILING), expected_kg_h, np.nan).tolist(),
        ["" if isnan(code) else ACTIVITIES[int(code)] for code in rows.value("activity").tolist()],
        sog_kn.tolist(),
        rows.trusted("lat_deg").tolist(),
        rows.value("lon_deg").tolist(),
        np.where(has_density, densities_kg_m3[0], np.nan).tolist(),
        temperatures_c[0].tolist(),
        air_share.tolist(),
    )


def _net_kg_h(rows: Rows, channel: str) -> Floats:
    """What the meters said, never the smoothed signal. But a wild reading is not fuel, and a held one is not new."""
    quality = rows.flags(channel)
    net_kg_h = np.where(quality == Quality.SPIKE.value, rows.value(channel), rows.raw_value(channel))
    return np.where(quality == Quality.HELD.value, np.nan, net_kg_h)


def _engine(
    plant: Plant, rpm: Floats, expected_kg_h: Floats, sog_kn: Floats, flows_kg_h: Floats, health: Floats
) -> np.ndarray:
    engine = np.where((rpm >= STOPPED_RPM) & (expected_kg_h > 0), TURNING, UNKNOWN)
    is_stopped = rpm < STOPPED_RPM
    engine[is_stopped] = SHAFT_STOPPED
    if plant.senses_engine:
        # If she is under way on her only engine, it is the tachometer that has stopped.
        engine[is_stopped & ~((sog_kn > UNDER_WAY_KN) & plant.is_only_main)] = STOPPED
    elif not plant.is_only_main:
        is_slow = expected_kg_h < _TRAILING_SHARE * plant.ceiling_kg_h
        has_no_flow = np.abs(flows_kg_h).max(axis=0) < TRICKLE_KG_H
        engine[(engine == TURNING) & is_slow & has_no_flow & ~(sog_kn < MOVING_KN)] = TRAILING
    is_silent_at_rest = (sog_kn < STILL_KN) & np.isnan(health).all(axis=0)
    engine[is_silent_at_rest & np.isnan(rpm)] = UNPOWERED
    engine[is_silent_at_rest & (engine == SHAFT_STOPPED)] = QUIET
    return engine
