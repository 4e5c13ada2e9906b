"""What the jobs and the soundings tables have in common."""

import math
from datetime import tzinfo

from edge.errors import UserError
from edge.tables.read import Table, column_key

MAX_ROWS = 100_000


def own_rows(table: Table, vessel: str) -> tuple[list[int], str]:
    """The vessel's rows, and a sentence that names the other vessels, so that a mistyped one is noticed."""
    if len(table) > MAX_ROWS:
        raise UserError(f"{table.path}: has more than the limit of {MAX_ROWS:,} rows. Keep to one year a file.")
    column = table.find("vessel", "vessel_id", "vessel_name", "boat", "ship", "tug")
    if column is None:
        raise UserError(f"{table.path}: there is no column 'vessel'. Add one, with {vessel} in this vessel's rows.")
    names = table.texts(column)
    if "" in names:
        raise table.error(names.index(""), column, "is empty. Name the vessel in every row")
    rows = [row for row, name in enumerate(names) if column_key(name) == column_key(vessel)]
    others = ", ".join(sorted({name[:64] for name in names if column_key(name) != column_key(vessel)})[:60])
    if not rows:
        raise UserError(f"{table.path}: no row is for {vessel}. The vessels in it are: {others}.")
    return rows, others and f"{table.path.name} also has rows for other vessels, which are left out: {others}."


def times_s(table: Table, column: str, rows: list[int], zone: tzinfo) -> list[int]:
    times = table.times_s(column, zone)
    for row in rows:
        if math.isnan(times[row]):
            raise table.error(row, column, "is not a time. Write it like 2026-03-03 08:30")
    return [round(times[row]) for row in rows]
