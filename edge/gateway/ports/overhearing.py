"""Recording the reads of another master that we can use, and saying what it leaves out."""

from collections.abc import Callable
from math import inf

from drivers.modbus.frames import read_of
from drivers.modbus.listener import Heard, Listener
from drivers.modbus.master import MIN_TRAFFIC_BYTES, FrameKind
from edge.gateway.ports.bus_plan import BusPlan

PATIENCE_S = 75.0  # two of the slowest sweeps: only then is a register taken to be left out
_LONGEST_PAUSE_S = 120.0  # after a longer one, the master was switched off
_NOISE_WINDOW_S = 2.0


class Overhearing:
    """`record` is told each read that holds a register of the plan, with its reply, and bytes that were no frame."""

    def __init__(self, record: Callable[[FrameKind, bytes], None]) -> None:
        self.master_s = self.noise_s = -inf  # when each was last heard
        self.longest_pause_s = 0.0
        self._record = record
        self._plan = BusPlan()
        self.start(0.0)

    def start(self, now_s: float) -> None:
        """The bytes that follow do not continue the earlier ones."""
        self._listener = Listener()
        self._began_s = now_s
        self._unread = (now_s, 0)  # since when no frame has come, and how many bytes have
        self._asked_s: dict[tuple[int, str], float] = {}  # by address and register
        self._read_s: dict[tuple[int, str], float] = {}
        self._failures: dict[tuple[int, str], str] = {}

    def note_master(self, now_s: float) -> None:
        pause_s = now_s - self.master_s
        self.longest_pause_s = max(self.longest_pause_s, pause_s) if pause_s <= _LONGEST_PAUSE_S else 0.0
        self.master_s = now_s

    def take(self, data: bytes, now_s: float, plan: BusPlan) -> None:
        if plan != self._plan:
            self._plan, self._began_s = plan, now_s
        frames = self._listener.frames
        for heard in self._listener.feed(data, now_s):
            if heard.outcome == "junk":
                self._record("junk", heard.reply)
            elif heard.request:
                self._take_read(heard, now_s)
        since_s, count = self._unread
        if self._listener.frames > frames:
            self.note_master(now_s)
            self._unread = (now_s, 0)
        elif data:
            self._unread = (since_s, count + len(data)) if now_s - since_s < _NOISE_WINDOW_S else (now_s, len(data))
            if self._unread[1] >= MIN_TRAFFIC_BYTES:
                self.noise_s = now_s

    def state(self, plan: BusPlan, now_s: float) -> tuple[str, str]:
        """The port's state while a master is heard, and what is lacking for each device."""
        since_s, lacks = now_s - PATIENCE_S, []
        for address, profile in sorted(plan.profiles.items()):
            keys = [(address, name) for name in profile.registers]
            unread = [key for key in keys if self._read_s.get(key, -inf) < since_s]
            unasked = [key[1] for key in unread if self._asked_s.get(key, -inf) < since_s]
            reasons = {self._failures[key] for key in keys if key in self._failures and key[1] not in unasked}
            if unasked and self._began_s < since_s:
                left_out = "it" if len(unasked) == len(keys) else f"its {', '.join(sorted(unasked))}"
                reasons.add(f"the other master does not read {left_out}")
            lacks += [f"{plan.names[address]}: {reason}" for reason in sorted(reasons)]
        if not plan.profiles or any(read_s >= since_s for read_s in self._read_s.values()):
            return "ok", "; ".join(lacks)
        return "no reply" if lacks else "listening", "; ".join(lacks)

    def _take_read(self, heard: Heard, now_s: float) -> None:
        address = heard.request[0]
        profile = self._plan.profiles.get(address)
        keys = [(address, name) for name in profile.covered_by(read_of(heard.request))] if profile else []
        if not keys:
            return
        self._record("request", heard.request)
        if heard.outcome in ("data", "exception"):
            self._record("reply", heard.reply)
        for key in keys:
            self._asked_s[key] = now_s
            if heard.outcome == "data":
                self._read_s[key] = now_s
                self._failures.pop(key, None)
            elif heard.outcome == "exception":
                self._failures[key] = f"Modbus exception {heard.reply[2]}"
            else:
                self._failures[key] = "no reply" if heard.outcome == "no reply" else "a reply fits two reads"
