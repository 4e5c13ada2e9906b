"""What `edge advise` says, as sections that are both printed and written as a page."""

import math
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import numpy as np

from edge.advice import observe
from edge.advice.speed_loss import Week
from edge.formats.wording import duration
from edge.tools.advise.answer import Answer, Choice, Passage, arrival_s, local_time
from edge.web.page import Block, Fact, Notice, Section, Table, chart, number
from models.hull.particulars import Hull, method_top_speed_kn, outside_method


def economy_sections(answer: Answer, weather: str, usual_kn: float, chosen: Choice | None) -> list[Section]:
    best, usual, curve = answer.economical, answer.nearest(usual_kn), answer.curve
    saving_pct = 100 * (1 - best.kg_per_nm / usual.kg_per_nm)
    blocks: list[Block] = [
        *_speed_facts("Economical speed", best),
        Fact("Fuel", f"{best.kg_per_nm:.2f}", "kg/nm", f"with {answer.generator_kg_h:.1f} kg/h for generators"),
        Fact("Modelled saving", f"{saving_pct:.0f}", "%", f"against her usual {usual.ground_kn:.1f} kn"),
        weather,
    ]
    if best in (answer.choices[0], answer.choices[-1]):
        end, other = ("slowest", "slower") if best == answer.choices[0] else ("fastest", "faster")
        blocks.append(Notice(f"This is the {end} that her runs cover. A {other} speed may burn less still."))
    if curve.strongest_wind_ms is None:
        blocks.append(Notice("Her runs have no true wind, so the wind is left out."))
    whole_knots = [c for c in answer.choices if c.ground_kn.is_integer() or c in (best, chosen, answer.choices[-1])]
    rows = [
        [*(number(value, decimals) for value, decimals in zip(c, (1, 1, 2, 0, 0), strict=True)), _extra(c, best)]
        for c in whole_knots
    ]
    header = ["Over ground, kn", "Through water, kn", "Fuel, kg/nm", "Shaft rpm", "Pitch, %", "Extra fuel"]
    shown = [index for index, column in enumerate(np.array(whole_knots).T) if not np.isnan(column).all()] + [5]
    table = Table([header[index] for index in shown], [[row[index] for index in shown] for row in rows])
    basis = (
        f"Fitted to {(~curve.is_odd).sum()} steady runs between {curve.low_kn:.1f} and {curve.high_kn:.1f} kn "
        f"through the water, which scatter by {curve.scatter:.1%}. "
        f"Left out as odd: {curve.is_odd.sum()}."
    )
    return [
        Section("Economical speed", blocks),
        Section("Fuel per mile", [_per_mile_chart(answer, chosen), table], half=True),
        Section("Her own runs", [_runs_chart(answer), basis], half=True),
    ]


def passage_section(passage: Passage, choice: Choice, zone: tzinfo) -> Section:
    end_s = arrival_s(passage, choice)
    spare_s = passage.arrive_by_s - end_s
    spare = f", with {duration(spare_s)} to spare" if 60 <= spare_s < math.inf else ""
    return Section(
        f"Passage of {passage.distance_nm:g} nm",
        [
            *_speed_facts("Sail at", choice),
            Fact("Fuel", number(choice.kg_per_nm * passage.distance_nm), "kg", "with the generators"),
            Fact("Under way", duration(end_s - passage.depart_s)),
            f"Leaving at {local_time(passage.depart_s, zone)}, she arrives at {local_time(end_s, zone)}{spare}.",
        ],
    )


def speed_loss_section(weeks: Sequence[Week]) -> Section:
    header = ["Week from", "Steady hours", "Measured, kn", "Expected, kn", "Lost, %"]
    rows = [
        [str(w.monday), f"{w.hours:.1f}", f"{w.measured_kn:.2f}", f"{w.expected_kn:.2f}", f"{w.loss_pct:z.1f}"]
        for w in weeks
    ]
    bars = {"type": "bar", "x": [str(week.monday) for week in weeks], "y": [week.loss_pct for week in weeks]}
    trend = [chart([bars], "Week from", "Speed lost, %")] if len(weeks) > 1 else []
    note = "A loss that grows is a sign of fouling, or of a speed log that drifts. This is no ISO 19030 assessment."
    return Section("Speed lost against the model", [*trend, Table(header, rows), note])


def hull_verdict(hull: Hull, top_kn: float) -> str:
    """Whether the resistance method covers this hull up to the speed that she sails at."""
    reasons = outside_method(hull)
    if top_kn > (limit_kn := method_top_speed_kn(hull)):
        reasons.append(f"she sails at {top_kn:.1f} kn, above its {limit_kn:.1f}")
    if not reasons:
        return "The hull is within the range of Holtrop's method."
    return (
        f"The hull is outside the range of Holtrop's method ({'; '.join(reasons)}), so her own data sets the figures."
    )


def _speed_facts(label: str, choice: Choice) -> list[Fact]:
    facts = [Fact(label, f"{choice.ground_kn:.1f}", "kn", f"over ground; {choice.water_kn:.1f} through the water")]
    if not math.isnan(choice.rpm):
        pitch = "" if math.isnan(choice.pitch_pct) else f"at {choice.pitch_pct:.0f}% pitch"
        facts.append(Fact("Shaft speed", f"{choice.rpm:.0f}", "rpm", pitch))
    return facts


def _extra(choice: Choice, best: Choice) -> str:
    return f"{choice.kg_per_nm / best.kg_per_nm - 1:+.0%}"


def _per_mile_chart(answer: Answer, chosen: Choice | None) -> dict[str, Any]:
    # The line breaks where she has not sailed.
    by_tenth = {round(10 * choice.ground_kn): choice.kg_per_nm for choice in answer.choices}
    tenths = range(min(by_tenth), max(by_tenth) + 1)
    line = {"x": [t / 10 for t in tenths], "y": [by_tenth.get(t) for t in tenths], "mode": "lines", "name": "Modelled"}
    marks = [
        {"x": [choice.ground_kn], "y": [choice.kg_per_nm], "mode": "markers", "name": name, "marker": {"size": 12}}
        for name, choice in (("Economical", answer.economical), ("This passage", chosen))
        if choice
    ]
    return chart([line, *marks], "Speed over ground, kn", "kg/nm")


def _runs_chart(answer: Answer) -> dict[str, Any]:
    curve, law = answer.curve, answer.curve.burn_kg_h
    speed_kn, burn_kg_h = curve.sailed()[0], curve.runs[:, observe.PROPULSION_KG_H]
    traces = [{"x": law.speeds_kn, "y": law.calm, "mode": "lines", "name": "In a calm"}]
    traces += [
        {"x": speed_kn[which], "y": burn_kg_h[which], "mode": "markers", "name": name}
        for name, which in (("Steady runs", ~curve.is_odd), ("Left out", curve.is_odd))
        if which.any()
    ]
    return chart(traces, "Speed through water, kn", "Propulsion, kg/h")
