"""Reading the models and the tide table that a config names."""

from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from edge.advice.tide import MAX_GAP_S, TideTable
from edge.config.drives import rated_shafts, vessel_constants
from edge.config.load import Config
from edge.errors import UserError
from edge.pipeline.inputs import Inputs
from edge.records.channels import channel
from edge.records.vectors import vector
from models.file import ModelFile
from models.forecast import ForecastModel
from models.fuel import FuelModel
from models.hull.speed_model import SpeedModel
from models.propeller import propeller_session
from models.runtime import ModelError

T = TypeVar("T")

FUEL_TARGET = "propulsion_fuel_kg_h"
_SPEED, _DIRECTION = "current_speed_kn", "current_dir_deg"


def load_inputs(config: Config) -> Inputs:
    """Raises UserError, naming the setting and the file, for one that cannot be used on this vessel."""
    tide_path = config.advice.tide_table
    inputs = Inputs(
        _load_model(config, "[model]", config.model.path, "fuel", FuelModel),
        _load_model(config, "[model]", config.model.forecast_path, "forecast", ForecastModel),
        _load_model(config, "advice.speed_model", config.advice.speed_model, "speed", SpeedModel),
        read_tide_table(tide_path, ZoneInfo(config.vessel.timezone)) if tide_path else None,
    )
    if rated_shafts(config) or config.hull:
        propeller_session()  # the day-one model is a file too
    return inputs


def _load_model(config: Config, key: str, path: Path | None, kind: str, build: Callable[[ModelFile], T]) -> T | None:
    if path is None:
        return None
    try:
        file = ModelFile.load(path, kind)
        if kind != "speed" and file.card.target != FUEL_TARGET:
            raise ModelError(f"predicts {file.card.target!r}. Aboard, the target must be {FUEL_TARGET}")
        _check_inputs_aboard(config, file)
        return build(file)
    except ModelError as error:
        raise UserError(f"{key}: {path}: {error}.") from None


def _check_inputs_aboard(config: Config, file: ModelFile) -> None:
    """Raise ModelError for an input that this vessel can never supply."""
    for name in file.card.inputs.keys() - vessel_constants(config).keys():
        if name in ("draft_m", "wave_height_m"):
            raise ModelError(f"needs {name}, which no sensor gives. Add it under [vessel]")
        try:
            channel(name)
        except KeyError:
            raise ModelError(f"needs {name!r}, which is no channel. Train it with --map, or without that") from None
        shaft = name.removesuffix("_rpm").removesuffix("_pitch_pct")
        if shaft != name and config.shafts and shaft not in config.shafts:
            raise ModelError(f"needs {name}, but the config's shafts are {', '.join(config.shafts)}")


def read_tide_table(path: Path, zone: tzinfo) -> TideTable:
    """Times with no offset are in `zone`. Raises UserError, naming the line, for a table that cannot be used."""
    from edge.tables.read import read_table  # most vessels have no table

    if not path.is_file():
        raise UserError(f"advice.tide_table: there is no file {path}.")
    table = read_table(path)
    if (time_name := table.time_column()) is None:
        raise UserError(f"{path}: has no column of dates. A tide table needs time, {_SPEED} and {_DIRECTION}.")
    time_s, speed_kn, to_deg = table.times_s(time_name, zone), table.numbers(_SPEED), table.numbers(_DIRECTION)
    to_deg = np.where(np.isnan(to_deg) & (speed_kn == 0), 0, to_deg)  # slack water has no direction
    for row in np.flatnonzero(np.isnan(time_s)).tolist():
        raise table.error(row, time_name, "is no time")
    for name, values in ((_SPEED, speed_kn), (_DIRECTION, to_deg)):
        for row in np.flatnonzero(~((values >= 0) & (values <= channel(name).high))).tolist():
            raise table.error(row, name, f"should be a number from 0 to {channel(name).high:g}")
    stream_kn = vector(speed_kn, to_deg)
    distinct_s, first, same = np.unique(time_s, return_index=True, return_inverse=True)
    for row in np.flatnonzero(np.abs(stream_kn - stream_kn[first][same]) > 1e-6).tolist():
        raise table.error(row, time_name, "appears twice with different streams. Keep the rows of one place")
    if not (np.diff(distinct_s) <= MAX_GAP_S).any():
        raise UserError(f"{path}: needs rows that are at most {MAX_GAP_S / 3600:g} hours apart.")
    return TideTable(distinct_s, speed_kn[first], to_deg[first])
