"""The cleaning stage. Rows wait here until the filters have seen enough of what follows them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge.config.drives import fuel_guides, fuel_sums
from edge.config.load import Config, fingerprint
from edge.pipeline.clean.frozen import FrozenSensors
from edge.pipeline.clean.stack import Stack
from edge.pipeline.rows import Rows
from edge.pipeline.stage import Stage
from edge.records.channels import Quality, channel, is_channel, is_known_to_first_release
from edge.records.types import Flags, Floats, Times
from filters.stream import Array, Tail

# Raise this when a filter's tails change, so that those saved by an older release are dropped.
STATE_VERSION = 3


class WaitingRows(Struct):
    """Rows that the filters have not finished with, as they are saved. The fields are those of Rows."""

    time_s: Times
    heard: NDArray[np.bool_]
    raw: dict[str, Floats]
    values: dict[str, Floats]
    quality: dict[str, Flags]
    work: dict[str, Floats]
    later_raw: dict[str, Floats] = {}  # the channels that release 0.1.0 must not find in `raw`


class CleanState(Struct):
    """The filters' memory, and the rows that wait for them. The memory holds only for the same settings."""

    settings_id: str = ""
    waiting: WaitingRows | None = None
    rows_seen: int = 0
    names: list[str] = []  # in the order in which they joined their stacks
    watched: list[str] = []
    tails: list[Any] = []


class Cleaner(Stage):
    """Gives back each row once and in order, `delay_s` rows late. The caller's rows are never changed."""

    def __init__(self, config: Config, declared: frozenset[str]) -> None:
        self._declared = declared
        self._settings = config.cleaning
        self._sums = fuel_sums(config.consumers)
        self._guides = fuel_guides(config)
        self._settings_id = fingerprint(STATE_VERSION, self._settings)
        self.delay_s = max(chain.delay_s for chain in self._settings.chains)
        self.state = CleanState()

    @property
    def state(self) -> CleanState:
        tails = [tail.samples.copy() for tail in self._tails()]
        waiting = None
        if rows := self._waiting:
            raw = {name: column for name, column in rows.raw.items() if is_known_to_first_release(name)}
            later_raw = {name: column for name, column in rows.raw.items() if name not in raw}
            waiting = WaitingRows(rows.time_s, rows.heard, raw, {}, rows.quality, rows.work, later_raw)
        return CleanState(self._settings_id, waiting, self._rows_seen, [*self._names], [*self._frozen.names], tails)

    @state.setter
    def state(self, state: CleanState) -> None:
        """With other settings, or a later version's channels, the filters start afresh on the rows that waited."""
        if state.settings_id != self._settings_id or not all(map(is_channel, state.names)):
            state = CleanState(waiting=state.waiting)
        self._waiting: Rows | None = None
        if old := state.waiting:
            raw = {name: column for name, column in (old.raw | old.later_raw).items() if is_channel(name)}
            self._waiting = Rows(old.time_s, old.heard, raw, {}, old.quality, old.work, self._declared)
        self._rows_seen = state.rows_seen
        self._stacks = [Stack(chain, self.delay_s) for chain in self._settings.chains]
        self._frozen = FrozenSensors([*state.watched])
        self._names: dict[str, None] = {}
        self._admit(state.names)
        for tail, samples in zip(self._tails(), state.tails, strict=False):
            tail.samples = samples.copy()

    def process(self, rows: Rows) -> Rows:
        """The rows that are now final, with `values` and `quality` filled."""
        return self._advance(rows, padding=0)

    def flush(self) -> Rows | None:
        """The rows still held. What comes next is treated as following a gap."""
        no_rows = Rows(np.empty(0, np.int64), np.empty(0, bool), {}, {}, {}, {}, self._declared)
        final = self._advance(no_rows, max(self.delay_s, 1))
        return final if len(final) else None

    def _advance(self, new: Rows, padding: int) -> Rows:
        """Filter the new rows and then `padding` unknown ones."""
        rows = _joined(self._waiting, new)
        first = len(rows) - len(new) if self._rows_seen else 0
        length = len(rows) - first + padding
        if not length:
            return _part(rows, slice(0))
        raw = {name: column[first:] for name, column in rows.raw.items()}
        if padding:
            raw = {name: np.append(column, np.full(padding, np.nan)) for name, column in raw.items()}
        self._admit([name for name in raw if name not in self._names])
        for name, is_frozen in self._frozen.process(raw, length).items():
            _raise_to(rows.quality[name][first:], Quality.FROZEN, is_frozen[: length - padding])

        count = min(len(rows), max(0, len(rows) + padding - self.delay_s))
        final = _part(rows, slice(count))
        self._waiting = _part(rows, slice(count, None)) if count < len(rows) else None
        final.values = _published(final.raw)
        # The filters' output lags their input by the delay, and its first rows may belong to an earlier flush.
        start = self.delay_s - first
        for stack in self._stacks:
            for name, (cleaned, rejected) in stack.process(raw, length, self._rows_seen).items():
                if name in final.values:
                    final.values[name] = cleaned[start : start + count]
                    _raise_to(final.quality[name], Quality.SPIKE, rejected[start : start + count])
        self._rows_seen += length
        self._add_up_fuel(final)
        final.quality = {name: final.quality[name] for name in final.values}
        return final

    def _add_up_fuel(self, rows: Rows) -> None:
        for name, (first, *others) in self._sums.items():
            if rows.values.keys() >= {first, *others}:
                total, quality = rows.values[first].copy(), rows.quality[first].copy()
                for part in others:
                    total += rows.values[part]
                    np.maximum(quality, rows.quality[part], out=quality)
                rows.values[name], rows.quality[name] = total, quality

    def _admit(self, names: list[str]) -> None:
        for name in names:
            self._names[name] = None
            if (chain := self._settings.chain_of(name)) and chain.chain:
                self._stacks[self._settings.chains.index(chain)].add(channel(name), self._guides)

    def _tails(self) -> list[Tail]:
        return [*self._frozen.watch.tails, *(tail for stack in self._stacks for tail in stack.chain.tails)]


