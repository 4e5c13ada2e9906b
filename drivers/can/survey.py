"""Finding the engines on a bus, for commissioning."""

import time
from dataclasses import dataclass, field
from math import isnan

from drivers.can.listener import Counts, Heard, Listener
from drivers.can.messages import SHOWS_AN_ENGINE, Topic
from drivers.can.receiver import Receiver
from drivers.ports.port import Port

_GATHER_S = 0.1


@dataclass
class HeardEngine:
    protocol: str  # "j1939" or "nmea2000"
    id: int  # as in the config: its J1939 address or NMEA 2000 instance
    # By source address: the last value of each quantity, NaN if it was never available. See Topic.ENGINE for names.
    sources: dict[int, dict[str, float]] = field(default_factory=dict)


@dataclass
class BusSurvey:
    engines: list[HeardEngine] = field(default_factory=list)
    channels: dict[str, float] = field(default_factory=dict)  # the last value of each navigation channel
    counts: Counts = field(default_factory=dict)  # messages, by their outcome
    junk_bytes: int = 0
    unsupported: str = ""  # what the port carries, if it is something that we know and do not read

    def add(self, heard: Heard) -> None:
        _, source, message = heard
        if message.topic in (Topic.GPS, Topic.SENSOR):
            self.channels |= {name: value for name, value in message.readings if not isnan(value)}
        if message.topic is not Topic.ENGINE:
            return
        key = message.owner(source)
        engine = next((each for each in self.engines if (each.protocol, each.id) == key), None)
        if engine is None:
            if message.readings[0][0] not in SHOWS_AN_ENGINE:
                return
            self.engines.append(engine := HeardEngine(*key))
        values = engine.sources.setdefault(source, {})
        values |= {name: value for name, value in message.readings if name not in values or not isnan(value)}


def survey_bus(port: Port, duration_s: float) -> BusSurvey:
    """Listen to SocketCAN or a gateway for this long, and send nothing. Raises PortError."""
    survey, receiver, listener = BusSurvey(), Receiver(port), Listener()
    end_s = time.monotonic() + duration_s
    while time.monotonic() < end_s:
        time.sleep(_GATHER_S)
        if (received := receiver.read()) is None:
            continue
        time_ms = round(time.monotonic() * 1000)
        heard = [listener.take_frame(time_ms, frame, survey.counts) for frame in received.frames]
        for line in received.sentences:
            heard += listener.take_sentences(time_ms, line, survey.counts)
        for each in filter(None, heard):
            survey.add(each)
        survey.junk_bytes += len(received.junk)
        survey.unsupported = received.unsupported or survey.unsupported
    survey.engines.sort(key=lambda engine: (engine.protocol, engine.id))
    return survey
