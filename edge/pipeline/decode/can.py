"""NMEA 2000 and J1939 messages to readings."""

from collections.abc import Collection
from itertools import chain
from math import isnan
from typing import NamedTuple, get_args

from msgspec import Struct, field

from drivers.can.listener import BAD_FRAME, Counts, Heard, Listener
from drivers.can.messages import FUEL_COUNTERS, J1939, SHOWS_AN_ENGINE, Message, Topic
from edge.config.ecus import EcuQuantity
from edge.pipeline.align.stage import Collected
from edge.pipeline.decode.can_names import Addresses, CanNames
from edge.pipeline.decode.ecu import DAY_MS, HEARD, RATE, TOTAL, Ecu, note_slow_rate
from edge.pipeline.decode.pace import hold_s
from edge.pipeline.decode.sources import OUT_OF_RANGE, Selector, Sources
from edge.records.channels import Quality
from edge.records.times import iso_time

CONFLICT = "two sources for one engine"
_MAX_BUSES = 32
_HELD_IF_SLOW = ("rpm", "reported_l_h")  # or each pause would look like the ignition being off
_ENGINE = Topic.ENGINE  # looking up an enum's member takes a measurable share of a frame's time
# A spare log or wind sensor, or a display with none plugged in, sends one value for ever.
_MAY_BE_CONSTANT = ("stw_kn", "depth_m", "wind_rel_speed_ms")


class Bus(Struct):
    """What has been heard on one port."""

    listener: Listener = field(default_factory=Listener)
    addresses: Addresses = field(default_factory=Addresses)
    constants: dict[int, float | None] = {}  # by PGN and source: the only value so far, or None once it has moved


class CanState(Struct):
    """The buses, and the engines and tanks on them."""

    buses: dict[str, Bus] = {}  # by port
    engines: dict[str, Ecu] = {}
    fuel_counters: dict[str, str] = {}  # by engine: the one that gives its total
    unlisted_names: dict[str, str] = {}


class _Route(NamedTuple):
    """Where the messages of one address and instance go."""

    name: str
    ecu: Ecu
    source: str
    columns: dict[str, tuple[str, ...]]  # by quantity


