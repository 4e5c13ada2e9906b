"""`edge probe` on a port that carries J1939 or NMEA 2000, or should. Nothing here can send."""

from collections.abc import Mapping
from math import isnan

from drivers.can.listener import BAD_FRAME, BROKEN_PACKET, GOOD
from drivers.can.messages import FUEL_COUNTERS, J1939, NMEA2000
from drivers.can.survey import BusSurvey, HeardEngine
from drivers.ports.endpoint import Endpoint
from edge.config.load import Config
from edge.tools.commission.finding import PROTOCOL_NAMES, Finding, indented, port_keys

IGNITION = "Turn the engines' ignition on: their controllers are silent without it."
_FAULTY_SHARE = 0.02
_CUT_AT_START = 4  # packets that were under way when we began to listen
_QUANTITIES = {
    "rpm": "speed {:.0f} rpm",
    "reported_l_h": "fuel rate {:.2f} L/h",
    "load_pct": "load {:.0f}%",
    "fine_total_l": "fine fuel total {:.3f} L",
    "total_l": "fuel total {:.1f} L",
    "fine_trip_l": "fine trip fuel {:.3f} L",
    "trip_l": "trip fuel {:.1f} L",
    "hours_h": "hours {:.2f}",
}


def bring_up(endpoint: Endpoint) -> str:
    name = endpoint.url.removeprefix("can://")
    return (
        f"To bring the interface up: sudo ip link set {name} down; "
        f"sudo ip link set {name} up type can bitrate 250000 listen-only on. Some J1939 buses run at 500000."
    )


def tell_silent_bus(finding: Finding, endpoint: Endpoint) -> None:
    finding.fail(f"silent: no J1939 or NMEA 2000 message was heard, and nothing was sent. {IGNITION}")
    if endpoint.scheme == "can":
        finding.lines += ["Then check CAN high and low, and the bit rate.", bring_up(endpoint)]
    else:
        finding.lines.append(
            "Then check that the gateway sends RAW or ASCII text. "
            "The iKonvert and the NGT-1 are unsupported, because they must be written to."
        )


def tell_bus(finding: Finding, bus: BusSurvey, how: str) -> None:
    """`how` says by what way the messages came."""
    protocols = " and ".join(PROTOCOL_NAMES[each] for each in sorted(bus.protocols)) or "CAN"
    finding.lines.append(f"{protocols} {how}. Nothing was sent.")
    for engine in bus.engines:
        _tell_engine(finding, engine)
    if not bus.engines:
        finding.lines.append(f"No engine was heard. {IGNITION}")
    finding.lines += [*_listed("Tanks", bus.tanks), *_listed("Navigation", bus.channels)]
    faults = sum(bus.counts.get(outcome, 0) for outcome in (BAD_FRAME, BROKEN_PACKET))
    if faults > _CUT_AT_START + _FAULTY_SHARE * bus.counts.get(GOOD, 0):
        finding.fail(f"bad frames: {faults} were cut or lost. Check the termination, and a gateway's baud rate.")
    if not bus.protocols:
        finding.fail("not read: no message is one that edge uses. CANopen and makers' own protocols are unsupported.")


def add_bus_tables(finding: Finding, bus: BusSurvey, endpoint: Endpoint, port: str) -> None:
    """A port has one protocol: the one on which more engines give their fuel rate, or else are heard."""

    def worth(protocol: str) -> tuple[int, int, bool]:
        engines = [engine for engine in bus.engines if engine.protocol == protocol]
        return sum("reported_l_h" in engine.values for engine in engines), len(engines), protocol in bus.protocols

    finding.tables[f"ports.{port}"] = port_keys(endpoint, max((NMEA2000, J1939), key=worth))
    finding.engines = [(port, engine) for engine in bus.engines]
    finding.may_hide_engines = not bus.engines


def tell_configured_engines(finding: Finding, bus: BusSurvey, config: Config, port: str) -> None:
    protocol = ecu_protocol(config.ports[port].protocol)
    names = {engine.ecu.id: name for name, engine in config.engines.items() if engine.ecu and engine.ecu.port == port}
    heard = {engine.id for engine in bus.engines if engine.protocol == protocol}
    if names and bus.engines and not heard:
        other = bus.engines[0].protocol
        finding.fail(f'wrong protocol: the engines speak {PROTOCOL_NAMES[other]}. Set protocol = "{other}".')
        return
    for number, name in names.items():
        if number in heard:
            finding.lines.append(f"Engine id {number} is {name} in the config.")
        else:
            finding.fail(f"not heard: {name}, id {number}. Turn its ignition on, and check its id.")
    for number in sorted(heard - names.keys()):
        finding.lines.append(f"Engine id {number} is not in the config, so its own fuel figure is in no total.")


def ecu_protocol(port_protocol: object) -> str:
    """NMEA 0183 can carry NMEA 2000 in its sentences."""
    return J1939 if port_protocol == J1939 else NMEA2000


def place_of(engine: HeardEngine) -> str:
    return f"{PROTOCOL_NAMES[engine.protocol]} {'address' if engine.protocol == J1939 else 'instance'} {engine.id}"


def readings_of(values: Mapping[str, float]) -> str:
    return ", ".join(text.format(values[name]) for name, text in _QUANTITIES.items() if name in values) or "no values"


def _tell_engine(finding: Finding, engine: HeardEngine) -> None:
    values = engine.values
    finding.lines.append(f"Engine id {engine.id}: {place_of(engine)}")
    for source, own in sorted(engine.sources.items()):
        said = readings_of({name: value for name, value in own.items() if not isnan(value)})
        finding.lines += indented([said if engine.protocol == J1939 else f"from address {source}: {said}"])
    if engine.rivals:
        finding.fail(
            f"  conflict: addresses {' and '.join(map(str, engine.rivals))} both speak for it, so its figures will "
            "not be trusted. Give each engine its own instance."
        )
    if "reported_l_h" not in values:
        finding.lines.append("  It gives no fuel rate. Some give one only while they run: start it and probe again.")
    elif not values.keys() & FUEL_COUNTERS:
        finding.lines.append("  No fuel counter was heard. Without one, fuel burnt while the gateway is off is lost.")


def _listed(title: str, values: Mapping[str, float]) -> list[str]:
    return [f"{title}: " + ", ".join(f"{name} {value:.7g}" for name, value in sorted(values.items()))] * bool(values)
