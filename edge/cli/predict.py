"""edge predict: run a model over a table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge.config.load import load_config
from edge.tools.train.options import add_table_options, day_first, mapped_sources
from edge.tools.train.predict import predict_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model.onnx from `edge train`")
    parser.add_argument("table", type=Path, metavar="TABLE", help="a CSV or xlsx table, an export or a capture")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    add_table_options(parser)


def run(args: Namespace) -> None:
    config = load_config(args.config)
    predict_table(args.model, args.table, args.out, config, mapped_sources(args, config), day_first(args))
