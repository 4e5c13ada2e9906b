"""[meters.*], [engines.*] and [shafts.*], and the fuel consumers that they add up to."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, to_builtins

from drivers.flowmeters.profile import PROFILE_DIR, UNITS, ByteOrder, Profile
from edge.config.strict import BadKey, Positive, Settings, convert, read_toml, suggestion

FROM_ECU = "ecu"  # as a shaft's source: the speed that its engine reports


class MeterSettings(Settings):
    port: str
    address: Annotated[int, Meta(ge=0, le=255)]
    profile: str  # a built-in name, or the path of a .toml file
    units: dict[str, str] = {}
    byte_order: ByteOrder | None = None
    max_read_words: int | None = None
    registers: dict[str, dict[str, Any] | bool] = {}  # laid over the profile's; false drops one
    density_kg_m3: Annotated[float, Meta(ge=400, le=1100)] | None = None  # at 15 C, for a volumetric meter
    max_flow_kg_h: Positive = 10_000.0  # a totaliser that gains faster than this has been replaced
    accuracy_pct: Annotated[float, Meta(gt=0, le=20)] = 0.25  # of all that passes through it


class EcuSettings(Settings):
    """Where an engine's own controller, or its panel, is heard."""

    port: str
    id: Annotated[int, Meta(ge=0, le=255)]  # J1939 source address, NMEA 2000 instance or Modbus address
    profile: str | None = None  # of a panel on Modbus
    calibration: Annotated[float, Meta(ge=0.5, le=2)] = 1.0  # true fuel for each litre that it reports


class EngineSettings(Settings):
    role: Literal["propulsion", "auxiliary"]
    meter: str | None = None
    supply: str | None = None
    return_: str | None = field(default=None, name="return")
    rated_kw: Positive | None = None  # limits what it can have burnt unseen; left out, that of its shafts
    ecu: EcuSettings | None = None

    def __post_init__(self) -> None:
        if self.meter and (self.supply or self.return_):
            raise ValueError("give either `meter`, or `supply` and `return`, not both")
        if bool(self.supply) != bool(self.return_):
            raise ValueError(
                "needs both `supply` and `return`, or one `meter` that measures consumption. "
                "A supply meter alone reads about four times too high"
            )
        if self.supply and self.supply == self.return_:
            raise ValueError("`supply` and `return` must be different meters")

    @property
    def signs(self) -> dict[str, int]:
        return {name: sign for name, sign in ((self.meter, 1), (self.supply, 1), (self.return_, -1)) if name}


class ShaftSettings(Settings):
    source: str
    engine: str | None = None
    rated_kw: Positive | None = None
    rated_rpm: Positive | None = None
    pitch: Literal["fixed", "controllable"] = "fixed"

    def __post_init__(self) -> None:
        if self.source != FROM_ECU and not re.fullmatch(r"[SE](\d|1[0-5])", self.source):
            raise ValueError(
                f'source {self.source!r} should be the RPM sentence\'s letter and number, up to 15: "S1". '
                f'For the speed that its engine reports, write "{FROM_ECU}"'
            )


class Consumer(Struct, frozen=True):
    """What one fuel account covers: an engine, or several that share a meter and so cannot be told apart."""

    role: Literal["propulsion", "auxiliary", "mixed"]
    engines: tuple[str, ...]
    signs: dict[str, int]  # meter: +1 or -1; empty for an engine with no meter
    shafts: tuple[str, ...]


def consumers_of(engines: dict[str, EngineSettings], shafts: dict[str, ShaftSettings]) -> dict[str, Consumer]:
    groups: list[list[str]] = []
    for name, engine in engines.items():
        sharing = [group for group in groups if any(engine.signs.keys() & engines[e].signs.keys() for e in group)]
        groups = [group for group in groups if group not in sharing]
        groups.append([*(other for group in sharing for other in group), name])
    consumers = {}
    for group in groups:
        signs: dict[str, int] = {}
        for name in group:
            for meter, sign in engines[name].signs.items():
                if signs.setdefault(meter, sign) != sign:
                    raise BadKey(f"engines.{name}", f"{meter} cannot be both a supply and a return meter.")
        roles = {engines[name].role for name in group}
        driven = tuple(name for name, shaft in shafts.items() if shaft.engine in group)
        consumers["_".join(group)] = Consumer(roles.pop() if len(roles) == 1 else "mixed", tuple(group), signs, driven)
    return consumers


def built_in_profiles() -> list[str]:
    return sorted(path.stem for path in PROFILE_DIR.glob("*.toml"))


def read_profile(name: str, folder: Path = Path(), key: str = "profile") -> Profile:
    """A built-in profile or a user's file, as it stands."""
    path = folder / name if name.endswith(".toml") else PROFILE_DIR / f"{name}.toml"
    if not path.is_file():
        hint = f"{suggestion(name, built_in_profiles())} A profile of your own is a path that ends in .toml."
        raise BadKey(key, f"there is no profile {name!r}. {hint}")
    try:
        return convert(read_toml(path), Profile)
    except BadKey as error:
        raise BadKey(key, f"in {path}: {error}") from None


def meter_profile(name: str, meter: MeterSettings, folder: Path) -> Profile:
    """The meter's profile with the config's overrides and units applied."""
    key = f"meters.{name}"
    base = read_profile(meter.profile, folder, f"{key}.profile")
    raw = to_builtins(base)
    raw["byte_order"] = meter.byte_order or raw["byte_order"]
    raw["max_read_words"] = meter.max_read_words or raw["max_read_words"]
    registers = raw["registers"]
    for register, override in meter.registers.items():
        if isinstance(override, dict):
            registers[register] = registers.get(register, {}) | override
        elif register not in registers:
            raise BadKey(f"{key}.registers.{register}", f"unknown register. {suggestion(register, list(registers))}")
        elif not override:
            del registers[register]
    _move_followers(base, registers, meter.registers)
    measured = [register for register in registers if register in UNITS]
    for quantity, unit in meter.units.items():
        if quantity not in measured:
            raise BadKey(f"{key}.units.{quantity}", f"unknown key. {suggestion(quantity, measured)}")
        registers[quantity]["unit"] = unit
    if unstated := [quantity for quantity in measured if not registers[quantity].get("unit")]:
        example = ", ".join(f'{quantity} = "..."' for quantity in unstated)
        raise BadKey(
            f"{key}.units", f"are set at this meter's keypad. Read them there and add units = {{ {example} }}."
        )
    profile = convert(_without_nones(raw), Profile, key)
    if profile.is_volumetric and meter.density_kg_m3 is None:
        raise BadKey(f"{key}.density_kg_m3", "is missing. A volumetric meter needs the fuel's density at 15 C.")
    return profile


def _move_followers(base: Profile, registers: dict[str, dict[str, Any]], overrides: Container[str]) -> None:
    """A config that was written before a profile gained a register cannot name it, and must still fit the meter."""
    for name, register in base.registers.items():
        if not register.follows or name not in registers:
            continue
        leader = registers.get(register.follows)
        if name in overrides:
            del registers[name]["follows"]
        elif leader is None:
            del registers[name]
        elif isinstance(leader["address"], int):  # anything else is reported when the profile is converted
            registers[name]["address"] += leader["address"] - base.registers[register.follows].address
            registers[name] |= {key: leader[key] for key in ("function", "byte_order") if leader[key]}


def _without_nones(table: dict[str, Any]) -> dict[str, Any]:
    return {k: _without_nones(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}
