"""[ports.*] and [storage]."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from drivers.ports.endpoint import Endpoint, Parity
from edge.config.strict import Positive, Settings

CAN_PROTOCOLS = ("nmea2000", "j1939")
# The core's saved state takes 10 to 30 kB, and each commit writes it once more to SQLite's log.
_MIN_OUTBOX_MB = 0.1


class PortSettings(Settings):
    url: str
    protocol: Literal["nmea", "modbus", "nmea2000", "j1939"]
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] | None = None
    parity: Parity | None = None
    stop_bits: Literal[1, 2] = 1
    framing: Literal["rtu", "tcp"] | None = None
    timeout_s: Annotated[float, Meta(ge=0.02, le=3)] | None = None  # for a meter's reply
    pause_s: Annotated[float, Meta(ge=0, le=1)] | None = None  # before each request
    listen_only: bool | None = None  # another master polls this bus
    wind_offset_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0  # added to the wind angles read on this port

    def __post_init__(self) -> None:
        scheme = self.endpoint.scheme
        if scheme == "can" and self.protocol not in CAN_PROTOCOLS:
            raise ValueError('a can:// url needs protocol = "nmea2000" or "j1939"')
        if self.protocol != "modbus":
            for key in ("framing", "timeout_s", "pause_s", "listen_only"):
                if getattr(self, key) is not None:
                    raise ValueError(f'`{key}` belongs to a port with protocol = "modbus". Remove it')
        elif scheme == "udp":
            raise ValueError("Modbus needs a device path or a tcp:// url; udp:// is for NMEA")
        elif scheme == "serial" and self.framing == "tcp":
            raise ValueError('framing = "tcp" needs a tcp:// url. Remove it for a serial port')
        elif self.listen_only and self.framing == "tcp":
            raise ValueError(
                "listen_only needs a serial port, or a serial server that passes bytes through: "
                'Modbus TCP shows no other master\'s reads. Remove it, or framing = "tcp"'
            )

    @property
    def endpoint(self) -> Endpoint:
        """With each standard's own defaults: 4800 8N1 for NMEA 0183, and 19200 8E1 for Modbus."""
        if self.protocol != "modbus":
            baud = 115_200 if self.protocol in CAN_PROTOCOLS else 4800
            return Endpoint(self.url, self.baud or baud, self.parity or "none", self.stop_bits, is_listen_only=True)
        return Endpoint(self.url, self.baud or 19_200, self.parity or "even", self.stop_bits, bool(self.listen_only))

    @property
    def modbus_framing(self) -> Literal["rtu", "tcp"]:
        return self.framing or ("rtu" if self.endpoint.scheme == "serial" or self.listen_only else "tcp")

    @property
    def line(self) -> object:
        """What cannot change without opening the port again."""
        return self.endpoint, self.protocol, self.modbus_framing, self.timeout_s, self.pause_s


class StorageSettings(Settings):
    dir: Path = Path("/var/lib/edge")
    captures_mb: Positive = 2000.0
    outbox_mb: Positive = 1000.0

    def __post_init__(self) -> None:
        if self.outbox_mb < _MIN_OUTBOX_MB:
            raise ValueError(
                f"outbox_mb is too small to hold the saved state and any records. Give at least {_MIN_OUTBOX_MB}; "
                "a month of records takes about 20"
            )
