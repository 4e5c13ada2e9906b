"""What `edge clean` writes: the cleaned column, and a page that shows it beside the raw one."""

from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from edge.records.types import Floats
from edge.tools.clean.run import ChainRun, unwrapped
from edge.tools.clean.series import Series
from edge.web.page import Block, Fact, Section, chart_text, write_page
from filters.noise import NoiseMeter
from filters.stream import Array

# A browser draws this many points of a line smoothly.
MAX_POINTS = 30_000
MAX_MARKS = 2_000
_CLOSE_UP = 240
_SEGMENT, _SHORTEST_SEGMENT = 256, 16
_CSV_BLOCK = 50_000


def write_csv(path: Path, series: Series, outcome: ChainRun) -> None:
    with path.open("w", newline="") as file:
        file.write(f"{'row' if series.time_s is None else 'time'},raw,cleaned,spike\n")
        for start in range(0, len(series.places), _CSV_BLOCK):
            at = series.places[start : start + _CSV_BLOCK]
            columns = (_axis(series, at), series.raw[at], outcome.cleaned[at].round(12), outcome.rejected[at])
            file.writelines(
                f"{when},,,0\n" if isnan(raw) else f"{when},{raw:.10g},{cleaned:.10g},{spike:d}\n"
                for when, raw, cleaned, spike in zip(*(column.tolist() for column in columns), strict=True)
            )


def write_report(path: Path, source: Path, series: Series, outcome: ChainRun) -> None:
    raw, cleaned, unit = unwrapped(series, series.raw), unwrapped(series, outcome.cleaned), series.channel.unit
    delay = outcome.plan.settings.delay_s
    facts = [
        Fact(
            "Values",
            int((~np.isnan(raw[series.places])).sum()),
            note=f"{series.step_s:g} s apart" if series.step_s else "no times",
        ),
        Fact("Spikes replaced", int(outcome.rejected[series.places].sum())),
        Fact("Noise before", f"{_noise(raw):.3g}", unit, "from one reading to the next"),
        Fact("Noise after", f"{_noise(cleaned):.3g}", unit),
        Fact("Delay", "offline")
        if outcome.plan.offline
        else Fact("Delay", delay, "s" if series.step_s == 1 else "rows"),
    ]
    whole: list[Block] = [_traces(series, outcome, _outline(series.raw))]
    thinned = " Only the highest, lowest and missing readings of each stretch are drawn." * (len(raw) > MAX_POINTS)
    whole.append(f"Drag to zoom. The scale fits the cleaned values, so large spikes lie outside it.{thinned}")
    sections = [Section("", facts), Section("Raw and cleaned", whole)]
    if len(raw) > 2 * _CLOSE_UP:
        centre = int(np.nan_to_num(np.abs(cleaned[10:] - cleaned[:-10])).argmax())
        near = np.arange(max(0, centre - _CLOSE_UP // 2), min(len(raw), centre + _CLOSE_UP // 2))
        caption = "A filter that lags, blurs or rings shows it here."
        sections.append(Section("Round the largest change", [_traces(series, outcome, near), caption], half=True))
    sections.append(Section("Spectrum", _spectra(series, raw, cleaned), half=len(raw) > 2 * _CLOSE_UP))
    chain = ", then ".join(outcome.plan.names) or "no filter"
    write_page(path, f"Cleaning {series.channel.name}", sections, f"{source.name}: {chain}")


def _noise(values: Floats) -> float:
    estimates = NoiseMeter().process(values[None, :200_000], 0)
    return float(np.median(estimates[estimates > 0])) if estimates.any() else 0.0


def _axis(series: Series, at: Array) -> Array:
    if series.time_s is None:
        return at + 1
    moments = np.rint(series.time_s[at] * 1000).astype("datetime64[ms]")
    return np.datetime_as_string(moments, "s" if (series.step_s or 1) % 1 == 0 else "ms", "UTC")


def _outline(values: Floats) -> Array:
    """Which samples to draw, so that no spike or gap is lost."""
    if len(values) <= MAX_POINTS:
        return np.arange(len(values))
    width = -(-3 * len(values) // MAX_POINTS)
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    filled = np.nan_to_num(stretches, nan=np.nanmedian(values))
    picks = np.array([filled.argmin(axis=1), filled.argmax(axis=1), np.isnan(stretches).argmax(axis=1)])
    return np.unique(picks + width * np.arange(len(stretches)))


def _traces(series: Series, outcome: ChainRun, at: Array) -> dict[str, Any]:
    spikes = at[outcome.rejected[at]][:MAX_MARKS]
    when = _axis(series, at)
    low, high = np.nanmin(outcome.cleaned[at]), np.nanmax(outcome.cleaned[at])
    margin = 0.15 * (high - low) or 1.0
    marks: dict[str, Any] = {
        "x": _axis(series, spikes),
        "y": series.raw[spikes].clip(low - 0.9 * margin, high + 0.9 * margin),
    }
    marks |= {"customdata": series.raw[spikes], "hovertemplate": "%{customdata}", "mode": "markers"}
    return {
        "data": [
            _line("raw", when, series.raw[at], "quiet", 1),
            _line("cleaned", when, outcome.cleaned[at], "accent", 1.6),
            {"name": "spike", "marker": {"color": "var(--bad)", "size": 5}, **marks},
        ],
        "layout": {
            "xaxis": {"title": {"text": "row" if series.time_s is None else "UTC"}},
            "yaxis": {
                "title": {"text": chart_text(series.channel.unit or series.channel.name)},
                "range": [float(low - margin), float(high + margin)],
            },
        },
    }


def _line(name: str, x: Array, y: Floats, colour: str, width: float) -> dict[str, Any]:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": f"var(--{colour})", "width": width}}


def _spectra(series: Series, raw: Floats, cleaned: Floats) -> list[Block]:
    length = _SEGMENT
    while (before := spectrum(raw, length)) is None and length > _SHORTEST_SEGMENT:
        length //= 2
    after = spectrum(cleaned, length)
    if before is None or after is None:
        return [f"There is no spectrum: it needs {_SHORTEST_SEGMENT} readings in a row that are not all the same."]
    step_s = series.step_s or 1.0
    frequency = np.fft.rfftfreq(length, step_s)[1:]
    per = "Hz" if series.step_s else "cycles a row"
    figure = {
        "data": [
            _line("raw", frequency, before * step_s, "quiet", 1.6),
            _line("cleaned", frequency, after * step_s, "accent", 1.6),
        ],
        "layout": {
            "xaxis": {"title": {"text": per}},
            "yaxis": {"title": {"text": "power density"}, "type": "log", "exponentformat": "power"},
        },
    }
    return [
        figure,
        f"The median over stretches of {length} readings. A flat floor is noise; a peak is pulsation or swell.",
    ]


def spectrum(values: Floats, length: int) -> Floats | None:
    """Welch's power density from the first frequency up, over the stretches that have no gap and are not flat.

    It is their median, since in a mean a few steps and spikes would bury everything else.
    """
    stretches = values[: len(values) // length * length].reshape(-1, length)
    stretches = stretches[np.ptp(stretches, axis=1) > 0]
    if not len(stretches):
        return None
    taper = np.hanning(length)
    power = np.abs(np.fft.rfft((stretches - stretches.mean(axis=1, keepdims=True)) * taper)[:, 1:]) ** 2
    # The power of noise in one bin has a median of ln 2 times its mean.
    return np.asarray(2 * np.median(power, axis=0) / np.log(2) / (taper**2).sum())
