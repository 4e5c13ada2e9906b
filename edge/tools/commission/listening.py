"""Hearing what a port says unasked: NMEA sentences, CAN frames as text, another Modbus master, noise or nothing."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, isfinite

from drivers.can.receiver import GatewayText
from drivers.can.survey import BusSurvey
from drivers.modbus.master import MIN_TRAFFIC_BYTES
from drivers.nmea0183.decode import BAD_CHECKSUM, GOOD, NOT_NMEA, OTHER, decode_line
from drivers.nmea0183.framer import LineFramer
from drivers.ports.endpoint import Endpoint, Parity
from drivers.ports.port import Port
from edge.tools.commission.traffic import Traffic

Show = Callable[[str], None]  # replaces the live view

BAUDS = (4800, 38400, 9600, 19200, 115200, 57600, 2400, 1200)
_GATEWAY_BAUD = 230_400  # some CAN gateways
_MODBUS_BAUDS = (19200, 9600, 38400)
# Instruments speak at least every second or two. An alarm system may read its meters only every 30 s.
SILENCE_S, SLOW_SILENCE_S = 3.0, 32.0
_TRIAL_S = 2.2  # from the first bytes, for them to make sense
WATCH_S = 5.0  # for NMEA 0183 and CAN
_BUS_WATCH_S, _LONGEST_BUS_WATCH_S = 12.0, 100.0  # a master may read totalisers less often than flows
_GARBLED_SHARE = 0.1
_MAX_LINES = 32
_GLANCE_S = 0.1
_MAX_KINDS = 60
_LONGEST_FRAME_BYTES = 256  # the first may have been cut


@dataclass
class Heard:
    """One kind of sentence."""

    first_s: float
    last_s: float
    outcomes: Counter[str] = field(default_factory=Counter)
    readings: dict[str, float] = field(default_factory=dict)
    lines: dict[str, None] = field(default_factory=dict)  # the first few, because XDR takes turns among its transducers


class Survey:
    """What came from a port at one baud rate."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.sentences: dict[str, Heard] = {}
        self.bytes = 0
        self.traffic = Traffic()
        self.gateway, self.bus = GatewayText(), BusSurvey()
        self.busy_since_s: float | None = None  # its age when more than a glitch had come
        self._framer = LineFramer()
        self._began_s = time.monotonic()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._began_s

    @property
    def is_nmea(self) -> bool:
        """Noise can pass for one sentence that we do not read, but hardly for the same one twice."""
        return any(heard.outcomes[GOOD] or heard.outcomes.total() > 1 for heard in self.sentences.values())

    @property
    def has_readings(self) -> bool:
        return bool(self.count(GOOD) or self.bus.counts)

    @property
    def has_frames(self) -> bool:
        """Whether a CAN gateway writes here. Noise does not pass for one of its lines."""
        return self.gateway.frame_lines > 0

    @property
    def is_talker(self) -> bool:
        """Whether the port leads to something that speaks unasked, and must never be written to."""
        return self.is_nmea or self.has_frames or bool(self.bus.unsupported and not self.traffic.has_master)

    @property
    def has_master(self) -> bool:
        return self.traffic.has_master and not self.is_talker

    @property
    def is_garbled(self) -> bool:
        return self.traffic.junk_bytes > max(_GARBLED_SHARE * self.bytes, _LONGEST_FRAME_BYTES)

    def other_readings(self) -> list[str]:
        """What the sentences that we do not use hold, as keys for [channels.<name>]."""
        from drivers.nmea0183.fields import describe  # only now is pynmea2 needed

        lines = describe(line for _, heard in sorted(self.sentences.items()) for line in heard.lines)
        return ["Other readings, for [channels.<name>]:", *lines] if lines else []

    def count(self, outcome: str) -> int:
        return sum(heard.outcomes[outcome] for heard in self.sentences.values())

    def shaft_sources(self) -> list[str]:
        names = (name for heard in self.sentences.values() for name in heard.readings)
        return sorted({name.removesuffix("_rpm") for name in names if name.endswith("_rpm")})

    def take(self, data: bytes) -> None:
        now_s = time.monotonic()
        self.bytes += len(data)
        if self.busy_since_s is None and self.bytes >= MIN_TRAFFIC_BYTES:
            self.busy_since_s = self.age_s
        self.bus.take(self.gateway.feed(data), round(now_s * 1000))
        if not (self.is_nmea or self.has_frames):
            self.traffic.take(data, now_s)
        for line in self._framer.feed(data)[0]:
            for sentence in decode_line(line):
                is_known = sentence.address in self.sentences
                if sentence.outcome != NOT_NMEA and (is_known or len(self.sentences) < _MAX_KINDS):
                    heard = self.sentences.setdefault(sentence.address, Heard(now_s, now_s))
                    heard.last_s = now_s
                    heard.outcomes[sentence.outcome] += 1
                    heard.readings.update(sentence.readings)
                    if (sentence.outcome == OTHER or sentence.address.endswith("XDR")) and len(
                        heard.lines
                    ) < _MAX_LINES:
                        heard.lines[line] = None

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


