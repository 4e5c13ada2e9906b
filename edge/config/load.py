"""The whole config, and the checks that span its tables."""

import re
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import msgspec

from drivers.flowmeters.panel import PanelProfile
from drivers.flowmeters.profile import Profile
from edge.config.cleaning import CleaningSettings
from edge.config.display import DisplaySettings
from edge.config.ecus import ecu_channels
from edge.config.hull import AdviceSettings, HullSettings, hull_of
from edge.config.links import LinkSettings, MqttSettings
from edge.config.model import ModelSettings
from edge.config.named import ChannelSettings, check_channel
from edge.config.panels import panel_profile
from edge.config.plant import (
    FROM_ECU,
    Consumer,
    EcuSettings,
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
_LAST_CAN_ID = 253


class ConfigFile(Settings, kw_only=True):
    vessel: VesselSettings
    ports: dict[str, PortSettings] = {}
    meters: dict[str, MeterSettings] = {}
    engines: dict[str, EngineSettings] = {}
    shafts: dict[str, ShaftSettings] = {}
    channels: dict[str, ChannelSettings] = {}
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
    panels: dict[str, PanelProfile] = {}  # by engine, for each `ecu` on Modbus
    consumers: dict[str, Consumer] = {}  # the fuel accounts; `<name>_fuel_kg_h` is each one's channel
    is_default: bool = False  # the user gave none, so a capture's own config serves


def load_config(path: Path | None) -> Config:
    """With no path, the config of a vessel that has NMEA sensors only."""
    if path is None:
        return Config(vessel=VesselSettings(id="vessel"), is_default=True)
    try:
        file = convert(read_toml(path), ConfigFile, folder=path.absolute().parent)
        _check_no_broadcast(file)
        return complete_config(
            file, partial(meter_profile, folder=path.parent), partial(panel_profile, folder=path.parent)
        )
    except BadKey as error:
        raise UserError(f"{path}: {error}") from None


def complete_config(
    file: ConfigFile,
    profile_of: Callable[[str, MeterSettings], Profile],
    panel_of: Callable[[str, str], PanelProfile],
) -> Config:
    """Check the tables against each other, and add what follows from them. Raises BadKey."""
    _check_names(file)
    _check_references(file)
    hull_of(file.hull, file.vessel)
    profiles = {name: profile_of(name, meter) for name, meter in file.meters.items()}
    panels = {name: panel_of(name, e.ecu.profile) for name, e in file.engines.items() if e.ecu and e.ecu.profile}
    _check_panel_revs(file, panels)
    consumers = consumers_of(file.engines, file.shafts)
    file.cleaning.check_names(file.shafts, consumers, _check_channels(file))
    return Config(**msgspec.structs.asdict(file), profiles=profiles, panels=panels, consumers=consumers)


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
        if engine.ecu:
            _check_ecu(f"engines.{name}.ecu", engine.ecu, file)
    for name, named in file.channels.items():
        if named.register is None:
            talkers = [name for name, port in file.ports.items() if port.protocol == "nmea"]
            _require(f"channels.{name}.port", named.port, "NMEA 0183 port", talkers)
        else:
            _require(f"channels.{name}.port", named.port, "Modbus port", buses)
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


def _check_no_broadcast(file: ConfigFile) -> None:
    """Not for a recorded config, which does not say how its ports were framed."""
    places = {f"meters.{name}.address": (meter.port, meter.address) for name, meter in file.meters.items()}
    places |= {f"engines.{name}.ecu.id": (e.ecu.port, e.ecu.id) for name, e in file.engines.items() if e.ecu}
    places |= {
        f"channels.{name}.address": (c.port, 0) for name, c in file.channels.items() if c.port and c.address == 0
    }
    buses = [name for name, port in file.ports.items() if port.protocol == "modbus" and port.modbus_framing == "rtu"]
    for key, (port, address) in places.items():
        if address == 0 and port in buses:
            problem = "0 is the broadcast address on a serial line, and no device answers it."
            raise BadKey(key, f"{problem} Give the device's own, from 1 to 247.")


def _check_ecu(key: str, ecu: EcuSettings, file: ConfigFile) -> None:
    _require(f"{key}.port", ecu.port, "port", file.ports)
    if file.ports[ecu.port].protocol != "modbus":
        if ecu.profile is not None:
            raise BadKey(f"{key}.profile", f"is for a panel on Modbus, and {ecu.port} is no Modbus port. Remove it.")
        if ecu.id > _LAST_CAN_ID:
            raise BadKey(f"{key}.id", f"runs to {_LAST_CAN_ID} on CAN. Higher numbers mean none, or all.")
        return
    if not ecu.profile:
        raise BadKey(f"{key}.profile", 'is missing. A panel on Modbus needs its register map: profile = "panel.toml".')
    for name, meter in file.meters.items():
        if (meter.port, meter.address) == (ecu.port, ecu.id):
            raise BadKey(f"{key}.id", f"is the address of meters.{name}. Each needs its own.")


def _check_panel_revs(file: ConfigFile, panels: dict[str, PanelProfile]) -> None:
    for name, shaft in file.shafts.items():
        if shaft.source == FROM_ECU and shaft.engine in panels and "rpm" not in panels[shaft.engine].registers:
            raise BadKey(f"shafts.{name}.source", f"the panel of {shaft.engine} has no `rpm` register in its profile.")


def _check_channels(file: ConfigFile) -> list[str]:
    """No two things may fill one channel. Returns the channels of the engines' controllers and of [channels]."""
    owners = {f"{name}_rpm": f"shafts.{name}" for name, shaft in file.shafts.items() if shaft.source != FROM_ECU}
    claims = [
        (column, f"engines.{name}")
        for name, engine in file.engines.items()
        if engine.ecu
        for columns in ecu_channels(file, name).values()
        for column in columns
    ]
    for name, named in file.channels.items():
        check_channel(name, named)
        claims.append((name, f"channels.{name}"))
    for column, key in claims:
        if (owner := owners.setdefault(column, key)) != key:
            raise BadKey(key, f"would give the channel {column}, and so does {owner}. Rename one of them.")
    return [column for column, _ in claims]


def _require(key: str, name: str | None, what: str, defined: Iterable[str]) -> None:
    if name is not None and name not in defined:
        raise BadKey(key, f"there is no {what} called {name!r}. {suggestion(name, list(defined))}")


def _require_distinct(table: str, key: str, values: dict[str, object]) -> None:
    owners: dict[object, str] = {}
    for name, value in values.items():
        if (owner := owners.setdefault(value, name)) != name:
            raise BadKey(f"{table}.{name}.{key}", f"is the same as that of {table}.{owner}. Each needs its own.")
