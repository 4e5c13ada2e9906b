"""The one-second rows as they are published."""

import numpy as np

from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.records.channels import CLOCK_UNVERIFIED, Quality, column_order, rounded
from edge.records.types import Seconds


class SecondRecords(RowStage):
    """Rounds `rows.values` to each channel's resolution, and returns the rows in which a sensor spoke.

    A channel that is unknown in all of those is left out. Rows whose time is unverified get a channel that says so.
    """

    def process(self, rows: Rows) -> list[Seconds]:
        names = sorted(rows.values, key=column_order)
        table = rounded(names, np.array([rows.values[name] for name in names]).reshape(len(names), len(rows)))
        rows.values = dict(zip(names, table, strict=True))
        heard, is_known = rows.heard, ~np.isnan(table)
        if not heard.any():
            return []
        quality = np.array([rows.quality[name] for name in names], np.uint8).reshape(table.shape)
        quality[~is_known] = Quality.MISSING
        raw = rows.raw
        if not heard.all():
            table, quality, is_known = table[:, heard], quality[:, heard], is_known[:, heard]
            raw = {name: column[heard] for name, column in raw.items()}
        kept = np.flatnonzero(is_known.any(axis=1)).tolist()
        values = {names[at]: table[at] for at in kept}
        flags = {names[at]: quality[at] for at in kept}
        if rows.value("clock/unverified")[0] == 1:
            values[CLOCK_UNVERIFIED], flags[CLOCK_UNVERIFIED] = np.ones(heard.sum()), np.zeros(heard.sum(), np.uint8)
        return [Seconds(rows.time_s[heard], values, flags, raw)]
