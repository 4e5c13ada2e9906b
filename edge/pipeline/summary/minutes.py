"""One summary for each minute."""

from math import atan2, degrees

import numpy as np
from msgspec import Struct

from edge.config.load import Config
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.activity import TRANSIT
from edge.records.channels import ACTIVITIES, channel, column_order, is_channel, is_known_to_first_release
from edge.records.types import Floats, Minute

# Sums are of whole numbers, which add up the same however the rows were split into blocks.
_FINE = 1e10
_LATER = "later/"  # before the key of a channel that release 0.1.0 must pass over


class MinuteState(Struct):
    """The sums of the minute that is open."""

    time_s: int | None = None
    sums: dict[str, tuple[float, int]] = {}  # and how many values went into each
    clock_unverified: bool = False


class Minutes(RowStage):
    """Returns one Minute for each UTC minute that has rows, with its last second or else with the next row."""

    state: MinuteState

    def __init__(self, config: Config, model_id: str) -> None:
        self._engines = list(config.consumers)
        self._model_id = model_id
        self.state = MinuteState()

    def process(self, rows: Rows) -> list[Minute]:
        # The core ends a block at each clock event, so one row speaks for all.
        clock_unverified = bool(rows.value("clock/unverified")[0])
        terms = self._terms(rows)
        table = np.array(list(terms.values())).round()
        is_known = ~np.isnan(table)
        minute_s = rows.time_s // 60 * 60
        starts = np.concatenate([[0], np.flatnonzero(minute_s[1:] != minute_s[:-1]) + 1])
        all_sums = np.add.reduceat(np.where(is_known, table, 0), starts, axis=1).T.tolist()
        all_counts = np.add.reduceat(is_known, starts, axis=1, dtype=np.int64).T.tolist()
        records = []
        for time_s, sums, counts in zip(minute_s[starts].tolist(), all_sums, all_counts, strict=True):
            if time_s != self.state.time_s:
                records += self.close_spans()
            state = self.state
            state.time_s, state.clock_unverified = time_s, state.clock_unverified or clock_unverified
            for key, total, count in zip(terms, sums, counts, strict=True):
                if count:
                    old_total, old_count = state.sums.get(key, (0, 0))
                    state.sums[key] = old_total + total, old_count + count
        return records + (self.close_spans() if rows.time_s[-1] % 60 == 59 else [])

    def _terms(self, rows: Rows) -> dict[str, Floats | np.ndarray]:
        activity, distance_nm = rows.value("activity"), rows.value("trip/distance_nm") * _FINE
        terms = {"/rows": rows.heard, "/distance": distance_nm, "/transit": distance_nm * (activity == TRANSIT)}
        terms |= {f"activity/{name}": activity == index for index, name in enumerate(ACTIVITIES)}
        terms["/assist_unknown"] = rows.value("activity/assist_unknown")
        for name in self._engines:
            running = rows.value(f"{name}/running")
            terms[f"running/{name}"], terms[f"running_unknown/{name}"] = running, np.isnan(running) & rows.heard
        for name, column in rows.values.items():
            entry, key = channel(name), name if is_known_to_first_release(name) else _LATER + name
            if entry.kind == "number":
                terms[key] = column * 10**entry.decimals
            elif entry.kind == "angle":
                radians = np.radians(column)
                terms[key], terms[f"east/{name}"] = np.cos(radians) * _FINE, np.sin(radians) * _FINE
        return terms

    def close_spans(self) -> list[Minute]:
        state, self.state = self.state, MinuteState()
        sums = {key.removeprefix(_LATER): each for key, each in state.sums.items()}
        totals = {key: total for key, (total, _) in sums.items()}
        means = {}
        for name in sorted((key for key in totals if "/" not in key and is_channel(key)), key=column_order):
            entry = channel(name)
            if entry.kind == "angle":
                mean = round(degrees(atan2(totals[f"east/{name}"], totals[name])) - entry.low, entry.decimals)
                means[name] = round(mean % 360 + entry.low, entry.decimals)
            else:
                means[name] = round(totals[name] / sums[name][1]) / 10**entry.decimals
        if state.time_s is None or not (means or totals["/rows"]):
            return []

        def seconds(prefix: str) -> dict[str, int]:
            return {key.removeprefix(prefix): int(n) for key, n in totals.items() if key.startswith(prefix) and n}

        distance_nm, transit_nm = (round(totals.get(key, 0) / _FINE, 4) for key in ("/distance", "/transit"))
        return [
            Minute(
                state.time_s,
                int(totals["/rows"]),
                means,
                seconds("activity/"),
                distance_nm,
                transit_nm,
                seconds("running/"),
                self._model_id,
                state.clock_unverified,
                seconds("running_unknown/"),
                int(totals.get("/assist_unknown", 0)),
            )
        ]