def uncleaned(rows: Rows) -> Rows:
    """The rows as they were read, for when cleaning has failed and the account still needs them."""
    values = _published(rows.raw)
    return replace(rows, values=values, quality={name: rows.quality[name] for name in values})


def _published(raw: dict[str, Floats]) -> dict[str, Floats]:
    return {name: column.copy() for name, column in raw.items() if not name.endswith("_flow_kg_h")}


def _raise_to(quality: Flags, flag: Quality, where: Array) -> None:
    if np.count_nonzero(where):
        quality[where] = np.maximum(quality[where], flag.value)


def _joined(first: Rows | None, second: Rows) -> Rows:
    """New arrays throughout, so that the caller's rows are never changed."""
    head = _part(second, slice(0)) if first is None else first

    def join(
        before: dict[str, Array], after: dict[str, Array], unknown: np.generic, names: Iterable[str]
    ) -> dict[str, Array]:
        fill = np.full(max(len(head), len(second)), unknown)
        head_fill, second_fill = fill[: len(head)], fill[: len(second)]
        return {name: np.concatenate([before.get(name, head_fill), after.get(name, second_fill)]) for name in names}

    def alive(before: dict[str, Array], after: dict[str, Array]) -> list[str]:
        """A column that a new config no longer has is dropped once its last value is out."""
        return [
            *after,
            *(name for name in before if name not in after and (not len(second) or not np.isnan(before[name]).all())),
        ]

    raw = join(head.raw, second.raw, np.float64(np.nan), alive(head.raw, second.raw))
    quality = join(head.quality, second.quality, np.uint8(Quality.MISSING), raw)
    work = join(head.work, second.work, np.float64(np.nan), alive(head.work, second.work))
    time_s, heard = np.concatenate([head.time_s, second.time_s]), np.concatenate([head.heard, second.heard])
    return Rows(time_s, heard, raw, {}, quality, work, second.declared)


def _part(rows: Rows, span: slice) -> Rows:
    def cut(table: dict[str, Array]) -> dict[str, Array]:
        return {name: column[span] for name, column in table.items()}

    return Rows(
        rows.time_s[span], rows.heard[span], cut(rows.raw), {}, cut(rows.quality), cut(rows.work), rows.declared
    )
