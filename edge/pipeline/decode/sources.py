"""NMEA lines to readings: one source leads each channel, and another takes over when it fails."""

from math import inf, isnan, nan

from msgspec import Struct, field

from drivers.nmea0183.decode import CUT, GOOD, NOT_NMEA, OTHER, ChecksumHistory, Sentence, decode_line
from edge.config.load import Config
from edge.pipeline.align.stage import Collected
from edge.records.channels import Quality, channel

OUT_OF_RANGE = "value out of range"
# A multiplexer that echoes a line does so at once.
_ECHO_MS = 20
_MAX_ADDRESSES = 500


class ChannelSource(Struct):
    """A channel, and the source that it follows."""

    slot: int
    low: float
    high: float
    is_angle: bool
    max_age_ms: int
    small_change: float
    port: str = ""
    source: str = ""
    rank: int = 0
    address: str = ""
    value: float = nan
    valid_ms: float = -inf
    rivals_ms: dict[str, int] = {}  # when each better-ranked source was last heard


class SensorState(Struct):
    """Which source each channel follows, and how each sentence usually arrives."""

    sources: dict[str, ChannelSource] = field(default_factory=dict, name="leads")  # by channel
    checksums: dict[str, dict[str, ChecksumHistory]] = field(default_factory=dict, name="habits")  # by port, address


class Sensors:
    """Turns NMEA lines into readings. A bad line is counted, and never raises."""

    def __init__(self, config: Config) -> None:
        self._shaft_names = {shaft.source: name for name, shaft in config.shafts.items()}
        self._wind_offsets_deg = {name: port.wind_offset_deg for name, port in config.ports.items()}
        # Another logger's recording does not use our port names.
        offsets_deg = set(self._wind_offsets_deg.values()) - {0}
        self._other_offset_deg = offsets_deg.pop() if len(offsets_deg) == 1 else 0.0

    def take(
        self, state: SensorState, out: Collected, counts: dict[str, int], time_ms: int, port: str, line: str
    ) -> bool:
        """Decode one line. Returns whether it held a sentence, used or not."""
        is_heard = False
        for sentence in decode_line(line):
            outcome = sentence.outcome
            if outcome is GOOD:
                is_heard = True
                try:
                    history = state.checksums[port][sentence.address]
                except KeyError:
                    history = _new_history(state, port, sentence.address)
                if not history.accepts(sentence):
                    outcome = CUT
                elif not self._take_readings(state.sources, out, time_ms, port, sentence):
                    outcome = OUT_OF_RANGE
            elif outcome is not NOT_NMEA:
                is_heard = is_heard or outcome is OTHER
            counts[outcome] = counts.get(outcome, 0) + 1
        return is_heard

    def _take_readings(
        self, sources: dict[str, ChannelSource], out: Collected, time_ms: int, port: str, said: Sentence
    ) -> bool:
        """Returns whether every reading was inside its channel's range."""
        second, in_range = time_ms // 1000, True
        for name, value in said.readings:
            is_void = isnan(value)
            followed = sources.get(name)
            if followed is None:
                followed = None if is_void else self._new_source(sources, out, name)
                if followed is None:
                    continue
            if not is_void and not followed.low <= value <= followed.high:
                in_range = False
                is_void, value = True, nan
            elif followed.is_angle:
                if name == "wind_rel_angle_deg":
                    value += self._wind_offsets_deg.get(port, self._other_offset_deg)
                value = (value - followed.low) % 360 + followed.low
            if followed.source != said.source or followed.port != port:
                if is_void or not _takes_over(followed, time_ms, port, said):
                    continue
                out.retract(second, followed.slot)
            elif followed.valid_ms >= second * 1000 and followed.address == said.address:
                # A stamp on the whole second comes from a coarse clock, and says nothing of echoes.
                if value == followed.value and time_ms - followed.valid_ms <= _ECHO_MS and time_ms % 1000:
                    out.flags += (second, followed.slot, Quality.DUPLICATE.value)
                    continue
                if abs(value - followed.value) > followed.small_change and _contradicts(followed, value):
                    out.flags += (second, followed.slot, Quality.CONFLICT.value)
            followed.address, followed.value = said.address, value
            followed.valid_ms = -inf if is_void else time_ms
            out.readings += (second, followed.slot, value)
        return in_range

    def _new_source(self, sources: dict[str, ChannelSource], out: Collected, name: str) -> ChannelSource | None:
        source, _, quantity = name.partition("_")
        column = name
        if source[0] in "SE":
            unmapped = f"{'shaft' if source[0] == 'S' else 'engine'}{source[1:]}"
            if source not in self._shaft_names and unmapped in self._shaft_names.values():
                return None  # the config gave this name to another source
            column = f"{self._shaft_names.get(source, unmapped)}_{quantity}"
        entry = channel(column)
        small_change = 50 * 10.0**-entry.decimals
        sources[name] = ChannelSource(
            out.slot(column), entry.low, entry.high, entry.kind == "angle", entry.max_age_s * 1000, small_change
        )
        return sources[name]


def _new_history(state: SensorState, port: str, address: str) -> ChecksumHistory:
    checksums = state.checksums.setdefault(port, {})
    if len(checksums) >= _MAX_ADDRESSES:  # junk can invent talkers without end
        checksums.clear()
    return checksums.setdefault(address, ChecksumHistory())


def _takes_over(followed: ChannelSource, time_ms: int, port: str, said: Sentence) -> bool:
    if time_ms - followed.valid_ms <= followed.max_age_ms:
        if said.rank >= followed.rank:
            return False
        # A better source that speaks too seldom to stay fresh would only alternate with this one.
        rival = f"{port} {said.source}"
        last_ms = followed.rivals_ms.get(rival, time_ms)
        followed.rivals_ms[rival] = time_ms
        if time_ms - last_ms > followed.max_age_ms:
            return False
    followed.port, followed.source, followed.rank = port, said.source, said.rank
    return True


def _contradicts(followed: ChannelSource, value: float) -> bool:
    """Whether two readings of one second are further apart than the real thing can move."""
    if followed.is_angle:
        return abs((value - followed.value + 180) % 360 - 180) > 60
    return abs(value - followed.value) > 0.3 * max(abs(value), abs(followed.value))
