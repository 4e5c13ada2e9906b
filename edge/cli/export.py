"""edge export."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edge.config.strict import suggestion
from edge.errors import UserError
from edge.formats.folder import write_output
from edge.formats.wording import unread_text
from edge.history.caveats import write_caveats
from edge.records.times import END_OF_TIME_S
from edge.shore.database import database_faults
from edge.shore.source import StoreSource
from edge.shore.store import Store


def add_store_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--db", required=True, metavar="PATH_OR_URL", help="the database that `edge shore` writes")
    parser.add_argument("--vessel", required=True, metavar="ID")


@contextmanager
def vessel_store(args: Namespace) -> Iterator[Store]:
    with database_faults(), closing(Store(args.db, create=False)) as store:
        if args.vessel not in (vessels := store.vessels()):
            hint = suggestion(args.vessel, vessels)[:300] if vessels else "Nothing has arrived from any vessel yet."
            raise UserError(f"the database has no vessel {args.vessel!r}. {hint}")
        yield store


def add_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="gets the same files as from a replay")


def run(args: Namespace) -> None:
    with vessel_store(args) as store:
        unread = store.unread_records(args.vessel)
        write_output(store.records(args.vessel), args.out, unread_records=unread)
        source = StoreSource(store, next(contact for contact in store.contacts() if contact.vessel == args.vessel))
        write_caveats(caveats := source.caveats((0, END_OF_TIME_S)), args.out)
        if caveats.misdated:
            print(caveats.misdated.text(source.zone), file=sys.stderr)
    if unread:
        print(unread_text(unread), file=sys.stderr)
    print(f"Wrote {args.vessel} to {args.out}", file=sys.stderr)
