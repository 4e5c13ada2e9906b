"""When each vessel was last heard, and why it is quiet."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec import json

from edge.records.status import Status

Presence = Literal["online", "meter failed", "asleep", "stopped", "out of contact", "replay only"]

# A dead connection normally shows within a minute, by its last will. This is for when the broker died with it.
SILENCE_S = 1200
_SHORTEST_OUTAGE_S = 5


@dataclass(frozen=True)
class Outage:
    """From a vessel's last status before a silence to her first after it."""

    start_s: int
    end_s: int
    cause: Literal["link", "power", "stopped"]  # power: the service started anew, and had not said that it stopped


@dataclass
class Contact:
    """What shore last heard from one vessel: a row of `contacts`."""

    vessel: str
    last_contact_s: int | None = None
    state: Presence = "replay only"
    overdue_s: int | None = None
    status: Status | None = None  # the latest from the gateway itself, never the last will
    status_s: int | None = None  # when that came

    @classmethod
    def from_row(cls, row: Any) -> "Contact":
        status = json.decode(row.status, type=Status) if row.status else None
        return cls(row.vessel, row.last_contact_s, row.state, row.overdue_s, status, row.status_s)

    def to_row(self) -> dict[str, Any]:
        backlog = min(max(self.status.outbox.backlog, 0), 2**62) if self.status else None
        return vars(self) | {"status": self.status and json.encode(self.status).decode(), "backlog": backlog}

    def presence(self, now_s: float) -> Presence:
        return "out of contact" if self.overdue_s is not None and now_s > self.overdue_s else self.state

    def hear_status(self, status: Status, now_s: int, is_retained: bool = False) -> Outage | None:
        """Returns the outage that this status ends."""
        if status.state == "offline":
            self.state, self.overdue_s = "out of contact", None
            return None
        if is_retained:
            # The broker's copy of what was said at some earlier time.
            if status == self.status:
                return None
            now_s = min(max(status.time_s, self.status_s or 0), now_s)
        outage = self._outage_until(status, now_s)
        self.status, self.status_s = status, now_s
        self.last_contact_s = max(now_s, self.last_contact_s or 0)
        if status.state == "stopped":
            self.state, self.overdue_s = "stopped", None
        else:
            self.state = "meter failed" if status.failed_meters else "asleep" if status.state == "asleep" else "online"
            self.overdue_s = now_s + min(max(status.next_contact_in_s or 0, 0), 86_400) + SILENCE_S
        return outage

    def _outage_until(self, status: Status, now_s: int) -> Outage | None:
        if not self.status or self.status_s is None:
            return None
        if status.boot_id != self.status.boot_id:
            return Outage(self.status_s, now_s, "stopped" if self.status.state == "stopped" else "power")
        if self.presence(now_s) == "out of contact" and now_s - self.status_s >= _SHORTEST_OUTAGE_S:
            return Outage(self.status_s, now_s, "link")
        return None
