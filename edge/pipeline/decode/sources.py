"""Choosing among sources: one leads each channel, and another takes over when it fails."""

from collections.abc import Iterable
from math import inf, isnan, nan

from msgspec import Struct

from edge.config.load import Config
from edge.pipeline.align.stage import Collected
from edge.records.channels import Quality, channel

OUT_OF_RANGE = "value out of range"
# A multiplexer that echoes a line does so at once.
_ECHO_MS = 20
_MAX_RIVALS = 64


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


Sources = dict[str, ChannelSource]  # by channel


class Selector:
    """Passes on the readings of each channel's leading source, whatever protocol they came in."""

    def __init__(self, config: Config) -> None:
        self._wind_offsets_deg = {name: port.wind_offset_deg for name, port in config.ports.items()}
        # Another logger's recording does not use our port names.
        offsets_deg = set(self._wind_offsets_deg.values()) - {0}
        self._other_offset_deg = offsets_deg.pop() if len(offsets_deg) == 1 else 0.0

    def offer(
        self,
        sources: Sources,
        out: Collected,
        time_ms: int,
        readings: Iterable[tuple[str, float]],
        port: str,
        source: str,
        rank: int,
        address: str,
    ) -> bool:
        """Take one message's readings, named by channel. Returns whether each was inside its channel's range.

        `port` and `source` name the instrument, and the lowest `rank` leads. `address` names the kind of message: two
        of one kind in one second are checked for an echo or a contradiction, unless it is empty.
        """
        second, in_range = time_ms // 1000, True
        for name, value in readings:
            is_void = isnan(value)
            followed = sources.get(name)
            if followed is None:
                if is_void:
                    continue
                followed = sources[name] = _new_source(out, name)
            if not is_void and not followed.low <= value <= followed.high:
                in_range = False
                is_void, value = True, nan
            elif followed.is_angle:
                if name == "wind_rel_angle_deg":
                    value += self._wind_offsets_deg.get(port, self._other_offset_deg)
                value = (value - followed.low) % 360 + followed.low
            if followed.source != source or followed.port != port:
                if is_void or not _takes_over(followed, time_ms, port, source, rank):
                    continue
                out.retract(second, followed.slot)
            elif address and followed.valid_ms >= second * 1000 and followed.address == address:
                # A stamp on the whole second comes from a coarse clock, and says nothing of echoes.
                if value == followed.value and time_ms - followed.valid_ms <= _ECHO_MS and time_ms % 1000:
                    out.flags += (second, followed.slot, Quality.DUPLICATE.value)
                    continue
                if abs(value - followed.value) > followed.small_change and _contradicts(followed, value):
                    out.flags += (second, followed.slot, Quality.CONFLICT.value)
            followed.rank, followed.address, followed.value = rank, address, value
            followed.valid_ms = -inf if is_void else time_ms
            out.readings += (second, followed.slot, value)
        return in_range


def _new_source(out: Collected, name: str) -> ChannelSource:
    entry = channel(name)
    small_change = 50 * 10.0**-entry.decimals
    return ChannelSource(
        out.slot(name), entry.low, entry.high, entry.kind == "angle", entry.max_age_s * 1000, small_change
    )


def _takes_over(followed: ChannelSource, time_ms: int, port: str, source: str, rank: int) -> bool:
    if time_ms - followed.valid_ms <= followed.max_age_ms:
        if rank >= followed.rank:
            return False
        # A better source that speaks too seldom to stay fresh would only alternate with this one.
        rival = f"{port} {source}"
        if rival not in followed.rivals_ms and len(followed.rivals_ms) >= _MAX_RIVALS:
            followed.rivals_ms.clear()
        last_ms = followed.rivals_ms.get(rival, time_ms)
        followed.rivals_ms[rival] = time_ms
        if time_ms - last_ms > followed.max_age_ms:
            return False
    followed.port, followed.source = port, source
    return True


def _contradicts(followed: ChannelSource, value: float) -> bool:
    """Whether two readings of one second are further apart than the real thing can move."""
    if followed.is_angle:
        return abs((value - followed.value + 180) % 360 - 180) > 60
    return abs(value - followed.value) > 0.3 * max(abs(value), abs(followed.value))
