"""A recorded trial as uncleaned one-second columns, with what the decoders thought of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.capture.reader import merged_events, open_recordings, streams_of
from edge.config.load import Config
from edge.errors import UserError
from edge.pipeline.align.stage import Aligner
from edge.pipeline.columns import declared_columns
from edge.pipeline.decode.stage import Decoder
from edge.pipeline.inputs import Inputs
from edge.records.types import Floats, Times

MAX_HOURS = 48
# Few enough that a meter's reason for an alarm is noted before it clears.
_EVENTS_AT_ONCE = 200


@dataclass
class Trial:
    """Only the seconds in which something was heard."""

    time_s: Times
    columns: dict[str, Floats]
    counts: dict[str, dict[str, int]]  # port: {outcome: lines or frames}
    complaints: dict[str, dict[str, str]]  # meter: {register: the first reason given for a doubt}

    def column(self, name: str) -> Floats:
        return self.columns.get(name, np.full(len(self.time_s), np.nan))


def read_trial(paths: Iterable[Path], config: Config) -> Trial:
    decoder, aligner = Decoder(config), Aligner(declared_columns(config, Inputs()))
    complaints: dict[str, dict[str, str]] = {meter: {} for meter in config.meters}
    times: list[Times] = []
    pieces: dict[str, list[tuple[int, Floats]]] = defaultdict(list)
    length = 0
    for events in merged_events(streams_of(open_recordings(paths))):
        for at in range(0, len(events), _EVENTS_AT_ONCE):
            decoder.process(events[at : at + _EVENTS_AT_ONCE])
            for name, meter in decoder.state.metering.meters.items():
                complaints[name] = meter.alarms | meter.warnings | meter.unavailable | complaints[name]
        if rows := aligner.process(decoder.state.collected, decoder.state.open_s or 0):
            for name, column in (rows.raw | rows.work).items():
                if name.endswith(("_rpm", "_kg_h", "_kg", "/health", "/density_kg_m3")):
                    pieces[name].append((length, column[rows.heard]))
            times.append(rows.time_s[rows.heard])
            length += len(times[-1])
        if length > MAX_HOURS * 3600:
            raise UserError(f"the captures hold over {MAX_HOURS} hours. Name only the files of the trial.")
    if not length:
        raise UserError("nothing in the captures could be decoded with this config. Try `edge probe --config`.")
    columns = {name: np.full(length, np.nan) for name in pieces}
    for name, column in columns.items():
        for start, piece in pieces[name]:
            column[start : start + len(piece)] = piece
    return Trial(np.concatenate(times), columns, decoder.state.counts, complaints)
