"""Trips, from berth to berth."""

from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.activity import (
    ASSIST,
    BERTH,
    IDLE,
    LONGEST_PAUSE_S,
    MOVING_KN,
    NEEDS_POWER_KN,
    STAY_S,
    TRANSIT,
)
from edge.pipeline.voyage.motion import SAME_PLACE_NM, Position, apart_nm, fixes_deg, ground_speed_kn
from edge.records.channels import ACTIVITIES
from edge.records.types import Trip
from models.physics import STILL_KN

# Turning the shafts at the quay is no trip. One is announced after this much transit or assist, once she has moved.
_UNDER_WAY_S = 30
_BLIND_S = 300  # with the GPS lost for this long under power, nothing can show that she stayed
_ELSEWHERE_S = 15  # longer than a fix jumps for, beside a crane or a ship
_SEEN_S = 30  # a start or an end is seen if the berth is seen within this time of it
_STOP_S = 30  # the least that she takes to come alongside when making way, or to gather way again
# After a longer gap, the sensors that show a berth may be the last to speak.
_GAP_S, _WAKING_S = 120, 15


class _Row(NamedTuple):
    """What a trip takes from one row."""

    time_s: int
    activity: float
    assist_unknown: float
    distance_nm: float
    ground_kn: float
    lat_deg: float
    lon_deg: float
    transit_kg: float
    economical_kg: float
    extra_s: float


class Underway(Struct):
    """The trip in progress. It is dropped without a record if it ends before it is announced."""

    start_s: int
    end_s: int  # of its last second away from a berth
    distance_nm: float = 0.0
    activity_s: list[int] = field(default_factory=lambda: [0] * len(ACTIVITIES))
    advice: list[float] | None = None  # fuel as sailed, fuel at the economical speed, extra seconds
    berthed_s: int | None = None  # since when it has been at one
    is_announced: bool = False
    assist_unknown_s: int = 0  # of the time in `activity_s`
    started_in_gap: bool = False
    may_hide_berth: bool = False
    was_moving: bool = False  # at `end_s`
    # Until it is announced, the evidence that she has gone somewhere:
    origin: Position | None = None
    is_elsewhere: bool = False  # by the last fix
    elsewhere_s: int = 0
    sailed_nm: float = 0.0  # with no fix, and faster than a GPS wanders
    blind_s: int = 0  # under power with no speed

    def __post_init__(self) -> None:
        # Another version may have saved it with more activities, or fewer.
        self.activity_s = (self.activity_s + [0] * len(ACTIVITIES))[: len(ACTIVITIES)]


class TripState(Struct):
    """The trip in progress, and the start and end of the last one."""

    trip: Underway | None = None
    last_span_s: tuple[int, int] | None = None
    time_s: int | None = None
    awake_s: int = 0  # from when the rows after the last gap are whole
    watched_s: int = 0  # rows since the first, or since the last gap
    berth_seen_s: int | None = None  # when she was last seen at a berth


