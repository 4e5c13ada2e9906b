"""A read-only Modbus master: one request at a time, with every frame reported.

pymodbus builds and checks the frames. Its clients are not used for the exchange, because they throw away the bytes
that show a late reply or another master, and give one error for silence and for a bad CRC.
"""

import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from pymodbus.client import ModbusFrameGenerator
from pymodbus.framer.base import FramerType

from drivers.flowmeters.profile import Read
from drivers.modbus.decode import crc_holds
from drivers.modbus.frames import is_glitch
from drivers.ports.port import Port

Framing = Literal["rtu", "tcp"]
FrameKind = Literal["request", "reply", "junk"]
Traffic = Literal["quiet", "noise", "master"]

# A Modbus TCP gateway waits a second for a meter. To give up sooner only queues the next request behind that one.
DEFAULT_TIMEOUT_S: dict[Framing, float] = {"rtu": 0.3, "tcp": 1.2}
_LONGEST_TIMEOUT_S = 5.0
_REMEMBERED_REQUESTS = 64
GATEWAY_EXCEPTIONS = (10, 11)  # a Modbus TCP gateway saying that the meter behind it did not answer
BUSY = 6  # from a meter, or from a gateway whose queue is full
_MAX_HEARD_BYTES = 2048  # several of the longest frames
MIN_TRAFFIC_BYTES = 8  # one request; fewer are the glitches of an idle line
_TCP_HEADER_BYTES = 6
_REQUEST = re.compile(rb"(?=(.[\x01-\x06].{6}))", re.DOTALL)


class Reply(NamedTuple):
    # "bad reply": bytes came, but no answer to this request. On RTU that is nearly always a bad CRC.
    outcome: Literal["data", "exception", "bad reply", "no reply"]
    data: bytes = b""  # the registers, two bytes each, as on the wire
    exception_code: int = 0


class AnotherMaster(Exception):
    """Somebody else sent a request on this bus."""


class Master:
    """`report` is told each request, each reply that fits its request, and all other bytes. PortError passes through.

    An RTU reply names no register. After "no reply" or "bad reply" the device may still answer, so do not give it
    a read of the same function and length until it has answered another: see drivers.modbus.polling.

    With no `timeout_s`, that of Modbus TCP grows to fit a gateway whose replies come late.
    """

    def __init__(
        self,
        port: Port,
        framing: Framing = "rtu",
        timeout_s: float | None = None,
        pause_s: float = 0.0,
        report: Callable[[FrameKind, bytes], None] = lambda kind, frame: None,
    ) -> None:
        self.framing = framing
        self.report = report
        self._port = port
        self.timeout_s = timeout_s or DEFAULT_TIMEOUT_S[framing]
        self.late_answerers: set[int] = set()  # on Modbus TCP, where a late reply still says whose it is
        self._is_timeout_fixed = timeout_s is not None
        self._character_s = port.endpoint.character_s if port.endpoint.scheme == "serial" else 0.0
        # The serial line standard: 3.5 characters of silence between frames, and never under 1.75 ms.
        self._pause_s = max(pause_s, 3.5 * self._character_s, 0.00175 if self._character_s else 0.0)
        self._transaction = 0
        self._unanswered_s: dict[bytes, float] = {}  # by transaction: when it was sent
        self._tcp_unfinished = b""

    def listen(self, duration_s: float) -> Traffic:
        """Send nothing for this long, and say what was on the bus. Ends early on hearing a master."""
        deadline_s = time.monotonic() + duration_s
        heard = b""
        while data := self._port.read(deadline_s - time.monotonic()):
            heard = heard[-_MAX_HEARD_BYTES:] + data
            if _holds_request(heard[-len(data) - 7 :]):
                self.report("junk", heard)
                return "master"
            if time.monotonic() >= deadline_s:
                break
        if not is_glitch(heard):
            self.report("junk", heard)
        return "noise" if len(heard) >= MIN_TRAFFIC_BYTES else "quiet"

    def wait(self, duration_s: float) -> None:
        """Keep off the bus for a while. Raises AnotherMaster."""
        if self.framing == "tcp":
            self._await_tcp(b"", time.monotonic() + duration_s)
        elif self.listen(duration_s) == "master":
            raise AnotherMaster

    def failure(self, reply: Reply) -> str:
        """In words. Modbus TCP has no CRC."""
        if reply.outcome == "exception":
            return f"Modbus exception {reply.exception_code}"
        return "bad CRC" if (reply.outcome, self.framing) == ("bad reply", "rtu") else reply.outcome

    def read(self, address: int, read: Read, is_reading: bool = True, linger_s: float = 0.0) -> Reply:
        """One request, with no retry. Raises AnotherMaster. Unless `is_reading`, even a good reply is junk.

        It listens for at least `linger_s`. If two replies fit, one is late, and neither is believed.
        """
        self.wait(self._pause_s)
        request = _request(self.framing, address, read)
        if self.framing == "tcp":
            self._transaction = self._transaction % 0xFFFF + 1
            request = self._transaction.to_bytes(2) + request[2:]
        self.report("request", request)
        self._port.write(request)
        if self.framing == "tcp":
            frame, rest = self._exchange_tcp(request, read)
        else:
            frame, rest = self._exchange_rtu(request, read, linger_s)
        if frame:
            self.report("reply" if is_reading else "junk", frame)
        if rest:
            self.report("junk", rest)
        if not frame:
            return Reply("bad reply" if rest else "no reply")
        body = frame[_TCP_HEADER_BYTES:] if self.framing == "tcp" else frame[:-2]
        return Reply("exception", exception_code=body[2]) if body[1] & 0x80 else Reply("data", body[3:])

    def _exchange_rtu(self, request: bytes, read: Read, linger_s: float) -> tuple[bytes, bytes]:
        """The reply to a request that has just been sent, and all else that came."""
        wire_s = time.monotonic() + (13 + 2 * read.words) * self._character_s
        whole = heard = frame = b""
        while data := self._port.read(wire_s + (linger_s if frame else self.timeout_s) - time.monotonic()):
            whole += data
            # Some RS-485 adapters echo what they send, and the line may give a stray byte on either side of that.
            before, echo, after = whole.partition(request)
            heard = after if echo and is_glitch(before) else before + after
            frame = _find_rtu_reply(heard, request, read)
            if (frame and not linger_s) or len(whole) > _MAX_HEARD_BYTES:
                break
        before, _, after = heard.partition(frame) if frame else (heard, b"", b"")
        rest = b"".join(part for part in (before, after) if not is_glitch(part))
        if frame and _find_rtu_reply(rest, request, read):
            frame, rest = b"", heard
        if _holds_request(rest):
            self.report("junk", heard)
            raise AnotherMaster
        return frame, rest

    def _exchange_tcp(self, request: bytes, read: Read) -> tuple[bytes, bytes]:
        """Likewise, but for late replies, which say nothing about this device."""
        sent_s = time.monotonic()
        frame, rest = self._await_tcp(request[:2], sent_s + self.timeout_s)
        if not frame:
            self._unanswered_s = dict(list(self._unanswered_s.items())[-_REMEMBERED_REQUESTS:]) | {request[:2]: sent_s}
            # The start of a frame that never ends would swallow the next reply.
            rest, self._tcp_unfinished = rest + self._tcp_unfinished, b""
        body, forms = frame[_TCP_HEADER_BYTES:], _reply_forms(request[_TCP_HEADER_BYTES], read)
        fits = any(body.startswith(start) and len(body) == size for start, size in forms)
        return (frame, rest) if fits else (b"", rest + frame)

    def _await_tcp(self, transaction: bytes, deadline_s: float) -> tuple[bytes, bytes]:
        """The frame of this transaction, if it comes in time, and the bytes that were no frame."""
        own = rest = b""
        while not own and (data := self._port.read(deadline_s - time.monotonic())):
            frames, junk, self._tcp_unfinished = _tcp_frames(self._tcp_unfinished + data)
            rest = (rest + junk)[:_MAX_HEARD_BYTES]
            for frame in frames:
                if frame[:2] == transaction and not own:
                    own = frame
                else:
                    self._take_late(frame)
            if time.monotonic() >= deadline_s:
                break
        if rest and not transaction:
            self.report("junk", rest)
        return own, rest

    def _take_late(self, frame: bytes) -> None:
        self.report("junk", frame)
        if (sent_s := self._unanswered_s.pop(frame[:2], None)) is not None:
            address, function, code = frame[_TCP_HEADER_BYTES:][:3]
            if not (function & 0x80 and code in (BUSY, *GATEWAY_EXCEPTIONS)):
                self.late_answerers.add(address)
            if not self._is_timeout_fixed:
                self.timeout_s = min(max(self.timeout_s, 1.2 * (time.monotonic() - sent_s)), _LONGEST_TIMEOUT_S)


