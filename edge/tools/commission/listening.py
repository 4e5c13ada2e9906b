"""Hearing what a port says unasked: NMEA sentences, another Modbus master, noise or nothing."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite

from drivers.modbus.master import Master
from drivers.nmea0183.decode import BAD_CHECKSUM, GOOD, NOT_NMEA, OTHER, decode_line
from drivers.nmea0183.framer import LineFramer
from drivers.ports.endpoint import Endpoint
from drivers.ports.port import Port

Show = Callable[[str], None]  # replaces the live view

BAUDS = (4800, 38400, 9600, 19200, 115200, 57600, 2400, 1200)
# Instruments and pollers speak at least every second or two.
_SILENCE_S, _TRIAL_S = 3.0, 2.2
_GLANCE_S = 0.1
_MAX_KINDS = 60


@dataclass
class Heard:
    """One kind of sentence."""

    first_s: float
    last_s: float
    outcomes: Counter[str] = field(default_factory=Counter)
    readings: dict[str, float] = field(default_factory=dict)


class Survey:
    """What came from a port at one baud rate."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.sentences: dict[str, Heard] = {}
        self.bytes = 0
        self.has_master = False
        self._framer = LineFramer()
        self._began_s = time.monotonic()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._began_s

    @property
    def is_nmea(self) -> bool:
        """Noise can pass for one sentence that we do not read, but hardly for the same one twice."""
        return any(heard.outcomes[GOOD] or heard.outcomes.total() > 1 for heard in self.sentences.values())

    def count(self, outcome: str) -> int:
        return sum(heard.outcomes[outcome] for heard in self.sentences.values())

    def shaft_sources(self) -> list[str]:
        names = (name for heard in self.sentences.values() for name in heard.readings)
        return sorted({name.removesuffix("_rpm") for name in names if name.endswith("_rpm")})

    def take(self, data: bytes) -> None:
        now_s = time.monotonic()
        self.bytes += len(data)
        for line in self._framer.feed(data)[0]:
            for sentence in decode_line(line):
                is_known = sentence.address in self.sentences
                if sentence.outcome != NOT_NMEA and (is_known or len(self.sentences) < _MAX_KINDS):
                    heard = self.sentences.setdefault(sentence.address, Heard(now_s, now_s))
                    heard.last_s = now_s
                    heard.outcomes[sentence.outcome] += 1
                    heard.readings.update(sentence.readings)

    def table(self) -> list[str]:
        lines = ["Sentence  Count  Per s  Bad checksum  Other faults  Age s  Latest"]
        for address, heard in sorted(self.sentences.items()):
            outcomes, count = heard.outcomes, heard.outcomes.total()
            faults = count - outcomes[GOOD] - outcomes[OTHER] - outcomes[BAD_CHECKSUM]
            values = ", ".join(f"{name} {value:.7g}" for name, value in heard.readings.items() if isfinite(value))
            latest = values or ("void" if heard.readings else "not used" if outcomes[OTHER] else "")
            lines.append(
                f"{address:8} {count:6} {count / max(self.age_s, _GLANCE_S):6.1f} {outcomes[BAD_CHECKSUM]:13} "
                f"{faults:13} {time.monotonic() - heard.last_s:6.1f}  {latest}"
            )
        return lines


def survey_port(endpoint: Endpoint, bauds: tuple[int, ...], watch_s: float, show: Show) -> Survey:
    """Try each baud rate until what is heard makes sense. Sends nothing. Raises PortError."""
    first = _listen(endpoint._replace(baud=bauds[0]), _SILENCE_S, watch_s, show)
    # Traffic at any other rate would have come through as garbage, so silence is silence at all of them.
    if first.bytes and not (first.is_nmea or first.has_master) and endpoint.scheme == "serial":
        for baud in bauds[1:]:
            survey = _listen(endpoint._replace(baud=baud), _TRIAL_S, watch_s, show)
            if survey.is_nmea or survey.has_master:
                return survey
    return first


def _listen(endpoint: Endpoint, trial_s: float, watch_s: float, show: Show) -> Survey:
    with Port(endpoint) as port:
        survey = Survey(endpoint)
        master = Master(port, report=lambda _, heard: survey.take(heard))
        while survey.age_s < (watch_s if survey.is_nmea else min(trial_s, watch_s)) and not survey.has_master:
            if survey.is_nmea:
                survey.take(port.read(_GLANCE_S))
            else:
                survey.has_master = master.listen(_GLANCE_S) == "master"
            at = f" at {endpoint.baud} baud" if endpoint.scheme == "serial" else ""
            show("\n".join([f"Listening to {endpoint.url}{at}", *(survey.table() if survey.is_nmea else [])]))
    return survey
