"""An engine's own fuel and hour counters. They speak only for the time in which its fuel rate was not heard."""

from math import inf, isnan, nan

from msgspec import Struct, field

from edge.pipeline.account.causes import Cause
from edge.pipeline.account.evidence import STOPPED, TURNING, Part, Second, Stretch, joined
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.witnesses import UNTIMED_S

# The coarsest that the protocols have.
_FUEL_STEP_KG, _HOURS_STEP_H = 1.0, 0.05
_PROOF_STEPS = 4  # a counter counts once it has been seen to follow the engine this far
_MEMORY_STEPS = 200
_FOLLOWING_SHARE = 0.25
_RATE_SHARE = 0.03  # by which a counter and the rate's sum may drift apart
# Some engines give their counters only when another device asks.
_PATIENCE_S = 180
_UNRATED_MULTIPLE = 10  # of the most that it has reported


class Counter(Struct, array_like=True):
    """One counter, in kilograms or in hours, and what the engine has been seen to do since it was read."""

    trusted: float = nan
    seen: float = 0.0  # since then
    elapsed_s: int = 0
    is_interrupted: bool = False  # the engine was not heard for some of that time
    latest: float = nan  # a reading counts once the next one agrees with it
    seen_at_latest: float = 0.0
    # What it gained and what was seen, while nothing was missed.
    proof_gained: float = 0.0
    proof_seen: float = 0.0
    has_fallen: bool = False  # it is one that is reset, so after a gap it may hold only a part

    def is_proven(self, step: float) -> bool:
        is_following = abs(self.proof_gained - self.proof_seen) <= _FOLLOWING_SHARE * self.proof_seen + step
        return self.proof_seen > _PROOF_STEPS * step and is_following and not self.has_fallen

    def interrupt(self) -> None:
        self.is_interrupted, self.latest = True, nan

    def read(self, value: float, step: float) -> tuple[float, float, int] | None:
        """After an interruption: its gain beyond what was seen, by how much that may be out, and in how long."""
        between = self.seen - self.seen_at_latest
        is_confirmed = abs(value - self.latest - between) <= 2 * step + between / 2
        self.latest, self.seen_at_latest = value, self.seen
        if not is_confirmed:
            return None
        gained, found = value - self.trusted, None
        self.has_fallen |= gained < -step
        if self.is_interrupted:
            found = gained - self.seen, step + _RATE_SHARE * self.seen, self.elapsed_s
        elif not isnan(gained):
            kept = 0.5 if self.proof_seen > _MEMORY_STEPS * step else 1.0
            self.proof_gained, self.proof_seen = kept * self.proof_gained + gained, kept * self.proof_seen + self.seen
        self.trusted, self.seen, self.seen_at_latest, self.elapsed_s, self.is_interrupted = value, 0.0, 0.0, 0, False
        return found


class CounterState(Struct):
    """Both counters. The hours serve only where there is no fuel counter, and can show no more than a rest."""

    fuel: Counter = field(default_factory=Counter)
    hours: Counter = field(default_factory=Counter)
    heard_s: int = 0  # since the last interruption
    peak_kg_h: float = 0.0


