"""Copies of the files that the gateway has run on, in the storage folder, for when the present ones are broken.

A set is the config with the profiles, models and tide table that it names. Passwords, keys and certificates are
never copied: a saved config goes on naming them where they are.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from drivers.flowmeters.profile import Profile
from edge.config.load import Config, ConfigFile, complete_config, load_config
from edge.config.panels import panel_profile
from edge.config.plant import MeterSettings, meter_profile
from edge.config.strict import BadKey, convert, read_toml
from edge.errors import UserError
from edge.loading import input_paths

MAX_CRASHES = 2
_MAX_SETS = 3
_CONFIG, _INDEX = "vessel.toml", "index.json"


class FileSet(Struct):
    """One set, and how the gateway has fared on it."""

    digests: dict[str, str]  # SHA-256, by the name of the copy
    vessel_id: str
    config_path: str  # where the config was installed
    crashes: int = 0  # before it was proven
    is_proven: bool = False  # it has run long enough for a later crash not to be its fault

    @property
    def id(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.digests, order="sorted")).hexdigest()[:12]

    @property
    def model_digests(self) -> list[str]:
        return [digest for name, digest in self.digests.items() if name.partition(".")[0].endswith("_model")]


def file_set_of(config_path: Path, config: Config) -> FileSet:
    """The set that is installed now. A file that cannot be read has an empty digest."""
    digests = {name: _digest(path) for name, path in _sources(config_path, config).items()}
    return FileSet(digests, config.vessel.id, str(config_path.absolute()))


class LastGood:
    """The sets in one storage folder, newest first. Only the gateway that owns the folder may change them.

    Each change survives a power cut whole or not at all, and raises OSError if the disk refuses it.
    """

    def __init__(self, storage_dir: Path) -> None:
        self._storage_dir, self.folder = storage_dir, storage_dir / "last-good"
        try:
            self.sets = msgspec.json.decode((self.folder / _INDEX).read_bytes(), type=list[FileSet])
        except (OSError, msgspec.DecodeError):
            self.sets = []

    def find(self, files: FileSet) -> FileSet | None:
        return next((each for each in self.sets if each.id == files.id), None)

    def config_of(self, files: FileSet, config_path: Path) -> Config:
        """With the copies in place of its files. Other relative paths start at `config_path`. Raises UserError."""
        folder = self.folder / files.id
        if not self._is_whole(files):
            raise UserError(f"{folder} is damaged.")

        def profile_of(name: str, meter: MeterSettings) -> Profile:
            copy = _profile_name(name)
            return meter_profile(name, replace(meter, profile=copy) if copy in files.digests else meter, folder)

        try:
            file = convert(read_toml(folder / _CONFIG), ConfigFile, folder=config_path.absolute().parent)
            config = complete_config(file, profile_of, lambda name, _: panel_profile(name, _panel_name(name), folder))
        except BadKey as error:
            raise UserError(f"{folder / _CONFIG}: {error}") from None
        copy_of = {name: folder / (name + path.suffix) for name, path in input_paths(config).items()}.get
        return replace(
            config,
            model=replace(config.model, path=copy_of("fuel_model"), forecast_path=copy_of("forecast_model")),
            advice=replace(config.advice, speed_model=copy_of("speed_model"), tide_table=copy_of("tide_table")),
            storage=replace(config.storage, dir=self._storage_dir),
        )

    def keep(self, files: FileSet, config: Config) -> None:
        """Make these the newest set, unless they have been edited since `config` was loaded from them."""
        known = self.find(files)
        if not (known and self._is_whole(known)) and not self._copy(files, config):
            return
        newest = replace(known, config_path=files.config_path) if known else files
        others = [each for each in self.sets if each.id != files.id and each.vessel_id == files.vessel_id]
        if newest.is_proven:
            others = []
        # However many new sets fail, a proven one stays.
        kept = sorted(others, key=lambda each: (not each.is_proven, each.crashes))[: _MAX_SETS - 1]
        self._store([newest, *(each for each in others if each in kept)])

    def note_proven(self, files: FileSet) -> None:
        """Older sets are then out of date, and are deleted."""
        if known := self.find(files):
            self._store([*self.sets[: self.sets.index(known)], replace(known, crashes=0, is_proven=True)])

    def note_crash(self, files: FileSet) -> None:
        if (known := self.find(files)) and not known.is_proven:
            self._store([replace(each, crashes=each.crashes + (each is known)) for each in self.sets])

    def _is_whole(self, files: FileSet) -> bool:
        return all(_digest(self.folder / files.id / name) == digest for name, digest in files.digests.items())

    def _copy(self, files: FileSet, config: Config) -> bool:
        config_path, folder = Path(files.config_path), self.folder / files.id
        self.folder.mkdir(0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        try:
            for name, source in _sources(config_path, config).items():
                shutil.copyfile(source, folder / name)
                _sync(folder / name)
            _sync(folder)
            return self._is_whole(files) and load_config(config_path) == config
        except UserError:
            return False
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)  # the outbox needs the room
            raise

    def _store(self, sets: list[FileSet]) -> None:
        if sets == self.sets:
            return
        write_durably(self.folder / _INDEX, msgspec.json.encode(sets))
        self.sets = sets
        for path in self.folder.iterdir():
            if path.is_dir() and all(path.name != each.id for each in sets):
                shutil.rmtree(path, ignore_errors=True)


def write_durably(path: Path, content: bytes) -> None:
    """A power cut leaves the old content or the new."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        partial.write_bytes(content)
        _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


def _sources(config_path: Path, config: Config) -> dict[str, Path]:
    """By the name of the copy."""
    own_profiles = {name: meter.profile for name, meter in config.meters.items() if meter.profile.endswith(".toml")}
    panels = {name: engine.ecu.profile for name, engine in config.engines.items() if engine.ecu and engine.ecu.profile}
    return {
        _CONFIG: config_path,
        **{_profile_name(name): config_path.parent / profile for name, profile in own_profiles.items()},
        **{_panel_name(name): config_path.parent / profile for name, profile in panels.items()},
        **{name + path.suffix: path for name, path in input_paths(config).items()},
    }


def _profile_name(meter: str) -> str:
    return f"profile-{meter}.toml"


def _panel_name(engine: str) -> str:
    return f"panel-{engine}.toml"


def _digest(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file():  # a pipe would never end
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
