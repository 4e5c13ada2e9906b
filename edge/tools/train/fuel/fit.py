"""`edge train` for a fuel target: from the prepared rows to model.onnx, metrics.json and report.html."""

from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from edge import __version__
from edge.config.drives import hull_drive, rated_shafts
from edge.records.times import iso_time
from edge.tools.train.prepare import Prepared
from edge.tools.train.request import Request
from edge.tools.train.units import report_unit, unit_of
from models.file import Card
from models.training.export import export, features_seen
from models.training.fit_physics import choose_physics
from models.training.fuel import TEST_ROWS, TEST_SHARE, Examples, FamilyResult, Outcome, train_fuel
from models.training.graph import Graph
from models.training.metrics import Scores, score
from models.training.paper_protocol import Spread, run_protocol
from models.training.search import Progress

METRICS_FORMAT = 1
PLAIN_FAMILIES = ("linear", "lasso", "svr", "forest", "network", "boosting")


class Metrics(Struct, kw_only=True):
    """metrics.json. Scores are on the final period, in `unit`."""

    format: int = METRICS_FORMAT
    model_id: str = ""
    target: str
    unit: str
    inputs: list[str]
    seed: int
    rows_read: int
    rows_removed: dict[str, int]
    rows_used: int
    final_period_rows: int
    final_period_start: str | None
    search_cut_short: bool
    chosen: str
    expected: Scores
    best_untuned_family: str
    best_untuned: Scores
    cubic_law: Scores | None
    predicted: Scores
    repeat_last_value: Scores
    interval_coverage_pct: float
    families: dict[str, FamilyResult]
    random_splits: dict[str, dict[str, dict[str, Spread]]] | None = None
    sequence: Struct | None = None


def train(request: Request, prepared: Prepared, progress: Progress) -> tuple[bytes, Metrics, Outcome]:
    examples = Examples(prepared.time_s, prepared.columns, prepared.columns[request.target], prepared.inputs)
    speed = next((name for name in ("stw_kn", "sog_kn") if name in prepared.inputs), None)
    hull = hull_drive(request.config, speed) if speed else None
    # The final period must not decide which input drives the burn, but the law has to span every row's speed.
    physics = choose_physics(
        examples.inputs,
        examples.columns,
        examples.split(TEST_SHARE)[0].target,
        list(rated_shafts(request.config).values()),
        hull,
    )
    outcome = train_fuel(
        examples, physics, seed=request.seed, budget_s=request.budget_s, family=request.family, progress=progress
    )
    metrics = _metrics(request, prepared, examples, outcome)
    if request.paper_protocol:
        features, target = outcome.design.data(examples)
        scale = report_unit(request.target, request.sources)[1]
        trials = max(1, round(request.budget_s / 5))
        metrics.random_splits = run_protocol(outcome.design.setting, features, target * scale, trials, progress)
    progress("Exporting and checking the model", 0)
    return _export(request, examples, outcome, metrics), metrics, outcome


def write_metrics(path: Path, metrics: Struct) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(metrics)) + b"\n")


def _metrics(request: Request, prepared: Prepared, examples: Examples, outcome: Outcome) -> Metrics:
    unit, scale = report_unit(request.target, request.sources)
    families = {name: _rescaled_family(result, scale) for name, result in outcome.families.items()}
    untuned = {name: scores for name in PLAIN_FAMILIES if (scores := families[name].untuned)}
    best = min(untuned, key=lambda name: untuned[name].mape_pct)
    expected = families[outcome.chosen].tuned
    assert expected is not None
    final, later = outcome.final, examples.split(TEST_SHARE)[1]
    truth = final.rows.target
    last_values = examples.target[-len(truth) - 1 : -1]
    return Metrics(
        target=request.target,
        unit=unit,
        inputs=prepared.inputs,
        seed=request.seed,
        rows_read=prepared.rows_read,
        rows_removed=prepared.removed,
        rows_used=len(examples),
        final_period_rows=len(later),
        final_period_start=None if later.time_s is None else iso_time(int(later.time_s[0])),
        search_cut_short=outcome.was_cut_short,
        chosen=outcome.chosen,
        expected=expected,
        best_untuned_family=best,
        best_untuned=untuned[best],
        cubic_law=outcome.cubic_law and _rescaled(outcome.cubic_law, scale),
        predicted=score(truth * scale, final.predicted * scale),
        repeat_last_value=score(truth * scale, last_values * scale),
        interval_coverage_pct=100 * float(np.mean((final.low <= truth) & (truth <= final.high))),
        families=families,
    )


def _rescaled(scores: Scores, scale: float) -> Scores:
    return msgspec.structs.replace(scores, mae=scores.mae * scale, mse=scores.mse * scale**2)


def _rescaled_family(result: FamilyResult, scale: float) -> FamilyResult:
    fields = msgspec.structs.asdict(result)
    changed = {name: _rescaled(value, scale) for name, value in fields.items() if isinstance(value, Scores)}
    return msgspec.structs.replace(result, **changed)


def _export(request: Request, examples: Examples, outcome: Outcome, metrics: Metrics) -> bytes:
    design = outcome.design
    features = design.features(examples.at_most(TEST_ROWS))
    headline = ("unit", "rows_used", "expected", "predicted", "best_untuned", "interval_coverage_pct")
    card = Card(
        version=__version__,
        kind="fuel",
        family=outcome.chosen,
        target=request.target,
        unit=unit_of(request.target),
        inputs={name: unit_of(name) for name in examples.inputs},
        features=features_seen(design.names, features),
        sources=request.sources,
        metrics={name: getattr(metrics, name) for name in headline},
        details=msgspec.structs.asdict(outcome.details),
    )
    graph = Graph({"x": [None, len(design.names)]})
    return export(graph, outcome.model.add_to(graph, "x"), card, features, outcome.model.predict(features))
