"""The scenarios: each is a run of orders, one a second, that watches the boat to know when she has arrived."""

import math
from collections.abc import Iterable, Iterator
from itertools import repeat
from random import Random
from typing import NamedTuple

from edge.sim.craft import towards
from edge.sim.motion import Boat, Order

Orders = Iterator[Order]
DAY_S = 86_400
SHIFT_S = 14 * 3600  # of every 24 hours; she lies at the berth for the rest
SHORT_S = 1200
HOUR_SCALE = 0.4  # of a full day's distances and waits, so that an hour holds more than one job
PUSH_S = 12
# No job is begun that might not be over in the time left.
LONGEST_JOB_S = {"tug": 7200, "ferry": 3000, "launch": 3600, "workboat": 4500}


class Transit(NamedTuple):
    distance_nm: float
    course_deg: float
    sog_kn: float


class Skipper:
    def __init__(self, boat: Boat, random: Random) -> None:
        self._boat, self._craft = boat, boat.craft
        self._between = random.uniform
        self._random = random
        self._fairway_deg = random.uniform(0, 360)
        self._route_nm = random.uniform(1.4, 2.2)
        self._scale = 1.0
        self.moored = Order("berth", self._all(0))

    def day(self, duration_s: int) -> Orders:
        yield from self._wait(self.moored, 240, 600)
        while True:
            yield from self._job()
            now_s, job_s = self._boat.elapsed_s, LONGEST_JOB_S[self._craft.type]
            if now_s + job_s > duration_s:
                return
            if now_s % DAY_S + job_s > SHIFT_S:
                yield from repeat(self.moored, DAY_S - now_s % DAY_S)

    def hour(self) -> Orders:
        """Small jobs, one after another and without end."""
        self._scale = HOUR_SCALE
        yield from self._wait(self.moored, 240, 600)
        while True:
            yield from self._job()

    def short(self) -> Orders:
        site_m = towards(1852 * 0.045 * self._craft.top_speed_kn, self._fairway_deg)
        yield from repeat(self.moored, 60)
        if self._craft.type == "ferry":
            for berth_m in (site_m, 0j):
                yield from repeat(self._holding(), 150)
                yield from self._cross(berth_m, 0.75)
            yield from repeat(self._holding(), 120)
            return
        yield from repeat(self._idling(), 60)
        yield from self._run_to(site_m, 0.72)
        yield from repeat(self._idling(), 100)
        if self._craft.type == "tug":
            for share, seconds in ((0.55, 70), (0.4, 50), (1.0, PUSH_S), (0.4, 50), (0.8, 60)):
                yield from repeat(Order("assist", self._all(share), drift_ms=0.3j), seconds)
        yield from self._run_to(0j, 0.85)
        yield from repeat(self._idling(), 70)

    def commissioning(self) -> Orders:
        """Alongside: everything stopped, fuel pumped round, then each engine alone."""
        dead = self.moored._replace(generator=False)
        yield from repeat(dead, 120)
        yield from repeat(dead._replace(priming=True), 120)
        for alone in self._craft.mains:
            yield from repeat(dead, 40)
            for rpm in (self._craft.idle_rpm, 0.45 * self._craft.rated_rpm):
                speeds = tuple(rpm if main is alone else 0.0 for main in self._craft.mains)
                yield from repeat(dead._replace(activity=self._alongside_running(), rpm=speeds), 120)
        yield from repeat(dead, 40)
        if self._craft.generator_kg_h:
            yield from repeat(self.moored, 300)

    def transits(self, transits: Iterable[Transit]) -> Orders:
        """One trip for each, at the rpm that gives its speed in the weather at its start."""
        for distance_nm, course_deg, sog_kn in transits:
            yield from repeat(self.moored, 180)
            self._boat.bow = towards(1, course_deg)
            share = self._craft.at_speed(sog_kn, self._boat.weather, course_deg).rpm / self._craft.rated_rpm
            yield from self._cross(self._boat.position_m + towards(1852 * distance_nm, course_deg), share)
        yield from repeat(self.moored, 180)

    def _job(self) -> Orders:
        return {"tug": self._tug_job, "ferry": self._ferry_round}.get(self._craft.type, self._errand)()

    def _tug_job(self) -> Orders:
        yield from self._wait(self._idling(), 120, 240)
        yield from self._passage(self._site_m(1.5, 3.2))
        yield from self._wait(self._idling(), 180, 900)
        yield from self._assist(self._scale * self._between(1100, 2000))
        yield from self._passage(0j)
        yield from self._wait(self._idling(), 100, 200)
        yield from self._wait(self.moored, 600, 1500)

    def _ferry_round(self) -> Orders:
        for berth_m in (towards(1852 * self._scale * self._route_nm, self._fairway_deg), 0j):
            yield from self._wait(self._holding(), 240, 480)
            yield from self._cross(berth_m, self._between(0.62, 0.92))
        yield from self._wait(self._holding(), 60, 120)
        if self._random.random() < 0.25:
            yield from self._wait(self.moored, 600, 1200)

    def _errand(self) -> Orders:
        yield from self._wait(self._idling(), 60, 150)
        yield from self._passage(self._site_m(1.0, 3.0))
        yield from self._wait(self._idling(), 150, 500)
        yield from self._passage(0j)
        yield from self._wait(self._idling(), 60, 120)
        yield from self._wait(self.moored, 500, 1800)

    def _assist(self, duration_s: float) -> Orders:
        """A pilot's orders: steps of power, unequal between the shafts, and short pushes with all she has."""
        end_s = self._boat.elapsed_s + duration_s
        ship_deg = self._between(0, 360)
        while self._boat.elapsed_s < end_s:
            share = self._random.choice((0.37, 0.37, 0.42, 0.55, 0.62, 0.72, 0.84, 0.95))
            rpm = tuple(speed * self._between(0.96, 1.04) for speed in self._all(share))
            order = Order("assist", rpm, drift_ms=towards(self._between(0.1, 0.9), ship_deg + self._between(-40, 40)))
            yield from repeat(order, round(self._between(25, 130)))
            if self._random.random() < 0.2:
                yield from repeat(order._replace(rpm=self._all(1.0)), PUSH_S)

    def _passage(self, end_m: complex) -> Orders:
        """Two legs, each at its own speed."""
        start_m = self._boat.position_m
        turn_m = start_m + (end_m - start_m) * complex(self._between(0.35, 0.65), self._between(-0.15, 0.15))
        for waypoint_m in (turn_m, end_m):
            yield from self._run_to(waypoint_m, self._between(0.5, 0.92))

    def _run_to(self, waypoint_m: complex, share: float) -> Orders:
        order = Order("transit", self._all(share), waypoint_m)
        # Against a stream that she cannot stem, she gives up at what would be half a knot.
        for _ in range(math.ceil(4 * abs(waypoint_m - self._boat.position_m))):
            if abs(waypoint_m - self._boat.position_m) < 30 + 14 * abs(self._boat.ground_ms):
                return
            yield order

    def _cross(self, berth_m: complex, share: float) -> Orders:
        yield from self._run_to(berth_m, share)
        while abs(self._boat.ground_ms) > 0.25:
            yield self._idling()._replace(activity="transit")

    def _site_m(self, nearest_nm: float, farthest_nm: float) -> complex:
        distance_nm = self._scale * self._between(nearest_nm, farthest_nm)
        return towards(1852 * distance_nm, self._fairway_deg + self._between(-50, 50))

    def _wait(self, order: Order, shortest_s: float, longest_s: float) -> Orders:
        return repeat(order, round(self._scale * self._between(shortest_s, longest_s)))

    def _idling(self) -> Order:
        return Order("idle", self._all(self._craft.idle_rpm / self._craft.rated_rpm))

    def _holding(self) -> Order:
        """A ferry pushes against her ramp instead of making fast."""
        return Order("berth", self._all(0.38))

    def _alongside_running(self) -> str:
        return "berth" if self._craft.type == "ferry" else "idle"

    def _all(self, share: float) -> tuple[float, ...]:
        return (share * self._craft.rated_rpm,) * len(self._craft.mains)
