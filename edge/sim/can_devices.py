"""The devices on a vessel's CAN buses: the engines' controllers, and a GPS, compass and wind sensor."""

from collections.abc import Callable, Iterator
from random import Random

from edge.sim import frames
from edge.sim.craft import BACKBONE, Controller, Craft, bearing_of, towards
from edge.sim.sentences import Line
from edge.sim.truth import M_PER_DEG, Second

FUEL_KG_L = 0.85  # the gateway's figure for MGO, so that a controller's bias is its only error
BIAS_PCT = (2.0, 5.0)  # the least and the most, either way
RUN_ON_S = 5  # a controller stays on this long after its engine has stopped
GENERATOR_RPM = 1500
FULL_LOAD_KG_KWH = 0.21
_GPS, _COMPASS, _WIND_SENSOR, _GENERATOR = 28, 35, 105, 16  # addresses on the backbone
_FRAME_MS = 1  # a frame takes about half of this at 250,000 bit/s


class Ecu:
    """An engine's controller. It is on only with the ignition, and counts whether or not anyone hears it."""

    def __init__(self, craft: Craft, fitted: Controller, random: Random) -> None:
        self.fitted = fitted
        self.gain = 1 + random.choice((-1, 1)) * random.uniform(*BIAS_PCT) / 100
        self._craft, self._gauss = craft, random.gauss
        self._serial = random.getrandbits(21)
        self._total_l, self._running_s = random.uniform(2_000, 40_000), random.randrange(10**6, 10**7)
        self._rpm = self._rate_l_h = self._load_pct = 0.0
        self._on_s = 0  # since the ignition was switched on
        self._stopped_s = RUN_ON_S + 1
        self._sequence = 0

    def advance(self, second: Second) -> None:
        engine = self.fitted.engine
        self._total_l += self._rate_l_h / 3600
        self._running_s += self._rpm > 0
        burn_kg_h = second.fuel_kg_h[engine]
        self._rate_l_h = self.gain * burn_kg_h / FUEL_KG_L
        self._load_pct = min(100 * burn_kg_h / (FULL_LOAD_KG_KWH * self._craft.rating_kw(engine)), 100)
        if engine in second.engine_rpm:
            self._rpm = second.engine_rpm[engine] * (self._craft.gear_ratio or 1)
        else:
            self._rpm = GENERATOR_RPM if burn_kg_h else 0.0
        self._stopped_s = 0 if self._rpm else self._stopped_s + 1
        self._on_s = self._on_s + 1 if self._stopped_s <= RUN_ON_S else 0

    def frames(self, second: Second, into_second_s: float, with_counters: bool) -> list[str]:
        engine = self.fitted.engine
        if not self._on_s or second.fault("ecu_silent", engine):
            return []
        rpm = self._rpm and abs(self._gauss(self._rpm, 2))
        rate_l_h = None if second.fault("ecu_no_rate", engine) else self._rate_l_h * self._gauss(1, 0.01)
        total_l = self._total_l + self._rate_l_h * into_second_s / 3600 if with_counters else None
        is_j1939 = self.fitted.bus != BACKBONE
        sent = (self._j1939 if is_j1939 else self._nmea2000)(rpm, rate_l_h, total_l)
        if self._on_s == 1 and with_counters and not into_second_s:
            sent.insert(0, frames.address_claim(self.fitted.id if is_j1939 else _GENERATOR, self._serial))
        return sent

    def _j1939(self, rpm: float, rate_l_h: float | None, total_l: float | None) -> list[str]:
        source = self.fitted.id
        sent = [frames.j1939_speed(source, rpm), frames.j1939_fuel_rate(source, rate_l_h)]
        if total_l is not None:
            total = frames.j1939_fine_total if self.fitted.has_fine_counter else frames.j1939_total
            sent += [total(source, total_l), frames.j1939_hours(source, self._running_s)]
            sent.append(frames.j1939_load(source, self._load_pct))
        return sent

    def _nmea2000(self, rpm: float, rate_l_h: float | None, total_l: float | None) -> list[str]:
        instance = self.fitted.id
        self._sequence += 1
        sent = [frames.engine_speed(_GENERATOR, instance, rpm)]
        sent += frames.engine_readings(_GENERATOR, self._sequence, instance, rate_l_h, self._running_s, self._load_pct)
        if total_l is not None:
            sent += frames.engine_trip(_GENERATOR, self._sequence // 2, instance, total_l)
        return sent


class CanDevices:
    """All of them, which on a vessel with no CAN is none. Give it every second, in order."""

    def __init__(self, craft: Craft, random_for: Callable[[str], Random]) -> None:
        self.ecus = [Ecu(craft, fitted, random_for(f"{fitted.engine} ecu")) for fitted in craft.controllers]
        self._has_backbone = BACKBONE in craft.buses
        self._gauss = random_for("backbone").gauss
        self._fixes = 0

    def advance(self, second: Second) -> None:
        for ecu in self.ecus:
            ecu.advance(second)

    def frames(self, second: Second, from_s: float = 0.0) -> list[Line]:
        """One round, in order of time. The GPS stamps it `from_s` into the second."""
        return sorted(
            (at_ms + index * _FRAME_MS, bus, frame)
            for at_ms, bus, burst in self._bursts(second, from_s)
            if not second.fault("bus_cut", bus)
            for index, frame in enumerate(burst)
        )

    def _bursts(self, second: Second, from_s: float) -> Iterator[tuple[int, str, list[str]]]:
        if self._has_backbone:
            yield 15, BACKBONE, self._navigation(second, from_s)
        for ecu in self.ecus:
            yield 200, ecu.fitted.bus, ecu.frames(second, from_s, with_counters=True)
            yield 700, ecu.fitted.bus, ecu.frames(second, from_s, with_counters=False)

    def _navigation(self, second: Second, from_s: float) -> list[str]:
        gauss = self._gauss
        self._fixes += 1
        position_deg = gauss(second.lat_deg, 1 / M_PER_DEG), gauss(second.lon_deg, 1 / M_PER_DEG)
        sent = frames.gnss_fix(_GPS, self._fixes, second.time_s + from_s, position_deg if second.has_gps_fix else None)
        ground_kn = towards(second.sog_kn, second.cog_deg) + complex(gauss(0, 0.05), gauss(0, 0.05))
        if second.has_gps_fix:
            sent.append(frames.course_and_speed(_GPS, bearing_of(ground_kn), abs(ground_kn)))
        sent.append(frames.true_heading(_COMPASS, gauss(second.heading_deg, 0.2)))
        wind = abs(gauss(second.wind_rel_speed_ms, 0.4)), gauss(second.wind_rel_angle_deg, 4.5)
        sent.append(frames.apparent_wind(_WIND_SENSOR, None if second.fault("wind_failed") else wind))
        return sent
