"""Readings for the channels that the config names."""

from collections.abc import Iterable
from math import inf, isnan, nan
from typing import TYPE_CHECKING

from msgspec import Struct, field

from drivers.flowmeters.unavailable import UnavailableCodes
from drivers.nmea0183.decode import ChecksumHistory, Simulators, decode_line, sender_of
from edge.config.load import Config
from edge.config.named import ChannelSettings
from edge.config.units import Conversion, conversions_to
from edge.pipeline.align.stage import Collected
from edge.pipeline.decode.pace import Pace, hold_s
from edge.records.channels import channel

if TYPE_CHECKING:
    from drivers.nmea0183.fields import Number, Parsed

_LONGEST_HOLD_S = 900
_FIRST_SWEEP_MS = 60_000  # until the sensor has shown its own, for its first few readings may be one burst
_MAX_HISTORIES = 20
_SAME: Conversion = (1.0, 0.0)


class ChannelState(Struct):
    """The source that one named channel follows, and its pace."""

    source: str = ""
    valid_until_s: int = 0
    pace: Pace = field(default_factory=Pace)
    checksums: dict[str, ChecksumHistory] = {}  # by source
    problem: str = "has had no reading yet"  # until it has a value


class NamedChannel:
    """Turns one channel's numbers into readings. The first source with a value leads until that is void or stale."""

    def __init__(self, name: str, settings: ChannelSettings) -> None:
        entry = channel(name)
        self.name, self.settings = name, settings
        self._conversions = conversions_to(entry.unit)
        self._stated = self._conversions[settings.unit] if settings.unit else None
        self._low = max(entry.low, -inf if settings.low is None else settings.low)
        self._high = min(entry.high, inf if settings.high is None else settings.high)
        # Such as a sender's volts into a level. Transducers may share a name, so the config must say which it means.
        is_certain = not settings.xdr or "type" in (settings.where or ())
        self._changes_quantity = is_certain and settings.scale != 1
        self._names_letter = "units" in (settings.where or ())  # so its `unit` says what that letter means
        self._is_angle = entry.kind == "angle"
        self._codes = set() if settings.register is None else UnavailableCodes("", settings.modbus_register()).codes

    def conversion(self, units: tuple[str, ...] | None) -> Conversion | None:
        """For a number whose sentence says that it is in one of `units`. None if it is not this channel's quantity."""
        if units is None or not self._conversions:
            return self._stated or _SAME
        for unit in units:
            if unit in self._conversions:
                return self._conversions[unit]
        if self._changes_quantity:
            return self._stated or _SAME
        return None if units and not self._names_letter else self._stated

    def take_register(self, states: dict[str, ChannelState], out: Collected, time_ms: int, number: float) -> None:
        self.take(self.state(states), out, time_ms, "", nan if number in self._codes else number, self._stated or _SAME)

    def void(self, states: dict[str, ChannelState], out: Collected, time_ms: int) -> None:
        """Its device says that its readings are wrong, which it may do just after giving one."""
        self.state(states).pace.is_interrupted = True
        out.retract(time_ms // 1000, out.slot(self.name))
        out.readings += (time_ms // 1000, out.slot(self.name), nan)

    def take(
        self, state: ChannelState, out: Collected, time_ms: int, source: str, number: float, conversion: Conversion
    ) -> None:
        second = time_ms // 1000
        value = (number * self.settings.scale + self.settings.offset) * conversion[0] + conversion[1]
        if source != state.source and second <= state.valid_until_s:
            return
        if self._low <= value <= self._high:
            value, state.problem = value % 360 if self._is_angle else value, ""
        elif not isnan(value):
            value, state.problem = nan, f"reads {value:.6g}, outside its range of {self._low:g} to {self._high:g}"
        if source != state.source:
            if isnan(value):
                return
            state.source, state.pace = source, Pace()
        pace = state.pace
        pace.note_each_second(time_ms)
        sweep_ms = pace.sweep_ms if pace.is_known else max(pace.sweep_ms, _FIRST_SWEEP_MS)
        for_s = self.settings.max_age_s or min(hold_s(sweep_ms), _LONGEST_HOLD_S)
        state.valid_until_s = 0 if isnan(value) else second + for_s
        slot = out.slot(self.name)
        out.readings += (second, slot, value)
        out.holds += (second, slot, for_s)

    def state(self, states: dict[str, ChannelState]) -> ChannelState:
        return states.get(self.name) or states.setdefault(self.name, ChannelState())


def channel_notices(names: Iterable[str], states: dict[str, ChannelState]) -> list[str]:
    """For each channel that a mistake in the config may be keeping empty."""
    return [f"Channel {name} {problem}." for name in names if (problem := states.get(name, ChannelState()).problem)]


class NamedSentences:
    """Finds the named channels' numbers in NMEA lines. It is false, and imports nothing, if the config names none."""

    def __init__(self, config: Config) -> None:
        self._channels: dict[str, list[tuple[str, NamedChannel]]] = {}  # by kind of sentence, each with its talker
        self._ports = set(config.ports)
        if named := {name: settings for name, settings in config.channels.items() if settings.register is None}:
            from drivers.nmea0183.fields import parse_line, split_talker

            self._parse_line = parse_line
            for name, settings in named.items():
                talker, kind = split_talker(settings.sentence or "XDR")
                self._channels.setdefault(kind, []).append((talker, NamedChannel(name, settings)))
        # A talker's sentence and a maker's both have these three letters in their address.
        self._marks = {kind[:3] for kind in self._channels}

    def __bool__(self) -> bool:
        return bool(self._channels)

    def take(
        self,
        states: dict[str, ChannelState],
        simulators: Simulators,
        out: Collected,
        time_ms: int,
        port: str,
        line: str,
    ) -> None:
        if not any(map(line.__contains__, self._marks)):
            return
        said = decode_line(line) if simulators.until_ms else ()
        made_up = {each.address for each in said if simulators.made_up(time_ms, port, each)}
        sender = f"{port} {sender_of(line)}"
        for parsed in self._parse_line(line):
            for talker, named in self._channels.get(parsed.kind, ()):
                # Another logger's recording does not use our port names.
                is_on_port = named.settings.port in (None, port) or port not in self._ports
                if is_on_port and parsed.address.startswith(talker):
                    numbers = list(_numbers(named.settings, parsed))
                    if parsed.address in made_up:
                        numbers = [number._replace(value=nan) for number in numbers]
                    _take_numbers(named, named.state(states), out, time_ms, sender, parsed, numbers)


def _take_numbers(
    named: NamedChannel,
    state: ChannelState,
    out: Collected,
    time_ms: int,
    sender: str,
    parsed: "Parsed",
    numbers: list["Number"],
) -> None:
    fitting = [number for number in numbers if named.conversion(number.units)]
    # Of several transducers with one name, one that states its unit goes before those that leave it empty.
    fitting = [number for number in fitting if number.units] or fitting
    if len({number.subject for number in fitting}) > 1:
        state.problem = "fits several transducers of that name: choose one by its type, with `where`"
        return
    for number in fitting or numbers:
        source = f"{sender} {number.subject}"
        if len(state.checksums) >= _MAX_HISTORIES:  # junk can invent talkers without end
            state.checksums.clear()
        if state.checksums.setdefault(source, ChecksumHistory()).accepts(parsed):
            conversion = named.conversion(number.units)
            if not (conversion or isnan(number.value)) and (source == state.source or not state.source):
                state.problem = f"comes in {' or '.join(number.units or ()) or 'no known unit'}, which does not fit it"
            named.take(state, out, time_ms, source, number.value if conversion else nan, conversion or _SAME)


def _numbers(settings: ChannelSettings, parsed: "Parsed") -> Iterable["Number"]:
    if settings.xdr:
        return parsed.transducers(settings.xdr, settings.where or {})
    number = parsed.number(str(settings.field), settings.where or {})
    return [number] if number else []
