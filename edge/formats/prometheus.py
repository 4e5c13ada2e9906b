"""The Prometheus text format."""

import math
from collections import defaultdict
from collections.abc import Mapping

MEDIA_TYPE = "text/plain; version=0.0.4"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


class Metrics:
    """A name that ends in _total is a counter, and any other a gauge. An unknown value is left out."""

    def __init__(self, common_labels: Mapping[str, str] | None = None) -> None:
        self._common = common_labels or {}
        self._lines: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, value: float | None, **labels: str) -> None:
        if value is not None and math.isfinite(value):
            pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in {**self._common, **labels}.items())
            self._lines[name].append(f"edge_{name}{{{pairs}}} {float(value)!r}\n")

    def text(self) -> str:
        return "".join(
            f"# TYPE edge_{name} {'counter' if name.endswith('_total') else 'gauge'}\n{''.join(lines)}"
            for name, lines in self._lines.items()
        )
