"""The options that `edge train` and `edge predict` share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge.config.load import Config
from edge.errors import UserError
from edge.tools.train.units import parse_map
from models.file import Source


def add_table_options(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="the vessel's config; a capture needs it")
    parser.add_argument(
        "--map",
        action="append",
        default=[],
        metavar="CHANNEL=COLUMN[+COLUMN][:UNIT]",
        help="where the table keeps a channel, as in shaft_rpm=RPM or 'propulsion_fuel_kg_h=HFO+MGO:t/day'",
    )
    parser.add_argument("--dates", choices=("day-first", "month-first"), help="for dates that could be either")


def mapped_sources(args: Namespace, config: Config) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for text in args.map:
        name, source = parse_map(text, config.vessel.stated_density_kg_m3, config.channels)
        if sources.setdefault(name, source) != source:
            raise UserError(f"--map names {name} twice. To add columns up, write {name}=FIRST+SECOND.")
    return sources


def day_first(args: Namespace) -> bool | None:
    return None if args.dates is None else bool(args.dates == "day-first")
