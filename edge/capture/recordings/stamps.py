"""The time stamps that loggers put before each line."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from edge.records.events import Event

# Milliseconds (since 1970, or since midnight if the form has no date), the source if named, and the line itself.
Stamped = tuple[int, str, str]


def iso_ms(text: str) -> int:
    moment = datetime.fromisoformat(text)
    # The hundredth keeps a float's last digit from pulling x.120 down to x.119.
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000 + 0.01)


def parse_event(line: str) -> Event | None:
    """One line of our own capture. None for a comment or a damaged line."""
    parts = line.split(" ", 3)
    try:
        return iso_ms(parts[0]), parts[1], parts[2], parts[3] if len(parts) == 4 else ""
    except (ValueError, IndexError, OverflowError):
        return None


def _epoch_ms(text: str) -> int:
    number = float(text)
    return int(number if number > 1e11 else number * 1000 + 0.01)


def _iso(found: re.Match[str]) -> Stamped:
    return iso_ms(found[2].replace("/", "-").replace(" +", "+").replace(" -", "-")), found[1] or "", found[3]


def _month_first(found: re.Match[str]) -> Stamped:
    return iso_ms(f"{found[3]}-{found[1]}-{found[2]}T{found[4]}"), "", found[5]


def _day_first(found: re.Match[str]) -> Stamped:
    return iso_ms(f"{found[3]}-{found[2]}-{found[1]}T{found[4]}"), "", found[5]


def _epoch(found: re.Match[str]) -> Stamped:
    return _epoch_ms(found[1]), "", found[2]


def _tag_block(found: re.Match[str]) -> Stamped:
    tags = dict(tag.split(":", 1) for tag in found[1].split(","))
    return _epoch_ms(tags["c"]), tags.get("s", ""), found[2]


def _time_of_day(found: re.Match[str]) -> Stamped:
    # An arrow that points away marks a command sent to the instrument.
    return iso_ms(f"1970-01-01T{found[1]}"), "", "" if found[2] == "->" else found[3]


class StampForm(NamedTuple):
    pattern: re.Pattern[str]
    read: Callable[[re.Match[str]], Stamped]  # may raise ValueError or KeyError
    has_date: bool = True


_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| ?[+-]\d\d(?::?\d\d)?(?![\d.]))?"
_SLASHES = re.compile(rf"(\d\d)/(\d\d)/(\d{{4}})[, ]({_CLOCK})[\s,;]*(.*)")
STAMP_FORMS = (
    StampForm(re.compile(rf"(?:([\w.-]+)\s+)?\[?({_ISO})\]?[\s,;:]*(.*)"), _iso),  # OpenRVDAS, LDS, most scripts
    StampForm(_SLASHES, _month_first),  # NOAA SCS
    StampForm(_SLASHES, _day_first),
    StampForm(re.compile(r"(\d{10}(?:\d{3}|\.\d+)?)(?:;\w*;|[\s,;:]+)(.*)"), _epoch),  # Signal K, Unix time
    StampForm(re.compile(r"\\((?:[^\\*]*,)?c:\d{9,13}(?:,[^\\*]*)?)(?:\*\w\w)?\\(.*)"), _tag_block),
    StampForm(re.compile(rf"\[?({_CLOCK})\]?[\s,;:]*(<-|->)?\s*(.*)"), _time_of_day, has_date=False),  # Airmar
)
