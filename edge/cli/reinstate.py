"""edge reinstate."""

from argparse import Namespace

from edge.cli.remove import add_arguments, correct

__all__ = ["add_arguments", "run"]


def run(args: Namespace) -> None:
    correct(args, "reinstated")
