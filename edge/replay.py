"""Recorded files through the pipeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivers.modbus.decode import UNKNOWN_METER
from drivers.nmea0183.decode import GOOD, OTHER
from edge.capture.reader import merged_events, open_recordings, overlapping_captures
from edge.capture.recordings.recording import Recording
from edge.config.load import Config
from edge.errors import UserError
from edge.loading import load_inputs
from edge.pipeline.core import Pipeline
from edge.pipeline.decode.stage import OUT_OF_ORDER
from edge.records.events import Event
from edge.records.types import Floats, Record, Seconds

# Large enough that the cost of each NumPy call vanishes, small enough to keep memory flat.
_BLOCK_EVENTS = 30_000
_BLOCK_MS = 3_600_000


class Replay:
    """One pass over some recordings. Ask for `notices` and `skipped` after the last record."""

    def __init__(self, recordings: list[Recording], config: Config) -> None:
        self.recordings = recordings
        self.pipeline = Pipeline(config, load_inputs(config))
        self._config = config

    def blocks(self) -> Iterator[list[Event]]:
        block: list[Event] = []
        for events in merged_events(self.recordings):
            block += events
            if len(block) >= _BLOCK_EVENTS or (block and block[-1][0] - block[0][0] > _BLOCK_MS):
                yield block
                block = []
        yield block

    def records(self, blocks: Iterable[list[Event]]) -> Iterator[Record]:
        """Raises UserError at the end if no reading was found."""
        has_readings = False
        for records in self._fed(blocks):
            has_readings = has_readings or any(isinstance(record, Seconds) and record.values for record in records)
            yield from records
        if not has_readings:
            names = ", ".join(str(recording.path) for recording in self.recordings[:3]) or "The capture"
            found = ", ".join(f"{count:,} {reason}" for reason, count in self.counts().most_common()) or "no events"
            raise UserError(" ".join([f"{names} gave no reading that edge can use. Found: {found}.", *self._advice()]))

    def _fed(self, blocks: Iterable[list[Event]]) -> Iterator[list[Record]]:
        yield from map(self.pipeline.feed, blocks)
        yield self.pipeline.finish()

    def counts(self) -> Counter[str]:
        return sum(map(Counter, self.pipeline.health().counts.values()), Counter())

    def skipped(self) -> dict[str, int]:
        return {reason: count for reason, count in self.counts().most_common() if reason not in (GOOD, OTHER)}

    def notices(self) -> Iterator[str]:
        for recording in self.recordings:
            if not recording.has_date:
                yield f"{recording.path} has no date, so it is dated 1970-01-01. Give the real one with --start."
            yield from recording.notices()
        for first, second in overlapping_captures(self.recordings):
            yield f"{first} and {second} cover the same time. If both hold the same meters, replay them separately."
        yield from self._advice()
        for meter in self._config.meters.keys() - {m for each in self._config.consumers.values() for m in each.signs}:
            yield f"Meter {meter} belongs to no engine, so its fuel is in no total."
        yield from self.pipeline.health().notices

    def _advice(self) -> Iterator[str]:
        counts = self.counts()
        if counts[UNKNOWN_METER]:
            fix = "Check each meter's port and address." if self._config.meters else "Describe them with --config."
            yield f"{counts[UNKNOWN_METER]:,} Modbus replies are from meters that are not in the config. {fix}"
        if counts[OUT_OF_ORDER]:
            yield (
                f"{counts[OUT_OF_ORDER]:,} lines were left out because the clock went back over time already covered. "
                "If several logs were joined into one file, give them as separate files."
            )


def replay_records(paths: Iterable[Path], config: Config) -> Iterator[Record]:
    replay = Replay(open_recordings(paths), config)
    return replay.records(replay.blocks())


class RecordedColumns(NamedTuple):
    """The wanted channels of a recording, each as long as `time_s`, and the names of all its channels."""

    time_s: Floats
    columns: dict[str, Floats]
    names: list[str]


def replay_columns(path: Path, config: Config, is_wanted: Callable[[str], object], is_raw: bool) -> RecordedColumns:
    """The cleaned values, or the raw ones. Raises UserError if the recording has no readings."""
    names: dict[str, None] = {}
    blocks: list[tuple[Floats, dict[str, Floats]]] = []
    for record in replay_records([path], config):
        if isinstance(record, Seconds):
            columns = (record.raw or {}) if is_raw else record.values
            names |= dict.fromkeys(columns)
            # Copies, so that the block's other columns can be freed.
            wanted = {name: values.copy() for name, values in columns.items() if is_wanted(name)}
            blocks.append((record.time_s.astype(np.float64), wanted))
    joined = {
        name: np.concatenate([block.get(name, np.full(len(time_s), np.nan)) for time_s, block in blocks])
        for name in filter(is_wanted, names)
    }
    return RecordedColumns(np.concatenate([time_s for time_s, _ in blocks]), joined, list(names))
