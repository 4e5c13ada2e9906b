"""Writing one-second rows as CSV, in a stream."""

import shutil
from operator import itemgetter
from pathlib import Path

import msgspec
import numpy as np

from edge.records.channels import channel, column_order, rounded
from edge.records.types import Floats, Times

# Formatting is far cheaper for many rows at once than for the few that shore stores together.
_BATCH_ROWS = 2048


class SecondsCsv:
    """Columns appear as they are first known, and the header is written last."""

    def __init__(self, path: Path, extra_decimals: int = 0, is_flags: bool = False) -> None:
        self._path = path
        self._body_path = path.with_suffix(".body")
        self._body = self._body_path.open("wb")
        self._extra_decimals = extra_decimals
        self._is_flags = is_flags
        self._names: list[str] = []
        self._widths: list[tuple[int, int]] = []  # for each batch: its bytes and its columns
        self._waiting: list[tuple[Times, dict[str, Floats]]] = []
        self._waiting_rows = 0

    def __enter__(self) -> "SecondsCsv":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._body:
            if error is None:
                self._write_batch()
        if error is None:
            self._assemble()

    def add(self, time_s: Times, columns: dict[str, Floats]) -> None:
        self._waiting.append((time_s, columns))
        self._waiting_rows += len(time_s)
        if self._waiting_rows >= _BATCH_ROWS:
            self._write_batch()

    def _write_batch(self) -> None:
        known = {
            name
            for _, columns in self._waiting
            for name in columns.keys() - set(self._names)
            if not np.isnan(columns[name]).all()
        }
        self._names += sorted(known, key=column_order)
        table, at = np.full((len(self._names), self._waiting_rows), np.nan), 0
        for time_s, columns in self._waiting:
            for row, name in zip(table, self._names, strict=True):
                if name in columns:
                    row[at : at + len(time_s)] = columns[name]
            at += len(time_s)
        if at:
            times = np.concatenate([time_s for time_s, _ in self._waiting]).astype("datetime64[s]")
            cells = [np.datetime_as_string(times, timezone="UTC").tolist(), *self._cells(table)]
            # The JSON encoder prints numbers several times faster than any CSV writer, and ours need no quoting.
            text = msgspec.json.encode(list(zip(*cells, strict=True)))[2:-2]
            text = text.replace(b"],[", b"\n").replace(b"null", b"").replace(b'"', b"") + b"\n"
            self._widths.append((self._body.write(text), len(self._names)))
        self._waiting, self._waiting_rows = [], 0

    def _cells(self, table: Floats) -> list[list[object]]:
        if self._is_flags:
            return [*np.nan_to_num(table, nan=9).astype(int).tolist()]
        cells = rounded(self._names, table, self._extra_decimals).tolist()
        for at, name in enumerate(self._names):
            if labels := channel(name).labels:
                # A later version's label stays a number, and so does NaN, which is written as an empty cell.
                names = dict(enumerate(labels))
                cells[at] = [names.get(code, code) for code in cells[at]]
        return [*cells]

    def _assemble(self) -> None:
        order = sorted(range(len(self._names)), key=lambda at: column_order(self._names[at]))
        with self._body_path.open("rb") as body, self._path.open("wb") as out:
            out.write(",".join(["time", *(self._names[at] for at in order)]).encode() + b"\n")
            if order == sorted(order) and all(width == len(order) for _, width in self._widths):
                shutil.copyfileobj(body, out)
            else:
                # A sensor that started late: its column goes to its place, empty before then.
                in_order = itemgetter(0, *(at + 1 for at in order))
                for size, width in self._widths:
                    padding = [b"9" if self._is_flags else b""] * (len(order) - width)
                    lines = body.read(size).splitlines()
                    out.writelines([b",".join(in_order(line.split(b",") + padding)) + b"\n" for line in lines])
        self._body_path.unlink()
