"""Reading one meter once, through the gateway's own decoder, and saying what is wrong with it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, isfinite

from drivers.flowmeters.meter import Flowmeter, MeterState
from drivers.flowmeters.profile import BYTE_ORDERS, Profile, Read, decode_value
from drivers.modbus.decode import BusDecoder
from drivers.modbus.master import GATEWAY_EXCEPTIONS, Framing, Master, Reply

# From naphtha to heavy fuel, and water from a flushed line.
PLAUSIBLE_KG_M3 = (600.0, 1100.0)
# An RTU reply names no register, so one that is late must have come and gone before the next request.
LATE_REPLY_S = 1.0
_SAMPLE_GAP_S = 0.7
_EXCEPTIONS = {1: "function not supported", 2: "no such register", 3: "too long a read", 4: "device failure", 6: "busy"}

ADVICE = {
    "no reply": "Check the meter's power, address, baud rate and parity, and try A and B the other way round.",
    "bad CRC": "Check the parity, the termination and the screen, and that no two meters have the same address.",
    "bad reply": 'What answers is not Modbus TCP. Check the port number, and whether it needs framing = "rtu".',
    "Modbus exception": "The meter hears us but refuses the read. Check the profile against its manual.",
    "meter alarm": "Read the message on the meter's display. An empty pipe or air is the usual cause.",
    "implausible value": "Check that the pipe is full of fuel, and then the profile, the byte order and the units.",
}


def outcome_of(reply: Reply, framing: Framing) -> str:
    """ "data", or a key of ADVICE."""
    if reply.outcome == "exception":
        return "no reply" if reply.exception_code in GATEWAY_EXCEPTIONS else "Modbus exception"
    return "bad CRC" if (reply.outcome, framing) == ("bad reply", "rtu") else reply.outcome


@dataclass
class View:
    """What one meter said under one profile."""

    framing: Framing = "rtu"
    state: MeterState = field(default_factory=MeterState)
    values: dict[str, float] = field(default_factory=dict)  # by register, in the product's units
    failures: list[tuple[Read, Reply]] = field(default_factory=list)
    unasked: list[str] = field(default_factory=list)  # registers that another master leaves out

    def take(self, meter: Flowmeter, values: Mapping[str, float]) -> None:
        meter.update(self.state, values)
        self.values |= {name: value for name, value in values.items() if name not in self.state.unavailable}

    @property
    def is_whole(self) -> bool:
        return not (self.failures or self.unasked)

    @property
    def lacks_flow(self) -> bool:
        return any(name.endswith("_flow") for name in self.unasked)

    @property
    def status_alarms(self) -> list[str]:
        return [reason for register, reason in self.state.alarms.items() if register.startswith("status")]

    def problem(self) -> tuple[str, str] | None:
        """A key of ADVICE, and the particulars."""
        for read, reply in self.failures:
            where = f"function {read.function}, registers {read.address} to {read.address + read.words - 1}"
            if (outcome := outcome_of(reply, self.framing)) == "Modbus exception":
                where = f"{reply.exception_code}, {_EXCEPTIONS.get(reply.exception_code, 'see its manual')}; {where}"
            return outcome, where
        state = self.state
        if self.status_alarms or "flow" in state.alarms:
            return "meter alarm", "; ".join(self.status_alarms or [state.alarms["flow"]])
        if reasons := {**state.warnings, **state.alarms}:
            is_own = all(register.startswith("status") for register in reasons)
            return "meter alarm" if is_own else "implausible value", "; ".join(reasons.values())
        if state.lacks_flow_or_total:
            return "meter alarm", "; ".join(state.unavailable.values())
        return None


class MeterLine(ABC):
    """The registers of one address on a bus."""

    address: int
    framing: Framing

    @abstractmethod
    def read(self, read: Read) -> Reply: ...

    @abstractmethod
    def next_sample(self) -> None:
        """Let the reads that follow give the values of another moment."""

    @abstractmethod
    def view(self, profile: Profile, density_15c_kg_m3: float, max_flow_kg_h: float = inf) -> View: ...

    def has(self, profile: Profile, register: str) -> bool:
        return self.read(profile.read_of(profile.registers[register])).outcome == "data"

    def float_table(self, function: int, register: int) -> list[str]:
        """The words at a register and one either side, as a float in each byte order."""
        lines = [f"Function {function}  Words     " + "".join(f"{order:>15}" for order in BYTE_ORDERS)]
        for address in range(max(register - 1, 0), min(register + 2, 0xFFFF)):
            reply = self.read(Read(function, address, 2))
            cells = f"{outcome_of(reply, self.framing)} {reply.exception_code or ''}"
            if reply.outcome == "data":
                values = (decode_value(reply.data, "float32", order) for order in BYTE_ORDERS)
                cells = f"{reply.data.hex(' ', 2)}  " + "".join(
                    f"{v:14.7g}{'*' if density_unit(v) else ' '}" for v in values
                )
            lines.append(f"{address:10}  {cells}".rstrip())
        return [*lines, "* could be a fuel's density"] if any("*" in line for line in lines) else lines


class PolledLine(MeterLine):
    """An address that we ask ourselves. It asks for the same registers only once in each sample."""

    def __init__(self, master: Master, address: int) -> None:
        self.master, self.address, self.framing = master, address, master.framing
        self._exchanges: dict[Read, tuple[Reply, dict[str, bytes]]] = {}

    def next_sample(self) -> None:
        self.master.wait(_SAMPLE_GAP_S)
        self._exchanges.clear()

    def read(self, read: Read) -> Reply:
        if read not in self._exchanges:
            frames: dict[str, bytes] = {}
            self.master.report = frames.__setitem__
            reply = self.master.read(self.address, read)
            if reply.outcome in ("no reply", "bad reply"):
                self.master.wait(LATE_REPLY_S)
            self._exchanges[read] = reply, frames
        return self._exchanges[read][0]

    def view(self, profile: Profile, density_15c_kg_m3: float, max_flow_kg_h: float = inf) -> View:
        view, decoder = View(self.framing), BusDecoder({self.address: profile})
        meter = Flowmeter(profile, density_15c_kg_m3, max_flow_kg_h)
        for read in profile.reads():
            if (reply := self.read(read)).outcome == "data":
                frames = self._exchanges[read][1]
                _, values = decoder.decode(frames["request"].hex(), frames["reply"].hex(), self.master.framing == "tcp")
                view.take(meter, values)
                continue
            view.failures.append((read, reply))
            if outcome_of(reply, self.framing) != "Modbus exception":
                break
        return view


def density_unit(value: float) -> str | None:
    """The unit, if any, in which this number is a plausible density."""
    low, high = PLAUSIBLE_KG_M3
    if isfinite(value):
        for unit, kg_m3 in (("kg/m3", value), ("g/cm3", 1000 * value)):
            if low <= kg_m3 <= high:
                return unit
    return None
