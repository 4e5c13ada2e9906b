"""Made-up summary records with round figures, for the pages and reports."""

import math

from edge.records.channels import channel
from edge.records.types import Fuel, Minute, Trip, Vessel

CO2_KG_PER_KG = 3.0
LITRES_PER_KG = 1.25
# Each hour has one trip, of this many minutes, at 10 kn.
TRIP_MINUTES = 30
HOURLY_KG = {"port": 90.0, "stbd": 90.0, "gen": 12.0}


def vessel_record(vessel, time_s, timezone="UTC"):
    engines = {"port": "propulsion", "stbd": "propulsion", "gen": "auxiliary"}
    channels = [channel(name) for name in minute_record(0).means]
    return Vessel(time_s, vessel, "tug", timezone, "MGO", CO2_KG_PER_KG, 800.0, engines, channels, "c1", "m1", "1", 600)


def fuel_record(engine, start_s, end_s, fuel_kg, kind="measured", **fields):
    """Its range is 1% either way, unless it is given."""
    fields = {"fuel_low_kg": round(0.99 * fuel_kg, 3), "fuel_high_kg": round(1.01 * fuel_kg, 3)} | fields
    return Fuel(engine, start_s, end_s, kind, fuel_kg, fuel_kg * LITRES_PER_KG, fuel_kg * CO2_KG_PER_KG, **fields)


def is_under_way(time_s):
    return time_s // 60 % 60 < TRIP_MINUTES


def minute_record(time_s):
    moving = is_under_way(time_s)
    turn = 2 * math.pi * min(time_s // 60 % 60 / TRIP_MINUTES, 1)
    reach = 0.02 + 0.01 * math.sin(time_s // 3600)
    means = {
        "lat_deg": round(1.2 + reach * math.sin(turn), 6),
        "lon_deg": round(103.8 + reach * (1 - math.cos(turn)), 6),
    }
    means |= {"sog_kn": 10.0 * moving, "propulsion_fuel_kg_h": 360.0 * moving, "fuel_kg_h": 360.0 * moving + 12}
    means |= {"expected_fuel_kg_h": 300.0 * moving}
    running_s = {"port": 60 * moving, "stbd": 60 * moving, "gen": 60}
    return Minute(time_s, 60, means, {"transit" if moving else "berth": 60}, moving / 6, moving / 6, running_s, "m1")


def sailing(start_s, end_s):
    """Every minute, every engine's interval and every whole trip between two times."""
    for time_s in range(start_s, end_s, 60):
        moving = is_under_way(time_s)
        yield minute_record(time_s)
        for engine, fuel_kg in (("port", 3.0 * moving), ("stbd", 3.0 * moving), ("gen", 0.2)):
            yield fuel_record(engine, time_s, time_s + 60, fuel_kg, activity="transit" if moving else "berth")
        if time_s % 3600 == 0 and time_s + 60 * TRIP_MINUTES <= end_s:
            yield Trip(time_s, time_s + 60 * TRIP_MINUTES, TRIP_MINUTES / 6, {"transit": 60 * TRIP_MINUTES})
