"""An engine's own fuel and hour counters. They speak only for the time in which its fuel rate was not read."""

from math import inf, isnan, nan
from typing import NamedTuple

from msgspec import Struct, field

from edge.pipeline.account.causes import Cause
from edge.pipeline.account.evidence import STOPPED, TURNING, UNKNOWN, Part, Second, Stretch, joined
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.slow_rate import SlowRate
from edge.pipeline.account.witnesses import UNTIMED_S

# The least resolution that is assumed. A panel's may be coarser, which its readings show.
_FUEL_STEP_KG, _HOURS_STEP_H = 1.0, 0.05
_PROOF_STEPS = 4  # a counter counts once it has been seen to follow the engine this far
_LEAST_PROOF_SHARE = 0.25  # of the least step, for a counter that is finer
_MEMORY_STEPS = 200
_FOLLOWING_SHARE = 0.25
_RATE_SHARE = 0.03  # by which a counter and the rate's sum may drift apart
# Some engines give their counters only when another device asks.
_PATIENCE_S = 180
_LATE_FACTOR = 1.1  # an engine's own figure may be this much too low
_UNRATED_MULTIPLE = 10  # of the most that it has reported


class Gain(NamedTuple):
    """What a counter gained over an interruption, beyond what was seen."""

    amount: float
    unsure: float  # by how much that may be out
    elapsed_s: int
    reading: float  # at its end


class Counter(Struct, array_like=True):
    """One counter, in kilograms or in hours, and what the engine has been seen to do since it was read."""

    least_step: float
    finest_gain: float = inf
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
    found: Gain | None = None  # it waits for the other counter's

    @property
    def step(self) -> float:
        return self.least_step if self.finest_gain == inf else max(self.least_step, self.finest_gain)

    @property
    def is_usable(self) -> bool:
        step = max(self.finest_gain, _LEAST_PROOF_SHARE * self.least_step)
        is_following = abs(self.proof_gained - self.proof_seen) <= _FOLLOWING_SHARE * self.proof_seen + step
        is_proven = min(self.proof_seen, self.proof_gained) > _PROOF_STEPS * step and is_following
        return is_proven and not self.has_fallen and not isnan(self.trusted)

    def interrupt(self) -> None:
        self.is_interrupted, self.latest = True, nan

    def read(self, value: float) -> None:
        between, step = self.seen - self.seen_at_latest, self.step
        is_confirmed = abs(value - self.latest - between) <= 2 * step + between / 2
        self.latest, self.seen_at_latest = value, self.seen
        if not is_confirmed:
            return
        gained = value - self.trusted
        if self.is_interrupted:
            gain = Gain(gained - self.seen, step + _RATE_SHARE * self.seen, self.elapsed_s, value)
            self.found = gain if self.is_usable else None
        elif not isnan(gained):
            kept = 0.5 if self.proof_seen > _MEMORY_STEPS * step else 1.0
            self.proof_gained, self.proof_seen = kept * self.proof_gained + gained, kept * self.proof_seen + self.seen
            self.finest_gain = min(self.finest_gain, gained) if gained > 0 else self.finest_gain
        self.has_fallen |= gained < -step
        self.trusted, self.seen, self.seen_at_latest, self.elapsed_s, self.is_interrupted = value, 0.0, 0.0, 0, False


