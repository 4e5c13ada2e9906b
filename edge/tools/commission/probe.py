"""`edge probe` on one port: listen, and hand over to the module for what is heard."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from drivers.can.listener import UNKNOWN_ORDER
from drivers.can.messages import J1939
from drivers.can.survey import BusSurvey, survey_bus
from drivers.modbus.master import MIN_TRAFFIC_BYTES, AnotherMaster
from drivers.ports.endpoint import Endpoint, PortError
from drivers.ports.port import Port
from edge.config.load import Config
from edge.config.ports import CAN_PROTOCOLS
from edge.tools.commission.finding import Finding, Hints, stable_name
from edge.tools.commission.listening import (
    SILENCE_S,
    SLOW_SILENCE_S,
    WATCH_S,
    Show,
    Survey,
    settings_to_try,
    survey_port,
)
from edge.tools.commission.probe_can import (
    IGNITION,
    add_bus_tables,
    bring_up,
    tell_bus,
    tell_configured_engines,
    tell_silent_bus,
)
from edge.tools.commission.probe_meters import read_configured_meters, scan_bus
from edge.tools.commission.probe_nmea import add_nmea_tables, tell_nmea, tell_no_nmea
from edge.tools.commission.probe_traffic import tell_configured_overheard, tell_overheard
from edge.tools.commission.scanning import SpeaksUnasked

# A CAN gateway is as silent as a free Modbus while its bus is off. Only the name of a USB one can tell them apart.
_CAN_ADAPTER = re.compile(r"Actisense|NGT-1|iKonvert|Yacht.?Devices|YDNU|CANable|CANUSB", re.IGNORECASE)
_BEFORE_SCAN = (
    "If it stays silent, Modbus read requests will be sent to it. If it leads to a CAN gateway or an NMEA device, "
    "press Ctrl-C, and switch that on or give --listen-only."
)


def probe_port(endpoint: Endpoint, number: int, hints: Hints, show: Show) -> Finding:
    """`number` keeps this port's names apart from those of the others."""
    finding = Finding(endpoint.url)
    with _noting_faults(finding, endpoint):
        if endpoint.scheme != "can":
            _probe_stream(finding, endpoint, number, hints, show)
        elif bus := _hear_interface(finding, endpoint, hints.watch_s, show):
            add_bus_tables(finding, bus, endpoint, f"ecu{number}")
    finding.may_hide_engines |= bool(finding.exit_status)
    return finding


def _probe_stream(finding: Finding, endpoint: Endpoint, number: int, hints: Hints, show: Show) -> None:
    silence_s = SILENCE_S if endpoint.scheme == "udp" else SLOW_SILENCE_S
    # With --addresses the engineer says that it is Modbus: these makers also sell plain RS-485 adapters.
    is_can_adapter = (
        not hints.addresses and endpoint.scheme == "serial" and _CAN_ADAPTER.search(stable_name(endpoint.url))
    )
    may_scan = not (is_can_adapter or endpoint.is_listen_only or endpoint.scheme == "udp")
    settings = settings_to_try(endpoint, hints.baud, hints.parity)
    survey = survey_port(settings, silence_s, hints.watch_s, show, _BEFORE_SCAN * may_scan)
    if survey.is_talker:
        if not _tell_talker(finding, survey):
            return
        name = f"ecu{number}" if _needs_can_port(survey) else f"nmea{number}"
        add_nmea_tables(finding, survey, name)
        if _needs_can_port(survey):
            add_bus_tables(finding, survey.bus, survey.endpoint, name)
        finding.engines = [(name, engine) for engine in survey.bus.engines]
    elif endpoint.scheme == "udp":
        tell_no_nmea(finding, survey)
    elif survey.has_master:
        tell_overheard(finding, survey, f"bus{number}")
    elif is_can_adapter:
        tell_silent_bus(finding, endpoint)
        finding.lines.append("If this adapter leads to Modbus meters, name them with --addresses.")
    elif _is_free_bus(finding, survey, endpoint.is_listen_only):
        scan_bus(finding, endpoint, f"bus{number}", hints, show)
    if not (survey.bytes or finding.tables or any(IGNITION in line for line in finding.lines)):
        finding.lines.append(f"Is it a CAN gateway? {IGNITION}")


