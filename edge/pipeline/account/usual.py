"""What is usual for one engine. Only minutes in which the witnesses agreed teach it anything."""

from math import isnan, log, nan
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from drivers.flowmeters.density import density_at_15c
from edge.pipeline.account.evidence import TRICKLE_KG_H, TURNING, Stretch, level_of
from edge.pipeline.account.plant import Plant
from edge.pipeline.voyage.activity import UNDER_WAY_KN

NEAR_LEVELS = 2  # how far what was learnt at one level of load always carries
_KNOWN_AFTER_S = 30
_MEMORY_S = 3600
_DENSITY_MEMORY_S = 600
# A meter that has only ever disagreed with a rating or a first guess is, after this much running, the better witness.
_GIVE_IN_AFTER_S = 10 * 3600
_SAME_RATIO = 0.15  # as a logarithm


class Sums(Struct, array_like=True):
    """Fuel burnt, and the amount of whatever it is compared with, over the latest hour at one level."""

    seconds: float = 0.0
    burn_kg: float = 0.0
    basis: float = 0.0

    def scale(self, factor: float) -> None:
        self.seconds, self.burn_kg, self.basis = self.seconds * factor, self.burn_kg * factor, self.basis * factor


class Match(NamedTuple):
    """The known level that is nearest to the one asked for."""

    levels_away: int
    sums: Sums

    @property
    def ratio(self) -> float:
        return self.sums.burn_kg / self.sums.basis


class Curve(Struct):
    """Burn as a ratio to something that goes with it, at each level of that."""

    levels_to_double: int = 2
    levels: dict[int, Sums] = {}

    def learn(self, seconds: int, burn_kg: float, basis: float, only_if_new: bool = False) -> None:
        sums = self.levels.setdefault(level_of(3600 * basis / seconds, self.levels_to_double), Sums())
        if only_if_new and sums.seconds >= _KNOWN_AFTER_S:
            return
        sums.seconds, sums.burn_kg, sums.basis = sums.seconds + seconds, sums.burn_kg + burn_kg, sums.basis + basis
        if sums.seconds > _MEMORY_S:
            sums.scale(_MEMORY_S / sums.seconds)

    def near(self, basis_per_hour: float) -> Match | None:
        wanted = level_of(basis_per_hour, self.levels_to_double)
        if (sums := self.levels.get(wanted)) and sums.seconds >= _KNOWN_AFTER_S:
            return Match(0, sums)
        known = [level for level, sums in self.levels.items() if sums.seconds >= _KNOWN_AFTER_S]
        nearest = min(known, key=lambda level: (abs(level - wanted), -level), default=None)
        return None if nearest is None else Match(abs(nearest - wanted), self.levels[nearest])

    @property
    def known(self) -> list[Sums]:
        """From the lowest level to the highest."""
        return [sums for _, sums in sorted(self.levels.items()) if sums.seconds >= _KNOWN_AFTER_S]


