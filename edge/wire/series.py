"""Columns of decimal numbers as bits: each value is predicted from its own past and from its neighbours' steps.

In these matrices a column of the table is a row, and time runs along the last axis.
"""

import numpy as np
from numpy.typing import NDArray

from edge.records.types import Floats
from edge.wire import golomb
from edge.wire.golomb import Bits, Integers
from filters.fill import last_known_places

MAX_DECIMALS = 7
_MAX_WHOLE = 2**46  # leaves room for the differences of differences
_SCALES = 10.0 ** np.arange(MAX_DECIMALS + 1)
_LOOK_BACK = 7  # columns
_SAMPLE_STEPS = 120  # enough to choose the neighbours by
# The Exp-Golomb orders of a column's head: decimals, first value; order + 1, is curved, two neighbours.
_HEAD_ORDERS = np.array([2, 9, 2, 0, 0, 0])


def decimals_of(matrix: Floats) -> Integers:
    """The fewest decimals that hold each column's known values exactly, or -1 if none do."""
    known = np.where(np.isfinite(matrix), matrix, 0.0)
    scaled = np.rint(known.clip(-_MAX_WHOLE, _MAX_WHOLE) * _SCALES[:, None, None])
    exact = ((scaled / _SCALES[:, None, None] == known) & (np.abs(scaled) < _MAX_WHOLE)).all(axis=2)
    return np.where(exact.any(axis=0), exact.argmax(axis=0), -1)


def write(matrix: Floats, decimals: Integers) -> Bits:
    """An unknown value is written as the known one before it, or else after it."""
    count, length = matrix.shape
    if not (is_known := np.isfinite(matrix)).all():
        matrix = np.where(is_known, matrix, 0.0)
        matrix[:, 0] = matrix[np.arange(count), is_known.argmax(axis=1)]
        matrix = matrix.take(last_known_places(is_known))
    whole = np.rint(matrix * _SCALES[decimals, None]).astype(np.int64)
    if length == 1:
        return golomb.write(np.stack([decimals, whole[:, 0]]).T.ravel(), np.tile(_HEAD_ORDERS[:2], count))
    steps = whole[:, 1:] - whole[:, :-1]
    rest, first_neighbour = _less_best_neighbour(steps, steps)
    rest, second_neighbour = _less_best_neighbour(rest, steps)
    curvature = rest.copy()
    curvature[:, 1:] -= rest[:, :-1]
    is_curved = _cost(curvature) < _cost(rest)
    rest = np.where(is_curved[:, None], curvature, rest)
    # The best order is near the typical number of bits.
    candidates = (np.rint(_cost(rest) / (length - 1)).astype(np.int64) + np.array([[-1], [0], [1]])).clip(0)
    best = golomb.lengths(rest, candidates[:, :, None]).sum(axis=2).argmin(axis=0)
    orders, moves = candidates[best, np.arange(count)], rest.any(axis=1)
    heads = np.stack(
        [decimals, whole[:, 0], (orders + 1) * moves, -is_curved.astype(np.int64), first_neighbour, second_neighbour]
    )
    head_bits = golomb.write(heads.T.ravel(), np.tile(_HEAD_ORDERS, count))
    return np.concatenate([head_bits, golomb.write(rest[moves].ravel(), np.repeat(orders[moves], length - 1))])


def read(bits: Bits, count: int, length: int) -> tuple[Floats, Integers, Bits]:
    """The matrix, each column's decimals, and the bits that follow."""
    head_orders = _HEAD_ORDERS[: 2 if length == 1 else None]
    heads, bits = golomb.read(bits, np.tile(head_orders, count))
    decimals, firsts, *coding = heads.reshape(count, len(head_orders)).T
    if ((decimals < 0) | (decimals > MAX_DECIMALS)).any():
        raise ValueError("a column's decimals are out of range")
    whole = np.zeros((count, length), np.int64)
    if coding:
        orders, is_curved, neighbours = coding[0] - 1, coding[1] != 0, np.stack(coding[2:]).T
        if ((orders < -1) | (orders > golomb.MAX_WIDTH)).any() or (np.arange(count) < neighbours.T).any():
            raise ValueError("a column's order or neighbour is out of range")
        steps, moves = whole[:, 1:], orders >= 0
        rest, bits = golomb.read(bits, np.repeat(orders[moves], length - 1))
        steps[moves] = rest.reshape(-1, length - 1)
        steps[is_curved] = steps[is_curved].cumsum(axis=1)
        for column, which in np.argwhere(neighbours > 0).tolist():
            steps[column] += steps[column - neighbours[column, which]]
    whole[:, 0] = firsts
    return whole.cumsum(axis=1) / _SCALES[decimals, None], decimals, bits


def _cost(numbers: Integers) -> NDArray[np.float32]:
    """Roughly the bits that a series takes."""
    return np.log2(1 + np.abs(numbers).astype(np.float32)).sum(axis=-1)  # type: ignore[no-any-return]


def _less_best_neighbour(rest: Integers, steps: Integers) -> tuple[Integers, Integers]:
    """A sum moves with its parts, and a prediction's bounds with the prediction. Returns how far back each looked."""
    count, length = steps.shape
    padded = np.concatenate([steps, np.zeros((1, length), np.int64)])
    sources = (np.arange(count) - np.arange(_LOOK_BACK + 1)[:, None]).clip(-1)
    sources[0] = -1  # the zeros, for no neighbour
    sample = slice(None, None, 1 + length // _SAMPLE_STEPS)
    costs = _cost(rest[:, sample] - padded[:, sample][sources])
    costs[1:] += 4  # naming a neighbour takes bits too
    back = costs.argmin(axis=0)
    return rest - padded[sources[back, np.arange(count)]], back
