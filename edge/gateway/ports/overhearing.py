"""Recording the reads of another master that we can use, and saying what it leaves out."""

from collections.abc import Callable
from math import inf

from drivers.modbus.frames import read_of
from drivers.modbus.listener import Heard, Listener
from drivers.modbus.master import MIN_TRAFFIC_BYTES, FrameKind
from edge.config.buses import CHANNEL_KEY
from edge.gateway.ports.bus_plan import BusPlan
from edge.pipeline.decode.pace import SLOWEST_RATE_MS, Pace, hold_s, keeps_changing

PATIENCE_S = 75.0  # only after this long, or when it is overdue by its own pace, is a register taken to be left out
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
        self._asked: dict[tuple[int, str], Pace] = {}  # by address and register
        self._cut_s: dict[tuple[int, str], float] = {}  # when a read last held only a part of it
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
        lacks, is_any_read = [], False
        for address, profile in sorted(plan.profiles.items()):
            unasked, reasons = [], set()
            for name in profile.registers:
                pace = self._asked.get(key := (address, name), Pace())
                since_s = now_s - max(PATIENCE_S, hold_s(pace.sweep_ms) if pace.sweep_ms else 0)
                is_any_read |= self._read_s.get(key, -inf) >= since_s
                if pace.read_ms is not None and pace.read_ms >= 1000 * since_s:
                    reasons |= {self._failures[key]} if key in self._failures else set()
                    if pace.sweep_ms > SLOWEST_RATE_MS and keeps_changing(name):
                        seldom = f"only every {pace.sweep_ms / 1000:.0f} s, which is too seldom"
                        reasons.add(f"the other master reads its {name} {seldom}")
                elif self._cut_s.get(key, -inf) >= since_s:
                    reasons.add(f"the other master reads its {name} in parts, which cannot be used")
                elif self._began_s < since_s:
                    unasked.append(name)
            if unasked:
                left_out = "it" if len(unasked) == len(profile.registers) else f"its {', '.join(sorted(unasked))}"
                reasons.add(f"the other master does not read {left_out}")
            lacks += [f"{plan.names[address]}: {reason.replace(CHANNEL_KEY, '')}" for reason in sorted(reasons)]
        if not plan.profiles or is_any_read:
            return "ok", "; ".join(lacks)
        return "no reply" if lacks else "listening", "; ".join(lacks)

    def _take_read(self, heard: Heard, now_s: float) -> None:
        address, read = heard.request[0], read_of(heard.request)
        if (profile := self._plan.profiles.get(address)) is None:
            return
        keys = [(address, name) for name in profile.covered_by(read)]
        for name, register in profile.registers.items():
            own = profile.read_of(register)
            overlaps = read.address < own.address + own.words and own.address < read.address + read.words
            if overlaps and own.function == read.function and (address, name) not in keys:
                self._cut_s[address, name] = now_s
        if not keys:
            return
        self._record("request", heard.request)
        if heard.outcome in ("data", "exception"):
            self._record("reply", heard.reply)
        for key in keys:
            self._asked.setdefault(key, Pace()).note(round(1000 * now_s))
            if heard.outcome == "data":
                self._read_s[key] = now_s
                self._failures.pop(key, None)
            elif heard.outcome == "exception":
                self._failures[key] = f"Modbus exception {heard.reply[2]}"
            else:
                self._failures[key] = "no reply" if heard.outcome == "no reply" else "a reply fits two reads"
