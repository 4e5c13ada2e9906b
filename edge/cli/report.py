"""edge report."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edge.config.strict import suggestion
from edge.displays.report.write import jobs_csv_path, trip_period, whole_period, write_report
from edge.errors import UserError
from edge.history.period import MAX_DAYS, Period, parse_period, period_text
from edge.history.sources import FolderSource, Source
from edge.records.times import END_OF_TIME_S


def add_arguments(parser: ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="what `edge replay --out` wrote")
    origin.add_argument("--db", metavar="PATH_OR_URL", help="the database that `edge shore` writes")
    parser.add_argument("--vessel", metavar="ID", help="needed if the database has several")
    period = parser.add_argument_group("period, in the vessel's time zone (default: all that is recorded)")
    which = period.add_mutually_exclusive_group()
    which.add_argument("--trip", metavar="WHICH", help="its number from 1, 'last', or a time during it")
    which.add_argument("--day", metavar="YYYY-MM-DD")
    which.add_argument("--month", metavar="YYYY-MM")
    which.add_argument("--between", nargs=2, metavar=("FIRST", "LAST"), help="two days, months or times")
    parser.add_argument("--jobs", type=Path, metavar="TABLE", help="columns vessel, start, end, reference, customer")
    parser.add_argument("--soundings", type=Path, metavar="TABLE", help="columns vessel, time, kind, and kg or litres")
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html")


def run(args: Namespace) -> None:
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out names the report itself. End it in .html, like {args.out / 'report.html'}.")
    if args.jobs and jobs_csv_path(args.out).resolve() in [t.resolve() for t in (args.jobs, args.soundings) if t]:
        raise UserError(f"{jobs_csv_path(args.out)} would be overwritten by the jobs' fuel. Choose another --out.")
    with _source(args) as source:
        history = write_report(source, _period(args, source), args.out, args.jobs, args.soundings)
    if history.provisional:
        print("Provisional.", *history.provisional, file=sys.stderr)
    print(f"Wrote {args.out}" + (f" and {jobs_csv_path(args.out)}" if args.jobs else ""), file=sys.stderr)


@contextmanager
def _source(args: Namespace) -> Iterator[Source]:
    if args.folder:
        source = FolderSource(args.folder)
        _choose(args.vessel, [source.vessel_id])
        yield source
        return
    # Only a report from the database waits for SQLAlchemy to load.
    from edge.shore.source import StoreSource
    from edge.shore.store import Store

    with closing(Store(args.db, create=False)) as store:
        contacts = {contact.vessel: contact for contact in store.contacts()}
        yield StoreSource(store, contacts[_choose(args.vessel, list(contacts))])


def _choose(wanted: str | None, vessels: list[str]) -> str:
    if not vessels:
        raise UserError("nothing has arrived from any vessel yet.")
    if wanted is None and len(vessels) > 1:
        raise UserError(f"say which vessel with --vessel. There are: {', '.join(vessels)}.")
    if wanted is not None and wanted not in vessels:
        raise UserError(f"there is no vessel {wanted!r}. {suggestion(wanted, vessels)}")
    return wanted or vessels[0]


def _period(args: Namespace, source: Source) -> Period:
    start_s, end_s = source.recorded()
    if start_s == end_s and not (caveats := source.caveats((0, END_OF_TIME_S))).corrections:
        misdated = caveats.misdated
        raise UserError(
            misdated.text(source.zone) if misdated else f"no records of {source.vessel_id} have arrived yet."
        )
    if args.trip is not None:
        return trip_period(source, args.trip)
    for text, form in ((args.day, "2026-03-03"), (args.month, "2026-03")):
        if text is not None:
            if len(text) != len(form):
                raise UserError(f"write {text!r} like {form}.")
            return parse_period(text, text, source.zone)
    if args.between:
        return parse_period(args.between[0], args.between[1], source.zone)
    if start_s == end_s:
        raise UserError(f"the office has removed all of {source.vessel_id}'s records. Give a period, to see the trace.")
    if (period := whole_period(source)).start_s > start_s:
        left_out = period_text(Period(start_s, period.start_s), source.zone)
        print(f"A report holds at most {MAX_DAYS} days, so this one leaves out {left_out}.", file=sys.stderr)
    return period
