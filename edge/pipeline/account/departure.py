"""How far a stretch is from what the other sensors expect. A gross or lasting departure opens a dispute."""

from edge.pipeline.account.engine_witnesses import by_engine, by_tachometer, most_at_idle_kg
from edge.pipeline.account.evidence import (
    SHAFT_STOPPED,
    STOPPED,
    TURNING,
    Departure,
    Stretch,
)
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.usual import Usual
from edge.pipeline.account.verdict import Verdict, expectation, totalisers_or_flow
from edge.pipeline.account.witnesses import (
    Range,
)

_COMPARABLE_S = 20
_NEGLIGIBLE_KG = 0.01


def departure_of(
    verdict: Verdict, stretch: Stretch, plant: Plant, usual: Usual
) -> tuple[Departure | None, float | None]:
    """None if the stretch says nothing of the meters. Also gives the metered burn as a ratio to the expected."""
    if not plant.meters:
        if verdict.kind != "reported" or stretch.seconds_with(TURNING) < stretch.length_s:
            return None, None
        expected_range = by_tachometer(stretch, plant, usual).possible
        is_at_idle = stretch.least_expected_kg_h < most_at_idle_kg(plant, 3600)
        if is_at_idle or any(part.activity not in ("transit", "assist") for part in stretch.parts):
            expected_range = expected_range._replace(low_kg=0.0)  # it may be in neutral
        return _departure(by_engine(stretch, plant, usual).possible, expected_range, is_close=False), None
    if stretch.is_seen and verdict.kind != "measured":
        return Departure.FAR, None
    is_declutched = plant.is_pair and min(stretch.flowed_kg) > 0 and not stretch.seconds_with(TURNING)
    is_running = is_declutched or stretch.most_reported_kg_h > 0
    stopped_s = stretch.seconds_with(STOPPED) + (0 if is_running else stretch.seconds_with(SHAFT_STOPPED))
    if not stretch.is_seen or stretch.length_s - stopped_s < _COMPARABLE_S:
        return None, None
    expected = expectation(stretch, plant, usual)
    if expected is None or expected.usual.kg <= 0:
        return Departure.NONE, None
    burn = totalisers_or_flow(stretch, plant, usual)[0]
    if stretch.sweep_s:  # its engine's speed is timed to the second, but its meters only to the sweep
        burn = burn.plus(Range(0.0, -stretch.guessed_kg, stretch.guessed_kg))
    is_close = max(stretch.seconds_with(TURNING), stretch.reported_s) >= _COMPARABLE_S
    return _departure(burn, expected.usual, is_close), burn.kg / expected.usual.kg if is_close else None


def _departure(burn: Range, usual: Range, is_close: bool) -> Departure:
    """`is_close`: the witness is good enough for a slight departure to mean something."""
    middle_kg, low_kg, high_kg = usual
    burn = burn.plus(Range(0.0, -_NEGLIGIBLE_KG, _NEGLIGIBLE_KG))
    if not burn.overlaps(Range(middle_kg, low_kg / 1.25, high_kg * 1.25)):
        return Departure.FAR
    if not burn.overlaps(usual):
        return Departure.OUTSIDE
    inner = Range(middle_kg, (middle_kg + low_kg) / 2, (middle_kg + high_kg) / 2)
    return Departure.SLIGHT if is_close and not burn.overlaps(inner) else Departure.NONE
