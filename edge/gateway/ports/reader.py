"""The thread of one port. It reads into the inbox, and reopens the port for as long as the service runs."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from functools import cached_property

from drivers.modbus.master import DEFAULT_TIMEOUT_S, AnotherMaster, FrameKind, Master, Reply
from drivers.modbus.polling import Poller, Step
from drivers.nmea0183.framer import LineFramer
from drivers.ports.connection import Connection
from drivers.ports.endpoint import PortError
from edge.config.ports import PortSettings
from edge.gateway.inbox import Inbox
from edge.records import events
from edge.records.status import PortStatus

RETRY_S = 1.0
SILENT_S = 10.0
# A USB adapter can hang, and a TCP peer vanish, with no error. Opening the port again cures both.
REOPEN_S = 30.0
LISTEN_S = 2.0  # before the first request on an RTU bus
YIELD_S = 30.0  # how long another master must have been quiet
MAX_BYTES_PER_S = 100_000  # of NMEA, so that a flood on one port cannot crowd out the meters
_GATHER_S = 0.2  # lines are read in batches: waking up costs more CPU than reading does
_BACKLOG_BYTES = 1024  # a batch this large is no reason to wait: the kernel's buffer could fill
_BROKEN_LINE_S = 2.0  # no talker pauses this long inside a sentence
_MAX_JUNK_BYTES = 64  # of each batch: enough to see what it is, and a wrong baud rate cannot fill the disk
_RATE_WINDOW_S = 5.0

log = logging.getLogger(__name__)


class PortReader(threading.Thread, ABC):
    """`earlier` are stopped readers, whose ports this one may be about to take over."""

    def __init__(self, name: str, settings: PortSettings, inbox: Inbox, earlier: list["PortReader"]) -> None:
        super().__init__(name=name, daemon=True)
        self.settings = settings
        self.stopping = threading.Event()
        self.alive_s = time.monotonic()  # when its loop last came round
        self._inbox = inbox
        self._earlier = [reader for reader in earlier if reader.settings.url == settings.url or reader.name == name]
        self._state = ("opening", "")
        self._data_s: float | None = None
        self._count = 0
        self._rate = (self.alive_s, 0, 0.0)  # when it was last worked out, the count then, and the result

    def run(self) -> None:
        while self._earlier:
            self._earlier.pop().join()
        is_down = False
        while self._goes_on():
            try:
                with Connection(self.settings.endpoint) as connection:
                    is_down = False
                    self._read(connection)
            except PortError as error:
                if not is_down:
                    self._inbox.put(self.name, events.LOST, error.fault)
                is_down = True
                self._set_state(error.fault, str(error).partition(": ")[2])
                self.stopping.wait(RETRY_S)

    def status(self) -> PortStatus:
        now_s = time.monotonic()
        since_s, count, rate_hz = self._rate
        if now_s - since_s >= _RATE_WINDOW_S:
            self._rate = (now_s, self._count, rate_hz := round((self._count - count) / (now_s - since_s), 1))
        return PortStatus(*self._state, rate_hz, None if self._data_s is None else round(now_s - self._data_s, 1))

    @abstractmethod
    def _read(self, connection: Connection) -> None:
        """Return on being stopped, or to have the port opened again."""

    def _goes_on(self) -> bool:
        self.alive_s = time.monotonic()
        return not self.stopping.is_set()

    def _set_state(self, state: str, reason: str = "") -> None:
        if (state, reason) != self._state:
            self._state = (state, reason)
            log.log(
                logging.WARNING if reason else logging.INFO,
                "port %s: %s",
                self.name,
                f"{state}. {reason}" if reason else state,
            )

    def _put_data(self, kind: str, *payloads: str) -> None:
        self._inbox.put(self.name, kind, *payloads)
        self._count += len(payloads)
        self._data_s = time.monotonic()

    def _put_junk(self, junk: bytes) -> None:
        if junk:
            self._inbox.put(self.name, events.JUNK, junk[:_MAX_JUNK_BYTES].hex())


class NmeaReader(PortReader):
    def _read(self, connection: Connection) -> None:
        framer = LineFramer()
        byte_s = line_s = time.monotonic()
        if self._state[0] not in ("silent", "noise"):
            self._state = ("opening", "")
        try:
            while self._goes_on() and self.alive_s - line_s < REOPEN_S:
                if data := self._batch(connection):
                    byte_s = time.monotonic()
                    lines, junk = framer.feed(data)
                    self._put_junk(junk)
                    if lines:
                        line_s = byte_s
                        self._put_data(events.NMEA, *lines)
                        self._set_state("ok")
                    time.sleep(_GATHER_S if len(data) < _BACKLOG_BYTES else len(data) / MAX_BYTES_PER_S)
                elif time.monotonic() - byte_s >= _BROKEN_LINE_S:
                    self._put_junk(framer.cut())
                if self.alive_s - line_s >= SILENT_S:
                    if byte_s > line_s + _BROKEN_LINE_S:
                        self._set_state("noise", "Bytes come but no sentences. Check the baud rate, or swap A and B.")
                    else:
                        self._set_state("silent", "Nothing comes. Check the talker's power and wiring.")
        finally:
            self._put_junk(framer.cut())

    def _batch(self, connection: Connection) -> bytes:
        data = connection.read(0.5)
        # A stream gives all that it has in one read, and UDP one datagram.
        while connection.is_udp and data and len(data) < _BACKLOG_BYTES and (more := connection.read(0)):
            data += more
        return data


class BusReader(PortReader):
    # The sweep, and each address's meter. A reload replaces it whole, with no pause in polling.
    plan: tuple[list[Step], dict[int, str]] = ([], {})

    def _read(self, connection: Connection) -> None:
        settings = self.settings
        timeout_s = settings.timeout_s or DEFAULT_TIMEOUT_S
        master = Master(connection, settings.modbus_framing, timeout_s, settings.pause_s or 0.0, self._record)
        is_shared = False
        while self._goes_on():
            if master.framing == "rtu":
                self._await_quiet(master, is_shared)
            try:
                self._poll(master)
                return
            except AnotherMaster:
                is_shared = True

    def _await_quiet(self, master: Master, is_shared: bool) -> None:
        if not is_shared and self._state[0] not in ("no reply", "bad reply"):
            self._state = ("listening", "")
        traffic = "master" if is_shared else master.listen(LISTEN_S)
        shared_until_s = 0.0
        while self._goes_on():
            if traffic == "master":
                self._set_state("another master", "Something else polls this bus, so we do not. Disconnect it.")
                shared_until_s = self.alive_s + YIELD_S
                time.sleep(_GATHER_S)
            elif self.alive_s >= shared_until_s:
                if traffic == "quiet":
                    return
                self._set_state("noise", "The bus is busy with something unreadable. Is there another master?")
            traffic = master.listen(LISTEN_S)

    def _poll(self, master: Master) -> None:
        poller = Poller(master)
        answered_s = time.monotonic()
        while self._goes_on() and self.alive_s - answered_s < REOPEN_S:
            steps, meters = self.plan
            poller.sweep(steps)
            failed = {address: reply for address, reply in poller.replies.items() if reply.outcome != "data"}
            reason = ", ".join(f"{meters[address]}: {_failure(reply)}" for address, reply in sorted(failed.items()))
            if not steps or any(reply.outcome in ("data", "exception") for reply in poller.replies.values()):
                answered_s = time.monotonic()
            is_dead = failed and len(failed) == len(meters)
            self._set_state(min(reply.outcome for reply in failed.values()) if is_dead else "ok", reason)

    def _record(self, kind: FrameKind, frame: bytes) -> None:
        if kind == "junk":
            self._put_junk(frame)
        elif kind == "request":
            self._inbox.put(self.name, events.TCP_TX if self._is_tcp else events.TX, frame.hex())
        else:
            self._put_data(events.TCP_RX if self._is_tcp else events.RX, frame.hex())

    @cached_property
    def _is_tcp(self) -> bool:
        return self.settings.modbus_framing == "tcp"


def _failure(reply: Reply) -> str:
    if reply.outcome == "exception":
        return f"Modbus exception {reply.exception_code}"
    return "bad CRC" if reply.outcome == "bad reply" else reply.outcome
