"""What a valid config means, in words, so that a mistake that is valid can be seen too."""

from collections.abc import Iterator

from edge.config.load import Config
from edge.pipeline.core import Pipeline

_PROTOCOLS = {"nmea": "NMEA", "nmea2000": "NMEA 2000", "j1939": "J1939"}


def overview(config: Config, pipeline: Pipeline) -> Iterator[str]:
    vessel = config.vessel
    yield f"Vessel {vessel.id}: {vessel.type}, {vessel.fuel}, days in {vessel.timezone}"
    for name, port in config.ports.items():
        line = port.endpoint
        settings = f", {line.baud} baud, parity {line.parity}" if line.scheme == "serial" else ""
        protocol = _PROTOCOLS.get(port.protocol) or f"Modbus {port.modbus_framing.upper()}"
        settings += ", listening only" * bool(port.listen_only)
        yield f"Port {name}: {protocol} on {port.url}{settings}"
    for name, consumer in config.consumers.items():
        flow = " ".join(f"{'+' if sign > 0 else '-'} {meter}" for meter, sign in consumer.signs.items())
        ecus = [f"{ecu.port}, id {ecu.id}" for engine in consumer.engines if (ecu := config.engines[engine].ecu)]
        own = "".join(f"; its own figure from {ecu}" for ecu in ecus)
        shafts = "".join(f"; shaft {shaft} ({config.shafts[shaft].source})" for shaft in consumer.shafts)
        yield f"Account {name} ({consumer.role}): {flow.removeprefix('+ ') or 'no meter'}{own}{shafts}"
    for name, profile in {meter.profile: config.profiles[key] for key, meter in config.meters.items()}.items():
        yield f"Profile {name}: {profile.confirmed or 'does not say how well it is confirmed.'}"
    for link in config.links:
        yield f"Link {link.name}: {link.wire_encoding}"
    yield f"Config id {pipeline.config_id}, model id {pipeline.model_id or 'none'}"
    for notice in (*_notices(config), *pipeline.health().notices):
        yield f"Notice: {notice}"


def _notices(config: Config) -> Iterator[str]:
    for name, consumer in config.consumers.items():
        if len(consumer.engines) > 1:
            yield f"{' and '.join(consumer.engines)} share a meter, so they share one account, {name}."
        if not (consumer.signs or any(config.engines[engine].ecu for engine in consumer.engines)):
            yield f"{name} has no meter and no `ecu`, so its fuel is {'estimated' if consumer.shafts else 'missing'}."
    for name, profile in config.profiles.items():
        if not any(name in consumer.signs for consumer in config.consumers.values()):
            yield f"meter {name} serves no engine, so its fuel is in no account."
        elif not any(register.endswith("_total") for register in profile.registers):
            yield f"meter {name} has no totaliser, so fuel burnt while the gateway is off cannot be recovered."
    for name, port in config.ports.items():
        if port.url.startswith(("/dev/ttyUSB", "/dev/ttyACM")):
            yield f"port {name}: {port.url} can change at a reboot. Use its name under /dev/serial/by-id."
    if not config.links:
        yield "there is no [[links]] table, so nothing is sent ashore."
