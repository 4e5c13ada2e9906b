"""Blocks of signed integers in Exp-Golomb codes: all the prefixes first, so that NumPy can read them at once."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Bits = NDArray[np.uint8]
MAX_WIDTH = 52  # bits that a float64 holds exactly


def lengths(numbers: Integers, orders: Integers | int) -> Integers:
    """How many bits each number's code takes."""
    return 2 * _widths(_offset(numbers, orders)) - orders + 1


def write(numbers: Integers, orders: Integers) -> Bits:
    offset = _offset(numbers, orders)
    widths = _widths(offset)
    prefix_ends = np.cumsum(widths - orders + 1)
    prefixes = np.zeros(prefix_ends[-1] if len(numbers) else 0, np.uint8)
    prefixes[prefix_ends - 1] = 1
    owners, shifts = _places(widths)
    return np.concatenate([prefixes, (offset[owners] >> shifts & 1).astype(np.uint8)])


def read(bits: Bits, orders: Integers) -> tuple[Integers, Bits]:
    """A number for each order, and the bits that follow the block."""
    if not len(orders):
        return orders, bits
    # NumPy searches booleans several times faster than bytes.
    ones = np.flatnonzero(bits[: (MAX_WIDTH + 1) * len(orders)].view(bool))[: len(orders)]
    if len(ones) < len(orders):
        raise ValueError("the numbers are cut short")
    widths = ones + orders
    widths[1:] -= ones[:-1] + 1
    start = ones[-1] + 1
    if widths.max() > MAX_WIDTH or (end := start + widths.sum()) > len(bits):
        raise ValueError("a number is too long, or cut short")
    owners, shifts = _places(widths)
    suffixes = np.bincount(owners, bits[start:end] << shifts, len(orders)).astype(np.int64)
    zigzag = suffixes + (1 << widths) - (1 << orders)
    return zigzag >> 1 ^ -(zigzag & 1), bits[end:]


def _offset(numbers: Integers, orders: Integers | int) -> Integers:
    return (numbers << 1 ^ numbers >> 63) + (1 << orders)


def _widths(offset: Integers) -> Integers:
    """The bits below the leading one."""
    return np.frexp(offset)[1].astype(np.int64) - 1


def _places(widths: Integers) -> tuple[Integers, Integers]:
    """For each bit of the suffixes: whose it is, and its place in that number."""
    owners = np.repeat(np.arange(len(widths)), widths)
    return owners, (np.cumsum(widths) - 1)[owners] - np.arange(len(owners))