def probe_configured(config: Config, name: str, watch_s: float | None, show: Show) -> Finding:
    """Read a port as `edge run` would."""
    port = config.ports[name]
    endpoint, finding = port.endpoint, Finding(f"{name}: {port.url}")
    with _noting_faults(finding, endpoint):
        if endpoint.scheme == "can":
            if bus := _hear_interface(finding, endpoint, watch_s, show):
                tell_configured_engines(finding, bus, config, name)
            return finding
        settings = list(dict.fromkeys([endpoint, *settings_to_try(endpoint, None, None)]))
        survey = survey_port(settings, SLOW_SILENCE_S if port.listen_only else SILENCE_S, watch_s, show)
        if survey.is_talker:
            if _tell_talker(finding, survey):
                _compare_talker(finding, survey, config, name)
        elif port.protocol in CAN_PROTOCOLS and survey.bytes:
            finding.fail(f"noise: {survey.bytes} bytes held no CAN frame. Set the gateway to send RAW or ASCII text.")
        elif port.protocol in CAN_PROTOCOLS:
            tell_silent_bus(finding, endpoint)
        elif port.protocol == "nmea":
            tell_no_nmea(finding, survey)
        elif survey.has_master:
            tell_configured_overheard(finding, survey, config, name)
        elif _is_free_bus(finding, survey, endpoint.is_listen_only):
            read_configured_meters(finding, config, name)
    return finding


def _hear_interface(finding: Finding, endpoint: Endpoint, watch_s: float | None, show: Show) -> BusSurvey | None:
    """None if it is silent."""
    show(f"Listening to {endpoint.url}")
    with Port(endpoint) as port:
        bus = survey_bus(port, watch_s or WATCH_S)
    if not bus.counts:
        tell_silent_bus(finding, endpoint)
        return None
    tell_bus(finding, bus, f"on a CAN interface, heard for {watch_s or WATCH_S:.0f} s")
    return bus


def _tell_talker(finding: Finding, survey: Survey) -> bool:
    """Returns whether the gateway can read it."""
    # One line of a form that we do not read, among a multiplexer's others, does not spoil them.
    if survey.bus.unsupported and (survey.has_frames or not survey.has_readings):
        finding.fail(f"unsupported: it carries {survey.bus.unsupported}. Nothing was sent.")
        return False
    if survey.is_nmea:
        tell_nmea(finding, survey)
    if survey.has_frames:
        at = f" at {survey.endpoint.baud} baud" * (survey.endpoint.scheme == "serial")
        tell_bus(finding, survey.bus, f"as {survey.gateway.form_name} text{at}, heard for {survey.age_s:.0f} s")
    elif survey.bus.protocols:
        tell_bus(finding, survey.bus, "inside these sentences")
    elif UNKNOWN_ORDER in survey.bus.counts:
        finding.lines.append("$MXPGN is not read until an engine, speed, course or wind message shows its byte order.")
    if survey.bus.unsupported:
        finding.fail(f"unsupported: it also carries {survey.bus.unsupported}.")
    return True


def _needs_can_port(survey: Survey) -> bool:
    return survey.has_frames or any(engine.protocol == J1939 for engine in survey.bus.engines)


def _compare_talker(finding: Finding, survey: Survey, config: Config, name: str) -> None:
    port = config.ports[name]
    if port.protocol in CAN_PROTOCOLS:
        fits = survey.has_frames or bool(survey.bus.counts)
    else:
        fits = port.protocol == "nmea" and not survey.has_frames
    if not fits:
        finding.fail(f'wrong protocol: the config says "{port.protocol}". Check which cable is in which port.')
        return
    if survey.endpoint.baud != port.endpoint.baud:
        finding.fail(f"wrong baud rate: the config says {port.endpoint.baud}. Set baud = {survey.endpoint.baud}.")
    tell_configured_engines(finding, survey.bus, config, name)


@contextmanager
def _noting_faults(finding: Finding, endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except PortError as error:
        finding.fail(str(error), 2 if error.fault in ("no port", "not a serial port") else 1)
        if error.fault == "no bus":
            finding.lines += [bring_up(endpoint), IGNITION]
    except AnotherMaster:
        finding.fail("another master: it spoke while we polled, so we stopped. Probe the port with --listen-only.")
    except SpeaksUnasked:
        finding.fail("speaks unasked: it began while we sent Modbus read requests, so we stopped. Probe it again now.")


def _is_free_bus(finding: Finding, survey: Survey, is_listen_only: bool) -> bool:
    if survey.bytes >= MIN_TRAFFIC_BYTES:
        finding.fail(
            f"noise: {survey.bytes} bytes made no sense, so nothing was sent. Try A and B the other way round, "
            "check the bias and termination, and look for another master."
        )
    elif is_listen_only:
        finding.fail("silent: no master was heard, and nothing was sent. Check that it is switched on, and the cable.")
    return not finding.exit_status
