"""A recorded trial as uncleaned one-second columns, with what the decoders thought of it."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from drivers.flowmeters.profile import Read
from drivers.modbus.decode import crc_holds
from drivers.modbus.frames import READS, REQUEST_BYTES, read_of
from edge.capture.reader import merged_events, open_recordings, streams_of
from edge.config.load import Config
from edge.errors import UserError
from edge.pipeline.align.stage import Aligner
from edge.pipeline.columns import declared_columns
from edge.pipeline.decode.stage import Decoder
from edge.pipeline.inputs import Inputs
from edge.records.events import TX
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
    reads: dict[tuple[str, int], set[Read]]  # by port and address, on RTU buses

    @cached_property
    def sweep_s(self) -> int:
        """The usual time between readings of the most slowly read meters, or 0 if they are read every second."""
        sweeps_s = [np.median(np.nan_to_num(each)) for name, each in self.columns.items() if name.endswith("/sweep_s")]
        return round(float(max(sweeps_s, default=0)))

    def column(self, name: str) -> Floats:
        return self.columns.get(name, np.full(len(self.time_s), np.nan))


def read_trial(paths: Iterable[Path], config: Config) -> Trial:
    decoder, aligner = Decoder(config), Aligner(declared_columns(config, Inputs()))
    complaints: dict[str, dict[str, str]] = {meter: {} for meter in config.meters}
    times: list[Times] = []
    pieces: dict[str, list[tuple[int, Floats]]] = defaultdict(list)
    length = 0
    requests: set[tuple[str, str]] = set()
    for events in merged_events(streams_of(open_recordings(paths))):
        requests |= {(port, payload) for _, port, kind, payload in events if kind == TX}
        for at in range(0, len(events), _EVENTS_AT_ONCE):
            decoder.process(events[at : at + _EVENTS_AT_ONCE])
            for name, meter in decoder.state.metering.meters.items():
                complaints[name] = meter.alarms | meter.warnings | meter.unavailable | complaints[name]
        if rows := aligner.process(decoder.state.collected, decoder.state.open_s or 0):
            for name, column in (rows.raw | rows.work).items():
                if name.endswith(("_rpm", "_kg_h", "_kg", "/health", "/density_kg_m3", "/sweep_s", "_l_h")):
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
    return Trial(np.concatenate(times), columns, decoder.state.counts, complaints, _reads(requests))


def _reads(requests: Iterable[tuple[str, str]]) -> dict[tuple[str, int], set[Read]]:
    reads: dict[tuple[str, int], set[Read]] = {}
    for port, payload in requests:
        with suppress(ValueError):
            frame = bytes.fromhex(payload)
            if len(frame) == REQUEST_BYTES and frame[1] in READS and crc_holds(frame):
                reads.setdefault((port, frame[0]), set()).add(read_of(frame))
    return reads
