"""What really happened, second by second and in total."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from edge.records.times import iso_time
from edge.sim.craft import BACKBONE, MS_PER_KN, Craft, Main, Weather, bearing_of
from edge.sim.faults import DECLUTCHING, WRONG_CLOCKS, Fault
from edge.sim.motion import Boat, Order

HOME_LAT_DEG, HOME_LON_DEG = 1.2431, 103.7816
M_PER_DEG = 60 * 1852
FIRE_PUMP_SPEED = 0.8  # of rated
FIRE_PUMP_RAMP_S = 15


@dataclass(slots=True)
class Second:
    """The truth from `time_s` until a second later."""

    time_s: int
    elapsed_s: int
    activity: str
    fuel_kg_h: dict[str, float]  # by engine: all that leaves the tank, so a leak too
    rpm: dict[str, float]  # by shaft
    engine_rpm: dict[str, float]  # by main engine: the speed that its shaft would have in gear
    lat_deg: float
    lon_deg: float
    sog_kn: float
    cog_deg: float
    heading_deg: float
    stw_kn: float
    wind_rel_speed_ms: float
    wind_rel_angle_deg: float
    weather: Weather
    priming: bool
    faults: list[Fault]

    def fault(self, kind: str, target: str = "") -> Fault | None:
        for fault in self.faults:
            if fault.kind == kind and fault.target == target:
                return fault
        return None

    @property
    def has_gps_fix(self) -> bool:
        is_lost = any(fault.kind == "gps_lost" or fault.kind in WRONG_CLOCKS for fault in self.faults)
        return not (is_lost or self.fault("bus_cut", BACKBONE))

    def as_row(self) -> dict[str, str]:
        """Named as the columns of samples.csv are."""
        numbers = {f"{engine}_fuel_kg_h": burn for engine, burn in self.fuel_kg_h.items()}
        numbers |= {f"{shaft}_rpm": rpm for shaft, rpm in self.rpm.items()}
        numbers |= {"sog_kn": self.sog_kn, "stw_kn": self.stw_kn, "heading_deg": self.heading_deg}
        columns = ("wind_true_speed_ms", "wind_true_dir_deg", "current_speed_kn", "current_dir_deg")
        numbers |= zip(columns, self.weather, strict=True)
        return {
            "time": iso_time(self.time_s),
            "activity": self.activity,
            **{name: f"{value:.2f}" for name, value in numbers.items()},
            "faults": " ".join(fault.label for fault in self.faults),
        }


def sail(boat: Boat, orders: Iterator[Order], start_s: int, faults: Sequence[Fault]) -> Iterator[Second]:
    shafts = [main.name for main in boat.craft.mains]
    spans = [(fault.span, fault) for fault in faults]
    for elapsed_s, order in enumerate(orders):
        active = [fault for span, fault in spans if elapsed_s in span]
        declutched = {fault.target: fault for fault in active if fault.kind in DECLUTCHING}
        if declutched:
            wanted = zip(shafts, order.rpm, strict=True)
            order = order._replace(rpm=tuple(0.0 if shaft in declutched else rpm for shaft, rpm in wanted))
        boat.follow(order)
        fuel_kg_h, rpm = boat.burn_kg_h.copy(), dict(zip(shafts, boat.rpm, strict=True))
        engine_rpm = rpm.copy()
        for main in boat.craft.mains:
            if main.name in declutched:
                free_rpm, free_kg_h = _out_of_gear(boat.craft, main, declutched[main.name], elapsed_s)
                # The shaft takes some seconds to run down.
                engine_rpm[main.name] = max(rpm[main.name], free_rpm)
                fuel_kg_h[main.name] = max(fuel_kg_h[main.name], free_kg_h)
        for fault in active:
            if fault.kind == "excess_burn":
                fuel_kg_h[str(fault.target)] *= fault.size or 1.0
        for fault in active:
            if fault.kind == "leak":
                fuel_kg_h[str(fault.target)] += fault.size or 0.0
        yield Second(
            time_s=start_s + elapsed_s,
            elapsed_s=elapsed_s,
            activity=order.activity,
            fuel_kg_h=fuel_kg_h,
            rpm=rpm,
            engine_rpm=engine_rpm,
            lat_deg=HOME_LAT_DEG + boat.position_m.real / M_PER_DEG,
            lon_deg=HOME_LON_DEG + boat.position_m.imag / (M_PER_DEG * math.cos(math.radians(HOME_LAT_DEG))),
            sog_kn=abs(boat.ground_ms) / MS_PER_KN,
            cog_deg=bearing_of(boat.ground_ms),
            heading_deg=bearing_of(boat.bow),
            stw_kn=boat.stw_ms / MS_PER_KN,
            wind_rel_speed_ms=abs(boat.air_ms),
            wind_rel_angle_deg=bearing_of(boat.air_ms),
            weather=boat.weather,
            priming=order.priming,
            faults=active,
        )


def _out_of_gear(craft: Craft, main: Main, fault: Fault, elapsed_s: int) -> tuple[float, float]:
    """The speed and burn of an engine that idles, or drives a fire pump."""
    from_an_end_s = min(elapsed_s - fault.span.start, fault.span.stop - elapsed_s)
    pumping = min(from_an_end_s / FIRE_PUMP_RAMP_S, 1.0) if fault.kind == "fire_pump" else 0.0
    rpm = craft.idle_rpm + pumping * (FIRE_PUMP_SPEED * craft.rated_rpm - craft.idle_rpm)
    return rpm, craft.burn_at_load_kg_h(main, rpm, pumping * (fault.size or 0.0))


@dataclass
class Totals:
    """Spans are UTC seconds, and exclude their end."""

    fuel_kg: dict[str, float] = field(default_factory=dict)
    activity_s: Counter[str] = field(default_factory=Counter)
    distance_nm: float = 0.0
    trips: list[tuple[int, int]] = field(default_factory=list)  # each unbroken run of seconds away from `berth`
    faults: dict[str, tuple[int, int]] = field(default_factory=dict)  # by label, from first second to last

    def add(self, second: Second) -> None:
        now_s = second.time_s
        for engine, burn_kg_h in second.fuel_kg_h.items():
            self.fuel_kg[engine] = self.fuel_kg.get(engine, 0.0) + burn_kg_h / 3600
        self.activity_s[second.activity] += 1
        self.distance_nm += second.sog_kn / 3600
        if second.activity != "berth":
            start_s = self.trips.pop()[0] if self.trips and self.trips[-1][1] == now_s else now_s
            self.trips.append((start_s, now_s + 1))
        for fault in second.faults:
            self.faults[fault.label] = (self.faults.get(fault.label, (now_s,))[0], now_s + 1)

    def as_json(self) -> dict[str, object]:
        return {
            "version": 1,
            "fuel_kg": {engine: round(fuel_kg, 3) for engine, fuel_kg in self.fuel_kg.items()},
            "activity_s": self.activity_s,
            "distance_nm": round(self.distance_nm, 3),
            "trips": len(self.trips),
            "trip_spans": [list(map(iso_time, span)) for span in self.trips],
            "faults": {label: list(map(iso_time, span)) for label, span in self.faults.items()},
        }
