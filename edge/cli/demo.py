"""edge demo."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from edge.formats.wording import number
from edge.history.coverage import KINDS

DAY_S = 8 * 3600


def add_arguments(parser: ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--out", type=Path, default=Path("demo-output"), metavar="DIR", help="default: demo-output")
    mode.add_argument("--live", action="store_true", help="keep a small fleet running with both displays, until Ctrl-C")


def run(args: Namespace) -> None:
    # Ended either way, it stops what it started and clears up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if args.live:
        from edge.tools.demo.live import run_live

        with suppress(KeyboardInterrupt):
            run_live(_say)
        return
    from edge.tools.demo.day import run_day

    day = run_day(args.out, DAY_S, _say)
    row = day.history.whole.row
    parts = ", ".join(f"{number(row[f'{kind}_kg'], 1)} {kind}" for kind in KINDS)
    command = sys.argv[0] if Path(sys.argv[0]).name == "edge" else "edge"
    print(f"""
Fuel burnt      {row["fuel_kg"]:8,.1f} kg   {parts}
  simulator's   {sum(day.truth.fuel_kg.values()):8,.1f} kg   the true figure
Fuel predicted  {day.predicted_kg:8,.1f} kg   for propulsion: each second by the model and earlier readings
  model alone   {day.expected_kg:8,.1f} kg   the untrained day-one model
  meters        {day.propulsion_kg:8,.1f} kg   in the same seconds
CO2             {row["co2_kg"]:8,.1f} kg
Distance        {row["distance_nm"]:8,.1f} nm

The output, all simulated, is in {args.out}. Open {(args.out / "report.html").resolve().as_uri()}
For the bridge display and the fleet view, run: {command} demo --live""")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
