"""`edge probe` on a Modbus bus that another master polls. Nothing here can send."""

from edge.config.load import Config
from edge.tools.commission.finding import Finding, indented, port_keys
from edge.tools.commission.identify import built_in, identify
from edge.tools.commission.listening import Survey
from edge.tools.commission.probe_meters import add_meter, tell_configured_meters
from edge.tools.commission.traffic import OverheardLine


def tell_overheard(finding: Finding, survey: Survey, bus: str) -> None:
    """The traffic, the meters that fit it, and the config to listen to them."""
    _tell_traffic(finding, survey)
    finding.tables[f"ports.{bus}"] = port_keys(survey.endpoint, "modbus") | {"listen_only": True}
    for address in survey.traffic.addresses:
        meter = OverheardLine(survey.traffic, address)
        if guess := identify(meter):
            add_meter(finding, meter, guess, bus)
        else:
            makes = [
                name
                for name, base in built_in().items()
                if "mass_flow" in base.registers and meter.has(base, "mass_flow")
            ]
            maybe = f" Its flow is where {' and '.join(makes)} would have it, but no density proves that." * bool(makes)
            finding.lines.append(
                f"Address {address}: no built-in profile fits what is read. It may be no meter.{maybe}"
            )
    if not any(name.startswith("meters.") for name in finding.tables):
        finding.fail("no meter: none was recognised. Look up the registers above in the devices' manuals.")


def tell_configured_overheard(finding: Finding, survey: Survey, config: Config, bus: str) -> None:
    _tell_traffic(finding, survey)
    if not config.ports[bus].listen_only:
        finding.lines.append("Set listen_only = true on this port, or the gateway will poll when that master pauses.")
    if (baud := survey.endpoint.baud) != config.ports[bus].endpoint.baud:
        finding.fail(f"wrong baud rate: the config says {config.ports[bus].endpoint.baud}. Set baud = {baud}.")
    tell_configured_meters(finding, config, bus, lambda address: OverheardLine(survey.traffic, address))


def _tell_traffic(finding: Finding, survey: Survey) -> None:
    at = f" at {survey.endpoint.baud} baud" * (survey.endpoint.scheme == "serial")
    finding.lines.append(f"another master: Modbus RTU{at}, heard for {survey.age_s:.0f} s. Nothing was sent.")
    finding.lines += indented(survey.traffic.table())
    if not survey.traffic.has_repeated:
        finding.lines.append("Some reads came under three times, so others may be missing. Try --seconds 120.")
    if survey.is_garbled:
        finding.fail(f"bad CRC: {survey.traffic.junk_bytes} bytes were garbled. Check the parity and the termination.")
