"""report.html for a fuel model."""

from pathlib import Path
from typing import Any

import numpy as np

from edge.records.types import Floats
from edge.tools.train.fuel.fit import Metrics
from edge.web.page import Badge, Block, Fact, Notice, Section, Table, chart_text, number, write_page
from models.training.families import BLEND, TITLES
from models.training.fuel import FinalPeriod
from models.training.learners import thinned
from models.training.metrics import Scores

PLOT_POINTS = 2_000
SCORE_HEADER = ("R²", "MAE", "MSE", "MAPE %", "Total fuel error %")


def write_report(path: Path, metrics: Metrics, final: FinalPeriod, scale: float, extra: list[Section]) -> None:
    period = f" from {metrics.final_period_start[:10]}" if metrics.final_period_start else ""
    subtitle = (
        f"{metrics.target}{f' in {metrics.unit}' if metrics.unit else ''}. Every score is on the last "
        f"{metrics.final_period_rows:,} rows{period}, which took no part in fitting, tuning or choosing."
    )
    sections = [
        Section("", _headline(metrics)),
        Section("The final period", [_time_chart(final, scale, metrics.unit), _against_baselines(metrics)]),
        Section("Error by family", [_family_chart(metrics)], half=True),
        Section("Expected against measured", [_scatter(final, scale, metrics.unit)], half=True),
        Section("Families, untuned and tuned", [_family_table(metrics, ""), _CHOICE]),
        *([Section("Without wind", [_family_table(metrics, "_without_wind")])] if _has_wind(metrics) else []),
        *([Section("Random splits", [_random_splits(metrics), _FLATTERY])] if metrics.random_splits else []),
        *extra,
        Section("Rows", [_rows_table(metrics), f"Inputs: {', '.join(metrics.inputs)}."], half=True),
        Section("Search", [_search_table(metrics), f"Seed {metrics.seed}."], half=True),
    ]
    write_page(path, f"Fuel model {metrics.model_id}", sections, subtitle)


_CHOICE = (
    "Untuned is scikit-learn's defaults on standardised data. The blend is chosen unless a family is a tenth better in "
    "every earlier fold. The exported model is the chosen family fitted again on all rows."
)
_FLATTERY = (
    "Mean ± standard deviation over 20 random 80/20 splits, each tuned on 10 folds. A random split trains on a row's "
    "neighbours, so these figures flatter the models. Nothing was chosen by them."
)


def _has_wind(metrics: Metrics) -> bool:
    return metrics.families[BLEND].tuned_without_wind is not None


def _headline(metrics: Metrics) -> list[Block]:
    expected, predicted = metrics.expected.mape_pct, metrics.predicted.mape_pct
    untuned, repeated = metrics.best_untuned.mape_pct, metrics.repeat_last_value.mape_pct
    blocks: list[Block] = [
        Fact("Chosen model", TITLES[metrics.chosen], note=f"from {metrics.rows_used:,} rows"),
        Fact("Expected, MAPE", number(expected, 2), "%", f"best untuned model: {untuned:.2f}%"),
        Fact("Predicted, MAPE", number(predicted, 2), "%", f"repeating the last value: {repeated:.2f}%"),
        Fact("Predicted, total fuel", f"{metrics.predicted.total_error_pct:+.2f}", "%"),
        Fact("90% interval covers", number(metrics.interval_coverage_pct, 1), "%"),
    ]
    if expected > untuned:
        blocks.append(Notice(f"On the final period, untuned {TITLES[metrics.best_untuned_family].lower()} did better."))
    if predicted > repeated:
        blocks.append(Notice("While the meter works, repeating its last value does better than the prediction."))
    if metrics.search_cut_short:
        blocks.append(Notice("The search hit its time limit, so another run with this seed may differ."))
    return blocks


def score_cells(scores: Scores) -> list[str]:
    sizes = [number(size, 1 if size >= 10 else 3) for size in (scores.mae, scores.mse)]
    return [number(scores.r2, 3), *sizes, number(scores.mape_pct, 2), f"{scores.total_error_pct:+.2f}"]


def _against_baselines(metrics: Metrics) -> Table:
    rows = {
        "Predicted: corrected by earlier rows": metrics.predicted,
        "Repeat the last value": metrics.repeat_last_value,
        "Expected: the frozen model": metrics.expected,
        f"Best untuned: {TITLES[metrics.best_untuned_family].lower()}": metrics.best_untuned,
        "Cubic law": metrics.cubic_law,
    }
    return Table(["", *SCORE_HEADER], [[name, *score_cells(scores)] for name, scores in rows.items() if scores])