def _reply_forms(address: int, read: Read) -> tuple[tuple[bytes, int], ...]:
    """How a reply and a refusal start, and their lengths with no header or CRC."""
    data = bytes((address, read.function, 2 * read.words)), 3 + 2 * read.words
    return data, (bytes((address, read.function | 0x80)), 3)


def _find_rtu_reply(heard: bytes, request: bytes, read: Read) -> bytes:
    """The whole frame that answers `request`, wherever it lies among late replies and noise."""
    for start, body_bytes in _reply_forms(request[0], read):
        size, at = body_bytes + 2, heard.find(start)
        while 0 <= at <= len(heard) - size:
            # An echo that lacks only a last byte of zero has a good CRC.
            if crc_holds(frame := heard[at : at + size]) and not request.startswith(frame):
                return frame
            at = heard.find(start, at + 1)
    return b""


def _tcp_frames(data: bytes) -> tuple[list[bytes], bytes, bytes]:
    """The whole frames, the bytes that start none, and the start of the next."""
    frames, junk, at = [], b"", 0
    while len(data) - at >= _TCP_HEADER_BYTES:
        end = at + _TCP_HEADER_BYTES + data[at + 5]
        if any(data[at + 2 : at + 5]) or data[at + 5] < 3:
            junk, at = junk + data[at : at + 1], at + 1
        elif end > len(data):
            break
        else:
            frames.append(data[at:end])
            at = end
    return frames, junk, data[at:]


def _holds_request(heard: bytes) -> bool:
    for frame in (found[1] for found in _REQUEST.finditer(heard)):
        # As a request, a reply of one register has a good CRC if a zero follows, and one of two if it ends in a zero.
        is_reply = (frame[2] == 2 and crc_holds(frame[:7])) or (frame[2] == 4 and frame[4] and frame[1] in (3, 4))
        if crc_holds(frame) and not is_reply:
            return True
    return False


@lru_cache(maxsize=1024)
def _request(framing: Framing, address: int, read: Read) -> bytes:
    """The only place that makes a frame to send: the product cannot write to a meter."""
    frames = ModbusFrameGenerator(FramerType.SOCKET if framing == "tcp" else FramerType.RTU)
    build = {3: frames.read_holding_registers, 4: frames.read_input_registers}[read.function]
    return build(read.address, count=read.words, device_id=address)[0]
