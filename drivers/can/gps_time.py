"""The time that GPS receivers tell on NMEA 2000, for setting a clock or dating a recording."""

from drivers.can.listener import Heard, Listener
from drivers.can.sentences import is_wrapped

_TIME_PGNS = ("F010", "F805")  # 126992 and 129029, as they show in an identifier
_MAX_PORTS = 32


class GpsTimes:
    """Give it every frame and line in order. A receiver whose fix is lost or simulated tells no time.

    Each result is a name for the message and its sender, and UTC in milliseconds.
    """

    def __init__(self) -> None:
        self._listeners: dict[str, Listener] = {}

    def in_frame(self, time_ms: int, port: str, text: str) -> list[tuple[str, int]]:
        if text[2:6].upper() not in _TIME_PGNS:
            return []
        heard = self._listener(port).take_frame(time_ms, text, {})
        return _times([heard] if heard else [])

    def in_line(self, time_ms: int, port: str, line: str) -> list[tuple[str, int]]:
        return _times(self._listener(port).take_sentences(time_ms, line, {})) if is_wrapped(line) else []

    def _listener(self, port: str) -> Listener:
        if port not in self._listeners and len(self._listeners) >= _MAX_PORTS:
            self._listeners.clear()
        return self._listeners.get(port) or self._listeners.setdefault(port, Listener())


def _times(heard: list[Heard]) -> list[tuple[str, int]]:
    return [(f"{pgn} from {source}", message.utc_ms) for pgn, source, message in heard if message.utc_ms is not None]
