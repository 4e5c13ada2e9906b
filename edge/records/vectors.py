"""Speeds with a direction, as complex numbers: north + i east."""

import numpy as np

from edge.records.types import Floats


def vector(length: Floats | float, bearing_deg: Floats) -> np.ndarray:
    return np.asarray(length * np.exp(1j * np.radians(bearing_deg)))


def bearing_deg(vectors: np.ndarray) -> Floats:
    return np.asarray(np.degrees(np.angle(vectors)) % 360)
