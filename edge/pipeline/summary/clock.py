"""Whether anything has confirmed the clock that dates the rows."""

import numpy as np
from msgspec import Struct

from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage


class ClockState(Struct):
    """What the latest clock event said."""

    clock_unverified: bool = False


class ClockTrust(RowStage):
    """Adds `clock/unverified`. The core sets `state` at each clock event."""

    state: ClockState

    def __init__(self) -> None:
        self.state = ClockState()

    def process(self, rows: Rows) -> None:
        rows.put_work("clock/unverified", np.full(len(rows), float(self.state.clock_unverified)))

    def note_lost_state(self) -> None:
        self.state.clock_unverified = True
