"""A status as text for a terminal, in the words and tables of the engineer's page."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from edge.displays.bridge.health import engineer_view
from edge.records.status import Status
from edge.records.times import iso_time


def status_text(status: Status) -> str:
    view = engineer_view("", status)
    parts = [f"{iso_time(status.time_s)} · {view['about']}", "\n".join(found.text for found in view["problems"])]
    parts += [_table(**table) for table in view["tables"].values() if table["rows"]]
    return "\n\n".join(parts)


def _table(header: list[str], figures: list[int], rows: list[list[Any]]) -> str:
    columns = (Column(name, justify="right" if at in figures else "left") for at, name in enumerate(header))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(cell["text"] if isinstance(cell, dict) else cell) for cell in row))
    # Wide enough that no cell is ever folded.
    lines = Console(width=10_000).render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
