"""The two tables that close a month: fuel by job, and the tanks against the meters."""

from itertools import pairwise
from typing import Any, NamedTuple

from edge.displays.report.jobs import Job
from edge.displays.report.soundings import Soundings, Stock
from edge.displays.sections import CO2_HEADER, FUEL_HEADER, fuel_cells, fuel_table, hours, percent, range_cell
from edge.formats.wording import UNKNOWN, number
from edge.history.coverage import KINDS, CoveredTotals, added
from edge.history.period import time_text
from edge.history.vessel import History
from edge.records.times import iso_time
from edge.web.page import Block, Notice, Section, Table

UNASSIGNED = "Unassigned"
_JOB_FIGURES = ("fuel_kg", "measured_kg", "recovered_kg", "estimated_kg", "coverage_pct", "fuel_l", "co2_kg")
_JOB_DOUBTS = ("fuel_low_kg", "fuel_high_kg", "reported_kg", "missing_s", "pending_s", "doubt_s", "causes")


class JobAccounts(NamedTuple):
    jobs: list[tuple[Job, CoveredTotals]]
    unassigned: CoveredTotals


def job_accounts(history: History, jobs: list[Job]) -> JobAccounts:
    """Only a job's part inside the period counts, so that no two reports bill the same fuel."""
    start_s, end_s = history.period
    jobs = [job for job in jobs if job.start_s < end_s and job.end_s > start_s]
    cuts_s = [min(max(time_s, start_s), end_s) for job in jobs for time_s in (job.start_s, job.end_s)]
    spans = list(pairwise([start_s, *cuts_s, end_s]))  # a gap, a job, a gap...
    totals = history.source.totals(spans)
    accounts = [CoveredTotals(history.basis, [span], own) for span, own in zip(spans[1::2], totals[1::2], strict=True)]
    return JobAccounts(
        list(zip(jobs, accounts, strict=True)), CoveredTotals(history.basis, spans[::2], added(totals[::2]))
    )


def jobs_section(history: History, accounts: JobAccounts, others: str) -> Section:
    def cells(account: CoveredTotals) -> list[str]:
        return [hours(account.seconds_in()), *fuel_cells(account), number(account.row["co2_kg"], 0)]

    zone, rows, by_customer = history.source.zone, [], dict[str, list[CoveredTotals]]()
    for job, account in accounts.jobs:
        start_s, end_s = account.spans[0]
        reference = job.reference + (" (part)" if _is_part(job, account) else "")
        times = time_text(start_s, zone), time_text(end_s, zone, start_s)
        rows.append([reference, job.customer, *times, *cells(account)])
        by_customer.setdefault(job.customer, []).append(account)
    rows.append([UNASSIGNED, "", "", "", *cells(accounts.unassigned)])
    figures = ["Hours", *FUEL_HEADER, CO2_HEADER]
    total = ["The period", "", "", "", *cells(history.whole)]
    blocks: list[Block] = [fuel_table(["Job", "Customer", "Start", "End", *figures], rows, total)]
    if any(account.row["recovered_kg"] for _, account in accounts.jobs):
        blocks.append(
            "Recovered fuel is spread evenly over its gap: a job that covers part of a gap gets a share, and its range "
            "allows for none of that fuel or all of it."
        )
    if any(_is_part(*pair) for pair in accounts.jobs):
        blocks.append("A job marked (part) runs past an end of the period. Only its part inside is counted.")
    if 1 < len(by_customer) < len(accounts.jobs):
        rows = [[name or UNKNOWN, *cells(_joined(history, own))] for name, own in sorted(by_customer.items())]
        blocks.append(fuel_table(["Customer", *figures], rows))
    return Section("Jobs", [*blocks, *filter(None, [others])])


def job_rows(history: History, accounts: JobAccounts) -> list[dict[str, Any]]:
    """The rows add up to the period."""

    def figures(account: CoveredTotals) -> dict[str, Any]:
        row = {"hours": round(account.seconds_in() / 3600, 4)} | {name: account.row[name] for name in _JOB_FIGURES}
        return row | {"provisional": bool(history.provisional)} | {name: account.row[name] for name in _JOB_DOUBTS}

    rows = [
        {"reference": job.reference, "customer": job.customer}
        | {"start": iso_time(account.spans[0][0]), "end": iso_time(account.spans[0][1])}
        | {"part": _is_part(job, account), **figures(account)}
        for job, account in accounts.jobs
    ]
    rows.append({"reference": UNASSIGNED, **dict.fromkeys(("customer", "start", "end", "part"))})
    rows[-1] |= figures(accounts.unassigned)
    return [{"vessel": history.source.vessel_id} | row for row in rows]


def soundings_section(history: History, soundings: Soundings) -> Section:
    def cells(stock: Stock, account: CoveredTotals) -> list[str]:
        metered = account.row["fuel_kg" if soundings.unit == "kg" else "fuel_l"]
        difference = None if metered is None else stock.used - metered
        share = f"{100 * (stock.used - metered) / metered:+z.1f}%" if metered else UNKNOWN
        amounts = stock.opening, stock.received, stock.closing, stock.used, metered, difference
        times = time_text(stock.start_s, zone), time_text(stock.end_s, zone)
        return [*times, *(number(amount, 0) for amount in amounts), share, percent(account.row["coverage_pct"])]

    zone, stocks = history.source.zone, soundings.stocks
    spans = [(stock.start_s, stock.end_s) for stock in stocks]
    totals = history.source.totals(spans)
    accounts = [CoveredTotals(history.basis, [span], own) for span, own in zip(spans, totals, strict=True)]
    whole = Stock(spans[0][0], spans[-1][1], stocks[0].opening, sum(s.received for s in stocks), stocks[-1].closing)
    whole_account = _joined(history, accounts)
    others = [kind for kind in ("reported", "estimated") if whole_account.row[f"{kind}_kg"]]
    metered = " and ".join(["Metered", *others])
    header = ["From", "To", "Opening", "Received", "Closing", "Used", metered, "Difference", "Share", "Coverage"]
    table = Table(header, list(map(cells, stocks, accounts)), cells(whole, whole_account) if len(stocks) > 1 else None)
    parts = ", ".join(f"{number(whole_account.row[f'{kind}_kg'], 1)} kg {kind}" for kind in KINDS)
    notes = [
        "Used is opening plus received less closing. It is set against the account between the same times: "
        f"{parts}. Its range, in kg: {range_cell(whole_account)}.",
        "Metered litres are at 15 °C; uncorrected soundings read about 0.08% more for each degree above that."
        if soundings.unit == "L"
        else "",
        soundings.others,
    ]
    blocks: list[Block] = [table, " ".join(filter(None, notes))]
    if (whole_account.row["coverage_pct"] or 0) < 99.9:
        blocks.append(Notice("The meters do not cover all the time between the soundings, so expect a difference."))
    return Section(f"Tanks against meters, in {'kg' if soundings.unit == 'kg' else 'litres'}", blocks)


def _is_part(job: Job, account: CoveredTotals) -> bool:
    return account.spans[0] != (job.start_s, job.end_s)


def _joined(history: History, accounts: list[CoveredTotals]) -> CoveredTotals:
    spans = [span for account in accounts for span in account.spans]
    return CoveredTotals(history.basis, spans, added(account.totals for account in accounts))
