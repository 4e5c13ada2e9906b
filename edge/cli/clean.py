"""edge clean: try a chain of filters on one column, and plot it."""

import sys
from argparse import ArgumentParser, Namespace
from math import inf
from pathlib import Path

from edge.config.load import load_config
from edge.errors import UserError
from edge.files import staged_folder
from edge.records.times import parse_time_s
from edge.tools.clean.output import write_csv, write_report
from edge.tools.clean.run import config_text, make_plan, run_chain_over
from edge.tools.clean.series import read_series
from filters.stream import CannotFit

CSV_NAME, PAGE_NAME = "cleaned.csv", "cleaned.html"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a capture, an NMEA log, or a CSV or xlsx table")
    add("--column", required=True, metavar="NAME", help="a channel, such as port_fuel_kg_h, or a table's column")
    add("--out", type=Path, required=True, metavar="DIR", help=f"where to write {CSV_NAME} and {PAGE_NAME}")
    add("--config", type=Path, metavar="FILE", help="the vessel's config: its meters, and its chain for the channel")
    add("--chain", metavar="A,B", help="from chart, haar, fft and kalman; the last may be smoother or spline")
    add("--set", action="append", default=[], metavar="KEY=NUMBER", help="a setting of the chain, as in haar.levels=4")
    add("--fit-kalman", action="store_true", help="fit the Kalman filter's noise and drift to the column")
    add("--angle", action="store_true", help="the column is an angle in degrees (known channels need not say)")
    add("--from", dest="start", metavar="TIME", help="leave out what is earlier, as in 2026-03-03T08:00Z")
    add("--to", dest="end", metavar="TIME", help="leave out this time and what is later")
    add("--dates", choices=("day-first", "month-first"), help="for dates that could be either")


def run(args: Namespace) -> None:
    if args.file.resolve() == (args.out / CSV_NAME).resolve():
        raise UserError(f"--out {args.out} would overwrite the input. Give another folder.")
    config = load_config(args.config)
    plan = make_plan(config, args.column, args.chain, args.set, args.fit_kalman)
    span_s = parse_time_s(args.start) if args.start else -inf, parse_time_s(args.end) if args.end else inf
    day_first = None if args.dates is None else args.dates == "day-first"
    series = read_series(args.file, args.column, config, span_s, args.angle, day_first)
    try:
        outcome = run_chain_over(series, plan, args.fit_kalman)
    except CannotFit as error:
        raise UserError(f"{args.file}: nothing can be fitted to {args.column!r}: {error}.") from None
    with staged_folder(args.out) as folder:
        write_csv(folder / CSV_NAME, series, outcome)
        write_report(folder / PAGE_NAME, args.file, series, outcome)
    spikes = int(outcome.rejected[series.places].sum())
    print(
        f"Cleaned {len(series.places):,} rows and replaced {spikes:,} as spikes. See {args.out / PAGE_NAME}",
        file=sys.stderr,
    )
    if not plan.offline:
        if series.step_s != 1 or config.cleaning.chain_of(args.column) is None:
            print("# A gateway needs a channel's name here, and counts delay and drift in rows of one second.")
        print(config_text(args.column, outcome.plan.settings))
