"""One column of a table or a recording, laid out in time for the filters."""

from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edge.capture.reader import is_recording
from edge.config.drives import fuel_guides
from edge.config.load import Config
from edge.config.strict import suggestion
from edge.errors import UserError
from edge.records.channels import Channel, channel, is_built_in
from edge.records.types import Floats
from edge.tables.read import column_key, is_time_name, read_table

# In a table, a pause longer than this many of the usual steps is a gap.
GAP_STEPS = 5
# The filters work in float32, and cube a guide.
MAX_SIZE = 1e12


@dataclass(frozen=True)
class Series:
    channel: Channel
    columns: dict[str, Floats]  # the channel and any guide, in rising time, with a NaN wherever time has a gap
    time_s: Floats | None  # of the same samples
    step_s: float | None
    places: NDArray[np.intp]  # the sample of each of the file's rows, in the file's order

    @property
    def raw(self) -> Floats:
        return self.columns[self.channel.name]


def read_series(
    path: Path, column: str, config: Config, span_s: tuple[float, float], is_angle: bool, day_first: bool | None
) -> Series:
    described = _describe(column, is_angle)
    name, guide = described.name, fuel_guides(config).get(described.name)
    if is_recorded := is_recording(path):
        time_s, columns = _read_recording(path, name, guide, config)
    else:
        time_s, columns = _read_table(path, name, guide, day_first)
    if span_s != (-inf, inf):
        if time_s is None:
            raise UserError(f"{path}: has no column of dates and times, so --from and --to cannot apply.")
        inside = (time_s >= span_s[0]) & (time_s < span_s[1])
        time_s, columns = time_s[inside], {key: values[inside] for key, values in columns.items()}
    if np.isnan(columns[name]).all():
        raise UserError(
            f"{path}: {column!r} has no values{'' if span_s == (-inf, inf) else ' between --from and --to'}."
        )
    if time_s is None:
        return Series(described, columns, None, None, np.arange(len(columns[name])))
    return _laid_out(described, columns, time_s, is_recorded)


def _describe(column: str, is_angle: bool) -> Channel:
    """A channel's unit and kind, but not its range: another logger may use the same name for something else."""
    known = channel(column) if is_built_in(column) else Channel(column, "", -inf, inf, 0, "")
    if is_angle:
        known = replace(known, unit="deg", kind="angle")
    return replace(known, low=-inf, high=inf)


def _read_recording(
    path: Path, name: str, guide: str | None, config: Config
) -> tuple[Floats | None, dict[str, Floats]]:
    from edge.replay import replay_columns  # a table needs none of the pipeline

    time_s, columns, found = replay_columns(path, config, lambda key: key in (name, guide), is_raw=True)
    if name not in found:
        hint = "" if config.meters else " Flowmeters and named shafts need --config."
        raise UserError(f"{path}: there is no channel {name!r}. {suggestion(name, found)}{hint}")
    return time_s, {key: columns.get(key, np.full(len(time_s), np.nan)) for key in (name, guide) if key}


def _read_table(
    path: Path, name: str, guide: str | None, day_first: bool | None
) -> tuple[Floats | None, dict[str, Floats]]:
    keys = {column_key(key) for key in (name, guide) if key}
    table = read_table(path, lambda column: column_key(column) in keys or is_time_name(column))
    columns = {key: table.numbers(key) for key in (name, guide) if key and (key == name or key in table)}
    for key, values in columns.items():
        if (huge := np.abs(values) > MAX_SIZE).any():
            raise table.error(
                int(huge.argmax()), key, f"is beyond the limit of {MAX_SIZE:g}. Empty the cell if it is no reading"
            )
    if (time_name := table.time_column()) is None:
        return None, columns
    time_s = table.times_s(time_name, day_first=day_first)
    is_dated = ~np.isnan(time_s)
    if (undated := ~is_dated & ~np.isnan(columns[name])).any():
        raise table.error(
            int(undated.argmax()), name, f"has no time in column {time_name!r}. Fill it in, or delete the row"
        )
    return time_s[is_dated], {key: values[is_dated] for key, values in columns.items()}


def _laid_out(described: Channel, columns: dict[str, Floats], time_s: Floats, is_recorded: bool) -> Series:
    # Rows that share a time keep their true order in a table that runs newest first.
    direction = -1 if time_s[0] > time_s[-1] else 1
    order = np.arange(len(time_s))[::direction][np.argsort(time_s[::direction], kind="stable")]
    pauses_s = np.diff(time_s[order], append=time_s[order[-1]])
    step_s: float | None
    if is_recorded:
        # The gateway has a row for every second, and holds a reading while it is fresh.
        step_s, is_gap = 1.0, pauses_s > described.max_age_s + 1
        widths = np.where(is_gap, 2, pauses_s.clip(1)).astype(np.intp)
    else:
        step_s = float(np.median(pauses_s[pauses_s > 0])) if pauses_s.any() else None
        is_gap = pauses_s > GAP_STEPS * (step_s or inf)
        widths = 1 + is_gap
    starts = widths.cumsum() - widths
    samples = {name: values[order].repeat(widths) for name, values in columns.items()}
    for values in samples.values():
        values[starts[is_gap] + 1] = np.nan
    sample_s = time_s[order].repeat(widths) + (np.arange(widths.sum()) - starts.repeat(widths)) * (step_s or 0)
    return Series(described, samples, sample_s, step_s, starts[order.argsort()])
