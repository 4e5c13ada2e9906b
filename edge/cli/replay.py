"""edge replay"""

import gc
import math
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edge.capture.reader import open_recordings
from edge.capture.recordings.recording import Recording
from edge.config.load import load_config
from edge.errors import UserError
from edge.formats.folder import write_output
from edge.formats.wording import duration, range_text
from edge.records.events import Event
from edge.records.totals import FuelRange
from edge.replay import Replay

# A paced replay does not sit through a night with the power off.
_MAX_PAUSE_MS = 10_000


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError("must be a number above 0")
    return float(text)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="captures, NMEA or CAN logs, or folders")
    parser.add_argument("--config", type=Path, metavar="FILE", help="use this, and not the config in the captures")
    parser.add_argument(
        "--models", type=Path, action="append", default=[], metavar="DIR", help="look here for the gateway's models"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the tables here")
    parser.add_argument("--broker", metavar="URL", help="publish to this MQTT broker, such as mqtt://127.0.0.1:1883")
    parser.add_argument("--speed", type=positive, metavar="X", help="X times real time; the default is flat out")
    parser.add_argument("--start", metavar="TIME", help="the UTC date, or date and time, of a recording that has none")
    parser.add_argument("--rate", type=positive, metavar="LINES_PER_S", help="for a recording with no clock at all")


def run(args: Namespace) -> None:
    for folder in args.models:
        if args.config or not folder.is_dir():
            raise UserError(f"--models {folder}: should be a folder, and is for a replay with no --config.")
    config = load_config(args.config)
    replay = Replay(open_recordings(args.files, args.start, args.rate), config, args.models)
    blocks = replay.blocks()
    if args.speed:
        blocks = _paced(blocks, args.speed)
    if sys.stderr.isatty():
        blocks = _with_progress(blocks, replay.recordings)
    records = replay.records(blocks)
    if args.broker:
        from edge.uplink.publish_replay import publish_replay

        for recording in replay.recordings:
            if not recording.has_date:
                raise UserError(f"{recording.path} has no date. Give it one with --start before publishing it.")
        records = publish_replay(records, replay.config, args.broker)
    # Events are millions of short-lived tuples that hold no cycles: collecting often is wasted work.
    gc.freeze()
    gc.set_threshold(200_000)
    if args.out:
        summary = write_output(records, args.out)
    else:
        with TemporaryDirectory() as scratch:
            summary = write_output(records, Path(scratch), with_seconds=False)
    lines = [*_summary_lines(summary), *replay.notices()]
    if skipped := replay.skipped():
        lines.append("Skipped: " + ", ".join(f"{count:,} {reason}" for reason, count in skipped.items()) + ".")
    if args.broker:
        lines.append(
            f"Published as vessel {replay.config.vessel.id!r}. Shore keeps what it already had of this time: "
            "to correct an earlier replay, run `edge unreplay` there first."
        )
    lines.append(f"Tables are in {args.out}." if args.out else "Add --out DIR to keep the tables.")
    print("\n".join(lines), file=sys.stderr)


def _paced(blocks: Iterable[list[Event]], speed: float) -> Iterator[list[Event]]:
    due_s, last_ms = time.monotonic(), None
    group_ms = max(1000, round(100 * speed))
    for block in blocks:
        for _, group in groupby(block, lambda event: event[0] // group_ms):
            events = list(group)
            pause_ms = min(events[0][0] - last_ms, _MAX_PAUSE_MS) if last_ms is not None else 0
            last_ms = events[-1][0]
            due_s += max(0, pause_ms + last_ms - events[0][0]) / 1000 / speed
            time.sleep(max(0, due_s - time.monotonic()))
            yield events


def _with_progress(blocks: Iterable[list[Event]], recordings: list[Recording]) -> Iterator[list[Event]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Replaying", total=sum(recording.size_bytes for recording in recordings))
        for block in blocks:
            yield block
            progress.update(task, completed=sum(recording.reader.bytes_read for recording in recordings))


def _summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    yield (
        f"{summary['rows']:,} rows from {summary['start']} to {summary['end']}. "
        f"Distance {summary['distance_nm']:,.2f} nm, trips {summary['trips']}, alerts {len(summary['alerts'])}."
    )
    for engine, fuel in summary["fuel_kg"].items():
        parts = [
            f"{fuel[part]:,.2f} {part}" for part in ("measured", "recovered", "reported", "estimated") if fuel[part]
        ]
        parts += [f"{fuel[f'{state}_s']:,} s {state}" for state in ("missing", "disputed") if fuel[f"{state}_s"]]
        made_of = f" ({', '.join(parts)})" if parts else ""
        fuel_range = range_text(FuelRange(fuel["low"], fuel["high"]), 2)
        yield f"  {engine}: {fuel['total']:,.2f} kg{made_of}, range {fuel_range}"
        if fuel["causes"]:
            yield f"    In doubt for {duration(fuel['doubt_s'])}: {' '.join(fuel['causes'])}"
    if summary["fuel_kg"]:
        yield f"  CO2: {summary['co2_kg']:,.1f} kg"
