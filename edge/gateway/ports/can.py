"""Reading NMEA 2000 or J1939 from a port."""

import time

from drivers.can.receiver import Received, Receiver
from drivers.can.thinning import thinned
from drivers.ports.port import Port
from edge.gateway.ports.reader import GATHER_S, REOPEN_S, PortReader
from edge.records import events

SILENT_S = 10.0
_BROKEN_LINE_S = 2.0  # no gateway pauses this long inside a line
_NOISE = "Bytes come but no CAN frames. Check the baud rate, and set the gateway to send RAW or ASCII text."
_SILENT = (
    "Nothing that edge uses comes. This is normal while the ignition is off. Otherwise check the wiring and the bit "
    "rate. The iKonvert and NGT-1 gateways are unsupported, because they must be written to."
)


class CanReader(PortReader):
    """Puts the frames that are used in the inbox, and a sample of any junk. It never writes to the port."""

    def _read(self, port: Port) -> None:
        receiver = Receiver(port)
        byte_s = heard_s = time.monotonic()
        if self._state[0] not in ("silent", "noise", "unsupported"):
            self._state = ("opening", "")
        try:
            while self._goes_on() and self.alive_s - heard_s < REOPEN_S:
                if (received := receiver.read()) is not None:
                    byte_s = self.alive_s
                    heard_s = byte_s if received.is_heard else heard_s
                    self._put(received)
                elif self.alive_s - byte_s >= _BROKEN_LINE_S:
                    self._put_junk(receiver.text.cut())
                if self.alive_s - max(heard_s, byte_s) >= SILENT_S:
                    self._set_state("silent", _SILENT)
                elif byte_s - heard_s >= SILENT_S and self._state[0] != "unsupported":
                    self._set_state("noise", _NOISE)
                time.sleep(GATHER_S)
        finally:
            self._put_junk(receiver.text.cut())

    def _put(self, received: Received) -> None:
        self._put_junk(received.junk)
        if frames := thinned(received.frames):
            self._put_data(events.CAN, *frames)
        if received.sentences:
            self._put_data(events.NMEA, *received.sentences)
        if received.unsupported:
            self._set_state("unsupported", f"It carries {received.unsupported}.")
        elif received.is_heard:
            self._set_state("ok")
