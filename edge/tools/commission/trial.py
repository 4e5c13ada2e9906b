"""A recorded trial as uncleaned one-second columns, with what the decoders thought of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from drivers.flowmeters.profile import Read
from drivers.modbus.decode import crc_holds
from drivers.modbus.frames import READS, REQUEST_BYTES, read_of
from drivers.modbus.master import GATEWAY_EXCEPTIONS
from edge.capture.reader import merged_events, name_buses, open_recordings, streams_of
from edge.config.buses import panels_on
from edge.config.load import Config
from edge.config.ports import CAN_PROTOCOLS
from edge.errors import UserError
from edge.pipeline.align.stage import Aligner
from edge.pipeline.columns import declared_columns
from edge.pipeline.decode.named import ChannelState
from edge.pipeline.decode.stage import NO_REPLY, Decoder
from edge.pipeline.inputs import Inputs
from edge.records.events import LOST, RX, TCP_RX, TCP_TX, TX, Event
from edge.records.types import Floats, Times

MAX_HOURS = 48
# Few enough that a meter's reason for an alarm is noted before it clears.
_EVENTS_AT_ONCE = 200
_ENDINGS = (
    "_rpm",
    "_kg_h",
    "_kg",
    "/health",
    "/density_kg_m3",
    "/sweep_s",
    "_l_h",
    "_total_l",
    "_load_pct",
    "_hours_h",
)


@dataclass
class Trial:
    """Only the seconds in which something was heard, or else one second with no readings."""

    time_s: Times = field(default_factory=lambda: np.zeros(0, np.int64))
    heard_s: int = 0
    has_other_logs: bool = False  # files that are not a gateway's captures
    columns: dict[str, Floats] = field(default_factory=dict)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # port: {outcome: lines or frames}
    unanswered_panels: dict[str, Counter[str]] = field(default_factory=dict)  # the part of `counts` that is theirs
    complaints: dict[str, dict[str, str]] = field(default_factory=dict)  # meter: {register: its first doubt}
    reads: dict[tuple[str, int], set[Read]] = field(default_factory=dict)  # by port and address, on RTU buses
    channel_problems: dict[str, str] = field(default_factory=dict)  # the first of each named channel
    conflicts: dict[str, list[str]] = field(default_factory=dict)  # engine: the sources that spoke for it together
    unlisted_engines: dict[str, str] = field(default_factory=dict)  # where each was heard
    engine_ports: dict[str, set[str]] = field(default_factory=dict)  # our port: those that its engines were heard on

    @cached_property
    def sweep_s(self) -> int:
        """The usual time between readings of the most slowly read meters, or 0 if they are read every second."""
        sweeps_s = [np.median(np.nan_to_num(each)) for name, each in self.columns.items() if name.endswith("/sweep_s")]
        return round(float(max(sweeps_s, default=0)))

    def column(self, name: str) -> Floats:
        return self.columns.get(name, np.full(len(self.time_s), np.nan))


def read_trial(paths: Iterable[Path], config: Config) -> Trial:
    decoder, aligner = Decoder(config), Aligner(declared_columns(config, Inputs()))
    recordings, panels = open_recordings(paths), _PanelSilences(config)
    name_buses(recordings, config)
    trial = Trial(has_other_logs=not all(recording.is_capture for recording in recordings))
    times: list[Times] = []
    pieces: dict[str, list[tuple[int, Floats]]] = defaultdict(list)
    length = 0
    requests: set[tuple[str, str]] = set()
    for events in merged_events(streams_of(recordings)):
        panels.take(events)
        requests |= {(port, payload) for _, port, kind, payload in events if kind == TX}
        for at in range(0, len(events), _EVENTS_AT_ONCE):
            decoder.process(events[at : at + _EVENTS_AT_ONCE])
            _note_complaints(trial, decoder)
        if rows := aligner.process(decoder.state.collected, decoder.state.open_s or 0):
            for name, column in (rows.raw | rows.work).items():
                if name.endswith(_ENDINGS) or name in config.channels:
                    pieces[name].append((length, column[rows.heard]))
            times.append(rows.time_s[rows.heard])
            length += len(times[-1])
        if length > MAX_HOURS * 3600:
            raise UserError(f"the captures hold over {MAX_HOURS} hours. Name only the files of the trial.")
    may_be_off = config.panels or any(port.protocol in CAN_PROTOCOLS for port in config.ports.values())
    if not (length or (may_be_off and not trial.has_other_logs and decoder.state.now_ms)):
        raise UserError("nothing in the captures could be decoded with this config. Try `edge probe --config`.")
    trial.time_s = np.concatenate(times) if length else np.array([(decoder.state.now_ms or 0) // 1000])
    trial.columns = {name: np.full(len(trial.time_s), np.nan) for name in pieces}
    for name, column in trial.columns.items():
        for start, piece in pieces[name]:
            column[start : start + len(piece)] = piece
    trial.heard_s, trial.counts, trial.reads = length, decoder.state.counts, _reads(requests)
    trial.unanswered_panels = panels.counts
    for name, ecu in decoder.state.can.engines.items():
        if name in config.engines and (settings := config.engines[name].ecu):
            trial.engine_ports.setdefault(settings.port, set()).update(map(port_in, ecu.sources))
        else:
            trial.unlisted_engines[name] = ecu.place
    return trial


def port_in(place: str) -> str:
    """The decoder says where an engine was heard as "address 9 on can0"."""
    return place.partition(" on ")[2]


def _note_complaints(trial: Trial, decoder: Decoder) -> None:
    for name, meter in decoder.state.metering.meters.items():
        trial.complaints[name] = meter.alarms | meter.warnings | meter.unavailable | trial.complaints.get(name, {})
    for name, ecu in decoder.state.can.engines.items():
        if ecu.rivals:
            trial.conflicts[name] = ecu.rivals
    for name, channel in decoder.state.channels.items():
        if channel.problem not in ("", ChannelState().problem):
            trial.channel_problems.setdefault(name, channel.problem)


class _PanelSilences:
    """Counts the requests to engines' panels that got no answer, by port and under the decoder's words for that."""

    def __init__(self, config: Config) -> None:
        self._addresses = {
            port: {f"{address:02x}" for address in panels}
            for port in config.ports
            if (panels := panels_on(config, port))
        }
        self.counts = {port: Counter[str]() for port in self._addresses}
        self._waiting: set[str] = set()  # ports

    def take(self, events: Iterable[Event]) -> None:
        for _, port, kind, payload in events if self._addresses else ():
            if port not in self._addresses or kind not in (TX, TCP_TX, RX, TCP_RX, LOST):
                continue
            frame = payload[12 * (kind in (TCP_TX, TCP_RX)) :].lower()  # hex, from the address on
            if port in self._waiting and kind in (TX, TCP_TX):
                self.counts[port][NO_REPLY] += 1
            elif port in self._waiting and frame[2:3] == "8":
                codes = (code for code in GATEWAY_EXCEPTIONS if frame[4:6] == f"{code:02x}")
                self.counts[port].update(f"Modbus exception {code}" for code in codes)
            self._waiting.discard(port)
            if kind in (TX, TCP_TX) and frame[:2] in self._addresses[port]:
                self._waiting.add(port)


def _reads(requests: Iterable[tuple[str, str]]) -> dict[tuple[str, int], set[Read]]:
    reads: dict[tuple[str, int], set[Read]] = {}
    for port, payload in requests:
        with suppress(ValueError):
            frame = bytes.fromhex(payload)
            if len(frame) == REQUEST_BYTES and frame[1] in READS and crc_holds(frame):
                reads.setdefault((port, frame[0]), set()).add(read_of(frame))
    return reads
