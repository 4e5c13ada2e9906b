"""A speed model's metrics.json and report.html, and the summary that is printed."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from edge.records.types import Floats
from edge.tools.advise.report import hull_verdict
from edge.tools.train.request import Request
from edge.tools.train.speed.rows import Ship
from edge.web.page import Block, Notice, Section, Table, as_text, chart, write_page
from models.hull.speed_model import Physics
from models.training.metrics import score

FORMAT = 1
HYBRID, PHYSICS, PROPORTION = "hybrid", "physics alone", "in proportion to rpm"
PLAUSIBLE_EFFICIENCY = (0.25, 0.85)
_CHART_POINTS = 2000


class HeldOut(NamedTuple):
    """Rows that took no part in the fit."""

    vessel: str
    measured_kn: Floats
    predicted_kn: dict[str, Floats]  # by model


def write_report(
    folder: Path, request: Request, ships: Sequence[Ship], fitted: Sequence[Physics], held_out: Sequence[HeldOut]
) -> dict[str, Any]:
    """Returns the scores, for the model's card."""
    measured_kn = np.concatenate([part.measured_kn for part in held_out])
    pooled = {name: np.concatenate([part.predicted_kn[name] for part in held_out]) for name in held_out[0].predicted_kn}
    scored_on = "ships left out" if request.fleet else "the last fifth by time"
    everyone = HeldOut("all", measured_kn, pooled)
    summary = {"target": request.target, "scored_on": scored_on, "scored_rows": len(measured_kn)}
    summary["scores"] = _scores(everyone)
    by_vessel = {part.vessel: _scores(part) for part in held_out}
    vessels = {
        ship.request.config.vessel.id: {
            "inputs": physics.inputs,
            "rows_read": ship.rows_read,
            "removed": ship.removed,
            "rows_used": len(ship.sailed.speed_kn),
            "scores": by_vessel[ship.request.config.vessel.id],
        }
        for ship, physics in zip(ships, fitted, strict=True)
    }
    text = msgspec.json.encode({"format": FORMAT, "kind": "speed", **summary, "vessels": vessels})
    (folder / "metrics.json").write_bytes(msgspec.json.format(text) + b"\n")

    rows = [
        [part.vessel, name, f"{each['mae']:.3f}", f"{each['mse'] ** 0.5:.3f}", f"{each['r2']:.3f}"]
        for part in ([everyone, *held_out] if request.fleet else held_out)
        for name, each in _scores(part).items()
    ]
    note = f"Scored on {scored_on}: {len(measured_kn):,} rows. The model that is written was then fitted to all rows."
    sections = [
        Section("Accuracy", [Table(["Vessel", "Model", "MAE, kn", "RMSE, kn", "R2"], rows), note], half=True),
        Section("Against the measured speed", [_scatter(everyone)], half=True),
        *(_ship_section(ship, physics) for ship, physics in zip(ships, fitted, strict=True)),
    ]
    write_page(folder / "report.html", f"Speed model: {request.target}", sections)
    print("\n".join(as_text([sections[0], *sections[2:]])).lstrip("\n"), file=sys.stderr)
    return summary


def _scores(part: HeldOut) -> dict[str, dict[str, float]]:
    return {name: msgspec.structs.asdict(score(part.measured_kn, kn)) for name, kn in part.predicted_kn.items()}


def _scatter(part: HeldOut) -> dict[str, Any]:
    some = slice(None, None, len(part.measured_kn) // _CHART_POINTS + 1)
    ends = [part.measured_kn.min(), part.measured_kn.max()]
    traces: list[dict[str, Any]] = [
        {
            "x": part.measured_kn[some].round(2),
            "y": kn[some].round(2),
            "mode": "markers",
            "name": name,
            "opacity": 0.5,
        }
        for name, kn in list(part.predicted_kn.items())[1::-1]  # the hybrid on top of its baseline
    ]
    exact = {"x": ends, "y": ends, "mode": "lines", "name": "exact", "line": {"color": "var(--quiet)"}}
    return chart([*traces, exact], "Measured, kn", "Modelled, kn", from_zero=False)


def _ship_section(ship: Ship, physics: Physics) -> Section:
    blocks: list[Block] = [f"Inputs: {', '.join(physics.inputs)}."]
    if stated := ship.sailed.physics.hull:
        blocks.append(hull_verdict(stated, float(np.percentile(ship.sailed.speed_kn, 95))))
    if physics.hull is None:
        why = "It is nearer her own than Holtrop's" if stated else "The config has no [hull]"
        blocks.append(f"The physical speed is {physics.kn_per_rpm:.4g} kn for each rpm. {why}.")
    elif ship.is_rated:
        efficiency, (low, high) = physics.hull.propulsive_efficiency, PLAUSIBLE_EFFICIENCY
        blocks.append(f"The propulsive efficiency is {efficiency:.2f}.")
        if not low <= efficiency <= high:
            blocks.append(Notice("No real drive has that efficiency. Check the shafts' ratings and the particulars."))
    removed = [[rule, f"{count:,}"] for rule, count in ship.removed.items() if count]
    blocks += [Table(["Left out", "Rows"], removed)] if removed else []
    blocks.append(f"Of {ship.rows_read:,} rows read, {len(ship.sailed.speed_kn):,} rows or steady blocks were used.")
    return Section(ship.request.config.vessel.id, blocks)
