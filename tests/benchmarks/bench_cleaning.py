"""The speed of each filter and of the stage, and the default chain's error beside the best-tuned textbook filters."""

import argparse
import csv
import gzip
import math
import tempfile
import time
from collections import deque
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from edge.config.load import load_config
from edge.pipeline.state import pack
from edge.records.times import parse_time_s
from edge.records.types import Seconds
from edge.replay import replay_records
from edge.sim.simulation import Simulation
from filters.chart import Chart
from filters.fft import Fft
from filters.haar import Haar
from filters.kalman import Kalman
from filters.noise import NoiseMeter
from tests.support.core import cleaner_for
from tests.support.signals import cleaned_rows, manoeuvres, rms, rows_of, with_spikes

KG_PER_L = 0.85
FUEL_FAULTS = ("power_cut", "silent", "alarm")


def cpu_s(action):
    started = time.process_time()
    action()
    return time.process_time() - started


def filter_speeds():
    rng = np.random.default_rng(0)
    block = np.array([with_spikes(rng, manoeuvres(rng, 15_000) + rng.normal(size=15_000), 0.006, (50, 500))[0]] * 12)
    filters = {
        "chart": Chart(4.5),
        "haar, 4 levels": Haar(4),
        "haar, 6 levels": Haar(6),
        "fft": Fft(),
        "kalman": Kalman(),
    }
    steps = {"noise estimate": partial(NoiseMeter().process, seen=0)}
    for name, step in filters.items():
        steps[name] = lambda values, step=step: step.process(values, np.ones(values.shape))
    print("CPU for 12 channels: ns a value in blocks of 3,000 rows; us a row singly")
    for name, process in steps.items():
        costs = []
        for size, total in ((3_000, 15_000), (1, 1_000)):
            parts = [block[:, start : start + size] for start in range(0, total, size)]
            costs.append(min(cpu_s(lambda p=process, parts=parts: list(map(p, parts))) for _ in range(3)) / total)
        print(f"  {name:15} {costs[0] / 12 * 1e9:6.0f} {costs[1] * 1e6:6.0f}")


def replayed(path, config):
    """Times, raw columns and published columns."""
    blocks = [record for record in replay_records([path], config) if isinstance(record, Seconds)]

    def table(field):
        names = {name for block in blocks for name in getattr(block, field)}
        unknown = [np.full(len(block.time_s), np.nan) for block in blocks]
        return {
            name: np.concatenate([getattr(b, field).get(name, nan) for b, nan in zip(blocks, unknown, strict=True)])
            for name in names
        }

    return np.concatenate([block.time_s for block in blocks]), table("raw"), table("values")


def stage_speed(label, raw, config):
    length = len(next(iter(raw.values())))
    whole_s = min(cpu_s(lambda: cleaned_rows(cleaner_for(config), raw)) for _ in range(3))
    cleaner, rows = cleaner_for(config), [rows_of(raw, at, at + 1) for at in range(3_000, 5_000)]
    row_s = min(cpu_s(lambda: list(map(cleaner.process, rows))) for _ in range(3)) / len(rows)
    print(
        f"{label}: {whole_s:.3f} s for {length:,} rows of {len(raw)} channels, and {row_s * 1e3:.2f} ms "
        f"for one row (target 1); its state is {len(pack(cleaner.state)) / 1e3:.1f} kB"
    )


def textbook_chart(series, window, sigmas):
    """Beyond `sigmas` of the last `window` readings, the last accepted value stands in."""
    recent, total, squares, last, cleaned = deque(), 0.0, 0.0, series[0], []
    for value in series.tolist():
        count = len(recent)
        mean = total / max(count, 1)
        if count < window or abs(value - mean) <= sigmas * math.sqrt(max(squares / count - mean * mean, 0)):
            last = value
        cleaned.append(last)
        recent.append(value)
        oldest = recent.popleft() if count == window else 0.0
        total, squares = total + value - oldest, squares + value * value - oldest * oldest
    return np.array(cleaned)


