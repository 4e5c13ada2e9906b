"""Messages to standard error, which is the journal under systemd, without flooding it."""

import logging
import os
import time
from collections.abc import Callable

BURST = 5
WINDOW_S = 3600.0
ASKED_FOR = {"asked_for": True}  # as `extra`: the answer to something that a person did is never held back
_MAX_SUBJECTS = 1000
_SYSLOG_LEVELS = {logging.INFO: 6, logging.WARNING: 4}


class RepeatLimit(logging.Filter):
    """Lets through a few messages an hour on each subject: a format string with its first argument."""

    def __init__(self, now_s: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._now_s = now_s
        self._seen: dict[tuple[object, str], tuple[float, int]] = {}  # since when, and how many

    def filter(self, record: logging.LogRecord) -> bool:
        if hasattr(record, "asked_for"):
            return True
        subject = (str(record.msg), str(record.args[0]) if isinstance(record.args, tuple) and record.args else "")
        since_s, count = self._seen.pop(subject, (self._now_s(), 0))
        if self._now_s() - since_s >= WINDOW_S:
            if count > BURST:
                record.msg = f"{record.msg} ({count - BURST} like this were left out)"
            since_s, count = self._now_s(), 0
        self._seen[subject] = (since_s, count + 1)
        if len(self._seen) > _MAX_SUBJECTS:
            del self._seen[next(iter(self._seen))]
        if count + 1 == BURST:
            record.msg = f"{record.msg} (no more like this for up to an hour: see `edge status`)"
        return count < BURST


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"<{_SYSLOG_LEVELS.get(record.levelno, 3)}>{super().format(record)}"


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RepeatLimit())
    if "JOURNAL_STREAM" in os.environ:
        handler.setFormatter(_JournalFormatter())
    logging.basicConfig(handlers=[handler], format="%(message)s")
    logging.getLogger("edge").setLevel(logging.INFO)
