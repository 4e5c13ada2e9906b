"""The block of one-second rows that passes from stage to stage."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge.records.channels import Quality
from edge.records.types import Flags, Floats, Times

_WORST_TRUSTED = int(Quality.SPIKE)


class Rows(Struct):
    """Consecutive seconds, except that a long silence is cut short after its first dozen, which end all unknown.

    A column that is absent is unknown. With no config, columns such as `shaft1_rpm` appear in mid-stream, and
    sooner in a long block than in a short one: a stage must treat an absent column like one of NaN.
    """

    time_s: Times
    heard: NDArray[np.bool_]  # only these rows are published
    raw: dict[str, Floats]  # channels before cleaning
    values: dict[str, Floats]  # channels as published; the cleaning stage starts it and later stages add to it
    quality: dict[str, Flags]  # of `raw` until cleaning, and of `values` after it
    work: dict[str, Floats]  # what stages tell later ones and nobody publishes, named "<owner>/<what>"

    def __len__(self) -> int:
        return len(self.time_s)

    def value(self, name: str) -> Floats:
        """A published or working column."""
        column = self.values.get(name, self.work.get(name))
        return np.full(len(self), np.nan) if column is None else column

    def trusted(self, name: str) -> Floats:
        """A channel, unknown where its sensor is in doubt."""
        quality = self.quality.get(name)
        return self.value(name) if quality is None else np.where(quality <= _WORST_TRUSTED, self.value(name), np.nan)
