"""From the frames of one bus to whole, checked messages."""

from functools import lru_cache
from math import inf, isnan, nan

from msgspec import Struct
from msgspec.structs import replace

from drivers.can import j1939, nmea2000
from drivers.can.frames import FRAME_BYTES, MAX_IDENTIFIER, MAX_MESSAGE_BYTES, FastPacket, pgn_of
from drivers.can.messages import Layout, Message, Topic
from drivers.can.sentences import order_shown, unwrap

GOOD = "good"
OTHER = "other CAN message"
BAD_FRAME = "bad CAN frame"
BROKEN_PACKET = "broken fast packet"
UNKNOWN_ORDER = "$MXPGN of unknown byte order"

# The two protocols share no PGN but the address claim, so a frame says which it is.
LAYOUTS: dict[int, Layout] = j1939.LAYOUTS | nmea2000.LAYOUTS
_NO_ADDRESS = 254  # of a device that could not claim one; 255 means all devices
_NO_FIX_MS = 30_000  # a receiver's word that it has no fix holds this long
_VARIATION_MS = 3_600_000  # it changes little in an hour's sailing
_VARIATION_SOURCE_MS = 60_000
_MAX_ORDER_VOTES = 10
_GPS, _VARIATION = Topic.GPS, Topic.VARIATION  # looking them up takes a measurable share of a frame's time

Counts = dict[str, int]
Heard = tuple[int, int, Message]  # the PGN, the source address, and what it said


class Listener(Struct):
    """All that must be remembered of one bus, which is plain data and bounded. Bad input is counted, and never raises.

    Bearings come out true, or else unknown. A GPS that says that its fix is lost or simulated gives no position, speed
    or time in any of its messages.
    """

    packets: dict[int, FastPacket] = {}  # by PGN and source
    no_fix_ms: dict[int, int] = {}  # by source: when it last said so
    variation_deg: float = nan
    variation_source: int = _NO_ADDRESS
    variation_ms: float = -inf
    order_votes: int = 0  # below 0 if $MXPGN has its bytes reversed

    def take_frame(self, time_ms: int, text: str, counts: Counts) -> Heard | None:
        """`text` is as in drivers.can.frames."""
        identifier, _, data_hex = text.partition("#")
        try:
            pgn, source = parse_identifier(identifier)
            data = bytes.fromhex(data_hex)
        except ValueError:
            _count(counts, BAD_FRAME)
            return None
        return self._take(time_ms, pgn, source, data, counts)

    def take_sentences(self, time_ms: int, line: str, counts: Counts) -> list[Heard]:
        """For an NMEA 0183 line with $PCDIN or $MXPGN in it."""
        heard = []
        for wrapped in unwrap(line):
            if wrapped is None:
                _count(counts, BAD_FRAME)
                continue
            pgn, source, data, may_be_reversed = wrapped
            if may_be_reversed:
                votes = self.order_votes + order_shown(pgn, data)
                self.order_votes = max(-_MAX_ORDER_VOTES, min(votes, _MAX_ORDER_VOTES))
                if not votes and pgn in LAYOUTS:
                    _count(counts, UNKNOWN_ORDER)
                    continue
                data = data[::-1] if votes < 0 else data
            heard.append(self._take(time_ms, pgn, source, data, counts))
        return [each for each in heard if each]

    def _take(self, time_ms: int, pgn: int, source: int, data: bytes, counts: Counts) -> Heard | None:
        layout = LAYOUTS.get(pgn)
        if layout is None or source >= _NO_ADDRESS:
            _count(counts, OTHER)
            return None
        if layout.is_fast and 0 < len(data) <= FRAME_BYTES:
            key = pgn << 8 | source
            packet = self.packets.get(key) or self.packets.setdefault(key, FastPacket())
            joined, is_broken = packet.add(time_ms, data)
            if is_broken:
                _count(counts, BROKEN_PACKET)
            if joined is None:
                return None
            data = joined
        if not layout.size <= len(data) <= (MAX_MESSAGE_BYTES if layout.is_fast else FRAME_BYTES):
            _count(counts, BAD_FRAME)
            return None
        message = layout.read(data)
        if message is None:
            _count(counts, OTHER)
            return None
        counts[GOOD] = counts.get(GOOD, 0) + 1
        if message.topic is _GPS:
            message = self._with_fix_checked(time_ms, source, message)
        elif message.topic is _VARIATION:
            self._note_variation(time_ms, source, message.readings[0][1])
        return pgn, source, self._made_true(time_ms, message) if message.is_magnetic else message

    def _with_fix_checked(self, time_ms: int, source: int, message: Message) -> Message:
        if message.has_fix:
            self.no_fix_ms.pop(source, None)
        elif message.has_fix is False:
            self.no_fix_ms[source] = time_ms
        elif time_ms - self.no_fix_ms.get(source, -inf) <= _NO_FIX_MS:
            return Message(Topic.GPS, tuple((name, nan) for name, _ in message.readings))
        return message

    def _note_variation(self, time_ms: int, source: int, variation_deg: float) -> None:
        is_leading = source == self.variation_source or time_ms - self.variation_ms > _VARIATION_SOURCE_MS
        if is_leading and not isnan(variation_deg):
            self.variation_deg, self.variation_source, self.variation_ms = variation_deg, source, time_ms

    def _made_true(self, time_ms: int, message: Message) -> Message:
        *others, (name, magnetic_deg) = message.readings
        variation_deg = self.variation_deg if time_ms - self.variation_ms <= _VARIATION_MS else nan
        return replace(message, readings=(*others, (name, (magnetic_deg + variation_deg) % 360)), is_magnetic=False)


@lru_cache(maxsize=4096)
def parse_identifier(identifier_hex: str) -> tuple[int, int]:
    """The PGN and the source. Raises ValueError."""
    identifier = int.from_bytes(bytes.fromhex(identifier_hex))
    if len(identifier_hex) != 8 or identifier > MAX_IDENTIFIER:
        raise ValueError(identifier_hex)
    return pgn_of(identifier), identifier & 0xFF


@lru_cache(maxsize=4096)
def is_used(identifier_hex: str) -> bool:
    try:
        return parse_identifier(identifier_hex)[0] in LAYOUTS
    except ValueError:
        return False


def _count(counts: Counts, outcome: str) -> None:
    counts[outcome] = counts.get(outcome, 0) + 1
