"""Config tables as TOML text, for the commands that print or write them."""

import json
from collections.abc import Mapping


def toml_table(name: str, keys: Mapping[str, object]) -> str:
    """A key whose value is None is left out."""
    return f"[{name}]\n" + "".join(f"{key} = {_value(value)}\n" for key, value in keys.items() if value is not None)


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_value(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
