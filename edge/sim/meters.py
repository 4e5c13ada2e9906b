"""The flowmeters in the fuel lines, and how they answer on Modbus."""

from dataclasses import replace
from functools import lru_cache
from random import Random
from struct import pack, unpack

from pymodbus.framer.base import FramerRTU

from edge.sim.craft import Craft, Meter
from edge.sim.faults import Fault
from edge.sim.registers import MAKES, Reading
from edge.sim.truth import Second

SPIKE_SHARE = 0.003
# One standard deviation, as a share of the flow. The return line is the noisier: it carries the injectors' pulses.
NOISE = {"supply": 0.004, "return": 0.007, "meter": 0.012}
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE = 1, 2, 3
# The register and its bit: out of specification, and tube partly filled.
AIR_WARNINGS = {"krohne-mfc400": (30502, 0x20), "siemens-fc410": (3015, 0x40)}
ALL_ZERO = Reading(density_kg_m3=1e-60, temperature_c=0.0)  # the density divides, and is 0 as a float32


@lru_cache(maxsize=256)
def rtu_frame(address: int, pdu: bytes) -> bytes:
    body = bytes([address]) + pdu
    return body + FramerRTU.compute_CRC(body).to_bytes(2)


def line_flow_kg_h(craft: Craft, meter: Meter, second: Second) -> float:
    """What passes through the meter, wherever it was fitted."""
    engine, line = meter.engine, meter.line
    if second.faults:
        if engine in second.rpm and second.fault("swapped_sides"):
            engine = next(other for other in second.rpm if other != engine)
        if second.fault("swapped_supply_return", meter.engine):
            line = "return" if line == "supply" else "supply"
    if line == "meter":
        return second.fuel_kg_h[engine]
    # The engine drives the pump, which delivers far more than is burnt.
    turns = second.engine_rpm[engine] / craft.rated_rpm
    spill_kg_h = craft.rated_kw * (0.2 * second.priming + min(turns, 0.2) + 0.24 * turns)
    return spill_kg_h + (second.fuel_kg_h[engine] if line == "supply" else 0.0)


def faults_of(meter: Meter, second: Second) -> list[Fault]:
    """Those aimed at the meter or at its engine."""
    return [fault for fault in second.faults if fault.target in (meter.name, meter.engine)]


def is_unpowered(meter: Meter, second: Second) -> bool:
    """It then neither answers nor counts."""
    for fault in second.faults:
        if fault.kind == "blackout" and second.elapsed_s < fault.span.stop - (fault.size or 0):
            return True
    kinds = [fault.kind for fault in faults_of(meter, second)]
    is_switched_off = "engine_powered" in kinds and not second.engine_rpm[meter.engine]
    return is_switched_off or "unpowered" in kinds or "replaced" in kinds


def is_silent(meter: Meter, second: Second) -> bool:
    return bool(second.faults and (second.fault("silent", meter.name) or is_unpowered(meter, second)))


