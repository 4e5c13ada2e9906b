"""A small plant with exact meters: one main engine with supply and return, and a generator."""

import struct
from dataclasses import dataclass, field

from tests.support.frames import NOON_S, krohne_events, sentence

PLANT = """
[vessel]
id = "test"
type = "tug"
timezone = "Pacific/Auckland"
displacement_t = 512

[ports.fuel]
url = "/dev/ttyS1"
protocol = "modbus"

[meters]
feed = { port = "fuel", address = 1, profile = "krohne-mfc400" }
spill = { port = "fuel", address = 2, profile = "krohne-mfc400" }
gen = { port = "fuel", address = 3, profile = "krohne-mfc400" }

[engines]
main = { role = "propulsion", supply = "feed", return = "spill" }
gen = { role = "auxiliary", meter = "gen" }

[shafts]
main = { source = "S0", engine = "main", rated_kw = 1000, rated_rpm = 300 }
"""


@dataclass
class Controller:
    """An engine's own, on J1939. A counter that is None is not sent."""

    address: int
    share: float = 1.0  # of the true burn that it reports
    total_l: float | None = None
    hours_h: float | None = None
    counts: bool = True
    says_l_h: float | None = None
    says_rpm: float | None = None
    every_s: int = 1
    hours_step_h: float = 0.05
    age_s: int = 0

    def second(self, rpm, burn_kg_h):
        rate_l_h = self.share * burn_kg_h / 0.85
        self.age_s += 1
        data = {
            0x0CF004: b"\xff" * 3 + struct.pack("<H", round(8 * (rpm if self.says_rpm is None else self.says_rpm))),
            0x18FEF2: struct.pack("<H", round(20 * (rate_l_h if self.says_l_h is None else self.says_l_h))),
        }
        if self.total_l is not None:
            self.total_l += self.counts * rate_l_h / 3600
            data[0x18FEE9] = b"\xff" * 4 + struct.pack("<I", int(2 * self.total_l))
        if self.hours_h is not None:
            self.hours_h += bool(rpm) / 3600
            data[0x18FEE5] = struct.pack("<I", round(20 * (self.hours_h - self.hours_h % self.hours_step_h)))
        if self.age_s % self.every_s:
            return []
        return [f"{key:06X}{self.address:02X}#{body.hex().upper():F<16}" for key, body in data.items()]


@dataclass
class Plant:
    """Set the fields, then `run` for a while. The sets hold meter names."""

    time_s: int = NOON_S
    rpm: float = 200
    sog_kn: float = 8
    burn_kg_h: float = 72
    spill_kg_h: float = 360
    gen_kg_h: float = 18
    totals_kg: dict = field(default_factory=lambda: {"feed": 5000.0, "spill": 4000.0, "gen": 900.0})
    is_gateway_on: bool = True
    silent: set = field(default_factory=set)
    in_alarm: set = field(default_factory=set)
    held: set = field(default_factory=set)
    without_totaliser: set = field(default_factory=set)
    shares: dict = field(default_factory=dict)  # of its line's flow that a meter sees
    densities_kg_m3: dict = field(default_factory=dict)
    warning: set = field(default_factory=set)
    tachometer: str = "S,0"  # empty for none
    controllers: dict = field(default_factory=dict)  # by engine, each heard on J1939
    unheard: set = field(default_factory=set)  # engines whose controllers are silent
    north_nm: float | None = None  # give it a value, and the GPS sends her position
    burnt_kg: dict = field(default_factory=lambda: {"main": [], "gen": []})  # in each second
    events: list = field(default_factory=list)

    @property
    def true_kg(self):
        return {name: sum(amounts) for name, amounts in self.burnt_kg.items()}

    def run(self, seconds, **changes):
        """`changes` last for this run only."""
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        for _ in range(seconds):
            self._second()
        vars(self).update(before)
        return self

    def boot(self, clock="gps", error_s=0):
        """The gateway starts, with its clock this far ahead."""
        self.time_s += error_s
        self.events += [(self.time_s * 1000, "-", "boot", ""), (self.time_s * 1000, "-", "clock", f"0 {clock}")]
        return self

    def set_clock(self, step_s):
        self.time_s += step_s
        self.events.append((self.time_s * 1000, "-", "clock", f"{step_s * 1000} gps"))
        return self

    def _second(self):
        time_ms, events = self.time_s * 1000, []
        flows = {"feed": self.spill_kg_h + self.burn_kg_h, "spill": self.spill_kg_h, "gen": self.gen_kg_h}
        self.burnt_kg["main"].append(self.burn_kg_h / 3600)
        self.burnt_kg["gen"].append(self.gen_kg_h / 3600)
        for address, (name, line_kg_h) in enumerate(flows.items(), 1):
            flow_kg_h = line_kg_h * self.shares.get(name, 1)
            self.totals_kg[name] += 0 if name in self.held else flow_kg_h / 3600
            if self.is_gateway_on and name not in self.silent:
                total_kg = None if name in self.without_totaliser else self.totals_kg[name]
                status = 128 * (name in self.in_alarm) + 32 * (name in self.warning)
                density_kg_m3 = self.densities_kg_m3.get(name, 840.0)
                events += krohne_events(time_ms + 100 * address, address, flow_kg_h, total_kg, status, density_kg_m3)
        if self.north_nm is not None:
            self.north_nm += self.sog_kn / 3600
        work = {"main": (7 * self.rpm, self.burn_kg_h), "gen": (1500 * bool(self.gen_kg_h), self.gen_kg_h)}
        for name, controller in self.controllers.items():
            frames = controller.second(*work[name])
            if self.is_gateway_on and name not in self.unheard:
                events += [(time_ms + 900, "engines", "can", frame) for frame in frames]
        if self.is_gateway_on:
            if self.tachometer:
                self.events.append((time_ms + 10, "nav", "nmea", sentence(f"ERRPM,{self.tachometer},{self.rpm},,A")))
            self.events.append((time_ms + 20, "nav", "nmea", sentence(f"GPVTG,90.0,T,,M,{self.sog_kn},N,,K,A")))
            if self.north_nm is not None:
                fix = f"GPGGA,120000,01{self.north_nm:07.4f},N,10345.000,E,1,9,1,3,M,4,M,,"
                self.events.append((time_ms + 30, "nav", "nmea", sentence(fix)))
            self.events += events
        self.time_s += 1
