"""Simulated transits as the rows that reach the advice stage, and as the minutes that leave it."""

from functools import cache

import numpy as np

from edge.config.load import load_config
from edge.pipeline.rows import Rows
from edge.records.channels import ACTIVITIES
from edge.records.types import Minute
from edge.records.vectors import bearing_deg, vector
from edge.sim.craft import Weather
from edge.sim.simulation import Simulation
from edge.sim.skipper import Transit
from tests.support.core import columns_of

NOISE = {"sog_kn": 0.03, "stw_kn": 0.08, "cog_deg": 0.5, "heading_deg": 0.3, "wind_true_speed_ms": 0.2}
# Out and back for a quarter of an hour each at five speeds. The slowest is below idle revs, so it is sailed at idle.
TRIALS = tuple(
    Transit(max(kn, 4) / 4, (67 * index + turn) % 360, kn)
    for index, kn in enumerate((8, 2, 11, 6.5, 5))
    for turn in (0, 180)
)
BREEZE = Weather(8, 67, 0.8, 150)  # along the trials' dead slow legs


@cache
def _columns(vessel, scenario, seed, weather):
    seconds = list(Simulation(vessel, scenario, seed=seed, weather=weather).seconds())
    names = ("time_s", "sog_kn", "cog_deg", "heading_deg", "stw_kn")
    columns = {name: np.array([getattr(second, name) for second in seconds]) for name in names}
    columns["wind_true_speed_ms"], columns["wind_true_dir_deg"] = np.array([s.weather[:2] for s in seconds]).T
    columns |= {f"{shaft}_rpm": np.array([s.rpm[shaft] for s in seconds]) for shaft in seconds[0].rpm}
    columns["fuel_kg_h"] = np.array([sum(s.fuel_kg_h.values()) for s in seconds])
    columns["propulsion_fuel_kg_h"] = columns["fuel_kg_h"] - [s.fuel_kg_h.get("gen", 0) for s in seconds]
    columns["activity"] = np.array([ACTIVITIES.index(s.activity) for s in seconds], float)
    random = np.random.default_rng(seed)
    return columns | {name: columns[name] + random.normal(0, sd, len(seconds)) for name, sd in NOISE.items()}


def sailed(scenario=TRIALS, weather=None, seed=1, vessel="tug", without=(), later_s=0):
    """The channels by name, and `time_s`."""
    columns = _columns(vessel, scenario, seed, weather)
    columns = {name: cells.copy() for name, cells in columns.items() if not name.startswith(tuple(without))}
    return columns | {"time_s": columns["time_s"] + later_s}


def rows_of(columns, which=slice(None)):
    values = {name: cells[which].copy() for name, cells in columns.items()}
    time_s = values.pop("time_s")
    quality = {name: np.where(np.isnan(cells), 9, 0).astype(np.uint8) for name, cells in values.items()}
    return Rows(time_s, np.ones(len(time_s), bool), {}, values, quality, {}, columns_of("port", "stbd", "gen"))


def advised(adviser, columns):
    rows = rows_of(columns)
    adviser.process(rows)
    return rows


def minutes_of(rows):
    minutes = []
    for start in range(-rows.time_s[0] % 60, len(rows) - 59, 60):
        cells = {name: column[start : start + 60] for name, column in rows.values.items()}
        transit_s = int((cells.pop("activity") == ACTIVITIES.index("transit")).sum())
        known = {name: column[~np.isnan(column)] for name, column in cells.items() if not np.isnan(column).all()}
        means = {
            n: float(bearing_deg(vector(1, c).sum()) if n.endswith("_deg") else c.mean()) for n, c in known.items()
        }
        minutes.append(Minute(int(rows.time_s[start]), 60, means, {"transit": transit_s}, 0, 0, {}, ""))
    return minutes


def config_of(folder, more="", vessel="tug"):
    (folder / "vessel.toml").write_text(Simulation(vessel).config_text + more)
    return load_config(folder / "vessel.toml")


def sailed_kg(transit, weather, vessel="tug"):
    """What one transit really burns from berth to berth, generators included."""
    seconds = Simulation(vessel, [transit], weather=weather).seconds()
    return sum(sum(second.fuel_kg_h.values()) for second in seconds if second.activity == "transit") / 3600
