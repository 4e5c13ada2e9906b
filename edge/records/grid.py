"""One-second rows as two matrices, which is how they are cut, joined, encoded and stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.records.channels import Quality
from edge.records.types import Flags, Floats, Seconds, Times


def plain_quality(values: Floats) -> Flags:
    """What goes without saying: GOOD for a known value, MISSING for an unknown one."""
    return np.isnan(values) * np.uint8(Quality.MISSING)


@dataclass(frozen=True, slots=True)
class Grid:
    """The same as Seconds, with the channels side by side. `cut` shares the arrays, and `join` copies them."""

    time_s: Times
    names: list[str]
    values: Floats  # a row for each name, a column for each time
    quality: Flags

    @classmethod
    def join(cls, blocks: Sequence[Seconds]) -> "Grid":
        names = list({name: None for block in blocks for name in block.values})
        time_s = np.concatenate([block.time_s for block in blocks])
        values = np.full((len(names), len(time_s)), np.nan)
        quality = np.full(values.shape, Quality.MISSING, np.uint8)
        index = {name: row for row, name in enumerate(names)}
        start = 0
        for block in blocks:
            end = start + len(block.time_s)
            if rows := [index[name] for name in block.values]:
                values[rows, start:end] = list(block.values.values())
                quality[rows, start:end] = [block.quality[name] for name in block.values]
            start = end
        return cls(time_s, names, values, quality)

    def cut(self, start: int, end: int) -> "Grid":
        return Grid(self.time_s[start:end], self.names, self.values[:, start:end], self.quality[:, start:end])

    def flagged_rows(self) -> list[int]:
        """The channels whose quality has to be spelt out."""
        return list(np.flatnonzero((self.quality != plain_quality(self.values)).any(axis=1)).tolist())

    def seconds(self) -> Seconds:
        values, quality = (dict(zip(self.names, matrix, strict=True)) for matrix in (self.values, self.quality))
        return Seconds(self.time_s, values, quality)
