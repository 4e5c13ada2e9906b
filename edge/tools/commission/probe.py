"""What `edge probe` finds on each port, in words and as config."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from drivers.modbus.master import DEFAULT_TIMEOUT_S, MIN_TRAFFIC_BYTES, AnotherMaster
from drivers.nmea0183.decode import BAD_CHECKSUM, GOOD
from drivers.ports.endpoint import Endpoint, Parity, PortError
from edge.config.load import Config
from edge.config.ports import PortSettings
from edge.config.toml_text import toml_table
from edge.tools.commission.identify import UNKNOWN_UNIT, Guess, identify
from edge.tools.commission.listening import BAUDS, Show, Survey, survey_port
from edge.tools.commission.meter_view import ADVICE, MeterLine, View
from edge.tools.commission.scanning import Line, Scan, lines_to_try

STABLE_NAMES = Path("/dev/serial/by-id")
SCAN_TIMEOUT_S = 0.12  # meters take up to 50 ms
_SHOWN = {"mass_flow": "kg/h", "volume_flow": "m3/h", "density": "kg/m3", "temperature": "C"}
_SHOWN |= {"mass_total": "kg", "volume_total": "m3"}
_ANOTHER_MASTER = (
    "Something else polls this bus, and two masters garble each other. Disconnect it, or use another port."
)


@dataclass
class Hints:
    """What the engineer already knows, which shortens the search."""

    watch_s: float
    baud: int | None = None
    parity: Parity | None = None
    addresses: Sequence[int] | None = None
    timeout_s: float | None = None
    register: int | None = None  # to be shown raw


@dataclass
class Finding:
    """Of one port."""

    url: str
    lines: list[str] = field(default_factory=list)
    tables: dict[str, dict[str, object]] = field(default_factory=dict)  # config, by table name
    exit_status: int = 0

    def fail(self, text: str, exit_status: int = 1) -> None:
        self.lines.append(text)
        self.exit_status = exit_status


@contextmanager
def _noting_faults(finding: Finding) -> Iterator[None]:
    try:
        yield
    except PortError as error:
        finding.fail(str(error), 2 if error.fault in ("no port", "not a serial port") else 1)
    except AnotherMaster:
        finding.fail(f"another master: {_ANOTHER_MASTER}")


def probe_port(endpoint: Endpoint, number: int, hints: Hints, show: Show) -> Finding:
    """`number` keeps this port's names apart from those of the others."""
    finding = Finding(endpoint.url)
    with _noting_faults(finding):
        survey = survey_port(endpoint, (hints.baud,) if hints.baud else BAUDS, hints.watch_s, show)
        if survey.is_nmea:
            _tell_nmea(finding, survey)
            finding.tables[f"ports.nmea{number}"] = _port_keys(survey.endpoint, "nmea")
            for source in survey.shaft_sources():
                finding.tables[f"shafts.{_side_of(source)}"] = {"source": source}
        elif endpoint.scheme == "udp":
            _tell_no_nmea(finding, survey)
        elif _is_free_bus(finding, survey):
            _scan_bus(finding, endpoint, f"bus{number}", hints, show)
    return finding


def probe_configured(config: Config, name: str, watch_s: float, show: Show) -> Finding:
    """Read a port as `edge run` would."""
    port = config.ports[name]
    endpoint, finding = port.endpoint, Finding(f"{name}: {port.url}")
    with _noting_faults(finding):
        survey = survey_port(endpoint, tuple(dict.fromkeys((endpoint.baud, *BAUDS))), watch_s, show)
        if survey.is_nmea:
            _tell_nmea(finding, survey)
            if port.protocol != "nmea":
                finding.fail('wrong protocol: the config says "modbus". Check which cable is in which port.')
            elif survey.endpoint.baud != endpoint.baud:
                finding.fail(f"wrong baud rate: the config says {endpoint.baud}. Set baud = {survey.endpoint.baud}.")
        elif port.protocol == "nmea":
            _tell_no_nmea(finding, survey)
        elif _is_free_bus(finding, survey):
            _read_configured_meters(finding, config, name, port)
    return finding


