"""edge train: fit a fuel or speed model and export it as ONNX."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge.config.load import load_config
from edge.errors import UserError
from edge.loading import FUEL_TARGET
from edge.tools.train.options import add_table_options, day_first, mapped_sources
from edge.tools.train.request import FAMILY_NAMES, Request
from edge.tools.train.run import run_training
from edge.tools.train.units import SPEEDS, canonical_name


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", type=Path, nargs="+", metavar="TABLE", help="CSV or xlsx tables, exports or captures")
    add("--out", type=Path, required=True, metavar="DIR", help="for model.onnx, metrics.json and report.html")
    add(
        "--target",
        default=FUEL_TARGET,
        metavar="CHANNEL",
        help=f"default: {FUEL_TARGET}; stw_kn or sog_kn for a speed model",
    )
    add("--input", action="append", default=[], metavar="COLUMN", help="default: rpm, pitch, speeds, wind and draft")
    add_table_options(parser)
    add("--range", action="append", default=[], metavar="CHANNEL=LOW:HIGH", help="use only the rows inside this range")
    add("--budget", type=float, default=30, metavar="SECONDS", help="CPU time for the search (default: 30)")
    add("--seed", type=int, default=0, help="the same seed and data give the same model (default: 0)")
    add("--family", choices=FAMILY_NAMES, help="export this family instead of choosing one")
    add("--sequence", action="store_true", help="also train activity classes and forecasts of 1, 5 and 15 minutes")
    add("--classes", choices=("k-means", "mixture"), default="k-means", help="with --sequence (default: k-means)")
    add("--paper-protocol", action="store_true", help="also score on 20 random 80/20 splits with 10 folds (slow)")
    add(
        "--fleet", type=Path, action="append", default=[], metavar="CONFIG", help="speed model: a config for each TABLE"
    )


def run(args: Namespace) -> None:
    if not 0 <= args.budget <= 86_400:
        raise UserError("--budget is in seconds, from 0 to 86400.")
    if not 0 <= args.seed < 2**31:
        raise UserError(f"--seed is a whole number from 0 to {2**31 - 1}.")
    config = load_config(args.config)
    sources = mapped_sources(args, config)
    target = canonical_name(args.target, sources)
    if args.fleet and target not in SPEEDS:
        raise UserError("--fleet is for a speed model. A fuel model is for one vessel.")
    if target in SPEEDS and (args.family or args.paper_protocol or args.sequence):
        raise UserError("--family, --sequence and --paper-protocol are for a fuel model.")
    ranges = {canonical_name(name, sources): limits for name, limits in map(_parse_range, args.range)}
    request = Request(
        tables=args.tables,
        out=args.out,
        config=config,
        target=target,
        inputs=list(dict.fromkeys(canonical_name(name, sources) for name in args.input)),
        sources=sources,
        day_first=day_first(args),
        ranges=ranges,
        seed=args.seed,
        budget_s=args.budget,
        family=args.family,
        paper_protocol=args.paper_protocol,
        sequence=args.sequence,
        classes=args.classes,
        fleet=args.fleet,
    )
    run_training(request)


def _parse_range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, limits = text.rpartition("=")
    try:
        low, high = map(float, limits.split(":"))
    except ValueError:
        low = high = 0.0
    if not name or not low < high:
        raise UserError(f"--range {text!r}: write it like shaft_rpm=30:100, in the channel's own unit.")
    return name, (low, high)
