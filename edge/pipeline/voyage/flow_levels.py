"""Tells a main engine at idle from its meter's zero error, where no tachometer can."""

from math import inf

from msgspec import Struct

FAR_BELOW = 1 / 3  # no engine runs on this share of its own idle burn
_HELD_S = 10
# A flow stays at one level while it keeps within this share of it, plus a meter's noise.
_SPREAD, _NOISE_KG_H = 0.25, 0.2


class FlowLevels(Struct):
    """The two lowest levels at which one engine's flow has stayed. Each is None until it has been seen."""

    floor_kg_h: float | None = None  # the lowest of all: zero, a zero error, or the idle if it has never stopped
    running_kg_h: float | None = None  # the lowest while the engine was known to run
    level_kg_h: float = 0.0
    level_s: int = 0

    def follow(self, net_kg_h: float, is_burning: bool) -> None:
        if abs(net_kg_h - self.level_kg_h) > _SPREAD * self.level_kg_h + _NOISE_KG_H:
            self.level_s = 0
        self.level_s = min(self.level_s + 1, _HELD_S)
        self.level_kg_h += (max(net_kg_h, 0) - self.level_kg_h) / self.level_s
        if self.floor_kg_h is None:
            self.floor_kg_h = self.level_kg_h if self._is_held or not is_burning else None
        elif self._is_held:
            if self.level_kg_h + _NOISE_KG_H < FAR_BELOW * self.floor_kg_h:
                # The meter can read far less, so what seemed its floor was the engine.
                self.running_kg_h = min(self.running_kg_h or inf, self.floor_kg_h)
            self.floor_kg_h = min(self.floor_kg_h, self.level_kg_h)

    def note_running(self) -> None:
        if self._is_held:
            self.running_kg_h = min(self.running_kg_h or inf, self.level_kg_h)

    def is_at_floor(self, net_kg_h: float) -> bool:
        """Whether the meter has never been seen to read much less."""
        return self.floor_kg_h is None or net_kg_h < 2 * self.floor_kg_h

    def is_enough_to_run(self, net_kg_h: float) -> bool:
        return self.running_kg_h is not None and net_kg_h >= FAR_BELOW * self.running_kg_h

    def is_far_below_idle(self, net_kg_h: float, heavy_kg_h: float) -> bool:
        """The lowest running level is taken for the idle only once the engine has been seen to work well above it."""
        return self.running_kg_h is not None and net_kg_h / FAR_BELOW < self.running_kg_h < heavy_kg_h / 2

    @property
    def _is_held(self) -> bool:
        return self.level_s >= _HELD_S
