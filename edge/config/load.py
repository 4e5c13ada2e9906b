"""The whole config, and the checks that span its tables."""

import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from drivers.flowmeters.profile import Profile
from edge.config.cleaning import CleaningSettings
from edge.config.display import DisplaySettings
from edge.config.hull import AdviceSettings, HullSettings, hull_of
from edge.config.links import LinkSettings, MqttSettings
from edge.config.model import ModelSettings
from edge.config.plant import (
    FROM_ECU,
    Consumer,
    EngineSettings,
    MeterSettings,
    ShaftSettings,
    consumers_of,
    meter_profile,
)
from edge.config.ports import PortSettings, StorageSettings
from edge.config.strict import BadKey, Settings, convert, read_toml, suggestion
from edge.config.vessel import AlertSettings, VesselSettings
from edge.errors import UserError
from edge.records.channels import FIXED_NAMES

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")


class ConfigFile(Settings, kw_only=True):
    vessel: VesselSettings
    ports: dict[str, PortSettings] = {}
    meters: dict[str, MeterSettings] = {}
    engines: dict[str, EngineSettings] = {}
    shafts: dict[str, ShaftSettings] = {}
    cleaning: CleaningSettings = msgspec.field(default_factory=CleaningSettings)
    model: ModelSettings = msgspec.field(default_factory=ModelSettings)
    hull: HullSettings | None = None
    advice: AdviceSettings = msgspec.field(default_factory=AdviceSettings)
    alerts: AlertSettings = msgspec.field(default_factory=AlertSettings)
    storage: StorageSettings = msgspec.field(default_factory=StorageSettings)
    display: DisplaySettings = msgspec.field(default_factory=DisplaySettings)
    mqtt: MqttSettings = msgspec.field(default_factory=MqttSettings)
    links: list[LinkSettings] = []


class Config(ConfigFile, kw_only=True):
    """The file, with what follows from it."""

    profiles: dict[str, Profile] = {}  # by meter, with overrides and units applied
    consumers: dict[str, Consumer] = {}  # the fuel accounts; `<name>_fuel_kg_h` is each one's channel
    is_default: bool = False  # the user gave none, so a capture's own config serves


def load_config(path: Path | None) -> Config:
    """With no path, the config of a vessel that has NMEA sensors only."""
    if path is None:
        return Config(vessel=VesselSettings(id="vessel"), is_default=True)
    try:
        file = convert(read_toml(path), ConfigFile, folder=path.absolute().parent)
        return complete_config(file, lambda name, meter: meter_profile(name, meter, path.parent))
    except BadKey as error:
        raise UserError(f"{path}: {error}") from None


def complete_config(file: ConfigFile, profile_of: Callable[[str, MeterSettings], Profile]) -> Config:
    """Check the tables against each other, and add what follows from them. Raises BadKey."""
    _check_names(file)
    _check_references(file)
    hull_of(file.hull, file.vessel)
    profiles = {name: profile_of(name, meter) for name, meter in file.meters.items()}
    consumers = consumers_of(file.engines, file.shafts)
    file.cleaning.check_names(file.shafts, consumers)
    return Config(**msgspec.structs.asdict(file), profiles=profiles, consumers=consumers)


def fingerprint(*settings: object) -> str:
    """A short id that changes when any of the settings does."""
    return f"{zlib.crc32(msgspec.json.encode(settings, enc_hook=str)):08x}"


def _check_names(file: ConfigFile) -> None:
    for table in ("ports", "meters", "engines", "shafts"):
        for name in getattr(file, table):
            if not NAME.fullmatch(name):
                raise BadKey(f"{table}.{name}", "start the name with a letter and use up to 32 of A-Z, 0-9, _ and -.")
    for name in file.engines:
        if f"{name}_fuel_kg_h" in FIXED_NAMES:
            raise BadKey(f"engines.{name}", f"{name}_fuel_kg_h already means something else. Rename the engine.")


def _check_references(file: ConfigFile) -> None:
    buses = [name for name, port in file.ports.items() if port.protocol == "modbus"]
    for name, meter in file.meters.items():
        _require(f"meters.{name}.port", meter.port, "Modbus port", buses)
    for name, engine in file.engines.items():
        for key, used in (("meter", engine.meter), ("supply", engine.supply), ("return", engine.return_)):
            _require(f"engines.{name}.{key}", used, "meter", file.meters)
        _require(f"engines.{name}.ecu.port", engine.ecu.port if engine.ecu else None, "port", file.ports)
    propulsion = [name for name, engine in file.engines.items() if engine.role == "propulsion"]
    for name, shaft in file.shafts.items():
        _require(f"shafts.{name}.engine", shaft.engine, "propulsion engine", propulsion)
        if shaft.source == FROM_ECU and not (shaft.engine and file.engines[shaft.engine].ecu):
            raise BadKey(f"shafts.{name}.source", f'"{FROM_ECU}" needs an `engine` that has an `ecu`.')
    _require_distinct("meters", "address", {name: (meter.port, meter.address) for name, meter in file.meters.items()})
    _require_distinct("engines", "ecu", {name: (e.ecu.port, e.ecu.id) for name, e in file.engines.items() if e.ecu})
    _require_distinct("shafts", "source", {name: s.source for name, s in file.shafts.items() if s.source != FROM_ECU})
    _require_distinct("links", "name", {str(number): link.name for number, link in enumerate(file.links, 1)})
    _require_distinct("ports", "url", {name: port.url for name, port in file.ports.items()})


def _require(key: str, name: str | None, what: str, defined: Iterable[str]) -> None:
    if name is not None and name not in defined:
        raise BadKey(key, f"there is no {what} called {name!r}. {suggestion(name, list(defined))}")


def _require_distinct(table: str, key: str, values: dict[str, object]) -> None:
    owners: dict[object, str] = {}
    for name, value in values.items():
        if (owner := owners.setdefault(value, name)) != name:
            raise BadKey(f"{table}.{name}.{key}", f"is the same as that of {table}.{owner}. Each needs its own.")
