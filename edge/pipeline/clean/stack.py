"""The channels that share a chain of filters, stacked in one array."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from edge.config.cleaning import ChainSettings
from edge.records.channels import Channel
from edge.records.types import Floats
from edge.records.vectors import bearing_deg
from filters.chain import Chain
from filters.chart import Chart
from filters.fft import Fft
from filters.haar import Haar
from filters.kalman import Kalman
from filters.stream import Filter

# By unit. However quiet a sensor has been, a departure smaller than this may be real, or one step of a coarse reading.
LEAST_SPIKE = {"kg/h": 2.0, "L/h": 2.0, "rpm": 10.0, "%": 5.0, "kn": 1.0, "m/s": 3.0, "m": 1.0, "deg": 15.0}
# By unit. Before a sensor's noise is known, a departure larger than this is taken to be more than noise.
SURE_SPIKE = {"kg/h": 20.0, "L/h": 20.0, "rpm": 10.0, "%": 10.0, "kn": 1.5, "m/s": 5.0, "m": 2.0, "deg": 30.0}
# An angle is filtered as a vector of this length, so that a small change of it still measures in degrees.
_RADIUS = 180 / np.pi


class Stack:
    """Runs one chain of filters over all its channels at once. Add a channel before its first values."""

    def __init__(self, settings: ChainSettings, delay_s: int = 0) -> None:
        chart, haar, fft = settings.chart, settings.haar, settings.fft
        self._settings = settings
        self._chart = Chart(chart.sigmas, chart.delay_s)
        self._haar = Haar(haar.levels, haar.delay_s, haar.strength)
        filters: dict[str, Filter] = {
            "chart": self._chart,
            "haar": self._haar,
            "fft": Fft(fft.window_s, fft.delay_s, fft.sigmas, fft.cutoff_hz),
            "kalman": Kalman(settings.kalman.drift),
        }
        self.chain = Chain([filters[name] for name in settings.chain], settings.noise, delay_s)
        self._places: dict[str, int] = {}
        self._north = np.empty(0, np.intp)  # an angle takes two places: its north part, and then its east part
        self._low = self._high = self._chart.least_spike = self._chart.sure_spike = np.empty((0, 1))

    def add(self, channel: Channel, guides: Mapping[str, str]) -> None:
        places = self._places
        places[channel.name] = len(self._low)
        width, low, high = 1, channel.low, channel.high
        if channel.kind == "angle":
            self._north = np.append(self._north, places[channel.name])
            width, low, high = 2, -np.inf, np.inf
        if (least := self._settings.chart.least_spike) is None:
            least = LEAST_SPIKE.get(channel.unit, 0.0)
        self._low, self._high = np.vstack([self._low, [[low]] * width]), np.vstack([self._high, [[high]] * width])
        self._chart.least_spike = np.vstack([self._chart.least_spike, [[least]] * width])
        sure = SURE_SPIKE.get(channel.unit, np.nan)
        self._chart.sure_spike = np.vstack([self._chart.sure_spike, [[sure]] * width])
        self._haar.guides = {places[a]: places[b] for a, b in guides.items() if a in places and b in places}

    def process(self, raw: Mapping[str, Floats], length: int, seen: int) -> dict[str, tuple[Floats, NDArray[np.bool_]]]:
        """Each channel's cleaned values, `chain.delay` rows late, and where its reading was rejected."""
        if not self._places:
            return {}
        block = np.empty((len(self._low), length))
        for name, place in self._places.items():
            block[place] = raw.get(name, np.nan)
        north, east = self._north, self._north + 1
        if len(north):
            radians = block[north] / _RADIUS
            block[north], block[east] = _RADIUS * np.cos(radians), _RADIUS * np.sin(radians)
        cleaned, rejected = self.chain.process(block, seen)
        cleaned = np.minimum(np.maximum(cleaned, self._low), self._high)
        if len(north):
            cleaned[north] = bearing_deg(cleaned[north] + 1j * cleaned[east])
            rejected[north] |= rejected[east]
        return {name: (cleaned[place], rejected[place]) for name, place in self._places.items()}
