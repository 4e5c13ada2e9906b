"""Holding the last known value over a gap. Time runs along the last axis."""

import numpy as np
from numpy.typing import NDArray

from filters.stream import Floats


def last_known_places(is_known: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each sample, the index for `take` of the last known one up to it, or else of the first in its channel."""
    places = np.arange(is_known.size).reshape(is_known.shape)
    places[..., 1:] *= is_known[..., 1:]
    return np.maximum.accumulate(places, axis=-1)


def carry_forward(block: Floats) -> Floats:
    """Each NaN replaced by the last number before it in its channel."""
    return block.take(last_known_places(~np.isnan(block)))
