"""Reading the models and the tide table that a config names, or finding those that a capture was recorded with."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from edge.advice.tide import MAX_GAP_S, TideTable
from edge.config.drives import rated_shafts, vessel_constants
from edge.config.ecus import ecu_channels
from edge.config.load import Config
from edge.config.recorded import config_from_recorded, recorded_settings
from edge.config.strict import BadKey
from edge.errors import UserError
from edge.pipeline.changeover import Setup
from edge.pipeline.inputs import Inputs
from edge.records.channels import channel, is_built_in, is_channel
from edge.records.vectors import vector
from models.file import MAX_FILE_BYTES, ModelFile, model_id_of, tried_graph
from models.forecast import ForecastModel
from models.fuel import FuelModel
from models.hull.speed_model import SpeedModel
from models.propeller import propeller_session
from models.runtime import ModelError

FUEL_TARGET = "propulsion_fuel_kg_h"
_SPEED, _DIRECTION = "current_speed_kn", "current_dir_deg"
_MAX_TIDE_BYTES = 10_000_000  # larger tables are not opened in a search

# The fields of Inputs.
InputName = Literal["fuel_model", "forecast_model", "speed_model", "tide_table"]
ContentIds = dict[InputName, Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{12}\Z")]]
Input = FuelModel | ForecastModel | SpeedModel | TideTable
_MODELS: dict[InputName, tuple[str, str, Callable[[ModelFile], Input]]] = {
    "fuel_model": ("[model]", "fuel", FuelModel),
    "forecast_model": ("[model]", "forecast", ForecastModel),
    "speed_model": ("advice.speed_model", "speed", SpeedModel),
}


class RecordedSetup(msgspec.Struct):
    """What `Setup.text` holds. Files are named by their content only, so a capture cannot choose what is opened."""

    settings: dict[str, Any]
    files: ContentIds = {}


def load_inputs(config: Config) -> Inputs:
    """Raises UserError, naming the setting and the file, for one that cannot be used on this vessel."""
    return _inputs(config, {name: _load(config, name, path) for name, path in input_paths(config).items()})


def input_paths(config: Config) -> dict[InputName, Path]:
    paths = config.model.path, config.model.forecast_path, config.advice.speed_model, config.advice.tide_table
    return {name: path for name, path in zip(get_args(InputName), paths, strict=True) if path}


def try_models(config: Config) -> None:
    """The part of `load_inputs` that may take seconds, and that any thread may do ahead of it. Raises UserError."""
    for name, path in input_paths(config).items():
        if name in _MODELS:
            with _naming(name, path):
                tried_graph(path)


def setup_of(config: Config, inputs: Inputs) -> Setup:
    recorded = RecordedSetup(recorded_settings(config), _content_ids(inputs))
    return Setup(config, inputs, json.dumps(msgspec.to_builtins(recorded), separators=(",", ":")))


def parse_setup(text: str) -> RecordedSetup:
    """Raises BadKey."""
    try:
        return msgspec.json.decode(text, type=RecordedSetup)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadKey("", f"it is damaged, or a later version wrote it ({error}).") from None


def find_setup(text: str, folders: Iterable[Path], at_hand: Inputs) -> tuple[Setup, ContentIds]:
    """The setup that a capture describes, and which of its files are neither `at_hand` nor in the folders.

    Raises BadKey.
    """
    recorded, folders = parse_setup(text), list(folders)
    config = config_from_recorded(recorded.settings)
    found: dict[InputName, Input] = {}
    for name, content_id in recorded.files.items():
        if _content_ids(at_hand).get(name) == content_id:
            found[name] = getattr(at_hand, name)
        elif match := next(_search(config, name, content_id, folders), None):
            found[name] = match
    absent = {name: content_id for name, content_id in recorded.files.items() if name not in found}
    return Setup(config, _inputs(config, found), text), absent


def _inputs(config: Config, loaded: dict[InputName, Any]) -> Inputs:
    if rated_shafts(config) or config.hull:
        propeller_session()  # the day-one model is a file too
    return Inputs(*map(loaded.get, get_args(InputName)))


def _content_ids(inputs: Inputs) -> ContentIds:
    return dict(zip((name for name in get_args(InputName) if getattr(inputs, name)), inputs.content_ids, strict=True))


def _search(config: Config, name: InputName, content_id: str, folders: list[Path]) -> Iterator[Input]:
    """In each folder and in those directly inside it. A model is loaded only once its bytes have the right id."""
    suffixes, max_bytes = (("onnx",), MAX_FILE_BYTES) if name in _MODELS else (("csv", "xlsx"), _MAX_TIDE_BYTES)
    patterns = [f"{depth}*.{suffix}" for depth in ("", "*/") for suffix in suffixes]
    for path in (path for folder in folders for pattern in patterns for path in sorted(folder.glob(pattern))):
        with suppress(OSError, UserError):
            if not path.is_file() or path.stat().st_size > max_bytes:
                continue
            if name not in _MODELS:
                if (table := read_tide_table(path, ZoneInfo(config.vessel.timezone))).id == content_id:
                    yield table
            elif model_id_of(path.read_bytes()) == content_id:
                yield _load(config, name, path)


def _load(config: Config, name: InputName, path: Path) -> Input:
    if name not in _MODELS:
        return read_tide_table(path, ZoneInfo(config.vessel.timezone))
    _, kind, build = _MODELS[name]
    with _naming(name, path):
        file = ModelFile.load(path, kind)
        if kind != "speed" and file.card.target != FUEL_TARGET:
            raise ModelError(f"predicts {file.card.target!r}. Aboard, the target must be {FUEL_TARGET}")
        _check_inputs_aboard(config, file)
        return build(file)


@contextmanager
def _naming(name: InputName, path: Path) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise UserError(f"{_MODELS[name][0]}: {path}: {error}.") from None


def _check_inputs_aboard(config: Config, file: ModelFile) -> None:
    """Raise ModelError for an input that this vessel can never supply."""
    given = {*vessel_constants(config), *config.channels}
    for engine in (name for name, settings in config.engines.items() if settings.ecu):
        given.update(*ecu_channels(config, engine).values())
    for name in file.card.inputs.keys() - given:
        if name in ("draft_m", "wave_height_m"):
            raise ModelError(f"needs {name}, which no sensor gives. Add it under [vessel], or as [channels.{name}]")
        if not is_built_in(name):
            fix = f"Add [channels.{name}], or train it" if is_channel(name) else "Train it with --map, or"
            raise ModelError(f"needs {name!r}, which is no channel of this vessel. {fix} without that")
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
