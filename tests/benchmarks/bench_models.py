"""Fuel models: accuracy on real tables and simulated days, training time, and what a model costs aboard."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge.config.load import load_config
from edge.sim.simulation import Simulation
from edge.tables.read import read_table
from tests.support.cli import EDGE
from tests.support.core import predictor_for
from tests.support.fuel_data import PLANT, rows_of, tug_columns, tug_config, write_table

TARGET = "propulsion_fuel_kg_h"
LPG_MAP = {
    TARGET: "fuelConsumption:t/day",
    "shaft_rpm": "shaftSpeed",
    "stw_kn": "speedWater",
    "draft_m": "meanDraft",
    "wind_true_speed_ms": "TWS",
    "wind_true_dir_deg": "TWD",
    "heading_deg": "heading",
}
NOON_MAP = {
    TARGET: "+".join(f"M/E {grade} CONS" for grade in ("HFO", "LSHFO", "MDO", "LSMDO", "MGO", "LSMGO")) + ":t",
    "shaft_rpm": "RPM",
    "draft_fore_m": "DRAFT FOR",
    "draft_aft_m": "DRAFT AFT",
    "wind_true_speed_ms": "WIND:beaufort",
    "wave_height_m": "SWELL",
}
MONTH_ROWS = 30 * 86_400
# Run in a fresh process: a child's peak memory would start from this one's.
RESIDENT = """
import sys, pathlib
from edge.config.load import load_config
from tests.support.core import predictor_for
from tests.support.fuel_data import rows_of, tug_columns
predictor, columns = predictor_for(load_config(pathlib.Path(sys.argv[1])), 8), tug_columns(600)
columns["stw_kn"] = columns["sog_kn"]
for second in range(600):
    predictor.process(rows_of(columns, second, second + 1))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmRSS")))
"""


MISSES = []


def require(is_met, what):
    if not is_met:
        MISSES.append(what)


def timed(*args):
    """CPU seconds and peak MiB of a command."""
    with subprocess.Popen([*EDGE, *map(str, args)], stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, said
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def train(table, out, *options):
    cpu_s, peak_mib = timed("train", table, "--out", out, *options)
    return json.loads((out / "metrics.json").read_text()), cpu_s, peak_mib


def mapped(channels):
    return [f"--map={name}={column}" for name, column in channels.items()]


def real_tables(data, folder):
    lpg = [data / "lpg-carrier/hourly.csv", *mapped(LPG_MAP), "--range=shaft_rpm=30:200", "--input=HFO"]
    no_rpm = [f"--input={name}" for name in list(LPG_MAP)[2:]]
    noon = [data / "noon-reports/bulk-carrier-2015-2018.csv", *mapped(NOON_MAP)]
    for name, (table, *options), limit in (
        ("LPG", lpg, 0.45),
        ("LPG, no rpm", lpg + no_rpm, 0.65),
        ("Noon", noon, 0.8),
    ):
        metrics, cpu_s, _ = train(table, folder / "real", *options)
        best, expected, predicted, repeat, law = (
            metrics[key]["mape_pct"]
            for key in ("best_untuned", "expected", "predicted", "repeat_last_value", "cubic_law")
        )
        print(
            f"{name} (real), MAPE: best untuned {best:.2f} ({metrics['best_untuned_family']}), cubic law {law:.2f}, "
            f"repeat {repeat:.2f}\n  expected {expected:.2f} = {expected / best:.2f}x (target 1.0, aim 0.9), "
            f"predicted {predicted:.2f} = {predicted / best:.2f}x (target {limit})\n"
            f"  total {metrics['predicted']['total_error_pct']:+.2f}% (within 0.5), "
            f"interval covers {metrics['interval_coverage_pct']:.1f}% (85-95), {cpu_s:.0f} s CPU (120)"
        )
        require(expected <= best, f"{name}: expected")
        require(predicted <= min(limit * best, repeat), f"{name}: predicted")
        require(abs(metrics["predicted"]["total_error_pct"]) <= 0.5, f"{name}: total")
        require(85 <= metrics["interval_coverage_pct"] <= 95, f"{name}: interval")


def error_pct(ours, true):
    return 100 * np.abs(np.nan_to_num(ours) - true).sum() / true.sum()


def simulated_days(name, clean, faulty, config, folder):
    """Train on one day and replay another, with faults, through the gateway's code."""
    metrics, cpu_s, _ = train(clean / "capture.log.gz", folder / "day", "--config", config, "--sequence")
    print(f"{name} (simulated): trained with --sequence in {cpu_s:.0f} s CPU. Forecast MAE at 1, 5, 15 min, kg/h:")
    for model, errors in metrics["sequence"]["models"].items():
        print(f"  {model:12}{np.round(errors['mae'])} with gaps {np.round(errors['mae_with_gaps'])}")
    truth = read_table(faulty / "truth.csv.gz")
    burn = truth.numbers("port_fuel_kg_h") + truth.numbers("stbd_fuel_kg_h")
    is_healthy = (np.array(truth.texts("faults")) == "") & (burn > 0)
    for label, model in (("day-one", ""), *((kind, forecast_config(folder, kind)) for kind in ("hmm", "lstm-class"))):
        (folder / "run.toml").write_text(config.read_text() + model)
        timed("replay", faulty / "capture.log.gz", "--config", folder / "run.toml", "--out", folder / "out")
        samples = read_table(folder / "out/samples.csv")
        rows = np.searchsorted(truth.times_s("time"), samples.times_s("time")).clip(max=len(burn) - 1)
        expected, predicted = (
            error_pct(samples.numbers(f"{kind}_fuel_kg_h")[is_healthy[rows]], burn[rows][is_healthy[rows]])
            for kind in ("expected", "predicted")
        )
        print(f"  next day, {label}: expected {expected:.2f}% (trained: target 3), predicted {predicted:.2f}%")
        require(not model or expected <= 3, f"{name}: expected on the next day")
        for minutes in (1, 5, 15) if model else ():
            later = burn[(rows + 60 * minutes).clip(max=len(burn) - 1)]
            errors = np.abs([samples.numbers(f"forecast_{minutes}min_kg_h"), samples.numbers(TARGET)] - later)
            ours, last = errors[:, ~np.isnan(errors).any(axis=0)].mean(axis=1)
            print(f"    {minutes} min ahead: MAE {ours:.0f} kg/h, last value {last:.0f}")


