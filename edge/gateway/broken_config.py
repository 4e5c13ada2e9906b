"""What can still be told when a config cannot be loaded: where its storage is, and which vessel it is meant for."""

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from edge.config.ports import StorageSettings
from edge.config.strict import MAX_FILE_BYTES
from edge.config.vessel import VESSEL_ID
from edge.gateway.last_good import LastGood, write_durably

_DEFAULT_DIR = StorageSettings().dir
_DIR_LINE = re.compile(r"""^[ \t]*(?:storage(?:\.|\s*=\s*\{.*?))?dir\s*=\s*["']([^"'\n]+)["']""", re.MULTILINE)
# Loose, because the mistake may be in this very line.
_ID_LINE = re.compile(r"[ \t]*(?:vessel(?:\.|\s*=\s*\{.*?))?[^\w#]?\w?id\w?\b([^#,}]*)", re.IGNORECASE)
_TABLE_LINE = re.compile(r"\s*\[+([^\]]*)")
_QUOTED = re.compile(r"""["']([^"']*)["'](?!\d)""")  # a digit after the quote may be meant as part of the id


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


def earlier_storage_dir(config_path: Path, storage_dir: Path) -> Path | None:
    """The folder of the last run, if it was not this one."""
    return next((each for each in storage_dirs_of(config_path)[:1] if each.resolve() != storage_dir.resolve()), None)


def stated_storage_dir(config_path: Path) -> Path | None:
    """As far as its text shows. None if it has no text."""
    text = _text(config_path)
    if found := _DIR_LINE.search(text):
        return config_path.absolute().parent / found[1]
    return _DEFAULT_DIR if text else None


def names_another_vessel(config_path: Path, vessel_id: str) -> bool:
    """Whether it has an id that is not this one. One that cannot be parsed may have stray characters, or be cut."""
    text = _text(config_path)
    with suppress(tomllib.TOMLDecodeError, RecursionError, KeyError, TypeError):
        if parsed := VESSEL_ID.fullmatch(tomllib.loads(text.lstrip("\ufeff"))["vessel"]["id"]):
            return parsed[0] != vessel_id
    own, lines, is_other_table = _letters_and_digits(vessel_id), text.split("\n"), False
    for number, line in enumerate(lines, 1):
        if table := _TABLE_LINE.match(line):
            is_other_table = table[1].strip().startswith("engines")  # a controller has an id too
        elif (found := _ID_LINE.match(line)) and not is_other_table and "{" not in found[1]:
            stated, quoted = _letters_and_digits(found[1]), _QUOTED.search(found[1])
            is_cut = number == len(lines) and not re.search(r"""\w["']""", found[1]) and own.startswith(stated)
            if not (stated in ("", own) or is_cut or (quoted and quoted[1] == vessel_id)):
                return True
    return False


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