class Usual(Struct):
    """One engine's habits."""

    # Against the frozen model, by activity: at one shaft speed a tug takes more pushing than running free.
    by_model: dict[str, Curve] = {}
    by_supply: Curve = field(default_factory=lambda: Curve(8))  # against a pair's supply flow
    by_speed: Curve = field(default_factory=Curve)  # against speed cubed, in transit
    by_reported: Curve = field(default_factory=Curve)  # against the engine's own figure
    # What the meters themselves may have been out by, as they taught that.
    reported_doubt: Curve = field(default_factory=Curve)
    peak_kg_h: float = 0.0  # the most that it has burnt for a minute
    density_15c_kg_m3: float = nan
    density_s: float = 0.0
    is_density_known: bool = False  # a sound minute has shown it
    # Metered over expected burn, while the two disagree. If the meters then fail, either may have been right.
    disputed_ratio: float = 1.0
    disputed_reported_ratio: float = 1.0  # the same, against the engine's own figure
    unmatched_s: int = 0  # running time in dispute with the frozen model alone

    @property
    def has_given_in(self) -> bool:
        return self.unmatched_s > _GIVE_IN_AFTER_S

    def model_match(self, activity: str, expected_kg_h: float) -> tuple[Match | None, str]:
        """The nearest of what has been learnt, and in which activity. Its own counts as a level nearer."""
        own = self.by_model[activity].near(expected_kg_h) if activity in self.by_model else None
        if own and own.levels_away <= 1:
            return own, activity
        found = [(match, name) for name, curve in self.by_model.items() if (match := curve.near(expected_kg_h))]
        ranks = [
            (match.levels_away - (name == activity), name != activity, -match.sums.seconds) for match, name in found
        ]
        return found[ranks.index(min(ranks))] if found else (None, activity)

    def learn(self, stretch: Stretch, plant: Plant, burn_kg: float, only_if_new: bool = False) -> None:
        """A minute that only just agreed may be the start of a fault, so it should not move what is already known."""
        self.learn_density(stretch, plant)
        self._learn_work(stretch, plant, burn_kg, plant.net(stretch.flowed_kg), only_if_new)

    def _learn_work(self, stretch: Stretch, plant: Plant, burn_kg: float, flow_kg: float, only_if_new: bool) -> None:
        seconds = stretch.length_s
        if min(burn_kg, flow_kg) < TRICKLE_KG_H * seconds / 3600:
            return
        for part in stretch.parts:
            if part.engine == TURNING and part.flow_kg > 0:
                curve = self.by_model.setdefault(part.activity, Curve())
                curve.learn(part.seconds, part.flow_kg * burn_kg / flow_kg, part.expected_kg, only_if_new)
        if seconds < _KNOWN_AFTER_S:
            return
        self.peak_kg_h = max(self.peak_kg_h, 3600 * burn_kg / seconds)
        # Declutched work, such as a fire pump's, says nothing of the ratio under way.
        if plant.is_pair and (not plant.has_shaft or stretch.seconds_with(TURNING) == seconds):
            self.by_supply.learn(seconds, burn_kg, plant.supplied(stretch.flowed_kg))
        speed_kn = 3600 * stretch.distance_nm / seconds
        if plant.is_main and speed_kn > UNDER_WAY_KN and all(part.activity == "transit" for part in stretch.parts):
            self.by_speed.learn(seconds, burn_kg, speed_kn**3 * seconds / 3600)

    def learn_reported(self, stretch: Stretch, burn_kg: float, doubt_kg: float, only_if_new: bool) -> None:
        """From a minute in which the meters and the engine's own figure agreed."""
        seconds, reported_kg = stretch.length_s, sum(part.reported_kg for part in stretch.parts)
        is_steady = 0 < stretch.most_reported_kg_h < 2 * stretch.least_reported_kg_h
        if is_steady and burn_kg > 0 and stretch.reported_s == seconds:
            self.by_reported.learn(seconds, burn_kg, reported_kg, only_if_new)
            self.reported_doubt.learn(seconds, doubt_kg, reported_kg, only_if_new)

    def forget_reported(self) -> None:
        self.by_reported, self.reported_doubt, self.disputed_reported_ratio = Curve(), Curve(), 1.0

    def learn_unmetered(self, stretch: Stretch, plant: Plant) -> None:
        """With no meter, the engine's own figure teaches the witnesses that stand in when it is not heard."""
        parts = [replace(part, flow_kg=part.reported_kg) for part in stretch.parts]
        if stretch.reported_s == stretch.length_s <= 60 and not stretch.counter_unsure_kg:
            burn_kg = sum(part.flow_kg for part in parts)
            self._learn_work(replace(stretch, parts=parts), plant, burn_kg, burn_kg, only_if_new=False)

    def density_or_stated(self, plant: Plant) -> float:
        return plant.density_15c_kg_m3 if isnan(self.density_15c_kg_m3) else self.density_15c_kg_m3

    def learn_density(self, stretch: Stretch, plant: Plant, weight: float = 1.0) -> None:
        if not isnan(density_kg_m3 := density_of(stretch)):
            self.is_density_known |= weight == 1
            self.density_s = min(self.density_s + stretch.density_s / weight, _DENSITY_MEMORY_S)
            mean_kg_m3, share = self.density_or_stated(plant), weight * min(1, stretch.density_s / self.density_s)
            self.density_15c_kg_m3 = mean_kg_m3 + share * (density_kg_m3 - mean_kg_m3)

    def reconsider(self, stretch: Stretch, plant: Plant, burn_kg: float) -> None:
        """A minute was in dispute. If it is the habit that looks wrong, wear it away, so that it is learnt again."""
        is_unmatched = True
        for part in stretch.parts:
            if part.engine == TURNING and part.flow_kg > 0:
                match, _ = self.model_match(part.activity, 3600 * part.expected_kg / part.seconds)
                if match and match.levels_away <= NEAR_LEVELS:
                    is_unmatched = abs(log(part.flow_kg / part.expected_kg / match.ratio)) < _SAME_RATIO
                    if 2 * abs(log(part.flow_kg / part.expected_kg)) < abs(log(match.ratio)):
                        match.sums.scale(max(0.0, 1 - part.seconds / 2 / match.sums.seconds))
        if is_unmatched and burn_kg > 0:
            self.unmatched_s += stretch.length_s
            if self.has_given_in:
                self.learn(stretch, plant, burn_kg)


def density_of(stretch: Stretch) -> float:
    """At 15 C, by the supply meter."""
    if not stretch.density_s:
        return nan
    return density_at_15c(stretch.density_sum / stretch.density_s, stretch.temperature_sum / stretch.density_s)
