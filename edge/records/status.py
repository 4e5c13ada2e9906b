"""What a gateway says about itself: published retained, and shown by `edge status` and the displays.

A state is any text, so that a later version can add one without its whole status being refused.
"""

from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from edge.records.types import Alert

_Time = Annotated[int, Meta(ge=0, lt=2**32)]


class MeterHealth(Struct):
    """One meter's state, and its latest values where they can be trusted."""

    state: str  # "ok", "warning", "alarm" or "silent"
    reason: str = ""
    flow_kg_h: float | None = None
    density_kg_m3: float | None = None
    total_kg: float | None = None


class CoreHealth(Struct):
    """What the core can say about the present."""

    meters: dict[str, MeterHealth] = {}
    counts: dict[str, dict[str, int]] = {}  # port: {"good" or the reason for skipping: lines or frames}
    alerts: list[Alert] = []  # those still open
    notices: list[str] = []  # such as why there is no prediction
    model_id: str = ""
    density_15c_kg_m3: dict[str, float] = {}  # by engine: turns kg/h into L/h
    # Settled fuel by engine and kind (measured, recovered, estimated), in litres at 15 C.
    today_l: dict[str, dict[str, float]] = {}
    trip_l: dict[str, dict[str, float]] = {}  # of the trip in progress, or else the last one
    trip_start_s: int | None = None
    # Time that those totals have no figure for, summed over the engines.
    today_missing_s: int = 0
    trip_missing_s: int = 0


class PortStatus(Struct, omit_defaults=True):
    """Whether a port is open, and what comes on it."""

    state: str  # "ok", or a word for what is wrong
    reason: str = ""
    rate_hz: float = 0.0  # lines or frames a second
    age_s: float | None = None  # of the last data


class LinkStatus(Struct, omit_defaults=True):
    """One link's state, and how much of its month's data it has used."""

    state: str  # "connected", or a word for why not
    reason: str = ""  # why it is down, or what the broker refuses
    used_bytes: int = 0  # in this UTC month, both ways, with TLS and TCP/IP headers
    budget_bytes: int | None = None


class AbsentShore(Struct, omit_defaults=True):
    """A shore that has stopped answering while another goes on."""

    lacks: int = 0  # records that the other has confirmed
    evicted: int = 0  # those of them that are no longer aboard


class OutboxStatus(Struct, omit_defaults=True):
    """Counts are of records, and a one-second row is one record."""

    backlog: int = 0  # still to be sent
    unconfirmed: int = 0  # sent, with no receipt from shore yet
    oldest_unsent_s: _Time | None = None
    room_bytes: int = 0  # left before anything unconfirmed has to go
    dropped: dict[str, int] = {}  # by stream: evicted before shore had confirmed them
    problem: str = ""  # such as a full disk
    behind: dict[str, AbsentShore] = {}  # by name. The counts above go by the shores that answer.


class Status(Struct, kw_only=True, omit_defaults=True):
    """One moment of a gateway. Each replaces the one before it, and none is stored aboard."""

    # "running", "asleep", "stopped", or "offline": the last will, which the broker publishes when the connection dies.
    state: str
    boot_id: str  # new at each start of the service
    time_s: _Time = 0
    uptime_s: int = 0
    version: str = ""
    clock: str = ""  # where UTC came from: "ntp", "gps" or "system"; empty until it is settled
    config_id: str = ""
    ports: dict[str, PortStatus] = {}
    core: CoreHealth = field(default_factory=CoreHealth)
    problems: list[str] = []  # of the service itself, such as a capture that cannot be written
    # The uplink fills in the rest.
    outbox: OutboxStatus = field(default_factory=OutboxStatus)
    links: dict[str, LinkStatus] = {}
    next_contact_in_s: int | None = None  # when asleep
    # Shore fills this in: the fields whose values were odd, such as "outbox.backlog". They are unknown, not zero.
    unread: list[str] = []

    @property
    def failed_meters(self) -> list[str]:
        return [name for name, meter in self.core.meters.items() if meter.state not in ("ok", "warning")]

    def tells(self, path: str) -> bool:
        """False if shore found the field odd, or one that holds it, or one inside it."""
        return not any(f"{path}.".startswith(f"{odd}.") or odd.startswith(f"{path}.") for odd in self.unread)

    def slim(self) -> "Status":
        """Without the running figures and notices, for links where bytes count."""
        core = CoreHealth(
            meters={name: MeterHealth(meter.state, meter.reason) for name, meter in self.core.meters.items()},
            model_id=self.core.model_id,
        )
        ports = {name: PortStatus(port.state, port.reason) for name, port in self.ports.items()}
        return replace(self, ports=ports, core=core)

    def essentials(self) -> object:
        """What shore should hear of at once when it changes."""
        return (
            self.clock,
            self.config_id,
            [port.state for port in self.ports.values()],
            [meter.state for meter in self.core.meters.values()],
            len(self.problems),
            self.outbox.problem,
            list(self.outbox.behind),
            [link.reason for link in self.links.values() if link.state == "connected"],
        )
