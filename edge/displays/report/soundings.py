"""The user's table of tank soundings and bunker deliveries."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise
from pathlib import Path

from edge.displays.report.rows import own_rows, times_s
from edge.errors import UserError
from edge.tables.read import read_table

# column: (the unit that it is set against the meters in, how many of those one is)
QUANTITIES = {
    "kg": ("kg", 1),
    "tonnes": ("kg", 1000),
    "litres": ("L", 1),
    "liters": ("L", 1),
    "m3": ("L", 1000),
}
SOUNDING, DELIVERIES = "sounding", ("delivery", "bunker", "received")


@dataclass(frozen=True)
class Stock:
    """From one sounding to the next."""

    start_s: int
    end_s: int
    opening: float
    received: float
    closing: float

    @property
    def used(self) -> float:
        return self.opening + self.received - self.closing


@dataclass(frozen=True)
class Soundings:
    stocks: list[Stock]
    unit: str
    others: str  # a sentence on the rows that belong to other vessels


def read_soundings(path: Path, vessel: str, zone: tzinfo, start_s: int, end_s: int) -> Soundings:
    """From the sounding nearest the period's start to the one nearest its end."""
    table = read_table(path)
    rows, others = own_rows(table, vessel)
    quantity = table.find(*QUANTITIES)
    if quantity is None:
        raise UserError(f"{path}: name the column of quantities after its unit: kg, tonnes, litres or m3.")
    unit, scale = QUANTITIES[quantity]
    time, kind = table.time_column() or "time", table.find("kind", "type") or "kind"
    amounts, kinds = table.numbers(quantity) * scale, table.texts(kind)
    tanks = table.texts("tank") if "tank" in table else [""] * len(table)

    sounded: dict[int, dict[str, float]] = defaultdict(dict)
    deliveries: dict[int, int] = {}  # row: time
    for row, time_s in zip(rows, times_s(table, time, rows, zone), strict=True):
        if math.isnan(amounts[row]) or amounts[row] < 0:
            raise table.error(row, quantity, "must be a quantity of zero or more")
        if kinds[row].lower() in DELIVERIES:
            if any(
                (at_s, tanks[r], amounts[r]) == (time_s, tanks[row], amounts[row]) for r, at_s in deliveries.items()
            ):
                raise table.error(row, time, "repeats a delivery. Remove it, or if there were two give each its time")
            deliveries[row] = time_s
        elif kinds[row].lower() != SOUNDING:
            raise table.error(row, kind, "must be 'sounding' or 'delivery'")
        elif tanks[row].casefold() in sounded[time_s]:
            raise table.error(row, time, "has two soundings. Give one total, or add a column 'tank'")
        else:
            sounded[time_s][tanks[row].casefold()] = float(amounts[row])
    for row, time_s in deliveries.items():
        if time_s in sounded:
            raise table.error(row, time, "is also the time of a sounding. Give times of day that show which came first")

    first_s, last_s = (min(sounded, key=lambda t: abs(t - edge_s), default=0) for edge_s in (start_s, end_s))
    if first_s == last_s or last_s <= start_s or first_s >= end_s:
        raise UserError(f"{path}: needs two soundings of {vessel}, one near the period's start and one near its end.")
    stocks = []
    for opened_s, closed_s in pairwise(sorted(time_s for time_s in sounded if first_s <= time_s <= last_s)):
        opening, closing = sounded[opened_s], sounded[closed_s]
        if unpaired := opening.keys() ^ closing.keys():
            raise UserError(f"{path}: tank {min(unpaired)!r} is not in every sounding. Give all tanks the same times.")
        received = sum(float(amounts[row]) for row, time_s in deliveries.items() if opened_s < time_s < closed_s)
        stocks.append(Stock(opened_s, closed_s, sum(opening.values()), received, sum(closing.values())))
    return Soundings(stocks, unit, others)
