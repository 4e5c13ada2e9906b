"""A storage folder that was another vessel's: a cloned disk, a gateway that moved, or a boat that was renamed.

Nothing tells these apart, so her outbox and captures are neither sent under the new id nor deleted.
"""

import shutil
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from urllib.parse import quote

from edge.capture.folder import origin_of
from edge.outbox.file import FILE_NAME, move

_FOLDER = "other-vessels"
_CAPTURES = "captures"
_NOTE = "undelivered.txt"


def put_away(folder: Path, vessel: str, undelivered: int, new_vessel: str) -> Path:
    """The outbox goes last, so a move that is cut short is finished at the next start.

    After a start on a read-only disk, the new vessel may have begun a capture already. That stays.
    """
    usual = _place_of(folder, vessel)
    places = chain([usual], (usual.with_name(f"{usual.name}+{number}") for number in count(2)))
    place = next(one for one in places if not (one / FILE_NAME).exists())
    place.mkdir(parents=True, exist_ok=True)
    if undelivered:
        (place / _NOTE).write_text(f"{undelivered:,} records of {vessel} had no receipt when this disk got another id")
    _move_captures(folder, place, but_for=new_vessel)
    move(folder / FILE_NAME, place / FILE_NAME)
    return place


def bring_back(folder: Path, vessel: str) -> None:
    """If a vessel's files were put away and the folder has none, she carries on from them."""
    place = _place_of(folder, vessel)
    if (place / FILE_NAME).exists() and not (folder / FILE_NAME).exists():
        _move_captures(place, folder)
        (place / _NOTE).unlink(missing_ok=True)
        move(place / FILE_NAME, folder / FILE_NAME)
        for emptied in (place / _CAPTURES, place):
            with suppress(OSError):
                emptied.rmdir()


def undelivered_note(folder: Path) -> str:
    """For the status, until the file that holds it is deleted."""
    for note in sorted(folder.glob(f"{_FOLDER}/*/{_NOTE}")):
        text = note.read_text(errors="replace")[:200].strip()
        return f"{text}. They are kept in {note.parent} and are not sent. Once shore has them, delete {_NOTE} there"
    return ""


def _move_captures(source: Path, target: Path, but_for: str | None = None) -> None:
    """One at a time, because their folder may be a link or another disk."""
    for path in sorted(source.glob(f"{_CAPTURES}/*.log.gz")):
        if not path.stat().st_size or ((origin := origin_of(path)) and origin.vessel == but_for):
            continue
        (target / _CAPTURES).mkdir(exist_ok=True)
        shutil.move(path, target / _CAPTURES / path.name)


def _place_of(folder: Path, vessel: str) -> Path:
    return folder / _FOLDER / quote(vessel, safe="")
