"""NMEA 2000 inside NMEA 0183 sentences: $PCDIN carries whole messages, and $MXPGN frames."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import xor
from typing import NamedTuple

from drivers.can.frames import FRAME_BYTES, MAX_MESSAGE_BYTES, frame_index

_START = re.compile(r"\$(?:PCDIN|MXPGN),")
_DATA = rf"(?P<data>(?:[0-9A-F]{{2}}){{1,{MAX_MESSAGE_BYTES}}})"
_SENTENCE = re.compile(
    rf"\$(?P<body>(?:PCDIN|MXPGN),(?P<pgn>0[0-3][0-9A-F]{{4}}),(?:\w*,|(?P<flags>[0-9A-F]{{2}}))"
    rf"(?P<source>[0-9A-F]{{2}}),{_DATA})\*(?P<checksum>[0-9A-F]{{2}})",
    re.IGNORECASE | re.ASCII,
)
_SENT_BY_US = 0x80  # in $MXPGN: a computer asks the multiplexer to send this, and the address is its destination
# These PGNs end in two spare bytes, which are all ones.
_PADDED = frozenset({127245, 127251, 127258, 127488, 128259, 129026, 130306, 65266})
_FAST_LENGTHS = {127489: 26, 127497: 9, 129029: 43}


class Wrapped(NamedTuple):
    pgn: int
    source: int
    data: bytes
    may_be_reversed: bool  # ShipModul sends the last byte of $MXPGN first, and other makers do not


def is_wrapped(line: str) -> bool:
    return "$PCDIN," in line or "$MXPGN," in line


def unwrap(line: str) -> Iterator[Wrapped | None]:
    """What each such sentence in a line carries. None stands for one that is cut short or has a bad checksum."""
    for start in _START.finditer(line):
        found = _SENTENCE.match(line, start.start())
        if not found or int(found["checksum"], 16) != reduce(xor, found["body"].encode()):
            yield None
        elif not int(found["flags"] or "0", 16) & _SENT_BY_US:
            pgn, source = int(found["pgn"], 16), int(found["source"], 16)
            yield Wrapped(pgn, source, bytes.fromhex(found["data"]), found["flags"] is not None)


def order_shown(pgn: int, data: bytes) -> int:
    """1 if a frame makes sense only as it is, -1 if only with its bytes reversed, and 0 if it does not tell."""
    return _fits(pgn, data) - _fits(pgn, data[::-1]) if len(data) == FRAME_BYTES else 0


def _fits(pgn: int, frame: bytes) -> bool:
    if pgn in _FAST_LENGTHS:
        return frame_index(frame) == 0 and frame[1] == _FAST_LENGTHS[pgn]
    return pgn in _PADDED and frame.endswith(b"\xff\xff")
