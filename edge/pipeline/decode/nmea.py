"""NMEA 0183 lines to readings."""

from math import nan

from msgspec import Struct, field
from msgspec.structs import replace

from drivers.nmea0183.decode import CUT, GOOD, NOT_NMEA, OTHER, ChecksumHistory, Sentence, Simulators, decode_line
from drivers.nmea0183.sentences import Readings
from edge.config.load import Config
from edge.pipeline.align.stage import Collected
from edge.pipeline.decode.sources import OUT_OF_RANGE, Selector, Sources

_MAX_ADDRESSES = 500


class SensorState(Struct):
    """Which source each channel follows, and how each sentence usually arrives."""

    sources: Sources = field(default_factory=dict, name="leads")
    checksums: dict[str, dict[str, ChecksumHistory]] = field(default_factory=dict, name="habits")  # by port, address
    simulators: Simulators = field(default_factory=Simulators)


class Sensors:
    """Turns NMEA lines into readings. A bad line is counted, and never raises."""

    def __init__(self, config: Config, selector: Selector) -> None:
        self._selector = selector
        self._shaft_names = {shaft.source: name for name, shaft in config.shafts.items()}
        self._taken_names = {*config.shafts, *(name for name, engine in config.engines.items() if engine.ecu)}

    def take(
        self, state: SensorState, out: Collected, counts: dict[str, int], time_ms: int, port: str, line: str
    ) -> bool:
        """Decode one line. Returns whether it held a sentence, used or not."""
        is_heard, simulators = False, state.simulators
        for sentence in decode_line(line):
            outcome = sentence.outcome
            if outcome is GOOD:
                is_heard = True
                try:
                    history = state.checksums[port][sentence.sender + sentence.address]
                except KeyError:
                    history = _new_history(state, port, sentence.sender + sentence.address)
                if not history.accepts(sentence):
                    outcome = CUT
                elif (sentence.is_made_up or simulators.until_ms) and simulators.made_up(time_ms, port, sentence):
                    void = tuple([(name, nan) for name, _ in sentence.readings])
                    self._offer(state.sources, out, time_ms, port, replace(sentence, readings=void))
                elif not self._offer(state.sources, out, time_ms, port, sentence):
                    outcome = OUT_OF_RANGE
            elif outcome is not NOT_NMEA:
                is_heard = is_heard or outcome is OTHER
            counts[outcome] = counts.get(outcome, 0) + 1
        return is_heard

    def _offer(self, sources: Sources, out: Collected, time_ms: int, port: str, said: Sentence) -> bool:
        readings = said.readings
        if readings and readings[0][0][0] in "SE":
            readings = self._named_by_shaft(readings)
        return self._selector.offer(sources, out, time_ms, readings, port, said.source, said.rank, said.address)

    def _named_by_shaft(self, readings: Readings) -> Readings:
        """Sentences name a shaft or an engine by a letter and a number, as in "S1_rpm"."""
        named = []
        for name, value in readings:
            source, _, quantity = name.partition("_")
            if (shaft := self._shaft_names.get(source)) is None:
                shaft = f"{'shaft' if source[0] == 'S' else 'engine'}{source[1:]}"
                if shaft in self._taken_names:
                    continue  # the config gave this name to another source
            named.append((f"{shaft}_{quantity}", value))
        return tuple(named)


def _new_history(state: SensorState, port: str, address: str) -> ChecksumHistory:
    checksums = state.checksums.setdefault(port, {})
    if len(checksums) >= _MAX_ADDRESSES:  # junk can invent talkers without end
        checksums.clear()
    return checksums.setdefault(address, ChecksumHistory())
