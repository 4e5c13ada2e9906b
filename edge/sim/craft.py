"""The simulated vessels: what each is fitted with, and how it moves and burns fuel.

The figures are plausible for each kind of craft and were fitted to none. The formulas differ on purpose from those of
the product's models, so that a model cannot score well by being the simulator.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

MS_PER_KN = 1852 / 3600
AIR_KG_M3 = 1.2
THRUST_LOST_AT_SPEED = 0.55  # of the bollard thrust, at full rpm and top speed
TORQUE_LOST_AT_SPEED = 0.16
MAKE_WITHOUT_TOTALISER = "siemens-fc410"
BACKBONE = "backbone"  # the NMEA 2000 bus, which also carries the navigation. Any other bus is J1939.


def towards(length: float, bearing_deg: float) -> complex:
    """North + i east."""
    return cmath.rect(length, math.radians(bearing_deg))


def bearing_of(vector: complex) -> float:
    return math.degrees(cmath.phase(vector)) % 360


class Weather(NamedTuple):
    wind_ms: float = 0.0
    wind_from_deg: float = 0.0
    current_kn: float = 0.0
    current_to_deg: float = 0.0


CALM = Weather()


class SteadyState(NamedTuple):
    rpm: float
    stw_kn: float
    sog_kn: float
    fuel_kg_h: float  # of all the propulsion engines


@dataclass(frozen=True)
class Meter:
    name: str
    make: str
    engine: str
    line: str  # "supply", "return" or "meter", which measures consumption

    @property
    def has_totaliser(self) -> bool:
        return self.make != MAKE_WITHOUT_TOTALISER


@dataclass(frozen=True)
class Controller:
    """An engine's own controller, which reports on a CAN bus."""

    engine: str
    bus: str
    id: int  # its J1939 source address, or its NMEA 2000 instance
    has_fine_counter: bool = False  # on J1939, it counts millilitres and not half litres


@dataclass(frozen=True)
class Main:
    """A propulsion engine, and its shaft of the same name."""

    name: str
    rpm_number: int | None  # in the RPM sentence; None if the shaft has no sensor
    sfoc_g_kwh: float


@dataclass(frozen=True)
class Craft:
    type: str
    displacement_t: float
    top_speed_kn: float
    bollard_kn: float  # kilonewtons, all shafts together
    windage_m2: float  # frontal area times drag coefficient
    rated_kw: float  # each engine
    rated_rpm: float
    idle_rpm: float
    friction_kg_h: float  # an engine's burn at idle speed with no load
    generator_kg_h: float
    mains: tuple[Main, ...]
    meters: tuple[Meter, ...]  # in the order of their Modbus addresses, from 1
    sentences: tuple[str, ...]
    double_ended: bool = False
    gear_ratio: float | None = None  # set where the tachometers are on the engines, and not on the shafts
    thirst: float = 1.0  # a factor on the main engines' burn
    states_ratings: bool = False  # the config gives each engine's rated power
    controllers: tuple[Controller, ...] = ()

    @property
    def engines(self) -> list[str]:
        return list(dict.fromkeys([*self.metered_engines, *(each.engine for each in self.controllers)]))

    @property
    def metered_engines(self) -> list[str]:
        return list(dict.fromkeys(meter.engine for meter in self.meters))

    @property
    def buses(self) -> list[str]:
        return list(dict.fromkeys(controller.bus for controller in self.controllers))

    def meters_of(self, engine: str) -> list[Meter]:
        return [meter for meter in self.meters if meter.engine == engine]

    def has_tachometer(self, engine: str) -> bool:
        return any(main.name == engine and main.rpm_number is not None for main in self.mains)

    def rating_kw(self, engine: str) -> float:
        """A generator runs at about half its rating."""
        return self.rated_kw if any(main.name == engine for main in self.mains) else 10 * self.generator_kg_h

    def surge_force_n(self, rpm: float, stw_ms: float, air_ms: complex) -> float:
        """Thrust less resistance. `air_ms` is the apparent wind, real from ahead."""
        turns, speed = rpm / self.rated_rpm, stw_ms / (self.top_speed_kn * MS_PER_KN)
        thrust = turns * (turns - THRUST_LOST_AT_SPEED * speed)
        # Wave making takes over near the top speed.
        water = (1 - THRUST_LOST_AT_SPEED) * speed * abs(speed) * (0.6 + 0.4 * speed**4)
        return 1000 * self.bollard_kn * (thrust - water) - 0.5 * AIR_KG_M3 * self.windage_m2 * abs(air_ms) * air_ms.real

    def burn_kg_h(self, main: Main, rpm: float, stw_ms: float) -> float:
        if rpm <= 0:
            return 0.0
        turns = rpm / self.rated_rpm
        advance = min(max(stw_ms / (self.top_speed_kn * MS_PER_KN * turns), 0.0), 1.5)
        return self.burn_at_load_kg_h(main, rpm, 0.97 * turns**3 * (1 - TORQUE_LOST_AT_SPEED * advance))

    def burn_at_load_kg_h(self, main: Main, rpm: float, load: float) -> float:
        """`load` is a share of the rated power."""
        sfoc_g_kwh = main.sfoc_g_kwh * (1 + 0.3 * (load - 0.8) ** 2)
        friction_kg_h = self.friction_kg_h * math.sqrt(rpm / self.idle_rpm)
        return self.thirst * (friction_kg_h + load * self.rated_kw * sfoc_g_kwh / 1000)

    def steady_state(self, rpm: float, weather: Weather = CALM, course_deg: float = 0.0) -> SteadyState:
        """Where speed and burn settle with every shaft at `rpm`, steering to make good `course_deg`."""
        current_ms = towards(weather.current_kn * MS_PER_KN, weather.current_to_deg - course_deg)
        wind_ms = towards(weather.wind_ms, weather.wind_from_deg - course_deg)

        def resistance_left_n(stw_ms: float) -> float:
            bow = crab(stw_ms, current_ms)
            return -self.surge_force_n(rpm, stw_ms, (wind_ms + stw_ms * bow + current_ms) / bow)

        stw_ms = _root(resistance_left_n, 0.0, 2 * self.top_speed_kn * MS_PER_KN)
        sog_ms = (stw_ms * crab(stw_ms, current_ms) + current_ms).real
        fuel_kg_h = sum(self.burn_kg_h(main, rpm, stw_ms) for main in self.mains)
        return SteadyState(rpm, stw_ms / MS_PER_KN, sog_ms / MS_PER_KN, fuel_kg_h)

    def at_speed(self, sog_kn: float, weather: Weather = CALM, course_deg: float = 0.0) -> SteadyState:
        """The steady state at a speed over ground, or the nearest that lies between idle and rated rpm."""
        rpm = _root(
            lambda rpm: self.steady_state(rpm, weather, course_deg).sog_kn - sog_kn, self.idle_rpm, self.rated_rpm
        )
        return self.steady_state(rpm, weather, course_deg)


