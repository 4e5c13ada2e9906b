"""The times that the GPS receivers tell, and for how long each has kept time."""

from dataclasses import dataclass

from drivers.can.gps_time import GpsTimes
from drivers.nmea0183.decode import GOOD, Simulators, decode_line, utc_ms
from edge.records.events import CAN, NMEA, Event

# Older than this product: a receiver whose week counter has rolled over, or one that has just been reset.
EARLIEST_MS = 1_767_225_600_000  # 2026-01-01
JITTER_MS = 1_500  # how much a sentence's delay may vary, on a busy 4800 baud line
_STALE_MS = 30_000
_MAX_TRACKS = 32


@dataclass
class Track:
    """A run of times from one sentence or message of one port that advance as our elapsed time does."""

    port: str
    first_utc_ms: int
    first_offset_ms: int  # which later fixes must agree with
    last_utc_ms: int
    heard_ms: int
    position: list[str]  # as the last RMC wrote it; empty for any other kind

    @property
    def offset_ms(self) -> int:
        """UTC less elapsed time."""
        return self.last_utc_ms - self.heard_ms

    @property
    def kept_ms(self) -> int:
        return self.last_utc_ms - self.first_utc_ms


class Receivers:
    """Give it every event of the ports, stamped with elapsed time."""

    def __init__(self) -> None:
        self.too_early_port = ""  # one whose dates are before EARLIEST_MS
        self._tracks: dict[tuple[str, str], Track] = {}
        self._can, self._simulators = GpsTimes(), Simulators()

    def hear(self, event: Event) -> None:
        at_ms, port, kind, payload = event
        if kind == NMEA and self._is_made_up(at_ms, port, payload):
            return
        if kind == NMEA and (told_ms := utc_ms(payload)) is not None:
            name, *fields = payload.rpartition("$")[2].split(",")
            self._note(port, name, told_ms, at_ms, fields[2:6] if name.endswith("RMC") else [])
        elif kind in (NMEA, CAN):
            for name, told_ms in (self._can.in_frame if kind == CAN else self._can.in_line)(at_ms, port, payload):
                self._note(port, name, told_ms, at_ms, [])

    def nearest_first(self, offset_ms: float, elapsed_ms: int) -> list[Track]:
        """Of two receivers that disagree, the one nearer to our own time leads, so they never take turns."""
        self._tracks = {key: track for key, track in self._tracks.items() if elapsed_ms - track.heard_ms < _STALE_MS}
        return sorted(self._tracks.values(), key=lambda track: abs(track.first_offset_ms - offset_ms))

    def is_seconded(self, track: Track) -> bool:
        """Whether another receiver tells the same time. One that is wired to two ports gives both the same position."""
        return bool(track.position) and any(
            other.port != track.port
            and other.last_utc_ms == track.last_utc_ms
            and other.position not in ([], track.position)
            for other in self._tracks.values()
        )

    def _is_made_up(self, at_ms: int, port: str, line: str) -> bool:
        """Whether it is from a receiver in simulation mode, whose times are then forgotten: a ZDA may come first."""
        sentences = (each for each in decode_line(line) if each.outcome is GOOD)
        talkers = {each.address[:2] for each in sentences if self._simulators.made_up(at_ms, port, each)}
        for key in [key for key in self._tracks if key[0] == port and key[1][:2] in talkers] if talkers else ():
            del self._tracks[key]
        return bool(talkers)

    def _note(self, port: str, name: str, told_ms: int, at_ms: int, position: list[str]) -> None:
        if told_ms < EARLIEST_MS:
            self.too_early_port = port
            return
        track = self._tracks.get(key := (port, name))
        if track and abs(told_ms - at_ms - track.first_offset_ms) <= JITTER_MS:
            track.last_utc_ms, track.heard_ms, track.position = told_ms, at_ms, position
        elif track or len(self._tracks) < _MAX_TRACKS:
            self._tracks[key] = Track(port, told_ms, told_ms - at_ms, told_ms, at_ms, position)
