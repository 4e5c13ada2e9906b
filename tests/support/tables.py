"""Comparing a table with one that was written earlier."""

import csv
import gzip
from contextlib import suppress
from math import isclose

from edge.records.channels import channel


def read_rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def differences(rows, expected, columns=None):
    """For each column that differs: in how many rows, and the first. By default, of the expected table's columns."""
    if len(rows) != len(expected):
        return {"rows": f"{len(rows)}, expected {len(expected)}"}
    found = {}
    for column in columns or (expected[0] if expected else ()):
        pairs = ((row.get(column), wanted[column]) for row, wanted in zip(rows, expected, strict=True))
        if wrong := [(line, *pair) for line, pair in enumerate(pairs, 2) if not _is_same(column, *pair)]:
            found[column] = "{} cells, first in line {}: {!r}, expected {!r}".format(len(wrong), *wrong[0])
    return found


def _is_same(column, cell, wanted):
    """Another processor may round the other way, so a reading may be one step out, and any other figure a trace."""
    if cell == wanted or not cell or "." not in wanted:
        return cell == wanted
    step = 0.0
    with suppress(KeyError):
        step = 10.0 ** -channel(column).decimals
    with suppress(ValueError):
        return isclose(float(cell), float(wanted), rel_tol=0 if step else 2e-5, abs_tol=1.01 * (step or 1e-4))
    return False
