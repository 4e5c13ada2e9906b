"""The frames that have arrived on an open port, be it SocketCAN or a gateway that sends text."""

from contextlib import suppress
from typing import NamedTuple

from drivers.can.listener import LAYOUTS
from drivers.can.sentences import unwrap
from drivers.can.text import FORMS, match_line, unsupported_form
from drivers.nmea0183.framer import MAX_LINE_BYTES, LineFramer
from drivers.ports.can import waiting_frames
from drivers.ports.endpoint import PortError
from drivers.ports.port import Port

# For one call. Five calls a second take twice what a full bus at 500 kbit/s can carry.
_MAX_FRAMES = 1600
_MAX_BYTES = 80_000
_SAMPLE_BYTES = 2000


class Received(NamedTuple):
    frames: list[str]  # as in drivers.can.frames
    sentences: list[str]  # NMEA 0183, which may be $PCDIN or $MXPGN
    junk: bytes
    is_heard: bool  # there was a frame or a sentence, whether or not it is of use
    unsupported: str = ""  # what the port carries, if it is something that we know and do not read


class GatewayText:
    """A gateway's bytes to frames, in whichever form it writes them. No more than one line is ever held."""

    def __init__(self) -> None:
        self._unfinished = ""
        self._form = FORMS[0]
        self._is_first_line = True
        self._buses: set[str] = set()
        self.frame_lines = 0  # so far, whether or not they are of use

    @property
    def form_name(self) -> str:
        return self._form.name

    def feed(self, data: bytes) -> Received:
        text = self._unfinished + data.decode("latin-1")
        *lines, unfinished = text.replace("\r", "\n").split("\n")
        self._unfinished = unfinished[: MAX_LINE_BYTES + 1]
        frames, others, is_heard = [], [], False
        for line in filter(None, lines):
            if (frame := self._frame(line)) is None:
                others.append(line)
            else:
                frames += [frame] if frame else []
                is_heard = True
            self._is_first_line = False
        self.frame_lines += len(lines) - lines.count("") - len(others)
        if len(self._buses) > 1:  # twin engines can have one address on two buses, and would be mixed
            return Received([], [], b"", False, "several buses at once, which is unsupported. Give each its own port")
        if not is_heard and (what := unsupported_form(text[:_SAMPLE_BYTES])):
            return Received([], [], data, False, what)
        sentences, junk = LineFramer().feed("".join(f"{line}\n" for line in others).encode("latin-1"))
        junk += data if len(unfinished) > MAX_LINE_BYTES else b""
        return Received(frames, list(filter(_is_of_use, sentences)), junk, is_heard or bool(sentences))

    def cut(self) -> bytes:
        """The stream broke here. Give up the unfinished line, so that it is not joined to the tail of another."""
        unfinished, self._unfinished, self._is_first_line = self._unfinished, "", True
        return unfinished.encode("latin-1")

    def _frame(self, line: str) -> str | None:
        """Empty for a frame that we do not use, and None for a line that is no frame."""
        if len(line) > MAX_LINE_BYTES:
            return None
        if (found := self._form.pattern.match(line)) is None:
            if (matched := match_line(line)) is None:
                return None
            self._form, found = matched
        if found["bus"] and not self._is_first_line and len(self._buses) < 2:  # the first may lack its start
            self._buses.add(found["bus"])
        try:
            return self._form.frame(found)
        except ValueError:
            return None


class Receiver:
    """Reads a port, and never writes to it."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self.text = GatewayText()

    def read(self) -> Received | None:
        """All that waits, or None if nothing does. Raises PortError."""
        port = self._port
        if port.endpoint.scheme == "can":
            frames = waiting_frames(port.endpoint, port.fileno(), _MAX_FRAMES)
            return Received(frames, [], b"", True) if frames else None
        data = bytearray(port.read(0))
        # A serial port gives 4 kB at a time, and UDP one datagram. An error waits for the next call.
        with suppress(PortError):
            while data and len(data) < _MAX_BYTES and (more := port.read(0)):
                data += more
        return self.text.feed(bytes(data)) if data else None


def _is_of_use(sentence: str) -> bool:
    wrapped = list(unwrap(sentence))
    return not wrapped or any(each is None or each.pgn in LAYOUTS for each in wrapped)