class Buses:
    """Turns CAN frames into readings in `out`. A bad frame is counted, and never raises."""

    def __init__(
        self,
        names: CanNames,
        selector: Selector,
        state: CanState,
        sources: Sources,
        out: Collected,
        heard_ports: Collection[str],
    ) -> None:
        self._names, self._offer, self._state = names, selector.offer, state
        self._sources, self._out, self._heard_ports = sources, out, heard_ports
        # Only for speed. A claim, or a port that is heard for the first time, can change whose messages these are.
        self._routes: dict[tuple[str, int, int | None, int], _Route] = {}

    def take_frame(self, counts: Counts, time_ms: int, port: str, text: str) -> bool:
        """Returns whether it was a frame, used or not."""
        bus, bad_frames = self._state.buses.get(port) or self._new_bus(port), counts.get(BAD_FRAME)
        if heard := bus.listener.take_frame(time_ms, text, counts):
            self._take(counts, time_ms, port, bus, heard)
            return True
        return counts.get(BAD_FRAME) == bad_frames

    def take_sentences(self, counts: Counts, time_ms: int, port: str, line: str) -> None:
        bus = self._state.buses.get(port) or self._new_bus(port)
        for heard in bus.listener.take_sentences(time_ms, line, counts):
            self._take(counts, time_ms, port, bus, heard)

    def _new_bus(self, port: str) -> Bus:
        buses = self._state.buses
        if len(buses) >= _MAX_BUSES:
            del buses[next((old for old in buses if old not in self._names.ports), next(iter(buses)))]
            self._routes.clear()
        return buses.setdefault(port, Bus())

    def _take(self, counts: Counts, time_ms: int, port: str, bus: Bus, heard: Heard) -> None:
        pgn, address, message = heard
        topic, in_range = message.topic, True
        if topic is _ENGINE:
            in_range = self._take_engine(counts, time_ms, port, bus, address, message)
        elif topic is Topic.TANK:
            in_range = self._take_tank(time_ms, port, address, message)
        elif topic is Topic.CLAIM:
            bus.addresses.claim(time_ms, address, message.name)
            self._routes.clear()
        elif topic is not Topic.VARIATION and message.readings:
            rank, (name, value) = message.rank, message.readings[0]
            if name in _MAY_BE_CONSTANT and _is_constant(bus.constants, pgn << 8 | address, value):
                rank += 1
            source = f"{address}/{message.rank}"
            in_range = self._offer(self._sources, self._out, time_ms, message.readings, port, source, rank, str(pgn))
        if not in_range:
            counts[OUT_OF_RANGE] = counts.get(OUT_OF_RANGE, 0) + 1

    def _take_tank(self, time_ms: int, port: str, address: int, message: Message) -> bool:
        protocol, number = message.owner(address)
        readings = []
        for quantity, value in message.readings:
            usual = f"tank{number}" if quantity == "level_pct" else f"tank{number}b"
            if name := self._names.unlisted(self._state.unlisted_names, port, protocol, usual, not isnan(value)):
                readings.append((f"{name}_level_pct", value))
        return self._offer(self._sources, self._out, time_ms, readings, port, str(address), 0, "")

    def _take_engine(self, counts: Counts, time_ms: int, port: str, bus: Bus, address: int, message: Message) -> bool:
        key = port, address, message.instance, len(self._heard_ports)
        if (route := self._routes.get(key)) is None:
            if (route := self._route(time_ms, port, bus, address, message)) is None:
                return True
            if bus.addresses.is_settled(address):
                self._routes[key] = route
        name, ecu, source, columns = route
        if source not in ecu.sources:
            self._note_new_source(ecu, source)
        readings, holds, out, second = [], [], self._out, time_ms // 1000
        if second != ecu.heard_ms // 1000 and name in self._names.channels:
            out.readings += (second, out.slot(f"{name}/heard"), HEARD)
        for quantity, value in ecu.believed(time_ms, source, message.readings):
            if quantity in FUEL_COUNTERS:
                chosen = self._state.fuel_counters
                if not isnan(value):
                    chosen[name] = ecu.fuel_counter(time_ms, chosen.get(name, ""), quantity)
                if quantity != chosen.get(name):
                    continue
                quantity = TOTAL
            for column in columns[quantity]:
                readings.append((column, value))
            if quantity in _HELD_IF_SLOW and (sweep_ms := ecu.sweep_ms(time_ms, quantity)) and not isnan(value):
                holds += [(column, hold_s(sweep_ms)) for column in columns[quantity]]
                if quantity == RATE and name in self._names.channels:
                    note_slow_rate(out, name, second, sweep_ms)
        # A real engine's burn can halve within a second, so its readings are not checked against each other.
        in_range = self._offer(self._sources, self._out, time_ms, readings, "", name, 0, "")
        for column, seconds in holds:
            out.holds += (second, out.slot(column), seconds)
        if ecu.rivals and ecu.is_in_conflict(time_ms, source):
            counts[CONFLICT] = counts.get(CONFLICT, 0) + 1
            for column in chain.from_iterable(columns.values()):
                if followed := self._sources.get(column):
                    out.flags += (second, followed.slot, Quality.CONFLICT.value)
        return in_range

    def _route(self, time_ms: int, port: str, bus: Bus, address: int, message: Message) -> _Route | None:
        if (name := self._engine_name(time_ms, port, bus, address, message)) is None:
            return None
        ecu = self._state.engines.setdefault(name, Ecu(_place(port, address, message)))
        columns = self._names.channels.get(name) or {each: (f"{name}_{each}",) for each in get_args(EcuQuantity)}
        return _Route(name, ecu, f"address {address} on {port}", columns)

    def _engine_name(self, time_ms: int, port: str, bus: Bus, address: int, message: Message) -> str | None:
        names = self._names
        protocol, number = message.owner(address)
        first = bus.addresses.first_address(time_ms, address) if protocol == J1939 else number
        # Twins may both ask for one address, so an address in the config means that engine, whoever had it before.
        name = names.listed(port, protocol, number, self._heard_ports)
        if name is None and first != number:
            name = names.listed(port, protocol, first, self._heard_ports)
        if name is not None:
            return name
        quantity, value = message.readings[0]
        is_engine = quantity in SHOWS_AN_ENGINE and not isnan(value)
        return names.unlisted(self._state.unlisted_names, port, protocol, f"engine{first}", is_engine)

    def _note_new_source(self, ecu: Ecu, source: str) -> None:
        """A device that speaks for a new engine may have been given another instance. If not, its conflict returns."""
        ecu.add_source(source)
        for other in self._state.engines.values():
            if source in other.rivals:
                other.rivals = []


def engine_notices(names: CanNames, state: CanState, now_ms: int) -> list[str]:
    """Of the last day, so that an engine that is switched off now is not forgotten."""
    notices = []
    for name, ecu in state.engines.items():
        if ecu.rivals and now_ms - ecu.conflict_ms <= DAY_MS:
            notices.append(
                f"Engine {name} has two sources: {' and '.join(ecu.rivals[:2])}, last heard together at "
                f"{iso_time(int(ecu.conflict_ms // 1000))}. Its own figures are not trusted while they conflict. "
                "Give each engine on the bus its own instance or address."
            )
        if name not in names.channels and now_ms - ecu.heard_ms <= DAY_MS:
            notices.append(
                f"An engine with {ecu.place} is not in the config, so its own fuel figure is in no total. "
                f"Its channels start with {name}_. To count it, give an engine that `ecu`."
            )
    return notices


def _place(port: str, address: int, message: Message) -> str:
    number = f"J1939 address {address}" if message.instance is None else f"NMEA 2000 instance {message.instance}"
    return f"{number} on {port}"


def _is_constant(constants: dict[int, float | None], key: int, value: float) -> bool:
    if not isnan(value) and constants.setdefault(key, value) != value:
        constants[key] = None
    return constants.get(key) is not None
