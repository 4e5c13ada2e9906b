"""`edge probe` on one port: listen, and hand over to the module for what is heard."""

from collections.abc import Iterator
from contextlib import contextmanager

from drivers.modbus.master import MIN_TRAFFIC_BYTES, AnotherMaster
from drivers.ports.endpoint import Endpoint, PortError
from edge.config.load import Config
from edge.tools.commission.finding import Finding, Hints
from edge.tools.commission.listening import SILENCE_S, SLOW_SILENCE_S, Show, Survey, settings_to_try, survey_port
from edge.tools.commission.probe_meters import read_configured_meters, scan_bus
from edge.tools.commission.probe_nmea import add_nmea_tables, tell_nmea, tell_no_nmea
from edge.tools.commission.probe_traffic import tell_configured_overheard, tell_overheard


def probe_port(endpoint: Endpoint, number: int, hints: Hints, show: Show) -> Finding:
    """`number` keeps this port's names apart from those of the others."""
    finding, bus = Finding(endpoint.url), f"bus{number}"
    if endpoint.scheme == "can":
        finding.fail("not probed: this is a CAN port. `edge status` shows it once the service runs.")
        return finding
    silence_s = SILENCE_S if endpoint.scheme == "udp" else SLOW_SILENCE_S
    with _noting_faults(finding):
        survey = survey_port(settings_to_try(endpoint, hints.baud, hints.parity), silence_s, hints.watch_s, show)
        if survey.is_nmea:
            tell_nmea(finding, survey)
            add_nmea_tables(finding, survey, f"nmea{number}")
        elif endpoint.scheme == "udp":
            tell_no_nmea(finding, survey)
        elif survey.has_master:
            tell_overheard(finding, survey, bus)
        elif _is_free_bus(finding, survey, endpoint.is_listen_only):
            scan_bus(finding, endpoint, bus, hints, show)
    return finding


def probe_configured(config: Config, name: str, watch_s: float | None, show: Show) -> Finding:
    """Read a port as `edge run` would."""
    port = config.ports[name]
    endpoint, finding = port.endpoint, Finding(f"{name}: {port.url}")
    if port.protocol not in ("nmea", "modbus"):
        finding.lines.append(f"{port.protocol}: not probed. `edge status` shows this port once the service runs.")
        return finding
    settings = list(dict.fromkeys([endpoint, *settings_to_try(endpoint, None, None)]))
    with _noting_faults(finding):
        survey = survey_port(settings, SLOW_SILENCE_S if port.listen_only else SILENCE_S, watch_s, show)
        if survey.is_nmea:
            tell_nmea(finding, survey)
            if port.protocol != "nmea":
                finding.fail('wrong protocol: the config says "modbus". Check which cable is in which port.')
            elif survey.endpoint.baud != endpoint.baud:
                finding.fail(f"wrong baud rate: the config says {endpoint.baud}. Set baud = {survey.endpoint.baud}.")
        elif port.protocol == "nmea":
            tell_no_nmea(finding, survey)
        elif survey.has_master:
            tell_configured_overheard(finding, survey, config, name)
        elif _is_free_bus(finding, survey, endpoint.is_listen_only):
            read_configured_meters(finding, config, name)
    return finding


@contextmanager
def _noting_faults(finding: Finding) -> Iterator[None]:
    try:
        yield
    except PortError as error:
        finding.fail(str(error), 2 if error.fault in ("no port", "not a serial port") else 1)
    except AnotherMaster:
        finding.fail("another master: it spoke while we polled, so we stopped. Probe the port with --listen-only.")


def _is_free_bus(finding: Finding, survey: Survey, is_listen_only: bool) -> bool:
    if survey.bytes >= MIN_TRAFFIC_BYTES:
        finding.fail(
            f"noise: {survey.bytes} bytes made no sense, so nothing was sent. Try A and B the other way round, "
            "check the bias and termination, and look for another master."
        )
    elif is_listen_only:
        finding.fail("silent: no master was heard, and nothing was sent. Check that it is switched on, and the cable.")
    return not finding.exit_status