def config_section(findings: Iterable[Finding]) -> str:
    tables = {name: keys for finding in findings for name, keys in finding.tables.items()}
    text = "\n".join(toml_table(name, keys) for name, keys in tables.items())
    notes = ["# Paste this into the config. Rename its tables, and add [engines.*] to say which meter serves what."]
    if f'"{UNKNOWN_UNIT}"' in text:
        notes.append(f"# Replace each {UNKNOWN_UNIT} with the unit that the meter's own display shows.")
    if any(name.startswith("shafts.") for name in tables):
        notes.append(
            "# Shafts are named by convention, odd to starboard. Give each its engine, rated_kw and rated_rpm."
        )
    return "\n".join([*notes, "", text]) if tables else ""


def _tell_nmea(finding: Finding, survey: Survey) -> None:
    at = f" at {survey.endpoint.baud} baud" if survey.endpoint.scheme == "serial" else ""
    finding.lines += [f"NMEA 0183{at}, watched for {survey.age_s:.0f} s", *survey.table()]
    if (bad := survey.count(BAD_CHECKSUM)) > 0.02 * survey.count(GOOD):
        finding.fail(f"bad checksums: {bad}. Check the screen and the earth, and that only one talker is on the pair.")


def _tell_no_nmea(finding: Finding, survey: Survey) -> None:
    if survey.bytes:
        finding.fail(f"not NMEA: {survey.bytes} bytes made no sense. Try A and B the other way round.")
    else:
        finding.fail("silent: nothing was heard. Check the instrument's power, its output settings and the cable.")


def _is_free_bus(finding: Finding, survey: Survey) -> bool:
    if survey.has_master:
        at = f"at {survey.endpoint.baud} baud. " * (survey.endpoint.scheme == "serial")
        finding.fail(f"another master: {at}{_ANOTHER_MASTER} Nothing was sent.")
    elif survey.bytes >= MIN_TRAFFIC_BYTES:
        finding.fail(
            f"noise: {survey.bytes} bytes made no sense, so nothing was sent. Try A and B the other way round, "
            "check the bias and termination, and look for another master."
        )
    return not finding.exit_status


def _scan_bus(finding: Finding, endpoint: Endpoint, bus: str, hints: Hints, show: Show) -> None:
    scan = Scan(show)
    timeout_s = hints.timeout_s or (SCAN_TIMEOUT_S if endpoint.scheme == "serial" else DEFAULT_TIMEOUT_S["rtu"])
    try:
        scan.run(lines_to_try(endpoint, hints.baud, hints.parity, timeout_s), hints.addresses)
    except KeyboardInterrupt:
        if scan.line is None:
            raise
        finding.lines.append("The scan was ended early.")
    for line, addresses in scan.garbled.items():
        if scan.line in (None, line):
            finding.fail(f"bad CRC: from address {', '.join(map(str, addresses))}, {line}. {ADVICE['bad CRC']}")
    if scan.heard_late:
        finding.fail("late reply: something answered after the time-out, and may be missing here. Try --timeout 2.")
    if scan.line is None:
        if not finding.exit_status:
            finding.fail(f"no reply: the port is silent, and no Modbus device answered. {ADVICE['no reply']}")
        return
    line = scan.line._replace(timeout_s=max(timeout_s, DEFAULT_TIMEOUT_S["rtu"]))
    finding.lines.append(f"{line}{'; the device answers to any address' * scan.ignores_address}")
    finding.tables[f"ports.{bus}"] = _port_keys(line.endpoint, "modbus") | {
        "framing": "rtu" if line.framing == "rtu" and endpoint.scheme == "tcp" else None,
        "timeout_s": line.timeout_s if line.timeout_s > DEFAULT_TIMEOUT_S["rtu"] else None,
    }
    with line.open() as master:
        for address in sorted(scan.addresses):
            show(f"Identifying address {address} on {endpoint.url}")
            meter = MeterLine(master, address)
            if guess := _tell_identity(finding, meter):
                finding.tables[f"meters.{bus}_{address}"] = {"port": bus, "address": address, **guess.config_keys()}
            if hints.register is not None:
                finding.lines += _indented(meter.float_table(3, hints.register) + meter.float_table(4, hints.register))