class CounterState(Struct):
    """Both counters. The hours are a check on the fuel, and alone can show no more than a rest."""

    fuel: Counter = field(default_factory=lambda: Counter(_FUEL_STEP_KG))
    hours: Counter = field(default_factory=lambda: Counter(_HOURS_STEP_H))
    heard_s: int = 0  # since the last interruption
    peak_kg_h: float = 0.0
    slow_rate: SlowRate = field(default_factory=SlowRate)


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
            for counter, value in ((fuel, second.reported_total_kg), (hours, second.reported_hours_h)):
                if not isnan(value):
                    counter.read(value)
            self._follow_slow_rate(second)
            is_overdue = state.heard_s == _PATIENCE_S
            if is_overdue or ((fuel.found or hours.found) and not self._awaited()):
                self.stop_waiting()

    def _follow_slow_rate(self, second: Second) -> None:
        slow, fuel = self._state.slow_rate, self._state.fuel
        if not second.reported_sweep_s:
            if not isnan(slow.rate_kg_h):
                slow.interrupt()
            return
        slow.take(second, self._stretches)
        if not isnan(second.reported_total_kg):
            step_kg = fuel.least_step if fuel.finest_gain == inf else fuel.finest_gain
            slow.count(second, self._stretches, step_kg, self._most_kg_h(), fuel.is_usable)

    def stop_waiting(self) -> None:
        """Use what the counters have shown. One that has not been read again counts afresh."""
        fuel, hours = self._state.fuel, self._state.hours
        if fuel.found:
            self._share_fuel(fuel.found, hours.found)
        elif hours.found:
            self._share_hours(hours.found)
        for stretch in self._stretches:
            stretch.awaits_counter = False
        for counter in (fuel, hours):
            counter.found, counter.trusted = None, nan if counter.is_interrupted else counter.trusted

    def _awaited(self) -> bool:
        return any(each.is_interrupted and each.is_usable for each in (self._state.fuel, self._state.hours))

    def _interrupt(self, unknown: Stretch | None) -> None:
        state = self._state
        if state.fuel.found or state.hours.found:
            self.stop_waiting()
        state.heard_s = 0
        state.slow_rate.interrupt()
        state.fuel.interrupt()
        state.hours.interrupt()
        if unknown and self._awaited():
            unknown.awaits_counter = True

    def _most_kg_h(self) -> float:
        ceiling_kg_h = self._plant.ceiling_kg_h
        return _UNRATED_MULTIPLE * self._state.peak_kg_h if ceiling_kg_h == inf else ceiling_kg_h

    def _share_fuel(self, fuel: Gain, hours: Gain | None) -> None:
        running_h = fuel.elapsed_s / 3600
        if hours:
            if not -2 * hours.unsure <= hours.amount <= running_h + hours.unsure:
                return  # another controller
            running_h = min(running_h, max(hours.amount, 0.0) + hours.unsure)
        most_kg = self._most_kg_h() * running_h + fuel.unsure
        if not -2 * fuel.unsure <= fuel.amount <= most_kg:
            if hours:
                self._share_hours(hours)
            return
        # A count that is small enough may be a trip counter's, which was reset meanwhile.
        hidden_kg = max(0.0, most_kg - fuel.amount) if fuel.reading <= most_kg and fuel.amount > fuel.unsure else 0.0
        if self._waiting():
            self._fill(max(fuel.amount, 0.0), fuel.unsure, hidden_kg, is_alone=not hours and fuel.amount > fuel.unsure)
        elif fuel.amount > 2 * fuel.unsure:
            self._book_late(fuel.amount, _LATE_FACTOR * fuel.amount + fuel.unsure + hidden_kg)

    def _share_hours(self, hours: Gain) -> None:
        waiting = self._waiting()
        if not waiting and 2 * hours.unsure < hours.amount <= hours.elapsed_s / 3600 + hours.unsure:
            self._book_late(0.0, (hours.amount + hours.unsure) * self._most_kg_h())
        # Its resolution must be small beside the time that it speaks for.
        is_long = any(each.is_untimed for each in waiting) or (
            sum(each.length_s for each in waiting) > _PROOF_STEPS * 3600 * hours.unsure
        )
        if abs(hours.amount) <= hours.unsure and is_long and not any(each.seconds_with(TURNING) for each in waiting):
            self._fill(0.0, (max(hours.amount, 0.0) + hours.unsure) * self._state.peak_kg_h)

    def _waiting(self) -> list[Stretch]:
        return [each for each in self._stretches if each.awaits_counter]

    def _fill(self, gain_kg: float, unsure_kg: float, hidden_kg: float = 0.0, is_alone: bool = False) -> None:
        """Join the stretches that wait into one, which takes the gain."""
        places = [at for at, each in enumerate(self._stretches) if each.awaits_counter]
        span = slice(places[0], places[-1] + 1)
        whole = joined(self._stretches[span]) if len(places) > 1 else self._stretches[places[0]]
        unknown = [part for part in whole.parts if not part.is_reported and part.engine != STOPPED]
        unknown_s = sum(part.seconds for part in unknown)
        is_too_coarse = unsure_kg > self._most_kg_h() * unknown_s / 3600 and not whole.is_untimed
        if is_too_coarse or any(each.is_seen for each in self._stretches[span]):
            return
        # Only the sum is known, so the parts become one.
        whole.parts = [part for part in whole.parts if part not in unknown]
        expected_kg = sum(part.expected_kg for part in unknown)
        engine = TURNING if all(part.engine == TURNING for part in unknown) else UNKNOWN
        whole.parts.append(Part("", engine, unknown_s, 0.0, expected_kg, True, gain_kg))
        whole.counter_unsure_kg += unsure_kg
        whole.counter_hidden_kg += hidden_kg
        whole.is_counter_alone = is_alone
        self._stretches[span] = [whole]

    def _book_late(self, gain_kg: float, most_kg: float) -> None:
        """It ran while it seemed switched off. That time is settled, so the fuel goes in the present minute."""
        if self._stretches and not self._plant.meters:
            stretch = self._stretches[-1]
            stretch.late_kg += gain_kg
            stretch.late_most_kg += most_kg
            stretch.fail(Cause.RAN_UNHEARD)
