"""Finding the engines on a bus, for commissioning."""

import time
from collections import Counter
from dataclasses import dataclass, field
from math import isnan

from drivers.can import j1939
from drivers.can.listener import Counts, Heard, Listener
from drivers.can.messages import J1939, NMEA2000, SHOWS_AN_ENGINE, Topic
from drivers.can.receiver import Received, Receiver
from drivers.ports.port import Port

_GATHER_S = 0.1
_MAX_DEVICES = 64  # engines, and tanks


@dataclass
class HeardEngine:
    """All that was said under one engine's number, by however many devices."""

    protocol: str  # "j1939" or "nmea2000"
    id: int  # as in the config: its J1939 address or NMEA 2000 instance
    # By source address: the last value of each quantity, NaN if it was never available. See Topic.ENGINE for names.
    sources: dict[int, dict[str, float]] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, float]:
        """The quantities that were available."""
        return {name: value for each in self.sources.values() for name, value in each.items() if not isnan(value)}

    @property
    def rivals(self) -> list[int]:
        """The addresses that give a quantity which another gives too."""
        given = {
            source: {name for name, value in values.items() if not isnan(value)}
            for source, values in self.sources.items()
        }
        givers = Counter(name for names in given.values() for name in names)
        return sorted(source for source, names in given.items() if any(givers[name] > 1 for name in names))


class BusSurvey:
    """What has been heard on one bus. Give `take` all that its port receives."""

    def __init__(self) -> None:
        self.channels: dict[str, float] = {}  # the last value of each navigation channel
        self.tanks: dict[str, float] = {}  # likewise, by the channel's usual name
        self.protocols: set[str] = set()
        self.counts: Counts = {}  # messages, by their outcome
        self.unsupported = ""  # what the port carries, if it is something that we know and do not read
        self._engines: dict[tuple[str, int], HeardEngine] = {}
        self._listener = Listener()

    @property
    def engines(self) -> list[HeardEngine]:
        return [
            engine
            for _, engine in sorted(self._engines.items())
            if any(name in values for values in engine.sources.values() for name in SHOWS_AN_ENGINE)
        ]

    def take(self, received: Received, time_ms: int) -> None:
        heard = [self._listener.take_frame(time_ms, frame, self.counts) for frame in received.frames]
        for line in received.sentences:
            heard += self._listener.take_sentences(time_ms, line, self.counts)
        for each in filter(None, heard):
            self._add(each)
        self.unsupported = received.unsupported or self.unsupported

    def _add(self, heard: Heard) -> None:
        pgn, source, message = heard
        if message.topic is not Topic.CLAIM:  # which both protocols have
            self.protocols.add(J1939 if pgn in j1939.LAYOUTS else NMEA2000)
        known = {name: value for name, value in message.readings if not isnan(value)}
        key = message.owner(source)
        if message.topic in (Topic.GPS, Topic.SENSOR):
            self.channels |= known
        elif message.topic is Topic.TANK and len(self.tanks) < _MAX_DEVICES:
            self.tanks |= {f"tank{key[1]}{'b' * (name != 'level_pct')}_level_pct": known[name] for name in known}
        elif message.topic is Topic.ENGINE and (key in self._engines or len(self._engines) < _MAX_DEVICES):
            sources = self._engines.setdefault(key, HeardEngine(*key)).sources
            sources[source] = dict(message.readings) | sources.get(source, {}) | known


def survey_bus(port: Port, duration_s: float) -> BusSurvey:
    """Listen to SocketCAN or a gateway for this long, and send nothing. Raises PortError."""
    survey, receiver = BusSurvey(), Receiver(port)
    end_s = time.monotonic() + duration_s
    while time.monotonic() < end_s:
        time.sleep(_GATHER_S)
        if (received := receiver.read()) is not None:
            survey.take(received, round(time.monotonic() * 1000))
    return survey
