"""Which of a vessel's engine names, in all the configs that she has had, share a timeline."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from edge.config.load import fingerprint
from edge.records.types import Vessel

# A number for an engine that a Vessel record describes, and the bare name for any other.
EngineKey = int | str


@lru_cache(maxsize=1024)
def _id_of(names: tuple[str, ...]) -> str:
    return fingerprint(sorted(names))


def engines_id_of(names: Iterable[str]) -> str:
    """What a gateway with these engines puts in its Fuel records."""
    return _id_of(tuple(names))


class _Marks(NamedTuple):
    """What an engine was last known by."""

    name: str
    role: str
    meters: frozenset[str]
    seen: int  # the place of that record


class EngineNames:
    """Each engine of a config carries on the earlier engine that is most like it, and is new only if none is left.

    Meters count first, then the name, then the role. Even a poor match is taken: in one timeline, fuel that the
    totalisers cannot tell apart is in doubt, while in two it would be added up as certain.
    """

    def __init__(self, vessels: Sequence[Vessel]) -> None:
        """No record changes what those before it in the list have settled."""
        self.keys: dict[str, dict[str, int]] = {}  # by name, and then by engines_id
        self._marks: list[_Marks] = []
        for seen, vessel in enumerate(vessels):
            engines_id = engines_id_of(vessel.engines)
            meters = {setup.engine: frozenset(meter.name for meter in setup.meters) for setup in vessel.setups}
            engines = [_Marks(name, role, meters.get(name, frozenset()), seen) for name, role in vessel.engines.items()]
            if any(engines_id not in self.keys.get(name, ()) for name in vessel.engines):
                for name, key in self._matched(engines).items():
                    self.keys.setdefault(name, {})[engines_id] = key
            for engine in engines:
                self._marks[self.keys[engine.name][engines_id]] = engine
        self._ids = {engines_id_of(vessel.engines) for vessel in vessels}

    def key_of(self, name: str, engines_id: str) -> EngineKey:
        """In a config that no record describes, a name means what it first meant."""
        keys = self.keys.get(name)
        return keys.get(engines_id, next(iter(keys.values()))) if keys else name

    def names_of(self, key: EngineKey) -> list[str]:
        return [key] if isinstance(key, str) else [name for name, keys in self.keys.items() if key in keys.values()]

    def name_in(self, vessel: Vessel, key: EngineKey) -> str | None:
        engines_id = engines_id_of(vessel.engines)
        return next((name for name in vessel.engines if self.key_of(name, engines_id) == key), None)

    def changed(self) -> list[int]:
        """The engines that have not been in every config under one name."""
        everywhere = (set(keys.values()) for keys in self.keys.values() if len(keys) == len(self._ids))
        steady = {keys.pop() for keys in everywhere if len(keys) == 1}
        return [key for key in range(len(self._marks)) if key not in steady]

    def agrees_with(self, old: "EngineNames") -> bool:
        """Whether the names that `old` knew are still grouped in the same way."""
        moves = {
            (key, self.key_of(name, engines_id)) for name, keys in old.keys.items() for engines_id, key in keys.items()
        }
        return len(moves) == len({old_key for old_key, _ in moves}) == len({key for _, key in moves})

    def _matched(self, engines: list[_Marks]) -> dict[str, int]:
        def likeness(pair: tuple[_Marks, int]) -> tuple[int, ...]:
            new, old = pair[0], self._marks[pair[1]]
            return len(new.meters & old.meters), new.name == old.name, new.role == old.role, old.seen

        keys: dict[str, int] = {}
        free = set(range(len(self._marks)))
        for engine, key in sorted(product(engines, range(len(self._marks))), key=likeness, reverse=True):
            if key in free and engine.name not in keys:
                keys[engine.name] = key
                free.remove(key)
        for engine in engines:
            if engine.name not in keys:
                keys[engine.name] = len(self._marks)
                self._marks.append(engine)
        return keys