def best_textbook(series, truth, sigmas):
    """The least RMS error of a chart and then a Kalman filter, both tuned with the truth in hand."""
    known = ~np.isnan(series)
    charts = [textbook_chart(series[known], *each) for each in product((5, 8, 12, 20, 30, 60, 120, 300), sigmas)]
    # Within seconds a Kalman filter settles to a fixed gain, so trying each gain tries every tuning.
    settled = (
        lfilter([gain], [1, gain - 1], chart - chart[0]) + chart[0]
        for chart in charts
        for gain in np.linspace(0.05, 1, 20)
    )
    return min(rms(cleaned - truth[known]) for cleaned in settled)


def compare(label, noisy, cleaned, truth, target):
    ours = rms(cleaned - truth)
    at_three = best_textbook(noisy, truth, [3])
    at_any = min(at_three, best_textbook(noisy, truth, [2, 4, 5, 7]))
    print(
        f"{label}: RMS error in kg/h: raw {rms(noisy - truth):.2f}, default chain {ours:.2f}; 3-sigma chart and Kalman "
        f"{at_three:.2f} ({at_three / ours:.2f} times; target {target}), with the sigmas tuned too {at_any:.2f} "
        f"({at_any / ours:.2f} times)"
    )


def tug_day(label, folder, config):
    time_s, raw, values = replayed(folder / "capture.log.gz", config)
    with gzip.open(folder / "truth.csv.gz", "rt") as file:
        by_time = {parse_time_s(row["time"]): row for row in csv.DictReader(file)}
    rows = [by_time[second] for second in time_s.tolist()]
    counts = np.array([float(row["port_rpm"]) > 0 and not any(f in row["faults"] for f in FUEL_FAULTS) for row in rows])

    def truth(name):
        return np.where(counts, [float(row[name]) for row in rows], np.nan)

    for name in ("port_fuel_kg_h", "stbd_fuel_kg_h"):
        compare(f"{label}, {name} (target 2.0)", raw[name], values[name], truth(name), 4)
    for name, target in (("port_rpm", 0.6), ("wind_true_speed_ms", 0.3)):
        errors = (rms(column[name] - truth(name)) for column in (raw, values))
        print("{}, {}: RMS error raw {:.2f}, cleaned {:.2f} (target {})".format(label, name, *errors, target))
    return raw


def gunnerus(folder):
    """The recorded flow is taken as the truth, although it has noise of its own, which no filter can give back."""
    config = load_config(folder / "vessel.toml")
    _, raw, _ = replayed(folder / "capture.log.gz", config)
    for name, sizes_l_h in product(("genset1_fuel_kg_h", "genset3_fuel_kg_h"), ((15, 40), (30, 150), (100, 500))):
        rng = np.random.default_rng(1)
        # Five draws of the noise, end to end.
        repeated = {key: np.tile(column, 5) for key, column in raw.items()}
        added, _ = with_spikes(rng, rng.normal(0, 3, len(repeated[name])), 0.006, sizes_l_h)
        noisy = repeated[name] + KG_PER_L * added
        cleaned = cleaned_rows(cleaner_for(config), repeated | {name: noisy}).values[name]
        compare(f"Gunnerus {name}, spikes of {sizes_l_h[0]}-{sizes_l_h[1]} L/h", noisy, cleaned, repeated[name], 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR")
    data = parser.parse_args().data
    filter_speeds()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        Simulation("tug", "day", seed=5).write(folder)
        config = load_config(folder / "vessel.toml")
        stage_speed("`edge sim` tug", tug_day("`edge sim` tug", folder, config), config)
    if data is None:
        print("Skipped the reference tug days, Gunnerus and plaka.log: they need --data.")
        return
    for day in ("clean-day", "faulty-day"):
        tug_day(day, data / "tug-simulated" / day, load_config(data / "tug-simulated/vessel.toml"))
    gunnerus(data / "gunnerus")
    stage_speed("plaka.log", replayed(data / "nmea/signalk/plaka.log", load_config(None))[1], load_config(None))


if __name__ == "__main__":
    main()
