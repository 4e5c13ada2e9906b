"""Trips, from berth to berth."""

from math import isnan

import numpy as np
from msgspec import Struct, field

from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.activity import ASSIST, BERTH, TRANSIT
from edge.records.channels import ACTIVITIES
from edge.records.types import Trip
from models.physics import STILL_KN

# Turning the shafts at the quay is no trip. One is announced after this much transit or assist.
_UNDER_WAY_S = 30
# A trip survives a restart, but not a night with the power off.
_MAX_GAP_S = 7200


class Underway(Struct):
    """The trip in progress. It is dropped without a record if it ends before it is announced."""

    start_s: int
    end_s: int  # of its last second away from a berth
    distance_nm: float = 0.0
    activity_s: list[int] = field(default_factory=lambda: [0] * len(ACTIVITIES))
    advice: list[float] | None = None  # fuel as sailed, fuel at the economical speed, extra seconds
    berthed_s: int | None = None  # since when it has been at one
    is_announced: bool = False

    def __post_init__(self) -> None:
        # Another version may have saved it with more activities, or fewer.
        self.activity_s = (self.activity_s + [0] * len(ACTIVITIES))[: len(ACTIVITIES)]


class TripState(Struct):
    """The trip in progress, and the start and end of the last one."""

    trip: Underway | None = None
    last_span_s: tuple[int, int] | None = None


class Trips(RowStage):
    """Returns each trip twice: soon after it starts, and with its end. Adds `trip/distance_nm`."""

    state: TripState

    def __init__(self, config: Config) -> None:
        # A ferry's call can be short; a tug may declutch for a moment in mid-job.
        self._berth_s = 20 if config.vessel.type == "ferry" else 90
        self.state = TripState()

    def process(self, rows: Rows) -> list[Trip]:
        activities = rows.value("activity")
        is_wander = (activities == BERTH) & ~(rows.value("motion/sog_kn") >= STILL_KN)
        distances_nm = np.where(is_wander, 0, rows.value("motion/distance_nm"))
        rows.put_work("trip/distance_nm", distances_nm)
        advice = [rows.value(f"advice/{name}") for name in ("transit_kg", "economical_kg", "extra_s")]
        columns = (column.tolist() for column in (rows.time_s, activities, distances_nm, *advice))
        records: list[Trip] = []
        for time_s, activity, distance_nm, *amounts in zip(*columns, strict=True):
            trip = self.state.trip
            if trip and trip.berthed_s is None and activity == BERTH:
                trip.berthed_s = time_s
            # Time with the gateway off counts too: it is often switched off soon after berthing.
            if trip and (time_s - trip.end_s > _MAX_GAP_S or time_s - (trip.berthed_s or time_s) >= self._berth_s):
                records, trip = records + self.close_spans(), None
            if activity > BERTH:
                trip = self.state.trip = trip or Underway(time_s, time_s)
                _extend(trip, time_s, int(activity), distance_nm, amounts)
                under_way_s = trip.activity_s[int(TRANSIT)] + trip.activity_s[int(ASSIST)]
                if under_way_s >= _UNDER_WAY_S and not trip.is_announced:
                    trip.is_announced = True
                    records.append(Trip(trip.start_s))
            elif trip and activity != BERTH and distance_nm > 0:
                trip.distance_nm, trip.end_s = trip.distance_nm + distance_nm, time_s + 1
        return records

    def close_spans(self) -> list[Trip]:
        trip, self.state.trip = self.state.trip, None
        if trip is None or not trip.is_announced:
            return []
        self.state.last_span_s = trip.start_s, trip.end_s
        activity_s = {name: seconds for name, seconds in zip(ACTIVITIES, trip.activity_s, strict=True) if seconds}
        record = Trip(trip.start_s, trip.end_s, round(trip.distance_nm, 4), activity_s)
        if trip.advice:
            record.transit_kg, record.economical_kg = round(trip.advice[0], 3), round(trip.advice[1], 3)
            record.economical_extra_s = round(trip.advice[2])
        return [record]


def _extend(trip: Underway, time_s: int, activity: int, distance_nm: float, advice: list[float]) -> None:
    trip.activity_s[int(BERTH)] += time_s - (trip.berthed_s or time_s)
    trip.activity_s[activity] += 1
    trip.end_s, trip.berthed_s, trip.distance_nm = time_s + 1, None, trip.distance_nm + distance_nm
    if not isnan(advice[0]):
        trip.advice = [old + new for old, new in zip(trip.advice or (0, 0, 0), advice, strict=True)]
