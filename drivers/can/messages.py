"""What a decoded message says, in the product's units, on either kind of bus."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

# A name and its value. NaN is an error or "not available" code.
Readings = tuple[tuple[str, float], ...]
# The names of an engine's fuel counters, the most useful first. A trip counter can be reset from the helm.
FUEL_COUNTERS = ("fine_total_l", "total_l", "fine_trip_l", "trip_l")
SHOWS_AN_ENGINE = ("rpm", "reported_l_h")  # a dashboard may send hours too
J1939, NMEA2000 = "j1939", "nmea2000"


class Topic(Enum):
    ENGINE = auto()  # readings are rpm, load_pct, reported_l_h, hours_h and the FUEL_COUNTERS
    TANK = auto()  # readings are level_pct and second_level_pct, of fuel tanks only
    GPS = auto()  # readings are channels, and count only while their source has a real fix
    SENSOR = auto()  # readings are channels
    VARIATION = auto()  # the one reading is variation_deg, east positive
    CLAIM = auto()  # a device takes an address


class Message(Struct, frozen=True, gc=False):
    """One PGN's content. The fields after `readings` are set only by the PGNs that have them."""

    topic: Topic
    readings: Readings = ()
    instance: int | None = None  # of an engine or a tank. J1939 has none: there, the source address tells them apart.
    rank: int = 0  # among sources of one quantity, the lowest leads
    is_magnetic: bool = False  # the last reading is a bearing that still needs the variation
    has_fix: bool | None = None
    utc_ms: int | None = None
    name: int = 0  # the 64-bit NAME of the device that claims an address

    def owner(self, source: int) -> tuple[str, int]:
        """The protocol, and the number that its engine or tank has there."""
        return (J1939, source) if self.instance is None else (NMEA2000, self.instance)


class Layout(NamedTuple):
    """How to read one PGN. `read` gets at least `size` bytes, and returns None if they say nothing that we use."""

    read: Callable[[bytes], Message | None]
    size: int
    period_ms: int = 0  # at which the standard has it sent; 0 if it is sent on request, or devices differ widely
    is_fast: bool = False
