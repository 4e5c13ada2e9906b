"""edge probe"""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

from rich.console import Console
from rich.live import Live
from rich.text import Text

from drivers.ports.endpoint import Endpoint, Parity
from edge.config.load import load_config
from edge.errors import UserError
from edge.tools.commission.finding import CONFIRM, STABLE_NAMES, Finding, Hints, stable_name
from edge.tools.commission.found_config import config_section, whole_config
from edge.tools.commission.listening import Show
from edge.tools.commission.probe import probe_configured, probe_port

_LIMITS = {"seconds": (0.1, 3600), "baud": (300, 4_000_000), "timeout": (0.02, 3), "register": (0, 65_534)}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("ports", nargs="*", metavar="PORT", help="a device path, can://can0, tcp://host:port or udp://host:port")
    add("--write", type=Path, metavar="FILE", help="write a whole config for these ports, as a new file")
    add("--config", type=Path, metavar="FILE", help="instead, read this config's ports and meters as they are set")
    add("--seconds", type=float, help="how long to listen (default: 5 for NMEA and CAN, 32 for a master to speak)")
    add("--listen-only", action="store_true", help="send nothing, even if the port is silent")
    add("--baud", type=int, help="try only this rate")
    add("--parity", choices=get_args(Parity), help="Modbus: try only this parity")
    add("--addresses", metavar="LIST", help="Modbus: ask only these, such as 1-6,247")
    add("--timeout", type=float, metavar="SECONDS", help="Modbus: how long to wait for a slow meter")
    add("--register", type=int, metavar="N", help="Modbus: also show this register, counted from 0, in all byte orders")


def run(args: Namespace) -> int:
    for option, (low, high) in _LIMITS.items():
        if (value := getattr(args, option)) is not None and not low <= value <= high:
            raise UserError(f"--{option} must be from {low} to {high}.")
    if args.write:  # before the probe, which can take minutes
        _check_new_file(args.write)
    findings = []
    for probe in _configured(args) if args.config else _unknown(args):
        with Live(console=Console(stderr=True), transient=True) as live:
            finding = probe(lambda text: live.update(Text(text)))
        print(finding.url, *(f"  {line}" for line in finding.lines), "", sep="\n", flush=True)
        findings.append(finding)
    print(config_section(findings), end="")
    if args.write:
        _write_config(args.write, findings)
    return max(finding.exit_status for finding in findings)


def _check_new_file(path: Path) -> None:
    if os.path.lexists(path):
        raise UserError(f"{path} exists, and --write never replaces a file. Give another name, or remove it first.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UserError(f"--write: {path.parent} is no folder that this user can write to.")


def _write_config(path: Path, findings: list[Finding]) -> None:
    if not any(finding.tables for finding in findings):
        print(f"Nothing was found, so {path} was not written.", file=sys.stderr)
        return
    text = whole_config(findings)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    print(f"Wrote {path}. Settle its {text.count(CONFIRM)} points that are marked {CONFIRM[:-1]}.", file=sys.stderr)


def _configured(args: Namespace) -> list[Callable[[Show], Finding]]:
    options = ("baud", "parity", "addresses", "timeout", "register", "write")
    if args.ports or args.listen_only or any(getattr(args, key) is not None for key in options):
        raise UserError("--config says where and how to read. It goes only with --seconds.")
    config = load_config(args.config)
    if not config.ports:
        raise UserError(f"{args.config} has no [ports.*] to probe.")
    return [partial(probe_configured, config, name, args.seconds) for name in config.ports]


def _unknown(args: Namespace) -> list[Callable[[Show], Finding]]:
    if not args.ports:
        # Never all of them unasked: a silent port may be the input of something that steers.
        adapters = "".join(f"\n  {link}" for link in sorted(STABLE_NAMES.glob("*")))
        raise UserError(f"name the ports to probe, or give --config. USB serial adapters here:{adapters or ' none.'}")
    addresses = None if args.addresses is None else _addresses(args.addresses)
    hints = Hints(args.seconds, args.baud, args.parity, addresses, args.timeout, args.register)
    given = [_endpoint(url)._replace(is_listen_only=args.listen_only) for url in args.ports]
    endpoints = {stable_name(endpoint.url): endpoint for endpoint in given}.values()  # an adapter has two names
    if 0 in (addresses or ()) and any(endpoint.scheme == "serial" for endpoint in endpoints):
        raise UserError("--addresses: on a serial line 0 is the broadcast address. Ask from 1 to 255.")
    return [partial(probe_port, endpoint, number, hints) for number, endpoint in enumerate(endpoints, 1)]


def _endpoint(url: str) -> Endpoint:
    endpoint = Endpoint(str(Path(url).absolute()) if url and "://" not in url and Path(url).exists() else url)
    try:
        _ = endpoint.scheme
    except ValueError as error:
        raise UserError(f"{url!r}: the {error}.") from None
    return endpoint


def _addresses(text: str) -> list[int]:
    addresses: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,3})\s*(?:-\s*(\d{1,3})\s*)?", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (-1, -1)
        if not 0 <= first <= last <= 255:
            raise UserError(
                f"--addresses: {part!r} is not an address from 1 to 255, 0 on Modbus TCP, or a range such as 1-6."
            )
        addresses += range(first, last + 1)
    return list(dict.fromkeys(addresses))
