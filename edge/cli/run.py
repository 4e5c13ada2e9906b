"""edge run"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge.gateway.process import serve
from edge.system.host import HostTime


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the vessel's TOML file")
    parser.epilog = "SIGTERM or Ctrl-C stops it cleanly. SIGHUP reloads the config and the model."


def run(args: Namespace) -> None:
    serve(args.config, HostTime())
