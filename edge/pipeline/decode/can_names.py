"""Which engine or tank a CAN message is about, and what its channels are called."""

from collections.abc import Container

from msgspec import Struct

from drivers.can.messages import J1939, NMEA2000
from edge.config.ecus import ecu_channels
from edge.config.load import NAME, Config
from edge.records.channels import is_built_in

MAX_UNLISTED = 32  # engines and tanks that get channels without being in the config
# Rival claims for an address are settled in a quarter of a second. Until then, its frames may be the other device's.
_CLAIM_SETTLES_MS = 1000


class Claim(Struct):
    """The device that last claimed an address."""

    name: int
    time_ms: int


class Addresses(Struct):
    """Follows the J1939 engines of one bus from address to address, as far as their claims are heard."""

    claims: dict[int, Claim] = {}  # by address
    engines: dict[int, int] = {}  # by the address at which each engine was first heard: its NAME

    def claim(self, time_ms: int, address: int, name: int) -> None:
        if address not in self.claims or self.claims[address].name != name:
            self.claims = {other: claim for other, claim in self.claims.items() if claim.name != name}
            self.claims[address] = Claim(name, time_ms)

    def is_settled(self, address: int) -> bool:
        """Whether `first_address` gives the same from now until the next claim."""
        claim = self.claims.get(address)
        return claim is None or address in self.engines or claim.name in self.engines.values()

    def first_address(self, time_ms: int, address: int) -> int:
        """Of the engine that now sends from `address`."""
        if (claim := self.claims.get(address)) is None:
            return address
        for first, name in self.engines.items():
            if name == claim.name:
                return first
        if time_ms - claim.time_ms >= _CLAIM_SETTLES_MS:
            self.engines.setdefault(address, claim.name)
        return address


class CanNames:
    """The config's engines by where they are heard, and the names of whatever else is heard."""

    def __init__(self, config: Config) -> None:
        self.ports = frozenset(config.ports)
        self._engines: dict[tuple[str, str, int], str] = {}
        self._by_id: dict[tuple[str, int], list[tuple[str, str]]] = {}
        self.channels: dict[str, dict[str, tuple[str, ...]]] = {}  # of the config's engines
        for name, engine in config.engines.items():
            if (ecu := engine.ecu) and config.ports[ecu.port].protocol != "modbus":
                protocol = J1939 if config.ports[ecu.port].protocol == J1939 else NMEA2000
                self._engines[ecu.port, protocol, ecu.id] = name
                self._by_id.setdefault((protocol, ecu.id), []).append((ecu.port, name))
                self.channels[name] = {str(quantity): each for quantity, each in ecu_channels(config, name).items()}
        self._taken = {*config.engines, *config.shafts}
        # A named channel such as tank1_level_pct keeps its name.
        self._taken.update(name.rsplit("_", 2)[0] for name in config.channels if is_built_in(name))
        self._has_several_buses = sum(port.protocol in (J1939, NMEA2000) for port in config.ports.values()) > 1

    def listed(self, port: str, protocol: str, number: int, heard_ports: Container[str]) -> str | None:
        """The config's engine with this address or instance.

        Another logger does not use our port names. There the number alone tells, if only one engine has it and the
        recording does not have that engine's own port as well.
        """
        if port in self.ports:
            return self._engines.get((port, protocol, number))
        candidates = self._by_id.get((protocol, number), ())
        return candidates[0][1] if len(candidates) == 1 and candidates[0][0] not in heard_ports else None

    def unlisted(self, given: dict[str, str], port: str, protocol: str, usual: str, may_add: bool) -> str | None:
        """The name of an engine or a tank that the config does not have: `usual`, unless that means another.

        `given` holds the names so far. None if it has none and can get none.
        """
        # A recording that does not name its bus has its path for a port, and the next file is of the same bus.
        bus = port if NAME.fullmatch(port) else "log"
        key = f"{bus} {protocol} {usual}"
        if key not in given and may_add and len(given) < MAX_UNLISTED:
            choices = [usual, f"{bus}_{usual}", f"{bus}_{protocol}_{usual}"]
            # With several buses, a name must not depend on which of them speaks first.
            for name in choices[self._has_several_buses and port in self.ports :]:
                if name not in self._taken and name not in given.values():
                    return given.setdefault(key, name)
        return given.get(key)
