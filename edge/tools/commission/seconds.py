"""Picking the seconds of a trial that can prove something, and reading a level off them through the noise."""

from collections.abc import Iterable
from math import nan

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edge.config.load import Config
from edge.config.plant import FROM_ECU
from edge.records.channels import STOPPED_RPM
from edge.records.types import Floats
from edge.tools.commission.trial import Trial

Mask = NDArray[np.bool_]

ENOUGH_S = 60
HEARD_SHARE = 0.95
FAULTY_SHARE = 0.02
# Pumps run down and meters are damped, so the seconds round a start or a stop prove nothing.
_SETTLE_S = 10


def level(values: Floats) -> float:
    """The mean of the middle half, which spikes do not move. NaN with under a minute of readings."""
    known = np.sort(values[~np.isnan(values)])
    return float(known[len(known) // 4 : -(len(known) // 4)].mean()) if len(known) >= ENOUGH_S else nan


def minute_levels(values: Floats) -> list[float]:
    known = values[~np.isnan(values)]
    return [level(known[at : at + ENOUGH_S]) for at in range(0, len(known) - ENOUGH_S + 1, ENOUGH_S // 2)]


def despiked(values: Floats) -> Floats:
    return np.asarray(np.median(sliding_window_view(np.pad(values, 2, "edge"), 5), axis=1))


def settled(mask: Mask) -> Mask:
    return np.asarray(sliding_window_view(np.pad(mask, _SETTLE_S, "edge"), 2 * _SETTLE_S + 1).all(axis=1))


class Shafts:
    """When each shaft turned. One that is not heard is neither turning nor stopped, but for one whose engine's
    controller is heard at other times: that is silent with its ignition off.
    """

    def __init__(self, trial: Trial, config: Config) -> None:
        self.rpm = {name: despiked(np.abs(trial.column(f"{name}_rpm"))) for name in config.shafts}
        for name, rpm in self.rpm.items():
            if config.shafts[name].source == FROM_ECU and not np.isnan(rpm).all():
                rpm[np.isnan(rpm)] = 0.0
        self._always = np.ones(len(trial.time_s), bool)
        self.all_stopped = self.only(())

    def only(self, turning: Iterable[str]) -> Mask:
        """These turn, and all the others are stopped."""
        mask, names = self._always.copy(), set(turning)
        for name, rpm in self.rpm.items():
            mask &= rpm >= STOPPED_RPM if name in names else rpm < STOPPED_RPM
        return settled(mask)

    def any_turning(self) -> Mask:
        mask = ~self._always
        for rpm in self.rpm.values():
            mask |= settled(rpm >= STOPPED_RPM)
        return mask