class OwnCounters:
    """Marks the stretches that wait for a counter, and fills them in, in place, when it is read."""

    def __init__(self, state: CounterState, plant: Plant, stretches: list[Stretch]) -> None:
        self._state, self._plant, self._stretches = state, plant, stretches

    def add_time_off(self, stretch: Stretch) -> None:
        for counter in (self._state.fuel, self._state.hours):
            counter.elapsed_s += stretch.length_s + UNTIMED_S * stretch.is_untimed
        self._interrupt(stretch)

    def take(self, second: Second, stretch: Stretch) -> None:
        state = self._state
        fuel, hours = state.fuel, state.hours
        fuel.elapsed_s += 1
        hours.elapsed_s += 1
        if second.is_switched_off:
            self._interrupt(None)
        elif isnan(second.reported_kg_h):
            self._interrupt(None if stretch.is_seen or second.engine == STOPPED else stretch)
            fuel.seen += second.net_kg_h / 3600 if stretch.is_seen else 0.0
        else:
            fuel.seen += second.reported_kg_h / 3600
            hours.seen += (second.engine != STOPPED) / 3600
            state.peak_kg_h = max(state.peak_kg_h, second.reported_kg_h)
            state.heard_s += 1
            self._read(second)
            if state.heard_s == _PATIENCE_S:
                self.give_up()

    def give_up(self) -> None:
        """Stop waiting, and count afresh from the next reading."""
        for stretch in self._stretches:
            stretch.awaits_counter = False
        for counter in (self._state.fuel, self._state.hours):
            if counter.is_interrupted:
                counter.trusted = nan

    def _serving(self) -> Counter | None:
        for counter, step in ((self._state.fuel, _FUEL_STEP_KG), (self._state.hours, _HOURS_STEP_H)):
            if counter.is_proven(step) and not isnan(counter.trusted):
                return counter
        return None

    def _interrupt(self, unknown: Stretch | None) -> None:
        self._state.heard_s = 0
        self._state.fuel.interrupt()
        self._state.hours.interrupt()
        if unknown and self._serving():
            unknown.awaits_counter = True

    def _read(self, second: Second) -> None:
        state = self._state
        for counter, value, step in (
            (state.fuel, second.reported_total_kg, _FUEL_STEP_KG),
            (state.hours, second.reported_hours_h, _HOURS_STEP_H),
        ):
            if isnan(value):
                continue
            is_serving = counter.is_interrupted and counter is self._serving()
            if (found := counter.read(value, step)) and is_serving:
                (self._share_fuel if counter is state.fuel else self._share_hours)(*found)
                for stretch in self._stretches:
                    stretch.awaits_counter = False

    def _most_kg_h(self) -> float:
        ceiling_kg_h = self._plant.ceiling_kg_h
        return _UNRATED_MULTIPLE * self._state.peak_kg_h if ceiling_kg_h == inf else ceiling_kg_h

    def _share_fuel(self, gain_kg: float, unsure_kg: float, elapsed_s: int) -> None:
        if not -2 * unsure_kg <= gain_kg <= self._most_kg_h() * elapsed_s / 3600 + unsure_kg:
            return  # another controller, or another counter
        if not self._fill(max(gain_kg, 0.0), unsure_kg) and gain_kg > 2 * unsure_kg:
            self._book_late(gain_kg, 1.1 * gain_kg + unsure_kg)

    def _share_hours(self, gain_h: float, unsure_h: float, elapsed_s: int) -> None:
        waiting = [each for each in self._stretches if each.awaits_counter]
        if abs(gain_h) <= unsure_h and not any(each.seconds_with(TURNING) for each in waiting):
            self._fill(0.0, (max(gain_h, 0.0) + unsure_h) * self._state.peak_kg_h, is_rest=True)
        elif 2 * unsure_h < gain_h <= elapsed_s / 3600 + unsure_h and not waiting:
            self._book_late(0.0, (gain_h + unsure_h) * self._most_kg_h())

    def _fill(self, gain_kg: float, unsure_kg: float, is_rest: bool = False) -> bool:
        """Join the stretches that wait into one, which takes the gain. False if there are none."""
        places = [at for at, each in enumerate(self._stretches) if each.awaits_counter]
        if not places:
            return False
        span = slice(places[0], places[-1] + 1)
        whole = joined(self._stretches[span]) if len(places) > 1 else self._stretches[places[0]]
        unknown = [part for part in whole.parts if not part.is_reported and part.engine != STOPPED]
        unknown_s = sum(part.seconds for part in unknown)
        is_too_coarse = unsure_kg > self._most_kg_h() * unknown_s / 3600 or (is_rest and unknown_s < _PATIENCE_S * 3)
        if (is_too_coarse and not whole.is_untimed) or any(each.is_seen for each in self._stretches[span]):
            return True
        # Only the sum is known, so the parts become one.
        whole.parts = [part for part in whole.parts if part not in unknown]
        expected_kg = sum(part.expected_kg for part in unknown)
        engine = TURNING if all(part.engine == TURNING for part in unknown) else unknown[0].engine * (len(unknown) == 1)
        whole.parts.append(Part("", engine, unknown_s, 0.0, expected_kg, True, gain_kg))
        whole.counter_unsure_kg += unsure_kg
        self._stretches[span] = [whole]
        return True

    def _book_late(self, gain_kg: float, most_kg: float) -> None:
        """It ran while it seemed switched off. That time is settled, so the fuel goes in the present minute."""
        if not self._plant.meters:
            stretch = self._stretches[-1]
            stretch.late_kg += gain_kg
            stretch.late_most_kg += most_kg
            stretch.fail(Cause.RAN_UNHEARD)
