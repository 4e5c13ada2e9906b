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
from drivers.ports.port import Port

Framing = Literal["rtu", "tcp"]
FrameKind = Literal["request", "reply", "junk"]
Traffic = Literal["quiet", "noise", "master"]

DEFAULT_TIMEOUT_S = 0.3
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
    """

    def __init__(
        self,
        port: Port,
        framing: Framing = "rtu",
        timeout_s: float = DEFAULT_TIMEOUT_S,
        pause_s: float = 0.0,
        report: Callable[[FrameKind, bytes], None] = lambda kind, frame: None,
    ) -> None:
        self.framing = framing
        self.report = report
        self._port = port
        self._timeout_s = timeout_s
        self._character_s = port.endpoint.character_s if port.endpoint.scheme == "serial" else 0.0
        # The serial line standard: 3.5 characters of silence between frames, and never under 1.75 ms.
        self._pause_s = max(pause_s, 3.5 * self._character_s, 0.00175 if self._character_s else 0.0)
        self._transaction = 0

    def listen(self, duration_s: float) -> Traffic:
        """Send nothing for this long, and say what was on the bus. Ends early on hearing a master."""
        deadline_s = time.monotonic() + duration_s
        heard = b""
        while data := self._port.read(deadline_s - time.monotonic()):
            heard = heard[-_MAX_HEARD_BYTES:] + data
            if self._holds_request(heard[-len(data) - 7 :]):
                self.report("junk", heard)
                return "master"
            if time.monotonic() >= deadline_s:
                break
        if heard:
            self.report("junk", heard)
        return "noise" if len(heard) >= MIN_TRAFFIC_BYTES else "quiet"

    def wait(self, duration_s: float) -> None:
        """Keep off the bus for a while. Raises AnotherMaster."""
        if self.listen(duration_s) == "master":
            raise AnotherMaster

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
        wire_s = time.monotonic() + (13 + 2 * read.words) * self._character_s
        heard = frame = b""
        while data := self._port.read(wire_s + (linger_s if frame else self._timeout_s) - time.monotonic()):
            heard += data
            frame = self._find_reply(heard, request, read)
            if (frame and not linger_s) or len(heard) > _MAX_HEARD_BYTES:
                break
        # Some RS-485 adapters echo what they send.
        heard = heard.removeprefix(request)
        rest = heard.replace(frame, b"", 1)
        if frame and rest and self._find_reply(rest, request, read):
            frame, rest = b"", heard
        if self._holds_request(rest):
            self.report("junk", heard)
            raise AnotherMaster
        if frame:
            self.report("reply" if is_reading else "junk", frame)
        if rest:
            self.report("junk", rest)
        if not frame:
            return Reply("bad reply" if rest else "no reply")
        body = frame[_TCP_HEADER_BYTES:] if self.framing == "tcp" else frame[:-2]
        return Reply("exception", exception_code=body[2]) if body[1] & 0x80 else Reply("data", body[3:])

    def _find_reply(self, heard: bytes, request: bytes, read: Read) -> bytes:
        """The whole frame that answers `request`, wherever it lies among late replies and noise."""
        is_tcp = self.framing == "tcp"
        address = request[_TCP_HEADER_BYTES if is_tcp else 0]
        for start, body_bytes in (
            (bytes((address, read.function, 2 * read.words)), 3 + 2 * read.words),
            (bytes((address, read.function | 0x80)), 3),
        ):
            head = request[:4] + body_bytes.to_bytes(2) + start if is_tcp else start
            size = body_bytes + (_TCP_HEADER_BYTES if is_tcp else 2)
            at = heard.find(head)
            while 0 <= at <= len(heard) - size:
                if is_tcp or crc_holds(heard[at : at + size]):
                    return heard[at : at + size]
                at = heard.find(head, at + 1)
        return b""

    def _holds_request(self, heard: bytes) -> bool:
        if self.framing == "tcp" or not heard:
            return False
        # A reply of one register that is followed by a zero byte has a good CRC as a request, too.
        frames = (found[1] for found in _REQUEST.finditer(heard))
        return any(crc_holds(frame) and not (frame[2] == 2 and crc_holds(frame[:7])) for frame in frames)


@lru_cache(maxsize=1024)
def _request(framing: Framing, address: int, read: Read) -> bytes:
    """The only place that makes a frame to send: the product cannot write to a meter."""
    frames = ModbusFrameGenerator(FramerType.SOCKET if framing == "tcp" else FramerType.RTU)
    build = {3: frames.read_holding_registers, 4: frames.read_input_registers}[read.function]
    return build(read.address, count=read.words, device_id=address)[0]
