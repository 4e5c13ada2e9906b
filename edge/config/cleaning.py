"""[cleaning]: the chain of filters for each channel."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, field

from edge.config.strict import BadKey, Positive, Settings, suggestion

FilterName = Literal["chart", "haar", "fft", "kalman"]
Delay = Annotated[int, Meta(ge=0, le=10)]


class ChartSettings(Settings):
    # The noise is itself an estimate, and at 3 a sound reading would be flagged every few minutes.
    sigmas: Positive = 4.5
    delay_s: Annotated[int, Meta(ge=1, le=10)] = 2
    least_spike: Annotated[float, Meta(ge=0)] | None = None  # in the channel's unit


class HaarSettings(Settings):
    levels: Annotated[int, Meta(ge=2, le=6)] = 4
    delay_s: Delay = 3
    strength: Annotated[float, Meta(ge=0.1, le=4)] = 1.0


class FftSettings(Settings):
    window_s: Annotated[int, Meta(ge=16, le=256)] = 64
    delay_s: Delay = 3
    sigmas: Annotated[float, Meta(ge=0)] = 3.0
    cutoff_hz: Annotated[float, Meta(gt=0, le=0.5)] = 0.5


class KalmanSettings(Settings):
    drift: Positive | None = None


class ChainSettings(Settings):
    chain: tuple[FilterName, ...]
    noise: Positive | None = None  # a reading's standard deviation; left out, it is estimated
    chart: ChartSettings = field(default_factory=ChartSettings)
    haar: HaarSettings = field(default_factory=HaarSettings)
    fft: FftSettings = field(default_factory=FftSettings)
    kalman: KalmanSettings = field(default_factory=KalmanSettings)

    def __post_init__(self) -> None:
        if len(set(self.chain)) < len(self.chain):
            raise ValueError("each filter may appear once in `chain`")
        for name in ("chart", "haar", "fft", "kalman"):
            if name not in self.chain and (given := getattr(self, name)) != type(given)():
                raise ValueError(f'has settings for {name}, which is not in `chain`. Add "{name}" there')

    @property
    def delay_s(self) -> int:
        return sum(getattr(self, name).delay_s for name in self.chain if name != "kalman")


# An engine holds its setting for minutes. Wind and motion wander, so a long average would trail them.
ENGINE_CHAIN = ChainSettings(chain=("chart", "haar"), haar=HaarSettings(levels=6))
DEFAULT_CHAIN = ChainSettings(chain=("chart", "haar"))
# Positions are left as they are, and the fuel sums are added up from the cleaned engines.
DEFAULT_CHAINS = {
    **dict.fromkeys(("sog_kn", "cog_deg", "heading_deg", "stw_kn", "depth_m"), DEFAULT_CHAIN),
    **dict.fromkeys(("current_speed_kn", "current_dir_deg"), DEFAULT_CHAIN),
    **dict.fromkeys(
        ("wind_rel_speed_ms", "wind_rel_angle_deg", "wind_true_speed_ms", "wind_true_dir_deg"), DEFAULT_CHAIN
    ),
    **dict.fromkeys(("*_rpm", "*_pitch_pct", "*_fuel_kg_h"), ENGINE_CHAIN),
}
_FUEL_SUMS = ("fuel_kg_h", "propulsion_fuel_kg_h")


class CleaningSettings(Settings):
    channels: dict[str, ChainSettings] = {}  # by a channel's name, or by a pattern of DEFAULT_CHAINS

    @property
    def chains(self) -> list[ChainSettings]:
        """Each distinct chain."""
        chains = list((DEFAULT_CHAINS | self.channels).values())
        return [chain for index, chain in enumerate(chains) if chain not in chains[:index]]

    def chain_of(self, name: str) -> ChainSettings | None:
        """None for a channel that is never filtered."""
        if name in _FUEL_SUMS:
            return None
        chains = DEFAULT_CHAINS | self.channels
        return chains.get(name) or next(
            (chains[key] for key in chains if key[0] == "*" and name.endswith(key[1:])), None
        )

    def check_names(self, shafts: Iterable[str], consumers: Iterable[str], others: Iterable[str]) -> None:
        """`others` are the config's further channels."""
        known = [*DEFAULT_CHAINS, *others, *(f"{name}_fuel_kg_h" for name in consumers)]
        known += [f"{name}_{what}" for name in shafts for what in ("rpm", "pitch_pct")]
        for name in self.channels:
            key = f"cleaning.channels.{name}"
            if name in _FUEL_SUMS:
                raise BadKey(key, 'is the sum of the cleaned engines. Set the chain of an engine, or of "*_fuel_kg_h".')
            if name not in known and not re.fullmatch(r"(shaft|engine)\d+_(rpm|pitch_pct)", name):
                raise BadKey(key, f"is not a channel that can be filtered. {suggestion(name, known)}")
