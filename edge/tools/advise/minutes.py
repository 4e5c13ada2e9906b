"""The minutes of transit in recordings, or in what `edge replay` and `edge export` wrote."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from edge.config.load import Config
from edge.errors import UserError
from edge.formats.folder import read_summaries
from edge.records.types import Minute, Record, Vessel


def read_history(paths: Sequence[Path], config: Config) -> tuple[Vessel, list[Minute]]:
    """The vessel as last described, and her minutes with any transit in them."""
    vessels, minutes = [], []
    for record in _records(paths, config):
        if isinstance(record, Vessel):
            vessels.append(record)
        elif isinstance(record, Minute) and record.activity_s.get("transit"):
            minutes.append(record)
    ids = sorted({vessel.id for vessel in vessels})
    if len(ids) != 1:
        found = f"are of several vessels ({', '.join(ids)})" if ids else "hold no vessel's records"
        raise UserError(f"the files {found}. Give those of one vessel.")
    return max(vessels, key=lambda vessel: vessel.time_s), minutes


def _records(paths: Sequence[Path], config: Config) -> Iterator[Record]:
    for folder in filter(Path.is_dir, paths):
        yield from read_summaries(folder)
    if recordings := [path for path in paths if not path.is_dir()]:
        from edge.replay import replay_records  # a folder needs none of the pipeline

        yield from replay_records(recordings, config)
