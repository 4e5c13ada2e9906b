"""What a valid config means, in words, so that a mistake that is valid can be seen too."""

from collections.abc import Iterator

from edge.config.load import Config
from edge.pipeline.core import Pipeline


def overview(config: Config, pipeline: Pipeline) -> Iterator[str]:
    vessel = config.vessel
    yield f"Vessel {vessel.id}: {vessel.type}, {vessel.fuel}, days in {vessel.timezone}"
    for name, port in config.ports.items():
        line = port.endpoint
        settings = f", {line.baud} baud, parity {line.parity}" if line.scheme == "serial" else ""
        protocol = "NMEA" if port.protocol == "nmea" else f"Modbus {port.modbus_framing.upper()}"
        yield f"Port {name}: {protocol} on {port.url}{settings}"
    for name, consumer in config.consumers.items():
        flow = " ".join(f"{'+' if sign > 0 else '-'} {meter}" for meter, sign in consumer.signs.items())
        shafts = "".join(f"; shaft {shaft} ({config.shafts[shaft].source})" for shaft in consumer.shafts)
        yield f"Account {name} ({consumer.role}): {flow.removeprefix('+ ')}{shafts}"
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
