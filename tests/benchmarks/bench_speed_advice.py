"""The hull's resistance, the speed model on a real ship, the advice in the simulator, and what the stage costs."""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from edge.config.hull import HullSettings
from edge.config.load import Config, load_config
from edge.config.vessel import VesselSettings
from edge.pipeline.voyage.activity import TRANSIT
from edge.records.types import Seconds
from edge.sim.craft import Weather
from edge.sim.simulation import START_S, Simulation
from edge.sim.skipper import Transit
from edge.tools.train.request import Request
from edge.tools.train.speed.fit import hold_out_last
from edge.tools.train.speed.rows import read_ship
from edge.tools.train.units import parse_map
from models.features import feature_matrix, feature_names
from models.hull.holtrop import CalmWater
from models.hull.particulars import MS_PER_KN
from tests.models.hull.test_resistance import SHIP_1982, SHIP_1984
from tests.support.core import adviser_for, pipeline_for
from tests.support.transits import BREEZE, TRIALS, advised, config_of, rows_of, sailed, sailed_kg

# Heading north: wind of 8 m/s and current of 1.5 kn, each from ahead and from astern.
WEATHERS = [Weather(8, from_deg, 1.5, to_deg) for from_deg, to_deg in product((0, 180), (180, 0))]
USUAL_KN = 9


def resistance():
    printed_kn = np.array([662, 715, 756, 807, 864, 925])
    ours_kn = CalmWater(SHIP_1984, 3.2).resistance_n(np.arange(25, 36, 2) * MS_PER_KN) / 1000
    print(f"1984 example: worst of six speeds {np.abs(ours_kn / printed_kn - 1).max():.2%} off (target 1%)")
    print(f"1982 ship: {CalmWater(SHIP_1982, 10).resistance_n(25 * MS_PER_KN) / 1000:.1f} kN (target 1,814, within 1%)")


def lpg_carrier(table, wind_unit):
    maps = ["stw_kn=speedWater", "shaft_rpm=shaftSpeed", "draft_m=meanDraft", "heading_deg=heading"]
    maps += [f"wind_true_speed_ms=TWS:{wind_unit}", "wind_true_dir_deg=TWD"]
    hull = HullSettings(length_m=226, beam_m=36.6, draft_m=11.6, displacement_t=74_000)
    config, sources = Config(vessel=VesselSettings(id="lpg"), hull=hull), dict(parse_map(text, 980) for text in maps)
    ship = read_ship(Request(config=config, target="stw_kn", sources=sources, tables=[table], out=Path()))
    trial = hold_out_last(ship)
    matrix, later = (
        feature_matrix(feature_names(ship.sailed.physics.inputs), ship.sailed.columns),
        len(trial.measured_kn),
    )
    untuned = {
        "linear": LinearRegression(),
        "forest": RandomForestRegressor(random_state=0),
        "MLP": make_pipeline(StandardScaler(), MLPRegressor(random_state=0)),
        "SVR": make_pipeline(StandardScaler(), SVR()),
        "boosting": HistGradientBoostingRegressor(random_state=0),
    }
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        others = {
            n: m.fit(matrix[:-later], ship.sailed.speed_kn[:-later]).predict(matrix[-later:])
            for n, m in untuned.items()
        }
    print(f"LPG carrier (real), wind read as {wind_unit}: MAE in kn on the last {later:,} of {len(matrix):,} rows")
    print(
        "  "
        + ", ".join(
            f"{n} {np.abs(kn - trial.measured_kn).mean():.3f}" for n, kn in (trial.predicted_kn | others).items()
        )
    )
    print("  (target: the hybrid no worse than the best untuned model)")


def advice(folder, vessel):
    """Through the whole pipeline, from simulated sentences and frames."""
    config, sweep_kn = config_of(folder, vessel=vessel), np.arange(2, 8, 0.1)
    best_kg = [min(sailed_kg(Transit(2, 0, kn), weather, vessel) for kn in sweep_kn) for weather in WEATHERS]
    usual_kg = np.array([sailed_kg(Transit(2, 0, USUAL_KN), weather, vessel) for weather in WEATHERS])
    for label, scenario, sea, seeds in (
        ("trials in an 8 m/s wind", TRIALS, BREEZE, (11, 12)),
        ("trials in the day's weather", TRIALS, None, (11, 12, 13)),
        ("an ordinary day, with no slow runs", "day", None, (11,)),
    ):
        for seed in seeds:
            pipeline = pipeline_for(config)
            pipeline.feed(list(Simulation(vessel, scenario, seed=seed, weather=sea).events()))
            speeds_kn = [_advised_kn(config, pipeline.snapshot(), vessel, weather) for weather in WEATHERS]
            pairs = zip(speeds_kn, WEATHERS, strict=True)
            burnt_kg = np.array([sailed_kg(Transit(2, 0, kn), w, vessel) if kn > 0 else np.nan for kn, w in pairs])
            print(
                f"{vessel} (simulated) after {label}, seed {seed}: advised {np.round(speeds_kn, 1)} kn, over the best "
                f"{np.round(100 * (burnt_kg / best_kg - 1), 1)}% (target 2%), simulated saving against {USUAL_KN} kn "
                f"{np.round(100 * (1 - burnt_kg / usual_kg))}%"
            )


def _advised_kn(config, snapshot, vessel, weather):
    pipeline = pipeline_for(config)
    pipeline.restore(snapshot)
    simulation = Simulation(vessel, [Transit(1, 0, 8)], weather=weather, start_s=START_S + 86_400)
    blocks = [record.values for record in pipeline.feed(list(simulation.events())) if isinstance(record, Seconds)]
    speeds_kn = np.concatenate([block.get("advised_speed_kn", []) for block in blocks])
    return np.nanmedian(speeds_kn) if np.isfinite(speeds_kn).any() else np.nan


def cost(folder):
    adviser, columns = adviser_for(config_of(folder)), sailed(later_s=86_400)
    advised(adviser, sailed())
    for label, is_transit in (("in transit", True), ("otherwise", False)):
        indexes = np.flatnonzero((columns["activity"] == TRANSIT) == is_transit)[:4000]
        singles = [rows_of(columns, slice(index, index + 1)) for index in indexes]
        start_s = time.process_time()
        for rows in singles:
            adviser.process(rows)
        print(f"Live, {label}: {1000 * (time.process_time() - start_s) / len(singles):.3f} ms a row (target 0.5)")
    for label, each in (("with advice", adviser), ("with no meters", adviser_for(load_config(None)))):
        rows, start_s = rows_of(columns), time.process_time()
        each.process(rows)
        print(f"Replay of transits {label}: {1e6 * (time.process_time() - start_s) / len(rows):.1f} us a row")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    resistance()
    if data:
        for wind_unit in ("m/s", "kn"):  # the table does not say
            lpg_carrier(data / "lpg-carrier" / "hourly.csv", wind_unit)
    else:
        print("Skipped the LPG carrier: it needs --data.")
    with TemporaryDirectory() as folder:
        cost(Path(folder))
        print("The four weathers: head wind with foul and fair current, then following wind with foul and fair.")
        for vessel in ("tug", "ferry"):
            advice(Path(folder), vessel)


if __name__ == "__main__":
    main()
