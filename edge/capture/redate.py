"""Dating the events that a gateway recorded before it knew the time."""

from edge.records.events import BOOT, CLOCK, GATEWAY, UNSET, Event, clock_step

# The gateway settles for its system clock within 15 minutes, so a longer wait means that no clock event is coming.
_MAX_HOLD_MS = 1_200_000


class Redater:
    """Holds what follows a boot until its clock event, then releases it all, shifted by that event's step."""

    def __init__(self) -> None:
        self.held: list[Event] = []

    def feed(self, events: list[Event]) -> list[Event]:
        if not self.held and all(event[2] != BOOT for event in events):
            return events
        released = []
        for event in events:
            time_ms, _, kind, payload = event
            if kind == CLOCK and self.held:
                released += self._release(*clock_step(payload))
                continue
            if self.held and (kind == BOOT or time_ms - self.held[0][0] > _MAX_HOLD_MS):
                released += self.flush()
            (self.held if self.held or kind == BOOT else released).append(event)
        return released

    def flush(self) -> list[Event]:
        """Give up waiting: the gateway went down before it learnt the time."""
        return self._release(0, UNSET) if self.held else []

    def _release(self, step_ms: int, source: str) -> list[Event]:
        boot, *rest = [(time_ms + step_ms, port, kind, payload) for time_ms, port, kind, payload in self.held]
        self.held = []
        return [boot, (boot[0], GATEWAY, CLOCK, f"0 {source}"), *rest]
