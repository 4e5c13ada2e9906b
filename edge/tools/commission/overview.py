"""What a valid config means, in words, so that a mistake that is valid can be seen too."""

from collections.abc import Iterator

from edge.config.drives import rated_shafts
from edge.config.load import Config
from edge.pipeline.core import Pipeline
from edge.tools.commission.finding import PROTOCOL_NAMES


def overview(config: Config, pipeline: Pipeline) -> Iterator[str]:
    vessel = config.vessel
    yield f"Vessel {vessel.id}: {vessel.type}, {vessel.fuel}, days in {vessel.timezone}"
    for name, port in config.ports.items():
        line = port.endpoint
        settings = f", {line.baud} baud, parity {line.parity}" if line.scheme == "serial" else ""
        protocol = PROTOCOL_NAMES.get(port.protocol) or f"Modbus {port.modbus_framing.upper()}"
        settings += ", listening only" * bool(port.listen_only)
        yield f"Port {name}: {protocol} on {port.url}{settings}"
    for name, consumer in config.consumers.items():
        flow = " ".join(f"{'+' if sign > 0 else '-'} {meter}" for meter, sign in consumer.signs.items())
        ecus = " and ".join(_controller(config, engine) for engine in consumer.engines if config.engines[engine].ecu)
        if flow:
            source = flow.removeprefix("+ ") + f"; checked against its own figure from {ecus}" * bool(ecus)
        else:
            source = f"no meter; {f'reported by {ecus}' if ecus else _fallback(config, name)}"
        shafts = "".join(f"; shaft {shaft} ({config.shafts[shaft].source})" for shaft in consumer.shafts)
        yield f"Account {name} ({consumer.role}): {source}{shafts}"
    for name, named in config.channels.items():
        sentence = f"transducer {named.xdr}" if named.xdr else f"{named.field} in {named.sentence}"
        register = f"register {named.register} of address {named.address} on {named.port}"
        yield f"Channel {name}: {sentence if named.register is None else register}"
    for name, profile in {meter.profile: config.profiles[key] for key, meter in config.meters.items()}.items():
        yield f"Profile {name}: {profile.confirmed or 'does not say how well it is confirmed.'}"
    for link in config.links:
        yield f"Link {link.name}: {link.wire_encoding}"
    yield f"Config id {pipeline.config_id}, model id {pipeline.model_id or 'none'}"
    # No port was opened, so it says nothing that a controller has not been heard.
    for notice in (
        *_notices(config),
        *(each for each in pipeline.health().notices if "not been heard yet" not in each),
    ):
        yield f"Notice: {notice}"


def _controller(config: Config, engine: str) -> str:
    ecu = config.engines[engine].ecu
    assert ecu
    number = {"modbus": "the panel at address", "j1939": "J1939 address"}.get(
        config.ports[ecu.port].protocol, "NMEA 2000 instance"
    )
    return f"{number} {ecu.id} on {ecu.port}" + f", times {ecu.calibration:g}" * (ecu.calibration != 1)


def _fallback(config: Config, consumer: str) -> str:
    """What the account has when neither a meter nor a controller gives a figure."""
    shafts = set(config.consumers[consumer].shafts)
    can_estimate = shafts and (shafts <= rated_shafts(config).keys() or config.model.path)
    return "estimated from its speed" if can_estimate else "missing"


def _notices(config: Config) -> Iterator[str]:
    if not config.engines:
        yield "there is no [engines.*] table, so all the vessel's fuel is missing."
    for name, consumer in config.consumers.items():
        if len(consumer.engines) > 1:
            yield f"{' and '.join(consumer.engines)} share a meter, so they share one account, {name}."
        if consumer.signs:
            continue
        if not config.engines[name].ecu:
            yield f"{name} has no meter and no `ecu`, so its fuel is {_fallback(config, name)}."
        elif name in config.panels and not config.panels[name].registers.keys() & {"fuel_rate", "fuel_total"}:
            yield f"{name} has no meter, and its panel gives no fuel, so its fuel is {_fallback(config, name)}."
        else:
            yield (
                f"{name} has no meter, so its fuel is the engine's own figure at "
                f"{config.vessel.stated_density_kg_m3:g} kg/m3, and is never called measured. Compare it with the "
                "bunker notes."
            )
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
