"""One-second rows in the database."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import json
from sqlalchemy import Connection, func, select

from edge.records.channels import CLOCK_UNVERIFIED, is_channel
from edge.records.grid import Grid, plain_quality
from edge.records.types import Seconds
from edge.shore.bulk import insert_rows
from edge.shore.database import insert_into
from edge.shore.record_rows import upsert_if
from edge.shore.schema import layouts, seconds

_BLOCK_ROWS = 2_000


def rows_of_seconds(connection: Connection, blocks: list[tuple[str, Seconds, bool]]) -> list[dict[str, Any]]:
    """Each block comes with its vessel, and whether it is from a replay. Stores the layouts that the rows name."""
    rows: list[dict[str, Any]] = []
    used: dict[int, list[str]] = {}
    for vessel, grid, replay in ((vessel, grid, replay) for vessel, block, replay in blocks for grid in _grids(block)):
        used[layout := _layout_id(tuple(grid.names))] = grid.names
        readings = json.encode(grid.values.T.tolist()).replace(b".0,", b",").decode()[2:-2].split("],[")
        digits, width = (grid.quality.T + 48).tobytes().decode(), len(grid.names)
        is_flagged = (grid.quality != plain_quality(grid.values)).any(axis=0).tolist()
        rows += [
            {
                "vessel": vessel,
                "time_s": time_s,
                "layout": layout,
                "readings": f"[{readings[at]}]",
                "quality": digits[at * width : (at + 1) * width] if is_flagged[at] else None,
                "replay": replay,
            }
            for at, time_s in enumerate(grid.time_s.tolist())
        ]
    known = set(connection.scalars(select(layouts.c.layout).where(layouts.c.layout.in_(used)).distinct()))
    places = [
        {"layout": layout, "place": place, "channel": name}
        for layout in sorted(used.keys() - known)
        for place, name in enumerate(used[layout])
    ]
    if places:
        connection.execute(insert_into(connection, layouts).on_conflict_do_nothing(), places)
    return rows


def _grids(block: Seconds) -> list[Grid]:
    """Only rows whose time is unverified keep that channel, so that a stored row's layout tells which it is."""
    grid = Grid.join([block])
    if CLOCK_UNVERIFIED not in block.values:
        return [grid]
    is_unverified = block.values[CLOCK_UNVERIFIED] == 1
    others = [place for place, name in enumerate(grid.names) if name != CLOCK_UNVERIFIED]
    parts = (is_unverified, list(range(len(grid.names)))), (~is_unverified, others)
    return [
        Grid(grid.time_s[keep], [grid.names[at] for at in own], grid.values[own][:, keep], grid.quality[own][:, keep])
        for keep, own in parts
        if keep.any()
    ]


def write_seconds(connection: Connection, rows: list[dict[str, Any]]) -> None:
    """A row whose time is unverified replaces none.

    Any other live row replaces one that is unverified or replayed, or that has no more known values than itself.
    """
    flagged = select(layouts.c.layout).where(layouts.c.channel == CLOCK_UNVERIFIED)
    unverified = set(connection.scalars(flagged.where(layouts.c.layout.in_({row["layout"] for row in rows}))))

    def is_as_good(new: Any) -> Any:
        return (_known_values(new.readings) >= _known_values(seconds.c.readings)) | seconds.c.layout.in_(flagged)

    upsert_if(connection, seconds, [row for row in rows if row["layout"] not in unverified], is_as_good)
    doubtful = [row for row in rows if row["layout"] in unverified]
    insert_rows(connection, seconds, doubtful, lambda insert: insert.on_conflict_do_nothing())


def channels_of(connection: Connection, layout: int) -> list[str]:
    places = select(layouts.c.channel).where(layouts.c.layout == layout).order_by(layouts.c.place)
    return list(connection.scalars(places))


def _known_values(readings: Any) -> Any:
    """But for one: the commas, less the nulls."""
    without_commas, without_nulls = (func.length(func.replace(readings, part, "")) for part in (",", "n"))
    return without_nulls - without_commas


def read_seconds(connection: Connection, vessel: str, start_s: int, end_s: int) -> Iterator[Seconds]:
    query = select(seconds.c.layout, seconds.c.time_s, seconds.c.readings, seconds.c.quality)
    query = query.where(seconds.c.vessel == vessel, seconds.c.time_s >= start_s, seconds.c.time_s < end_s)
    result = connection.execute(query.order_by(seconds.c.time_s).execution_options(yield_per=_BLOCK_ROWS))
    channels: dict[int, list[str]] = {}
    for page in result.partitions():
        for layout, rows in groupby(page, lambda row: row[0]):
            if layout not in channels:
                channels[layout] = channels_of(connection, layout)
            _, times, readings, qualities = zip(*rows, strict=True)
            values = np.array(json.decode(f"[{','.join(readings)}]"), np.float64)
            quality = plain_quality(values)
            if flagged := [at for at, digits in enumerate(qualities) if digits]:
                text = "".join(qualities[at] for at in flagged).encode()
                quality[flagged] = np.frombuffer(text, np.uint8).reshape(len(flagged), -1) - 48
            # A newer gateway's channels are stored, and show in the views, but this version cannot format them.
            known = [place for place, name in enumerate(channels[layout]) if is_channel(name)]
            names = [channels[layout][place] for place in known]
            yield Grid(np.array(times, np.int64), names, values.T[known], quality.T[known]).seconds()


@lru_cache(maxsize=10_000)
def _layout_id(names: tuple[str, ...]) -> int:
    """From the names alone, so that processes need not agree on a counter."""
    return int.from_bytes(hashlib.blake2b(json.encode(names), digest_size=8).digest(), signed=True)
