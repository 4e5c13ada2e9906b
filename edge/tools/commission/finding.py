"""What `edge probe` is told about a port, and what it finds there: words to print, and config to paste."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drivers.can.survey import HeardEngine
from drivers.ports.endpoint import Endpoint, Parity

STABLE_NAMES = Path("/dev/serial/by-id")
CONFIRM = "CONFIRM:"  # starts each note in a written config that the engineer must settle
PROTOCOL_NAMES = {"nmea": "NMEA", "nmea2000": "NMEA 2000", "j1939": "J1939"}

Tables = dict[str, dict[str, object]]  # config, by table name


@dataclass
class Hints:
    """What the engineer already knows, which shortens the search."""

    watch_s: float | None = None  # how long to listen; left out, as long as it takes
    baud: int | None = None
    parity: Parity | None = None
    addresses: Sequence[int] | None = None
    timeout_s: float | None = None
    register: int | None = None  # to be shown raw


@dataclass
class Finding:
    """Of one port."""

    url: str
    lines: list[str] = field(default_factory=list)
    tables: Tables = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)  # by table: what must be confirmed before it is used
    engines: list[tuple[str, HeardEngine]] = field(default_factory=list)  # on CAN, each with its port's name
    may_hide_engines: bool = False  # or meters, that were not found
    exit_status: int = 0

    def fail(self, text: str, exit_status: int = 1) -> None:
        self.lines.append(text)
        self.exit_status = exit_status


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def port_keys(endpoint: Endpoint, protocol: str) -> dict[str, object]:
    if endpoint.scheme != "serial":
        return {"url": endpoint.url, "protocol": protocol}
    parity = endpoint.parity if protocol == "modbus" else None
    return {"url": stable_name(endpoint.url), "protocol": protocol, "baud": endpoint.baud, "parity": parity}


def stable_name(url: str) -> str:
    """/dev/ttyUSB numbers change with the order in which adapters wake."""
    device = Path(url).resolve()
    return next((str(link) for link in sorted(STABLE_NAMES.glob("*")) if link.resolve() == device), url)
