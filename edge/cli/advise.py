"""edge advise."""

import argparse
import math
import re
import sys
import time
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from edge.config.load import load_config
from edge.errors import UserError
from edge.records.times import parse_time_s

MAX_DISTANCE_NM = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="captures, or folders from edge replay or edge export")
    add("--config", type=Path, metavar="FILE", help="the vessel's config; captures need it")
    add("--out", type=Path, default=Path("advice.html"), metavar="FILE", help="the page with the plots (%(default)s)")
    add("--course", type=float, metavar="DEG", help="over ground, true")
    add("--wind", type=float, nargs=2, metavar=("M_PER_S", "FROM_DEG"), help="true wind")
    add("--current", type=float, nargs=2, metavar=("KN", "TOWARDS_DEG"))
    add("--distance", type=float, metavar="NM", help="the length of a passage")
    add("--depart", metavar="TIME", help="14:30 or 2026-03-03T14:30, in the vessel's time zone (now)")
    add("--arrive", metavar="TIME", help="the latest arrival, written the same way")


def run(args: argparse.Namespace) -> None:
    from edge.tools.advise.answer import Passage
    from edge.tools.advise.minutes import read_history
    from edge.tools.advise.question import answer_question
    from edge.tools.advise.weather import Given
    from edge.web.page import as_text, write_page

    _check(args)
    config = load_config(args.config)
    vessel, minutes = read_history(args.files, config)
    if args.config and vessel.id != config.vessel.id:
        raise UserError(f"the files are of {vessel.id}, but {args.config} describes {config.vessel.id}.")
    zone = ZoneInfo(config.vessel.timezone if args.config else vessel.timezone)
    depart_s = _time_s(args.depart, time.time(), zone) if args.depart else time.time()
    arrive_by_s = _time_s(args.arrive, depart_s, zone) if args.arrive else math.inf
    passage = Passage(args.distance, depart_s, arrive_by_s) if args.distance else None
    sections = answer_question(minutes, config, zone, Given(args.course, args.wind, args.current), depart_s, passage)
    write_page(args.out, f"Speed advice for {vessel.id}", sections, "Modelled from the vessel's own metered transits")
    print("\n".join(as_text(sections)).lstrip("\n"))
    print(f"Plots: {args.out}", file=sys.stderr)


def _check(args: argparse.Namespace) -> None:
    from edge.capture.reader import carries_config

    if args.arrive and args.distance is None:
        raise UserError("--arrive needs --distance.")
    if not args.config and not all(carries_config(path) for path in args.files if path.is_file()):
        raise UserError("a capture needs --config, unless it carries its own. A folder from edge replay does not.")
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {args.out}: should be the name of a page, such as advice.html.")
    limits = [("--distance", args.distance, 0.01, MAX_DISTANCE_NM), ("--course", args.course, 0, 360)]
    for option, pair, top in (("--wind", args.wind, 90), ("--current", args.current, 20)):
        limits += [(option, pair[0], 0, top), (f"{option} direction", pair[1], 0, 360)] if pair else []
    for option, value, low, high in limits:
        if value is not None and not low <= value <= high:
            raise UserError(f"{option} {value:g}: should be between {low:g} and {high:g}.")


def _time_s(text: str, near_s: float, zone: tzinfo) -> float:
    """A time of day alone is the nearest one to `near_s`."""
    if not (clock := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text.strip())):
        time_s = parse_time_s(text, zone)
        if not 0 <= time_s < 1e10:
            raise UserError(f"{text!r} is too far from the present. Check its year.")
        return time_s
    today = datetime.fromtimestamp(near_s, zone).replace(
        hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0
    )
    return min(((today + timedelta(days)).timestamp() for days in (-1, 0, 1)), key=lambda time_s: abs(time_s - near_s))
