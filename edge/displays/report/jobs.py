"""The user's table of jobs."""

from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise
from pathlib import Path

from edge.displays.report.rows import own_rows, times_s
from edge.errors import UserError
from edge.tables.read import read_table


@dataclass(frozen=True)
class Job:
    start_s: int
    end_s: int
    reference: str
    customer: str
    line: int


def read_jobs(path: Path, vessel: str, zone: tzinfo) -> tuple[list[Job], str]:
    """The vessel's jobs in order of time, and a sentence on the rows that belong to other vessels."""
    table = read_table(path)
    rows, others = own_rows(table, vessel)
    start, end = table.find("start", "start_time", "from") or "start", table.find("end", "end_time", "to") or "end"
    starts_s, ends_s = times_s(table, start, rows, zone), times_s(table, end, rows, zone)
    references = table.texts(table.find("reference", "ref", "job") or "reference")
    customers = table.texts("customer") if "customer" in table else [""] * len(table)
    jobs = []
    for row, start_s, end_s in zip(rows, starts_s, ends_s, strict=True):
        if end_s <= start_s:
            raise table.error(row, end, "is not after the job's start")
        jobs.append(Job(start_s, end_s, references[row], customers[row], int(table.lines[row])))
    jobs.sort(key=lambda job: job.start_s)
    for first, second in pairwise(jobs):
        if second.start_s < first.end_s:
            raise UserError(
                f"{path}: jobs {first.reference!r} (line {first.line}) and {second.reference!r} (line {second.line}) "
                "overlap, so the same fuel would be billed twice. End the first before the second starts."
            )
    return jobs, others