def _family_table(metrics: Metrics, suffix: str) -> Table:
    rows = []
    for name, result in metrics.families.items():
        for form in ("untuned", "tuned"):
            if (scores := getattr(result, form + suffix)) and (form == "untuned" or result.parameters):
                is_chosen = not suffix and name == metrics.chosen and (form == "tuned" or not result.parameters)
                rows.append([TITLES[name], Badge("chosen", "good") if is_chosen else form, *score_cells(scores)])
    if metrics.cubic_law:
        rows.append(["Cubic law", "fitted", *score_cells(metrics.cubic_law)])
    return Table(["Family", "", *SCORE_HEADER], rows)


def _random_splits(metrics: Metrics) -> Table:
    rows = [
        [TITLES[name], form, *(f"{spread.mean:.4g} ± {spread.sd:.2g}" for spread in spreads.values())]
        for name, forms in (metrics.random_splits or {}).items()
        for form, spreads in forms.items()
    ]
    return Table(["Family", "", *SCORE_HEADER[:3]], rows)


def _rows_table(metrics: Metrics) -> Table:
    removed = [[f"Removed: {rule}", f"{count:,}"] for rule, count in metrics.rows_removed.items()]
    return Table(["", "Rows"], [["Read", f"{metrics.rows_read:,}"], *removed], ["Used", f"{metrics.rows_used:,}"])


def _search_table(metrics: Metrics) -> Table:
    rows = [
        [TITLES[name], str(result.trials), *(number(error, 2) for error in result.fold_mape_pct)]
        for name, result in metrics.families.items()
    ]
    return Table(["Family", "Trials", "Fold 1 MAPE %", "Fold 2", "Fold 3"], rows)


def _time_chart(final: FinalPeriod, scale: float, unit: str) -> dict[str, Any]:
    rows = thinned(len(final.rows), PLOT_POINTS)

    def line(name: str, values: Floats, colour: str, width: float = 1.3, **extra: Any) -> dict[str, Any]:
        style = {"color": f"var(--{colour})", "width": width}
        return {"name": name, "y": _rounded(values[rows] * scale), "mode": "lines", "line": style, **extra}

    data = [
        line("low", final.low, "quiet", 0, showlegend=False),
        line("90% interval", final.high, "quiet", 0, fill="tonexty", fillcolor="rgba(128,128,128,0.25)"),
        line("expected", final.expected, "second"),
        line("predicted", final.predicted, "accent"),
        line("measured", final.rows.target, "third"),
    ]
    # By row rather than by time: hours in port would fill the plot with nothing.
    positions = list(range(1, len(final.rows) + 1))[rows]
    layout = {"xaxis": _axis("row under way, in time order"), "yaxis": _axis(unit)}
    return {"data": [trace | {"x": positions} for trace in data], "layout": layout}


def _scatter(final: FinalPeriod, scale: float, unit: str) -> dict[str, Any]:
    rows = thinned(len(final.rows), PLOT_POINTS)
    measured, expected = _rounded(final.rows.target[rows] * scale), _rounded(final.expected[rows] * scale)
    ends = [min(measured), max(measured)]
    data = [
        {"x": measured, "y": expected, "mode": "markers", "marker": {"size": 4, "opacity": 0.5}},
        {"x": ends, "y": ends, "mode": "lines", "line": {"color": "var(--quiet)", "width": 1}},
    ]
    layout = {"xaxis": _axis(f"measured {unit}"), "yaxis": _axis(f"expected {unit}"), "showlegend": False}
    return {"data": data, "layout": layout}


def _family_chart(metrics: Metrics) -> dict[str, Any]:
    data = []
    for form in ("untuned", "tuned"):
        scores = [getattr(result, form) for result in metrics.families.values()]
        errors = [each and round(each.mape_pct, 2) for each in scores]
        data.append({"type": "bar", "name": form, "x": list(metrics.families), "y": errors})
    # An untuned Lasso predicts a constant, and its bar would flatten the others.
    top = 1.3 * max(result.tuned.mape_pct for result in metrics.families.values() if result.tuned)
    return {"data": data, "layout": {"yaxis": _axis("MAPE %") | {"range": [0, top]}}}


def _axis(title: str) -> dict[str, Any]:
    return {"title": {"text": chart_text(title)}}


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.5g}") for value in np.asarray(values).tolist()]
