"""TOML into typed settings, with errors that name the file, the key and the fix."""

import math
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect

from edge.errors import UserError

MAX_FILE_BYTES = 1_000_000
T = TypeVar("T")
Positive = Annotated[float, Meta(gt=0)]


class Settings(Struct, forbid_unknown_fields=True, kw_only=True):
    """A table of the config. `__post_init__` may raise ValueError with the fix."""


class BadKey(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)


def suggestion(word: str, choices: list[str]) -> str:
    from difflib import get_close_matches  # only a failing run pays for this import

    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {', '.join(choices)}." if choices else "None is defined."


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path}: larger than {MAX_FILE_BYTES:,} bytes, so it is no config file.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = 'Text needs straight "quotes", decimals a point, and each key and [table] may appear once.'
        raise UserError(f"{path}: not valid TOML: {error}. {hint}") from None


def convert(raw: Any, kind: type[T], key: str = "", folder: Path = Path()) -> T:
    """Check `raw` against `kind`. Paths are taken relative to `folder`."""

    def to_path(_: type, text: Any) -> Path:
        if not isinstance(text, str):
            raise TypeError("Expected a path in quotes")
        return folder / text

    _check_keys(raw, inspect.type_info(kind), key, to_path)
    return _convert(raw, kind, key, to_path)


def _convert(raw: Any, kind: type[T], key: str, to_path: Any) -> T:
    try:
        return msgspec.convert(raw, kind, dec_hook=to_path)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        problem = re.sub(r"`(\w+)(?: \| null)?`", lambda found: _PLAIN.get(found[1], found[0]), problem)
        raise BadKey((key + where.rstrip("`")).lstrip("."), problem.rstrip(".") + ".") from None


_PLAIN = {
    "int": "a whole number",
    "float": "a number",
    "str": "text in quotes",
    "bool": "true or false",
    "object": "a [table]",
    "array": "a list or [[table]]",
}


def _check_keys(raw: Any, info: inspect.Type, key: str, to_path: Any) -> None:
    """Find the innermost mistake first: msgspec's own errors leave out the names of tables and the choices."""
    if isinstance(raw, float) and not math.isfinite(raw):
        raise BadKey(key, "must be a finite number.")
    if isinstance(info, inspect.UnionType):
        options = [option for option in info.types if not isinstance(option, inspect.NoneType)]
        info = options[0] if len(options) == 1 else info
    if isinstance(info, inspect.LiteralType) and raw not in info.values:
        choices = [str(value) for value in info.values]
        fix = "Write the number with no quotes." if raw in choices else suggestion(str(raw), choices)
        raise BadKey(key, f"cannot be {raw!r}. {fix}")
    if isinstance(info, inspect.DictType) and isinstance(raw, dict):
        for name, item in raw.items():
            _check_keys(item, info.value_type, f"{key}.{name}", to_path)
    elif isinstance(info, inspect.ListType | inspect.VarTupleType) and isinstance(raw, list):
        for index, item in enumerate(raw):
            _check_keys(item, info.item_type, f"{key}[{index + 1}]", to_path)
    elif isinstance(info, inspect.StructType) and isinstance(raw, dict):
        fields = {field.encode_name: field for field in info.fields}
        prefix = f"{key}." if key else ""
        for name, item in raw.items():
            if name not in fields:
                raise BadKey(prefix + name, f"unknown key. {suggestion(name, list(fields))}")
            _check_keys(item, fields[name].type, prefix + name, to_path)
        for name, field in fields.items():
            if field.required and name not in raw:
                raise BadKey(prefix + name, f"is missing. Add it{f' under [{key}]' if key else ''}.")
        _convert(raw, info.cls, key, to_path)
