"""The block of one-second rows that passes from stage to stage."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.records.channels import Quality
from edge.records.types import Flags, Floats, Times

_WORST_TRUSTED = int(Quality.SPIKE)


class UndeclaredColumn(LookupError):
    """A bug: a stage used a name that `edge.pipeline.columns` does not declare for this vessel."""


@dataclass(slots=True)
class Rows:
    """Consecutive seconds, except that a long silence is cut short after its first dozen, which end all unknown.

    Stages read and add columns by the methods. A declared column that is absent reads as unknown: its sensor has not
    spoken yet, or the stage that adds it had nothing to say. Any other name raises UndeclaredColumn.
    """

    time_s: Times
    heard: NDArray[np.bool_]  # only these rows are published
    raw: dict[str, Floats]  # channels before cleaning
    values: dict[str, Floats]  # channels as published; the cleaning stage starts it and later stages add to it
    quality: dict[str, Flags]  # of `raw` until cleaning, and of `values` after it
    work: dict[str, Floats]  # what stages tell later ones
    declared: frozenset[str]

    def __len__(self) -> int:
        return len(self.time_s)

    def value(self, name: str) -> Floats:
        """A published or working column."""
        column = self.values.get(name, self.work.get(name))
        return self._unknown(name) if column is None else column

    def raw_value(self, name: str) -> Floats:
        return self.raw[name] if name in self.raw else self._unknown(name)

    def flags(self, name: str) -> Flags:
        """A channel's Quality in each row."""
        if name in self.quality:
            return self.quality[name]
        return np.isnan(self.value(name)) * np.uint8(Quality.MISSING)

    def trusted(self, name: str) -> Floats:
        """A channel, unknown where its sensor is in doubt."""
        quality = self.quality.get(name)
        return self.value(name) if quality is None else np.where(quality <= _WORST_TRUSTED, self.value(name), np.nan)

    def put_value(self, name: str, column: Floats, quality: Flags | None = None) -> None:
        """Publish a channel. With no `quality`, each known value is good."""
        self._check(name)
        self.values[name] = column
        self.quality[name] = np.isnan(column) * np.uint8(Quality.MISSING) if quality is None else quality

    def put_work(self, name: str, column: Floats) -> None:
        self._check(name)
        self.work[name] = column

    def _unknown(self, name: str) -> Floats:
        self._check(name)
        return np.full(len(self), np.nan)

    def _check(self, name: str) -> None:
        if name not in self.declared:
            raise UndeclaredColumn(name)
