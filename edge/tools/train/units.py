"""The channels that a table can be mapped to, and the units that it may have them in."""

from collections.abc import Collection

import numpy as np

from edge.config.strict import suggestion
from edge.config.units import conversions_to
from edge.errors import UserError
from edge.records.channels import FIXED_NAMES, Channel, channel, is_built_in, is_channel
from edge.records.types import Floats
from edge.tables.read import column_key
from models.file import Source
from models.hull.particulars import MS_PER_KN

TIME = "time"
STEAMING = "steaming_h"
BEAUFORT = "beaufort"
SPEEDS = ("stw_kn", "sog_kn")
_TABLE_ONLY = {
    entry.name: entry
    for entry in (
        Channel("draft_m", "m", 0.1, 30, 2, "mean draft"),
        Channel("draft_fore_m", "m", 0.1, 30, 2, "draft forward"),
        Channel("draft_aft_m", "m", 0.1, 30, 2, "draft aft"),
        Channel("wave_height_m", "m", 0, 20, 1, "significant wave height"),
        Channel(STEAMING, "h", 0, 26, 1, "hours under way that a noon report covers"),
    )
}
_SPEEDS_MS = {"m/s": 1.0, "kn": MS_PER_KN, "km/h": 1 / 3.6, "mph": 0.44704}
_HOURS = {"s": 1 / 3600, "min": 1 / 60, "h": 1.0, "day": 24.0}
_SPELLINGS = {"knots": "kn", "knot": "kn", "kt": "kn", "kts": "kn", "bft": BEAUFORT, "bf": BEAUFORT, "d": "day"}
_SPELLINGS |= {"mt": "t", "tonnes": "t", "hr": "h", "hours": "h"}


def known_channel(name: str) -> Channel | None:
    """None for a name that only ends in a unit, like a named channel's: in another logger's table it has any range."""
    return _TABLE_ONLY.get(name) or (channel(name) if is_built_in(name) else None)


def unit_of(name: str) -> str:
    entry = known_channel(name) or (channel(name) if is_channel(name) else None)
    return entry.unit if entry else ""


def parse_map(text: str, density_kg_m3: float, named: Collection[str] = ()) -> tuple[str, Source]:
    """From CHANNEL=COLUMN[+COLUMN][:UNIT]. `named` are the config's own channels."""
    name, _, columns = (part.strip() for part in text.partition("="))
    unit = ""
    if ":" in columns and ": " not in columns:
        columns, _, unit = columns.rpartition(":")
    parts = tuple(part.strip() for part in columns.split("+"))
    if not name or not all(parts):
        raise UserError(f"--map {text!r}: write it like stw_kn=Speed or 'propulsion_fuel_kg_h=HFO+MGO:t/day'.")
    if known_channel(name) is None and name not in (TIME, *named):
        names = [*named, *FIXED_NAMES, *_TABLE_ONLY, TIME, "shaft_rpm", "shaft_pitch_pct"]
        raise UserError(f"--map {text!r}: {name!r} is no channel. {suggestion(name, names)}")
    factors = _factors(unit_of(name), density_kg_m3)
    unit = _spelt(unit)
    if unit and unit not in factors:
        raise UserError(f"--map {text!r}: {name} cannot be in {unit!r}. Use one of: {', '.join(factors)}.")
    return name, Source(parts, unit, factors.get(unit, 1.0))


def _spelt(unit: str) -> str:
    return "/".join(_SPELLINGS.get(part, part) for part in unit.lower().split("/"))


def _factors(unit: str, density_kg_m3: float) -> dict[str, float]:
    if unit == "kg/h":
        amounts = {"kg": 1.0, "t": 1000.0, "l": density_kg_m3 / 1000, "m3": density_kg_m3}
        return {f"{a}/{per}": kg / hours for a, kg in amounts.items() for per, hours in _HOURS.items()} | amounts
    if unit in _SPEEDS_MS:
        speeds = {name: factor / _SPEEDS_MS[unit] for name, factor in _SPEEDS_MS.items()}
        return speeds | {BEAUFORT: 1.0} if unit == "m/s" else speeds
    return {_spelt(other): scale for other, (scale, offset) in conversions_to(unit).items() if not offset}


def is_amount(name: str, source: Source) -> bool:
    """Fuel for a whole report, which becomes a rate only with its steaming hours."""
    return name.endswith("_kg_h") and source.unit in ("kg", "t", "l", "m3")


def beaufort_ms(force: Floats) -> Floats:
    """The WMO's relation. A force off the scale is a typing error, and gives a speed that is out of range."""
    return np.where((force < 0) | (force > 12), -1.0, 0.836 * np.abs(force) ** 1.5)


def report_unit(target: str, sources: dict[str, Source]) -> tuple[str, float]:
    """The unit that figures are given in, which is the table's own, and the factor to it from the channel's."""
    source = sources.get(target)
    if source is None or not source.unit:
        return unit_of(target), 1.0
    return (f"{source.unit}/day", 24 / source.factor) if is_amount(target, source) else (source.unit, 1 / source.factor)


def canonical_name(name: str, sources: dict[str, Source]) -> str:
    """The channel that a user's word stands for, by the channel's name or by its mapped column's; or else the word."""
    key = column_key(name)
    for mapped, source in sources.items():
        if key == column_key(mapped) or [key] == [column_key(column) for column in source.columns]:
            return mapped
    return channel_named(name) or name


def channel_named(column: str) -> str | None:
    """Shafts and engines keep their own spelling, which has to match the config's."""
    key = column_key(column)
    if known_channel(key) is None:
        return None
    keeps_spelling = key not in FIXED_NAMES and key not in _TABLE_ONLY and known_channel(column) and " " not in column
    return column if keeps_spelling else key
