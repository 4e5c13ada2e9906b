"""The commissioning sheet: a verdict for each check, as text to print and sign."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

Verdict = Literal["pass", "fail", "untested"]
Judged = tuple[Verdict, str]  # with the detail
FORMAT_VERSION = 1
_TITLE = "Commissioning sheet"
_WIDTH = 118


class Result(NamedTuple):
    check: str
    subject: str
    verdict: Verdict
    detail: str


def is_sheet(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 1e6 and path.read_bytes().startswith(_TITLE.encode())


def tally(results: list[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return f"{counts['pass']} passed, {counts['fail']} failed, {counts['untested']} untested"


def sheet_text(facts: Mapping[str, str], results: list[Result]) -> str:
    """Failures come first."""
    lines = [f"{_TITLE} (format {FORMAT_VERSION})", ""]
    lines += [f"{name + ':':10}{value}" for name, value in {**facts, "Result": tally(results)}.items()]
    lines.append("")
    width = max((len(result.subject) for result in results), default=0)
    for result in sorted(results, key=lambda result: ("fail", "untested", "pass").index(result.verdict)):
        head = f"{result.verdict.upper():10}{result.check:11}{result.subject:{width + 2}}"
        lines += textwrap.wrap(result.detail, _WIDTH, initial_indent=head, subsequent_indent=" " * len(head))
    return "\n".join([*lines, "", f"Checked by: {'_' * 30}    Date: {'_' * 14}", ""])
