"""Made-up signals, and running filters over a whole series."""

from itertools import pairwise

import numpy as np

from edge.pipeline.rows import Rows
from edge.records.channels import Quality


def rms(errors):
    return float(np.sqrt(np.nanmean(np.square(errors))))


def manoeuvres(rng, length):
    """Shaft speed under changing orders: limited in rate, and settling within seconds."""
    rpm, order, speeds = 70.0, 70.0, []
    for _ in range(length):
        if rng.random() < 1 / 90:
            order = rng.uniform(70, 245)
        rpm += np.clip(0.4 * (order - rpm), -14, 9)
        speeds.append(rpm)
    return np.array(speeds)


def with_spikes(rng, values, share, sizes):
    """Returns the series, and where its spikes are."""
    is_spike = rng.random(len(values)) < share
    return values + is_spike * rng.choice([-1, 1], len(values)) * rng.uniform(*sizes, len(values)), is_spike


def filtered(step, series, noise):
    """One series through a filter, with its delay taken out."""
    padded = np.append(np.asarray(series, float), np.full(step.delay, np.nan))[None]
    return step.process(padded, np.full(padded.shape, float(noise)))[0, step.delay :]


def rows_of(raw, start=0, end=None):
    raw = {name: np.asarray(column, float)[start:end].copy() for name, column in raw.items()}
    time_s = start + np.arange(len(next(iter(raw.values()))))
    quality = {name: (np.isnan(column) * Quality.MISSING).astype(np.uint8) for name, column in raw.items()}
    return Rows(time_s, time_s % 7 > 0, raw, {}, quality, {"meter/total_kg": time_s * 0.5}, frozenset())


def joined(blocks):
    """Rows end to end, with a column that a block lacks as unknown."""
    blocks = [block for block in blocks if block is not None]

    def table(field, unknown):
        names = {name for block in blocks for name in getattr(block, field)}
        return {
            name: np.concatenate([getattr(block, field).get(name, np.full(len(block), unknown)) for block in blocks])
            for name in names
        }

    time_s, heard = (np.concatenate([getattr(block, field) for block in blocks]) for field in ("time_s", "heard"))
    quality = table("quality", Quality.MISSING)
    return Rows(
        time_s, heard, table("raw", np.nan), table("values", np.nan), quality, table("work", np.nan), frozenset()
    )


def cleaned_rows(cleaner, raw, block=4_000):
    length = len(next(iter(raw.values())))
    spans = pairwise([*range(0, length, block), length])
    return joined([*(cleaner.process(rows_of(raw, *span)) for span in spans), cleaner.flush()])


def cleaned_apart(cleaner, name, cases):
    """The values and spike flags of each row of `cases`. The gaps between them make the cleaner forget."""
    spaced = np.pad(cases, ((0, 0), (0, 71)), constant_values=np.nan)
    rows = cleaned_rows(cleaner, {name: spaced.ravel()})
    return rows.values[name].reshape(spaced.shape), rows.quality[name].reshape(spaced.shape) == Quality.SPIKE
