"""A status as text for a terminal, in the words and tables of the engineer's page."""

from typing import Any

from edge.displays.bridge.health import engineer_view
from edge.records.status import Status
from edge.records.times import iso_time


def status_text(status: Status) -> str:
    view = engineer_view("", status)
    parts = [f"{iso_time(status.time_s)} · {view['about']}", "\n".join(found.text for found in view["problems"])]
    parts += [_table(**table) for table in view["tables"].values() if table["rows"]]
    return "\n\n".join(parts)


def _table(header: list[str], figures: list[int], rows: list[list[Any]]) -> str:
    lines = [header, *([cell["text"] if isinstance(cell, dict) else cell for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.rjust if column in figures else str.ljust for column in range(len(header))]
    return "\n".join(
        "  ".join(pad(cell, width) for cell, width, pad in zip(line, widths, pads, strict=True)).rstrip()
        for line in lines
    )