class Flowmeter:
    def __init__(self, craft: Craft, meter: Meter, address: int, random: Random) -> None:
        self.name, self.address, self.make = meter.name, address, MAKES[meter.make]
        self.total_kg = random.uniform(2_000, 9_000) if meter.line == "meter" else random.uniform(40_000, 200_000)
        self.meter, self._craft, self._random = meter, craft, random
        self._counting_kg_h = 0.0
        self._warm_c = 46.0 if meter.line == "return" else 32.0
        self._temperature_c = 29.0
        self._reading = Reading(temperature_c=self._temperature_c)
        self._kinds: list[str] = []  # of its faults in this second
        self._false_total_kg: float | None = None  # for the next reading of the totaliser alone

    def advance(self, second: Second) -> None:
        """Count the second that has passed, and measure this one."""
        self.total_kg += self._counting_kg_h / 3600
        random = self._random
        flow_kg_h = line_flow_kg_h(self._craft, self.meter, second)
        self._temperature_c += ((self._warm_c if flow_kg_h else 29.0) - self._temperature_c) / 600
        density_kg_m3 = 851.5 - 0.71 * (self._temperature_c - 15) + 0.1 * random.random()
        # With no flow, the low-flow cut-off gives exactly zero.
        shown_kg_h = flow_kg_h * random.gauss(1, NOISE[self.meter.line])
        if random.random() < SPIKE_SHARE:
            shown_kg_h *= random.choice((random.uniform(0.1, 0.7), random.uniform(1.3, 2.4)))
        last, self._reading = self._reading, Reading(shown_kg_h, density_kg_m3, self._temperature_c)
        self._counting_kg_h, self._kinds = flow_kg_h, []
        if second.faults:
            faults = faults_of(self.meter, second)
            self._kinds = [fault.kind for fault in faults]
            # What happens in the pipe comes before what the transmitter makes of it.
            for fault in sorted(faults, key=lambda fault: fault.kind in ("zero_offset", "wrong_unit", "frozen")):
                self._misread(fault, last)
                self._upset_total(fault, second.elapsed_s)
            self._hold(last)
            if is_unpowered(self.meter, second):
                self._counting_kg_h = 0.0

    def total_at_kg(self, into_second_s: float) -> float:
        return self.total_kg + self._counting_kg_h * into_second_s / 3600

    def answer(self, request: bytes, into_second_s: float) -> bytes:
        """The reply to a request; both are without address and checksum."""
        function = request[0]
        if function not in (3, 4):
            return bytes([function | 0x80, ILLEGAL_FUNCTION])
        address, words = unpack(">HH", request[1:]) if len(request) == 5 else (0, 0)
        if not 1 <= words <= 125:
            return bytes([function | 0x80, ILLEGAL_VALUE])
        self._reading.total_kg = self.total_at_kg(into_second_s)
        reading = ALL_ZERO if "zeros" in self._kinds else self._reading
        if (data := self._registers(reading, function, address, words)) is None:
            return bytes([function | 0x80, ILLEGAL_ADDRESS])
        if self._false_total_kg is not None:
            false = self._registers(replace(reading, total_kg=self._false_total_kg), function, address, words)
            if false and false != data:
                data, self._false_total_kg = false, None
        if self._kinds:
            data = self._with_codes(data, address)
        return pack("BB", function, len(data)) + data

    def _misread(self, fault: Fault, last: Reading) -> None:
        reading, size = self._reading, fault.size or 0.0
        match fault.kind:
            case "zero_offset":
                self._counting_kg_h += size
                reading.flow_kg_h += self._random.gauss(size, 0.1)
            case "wrong_unit":
                reading.flow_kg_h *= size
            case "frozen":
                reading.flow_kg_h = last.flow_kg_h
            case "total_wrong_unit":
                self._counting_kg_h *= size
            case "calibration":
                self._scale(1 + size / 100)
            case "backwards":
                self._scale(-1.0)
            case "bypass":
                self._scale(1 - size)
            case "air" | "air_warning":
                self._scale(1 - size)
                reading.density_kg_m3 *= 1 - size

    def _scale(self, factor: float) -> None:
        self._reading.flow_kg_h *= factor
        self._counting_kg_h *= factor

    def _upset_total(self, fault: Fault, elapsed_s: int) -> None:
        match fault.kind:
            case "total_reset" if elapsed_s == fault.start_s:
                self.total_kg = 0.0
            case "replaced" if elapsed_s == fault.start_s:
                self.total_kg = max(self.total_kg + (fault.size or 0.0), 0.0)
            case "total_wild":
                self._false_total_kg = self.total_kg + (fault.size or 0.0)
            case "total_zero":
                self._false_total_kg = 0.0

    def _hold(self, last: Reading) -> None:
        """What is frozen or stopped stays so, whatever else is wrong."""
        kinds = self._kinds
        if "frozen_total_held" in kinds or "frozen_total_runs" in kinds:
            self._reading = last
            self._counting_kg_h = last.flow_kg_h if "frozen_total_runs" in kinds else 0.0
        self._reading.alarm = "alarm_total_held" in kinds
        if self._reading.alarm:
            self._counting_kg_h = 0.0

    def _registers(self, reading: Reading, function: int, address: int, words: int) -> bytes | None:
        for functions, first, content in self.make.blocks:
            if function in functions and 0 <= (skip := address - first) < 125:
                data = content(reading)[2 * skip : 2 * (skip + words)]
                if len(data) == 2 * words:
                    return data
        return None

    def _with_codes(self, data: bytes, address: int) -> bytes:
        """The registers from `address` on, with the bits of a warning or of a flow that is not available."""
        raised = []
        if "air_warning" in self._kinds:
            raised.append(AIR_WARNINGS[self.meter.make])
        if "flow_not_available" in self._kinds:
            _, flow_address, _ = self.make.polls[0]
            raised += [(flow_address, 0xFFFF), (flow_address + 1, 0xFFFF)]
        words = list(unpack(f">{len(data) // 2}H", data))
        for register, bits in raised:
            if 0 <= register - address < len(words):
                words[register - address] |= bits
        return pack(f">{len(words)}H", *words)
