"""Bytes to whole NMEA lines."""

import re

MAX_LINE_BYTES = 1024  # the standard allows 82; tag blocks and makers' own sentences run longer
# A sentence, an encapsulated sentence, a tag block or a Gill frame, with no control byte but tab, STX and ETX.
_SENTENCE = re.compile(rb"[$!\\\x02][^\x00\x01\x04-\x08\x0a-\x1f]*\Z")
_DATAGRAM_HEADER = b"UdPbC\0"  # IEC 61162-450 puts it before the sentences of each datagram


class LineFramer:
    """Gives only lines whose start and end it saw. All else is junk, and no more than one line is ever held."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._is_overlong = False

    def feed(self, data: bytes) -> tuple[list[str], bytes]:
        """The lines that `data` completes, as Latin-1 without their ends, and the bytes that were thrown away."""
        *ended, self._unfinished = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        lines, junk = [], []
        for line in ended:
            if self._is_overlong or len(line) > MAX_LINE_BYTES:
                self._is_overlong = False
                junk.append(line)
            elif line and (sentence := _SENTENCE.search(line)):
                lines.append(sentence[0].decode("latin-1"))
                junk.append(line[: sentence.start()].removesuffix(_DATAGRAM_HEADER))
            else:
                junk.append(line)
        if len(self._unfinished) > MAX_LINE_BYTES:
            junk.append(self.cut())
            self._is_overlong = True
        return lines, b"".join(junk)

    def cut(self) -> bytes:
        """The stream broke here. Give up the unfinished line, so that it is not joined to the tail of another."""
        unfinished, self._unfinished, self._is_overlong = self._unfinished, b"", False
        return unfinished
