"""What `edge probe` is told about a port, and what it finds there: words to print, and config to paste."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drivers.ports.endpoint import Endpoint, Parity
from edge.config.toml_text import toml_table
from edge.tools.commission.identify import UNKNOWN_UNIT

STABLE_NAMES = Path("/dev/serial/by-id")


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
    tables: dict[str, dict[str, object]] = field(default_factory=dict)  # config, by table name
    exit_status: int = 0

    def fail(self, text: str, exit_status: int = 1) -> None:
        self.lines.append(text)
        self.exit_status = exit_status


def config_section(findings: Iterable[Finding]) -> str:
    tables = {name: keys for finding in findings for name, keys in finding.tables.items()}
    text = "\n".join(toml_table(name, keys) for name, keys in tables.items())
    notes = ["# Paste this into the config. Rename its tables, and add [engines.*] to say which meter serves what."]
    if f'"{UNKNOWN_UNIT}"' in text:
        notes.append(f"# Replace each {UNKNOWN_UNIT} with the unit that the meter's own display shows.")
    if any(name.startswith("shafts.") for name in tables):
        notes.append(
            "# Shafts are named by convention, odd to starboard. Give each its engine, rated_kw and rated_rpm."
        )
    return "\n".join([*notes, "", text]) if tables else ""


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def port_keys(endpoint: Endpoint, protocol: str) -> dict[str, object]:
    if endpoint.scheme != "serial":
        return {"url": endpoint.url, "protocol": protocol}
    parity = endpoint.parity if protocol == "modbus" else None
    return {"url": _stable_name(endpoint.url), "protocol": protocol, "baud": endpoint.baud, "parity": parity}


def _stable_name(url: str) -> str:
    """/dev/ttyUSB numbers change with the order in which adapters wake."""
    device = Path(url).resolve()
    return next((str(link) for link in sorted(STABLE_NAMES.glob("*")) if link.resolve() == device), url)
