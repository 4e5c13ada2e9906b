"""`edge train` from end to end, and what it says on the way."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rich.progress
from rich.console import Console

from edge.errors import Failure
from edge.files import staged_folder
from edge.tools.train.prepare import Prepared, choose_inputs, merged, sift
from edge.tools.train.request import Request
from edge.tools.train.units import SPEEDS, report_unit, unit_of
from models.file import ModelFile
from models.runtime import ModelError


def run_training(request: Request) -> None:
    with staged_folder(request.out) as folder:
        try:
            if request.target in SPEEDS:
                from edge.tools.train.speed.fit import train_speed

                train_speed(request, folder)
            else:
                _train_fuel(request, folder)
        except ModelError as error:
            raise Failure(f"{error}. Nothing was written.") from None
        written = sorted(file.name for file in folder.iterdir())
    _say(f"Wrote {', '.join(written)} to {request.out}")


def _train_fuel(request: Request, folder: Path) -> None:
    data = merged(request)
    prepared = sift(data, choose_inputs(data, request), request)
    _describe(prepared)
    # These take a second to import, which a refusal should not wait for.
    from edge.tools.train.fuel import sequence
    from edge.tools.train.fuel.fit import train, write_metrics
    from edge.tools.train.fuel.report import write_report

    with _progress() as progress:
        forecasts = (
            sequence.train_forecasts(request, data, prepared.inputs, folder, progress) if request.sequence else None
        )
        del data
        content, metrics, outcome = train(request, prepared, progress)
    metrics.sequence = forecasts
    sections = sequence.report_sections(forecasts, unit_of(request.target)) if forecasts else []
    metrics.model_id = ModelFile(content).id
    (folder / "model.onnx").write_bytes(content)
    write_metrics(folder / "metrics.json", metrics)
    write_report(
        folder / "report.html", metrics, outcome.final, report_unit(request.target, request.sources)[1], sections
    )
    _say(
        f"Chose: {metrics.chosen}. MAPE on the last {metrics.final_period_rows:,} rows:\n"
        f"  expected  {metrics.expected.mape_pct:6.2f}%   best untuned model {metrics.best_untuned.mape_pct:.2f}%\n"
        f"  predicted {metrics.predicted.mape_pct:6.2f}%   repeating the last value "
        f"{metrics.repeat_last_value.mape_pct:.2f}%"
    )
    if forecasts:
        _say("\n".join(sequence.verdicts(forecasts)))
    if metrics.search_cut_short:
        _say("The search hit its time limit, so another run with this seed may differ.")


def _describe(prepared: Prepared) -> None:
    _say(f"Read {prepared.rows_read:,} rows and kept {prepared.rows_read - sum(prepared.removed.values()):,}.")
    for rule, count in prepared.removed.items():
        _say(f"{count:>10,} removed: {rule}")
    _say(f"Inputs: {', '.join(prepared.inputs)}")
    if prepared.time_s is None:
        _say("There is no time column, so the rows are taken to be oldest first. To name one: --map time=COLUMN")


@contextmanager
def _progress() -> Iterator["_Display"]:
    console = Console(stderr=True)
    columns = (rich.progress.TextColumn("{task.description}"), rich.progress.BarColumn())
    with rich.progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield _Display(bar)


class _Display:
    """A bar on a terminal, and a line for each step in a log."""

    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar, self._task, self._step = bar, bar.add_task("", total=1), ""

    def __call__(self, step: str, share: float) -> None:
        self._bar.update(self._task, description=step, completed=share)
        if self._bar.disable and step != self._step:
            _say(f"{step}...")
        self._step = step


def _say(text: str) -> None:
    print(text, file=sys.stderr)
