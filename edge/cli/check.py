"""edge check"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge import __version__
from edge.config.load import load_config
from edge.errors import UserError
from edge.files import staged_file
from edge.loading import load_inputs
from edge.pipeline.core import Pipeline
from edge.records.times import iso_time
from edge.tools.commission.check_plant import check_installation
from edge.tools.commission.finding import CONFIRM
from edge.tools.commission.overview import overview
from edge.tools.commission.sheet import is_sheet, sheet_text, tally
from edge.tools.commission.trial import read_trial


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("captures", nargs="*", type=Path, metavar="CAPTURE", help="files or a folder, of each engine run alone")
    add("--config", type=Path, required=True, metavar="FILE")
    add("--out", type=Path, metavar="FILE", help="the sheet (default: commissioning-VESSEL-TIME-CONFIG_ID.txt)")


def run(args: Namespace) -> int:
    if args.out and not args.captures:
        raise UserError("--out saves the sheet of a trial. Name its captures too.")
    if args.out and args.out.exists() and not is_sheet(args.out):
        raise UserError(f"{args.out} is not a commissioning sheet, and would be replaced. Choose another --out.")
    config = load_config(args.config)
    pipeline = Pipeline(config, load_inputs(config))
    print(f"{args.config} is valid.", *overview(config, pipeline), sep="\n")
    if unsettled := args.config.read_text("utf-8").count(f"# {CONFIRM}"):
        print(f"Notice: {unsettled} points from `edge probe` are still marked {CONFIRM[:-1]}.")
    if not args.captures:
        return 0
    if not (config.ports or config.shafts):
        raise UserError(f"{args.config} has no ports, meters or shafts for a trial to test.")
    trial = read_trial(args.captures, config)
    results = check_installation(trial, config)
    start, end = iso_time(int(trial.time_s[0])), iso_time(int(trial.time_s[-1]) + 1)
    facts = {
        "Vessel": config.vessel.id,
        "Config": f"{args.config}, id {pipeline.config_id}",
        "Captures": ", ".join(map(str, args.captures)),
        "Trial": f"{start} to {end}, {trial.heard_s} s heard",
        "Software": f"harbour-edge {__version__}",
    }
    text = sheet_text(facts, results)
    print(f"\n{text}")
    stamp = end.replace("-", "").replace(":", "")
    out = args.out or Path(f"commissioning-{config.vessel.id}-{stamp}-{pipeline.config_id}.txt")
    with staged_file(out) as scratch:
        scratch.write_text(text, "utf-8")
    print(f"{tally(results)}. The sheet is saved as {out}", file=sys.stderr)
    return int(any(result.verdict == "fail" for result in results))
