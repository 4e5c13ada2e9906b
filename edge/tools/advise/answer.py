"""The answer to one question: how fast to go on this course, in this weather, by this time."""

import math
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple

import numpy as np

from edge.advice import observe
from edge.advice.curve import WIND_MARGIN_MS, Curve
from edge.advice.economy import sweep
from edge.advice.observe import Conditions
from edge.errors import UserError


class Passage(NamedTuple):
    distance_nm: float
    depart_s: float
    arrive_by_s: float = math.inf


class Choice(NamedTuple):
    """One speed that she could sail at."""

    ground_kn: float
    water_kn: float
    kg_per_nm: float  # with the generators
    rpm: float  # NaN where it is not known
    pitch_pct: float


@dataclass(frozen=True)
class Answer:
    curve: Curve
    conditions: Conditions
    generator_kg_h: float
    choices: list[Choice]  # each tenth of a knot that the curve covers, slowest first

    @classmethod
    def of(cls, curve: Curve, conditions: Conditions, unmetered_kg_h: float) -> "Answer":
        usable, generator_kg_h = curve.usable(conditions), curve.generator_kg_h + unmetered_kg_h
        wind_ms = math.hypot(conditions.head_wind_ms[0], conditions.cross_wind_ms[0])
        if curve.strongest_wind_ms is not None and np.isnan(usable.head_wind_ms[0]):
            raise UserError(
                f"a wind of {wind_ms:.1f} m/s is more than {WIND_MARGIN_MS:g} m/s above the strongest that she has "
                f"sailed in ({curve.strongest_wind_ms:.1f} m/s), so her runs say nothing of it."
            )
        ground_kn, water_kn, kg_per_nm = sweep(curve, usable, np.array([generator_kg_h]))
        settings = [
            np.cbrt(law.at(water_kn[0], usable.head_wind_ms, usable.cross_wind_ms)) if law else np.nan * ground_kn
            for law in map(curve.cubed_setting, (observe.RPM, observe.PITCH_PCT))
        ]
        table = np.column_stack([ground_kn, water_kn[0], kg_per_nm[0], *settings])
        choices = [Choice(*row) for row in table[~np.isnan(kg_per_nm[0])].tolist()]
        if not choices:
            current_kn = math.hypot(conditions.fair_current_kn[0], conditions.cross_current_kn[0])
            raise UserError(
                f"in a current of {current_kn:.1f} kn and a wind of {wind_ms:.1f} m/s she makes no passage at the "
                f"speeds that she has sailed at ({curve.low_kn:.1f} to {curve.high_kn:.1f} kn)."
            )
        return cls(curve, usable, generator_kg_h, choices)

    @property
    def economical(self) -> Choice:
        return _cheapest(self.choices)

    def nearest(self, water_kn: float) -> Choice:
        return min(self.choices, key=lambda choice: abs(choice.water_kn - water_kn))

    def in_time(self, passage: Passage) -> Choice | None:
        """The least fuel of the speeds that arrive in time. With time to spare, that is the economical speed."""
        choices = [choice for choice in self.choices if arrival_s(passage, choice) <= passage.arrive_by_s + 0.5]
        return _cheapest(choices) if choices else None

    def for_passage(self, passage: Passage, zone: tzinfo) -> Choice:
        if choice := self.in_time(passage):
            return choice
        fastest, hours = self.choices[-1], (passage.arrive_by_s - passage.depart_s) / 3600
        need = f"needs {passage.distance_nm / hours:.1f} kn" if hours > 0 else "is not after the departure"
        earliest_s = 60 * math.ceil(arrival_s(passage, fastest) / 60)
        raise UserError(
            f"--arrive {local_time(passage.arrive_by_s, zone)} cannot be met: it {need}. The earliest arrival is "
            f"{local_time(earliest_s, zone)}, for {passage.distance_nm:g} nm at {fastest.ground_kn:.1f} kn over "
            "ground, the fastest that her runs cover."
        )


def arrival_s(passage: Passage, choice: Choice) -> float:
    return passage.depart_s + 3600 * passage.distance_nm / choice.ground_kn


def local_time(time_s: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(round(time_s), zone).isoformat(timespec="minutes")


def _cheapest(choices: list[Choice]) -> Choice:
    return min(choices, key=lambda choice: choice.kg_per_nm)
