"""Reading NMEA lines from a port."""

import time

from drivers.nmea0183.framer import LineFramer
from drivers.ports.port import Port
from edge.gateway.ports.reader import GATHER_S, REOPEN_S, PortReader
from edge.records import events

SILENT_S = 10.0
MAX_BYTES_PER_S = 100_000  # of NMEA, so that a flood on one port cannot crowd out the meters
_BACKLOG_BYTES = 1024  # a batch this large is no reason to wait: the kernel's buffer could fill
_BROKEN_LINE_S = 2.0  # no talker pauses this long inside a sentence


class NmeaReader(PortReader):
    """Puts each whole line in the inbox, and a sample of any bytes that are no line. It never writes to the port."""

    def _read(self, port: Port) -> None:
        framer = LineFramer()
        byte_s = line_s = time.monotonic()
        if self._state[0] not in ("silent", "noise"):
            self._state = ("opening", "")
        try:
            while self._goes_on() and self.alive_s - line_s < REOPEN_S:
                if data := self._batch(port):
                    byte_s = time.monotonic()
                    lines, junk = framer.feed(data)
                    self._put_junk(junk)
                    if lines:
                        line_s = byte_s
                        self._put_data(events.NMEA, *lines)
                        self._set_state("ok")
                    time.sleep(GATHER_S if len(data) < _BACKLOG_BYTES else len(data) / MAX_BYTES_PER_S)
                elif time.monotonic() - byte_s >= _BROKEN_LINE_S:
                    self._put_junk(framer.cut())
                if self.alive_s - line_s >= SILENT_S:
                    if byte_s > line_s + _BROKEN_LINE_S:
                        self._set_state("noise", "Bytes come but no sentences. Check the baud rate, or swap A and B.")
                    else:
                        self._set_state("silent", "Nothing comes. Check the talker's power and wiring.")
        finally:
            self._put_junk(framer.cut())

    def _batch(self, port: Port) -> bytes:
        data = port.read(0.5)
        # A stream gives all that it has in one read, and UDP one datagram.
        while port.is_udp and data and len(data) < _BACKLOG_BYTES and (more := port.read(0)):
            data += more
        return data
