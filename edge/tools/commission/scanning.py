"""Finding the line settings and addresses at which Modbus devices answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from drivers.flowmeters.profile import Read
from drivers.modbus.master import BUSY, AnotherMaster, FrameKind, Framing, Master
from drivers.ports.endpoint import Endpoint, Parity
from drivers.ports.port import Port
from edge.tools.commission.identify import identify
from edge.tools.commission.listening import Show, Survey
from edge.tools.commission.meter_view import LATE_REPLY_S, PolledLine, outcome_of

USUAL_ADDRESSES = (*range(1, 11), 247)
ALL_ADDRESSES = range(1, 248)
_OWN_ADDRESSES = (255, 0)  # of a device with its own network port. On a serial line, 0 is a broadcast.
_SERIAL_TIMEOUT_S = 0.12  # meters take up to 50 ms
_QUEUED_REQUESTS = 40  # more than a gateway holds
_BAUDS = (19200, 9600, 38400, 4800, 57600, 115200, 2400, 1200)
_PARITIES: tuple[Parity, ...] = ("even", "none", "odd")
_LIKELY_SETTINGS = 6  # 19200 and 9600, at every parity
# Any answer shows that a device is there, and a refusal is an answer.
_KNOCK = Read(3, 3000, 2)
_LATE_WAITS = 3  # a late reply comes once, and an instrument does not stop


class SpeaksUnasked(Exception):
    """A port that was silent has begun to send what no request of ours called for."""


class Line(NamedTuple):
    endpoint: Endpoint
    framing: Framing
    timeout_s: float | None
    pause_s: float = 0.0

    def __str__(self) -> str:
        if self.endpoint.scheme == "serial":
            return f"Modbus RTU at {self.endpoint.baud} baud, parity {self.endpoint.parity}"
        return "Modbus TCP" if self.framing == "tcp" else "Modbus RTU over TCP"

    @contextmanager
    def open(self) -> Iterator[Master]:
        """Its master raises SpeaksUnasked at the first NMEA sentence or CAN frame, as when an ignition comes on."""
        others = Survey(self.endpoint)

        def watch(kind: FrameKind, data: bytes) -> None:
            if kind == "junk":
                others.take(data)
                if others.is_nmea or others.has_frames:
                    raise SpeaksUnasked

        with Port(self.endpoint) as port:
            yield Master(port, self.framing, self.timeout_s, self.pause_s, watch)


def lines_to_try(endpoint: Endpoint, baud: int | None, parity: Parity | None, timeout_s: float | None) -> list[Line]:
    """The likeliest first."""
    if endpoint.scheme != "serial":
        return [Line(endpoint, "tcp", timeout_s), Line(endpoint, "rtu", timeout_s)]
    return [
        Line(endpoint._replace(baud=each_baud, parity=each_parity), "rtu", timeout_s or _SERIAL_TIMEOUT_S)
        for each_baud in ([baud] if baud else _BAUDS)
        for each_parity in ([parity] if parity else _PARITIES)
    ]


class Scan:
    """What it has found so far stands, even if it is interrupted."""

    def __init__(self, show: Show) -> None:
        self.line: Line | None = None
        self.addresses: list[int] = []
        self.garbled: dict[Line, list[int]] = {}  # addresses whose replies never passed their CRC
        self.heard_late = False
        self.ignores_address = False
        self.busy_at: int | None = None  # the address at which it gave up
        self._show = show

    def run(self, lines: list[Line], addresses: Sequence[int] | None) -> None:
        """With no addresses: the usual ones on every line, and the rest where they answer or on the likely lines."""
        self._try(lines[:1], addresses or USUAL_ADDRESSES)
        if addresses is None and self.line is None and lines[0].framing == "tcp" and self._finds_own_meter(lines[0]):
            return
        if self.line is None:
            self._try(lines[1:], addresses or USUAL_ADDRESSES)
        if addresses is None and not self.ignores_address:
            rest = [address for address in ALL_ADDRESSES if address not in USUAL_ADDRESSES]
            self._try([self.line] if self.line else lines[:_LIKELY_SETTINGS], rest)
            # If there are meters behind it, what answered at its own address was the gateway.
            self.addresses = [each for each in self.addresses if each not in _OWN_ADDRESSES] or self.addresses

    def _finds_own_meter(self, line: Line) -> bool:
        for address in _OWN_ADDRESSES:
            self._try([line], [address])
            if address in self.addresses:
                with line.open() as master:
                    return identify(PolledLine(master, address)) is not None
        return False

    def _try(self, lines: list[Line], addresses: Sequence[int]) -> None:
        for line in lines:
            with line.open() as master:
                self._ask_each(master, line, [each for each in addresses if each or line.framing == "tcp"])
                if line.framing == "tcp" and not self.ignores_address:
                    self._collect_late(master, line)
            if self.line:
                return

    def _ask_each(self, master: Master, line: Line, addresses: Sequence[int]) -> None:
        for address in addresses:
            if self.busy_at is not None:
                return
            found = f"Found: {', '.join(map(str, self.addresses))}. Ctrl-C ends the scan." * bool(self.line)
            self._show(f"Asking address {address} on {line.endpoint.url}, {line}. {found}")
            if not self._answers(master, line, address):
                continue
            is_first, self.line = self.line is None, line
            self.addresses.append(address)
            # A meter with its own network port may answer to any address.
            others = [each for each in (244, 245, 246) if each != address][:2]
            if is_first and line.framing == "tcp" and all(self._answers(master, line, each) for each in others):
                self.ignores_address = True
                return

    def _collect_late(self, master: Master, line: Line) -> None:
        """A gateway that waits longer than we do is still working through our requests. It answers them in order."""
        master.wait(LATE_REPLY_S)
        if (known := next(iter([*self.addresses, *master.late_answerers]), None)) is not None:
            self.line = line
            if self.busy_at is None and not any(self._answers(master, line, known) for _ in range(_QUEUED_REQUESTS)):
                self.heard_late = True
            self.addresses += sorted(master.late_answerers - set(self.addresses))

    def _answers(self, master: Master, line: Line, address: int) -> bool:
        for _ in range(_QUEUED_REQUESTS):
            reply = master.read(address, _KNOCK)
            # On TCP that is a gateway's full queue, which says nothing of this address.
            if (reply.exception_code, line.framing) != (BUSY, "tcp"):
                break
            master.wait(LATE_REPLY_S)
        else:
            self.busy_at = address
            return False
        if reply.outcome == "bad reply":
            # It may have been an earlier address's late reply.
            _await_quiet(master, line)
            reply = master.read(address, _KNOCK)
            self.heard_late |= reply.outcome == "no reply"
            if reply.outcome == "bad reply":
                self.garbled.setdefault(line, []).append(address)
        return outcome_of(reply, line.framing) in ("data", "Modbus exception")


def _await_quiet(master: Master, line: Line) -> None:
    """Raises SpeaksUnasked. At another baud rate, a talker is known only because it does not fall silent."""
    if line.endpoint.scheme != "serial":
        master.wait(LATE_REPLY_S)
        return
    for _ in range(_LATE_WAITS):
        if (traffic := master.listen(2 * LATE_REPLY_S)) == "master":
            raise AnotherMaster
        if traffic == "quiet":
            return
    raise SpeaksUnasked
