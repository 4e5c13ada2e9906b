"""Records that stay in another folder when `storage.dir` is changed, on purpose or by a typing error."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from msgspec import DecodeError

from edge.errors import UserError
from edge.outbox.file import FILE_NAME, OutboxFile
from edge.outbox.state import read_stored
from edge.wire.messages import STREAMS

NOTE = "left-behind.txt"


def note_left_behind(earlier: Path, folder: Path, outbox_id: str) -> None:
    """Leave a note in `folder` if the earlier one holds undelivered records, and was not copied to it."""
    with suppress(OSError, sqlite3.Error, DecodeError, UserError):
        with closing(OutboxFile(earlier / FILE_NAME, 0, is_read_only=True)) as file:
            progress, runs, _ = read_stored(file.state, dict.fromkeys(STREAMS, 0))
        undelivered = sum(own.undelivered for own in progress.streams.values())
        if undelivered and progress.id != outbox_id:
            text = f"storage.dir was {earlier}, where {undelivered:,} records of {runs.vessel} have no receipt"
            (folder / NOTE).write_text(text, errors="replace")


def left_behind_note(folder: Path) -> str:
    """For the status, until the file that holds it is deleted."""
    try:
        text = (folder / NOTE).read_text(errors="replace")[:300].strip()
    except OSError:
        return ""
    return f"{text}. They are not sent. Change it back, or replay its captures and delete {folder / NOTE}"
