"""An engine's panel on Modbus: the engine's own revs, fuel, hours and load."""

from collections.abc import Mapping
from math import inf, nan

from msgspec import UNSET, Struct

from drivers.flowmeters.profile import UNITS, Register, RegisterMap, check_status
from drivers.flowmeters.unavailable import UnavailableCodes


def _litres(quantity: str) -> dict[str, float]:
    return {unit: 1000 * m3 for unit, (m3, _) in UNITS[quantity].items()}


def _kilograms(quantity: str) -> dict[str, float]:
    return {unit: kg for unit, (kg, _) in UNITS[quantity].items()}


_MASS_UNITS = _kilograms("mass_flow") | _kilograms("mass_total")
# register: (the quantity that it gives, {unit: factor to that quantity's unit, or to kilograms})
QUANTITIES = {
    "rpm": ("rpm", {"rpm": 1.0}),
    "fuel_rate": ("reported_l_h", _litres("volume_flow") | _kilograms("mass_flow")),
    "fuel_total": ("reported_total_l", _litres("volume_total") | _kilograms("mass_total")),
    "hours": ("hours_h", {"h": 1.0, "min": 1 / 60, "s": 1 / 3600}),
    "load": ("load_pct", {"%": 1.0}),
}


class PanelProfile(RegisterMap, frozen=True):
    """A panel's map: any of QUANTITIES, and status registers."""

    description: str = ""
    confirmed: str = ""  # how far the map can be trusted

    def __post_init__(self) -> None:
        for name, register in self.registers.items():
            if register.notices or register.follows or register.type == "text":
                raise ValueError(f"{name}: `notices`, `follows` and text are for a flowmeter's registers")
            if name.startswith("status"):
                check_status(name, register)
            elif name not in QUANTITIES:
                raise ValueError(f"a panel has no register called {name}; use {', '.join(QUANTITIES)} or status...")
            elif register.healthy or register.alarm_bits or register.warning_bits:
                raise ValueError(f"{name} is no status register, so it cannot have `healthy` values or bit masks")
            elif _unit(name, register) not in (units := QUANTITIES[name][1]):
                raise ValueError(f"{name} needs its `unit`, one of {', '.join(units)}")
        if not self.registers.keys() & QUANTITIES.keys():
            raise ValueError(f"a panel needs at least one of the registers {', '.join(QUANTITIES)}")


def _unit(name: str, register: Register) -> str | None:
    first, *others = QUANTITIES[name][1]
    return register.unit or (None if others else first)


class PanelState(Struct):
    """What one panel last said."""

    heard_ms: int | None = None
    rpm: float = nan
    alarms: dict[str, str] = {}  # by status register: why the readings are void
    warnings: dict[str, str] = {}  # by register: a status, or why its own value is unknown

    def forget(self, register: str) -> None:
        """As if it had never been read."""
        self.alarms.pop(register, None)
        self.warnings.pop(register, None)


class Panel:
    """Applies a panel's profile to decoded registers. All that it remembers is in the PanelState that it is given."""

    def __init__(self, profile: PanelProfile, density_15c_kg_m3: float) -> None:
        """The density turns a mass into the litres in which every engine reports."""
        self._registers = profile.registers
        self._measured: dict[str, tuple[str, float, set[float], float]] = {}
        for name in sorted(profile.registers.keys() & QUANTITIES.keys()):
            register, (quantity, units) = profile.registers[name], QUANTITIES[name]
            unit = str(_unit(name, register))
            factor = units[unit] * (1000 / density_15c_kg_m3 if unit in _MASS_UNITS else 1)
            self._measured[name] = quantity, factor, UnavailableCodes(name, register).codes, _first_code(register)

    def update(self, state: PanelState, registers: Mapping[str, float]) -> dict[str, float]:
        """Take in one reply. Returns its values by quantity, with NaN for a code, and for all during an alarm."""
        values = {}
        for name, value in registers.items():
            state.forget(name)
            if name in self._measured:
                quantity, factor, codes, first_code = self._measured[name]
                is_number = -inf < value < first_code and value not in codes
                values[quantity] = value * factor if is_number else nan
                if not is_number:
                    state.warnings[name] = f"{name.replace('_', ' ')} is not available"
                continue
            register, word = self._registers[name], int(value)
            if (is_alarm := register.is_alarm(word)) or word & register.warning_bits:
                reasons = state.alarms if is_alarm else state.warnings
                reasons[name] = f"{name} is {word} ({register.spellings(word)[0]:#x})"
        if state.alarms:
            values = {quantity: nan for quantity, *_ in self._measured.values()}
        state.rpm = values.get("rpm", state.rpm)
        return values


def _first_code(register: Register) -> float:
    """Unless the profile lists the codes, the top of an integer's range is taken to be full of them.

    Panels pass on their engine's J1939 values, in which a top byte above 0xFA is an error, or have several codes of
    their own just below the largest number.
    """
    if not register.is_integer or register.not_available is not UNSET:
        return inf
    bits = 16 * register.words
    first: int = 0xFB << (bits - 8) if register.type.startswith("u") else 2 ** (bits - 1) - 8
    return first * register.scale
