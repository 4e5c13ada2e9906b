"""[ports.*] and [storage]."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from drivers.ports.endpoint import Endpoint, Parity
from edge.config.strict import Positive, Settings

CAN_PROTOCOLS = ("nmea2000", "j1939")
_MULTICAST = re.compile(r"2(2[4-9]|3\d)(\.\d+){3}|ff\w\w:.*")


class PortSettings(Settings):
    url: str
    protocol: Literal["nmea", "modbus", "nmea2000", "j1939"]
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] | None = None
    parity: Parity | None = None
    stop_bits: Literal[1, 2] = 1
    framing: Literal["rtu", "tcp"] | None = None
    timeout_s: Annotated[float, Meta(ge=0.02, le=3)] | None = None  # for a meter's reply
    pause_s: Annotated[float, Meta(ge=0, le=1)] | None = None  # before each request
    wind_offset_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0  # added to the wind angles read on this port

    def __post_init__(self) -> None:
        scheme = self.endpoint.scheme
        if scheme == "udp" and _MULTICAST.fullmatch(self.endpoint.host_and_port[0]):
            raise ValueError("multicast groups are not supported. Have the talker send to this machine, or broadcast")
        if scheme == "can" and self.protocol not in CAN_PROTOCOLS:
            raise ValueError('a can:// url needs protocol = "nmea2000" or "j1939"')
        if self.protocol != "modbus":
            for key in ("framing", "timeout_s", "pause_s"):
                if getattr(self, key) is not None:
                    raise ValueError(f'`{key}` belongs to a port with protocol = "modbus". Remove it')
        elif scheme == "udp":
            raise ValueError("Modbus needs a device path or a tcp:// url; udp:// is for NMEA")
        elif scheme == "serial" and self.framing == "tcp":
            raise ValueError('framing = "tcp" needs a tcp:// url. Remove it for a serial port')

    @property
    def endpoint(self) -> Endpoint:
        """With each standard's own defaults: 4800 8N1 for NMEA 0183, and 19200 8E1 for Modbus."""
        if self.protocol != "modbus":
            baud = 115_200 if self.protocol in CAN_PROTOCOLS else 4800
            return Endpoint(self.url, self.baud or baud, self.parity or "none", self.stop_bits)
        return Endpoint(self.url, self.baud or 19_200, self.parity or "even", self.stop_bits)

    @property
    def modbus_framing(self) -> Literal["rtu", "tcp"]:
        return self.framing or ("rtu" if self.endpoint.scheme == "serial" else "tcp")

    @property
    def line(self) -> object:
        """What cannot change without opening the port again."""
        return self.endpoint, self.protocol, self.modbus_framing, self.timeout_s, self.pause_s


class StorageSettings(Settings):
    dir: Path = Path("/var/lib/edge")
    captures_mb: Positive = 2000.0
    outbox_mb: Positive = 1000.0