def crab(stw_ms: float, current_ms: complex) -> complex:
    """The heading that cancels the current's cross part. Both are relative to the course."""
    return cmath.rect(1, -math.asin(min(max(current_ms.imag / max(stw_ms, 0.5), -0.7), 0.7)))


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    for _ in range(32):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return (low + high) / 2


def _pair(engine: str, make: str) -> tuple[Meter, ...]:
    return tuple(Meter(f"{engine}_{line}", make, engine, line) for line in ("supply", "return"))


_GENERATOR_METER = Meter("gen", "siemens-mass6000", "gen", "meter")

TUG = Craft(
    type="tug",
    displacement_t=590,
    top_speed_kn=12.8,
    bollard_kn=580,
    windage_m2=75,
    rated_kw=1800,
    rated_rpm=250,
    idle_rpm=68,
    friction_kg_h=10.5,
    generator_kg_h=12.0,
    mains=(Main("port", 2, 199), Main("stbd", 1, 191)),
    meters=(*_pair("port", "krohne-mfc400"), *_pair("stbd", "eh-promass-83"), _GENERATOR_METER),
    sentences=("RMC", "HDT", "VHW", "RPM", "MWV"),
)
FERRY = Craft(
    type="ferry",
    displacement_t=310,
    top_speed_kn=14.0,
    bollard_kn=190,
    windage_m2=70,
    rated_kw=750,
    rated_rpm=420,
    idle_rpm=130,
    friction_kg_h=5.5,
    generator_kg_h=8.0,
    mains=(Main("port", 2, 203), Main("stbd", 1, 208)),
    meters=(*_pair("port", "micro-motion"), *_pair("stbd", "siemens-fc410"), _GENERATOR_METER),
    sentences=("RMC", "HDT", "VHW", "VDR", "DPT", "RPM", "MWV"),
)
DOUBLE_ENDER = replace(
    FERRY,
    double_ended=True,
    mains=(Main("fore", 2, 203), Main("aft", 1, 208)),
    meters=(*_pair("fore", "micro-motion"), *_pair("aft", "siemens-fc410"), _GENERATOR_METER),
)
LAUNCH = Craft(
    type="launch",
    displacement_t=19,
    top_speed_kn=17.0,
    bollard_kn=34,
    windage_m2=8,
    rated_kw=330,
    rated_rpm=1100,
    idle_rpm=300,
    friction_kg_h=1.6,
    generator_kg_h=0.0,
    mains=(Main("main", None, 214),),
    meters=(Meter("main", "micro-motion", "main", "meter"),),
    sentences=("RMC",),
)
WORKBOAT = Craft(
    type="workboat",
    displacement_t=75,
    top_speed_kn=13.0,
    bollard_kn=105,
    windage_m2=22,
    rated_kw=450,
    rated_rpm=600,
    idle_rpm=200,
    friction_kg_h=2.4,
    generator_kg_h=4.0,
    mains=(Main("port", None, 209), Main("stbd", None, 212)),
    meters=(),
    sentences=(),
    gear_ratio=3.0,
    # Twins often have one address, each on a bus of its own.
    controllers=(
        Controller("port", "port_bus", 0, has_fine_counter=True),
        Controller("stbd", "stbd_bus", 0),
        Controller("gen", BACKBONE, 2),
    ),
)
CRAFT = {"tug": TUG, "ferry": FERRY, "double-ender": DOUBLE_ENDER, "launch": LAUNCH, "workboat": WORKBOAT}
