"""`edge train --sequence`: the forecast files, and their part of the report."""

from pathlib import Path

import numpy as np
from msgspec.structs import asdict

from edge import __version__
from edge.errors import UserError
from edge.records.types import Floats
from edge.tools.train.data import Data
from edge.tools.train.request import Request
from edge.tools.train.units import SPEEDS, known_channel, unit_of
from edge.web.page import Block, Notice, Section, Table, number
from models.file import Card
from models.forecast import HORIZONS_MIN, WINDOW_STEPS, ForecastDetails, step_means
from models.runtime import ModelError
from models.training.export import features_seen
from models.training.search import Progress
from models.training.sequence.train import BASELINE, TITLES, SequenceMetrics, train_sequences

STEPS_S = (15, 30, 60)


def train_forecasts(
    request: Request, data: Data, inputs: list[str], folder: Path, progress: Progress
) -> SequenceMetrics:
    """From all rows, stopped or not: a forecast has to know how jobs end."""
    speeds = [name for name in SPEEDS if name in inputs]
    if not speeds:
        raise UserError(f"--sequence needs a speed among the inputs: {' or '.join(SPEEDS)}.")
    others = [name for name in inputs if name.endswith(("_rpm", "_speed_ms"))]
    names = [request.target, speeds[0], *others]
    means, step_s = _on_grid(data, names)
    try:
        fitted = train_sequences(means, step_s, request.classes, request.seed, progress)
    except ModelError as error:
        raise UserError(f"{error}, at {step_s} s a step.") from None
    for name in fitted.models:
        card = Card(
            version=__version__,
            kind="forecast",
            family=name,
            target=request.target,
            unit=unit_of(request.target),
            inputs={column: unit_of(column) for column in names},
            features=features_seen(names, means),
            metrics={model: fitted.metrics.models[model] for model in (name, BASELINE)},
            details=asdict(ForecastDetails(step_s)),
        )
        (folder / f"forecast-{name}.onnx").write_bytes(fitted.export(name, card))
    return fitted.metrics


def _on_grid(data: Data, names: list[str]) -> tuple[Floats, int]:
    timed = np.zeros(0, bool) if data.time_s is None else ~np.isnan(data.time_s)
    if data.time_s is None or (row_s := np.median(np.diff(np.unique(data.time_s[timed])))) > STEPS_S[-1]:
        raise UserError(
            "--sequence forecasts minutes ahead, so it needs a time column and a row at least every minute."
        )
    step_s = next(step for step in STEPS_S if step >= row_s)
    values = np.column_stack([data.columns[name][timed] for name in names])
    for index, entry in enumerate(map(known_channel, names)):
        if entry:
            values[(values[:, index] < entry.low) | (values[:, index] > entry.high), index] = np.nan
    # A gap longer than any window and horizon is cut short, so that a stray date cannot make the grid huge.
    longest = WINDOW_STEPS + HORIZONS_MIN[-1] * 60 // step_s + 1
    steps = (data.time_s[timed] // step_s).astype(np.int64)
    steps = np.cumsum(np.minimum(np.diff(steps, prepend=steps[0]), longest))
    return step_means(steps, values, steps[-1] + 1), step_s


def verdicts(metrics: SequenceMetrics) -> list[str]:
    lines = []
    for name, errors in metrics.models.items():
        won = [str(minutes) for minutes, beats in zip(HORIZONS_MIN, errors.beats_last_value, strict=True) if beats]
        if name != BASELINE:
            verdict = f"beats the last value only at {' and '.join(won)} min" if won else "does not beat the last value"
            lines.append(f"{TITLES[name]}: {'beats the last value' if all(errors.beats_last_value) else verdict}.")
    return lines


def report_sections(metrics: SequenceMetrics, unit: str) -> list[Section]:
    header = ["Model", *(f"{what} {m} min" for what in ("MAE", "With gaps", "RMSE") for m in HORIZONS_MIN)]
    rows = [
        [TITLES[name], *(number(value, 1) for value in (*errors.mae, *errors.mae_with_gaps, *errors.rmse))]
        for name, errors in metrics.models.items()
    ]
    caption = (
        f"In {unit or 'the unit of the target'}, on the last {metrics.windows_judged:,} steps of {metrics.step_s} s. "
        "With gaps is the MAE with a fifth of the inputs removed. To beat the last value, both must be 2% lower."
    )
    blocks: list[Block] = [Table(header, rows), caption, Notice(" ".join(verdicts(metrics)), "quiet")]
    centres = [
        [str(index), *(number(value, 1) for value in centre)] for index, centre in enumerate(metrics.class_centres)
    ]
    return [
        Section("Forecasts", blocks),
        Section("Activity classes", [Table(["Class", f"Fuel {unit}", "Speed kn"], centres)]),
    ]
