"""The times that the GPS receivers tell, and for how long each has kept time."""

from dataclasses import dataclass

from drivers.nmea0183.decode import utc_ms

# Older than this product: a receiver whose week counter has rolled over, or one that has just been reset.
EARLIEST_MS = 1_767_225_600_000  # 2026-01-01
JITTER_MS = 1_500  # how much a sentence's delay may vary, on a busy 4800 baud line
_STALE_MS = 30_000
_MAX_TRACKS = 32


@dataclass
class Track:
    """A run of times from one sentence of one port that advance as our elapsed time does."""

    port: str
    first_utc_ms: int
    first_offset_ms: int  # which later fixes must agree with
    last_utc_ms: int
    heard_ms: int
    position: list[str]  # as the last RMC wrote it; empty for a ZDA

    @property
    def offset_ms(self) -> int:
        """UTC less elapsed time."""
        return self.last_utc_ms - self.heard_ms

    @property
    def kept_ms(self) -> int:
        return self.last_utc_ms - self.first_utc_ms


class Receivers:
    """Give it every NMEA line, with the elapsed time at which it came."""

    def __init__(self) -> None:
        self.too_early_port = ""  # one whose dates are before EARLIEST_MS
        self._tracks: dict[tuple[str, str], Track] = {}

    def hear(self, port: str, line: str, at_ms: int) -> None:
        if (told_ms := utc_ms(line)) is None:
            return
        if told_ms < EARLIEST_MS:
            self.too_early_port = port
            return
        fields = line.rpartition("$")[2].split(",")
        key, position = (port, fields[0]), fields[3:7] if fields[0].endswith("RMC") else []
        track = self._tracks.get(key)
        if track and abs(told_ms - at_ms - track.first_offset_ms) <= JITTER_MS:
            track.last_utc_ms, track.heard_ms, track.position = told_ms, at_ms, position
        elif track or len(self._tracks) < _MAX_TRACKS:
            self._tracks[key] = Track(port, told_ms, told_ms - at_ms, told_ms, at_ms, position)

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
