"""The core across changes of config. The gateway, its recovery after a crash and replay all change over here."""

from collections.abc import Callable
from typing import NamedTuple

from edge.config.load import Config
from edge.pipeline.core import Pipeline
from edge.pipeline.inputs import Inputs
from edge.pipeline.stages import OnFault
from edge.records.events import GATEWAY, SETTINGS, STOP, Event
from edge.records.types import Record


class Setup(NamedTuple):
    """All that a core is built from."""

    config: Config
    inputs: Inputs
    text: str  # as a capture carries it


class ChangingPipeline:
    """Reads each event under the config of the last SETTINGS event before it. `setup_of` gives that for a payload."""

    def __init__(self, setup: Setup, setup_of: Callable[[str], Setup], on_fault: OnFault | None = None) -> None:
        self.setup = setup
        self.pipeline = Pipeline(setup.config, setup.inputs, on_fault)
        self._setup_of, self._on_fault = setup_of, on_fault

    def feed(self, events: list[Event]) -> list[Record]:
        """The records that these events complete."""
        records: list[Record] = []
        start = 0
        for at in [at for at, event in enumerate(events) if event[2] == SETTINGS and event[1] == GATEWAY]:
            time_ms, _, _, text = events[at]
            records += self.pipeline.feed(events[start:at])
            records += self._change_over(self._setup_of(text), time_ms)
            start = at + 1
        return records + self.pipeline.feed(events[start:] if start else events)

    def _change_over(self, setup: Setup, time_ms: int) -> list[Record]:
        if setup.text == self.setup.text:
            return []
        # The old filters give up the rows that they hold, which would not fit the new ones.
        records = self.pipeline.feed([(time_ms, GATEWAY, STOP, "")])
        pipeline = Pipeline(setup.config, setup.inputs, self._on_fault)
        pipeline.restore(self.pipeline.snapshot())
        self.setup, self.pipeline = setup, pipeline
        return records
