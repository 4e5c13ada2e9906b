"""Where the ports' threads leave what they read, in one order, for the thread that owns the core."""

import threading
from collections.abc import Callable

from edge.records.events import Event

MAX_WAITING = 100_000  # half an hour of a usual load, or three minutes of ten times that


class Inbox:
    """Its events are stamped with elapsed time, which the clock turns into UTC."""

    def __init__(self, elapsed_ms: Callable[[], int]) -> None:
        self.opened_ms = elapsed_ms()
        self.dropped = 0
        self._elapsed_ms = elapsed_ms
        self._lock = threading.Lock()
        self._waiting: list[Event] = []

    def put(self, port: str, kind: str, *payloads: str) -> None:
        with self._lock:
            if len(self._waiting) >= MAX_WAITING:
                self.dropped += len(payloads)
                return
            now_ms = self._elapsed_ms()
            self._waiting += [(now_ms, port, kind, payload) for payload in payloads]

    def take(self) -> tuple[list[Event], int]:
        """All that waits, and the time now. Nothing that is put later has an earlier stamp."""
        with self._lock:
            taken, self._waiting = self._waiting, []
            return taken, self._elapsed_ms()
