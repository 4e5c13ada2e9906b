"""edge status"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec import json

from edge.config.load import load_config
from edge.gateway.status_text import status_text
from edge.gateway.storage import ask_status


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="needed if storage.dir is not /var/lib/edge")
    parser.add_argument("--json", action="store_true", help="print the status message itself")


def run(args: Namespace) -> None:
    status = ask_status(load_config(args.config).storage.dir)
    print(json.format(json.encode(status)).decode() if args.json else status_text(status))
