"""The speed and advice stage: the current, the speed model, and the economical speed by the vessel's own runs.

Wind, tide and a hull's way all change slowly, so the stage looks at every fifth second and holds what it finds.
"""

from itertools import pairwise

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from edge.advice import observe
from edge.advice.curve import ODD_RUN, Curve, NoAdvice, fit_curve
from edge.advice.economy import sweep, water_speed_kn
from edge.advice.observe import Conditions, Vectors, known_or, vectors
from edge.advice.runs import RunLog
from edge.config.load import Config, fingerprint
from edge.pipeline.inputs import Inputs
from edge.pipeline.predict.expected import model_inputs
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.activity import TRANSIT
from edge.records.channels import Quality
from edge.records.types import Floats, Times
from edge.records.vectors import bearing_deg

Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

EVERY_S = 5
WINDOW, MIN_KNOWN = 60 // EVERY_S, 4  # looks
# The mean of the track's unit vectors is this long when it scatters by 8 degrees. In a turn she slides sideways,
# which would pass for current.
STRAIGHT = 0.99
# Observations are kept as whole multiples of 1 / SCALE, whose sums are exact in any order.
SCALE = 4096
AMOUNTS = ("advice/transit_kg", "advice/economical_kg", "advice/extra_s")
FINDINGS = ("current_speed_kn", "current_dir_deg", "expected_stw_kn", "advised_speed_kn", *AMOUNTS)
CURRENT, EXPECTED, ADVICE = slice(0, 2), 2, slice(3, None)
GOOD = np.uint8(Quality.GOOD)
NOWHERE = complex(np.nan, np.nan)


class AdviseState(Struct):
    """The vessel's steady runs, and the last minute's observations. A look is one observation, every 5 s."""

    basis: str = ""  # the vessel and plant that the runs belong to
    log: RunLog = field(default_factory=RunLog)
    window: np.ndarray = field(default_factory=lambda: np.empty((0, observe.COLUMNS)))  # this transit's last looks
    window_end_s: int = 0
    findings: np.ndarray = field(default_factory=lambda: np.full(len(FINDINGS), np.nan))  # of the last look
    look_s: int = 0


