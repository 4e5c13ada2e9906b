"""Spikes where the chart knows least: around a flat zero, around a gap, and at the start of the service."""

import csv
import gzip
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

from edge.config.load import load_config
from edge.records.times import parse_time_s
from edge.sim.simulation import Simulation
from tests.benchmarks.bench_cleaning import replayed
from tests.support.core import cleaner_for
from tests.support.signals import cleaned_apart

DAYS = 24
SECONDS = 12  # at each place
# By the end of a channel's name: the error that counts as a spike, and the sizes of those that are added.
SIZES = {"_kg_h": (30, (40, 80, 230, 700)), "_rpm": (30, (40, 120)), "_ms": (8, (12, 40)), "_kn": (2, (3, 20))}


def simulated_day(seed):
    """Its config, and the readings and the truth of each channel."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        Simulation(("tug", "ferry", "tug", "launch")[seed % 4], "short", seed=seed).write(folder)
        config = load_config(folder / "vessel.toml")
        time_s, raw, _ = replayed(folder / "capture.log.gz", config)
        with gzip.open(folder / "truth.csv.gz", "rt") as file:
            by_time = {parse_time_s(row["time"]): row for row in csv.DictReader(file)}
    rows = [by_time[second] for second in time_s.tolist()]
    return config, raw, {name: np.array([float(row[name]) for row in rows]) for name in raw.keys() & rows[0].keys()}


def places(name, truth, rng):
    """Each place's name, the seconds that the cleaner sees (-1 is a gap), and which of those are tried."""
    at = int(rng.integers(200, len(truth) - 300))
    before, after = np.arange(at - 60, at), np.arange(at, at + 30)
    yield "start of the service, or a long gap", after, range(SECONDS)
    yield "after a short gap", np.concatenate([before[:-5], np.full(5, -1), after]), range(60, 60 + SECONDS)
    yield "before a gap", before, range(60 - SECONDS, 60)
    if name.endswith(("_kg_h", "_rpm")):
        for edge in np.flatnonzero(np.diff(truth == 0)) + 1:
            if truth[edge]:
                yield "after a flat zero", np.arange(edge - 20, edge + 30), range(20, 20 + SECONDS)
            else:
                yield "before a flat zero", np.arange(edge - 60, edge + 10), range(60 - SECONDS, 60)


def standing_out(cases):
    """How far each reading lies beyond both readings next to it. One that lies between them could be real."""
    padded = np.pad(cases, ((0, 0), (1, 1)), constant_values=np.nan)
    before, after = padded[:, :-2], padded[:, 2:]
    return np.fmax(cases - np.fmax(before, after), np.fmin(before, after) - cases)


def count_day(counts, config, raw, truths, rng):
    for name, (ending, (wrong, sizes)) in product(sorted(truths), SIZES.items()):
        if not name.endswith(ending):
            continue
        for place, seconds, tried in places(name, truths[name], rng):
            readings, truth = np.where(seconds < 0, np.nan, raw[name][seconds]), truths[name][seconds]
            spikes = list(product(tried, sizes, (-1, 1) if ending == "_kg_h" else (1,)))
            cases = np.tile(readings, (1 + len(spikes), 1))
            for case, (at, size, sign) in zip(cases[1:], spikes, strict=True):
                case[at] = truth[at] + sign * size
            values, flagged = cleaned_apart(cleaner_for(config), name, cases)
            is_wrong = (np.abs(values[:, tried] - truth[tried]) > wrong) & ~flagged[:, tried]
            is_wrong &= standing_out(cases)[:, tried] > wrong
            is_sound = np.abs(readings - truth)[tried] < wrong / 10 + 10 * (ending == "_kg_h")
            counts.setdefault(place, Counter()).update(
                spikes=len(spikes),
                passed=int(is_wrong[1:].any(axis=1).sum()),
                sound=int(is_sound.sum()),
                flagged=int((flagged[0, tried] & is_sound).sum()),
            )


def main():
    counts = {}
    for seed in range(1, DAYS + 1):
        count_day(counts, *simulated_day(seed), np.random.default_rng(seed))
    print(f"{DAYS} short simulated days, with one spike added in each of {SECONDS} seconds in turn")
    for place, count in counts.items():
        print(
            f"  {place}: {count['passed']:,} of {count['spikes']:,} spikes published as good; "
            f"{count['flagged']} of {count['sound']:,} sound readings flagged"
        )


if __name__ == "__main__":
    main()
