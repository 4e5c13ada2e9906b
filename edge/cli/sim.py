"""edge sim"""

import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from edge.errors import UserError
from edge.records.times import parse_time_s
from edge.sim.config_text import HEADING
from edge.sim.craft import CRAFT
from edge.sim.faults import KINDS
from edge.sim.live import TRANSPORTS, LiveSim
from edge.sim.simulation import SCENARIOS, START_S, Simulation
from edge.sim.truth import Totals
from edge.sim.variants import VARIANTS

MAX_HOURS = 366 * 24
MAX_RATE = 100
YEARS_S = range(946_684_800, 3_155_760_000)  # 2000 to 2069: RMC has two digits for the year


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="for the config, and the capture and its truth")
    add("--vessel", choices=CRAFT, default="tug")
    add("--variant", choices=VARIANTS, action="append", default=[], help="fit her out otherwise; may be repeated")
    scenario_help = "hour: a working day in small; short: 20 minutes; commissioning: each engine alone"
    add("--scenario", choices=SCENARIOS, default="day", help=scenario_help)
    add("--hours", type=float, help="how long (default: 8 for a day, otherwise the whole scenario)")
    add("--seed", type=int, default=1, help="another seed gives another day")
    add("--start", metavar="TIME", help="UTC time of the first second (default: 2026-05-06, or now when live)")
    fault_help = "KIND[:TARGET][@START_S[+DURATION_S]][=SIZE], or all, or mixed for up to four that the seed picks"
    add("--fault", action="append", default=[], help=f"{fault_help}; may be repeated. Kinds: {', '.join(KINDS)}")
    add("--live", nargs="?", const="pty", choices=TRANSPORTS, help="serve on ports in real time, and write no capture")
    add("--begin-min", type=float, default=0.0, metavar="N", help="live: begin this far into the scenario")
    add("--rate", type=int, default=1, metavar="N", help="live: send N times as many sentences")


def run(args: Namespace) -> None:
    if args.hours is not None and not 1 / 3600 <= args.hours <= MAX_HOURS:
        raise UserError(f"--hours must be between a second and a year ({MAX_HOURS}).")
    if not args.live and (args.begin_min or args.rate != 1):
        raise UserError("--begin-min and --rate are for live ports. Add --live.")
    start_s = int(parse_time_s(args.start)) if args.start else None
    if start_s is not None and start_s not in YEARS_S:
        raise UserError("--start must be in the years 2000 to 2069.")
    _protect_real_files(args.out)
    simulation = Simulation(
        args.vessel,
        args.scenario,
        seed=args.seed,
        duration_s=args.hours and round(3600 * args.hours),
        start_s=start_s or START_S,
        faults=args.fault,
        variants=args.variant,
    )
    if "mixed" in args.fault:
        print(f"Mixed: {' '.join(fault.text for fault in simulation.mixture.faults) or 'no fault'}", file=sys.stderr)
    if args.live:
        _describe(_serve(simulation, args, start_s))
    else:
        _describe(simulation.write(args.out))
        command = f"edge replay {args.out / 'capture.log.gz'} --config {args.out / 'vessel.toml'}"
        print(f"Replay it with: {command}", file=sys.stderr)


def _protect_real_files(folder: Path) -> None:
    config = folder / "vessel.toml"
    if config.is_file() and config.read_bytes().startswith(HEADING.encode()):
        return
    for path in (config, folder / "capture.log.gz"):
        if path.exists():
            raise UserError(f"{path} was not written by edge sim, and would be replaced. Choose another --out.")


def _serve(simulation: Simulation, args: Namespace, start_s: int | None) -> Totals:
    if not 1 <= args.rate <= MAX_RATE:
        raise UserError(f"--rate must be from 1 to {MAX_RATE}.")
    if not 0 <= 60 * args.begin_min < simulation.duration_s:
        raise UserError(f"--begin-min must be within the scenario's {simulation.duration_s / 60:.1f} minutes.")
    begin_s = int(60 * args.begin_min)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    live = LiveSim(simulation, args.out, transport=args.live, begin_s=begin_s, rate=args.rate, gps_time_s=start_s)
    with live, suppress(KeyboardInterrupt):
        for port, url in live.urls.items():
            print(f"{port:8} {url}", file=sys.stderr)
        print(f"Serving until Ctrl-C. Read it with: edge run --config {live.config_path}", file=sys.stderr)
        live.wait(simulation.duration_s - begin_s)
    return live.truth()


def _describe(totals: Totals) -> None:
    fuel = ", ".join(f"{engine} {fuel_kg:.1f} kg" for engine, fuel_kg in totals.fuel_kg.items())
    hours = totals.activity_s.total() / 3600
    print(f"Simulated {hours:.2f} h: {len(totals.trips)} trips, {totals.distance_nm:.1f} nm; {fuel}", file=sys.stderr)