class Adviser(RowStage):
    """Adds the FINDINGS. Each row is advised only by the runs that ended before it."""

    state: AdviseState

    def __init__(self, config: Config, inputs: Inputs) -> None:
        self._config, self._tide, self._speed_model = config, inputs.tide_table, inputs.speed_model
        self._knows_current = bool(self._tide or config.advice.still_water)
        self._is_metered = any(consumer.role != "auxiliary" for consumer in config.consumers.values())
        self._basis = fingerprint(config.vessel.id, sorted((name, c.role) for name, c in config.consumers.items()))
        self._fit: tuple[np.ndarray, Curve | str] | None = None
        self._lacks_tide = self._is_running_straight = False
        self.state = AdviseState()

    def process(self, rows: Rows) -> None:
        if self.state.basis != self._basis:
            self.state = AdviseState(self._basis)
        in_transit = rows.value("activity") == TRANSIT
        if not len(rows) or not (self._knows_current or in_transit.any()):
            self._is_running_straight = False
            return
        findings = self._latest_findings(rows, in_transit)
        # Outside a transit, only a current from the tide table still holds.
        only_in_transit = slice(EXPECTED, None) if self._knows_current else slice(None)
        findings[only_in_transit, ~in_transit] = np.nan
        is_current_stated = ~np.isnan(rows.value("current_speed_kn"))
        findings[CURRENT, is_current_stated] = np.nan
        for name, column, is_found in zip(FINDINGS, findings, ~np.isnan(findings), strict=True):
            if name in AMOUNTS:
                rows.put_work(name, column)
            elif is_found.any():
                quality = np.where(is_found, GOOD, rows.flags(name))
                rows.put_value(name, np.where(is_found, column, rows.value(name)), quality)

    def _latest_findings(self, rows: Rows, in_transit: Mask) -> Floats:
        """[FINDINGS, rows]: each row gets those of the look at the start of its five seconds, if there was one."""
        state = self.state
        start_s = rows.time_s // EVERY_S * EVERY_S
        is_look = (start_s == rows.time_s) & (in_transit | self._knows_current)
        # Look 0 is the last one before these rows.
        looks_s, findings = np.array([state.look_s]), state.findings[:, None]
        if len(looks := np.flatnonzero(is_look)):
            looks_s = np.concatenate([looks_s, start_s[looks]])
            findings = np.hstack([findings, self._look(rows, looks, in_transit[looks])])
            state.look_s, state.findings = int(looks_s[-1]), findings[:, -1].copy()
        latest_look = is_look.cumsum()
        return np.where(looks_s[latest_look] == start_s, findings[:, latest_look], np.nan)

    def notices(self) -> list[str]:
        notices = ["The tide table does not cover the present."] if self._lacks_tide else []
        is_lacking = np.isnan(self.state.findings) & self._is_running_straight
        if self._speed_model and is_lacking[EXPECTED]:
            notices.append("The speed model is not in use: an input is missing or outside its range.")
        if self._is_metered and isinstance(reason := self._curve(), str):
            notices.append(f"No speed advice: {reason}.")
        elif self._is_metered and is_lacking[ADVICE.start]:
            notices.append("No speed advice: the wind, the current or her speed is unknown, or beyond her runs.")
        return notices

    def _look(self, rows: Rows, looks: Indexes, in_transit: Mask) -> Floats:
        """[FINDINGS, looks]."""

        def value(name: str) -> Floats:
            return rows.trusted(name)[looks]

        time_s, stated = rows.time_s[looks], observe.stated_current_kn(value)
        tabled = self._tide.at(time_s) if self._tide else np.full(len(looks), 0j if self._knows_current else NOWHERE)
        observed = observe.observe(value, known_or(stated, tabled))
        means, is_whole = np.full(observed.shape, np.nan), np.zeros(len(looks), bool)
        for transit in _stretches(in_transit.nonzero()[0], np.diff(time_s[in_transit]) != EVERY_S):
            means[transit], is_whole[transit] = self._trailing_means(time_s[transit], observed[transit])
        is_straight = np.abs(vectors(means, observe.TRACK)) >= STRAIGHT
        sensed = np.where(is_straight, vectors(means, observe.CURRENT_KN), NOWHERE)
        self._lacks_tide, self._is_running_straight = bool(self._tide and np.isnan(tabled[-1])), bool(is_straight[-1])

        findings = np.full((len(FINDINGS), len(looks)), np.nan)
        # With no heading the sensors give the current along the track: enough for advice, but not the current.
        current_kn = known_or(np.where(np.isnan(value("heading_deg")), NOWHERE, sensed), tabled)
        findings[CURRENT] = np.abs(current_kn), bearing_deg(current_kn)
        if self._speed_model and in_transit.any():
            inputs = model_inputs(self._config, rows, self._speed_model.file.card.inputs)
            asked = {name: column[looks] for name, column in inputs.items()}
            asked |= {name: known_or(value(name), findings[index]) for index, name in enumerate(FINDINGS[CURRENT])}
            findings[EXPECTED] = self._speed_model.through_water_kn(asked)
        if self._is_metered:
            current_kn, straight = known_or(stated, known_or(sensed, tabled)), is_straight.nonzero()[0]
            ends_minute = is_whole & (time_s % 60 == 60 - EVERY_S)
            # A minute at a time, so that each look is advised by the runs that ended before it.
            for piece in _stretches(straight, ends_minute[straight[:-1]]):
                if isinstance(curve := self._curve(), Curve):
                    ground_kn = observed[piece, observe.GROUND_KN]
                    findings[ADVICE, piece] = self._economise(curve, means[piece], current_kn[piece], ground_kn)
                if ends_minute[last := piece[-1]]:
                    self.state.log.add_minute(int(time_s[last]) // 60 * 60, means[last])
        return findings

    def _trailing_means(self, time_s: Times, observed: Floats) -> tuple[Floats, Mask]:
        """Over the last minute of an unbroken transit, and whether that was a whole minute."""
        state = self.state
        earlier = state.window if time_s[0] == state.window_end_s else state.window[:0]
        window = np.concatenate([earlier, np.rint(observed * SCALE)])
        state.window, state.window_end_s = window[1 - WINDOW :].copy(), int(time_s[-1]) + EVERY_S
        is_known = ~np.isnan(window)
        totals = np.zeros((len(window) + 1, 2, observe.COLUMNS))
        totals[1:, 0], totals[1:, 1] = np.where(is_known, window, 0), is_known
        totals = totals.cumsum(axis=0)
        ends = np.arange(len(earlier) + 1, len(totals))
        sums, counts = (totals[ends] - totals[np.maximum(ends - WINDOW, 0)]).transpose(1, 0, 2)
        return sums / np.where(counts >= MIN_KNOWN, SCALE * counts, np.nan), ends >= WINDOW

    def _economise(self, curve: Curve, means: Floats, current_kn: Vectors, ground_kn: Floats) -> list[Floats]:
        """The advised speed, then the AMOUNTS."""
        track, wind_ms = vectors(means, observe.TRACK), vectors(means, observe.WIND_MS)
        conditions = curve.usable(Conditions.on_track(track, wind_ms, current_kn))
        generator_kg_h = known_or(means[:, observe.GENERATOR_KG_H], curve.generator_kg_h)
        generator_kg_h += self._config.advice.unmetered_generator_kg_h
        swept = sweep(curve, conditions, generator_kg_h)
        advised_kn, kg_per_nm = swept.economical()
        advised_kn[swept.may_mislead(advised_kn, ground_kn)] = np.nan
        sailed_kg_h = curve.burn_kg_h.at(water_speed_kn(ground_kn, conditions), *conditions[:2]) + generator_kg_h
        # A second counts for all three amounts or for none, so that they compare like with like.
        counts = np.where(np.isnan(sailed_kg_h + advised_kn), np.nan, 1.0)
        amounts = (sailed_kg_h / 3600, kg_per_nm * ground_kn / 3600, ground_kn / advised_kn - 1)
        return [advised_kn, *(counts * amount for amount in amounts)]

    def _curve(self) -> Curve | str:
        """The curve, or why there is none to advise by."""
        runs = self.state.log.runs
        if self._fit is None or self._fit[0] is not runs:
            try:
                curve = fit_curve(runs)
                odd = f"her last steady run was more than {ODD_RUN:.0%} off her usual burn, as it is with a tow"
                self._fit = runs, odd if curve.is_odd[-1] else curve
            except NoAdvice as lacking:
                self._fit = runs, str(lacking)
        return self._fit[1]


def _stretches(indexes: Indexes, breaks_after: Mask) -> list[Indexes]:
    bounds = [0, *(breaks_after.nonzero()[0] + 1).tolist(), len(indexes)]
    return [indexes[start:end] for start, end in pairwise(bounds) if end > start]