def _tell_identity(finding: Finding, meter: MeterLine) -> Guess | None:
    if (guess := identify(meter)) is None:
        finding.fail(
            f"Address {meter.address}: Modbus exception or implausible value under every built-in profile. If the pipe "
            "is full, look up the density's register, try it with --register, and write a profile."
        )
        return None
    view = guess.view(meter)
    finding.lines.append(f"Address {meter.address}: {_named(guess)}")
    if guess.density_unit is None:
        finding.fail("  unproved: it has this make's registers, but no plausible density. Probe again when it has.")
    _tell_view(finding, view, guess.keypad_quantities)
    if guess.departs or guess.rivals:
        finding.lines += _indented(
            meter.float_table(guess.density_read.function, guess.density_read.address - guess.offset)
        )
    for rival in guess.rivals:
        finding.lines.append(f"  It could also be {_named(rival)}. Compare the density with the meter's display.")
    return guess


def _read_configured_meters(finding: Finding, config: Config, bus: str, port: PortSettings) -> None:
    line = Line(
        port.endpoint,
        port.modbus_framing,
        port.timeout_s or DEFAULT_TIMEOUT_S[port.modbus_framing],
        port.pause_s or 0.0,
    )
    finding.lines.append(str(line))
    with line.open() as master:
        for name, settings in config.meters.items():
            if settings.port != bus:
                continue
            meter = MeterLine(master, settings.address)
            density_kg_m3 = settings.density_kg_m3 or config.vessel.stated_density_kg_m3
            view = meter.view(config.profiles[name], density_kg_m3, settings.max_flow_kg_h)
            finding.lines.append(f"{name}, address {settings.address}: {settings.profile}")
            _tell_view(finding, view)
            could_be_map = (view.problem() or ("",))[0] in ("Modbus exception", "implausible value", "meter alarm")
            if could_be_map and (guess := identify(meter)) and not guess.view(meter).problem():
                finding.lines.append(f"  It makes sense as {_named(guess)}, with density in {guess.density_unit}.")


def _tell_view(finding: Finding, view: View, keypad_quantities: Sequence[str] = ()) -> None:
    shown = []
    for name, unit in _SHOWN.items():
        if name in view.values:
            is_raw = name in keypad_quantities and name != "density"
            shown.append(f"{name.replace('_', ' ')} {view.values[name]:.7g} {UNKNOWN_UNIT if is_raw else unit}")
    finding.lines += _indented([", ".join(shown)] if shown else [])
    if problem := view.problem():
        finding.fail(f"  {problem[0]}: {problem[1]}. {ADVICE[problem[0]]}")
    else:
        finding.lines += _indented([*view.state.unavailable.values(), *view.state.notices.values()])


def _named(guess: Guess) -> str:
    return f"{guess.name}, byte order {guess.byte_order}" + f", register offset {guess.offset:+}" * bool(guess.offset)


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _side_of(source: str) -> str:
    """RPM numbers count out from the centreline, odd to starboard."""
    number = int(source[1:])
    side = "centre" if number == 0 else "stbd" if number % 2 else "port"
    return side + (str((number + 1) // 2) if number > 2 else "") + "_engine" * (source[0] == "E")


def _port_keys(endpoint: Endpoint, protocol: str) -> dict[str, object]:
    if endpoint.scheme != "serial":
        return {"url": endpoint.url, "protocol": protocol}
    parity = endpoint.parity if protocol == "modbus" else None
    return {"url": _stable_name(endpoint.url), "protocol": protocol, "baud": endpoint.baud, "parity": parity}


def _stable_name(url: str) -> str:
    """/dev/ttyUSB numbers change with the order in which adapters wake."""
    device = Path(url).resolve()
    return next((str(link) for link in sorted(STABLE_NAMES.glob("*")) if link.resolve() == device), url)
