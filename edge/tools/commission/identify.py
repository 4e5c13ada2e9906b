"""Finding the profile, register offset and byte order under which a meter makes sense.

The proof is the density: it is never zero, and a fuel's lies in a narrow band. A flow of zero looks the same in every
byte order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from drivers.flowmeters.profile import BYTE_ORDERS, UNITS, ByteOrder, Profile, Read, decode_value
from edge.config.plant import built_in_profiles, read_profile
from edge.tools.commission.meter_view import MeterLine, View, density_unit

UNKNOWN_UNIT = "?"  # no config loads until it is replaced
# Decoding in these units leaves a number as the meter sent it.
_AS_SENT = {"mass_flow": "kg/h", "mass_total": "kg", "temperature": "C", "density": "kg/m3"}
_ANY_FUEL_KG_M3 = 850.0
_SAMPLES = 5
_STEADY_SHARE = 0.0006


@cache
def built_in() -> dict[str, Profile]:
    return {name: read_profile(name) for name in built_in_profiles()}


@dataclass
class Guess:
    name: str
    offset: int
    byte_order: ByteOrder
    density_unit: str | None  # None: no plausible density, so nothing is proved
    max_read_words: int | None = None
    rivals: tuple["Guess", ...] = ()  # fit as well, but give other numbers

    @property
    def base(self) -> Profile:
        return built_in()[self.name]

    @property
    def keypad_quantities(self) -> list[str]:
        return [name for name, register in self.base.registers.items() if name in UNITS and not register.unit]

    @property
    def departs(self) -> bool:
        return bool(self.offset) or self.byte_order != self.base.byte_order

    @property
    def density_read(self) -> Read:
        read = self.base.read_of(self.base.registers["density"])
        return read._replace(address=read.address + self.offset)

    @property
    def profile(self) -> Profile:
        units = _AS_SENT | {"density": self.density_unit or "kg/m3"}
        registers = {
            name: replace(register, address=register.address + self.offset, unit=register.unit or units.get(name))
            for name, register in self.base.registers.items()
        }
        words = self.max_read_words or self.base.max_read_words
        return replace(self.base, registers=registers, byte_order=self.byte_order, max_read_words=words)

    def view(self, line: MeterLine) -> View:
        return line.view(self.profile, _ANY_FUEL_KG_M3)

    def config_keys(self) -> dict[str, object]:
        """The density proves its own unit. The others that are set at the keypad are never guessed."""
        units = {name: (name == "density" and self.density_unit) or UNKNOWN_UNIT for name in self.keypad_quantities}
        moved = {name: {"address": register.address + self.offset} for name, register in self.base.registers.items()}
        return {
            "profile": self.name,
            "byte_order": None if self.byte_order == self.base.byte_order else self.byte_order,
            "max_read_words": self.max_read_words,
            "units": units or None,
            "registers": moved if self.offset else None,
        }


def identify(line: MeterLine) -> Guess | None:
    guesses = [_with_short_reads_if_needed(line, guess) for guess in _plausible(line)]
    scores = [_score(line, guess) for guess in guesses]
    # A density alone can be chance: a second sign is needed.
    best = [guess for guess, score in zip(guesses, scores, strict=True) if score == max(scores) and any(score[:2])]
    if not best:
        return _by_registers_alone(line)
    if len(best) > 1:
        best = _steadiest(line, best)
    # A byte order is a setting that anyone may have changed. An offset would be a mistake in the profile.
    first, *others = sorted(best, key=lambda guess: (abs(guess.offset), guess.departs))
    first.rivals = tuple(others)
    return first


def _plausible(line: MeterLine) -> Iterator[Guess]:
    for name, profile in built_in().items():
        stated_unit = profile.registers["density"].unit
        for offset in (0, -1, 1):
            reply = line.read(Guess(name, offset, "ABCD", None).density_read)
            for order in BYTE_ORDERS if reply.outcome == "data" else ():
                unit = density_unit(decode_value(reply.data, "float32", order))
                if unit and stated_unit in (None, unit):
                    yield Guess(name, offset, order, unit)


def _with_short_reads_if_needed(line: MeterLine, guess: Guess) -> Guess:
    if failures := guess.view(line).failures:
        guess.max_read_words = 2
        if len(guess.view(line).failures) >= len(failures):
            guess.max_read_words = None
    return guess


def _score(line: MeterLine, guess: Guess) -> tuple[bool, ...]:
    view = guess.view(line)
    temperature = view.values.get("temperature", 0.0)
    # At the keypad it may be in kelvin or Fahrenheit. Next to zero is what a wrong register most often gives.
    highest = 450 if "temperature" in guess.keypad_quantities else 160
    return (
        abs(temperature) > 0.5 and -30 < temperature < highest,
        not (view.failures or view.lacks_flow),
        not view.status_alarms,
    )


def _steadiest(line: MeterLine, guesses: list[Guess]) -> list[Guess]:
    """One register out with the words swapped gives nearly the right density: its high word, with a neighbour's low.

    That can be 0.8% wrong. It shows in the low word, which jumps about with the neighbour or is always zero.
    """
    samples: list[list[bytes]] = [[] for _ in guesses]
    for sample in range(_SAMPLES):
        if sample:
            line.next_sample()
        for guess, seen in zip(guesses, samples, strict=True):
            if (reply := line.read(guess.density_read)).outcome == "data":
                seen.append(reply.data)
    scores = []
    for guess, seen in zip(guesses, samples, strict=True):
        values = [decode_value(words, "float32", guess.byte_order) for words in seen]
        is_steady = bool(values) and max(values) - min(values) <= _STEADY_SHARE * max(values)
        scores.append((is_steady, any(b"\0\0" not in (words[:2], words[2:]) for words in seen)))
    return [guess for guess, score in zip(guesses, scores, strict=True) if score == max(scores)]


def _by_registers_alone(line: MeterLine) -> Guess | None:
    """A meter that is empty or in alarm has no density. It may still be the only make to have all these registers."""
    guesses = [Guess(name, 0, profile.byte_order, None) for name, profile in built_in().items()]
    fitting = [g for g in guesses if line.read(g.density_read).outcome == "data" and g.view(line).is_whole]
    return fitting[0] if len(fitting) == 1 else None
