"""One meter's registers, read piecemeal, as a mass flow, a mass total and a state of health."""

from collections.abc import Mapping
from math import frexp, inf, isfinite, ldexp, nan, ulp

from msgspec import Struct

from drivers.flowmeters.density import volume_correction
from drivers.flowmeters.liveliness import RECENT_READINGS, is_lively
from drivers.flowmeters.profile import OVERFLOW, SERIAL, Profile, conversion
from drivers.flowmeters.unavailable import PASSING_READINGS, UnavailableCodes

# As a share of the fuel's stated density. Outside the first band there is air, water or a wrong unit;
# outside the second the pipe is empty or the register is not a density at all.
_USUAL_DENSITY = (0.87, 1.15)
_POSSIBLE_DENSITY = (0.4, 2.0)
# A Coriolis reading is never twice the same for long. One that was lively and sticks is a "last valid value".
_FROZEN_REPEATS = 60
_QUICK_REPEATS = 10  # enough, if it hardly ever repeated before
# A coarse totaliser takes minutes over each count, also over one that is a code. Until then that is no fault.
_SLOW_COUNT_READINGS = 600
_VALUES = {"flow": "flow_kg_h", "density": "density_kg_m3", "temperature": "temperature_c", SERIAL: "serial"}


class MeterState(Struct):
    """What one meter last said. A value that is unknown is NaN."""

    heard_ms: int | None = None
    flow_kg_h: float = nan
    total_kg: float = nan
    total_step_kg: float = 0.0  # the least that the totaliser can move
    density_kg_m3: float = nan
    temperature_c: float = nan
    alarms: dict[str, str] = {}  # by register: why the readings are void
    warnings: dict[str, str] = {}  # by register: why they are doubtful
    overflow: float = 0.0
    volume_m3: float = nan
    last_flow: float = nan
    repeats: int = 0
    serial: float = nan  # the same for as long as it is the same meter
    unavailable: dict[str, str] = {}  # by register: it holds a "not available" code, which voids that value alone
    notices: dict[str, str] = {}  # by register: what the meter reports although its readings are good
    last_readings: dict[str, float] = {}  # by register that has such codes: its last value that was not one
    code_repeats: dict[str, int] = {}  # by register: how many codes it has given since that value
    recent_flows: list[float] = []  # up to the last change
    was_lively: bool = False  # before the present run of repeats; judged once that is long enough
    changes_seen: int = 0
    least_lively_flow: float = inf  # in the register's quantity

    @property
    def is_frozen(self) -> bool:
        return self.was_lively and self.repeats >= _QUICK_REPEATS

    @property
    def lacks_flow_or_total(self) -> bool:
        """Whether a value that fuel is counted from is not available."""
        return any("flow" in name or "total" in name for name in self.unavailable)

    def forget(self, register: str) -> None:
        """As if it had never been read. A totaliser is kept, because it is only ever used as it is read."""
        key = "flow" if register.endswith("_flow") else register
        _clear(self, key)
        self.notices.pop(key, None)
        self.unavailable.pop(register, None)
        if value := _VALUES.get(key):
            setattr(self, value, nan)


