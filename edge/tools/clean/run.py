"""Running a chain over a whole series, with the gateway's own filters."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.config.cleaning import DEFAULT_CHAIN, ChainSettings, FilterName, KalmanSettings
from edge.config.load import Config
from edge.config.strict import BadKey, convert, suggestion
from edge.errors import UserError
from edge.pipeline.clean.stack import Stack
from edge.records.types import Floats
from edge.records.vectors import bearing_deg, vector
from edge.tools.clean.series import Series

OFFLINE = ("smoother", "spline")
# Both take a step in Python for each sample.
MAX_OFFLINE_SAMPLES = 100_000
_BLOCK = 20_000


@dataclass(frozen=True)
class Plan:
    settings: ChainSettings
    offline: str | None  # applied after the chain

    @property
    def names(self) -> list[str]:
        return [*self.settings.chain, *filter(None, [self.offline])]


@dataclass(frozen=True)
class ChainRun:
    plan: Plan  # with what was fitted
    cleaned: Floats
    rejected: NDArray[np.bool_]


def make_plan(config: Config, name: str, chain: str | None, overrides: list[str], fit_kalman: bool) -> Plan:
    """The config's chain for the channel, with `--chain` and each `--set` laid over it."""
    settings = config.cleaning.chain_of(name) or DEFAULT_CHAIN
    names: list[str] = list(settings.chain)
    if chain is not None:
        names = chain.lower().replace(",", " ").split()
    elif fit_kalman and "kalman" not in names:
        names = ["chart", "kalman"]
    choices = [*get_args(FilterName), *OFFLINE]
    if unknown := [each for each in names if each not in choices]:
        raise UserError(f"--chain: there is no filter {unknown[0]!r}. {suggestion(unknown[0], choices)}")
    offline = names.pop() if names and names[-1] in OFFLINE else None
    if set(names) & set(OFFLINE):
        raise UserError("--chain: smoother and spline need the whole series, so only one may appear, and last.")
    if fit_kalman and "kalman" not in names:
        raise UserError("--fit-kalman needs kalman in --chain. The smoother always fits itself.")
    table: dict[str, Any] = {key: msgspec.to_builtins(getattr(settings, key)) for key in ("noise", *names)}
    try:
        for key, value in tomllib.loads("\n".join(overrides)).items():
            table[key] = table.get(key, {}) | value if isinstance(value, dict) and key != "noise" else value
        return Plan(convert(table | {"chain": names}, ChainSettings), offline)
    except tomllib.TOMLDecodeError:
        raise UserError("--set: write each setting once, as KEY=NUMBER, such as --set chart.sigmas=3.5.") from None
    except BadKey as error:
        raise UserError(f"--chain and --set: {error}") from None


def run_chain_over(series: Series, plan: Plan, fit_kalman: bool) -> ChainRun:
    if plan.offline and len(series.raw) > MAX_OFFLINE_SAMPLES:
        raise UserError(
            f"{plan.offline} takes up to {MAX_OFFLINE_SAMPLES:,} samples, and this has {len(series.raw):,}. "
            "Choose a part with --from and --to."
        )
    if fit_kalman:
        from filters import offline  # pykalman is slow to import, and most trials do without it

        chain = plan.settings.chain
        before, _ = _stream(series, _with_chain(plan.settings, chain[: chain.index("kalman")]))
        noise, drift = (float(f"{value:.3g}") for value in offline.fit_kalman(unwrapped(series, before)))
        plan = Plan(
            msgspec.structs.replace(plan.settings, noise=noise, kalman=KalmanSettings(drift=drift)), plan.offline
        )
    cleaned, rejected = _stream(series, plan.settings)
    if plan.offline:
        cleaned = _smooth_offline(series, cleaned, plan.offline)
    if series.channel.kind == "angle" and np.nanmin(series.raw) < 0:
        cleaned = (cleaned + 180) % 360 - 180
    return ChainRun(plan, cleaned, rejected)


def config_text(name: str, settings: ChainSettings) -> str:
    """The chain as TOML, without what is the default anyway."""
    quoted = msgspec.json.encode(name).decode()
    lines = [f"[cleaning.channels.{quoted}]", f"chain = {list(settings.chain)}".replace("'", '"')]
    if settings.noise is not None:
        lines.append(f"noise = {settings.noise}")
    for step in settings.chain:
        given = getattr(settings, step)
        defaults = type(given)()
        lines += [f"{step}.{k} = {v}" for k, v in msgspec.structs.asdict(given).items() if v != getattr(defaults, k)]
    return "\n".join(lines)


def _with_chain(settings: ChainSettings, chain: tuple[FilterName, ...]) -> ChainSettings:
    return ChainSettings(chain=chain, noise=settings.noise, **{name: getattr(settings, name) for name in chain})


def _stream(series: Series, settings: ChainSettings) -> tuple[Floats, NDArray[np.bool_]]:
    name, delay = series.channel.name, settings.delay_s
    stack = Stack(settings)
    stack.add(series.channel, {})
    for guide in series.columns.keys() - {name}:
        stack.add(msgspec.structs.replace(series.channel, name=guide, unit="rpm"), {name: guide})
    padded = {key: np.append(values, np.full(delay, np.nan)) for key, values in series.columns.items()}
    parts = []
    for start in range(0, len(padded[name]), _BLOCK):
        block = {key: values[start : start + _BLOCK] for key, values in padded.items()}
        parts.append(stack.process(block, len(block[name]), start)[name])
    cleaned, rejected = (np.concatenate(each)[delay:] for each in zip(*parts, strict=True))
    return cleaned, rejected


def _smooth_offline(series: Series, values: Floats, method: str) -> Floats:
    from filters import offline

    smooth: Callable[[Floats], Floats] = offline.spline_smooth
    if method == "smoother":
        smooth = partial(offline.kalman_smooth, fit=offline.fit_kalman(unwrapped(series, values)))
    if series.channel.kind != "angle":
        return smooth(values)
    parts = vector(1.0, values)
    return bearing_deg(smooth(parts.real) + 1j * smooth(parts.imag))


def unwrapped(series: Series, values: Floats) -> Floats:
    """An angle with no jump at north, for measuring its noise."""
    if series.channel.kind != "angle":
        return values
    known, continuous = ~np.isnan(values), values.copy()
    continuous[known] = np.unwrap(values[known], period=360)
    return continuous
