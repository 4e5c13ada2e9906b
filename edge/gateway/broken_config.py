"""What can still be told when a config cannot be loaded: where its storage is, and which vessel it is meant for."""

import os
import re
from contextlib import suppress
from pathlib import Path

from edge.config.ports import StorageSettings
from edge.config.strict import MAX_FILE_BYTES
from edge.gateway.last_good import LastGood, write_durably

_DEFAULT_DIR = StorageSettings().dir
_DIR_LINE = re.compile(r"""^[ \t]*(?:storage(?:\.|\s*=\s*\{.*?))?dir\s*=\s*["']([^"'\n]+)["']""", re.MULTILINE)
# Loose, because the mistake may be in this very line.
_ID_LINE = re.compile(r"^[ \t]*(?:vessel(?:\.|\s*=\s*\{.*?))?\W?\w?id\w?\b([^#,}\n]*)", re.MULTILINE | re.IGNORECASE)


def note_storage(config_path: Path, storage_dir: Path) -> None:
    """Leave a note of a storage folder that is not the default: beside the config, or in systemd's state folder."""
    config_folder, state_folder = config_path.absolute().parent, os.environ.get("STATE_DIRECTORY")
    note = Path(state_folder or config_folder, _note_name(config_path))
    # Relative, so that it stays true if both are moved or copied together.
    text = storage_dir.relative_to(config_folder) if storage_dir.is_relative_to(config_folder) else storage_dir
    with suppress(OSError):  # the broken config's own text may still name it
        if storage_dir == _DEFAULT_DIR:
            note.unlink(missing_ok=True)
        elif _noted(note, config_folder) != storage_dir:
            write_durably(note, os.fsencode(text))


def storage_dirs_of(config_path: Path) -> list[Path]:
    """The folders in which a gateway has run on this config, the latest first."""
    config_folder, name = config_path.absolute().parent, _note_name(config_path)
    state_note = Path(os.environ.get("STATE_DIRECTORY", _DEFAULT_DIR), name)
    # These may be another config's.
    shared = filter(None, (_noted(state_note, config_folder), stated_storage_dir(config_path), _DEFAULT_DIR))
    own = [
        folder
        for folder in shared
        if any(files.config_path == str(config_path.absolute()) for files in LastGood(folder).sets)
    ]
    return list(dict.fromkeys(filter(None, [_noted(config_folder / name, config_folder), *own])))


def stated_storage_dir(config_path: Path) -> Path | None:
    """As far as its text shows. None if it has no text."""
    text = _text(config_path)
    if found := _DIR_LINE.search(text):
        return config_path.absolute().parent / found[1]
    return _DEFAULT_DIR if text else None


def names_another_vessel(config_path: Path, vessel_id: str) -> bool:
    """Whether its text has an id that is not this one, even allowing for stray quotes and spaces, or a cut file."""
    text = _text(config_path)
    own, has_id = _letters_and_digits(vessel_id), False
    for found in _ID_LINE.finditer(text):
        if "{" not in found[1] and (stated := _letters_and_digits(found[1])):
            is_cut = found.end() == len(text) and not re.search(r"""\w["']""", found[1])
            if stated == own or (is_cut and own.startswith(stated)):
                return False
            has_id = True
    return has_id


def _letters_and_digits(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


def _note_name(config_path: Path) -> str:
    return f".{config_path.name}.storage"


def _noted(note: Path, config_folder: Path) -> Path | None:
    text = _text(note)
    return config_folder / text if text else None


def _text(path: Path) -> str:
    """Without zero bytes, so that UTF-16 can be searched too."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_FILE_BYTES).replace(b"\0", b"").decode(errors="ignore")
    return ""
