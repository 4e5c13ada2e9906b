"""From a CSV or xlsx file to its header and rows of text, past titles and blank rows."""

import csv
import gzip
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date, time
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO
from xml.etree.ElementTree import ParseError

from drivers.can.text import unsupported_form, usual_form
from edge.errors import UserError

MAX_LINE_CHARS = 100_000
MAX_WORKBOOK_BYTES = 300_000_000  # unpacked
HEADER_SEARCH_ROWS = 60
_DATUM = re.compile(r"[-+]?[\d.,]*\d[\d.,:/ TZ+-]*(e[-+]?\d+)?")

Row = tuple[int, list[str]]  # its line in the file, and its cells


def header_and_rows(path: Path) -> tuple[list[str], Iterator[Row], str]:
    """And a text file's separator."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise UserError(f"{path}: an old .xls workbook, or one with a password. Save it as .xlsx or CSV.")
    separators: list[str] = []
    rows = _sheet_rows(path) if start == b"PK\x03\x04" else _text_rows(path, separators.append)
    top = list(islice(rows, HEADER_SEARCH_ROWS))
    if not top:
        raise UserError(f"{path}: the file is empty.")
    if (index := _header_index([cells for _, cells in top])) is None:
        raise UserError(f"{path}: found no row of column names. A table needs one above its data.")
    return [" ".join(cell.split()) for cell in top[index][1]], chain(top[index + 1 :], rows), "".join(separators)


def _header_index(rows: list[list[str]]) -> int | None:
    """The fullest row of words: titles and notes above a table fill fewer cells than its header does."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    wordy = [index for index, cells in enumerate(filled) if not any(map(_DATUM.fullmatch, cells))]
    best = max(wordy, key=lambda index: len(filled[index]), default=None)
    if best is None or 2 * len(filled[best]) <= max(map(len, filled)):
        return None
    return best


def _text_rows(path: Path, on_separator: Callable[[str], None]) -> Iterator[Row]:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            lines = _lines(path, file)
            top = list(islice(lines, HEADER_SEARCH_ROWS))
            _refuse_can_log(path, top)
            on_separator(separator := _delimiter(top))
            reader = csv.reader(chain(top, lines), delimiter=separator, skipinitialspace=True, strict=True)
            for cells in reader:
                if "".join(cells).strip():
                    yield reader.line_num, cells
    except UnicodeDecodeError:
        raise UserError(f'{path}: not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from None
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Look for a stray quote at or above it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: a damaged gzip file ({error}).") from None


def _refuse_can_log(path: Path, top: list[str]) -> None:
    """Some have commas, and would pass for a table with no header."""
    if form := usual_form(top):
        raise UserError(f"{path}: a CAN log in the {form.name} format, and no table. `edge replay` reads it.")
    if what := unsupported_form("".join(top)):
        raise UserError(f"{path}: {what}.")


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    is_top = True
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARS), ""), 1):
        if len(line) == MAX_LINE_CHARS:
            raise UserError(f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARS:,} characters.")
        if is_top and "\0" in line:
            raise UserError(f'{path}: not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.')
        is_top = False
        yield line


def _delimiter(lines: list[str]) -> str:
    """The one that splits most lines alike. A comma comes last, because it may be a decimal mark."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(next(csv.reader([line], delimiter=delimiter), [])) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max("\t;|,", key=agreement) if any(map(agreement, "\t;|,")) else ","


def _sheet_rows(path: Path) -> Iterator[Row]:
    """Of the first visible sheet that has a table on it."""
    import openpyxl

    try:
        with path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"{path}: unpacks to more than {MAX_WORKBOOK_BYTES // 10**6} MB. Save it as CSV.")
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state a wrong size
                texts = ([_cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))
                rows = ((line, cells) for line, cells in enumerate(texts, 1) if "".join(cells).strip())
                top = list(islice(rows, HEADER_SEARCH_ROWS))
                if sheet.sheet_state == "visible" and any(sum(map(bool, cells)) > 1 for _, cells in top):
                    yield from chain(top, rows)
                    return
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, ParseError):
        raise UserError(f"{path}: not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from None


def _cell_text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    # A true number must never be taken for one with a thousands mark.
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", repr(value)):
        return f"{value!r}0"
    return "" if value is None else str(value)