def settings_to_try(endpoint: Endpoint, baud: int | None, parity: Parity | None) -> list[Endpoint]:
    """The likeliest first. The parity bit is not checked, so even parity also hears odd."""
    if endpoint.scheme != "serial":
        return [endpoint]
    settings = [(each, parity or "none") for each in ([baud] if baud else (*BAUDS, _GATEWAY_BAUD))]
    settings += [] if parity else [(each, "even") for each in ([baud] if baud else _MODBUS_BAUDS)]
    return [endpoint._replace(baud=each_baud, parity=each_parity) for each_baud, each_parity in settings]


def survey_port(
    settings: list[Endpoint], silence_s: float, watch_s: float | None, show: Show, while_silent: str = ""
) -> Survey:
    """Try each setting until what is heard makes sense. Sends nothing. Raises PortError.

    `watch_s` is how long the user wants each to be listened to. Otherwise a port is silent after `silence_s`.
    `while_silent` is shown for as long as nothing has come.
    """
    surveys: list[Survey] = []
    for endpoint in settings:
        # Garbled frames at one rate call for its other parity, and no other rate.
        if (best := next((each for each in surveys if each.has_master), None)) and best.endpoint.baud != endpoint.baud:
            continue
        survey = _listen(endpoint, watch_s or silence_s, watch_s, show, while_silent)
        if survey.is_talker or (survey.has_master and not survey.is_garbled):
            return survey
        surveys.append(survey)
        # Traffic at any other rate would have come through as garbage, so silence is silence at all of them.
        if surveys[0].bytes < MIN_TRAFFIC_BYTES:
            break
    return next((each for each in surveys if each.has_master), surveys[0])


def _listen(endpoint: Endpoint, silence_s: float, watch_s: float | None, show: Show, while_silent: str) -> Survey:
    with Port(endpoint._replace(is_listen_only=True)) as port:
        survey, shown_s = Survey(endpoint), -_GLANCE_S
        while survey.age_s < _enough_s(survey, silence_s, watch_s):
            survey.take(port.read(_GLANCE_S))
            if survey.age_s - shown_s >= _GLANCE_S:
                shown_s, at = survey.age_s, f" at {endpoint.baud} baud" if endpoint.scheme == "serial" else ""
                heard = survey.table() if survey.is_nmea else survey.traffic.table() if survey.has_master else []
                heard += [while_silent] if while_silent and survey.busy_since_s is None else []
                show("\n".join([f"Listening to {endpoint.url}{at}, for {shown_s:.0f} s so far", *heard]))
    return survey


def _enough_s(survey: Survey, silence_s: float, watch_s: float | None) -> float:
    began_s = survey.busy_since_s or 0.0
    if survey.is_talker:
        return watch_s or began_s + WATCH_S
    if survey.has_master:
        return watch_s or began_s + (_BUS_WATCH_S if survey.traffic.has_repeated else _LONGEST_BUS_WATCH_S)
    return silence_s if survey.busy_since_s is None else min(survey.busy_since_s + _TRIAL_S, watch_s or inf)
