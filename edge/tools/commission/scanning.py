"""Finding the line settings and addresses at which Modbus devices answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from drivers.flowmeters.profile import Read
from drivers.modbus.master import Framing, Master
from drivers.ports.endpoint import Endpoint, Parity
from drivers.ports.port import Port
from edge.tools.commission.listening import Show
from edge.tools.commission.meter_view import LATE_REPLY_S, outcome_of

USUAL_ADDRESSES = (*range(1, 11), 247)
ALL_ADDRESSES = range(1, 248)
_BAUDS = (19200, 9600, 38400, 4800, 57600, 115200, 2400, 1200)
_PARITIES: tuple[Parity, ...] = ("even", "none", "odd")
_LIKELY_SETTINGS = 6  # 19200 and 9600, at every parity
# Any answer shows that a device is there, and a refusal is an answer.
_KNOCK = Read(3, 3000, 2)


class Line(NamedTuple):
    endpoint: Endpoint
    framing: Framing
    timeout_s: float
    pause_s: float = 0.0

    def __str__(self) -> str:
        if self.endpoint.scheme == "serial":
            return f"Modbus RTU at {self.endpoint.baud} baud, parity {self.endpoint.parity}"
        return "Modbus TCP" if self.framing == "tcp" else "Modbus RTU over TCP"

    @contextmanager
    def open(self) -> Iterator[Master]:
        with Port(self.endpoint) as port:
            yield Master(port, self.framing, self.timeout_s, self.pause_s)


def lines_to_try(endpoint: Endpoint, baud: int | None, parity: Parity | None, timeout_s: float) -> list[Line]:
    """The likeliest first."""
    if endpoint.scheme != "serial":
        return [Line(endpoint, "tcp", timeout_s), Line(endpoint, "rtu", timeout_s)]
    return [
        Line(endpoint._replace(baud=each_baud, parity=each_parity), "rtu", timeout_s)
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
        self._show = show

    def run(self, lines: list[Line], addresses: Sequence[int] | None) -> None:
        """With no addresses: the usual ones on every line, and the rest where they answer or on the likely lines."""
        self._try(lines, addresses or USUAL_ADDRESSES)
        if addresses is None and not self.ignores_address:
            rest = [address for address in ALL_ADDRESSES if address not in USUAL_ADDRESSES]
            self._try([self.line] if self.line else lines[:_LIKELY_SETTINGS], rest)

    def _try(self, lines: list[Line], addresses: Sequence[int]) -> None:
        for line in lines:
            with line.open() as master:
                for address in addresses:
                    found = f"Found: {', '.join(map(str, self.addresses))}. Ctrl-C ends the scan." * bool(self.line)
                    self._show(f"Asking address {address} on {line.endpoint.url}, {line}. {found}")
                    if not self._answers(master, line, address):
                        continue
                    is_first, self.line = self.line is None, line
                    self.addresses.append(address)
                    # A meter with its own network port may answer to any address.
                    if is_first and line.framing == "tcp" and all(self._answers(master, line, a) for a in (245, 246)):
                        self.ignores_address = True
                        return
            if self.line:
                return

    def _answers(self, master: Master, line: Line, address: int) -> bool:
        outcome = outcome_of(master.read(address, _KNOCK))
        if outcome == "bad CRC":
            # It may have been an earlier address's late reply.
            master.wait(LATE_REPLY_S)
            outcome = outcome_of(master.read(address, _KNOCK))
            self.heard_late |= outcome == "no reply"
            if outcome == "bad CRC":
                self.garbled.setdefault(line, []).append(address)
        return outcome in ("data", "Modbus exception")