class Trips(RowStage):
    """Returns each trip twice: soon after it starts, and with its end. Adds `trip/distance_nm`."""

    state: TripState

    def __init__(self, config: Config) -> None:
        # A ferry's call can be short; a tug may declutch for a moment in mid-job.
        self._berth_s = 20 if config.vessel.type == "ferry" else STAY_S
        self._is_tug = config.vessel.type == "tug"
        self.state = TripState()

    def process(self, rows: Rows) -> list[Trip]:
        activities = rows.value("activity")
        is_wander = (activities == BERTH) & ~(rows.value("motion/sog_kn") >= STILL_KN)
        distances_nm = np.where(is_wander, 0, rows.value("motion/distance_nm"))
        rows.put_work("trip/distance_nm", distances_nm)
        advice = [rows.value(f"advice/{name}") for name in ("transit_kg", "economical_kg", "extra_s")]
        columns = rows.time_s, activities, rows.value("activity/assist_unknown"), distances_nm, ground_speed_kn(rows)
        records: list[Trip] = []
        for row in map(_Row, *(column.tolist() for column in (*columns, *fixes_deg(rows), *advice))):
            records += self._next(row)
        return records

    def _next(self, row: _Row) -> list[Trip]:
        state, trip, time_s, records = self.state, self.state.trip, row.time_s, []
        if time_s - (state.time_s or time_s) > _GAP_S:
            state.awake_s, state.watched_s = time_s + _WAKING_S, 0
        state.time_s, state.watched_s = time_s, state.watched_s + 1
        if row.activity == BERTH and state.watched_s > _WAKING_S:
            state.berth_seen_s = time_s
        if trip and trip.berthed_s is None and row.activity == BERTH:
            trip.berthed_s = time_s
        # Time with the gateway off counts too: it is often switched off soon after berthing.
        if trip and (time_s - trip.end_s > LONGEST_PAUSE_S or time_s - (trip.berthed_s or time_s) >= self._berth_s):
            records, trip = self.close_spans(), None
        if trip and row.assist_unknown == 1 and not isnan(row.activity):
            trip.assist_unknown_s += 1
        is_waking = 0 < state.awake_s - time_s <= _WAKING_S
        if row.activity > IDLE or (row.activity == IDLE and not (trip and is_waking)):
            trip = state.trip = trip or self._begin(time_s)
            self._note_pause(trip, row)
            _extend(trip, row)
            if not trip.is_announced and _has_gone_somewhere(trip, row):
                trip.is_announced = True
                records.append(Trip(trip.start_s, started_in_gap=trip.started_in_gap))
        elif trip and row.activity != BERTH and row.distance_nm > 0:
            trip.distance_nm += row.distance_nm
            if not is_waking:
                self._note_pause(trip, row)
                trip.end_s = time_s + 1
        return records

    def _begin(self, time_s: int) -> Underway:
        seen_s = self.state.berth_seen_s
        return Underway(time_s, time_s, started_in_gap=seen_s is None or abs(time_s - seen_s) > _SEEN_S)

    def _note_pause(self, trip: Underway, row: _Row) -> None:
        """She is seen under way. If she had time for a stay since she last was, this may be another trip."""
        is_moving = row.ground_kn > NEEDS_POWER_KN
        spare_s = row.time_s - trip.end_s - _STOP_S * (trip.was_moving + is_moving)
        trip.may_hide_berth |= spare_s > self._berth_s
        trip.was_moving = is_moving

    def close_spans(self) -> list[Trip]:
        trip, self.state.trip = self.state.trip, None
        if trip is None or not trip.is_announced:
            return []
        self.state.last_span_s = trip.start_s, trip.end_s
        activity_s = {name: seconds for name, seconds in zip(ACTIVITIES, trip.activity_s, strict=True) if seconds}
        record = Trip(trip.start_s, trip.end_s, round(trip.distance_nm, 4), activity_s)
        record.ended_in_gap = trip.berthed_s is None or trip.berthed_s - trip.end_s > _SEEN_S
        record.started_in_gap, record.may_hide_berth = trip.started_in_gap, trip.may_hide_berth
        unseen_s = trip.end_s - trip.start_s - sum(trip.activity_s)
        record.assist_unknown_s = trip.assist_unknown_s + (unseen_s if self._is_tug and unseen_s > _SEEN_S else 0)
        if trip.advice:
            record.transit_kg, record.economical_kg = round(trip.advice[0], 3), round(trip.advice[1], 3)
            record.economical_extra_s = round(trip.advice[2])
        return [record]


def _extend(trip: Underway, row: _Row) -> None:
    trip.activity_s[int(BERTH)] += row.time_s - (trip.berthed_s or row.time_s)
    trip.activity_s[int(row.activity)] += 1
    trip.end_s, trip.berthed_s = row.time_s + 1, None
    trip.distance_nm += row.distance_nm
    if not isnan(row.transit_kg):
        advice = row.transit_kg, row.economical_kg, row.extra_s
        trip.advice = [old + new for old, new in zip(trip.advice or (0, 0, 0), advice, strict=True)]


def _has_gone_somewhere(trip: Underway, row: _Row) -> bool:
    """Add this row to the evidence. Distance alone will not do, because a GPS's wander at the quay adds up."""
    if not isnan(row.lat_deg):
        trip.origin = trip.origin or (row.lat_deg, row.lon_deg)
        trip.is_elsewhere = apart_nm(trip.origin, (row.lat_deg, row.lon_deg)) > SAME_PLACE_NM
        trip.sailed_nm, trip.blind_s = 0.0, 0
    elif row.ground_kn > MOVING_KN:
        trip.sailed_nm += row.ground_kn / 3600
    trip.elsewhere_s = trip.elsewhere_s + 1 if trip.is_elsewhere else 0
    trip.blind_s += isnan(row.ground_kn) and row.activity > IDLE
    return trip.activity_s[int(TRANSIT)] + trip.activity_s[int(ASSIST)] >= _UNDER_WAY_S and (
        (trip.elsewhere_s >= _ELSEWHERE_S and trip.distance_nm > SAME_PLACE_NM)
        or trip.sailed_nm > SAME_PLACE_NM
        or trip.blind_s >= (_BLIND_S if trip.origin else _UNDER_WAY_S)
    )
