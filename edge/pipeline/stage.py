"""What every stage of the core promises."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from edge.pipeline.rows import Rows
from edge.records.types import Record


class Stage:
    """All that a stage remembers is in `state`, which `edge.pipeline.state` can save. Assigning it restores the stage.

    Gateways hold saved states, and an upgrade may be rolled back: give a new field a default, and never change a stored
    field's name or type.
    """

    state: Any = None

    def note_lost_state(self) -> None:
        """Its state has just been put back to the start, because it could not be used."""


class RowStage(Stage, ABC):
    """A stage that sees every row once, in order. Any split of the rows into blocks gives the same results."""

    @abstractmethod
    def process(self, rows: Rows) -> Sequence[Record] | None:
        """Add columns to the rows, and return the records that they complete."""

    def close_spans(self) -> Sequence[Record]:
        """The input has ended or the clock has jumped: return what was open, ended."""
        return ()

    def notices(self) -> list[str]:
        """What the engineer should know of its present state."""
        return []
