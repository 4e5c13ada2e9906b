"""The rows that a speed model learns from: running free, and averaged over up to ten steady minutes."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge.advice.observe import STEADY_SPEED, STEADY_TRACK_DEG
from edge.advice.runs import SLOWEST_KN
from edge.config.drives import rated_shafts
from edge.config.hull import hull_of
from edge.errors import UserError
from edge.records.channels import ACTIVITIES
from edge.records.types import Floats
from edge.records.vectors import bearing_deg, vector
from edge.tools.train.data import Data, is_default_input
from edge.tools.train.prepare import merged, sift
from edge.tools.train.request import Request
from models.hull.speed_model import CURRENT, Physics, ahead_of, wind_inputs
from models.propeller import PropellerLaw, Shaft
from models.training.speed import Sailed

BLOCK_S = 600
MIN_ROWS = 30
# With fewer blocks than this, as after a day or two of short transits, the steady minutes serve singly.
ENOUGH_BLOCKS = 100
# With less than this share of her usual speed for the rpm, she is pushing or towing.
FREE_RUNNING = 0.5
_GIVES_IT_AWAY = ("stw_kn", "sog_kn", "wind_rel_speed_ms", "expected_", "advised_", "activity")


class Ship(Struct):
    request: Request  # with her own tables and config
    sailed: Sailed
    time_s: Floats | None
    extras: list[str]  # inputs that only the trees use
    is_rated: bool
    rows_read: int
    removed: dict[str, int]


def read_ship(request: Request) -> Ship:
    data = merged(request)
    # A double-ender's log reads negative half the time.
    data.columns[request.target] = np.abs(data.columns[request.target])
    inputs, extras = _choose_inputs(data, request)
    prepared = sift(data, inputs, request)
    columns = {name: prepared.columns[name] for name in (*inputs, request.target)}
    physics, is_rated = physics_of(request, inputs, columns)
    speed_kn, rpm = columns[request.target], physics.effective_rpm(columns)
    per_rpm = speed_kn / np.maximum(rpm, 1e-9)
    is_free = (speed_kn >= SLOWEST_KN) & (rpm > 0)
    if "activity" in prepared.columns:
        is_free &= ~np.isin(prepared.columns["activity"], [i for i, a in enumerate(ACTIVITIES) if a != "transit"])
    is_free &= per_rpm >= FREE_RUNNING * np.percentile(per_rpm[is_free], 75) if is_free.any() else False
    removed = prepared.removed | {"not running free": int((~is_free).sum())}
    columns = {name: cells[is_free] for name, cells in columns.items()}
    time_s = None if prepared.time_s is None else prepared.time_s[is_free]
    if time_s is not None and len(time_s) > 1 and np.median(np.diff(time_s)) < BLOCK_S:
        time_s, columns, removed["not steady"] = _steady_blocks(time_s, columns, request.target)
    if (count := len(columns[request.target])) < MIN_ROWS:
        raise UserError(
            f"{request.tables[0]}: too little data: {count} steady minutes or rows of running free, and at least "
            f"{MIN_ROWS} are needed."
        )
    sailed = Sailed(physics, columns, columns[request.target])
    return Ship(request, sailed, time_s, extras, is_rated, prepared.rows_read, removed)


def physics_of(request: Request, inputs: list[str], columns: dict[str, Floats]) -> tuple[Physics, bool]:
    """Before any fitting, and whether the config rates every shaft."""
    config, speeds = request.config, [name for name in inputs if name.endswith("_rpm")]
    rated = {shaft.speed_column: shaft for shaft in rated_shafts(config).values()}
    is_rated = set(speeds) == rated.keys() and all(shaft.pitch_column in (None, *inputs) for shaft in rated.values())
    shafts = list(rated.values())
    if not is_rated:  # any rating will do: the fitted number makes up for it
        law = PropellerLaw(1000.0, max(float(np.abs(columns[name]).max()) for name in speeds))
        pitches = [name.removesuffix("_rpm") + "_pitch_pct" for name in speeds]
        shafts = [
            Shaft(law, rpm, pitch if pitch in inputs else None) for rpm, pitch in zip(speeds, pitches, strict=True)
        ]
    hull = hull_of(config.hull, config.vessel)
    return Physics(inputs, shafts, hull, wave_height_m=config.vessel.wave_height_m or 0.0), is_rated


def _choose_inputs(data: Data, request: Request) -> tuple[list[str], list[str]]:
    """All the inputs, and those of them that the physics has no use for."""
    for name in request.inputs:
        if name.startswith(_GIVES_IT_AWAY):
            raise UserError(f"--input {name}: has the speed in it, so it would give the answer away.")
    moving = data.columns[request.target] >= SLOWEST_KN
    present = [name for name, cells in data.columns.items() if 2 * np.isfinite(cells[moving]).sum() > moving.sum()]
    if any(map(is_default_input, request.inputs)):  # named inputs replace the defaults, as for fuel
        present = [name for name in present if name in (*request.inputs, "cog_deg", "heading_deg")]
    inputs = [name for name in present if name.endswith(("_rpm", "_pitch_pct")) or name.startswith(("draft_", "wave_"))]
    if not any(name.endswith("_rpm") for name in inputs):
        raise UserError(
            f"{request.tables[0]}: a speed model needs a shaft speed under way, and there is none among "
            f"{', '.join(data.table_names[:40])}. Name its column with --map shaft_rpm=COLUMN."
        )
    inputs += wind_inputs(present)
    # The sensors' current is ground track less water track: as an input for water speed it would hide a drifting log.
    if request.target == "sog_kn" and set(CURRENT) <= set(present) and (ahead := ahead_of(present)):
        inputs += [*CURRENT, ahead]
    extras = [name for name in request.inputs if name not in inputs and name not in ("cog_deg", "heading_deg")]
    return list(dict.fromkeys([*inputs, *extras])), extras


def _steady_blocks(time_s: Floats, columns: dict[str, Floats], target: str) -> tuple[Floats, dict[str, Floats], int]:
    """Each block's time and means, and the number of rows that were in none."""
    step_s = max(60.0, float(np.median(np.diff(time_s))))
    starts = np.flatnonzero(np.diff(time_s // step_s, prepend=-1))
    counts, time_s, minutes = np.diff(starts, append=len(time_s)), time_s[starts], _means(columns, starts)
    carries_on = np.diff(time_s // step_s) == 1
    for name, cells in minutes.items():
        if name == target or name.endswith(("_rpm", "_pitch_pct")):
            carries_on &= np.abs(np.diff(cells)) <= STEADY_SPEED * np.abs(cells[1:])
        elif name == ahead_of(minutes):
            carries_on &= np.abs((np.diff(cells) + 180) % 360 - 180) <= STEADY_TRACK_DEG
    steady = np.flatnonzero(carries_on[:-1] & carries_on[1:]) + 1
    order = np.arange(len(steady))
    into_stretch = order - np.maximum.accumulate(np.where(np.diff(steady, prepend=-1) > 1, order, 0))
    blocks = np.flatnonzero(into_stretch % max(1, round(BLOCK_S / step_s)) == 0)
    blocks = blocks if len(blocks) >= ENOUGH_BLOCKS else order
    means = _means({name: cells[steady] for name, cells in minutes.items()}, blocks)
    return time_s[steady][blocks], means, int(counts.sum() - counts[steady].sum())


def _means(columns: dict[str, Floats], starts: NDArray[np.intp]) -> dict[str, Floats]:
    """Of each group of rows, with angles as vectors."""
    counts = np.diff(starts, append=len(next(iter(columns.values()))))
    return {
        name: bearing_deg(np.add.reduceat(vector(1.0, cells), starts))
        if name.endswith("_deg")
        else np.add.reduceat(cells, starts) / counts
        for name, cells in columns.items()
    }
