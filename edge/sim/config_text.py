"""The config that a simulated vessel's gateway would have. It knows nothing of any installation mistake."""

from collections.abc import Mapping

from edge.config.toml_text import toml_table
from edge.sim.craft import BACKBONE, Craft
from edge.sim.registers import MAKES
from edge.sim.sentences import PORT_OF, rpm_source

HEADING = "# A simulated vessel, written by edge sim. Its next run here replaces this file.\n"
BUS = "fuel"
_BAUD = {"bridge": 38400, "wind": 4800, "engines": 4800, BUS: 19200}
_CAN_GATEWAY_BAUD = 115_200


def port_bauds(craft: Craft) -> dict[str, int]:
    fitted = {PORT_OF[kind] for kind in craft.sentences} | ({BUS} if craft.meters else set())
    bauds = {port: baud for port, baud in _BAUD.items() if port in fitted}
    return bauds | dict.fromkeys(craft.buses, _CAN_GATEWAY_BAUD)


def _protocol(craft: Craft, port: str) -> str:
    if port in craft.buses:
        return "nmea2000" if port == BACKBONE else "j1939"
    return "modbus" if port == BUS else "nmea"


def config_text(craft: Craft, vessel_id: str, ports: Mapping[str, Mapping[str, object]] | None = None) -> str:
    """`ports` says how each port is reached, where that is not a USB serial adapter."""
    vessel_type = "other" if craft.type == "workboat" else craft.type
    vessel: dict[str, object] = {"id": vessel_id, "type": vessel_type, "double_ended": craft.double_ended or None}
    vessel |= {"timezone": "Asia/Singapore", "fuel": "MGO", "displacement_t": craft.displacement_t}
    tables = [HEADING, toml_table("vessel", vessel)]
    for index, (port, baud) in enumerate(port_bauds(craft).items()):
        reach = ports[port] if ports else {"url": f"/dev/ttyUSB{index}", "baud": baud}
        parity = {"parity": "even"} if port == BUS and not ports else {}
        tables.append(toml_table(f"ports.{port}", {"protocol": _protocol(craft, port), **reach, **parity}))
    for address, meter in enumerate(craft.meters, 1):
        keys = {"port": BUS, "address": address, "profile": meter.make, "units": MAKES[meter.make].keypad_units}
        tables.append(toml_table(f"meters.{meter.name}", keys))
    ecus = {each.engine: {"port": each.bus, "id": each.id} for each in craft.controllers}
    for engine in craft.engines:
        role = "propulsion" if any(main.name == engine for main in craft.mains) else "auxiliary"
        lines = {meter.line: meter.name for meter in craft.meters_of(engine)}
        rated_kw = craft.rating_kw(engine) if craft.states_ratings else None
        fitted = {"role": role, **lines, "rated_kw": rated_kw, "ecu": ecus.get(engine)}
        tables.append(toml_table(f"engines.{engine}", fitted))
    for main in craft.mains:
        if main.rpm_number is not None or main.name in ecus:
            rating = {"rated_kw": craft.rated_kw, "rated_rpm": craft.rated_rpm * (craft.gear_ratio or 1)}
            source = "ecu" if main.name in ecus else f"{rpm_source(craft)}{main.rpm_number}"
            shaft = {"source": source, "engine": main.name, **rating}
            tables.append(toml_table(f"shafts.{main.name}", shaft))
    return "\n".join(tables)
