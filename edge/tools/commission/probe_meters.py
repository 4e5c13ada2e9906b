"""`edge probe` on a Modbus bus that is ours to poll, and what it says of any meter."""

from collections.abc import Callable, Sequence
from functools import partial

from drivers.flowmeters.profile import Profile
from drivers.modbus.master import DEFAULT_TIMEOUT_S
from drivers.ports.endpoint import Endpoint
from edge.config.load import Config
from edge.tools.commission.finding import Finding, Hints, indented, port_keys
from edge.tools.commission.identify import UNKNOWN_UNIT, Guess, identify
from edge.tools.commission.listening import Show
from edge.tools.commission.meter_view import ADVICE, MeterLine, PolledLine, View
from edge.tools.commission.scanning import Line, Scan, lines_to_try
from edge.tools.commission.unasked import lack_text

_SHOWN = {"mass_flow": "kg/h", "volume_flow": "m3/h", "density": "kg/m3", "temperature": "C"}
_SHOWN |= {"mass_total": "kg", "volume_total": "m3"}


def scan_bus(finding: Finding, endpoint: Endpoint, bus: str, hints: Hints, show: Show) -> None:
    """Find the meters, and the config that reads them. Raises PortError or AnotherMaster."""
    scan = Scan(show)
    try:
        scan.run(lines_to_try(endpoint, hints.baud, hints.parity, hints.timeout_s), hints.addresses)
    except KeyboardInterrupt:
        if scan.line is None:
            raise
        finding.lines.append("The scan was ended early.")
        finding.may_hide_engines = True
    _tell_scan_faults(finding, scan)
    if scan.line is None:
        return
    default_s = DEFAULT_TIMEOUT_S[scan.line.framing]
    is_slow = (hints.timeout_s or 0) > default_s
    line = scan.line._replace(timeout_s=hints.timeout_s if is_slow else None)
    finding.lines.append(f"{line}{'; the device answers to any address' * scan.ignores_address}")
    finding.tables[f"ports.{bus}"] = port_keys(line.endpoint, "modbus") | {
        "framing": "rtu" if line.framing == "rtu" and endpoint.scheme == "tcp" else None,
        "timeout_s": line.timeout_s,
    }
    with line.open() as master:
        for address in sorted(scan.addresses):
            show(f"Identifying address {address} on {endpoint.url}")
            meter = PolledLine(master, address)
            if guess := identify(meter):
                add_meter(finding, meter, guess, bus)
            else:
                finding.fail(
                    f"Address {address}: Modbus exception or implausible value under every built-in profile. If the "
                    "pipe is full, look up the density's register, try it with --register, and write a profile."
                )
            if hints.register is not None:
                finding.lines += indented(meter.float_table(3, hints.register) + meter.float_table(4, hints.register))


def _tell_scan_faults(finding: Finding, scan: Scan) -> None:
    for line, addresses in scan.garbled.items():
        if scan.line in (None, line):
            fault = "bad CRC" if line.framing == "rtu" else "bad reply"
            finding.fail(f"{fault}: from address {', '.join(map(str, addresses))}, {line}. {ADVICE[fault]}")
    if scan.heard_late:
        finding.fail("late reply: something answered after the time-out, and may be missing here. Try --timeout 2.")
    if scan.busy_at is not None:
        finding.fail(
            f"busy: address {scan.busy_at} or its gateway stayed busy, so the scan ended. Is another client on?"
        )
    if scan.line is None and not finding.exit_status:
        finding.fail(
            f"no reply: the port is silent, and no device answered our Modbus read requests. {ADVICE['no reply']}"
        )


def add_meter(finding: Finding, meter: MeterLine, guess: Guess, bus: str) -> None:
    table = f"meters.{bus}_{meter.address}"
    finding.tables[table] = {"port": bus, "address": meter.address, **guess.config_keys()}
    if guess.rivals:
        finding.doubts[table] = f"the profile. It could also be {', or '.join(map(_named, guess.rivals))}."
    elif guess.density_unit is None:
        finding.doubts[table] = "the profile and the byte order. No plausible density proved them."
    finding.lines.append(f"Address {meter.address}: {_named(guess)}")
    if guess.density_unit is None:
        finding.fail("  unproved: it has this make's registers, but no plausible density. Probe again when it has.")
    _tell_view(finding, guess.view(meter), guess.profile, guess.keypad_quantities)
    if guess.departs or guess.rivals:
        finding.lines += indented(
            meter.float_table(guess.density_read.function, guess.density_read.address - guess.offset)
        )
    for rival in guess.rivals:
        check = "Compare the density with the meter's display" if rival.name == guess.name else "Read its name plate"
        finding.lines.append(f"  It could also be {_named(rival)}. {check}.")


def read_configured_meters(finding: Finding, config: Config, bus: str) -> None:
    """Raises PortError or AnotherMaster."""
    port = config.ports[bus]
    line = Line(port.endpoint, port.modbus_framing, port.timeout_s, port.pause_s or 0.0)
    finding.lines.append(str(line))
    with line.open() as master:
        tell_configured_meters(finding, config, bus, partial(PolledLine, master))


def tell_configured_meters(finding: Finding, config: Config, bus: str, line_to: Callable[[int], MeterLine]) -> None:
    for name, settings in config.meters.items():
        if settings.port != bus:
            continue
        meter = line_to(settings.address)
        density_kg_m3 = settings.density_kg_m3 or config.vessel.stated_density_kg_m3
        view = meter.view(config.profiles[name], density_kg_m3, settings.max_flow_kg_h)
        finding.lines.append(f"{name}, address {settings.address}: {settings.profile}")
        _tell_view(finding, view, config.profiles[name])
        could_be_map = (view.problem() or ("",))[0] in ("Modbus exception", "implausible value", "meter alarm")
        if (could_be_map or view.lacks_flow) and (guess := identify(meter)) and not guess.view(meter).problem():
            finding.lines.append(f"  It makes sense as {_named(guess)}, with density in {guess.density_unit}.")


def _tell_view(finding: Finding, view: View, profile: Profile, keypad_quantities: Sequence[str] = ()) -> None:
    shown = []
    for name, unit in _SHOWN.items():
        if name in view.values:
            is_raw = name in keypad_quantities and name != "density"
            shown.append(f"{name.replace('_', ' ')} {view.values[name]:.7g} {UNKNOWN_UNIT if is_raw else unit}")
    finding.lines += indented([", ".join(shown)] if shown else [])
    if problem := view.problem():
        finding.fail(f"  {problem[0]}: {problem[1]}. {ADVICE[problem[0]]}")
    else:
        finding.lines += indented([*view.state.unavailable.values(), *view.state.notices.values()])
    finding.lines += [f"  The other master never asks for {lack_text(profile, name)}." for name in view.unasked]
    if view.lacks_flow:
        finding.fail("  not read: have the other master read at least this meter's flow.")


def _named(guess: Guess) -> str:
    return f"{guess.name}, byte order {guess.byte_order}" + f", register offset {guess.offset:+}" * bool(guess.offset)
