"""The simulated gateway's power and clock: what it records of each second, and with which times."""

from edge import __version__
from edge.records.events import BOOT, CLOCK, GATEWAY, Event
from edge.sim.faults import REBOOTING, WRONG_CLOCKS
from edge.sim.truth import Second

# As a real gateway does.
PATIENCE_S = 300  # with no GPS for this long after a boot, it settles for the system clock
PROOF_FIXES = 3  # before the GPS may correct a wrong clock


def is_gateway_off(second: Second) -> bool:
    """A wrong clock needs a boot, so for the first third of that fault the gateway is off."""
    for fault in second.faults:
        if fault.kind in WRONG_CLOCKS:
            if second.elapsed_s <= fault.span.start + (len(fault.span) - 1) // 3:
                return True
        elif fault.kind == "gateway_power_cut" or fault.kind in REBOOTING:
            return True
    return False


class Recorder:
    """Stamps events as a gateway with no network time would. Give it every second, in order."""

    def __init__(self) -> None:
        self._must_boot = False
        self._source = "gps"  # of its time; empty from a boot until that is settled
        self._error_ms = 0
        self._last_ms = 0
        self._booted_s = self._fixes = 0

    def record(self, second: Second, events: list[Event]) -> list[Event]:
        """`events` are in order of true time."""
        if is_gateway_off(second):
            # gateway_power_cut leaves a plain hole in the capture.
            self._must_boot = self._must_boot or any(fault.kind in REBOOTING for fault in second.faults)
            return []
        if self._must_boot:
            events = [self._boot(second), *events]
        if self._error_ms:
            events = [(time_ms + self._error_ms, port, kind, payload) for time_ms, port, kind, payload in events]
        if self._source != "gps":
            events = events + self._seek_time(second)
        if events:
            self._last_ms = events[-1][0]
        return events

    def _boot(self, second: Second) -> Event:
        error_s = 0.0
        for fault in second.faults:
            if fault.kind in WRONG_CLOCKS:
                error_s += (fault.size or 0.0) * (1 if fault.kind == "clock_ahead" else -1)
        now_ms = 1000 * second.time_s
        # A gateway never starts before the last time that it recorded.
        self._error_ms = max(round(1000 * error_s), self._last_ms - now_ms)
        self._must_boot, self._source, self._booted_s, self._fixes = False, "", second.time_s, 0
        return now_ms, GATEWAY, BOOT, f"{second.time_s:012x} {__version__}"

    def _seek_time(self, second: Second) -> list[Event]:
        self._fixes = self._fixes + 1 if second.has_gps_fix else 0
        if self._fixes >= (PROOF_FIXES if self._error_ms else 1):
            step_ms, self._source, self._error_ms = -self._error_ms, "gps", 0
        elif not self._source and second.time_s - self._booted_s >= PATIENCE_S:
            step_ms, self._source = 0, "system"
        else:
            return []
        return [(1000 * second.time_s + 999 + self._error_ms, GATEWAY, CLOCK, f"{step_ms} {self._source}")]
