"""Choosing the inputs and the rows that a model may learn from, and counting what each rule removes."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge.config.strict import suggestion
from edge.errors import UserError
from edge.records.types import Floats
from edge.tables.read import column_key
from edge.tools.train.data import Data, is_default_input, read_data
from edge.tools.train.request import Request
from edge.tools.train.units import SPEEDS, STEAMING, known_channel
from models.features import feature_matrix, feature_names
from models.propeller import STOPPED_RATIO

Mask = NDArray[np.bool_]

MIN_ROWS = 60
MIN_SPAN_S = 1800
SHORT_DAY_H = 12.0
# A noon report's plausible values, as multiples of the ship's own median. Zero in a report means not filled in.
NOON_RANGES = {"_rpm": (0.4, 1.8), "_kn": (0.35, 1.8), "_kg_h": (0.1, 3.0), "draft": (0.25, 2.6)}
DEAD_SHARE = 0.01  # of a high reading
STUCK_ROWS = 12
STUCK_S = 600
_FUEL = ("_kg_h", "_reported_l_h", "_reported_total_l")


class Prepared(Struct):
    """Complete rows in rising time."""

    time_s: Floats | None
    columns: dict[str, Floats]
    inputs: list[str]
    rows_read: int
    removed: dict[str, int]  # by rule, in the order applied


def sift(data: Data, inputs: list[str], request: Request) -> Prepared:
    sieve = _Sieve(data)
    columns, target = data.columns, data.columns[request.target]
    is_noon = STEAMING in columns or _is_daily(data.time_s)
    if data.time_s is not None:
        sieve.drop("no time", np.isnan(data.time_s))
        sieve.drop("repeated time", np.diff(data.time_s, prepend=np.nan) == 0)
    if STEAMING in columns:
        sieve.drop(f"under {SHORT_DAY_H:g} h of steaming", ~(columns[STEAMING] >= SHORT_DAY_H))
    sieve.drop(f"no {request.target}", np.isnan(target))
    shafts: list[Floats] = [np.abs(columns[name]) for name in inputs if name.endswith("_rpm")]
    if shafts:
        stopped = [rpm <= STOPPED_RATIO * _high(rpm) for rpm in shafts]
        sieve.drop("shafts stopped", np.array(stopped).all(axis=0))
    if request.target not in SPEEDS:
        sieve.drop("dead meter or no burn", target <= DEAD_SHARE * _high(target[sieve.kept]))
        sieve.drop("stuck meter", _is_stuck(target, data.time_s, shafts or [columns[inputs[0]]]))
    sieve.drop("an input is missing", np.isnan(feature_matrix(feature_names(inputs), columns)).any(axis=1))
    for name in dict.fromkeys([*inputs, request.target, *([STEAMING] if STEAMING in columns else []), *request.ranges]):
        low, high = request.ranges.get(name) or _plausible(name, columns[name][sieve.kept], is_noon)
        sieve.drop(f"{name} outside {low:.4g} to {high:.4g}", (columns[name] < low) | (columns[name] > high))
    prepared = sieve.result(inputs)
    _require_enough(prepared, request.target)
    return prepared


class _Sieve:
    def __init__(self, data: Data) -> None:
        self._data = data
        self.kept = np.ones(len(next(iter(data.columns.values()))), bool)
        self._removed: dict[str, int] = {}

    def drop(self, rule: str, rows: Mask | np.bool_) -> None:
        if count := int((rows & self.kept).sum()):
            self._removed[rule] = count
        self.kept &= ~rows

    def result(self, inputs: list[str]) -> Prepared:
        time_s = None if self._data.time_s is None else self._data.time_s[self.kept]
        columns = {name: values[self.kept] for name, values in self._data.columns.items()}
        return Prepared(time_s, columns, inputs, len(self.kept), self._removed)


def merged(request: Request) -> Data:
    """In time order, whatever order the files and their rows came in."""
    parts = [read_data(path, request) for path in request.tables]
    for path, part in zip(request.tables, parts, strict=True):
        for name in (request.target, *request.inputs, *request.ranges):
            if name not in part.columns:
                fix = f"Name its column and unit with --map {name}=COLUMN:UNIT, or give a capture its --config. "
                hint = suggestion(name, part.table_names[:40])
                raise UserError(f"{path}: has no {name!r}. {fix if known_channel(name) else ''}{hint}")
        if part.time_s is None and len(parts) > 1:
            raise UserError(f"{path}: has no time column, so it cannot be merged. Name one with --map time=COLUMN.")
    unknown = [np.full(len(part.columns[request.target]), np.nan) for part in parts]
    columns = {
        name: np.concatenate([part.columns.get(name, blank) for part, blank in zip(parts, unknown, strict=True)])
        for name in sorted({name for part in parts for name in part.columns})
    }
    if parts[0].time_s is None:
        return Data(None, columns, parts[0].table_names)
    time_s = np.concatenate([part.time_s for part in parts if part.time_s is not None])
    if not (np.diff(time_s) > 0).all():
        # Of rows with one time, the first is kept: the longest steaming, and after that by value, never by position.
        order = np.lexsort([*(-values for values in columns.values()), -columns.get(STEAMING, time_s), time_s])
        time_s, columns = time_s[order], {name: values[order] for name, values in columns.items()}
    return Data(time_s, columns, parts[0].table_names)


def choose_inputs(data: Data, request: Request) -> list[str]:
    """Inputs that are named replace the defaults, unless none of them is a default: then they are extras."""
    target_source = request.sources.get(request.target)
    own = {column_key(name) for name in (request.target, *(target_source.columns if target_source else ()))}
    for name in request.inputs:
        if column_key(name) in own or name.startswith(("activity", "expected_")) or name.endswith(_FUEL):
            raise UserError(f"--input {name}: is the target or is derived from fuel, so it would give the answer away.")
    if any(map(is_default_input, request.inputs)):
        return request.inputs
    has_target = ~np.isnan(data.columns[request.target])
    present = [
        name for name, values in data.columns.items() if 2 * np.isfinite(values[has_target]).sum() >= has_target.sum()
    ]
    inputs = [name for name in present if is_default_input(name) and column_key(name) not in own]
    if {"wind_rel_speed_ms", "wind_rel_angle_deg"} <= set(inputs):  # true wind adds nothing, and needs two more sensors
        inputs = [name for name in inputs if not name.startswith("wind_true")]
    elif "wind_true_dir_deg" in inputs:  # a compass bearing means nothing without the heading
        inputs = (
            [*inputs, "heading_deg"] if "heading_deg" in present else [n for n in inputs if n != "wind_true_dir_deg"]
        )
    if not inputs and not request.inputs:
        raise UserError(
            f"found no inputs among the columns {', '.join(data.table_names[:40])}. "
            "Name them with --map, as in --map shaft_rpm=RPM --map stw_kn=Speed, or with --input."
        )
    return [*inputs, *request.inputs]


def _high(values: Floats) -> float:
    known = values[values > 0]
    return float(np.percentile(known, 95)) if len(known) else 0.0


def _is_daily(time_s: Floats | None) -> bool:
    steps = np.diff(np.unique(time_s[~np.isnan(time_s)])) if time_s is not None else np.zeros(0)
    return len(steps) > 0 and bool(np.median(steps) >= 20 * 3600)


def _is_stuck(target: Floats, time_s: Floats | None, drives: list[Floats]) -> Mask:
    """One reading repeated for a long time while the load changed."""
    starts = np.flatnonzero(np.diff(target, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(target))
    drive = np.abs(drives).sum(axis=0)
    is_stuck = (lengths >= STUCK_ROWS) & (np.fmin.reduceat(drive, starts) < 0.85 * np.fmax.reduceat(drive, starts))
    if time_s is not None:
        is_stuck &= time_s[starts + lengths - 1] - time_s[starts] >= STUCK_S
    return np.repeat(is_stuck, lengths)


def _plausible(name: str, values: Floats, is_noon: bool) -> tuple[float, float]:
    entry = known_channel(name)
    if entry is None:
        return -np.inf, np.inf
    for part, (low, high) in NOON_RANGES.items():
        if is_noon and part in name and not name.startswith("current") and (values > 0).any():
            median = float(np.median(values[values > 0]))
            return low * median, high * median
    return entry.low, entry.high


def _require_enough(prepared: Prepared, target: str) -> None:
    count = len(prepared.columns[target])
    removed = "; ".join(f"{rule}: {rows:,}" for rule, rows in prepared.removed.items())
    detail = f" Removed from {prepared.rows_read:,} rows: {removed}." if removed else ""
    if count < MIN_ROWS:
        raise UserError(f"too little data: {count} usable rows, and at least {MIN_ROWS} are needed.{detail}")
    if prepared.time_s is not None and (covered_s := count * np.median(np.diff(prepared.time_s))) < MIN_SPAN_S:
        minutes = f"{covered_s / 60:.0f} minutes under way, and at least {MIN_SPAN_S // 60} are needed"
        raise UserError(f"too little data: {minutes}.{detail}")
    if np.ptp(prepared.columns[target]) == 0:
        raise UserError(
            f"{target} is {prepared.columns[target][0]:g} in every usable row, so there is nothing to learn."
        )
