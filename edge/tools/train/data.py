"""From one file (an export, a capture or another logger's table) to columns in the channels' own units."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from msgspec import Struct

from edge.capture.reader import is_recording
from edge.config.ecus import ecu_channels
from edge.config.load import Config
from edge.errors import UserError
from edge.records.channels import ACTIVITIES
from edge.records.types import Floats
from edge.tables.read import Table, column_key, is_time_name, read_table
from edge.tools.train.request import Layout
from edge.tools.train.units import (
    BEAUFORT,
    SPEEDS,
    STEAMING,
    TIME,
    beaufort_ms,
    channel_named,
    is_amount,
    known_channel,
)
from models.file import Source

_DEFAULT_INPUTS = ("sog_kn", "stw_kn", "draft_m", "draft_fore_m", "draft_aft_m", "wave_height_m")
_ALWAYS_READ = ("heading_deg", "cog_deg")
_FOR_SPEED = ("current_speed_kn", "current_dir_deg", "activity")
# What noon reports call their hours under way.
_STEAMING_NAMES = (STEAMING, "steam", "steaming", "steaming_time", "steaming_hours", "voyage_time")


class Data(Struct):
    """Rows in the file's order."""

    time_s: Floats | None  # None for a table with no time column; NaN for an empty cell
    columns: dict[str, Floats]
    table_names: list[str]
    sources: dict[str, Source] = {}  # where each column was found


def is_default_input(name: str) -> bool:
    return known_channel(name) is not None and (
        name.endswith(("_rpm", "_pitch_pct")) or name.startswith("wind_") or name in _DEFAULT_INPUTS
    )


def read_data(path: Path, layout: Layout) -> Data:
    """The target, the named inputs and the default inputs, as far as the file has them."""
    named = {column_key(name): name for name in (*layout.inputs, layout.target)}
    other_revs = _revs_of_no_shaft(layout.config)

    def name_of(column: str) -> str | None:
        found = channel_named(column) or ""
        is_wanted = (
            is_default_input(found) or found in _ALWAYS_READ or (found in _FOR_SPEED and layout.target in SPEEDS)
        )
        return named.get(column_key(column)) or (found if is_wanted and found not in other_revs else None)

    if path.is_dir():
        path = path / "samples.csv"
    if is_recording(path):
        return _replay(path, layout, name_of)
    mapped = {
        column_key(column) for source in (layout.stored_sources | layout.sources).values() for column in source.columns
    }
    mapped.update(_STEAMING_NAMES)
    table = read_table(path, lambda name: bool(name_of(name)) or is_time_name(name) or column_key(name) in mapped)
    sources = {name: Source((column,)) for column in table.names if (name := name_of(column))}
    stored = layout.stored_sources.items()
    sources |= {name: source for name, source in stored if all(column in table for column in source.columns)}
    sources |= layout.sources
    time_name = sources.pop(TIME).columns[0] if TIME in sources else table.time_column()
    time_s = None if time_name is None else table.times_s(time_name, day_first=layout.day_first)
    return Data(time_s, _convert(table, sources), table.names, sources)


def _revs_of_no_shaft(config: Config) -> set[str]:
    """A generator's revs say nothing of propulsion, and a main engine's repeat those of its shaft."""
    revs = {
        column
        for name, engine in config.engines.items()
        if engine.ecu and (config.shafts or engine.role != "propulsion")
        for column in ecu_channels(config, name)["rpm"]
    }
    return revs - {f"{name}_rpm" for name in config.shafts}


def _convert(table: Table, sources: dict[str, Source]) -> dict[str, Floats]:
    amounts = [name for name, source in sources.items() if is_amount(name, source)]
    if amounts and STEAMING not in sources:
        if (found := table.find(*_STEAMING_NAMES)) is None:
            raise UserError(
                f"{table.path}: fuel in {sources[amounts[0]].unit} needs the hours that each report covers. "
                f"Add --map {STEAMING}=COLUMN, or give a rate such as t/day."
            )
        sources = {**sources, STEAMING: Source((found,))}
    columns = {}
    for name, source in sources.items():
        if name == "activity":
            labels = {label: float(index) for index, label in enumerate(ACTIVITIES)}
            columns[name] = np.array([labels.get(text.lower(), np.nan) for text in table.texts(source.columns[0])])
            continue
        parts = np.array([table.numbers(column) for column in source.columns])
        if STEAMING in sources and name.endswith("_kg_h"):
            # A report leaves the grades that were not burnt empty. In a log, an empty cell is a dead meter.
            parts = np.where(np.isnan(parts) & ~np.isnan(parts).all(axis=0), 0, parts)
        values = parts.sum(axis=0) if name.endswith("_kg_h") else parts.mean(axis=0)
        columns[name] = beaufort_ms(values) if source.unit == BEAUFORT else values * source.factor
    for name in amounts:
        columns[name] = columns[name] / np.where(columns[STEAMING] > 0, columns[STEAMING], np.nan)
    return columns


def _replay(path: Path, layout: Layout, name_of: Callable[[str], str | None]) -> Data:
    from edge.replay import replay_columns  # a table needs none of the pipeline

    time_s, columns, found = replay_columns(path, layout.config, name_of, is_raw=False)
    return Data(time_s, {name: values for column, values in columns.items() if (name := name_of(column))}, found)
