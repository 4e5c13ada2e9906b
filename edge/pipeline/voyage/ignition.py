"""Whether an engine runs, by its own controller, which falls silent when the ignition is off."""

from enum import IntEnum
from math import isnan, nan
from typing import NamedTuple

from msgspec import Struct

from edge.records.channels import STOPPED_RPM

_RUNNING_DOWN_SHARE = 0.7  # of the speed that it kept before
_SPEED_MEMORY_S = 30
_LOST_AFTER_S = 20  # one wild fix at the berth must not make the rest of the night unknown


class Ignition(IntEnum):
    """The values of `<engine>/ignition`."""

    UNKNOWN = 0  # it is silent, and may be running
    OFF = 1  # it is silent, and nothing speaks against a stop
    STOPPED = 2
    RUNNING = 3


class OwnReading(NamedTuple):
    """What an engine says of itself in one row. With neither controller nor meter, its tachometer speaks for it."""

    rpm: float = nan
    burn_kg_h: float = nan


class Surroundings(NamedTuple):
    """What other sensors say, while an engine is silent."""

    is_driving: bool  # its shaft turns, its meters show a burn, or nothing else can be driving her
    may_be_driving: bool
    is_key_likely: bool  # a main engine, with the vessel at rest


class IgnitionState(Struct):
    """How the engine last spoke."""

    is_lost: bool = True  # its silence is a failure. So it is at first, when its address may be wrong.
    was_running: bool = False
    steady_rpm: float = 0.0
    driving_s: int = 0


def follow_ignition(state: IgnitionState, said: OwnReading, around: Surroundings) -> Ignition:
    if not (isnan(said.rpm) and isnan(said.burn_kg_h)):
        is_running = said.burn_kg_h > 0 if isnan(said.rpm) else said.rpm >= STOPPED_RPM
        state.was_running = is_running and not said.rpm < _RUNNING_DOWN_SHARE * state.steady_rpm
        if not isnan(said.rpm):
            state.steady_rpm += (said.rpm - state.steady_rpm) / _SPEED_MEMORY_S
        state.is_lost, state.driving_s = False, 0
        return Ignition.RUNNING if is_running else Ignition.STOPPED
    # One key can stop an engine and its controller in the same second, but not in the middle of its work.
    state.is_lost |= state.was_running and not around.is_key_likely
    state.was_running = False
    state.driving_s = state.driving_s + 1 if around.is_driving else 0
    state.is_lost |= state.driving_s > _LOST_AFTER_S
    return Ignition.UNKNOWN if state.is_lost or around.is_driving or around.may_be_driving else Ignition.OFF
