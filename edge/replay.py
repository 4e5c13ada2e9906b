"""Recorded files through the pipeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivers.can.listener import OTHER as OTHER_CAN
from drivers.modbus.decode import UNKNOWN_METER
from drivers.nmea0183.decode import GOOD, OTHER
from edge.capture.reader import merged_events, name_buses, open_recordings, streams_of
from edge.capture.recordings.recording import Recording
from edge.config.load import Config
from edge.config.recorded import differences
from edge.config.strict import BadKey
from edge.errors import UserError
from edge.loading import find_setup, load_inputs, parse_setup, setup_of
from edge.pipeline.changeover import ChangingPipeline, Setup
from edge.pipeline.core import Pipeline
from edge.pipeline.decode.stage import OUT_OF_ORDER
from edge.pipeline.inputs import Inputs
from edge.records.events import Event
from edge.records.types import Floats, Record, Seconds

# Large enough that the cost of each NumPy call vanishes, small enough to keep memory flat.
_BLOCK_EVENTS = 30_000
_BLOCK_MS = 3_600_000
_INSTALLED_CONFIG_FOLDER = Path("/etc/edge")
_WITHOUT = {
    "fuel_model": "Metered fuel is the same, but predictions, estimated fuel, ranges and alerts may differ.",
    "forecast_model": "There are no forecasts.",
    "speed_model": "Speed loss and speed advice may differ.",
    "tide_table": "Speed advice may differ, or be absent.",
}


def _usual_folders(captures: list[Recording]) -> list[Path]:
    """Where models may be: with the captures, with a config that has the storage folder beside it, or as installed."""
    own = list(dict.fromkeys(capture.path.absolute().parent for capture in captures))
    above = [folder.parent.parent for folder in own if folder.name == "captures"]
    return [*own, *(folder for folder in above if any(folder.glob("*.toml"))), _INSTALLED_CONFIG_FOLDER]


class Setups:
    """The config that each part of a replay is read under: the user's or, with none, the one that was recorded."""

    def __init__(self, captures: list[Recording], config: Config, model_folders: Sequence[Path]) -> None:
        self._captures = captures
        self._given = None if config.is_default else setup_of(config, load_inputs(config))
        self._folders = [*model_folders, *_usual_folders(captures)]
        self._recorded: dict[str, Setup] = {}  # by the recorded text
        self._absent: set[tuple[str, str]] = set()
        self._inputs = Inputs()
        first = next((capture.settings for capture in captures if capture.settings), None)
        self.first = self.of(first) if first else self._given or setup_of(config, Inputs())
        # Those of release 0.1.0 carry no config, and borrow it from the others.
        self._bare = [capture for capture in captures if not capture.settings] if first and not self._given else []
        if len({config_id for capture in self._bare for config_id in capture.config_ids}) > 1:
            raise UserError(
                f"{self._bare[0].name} and others carry no config, and the gateway's changed while they were recorded. "
                "Replay them apart from the rest, with --config."
            )

    def of(self, text: str) -> Setup:
        """For the payload of a SETTINGS event. Raises UserError."""
        if text not in self._recorded:
            self._recorded[text] = self._given or self._find(text)
        return self._recorded[text]

    def notices(self) -> Iterator[str]:
        if self._given:
            yield from self._differences(self._given)
        elif count := len(self._recorded):
            yield f"Read under the {'config' if count == 1 else f'{count} configs'} that the gateway recorded."
        if self._bare:
            yield (
                f"{len(self._bare):,} of the captures, such as {self._bare[0].name}, carry no config, so that of the "
                "others was used. If theirs was different, replay them separately with --config."
            )
        for name, content_id in sorted(self._absent):
            yield (
                f"The gateway's {name.replace('_', ' ')}, id {content_id}, was not found. {_WITHOUT[name]} "
                "Name its folder with --models."
            )

    def _find(self, text: str) -> Setup:
        try:
            setup, absent = find_setup(text, self._folders, self._inputs)
        except BadKey as error:
            where = next((capture.name for capture in self._captures if capture.settings == text), "a capture")
            problem = ascii(str(error))[1:-1]  # it may quote the file
            raise UserError(f"the config in {where} cannot be used: {problem} Upgrade, or give --config.") from None
        vessel_ids = {each.config.vessel.id for each in (setup, *self._recorded.values())}
        if len(vessel_ids) > 1:
            raise UserError(f"the captures are of two vessels, {' and '.join(sorted(vessel_ids))}. Replay each alone.")
        self._inputs = setup.inputs
        self._absent |= absent.items()
        return setup

    def _differences(self, given: Setup) -> Iterator[str]:
        now = parse_setup(given.text)
        for number, text in enumerate(self._recorded, 1):
            which = "the recorded config" if len(self._recorded) == 1 else f"recorded config {number}"
            try:
                was = parse_setup(text)
            except BadKey:
                yield f"--config cannot be compared with {which}, which is unreadable."
                continue
            found = differences(was.settings | {"files": was.files}, now.settings | {"files": now.files})
            if found:
                yield f"--config differs from {which}:"
                yield from (f"  {ascii(line)[1:-1]}" for line in found)


class Replay:
    """One pass over some recordings. Ask for `notices` and `skipped` after the last record.

    With the default config, captures are read under their own, and `model_folders` are searched for its files first.
    """

    def __init__(self, recordings: list[Recording], config: Config, model_folders: Sequence[Path] = ()) -> None:
        self.recordings = recordings
        self._streams = streams_of(recordings)
        captures = [recording for stream in self._streams for recording in stream if recording.is_capture]
        self._setups = Setups(captures, config, model_folders)
        self._core = ChangingPipeline(self._setups.first, self._setups.of)
        name_buses(recordings, config)

    @property
    def pipeline(self) -> Pipeline:
        return self._core.pipeline

    @property
    def config(self) -> Config:
        """As far as the replay has come."""
        return self._core.setup.config

    def blocks(self) -> Iterator[list[Event]]:
        block: list[Event] = []
        for events in merged_events(self._streams):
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
            names = ", ".join(recording.name for recording in self.recordings[:3]) or "The capture"
            found = ", ".join(f"{count:,} {reason}" for reason, count in self.counts().most_common()) or "no events"
            raise UserError(" ".join([f"{names} gave no reading that edge can use. Found: {found}.", *self._advice()]))

    def _fed(self, blocks: Iterable[list[Event]]) -> Iterator[list[Record]]:
        yield from map(self._core.feed, blocks)
        yield self.pipeline.finish()

    def counts(self) -> Counter[str]:
        return sum(map(Counter, self.pipeline.health().counts.values()), Counter())

    def skipped(self) -> dict[str, int]:
        return {
            reason: count for reason, count in self.counts().most_common() if reason not in (GOOD, OTHER, OTHER_CAN)
        }

    def notices(self) -> Iterator[str]:
        for recording in self.recordings:
            if not recording.has_date:
                yield f"{recording.path} has no date, so it is dated 1970-01-01. Give the real one with --start."
            yield from recording.notices()
        yield from self._setups.notices()
        yield from self._advice()
        for meter in self.config.meters.keys() - {m for each in self.config.consumers.values() for m in each.signs}:
            yield f"Meter {meter} belongs to no engine, so its fuel is in no total."
        yield from self.pipeline.health().notices

    def _advice(self) -> Iterator[str]:
        counts = self.counts()
        if counts[UNKNOWN_METER]:
            fix = "Check each meter's port and address." if self.config.meters else "Describe them with --config."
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