class Flowmeter:
    """Applies a profile's meaning to decoded registers. All that it remembers is in the MeterState that it is given."""

    def __init__(self, profile: Profile, density_15c_kg_m3: float, max_flow_kg_h: float) -> None:
        self._profile = profile
        self._density_15c_kg_m3 = density_15c_kg_m3
        self._max_flow_kg_h = max_flow_kg_h
        self._total_unit, self._total_type = 1.0, "float32"
        for name in {"mass_total", "volume_total"} & profile.registers.keys():
            register = profile.registers[name]
            self._total_unit, self._total_type = conversion(name, register)[0], register.type
        self._codes = {
            name: codes
            for name, register in profile.registers.items()
            if not name.startswith("status") and (codes := UnavailableCodes(name, register)).codes
        }

    @property
    def has_codes(self) -> bool:
        """Whether any register can be "not available"."""
        return bool(self._codes)

    def update(self, state: MeterState, registers: Mapping[str, float]) -> tuple[bool, bool]:
        """Take in one reply. Returns whether it had the flow, and whether it had the total."""
        if self._codes:
            registers = self._without_codes(state, registers)
        flow = total = None
        for name, value in registers.items():
            if name in ("mass_flow", "volume_flow"):
                flow = value
            elif name in ("mass_total", "volume_total"):
                total = value
            elif name == "temperature":
                state.temperature_c = value if -200 < value < 200 else nan
            elif name == "density":
                self._take_density(state, value)
            elif name == OVERFLOW:
                state.overflow = value
            elif name == SERIAL:
                state.serial = value
            else:
                self._take_status(state, name, int(value))
        if flow is not None:
            self._take_flow(state, flow, "volume_flow" if "volume_flow" in registers else "mass_flow")
        if total is not None:
            self._take_total(state, total, "volume_total" in registers)
        return flow is not None, total is not None

    def _without_codes(self, state: MeterState, registers: Mapping[str, float]) -> dict[str, float]:
        """The registers with NaN in place of each "not available" code."""
        values = dict(registers)
        for name, value in registers.items():
            if (codes := self._codes.get(name)) is None:
                continue
            if value not in codes.codes:
                state.last_readings[name] = value
                state.code_repeats.pop(name, None)
                state.unavailable.pop(name, None)
                continue
            repeats = state.code_repeats[name] = state.code_repeats.get(name, 0) + 1
            may_be_reading = codes.may_be_reading(value, state.last_readings.get(name, nan))
            if may_be_reading and repeats <= PASSING_READINGS and name not in state.unavailable:
                continue
            values[name] = nan
            if not (may_be_reading and name.endswith("_total") and repeats <= _SLOW_COUNT_READINGS):
                state.unavailable[name] = f"{name.replace('_', ' ')} is not available"
        return values

    def _kg_per_m3(self, state: MeterState) -> float:
        """Hot return fuel is swollen: by volume alone, burn would read some 5% low."""
        if isfinite(state.temperature_c):
            return self._density_15c_kg_m3 * volume_correction(self._density_15c_kg_m3, state.temperature_c)
        return self._density_15c_kg_m3

    def _take_flow(self, state: MeterState, flow: float, name: str) -> None:
        if name in state.unavailable:
            state.flow_kg_h = nan
            _clear(state, "flow")
            return
        if isfinite(flow):
            _watch_for_freezing(state, flow)
        _note(state.alarms, "flow", "" if isfinite(flow) else "the flow is not a number")
        flow_kg_h = flow * self._kg_per_m3(state) if name == "volume_flow" else flow
        is_possible = abs(flow_kg_h) <= self._max_flow_kg_h
        _note(state.warnings, "flow", "" if is_possible else "the flow is above max_flow_kg_h: check its unit")
        state.flow_kg_h = flow_kg_h if is_possible and not state.is_frozen else nan

    def _take_total(self, state: MeterState, total: float, is_volume: bool) -> None:
        # Makers' manuals leave open whether the overflow register counts rollovers or holds their sum.
        overflow = state.overflow * (self._profile.overflow_step if abs(state.overflow) < 1e5 else 1)
        whole = total + overflow * self._total_unit
        if not isfinite(whole):
            if not is_volume:
                state.total_kg = nan
            state.total_step_kg = nan
            return
        step = self._total_unit
        if self._total_type.startswith("float"):
            step *= ldexp(1, frexp(total / step)[1] - (24 if self._total_type == "float32" else 53))
        else:
            step = max(step, ulp(total))  # a float cannot hold every count of 64 bits
        if is_volume:
            kg_per_m3 = self._kg_per_m3(state)
            gained_kg = (whole - state.volume_m3) * kg_per_m3
            state.total_kg = state.total_kg + gained_kg if isfinite(gained_kg) else whole * kg_per_m3
            state.volume_m3, state.total_step_kg = whole, step * kg_per_m3
        else:
            state.total_kg, state.total_step_kg = whole, step

    def _take_density(self, state: MeterState, density_kg_m3: float) -> None:
        share = density_kg_m3 / self._density_15c_kg_m3
        state.density_kg_m3 = density_kg_m3
        if _USUAL_DENSITY[0] <= share <= _USUAL_DENSITY[1] or "density" in state.unavailable:
            _clear(state, "density")
            return
        is_possible = _POSSIBLE_DENSITY[0] <= share <= _POSSIBLE_DENSITY[1]
        reads = f"density reads {density_kg_m3:.4g} kg/m3"
        _note(state.warnings, "density", f"{reads}: air or water in the fuel" if is_possible else "")
        _note(state.alarms, "density", "" if is_possible else f"{reads}: an empty pipe, or a wrong map or unit")

    def _take_status(self, state: MeterState, name: str, word: int) -> None:
        register = self._profile.registers[name]
        bits, signed = register.spellings(word)
        is_alarm, is_warning = register.is_alarm(word), word & register.warning_bits
        # A meter can be set to treat a notice as a fault. It then sends no flow, and holds its totaliser.
        is_notice = not {bits, signed}.isdisjoint(register.notices or ()) and "flow" not in state.alarms
        reads = f"{name} is {word} ({bits:#x})" if is_alarm or is_warning or is_notice else ""
        _note(state.alarms, name, reads if is_alarm and not is_notice else "")
        _note(state.warnings, name, reads if is_warning and not is_notice else "")
        _note(state.notices, name, f"{reads}, which is only a notice" if is_notice else "")


def _watch_for_freezing(state: MeterState, flow: float) -> None:
    recent = state.recent_flows
    if flow == state.last_flow:
        state.repeats += 1
        if state.repeats in (_QUICK_REPEATS, _FROZEN_REPEATS):
            is_quick = state.repeats == _QUICK_REPEATS
            # Just after a start the recent readings are zeros, so an earlier run must speak for it.
            was_lively_here = not is_quick and abs(flow) >= state.least_lively_flow / 2
            state.was_lively = flow != 0 and (was_lively_here or is_lively(recent, beyond_doubt=is_quick))
        return
    state.was_lively = False
    if state.last_flow and 3 <= state.repeats < _QUICK_REPEATS:  # only a coarse meter does that
        state.least_lively_flow = inf
    if state.repeats:
        recent += [state.last_flow] * min(state.repeats, RECENT_READINGS)
    recent.append(flow)
    del recent[:-RECENT_READINGS]
    state.last_flow, state.repeats = flow, 0
    state.changes_seen += 1
    is_due = state.changes_seen % RECENT_READINGS == 0 and 0 < max(map(abs, recent)) < state.least_lively_flow
    if is_due and is_lively(recent, beyond_doubt=True):
        state.least_lively_flow = max(map(abs, recent))


def _clear(state: MeterState, key: str) -> None:
    state.alarms.pop(key, None)
    state.warnings.pop(key, None)


def _note(reasons: dict[str, str], key: str, reason: str) -> None:
    if reason:
        reasons[key] = reason
    elif reasons:
        reasons.pop(key, None)