def forecast_config(folder, kind):
    return f'\n[model]\npath = "{folder}/day/model.onnx"\nforecast_path = "{folder}/day/forecast-{kind}.onnx"\n'


def dead_meter(data, folder):
    """Real values: hide the meters for five minutes at a time."""
    config = data / "gunnerus/vessel.toml"
    timed("replay", data / "gunnerus/capture.log.gz", "--config", config, "--out", folder / "out")
    samples = read_table(folder / "out/samples.csv")
    true, results = samples.numbers(TARGET), []
    for start in range(200, len(true) - 300, 200):
        rows = rows_of({name: samples.numbers(name) for name in samples.names if name.endswith(("rpm", "kn", "kg_h"))})
        hidden = slice(start, start + 300)
        rows.values["genset1_fuel_kg_h"][hidden] = np.nan
        predictor_for(load_config(config), 8).process(rows)
        inside = (rows.values["predicted_low_kg_h"] <= true) & (true <= rows.values["predicted_high_kg_h"])
        results.append((error_pct(rows.values["predicted_fuel_kg_h"][hidden], true[hidden]), inside[hidden].mean()))
    known = ~np.isnan(true)
    expected, predicted = (
        error_pct(samples.numbers(f"{k}_fuel_kg_h")[known], true[known]) for k in ("expected", "predicted")
    )
    error, coverage = np.mean(results, axis=0)
    print(f"Gunnerus (real), day-one: expected {expected:.1f}%, predicted {predicted:.1f}%")
    print(f"  meter dead for 5 min: predicted {error:.1f}%, interval covers {100 * coverage:.0f}%")


def cost_aboard(folder):
    columns = tug_columns(20_000)
    columns["stw_kn"] = columns["sog_kn"]
    sizes = []
    for label, model in (("day-one", ""), ("trained, with LSTM", forecast_config(folder, "lstm-class"))):
        config = tug_config(folder, model, PLANT)
        predictor, singles = predictor_for(config, 8), [rows_of(columns, at, at + 1) for at in range(2000)]
        predictor.process(singles.pop(0))
        start = time.process_time()
        for rows in singles:
            predictor.process(rows)
        live_us, start = 1e6 * (time.process_time() - start) / len(singles), time.process_time()
        predictor.process(rows_of(columns, 2000))
        block_us = 1e6 * (time.process_time() - start) / 18_000
        sizes.append(int(subprocess.check_output([sys.executable, "-c", RESIDENT, folder / "vessel.toml"])) / 1024)
        print(f"Aboard, {label}: {live_us:.0f} us a row singly, {block_us:.1f} us in blocks")
    print(f"  the trained models add {sizes[1] - sizes[0]:.1f} MiB (target 10)")
    require(sizes[1] - sizes[0] <= 10, "memory aboard")


def month(folder):
    table = write_table(folder / "month.csv", tug_columns(MONTH_ROWS), row_s=1)
    _, cpu_s, peak_mib = train(table, folder / "month")
    print(f"A month of one-second rows (made up): train {cpu_s:.0f} s CPU (300), {peak_mib:.0f} MiB")
    cpu_s, peak_mib = timed("predict", folder / "month/model.onnx", table, "--out", folder / "month-out.csv")
    print(f"  predict {cpu_s:.0f} s CPU, {peak_mib:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if data:
            real_tables(data, folder)
            dead_meter(data, folder)
            tug = data / "tug-simulated"
            simulated_days("Reference tug", tug / "clean-day", tug / "faulty-day", tug / "vessel.toml", folder)
        else:
            print("Skipped the real tables and the reference tug: they need --data.")
        for day, options in (("first", {"seed": 11}), ("second", {"seed": 12, "faults": ["all"]})):
            (folder / day).mkdir()
            Simulation(**options).write(folder / day)
        simulated_days("`edge sim` tug", folder / "first", folder / "second", folder / "first/vessel.toml", folder)
        cost_aboard(folder)
        month(folder)
    sys.exit(f"Missed: {'; '.join(MISSES)}" if MISSES else 0)


if __name__ == "__main__":
    main()
