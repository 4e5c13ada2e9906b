"""`edge predict`: a model over a table, a row out for each row in."""

import csv
import sys
from math import isnan
from pathlib import Path

import numpy as np

from edge.config.drives import vessel_constants
from edge.config.load import Config
from edge.errors import UserError
from edge.files import staged_file
from edge.records.types import Floats
from edge.tools.train.data import Data, read_data
from edge.tools.train.prepare import SHORT_DAY_H
from edge.tools.train.request import Layout
from edge.tools.train.units import STEAMING, is_amount
from models.correction import correct_rows, row_ticks
from models.file import Card, ModelFile, Source
from models.fuel import FuelModel
from models.runtime import ModelError

HEADER = ("expected", "predicted", "low", "high")
BLOCK_ROWS = 20_000


def predict_table(
    model_path: Path, table: Path, out: Path, config: Config, sources: dict[str, Source], day_first: bool | None
) -> None:
    if out.resolve() in (table.resolve(), model_path.resolve()):
        raise UserError(f"--out {out} would overwrite an input. Give another name.")
    try:
        file = ModelFile.load(model_path)
        card = file.card
        if card.kind not in ("fuel", "speed"):
            raise ModelError(f"is a {card.kind} model, which runs only aboard and in `edge replay`")
        layout = Layout(
            config=config,
            target=card.target,
            inputs=list(card.inputs),
            sources=sources,
            stored_sources=card.sources,
            day_first=day_first,
        )
        data = read_data(table, layout)
        _complete(data, card, config, table)
        results, flags = _fuel(FuelModel(file), data) if card.kind == "fuel" else _speed(file, data)
    except ModelError as error:
        raise UserError(f"{model_path}: {error}.") from None
    # In the unit of this table's fuel, or else of the table that the model was trained on.
    source = (card.sources | data.sources).get(card.target, Source(()))
    results /= source.factor
    if is_amount(card.target, source):
        results *= data.columns.get(STEAMING, 24.0)
    _write(out, data.time_s, results, flags)
    counts = ", ".join(f"{int((flags == flag).sum()):,} {flag}" for flag in ("ok", "fallback", "unknown"))
    print(
        f"Wrote {len(flags):,} rows in {source.unit or card.unit or 'the unit trained on'} to {out}: {counts}.",
        file=sys.stderr,
    )


def _complete(data: Data, card: Card, config: Config, table: Path) -> None:
    """An input that the table lacks is unknown, as one of empty cells would be, unless the config states it."""
    present = [name for name in card.inputs if name in data.columns]
    if not present:
        raise UserError(f"{table}: has none of the model's inputs ({', '.join(card.inputs)}). Name them with --map.")
    count, constants = len(data.columns[present[0]]), vessel_constants(config)
    for name in card.inputs:
        if name not in data.columns:
            if name not in constants:
                print(f"{table} has no {name}, which the model needs. To name it: --map {name}=COLUMN", file=sys.stderr)
            data.columns[name] = np.full(count, constants.get(name, np.nan))


def _flags(expected: Floats, is_fallback: np.ndarray) -> np.ndarray:
    return np.array(["ok", "fallback", "unknown"], object)[np.where(np.isnan(expected), 2, is_fallback)]


def _fuel(model: FuelModel, data: Data) -> tuple[Floats, np.ndarray]:
    learnt, physical = model.estimates(data.columns)
    count, details = len(learnt), model.details
    measured = data.columns.get(model.file.card.target, np.full(count, np.nan))
    if STEAMING in data.columns:
        measured = np.where(data.columns[STEAMING] >= SHORT_DAY_H, measured, np.nan)
    # "Earlier" means in time: a table may be newest first.
    order = np.arange(count) if data.time_s is None else np.argsort(data.time_s, kind="stable")
    ticks = row_ticks(None if data.time_s is None else data.time_s[order], count, details.row_s)

    def corrected(expected: Floats) -> Floats:
        results = np.empty((len(HEADER), count))
        results[0] = expected
        results[1:, order] = correct_rows(details.tuning, ticks, expected[order], measured[order], details.full_burn)
        return results

    results, is_fallback = corrected(learnt), np.isnan(learnt) & ~np.isnan(physical)
    if is_fallback.any():  # physics errs in its own way, so it has a correction of its own
        results[:, is_fallback] = corrected(physical)[:, is_fallback]
    return results, _flags(results[0], is_fallback)


def _speed(file: ModelFile, data: Data) -> tuple[Floats, np.ndarray]:
    """A speed model is a yardstick, so nothing corrects it."""
    from models.hull.speed_model import SpeedModel

    expected = SpeedModel(file).expected(data.columns)
    unknown = np.full(len(expected), np.nan)
    return np.array([expected, expected, unknown, unknown]), _flags(expected, np.zeros(len(expected), bool))


def _write(out: Path, time_s: Floats | None, results: Floats, flags: np.ndarray) -> None:
    with staged_file(out) as path, path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*([] if time_s is None else ["time"]), *HEADER, "quality"])
        for start in range(0, len(flags), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            columns = [["" if isnan(v) else f"{v:.6g}" for v in values.tolist()] for values in results[:, rows]]
            if time_s is not None:
                texts = np.datetime_as_string(np.nan_to_num(time_s[rows]).astype("datetime64[s]"), timezone="UTC")
                columns.insert(0, np.where(np.isnan(time_s[rows]), "", texts).tolist())
            writer.writerows(zip(*columns, flags[rows], strict=True))
