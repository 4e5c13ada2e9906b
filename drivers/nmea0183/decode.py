"""From a line of NMEA 0183 to checked sentences."""

import re
from datetime import date
from functools import lru_cache, reduce
from operator import xor
from typing import TYPE_CHECKING

from msgspec import Struct

from drivers.nmea0183.sentences import GILL, SENTENCES, Fields, Readings

if TYPE_CHECKING:
    from drivers.nmea0183.fields import Parsed

GOOD = "good"
OTHER = "other sentence"
BAD_CHECKSUM = "bad checksum"
CUT = "cut short"
BAD_FIELD = "bad field"
NOT_NMEA = "not NMEA"

DAY_MS = 86_400_000
_EPOCH_DAY = date(1970, 1, 1).toordinal()
# The start mark, the address, the rest of the body, Gill's end mark or the star, and the checksum.
_SENTENCE = re.compile(r"([$!\x02])([A-Z0-9]{1,10})(,[^$!*\x02\x03]*)(?:([*\x03])([0-9A-Fa-f]{0,2}))?")
# The source in a tag block, by which IEC 61162-450 tells apart devices that share a talker.
_SENDER = re.compile(r"\\(?:[^\\*]*,)?s:([^\\,*]{1,32})[^\\]*\\")
_TIME_FIELD = {"RMC": 1, "GGA": 1, "ZDA": 1, "GLL": 5}
# The field that says that a simulator made a fix or that someone typed it in, and what it then holds.
_MADE_UP = {"RMC": (12, ("S", "M")), "GLL": (7, ("S", "M")), "VTG": (9, ("S", "M")), "GGA": (6, ("8", "7"))}
_FROM_A_RECEIVER = ("RMC", "GGA", "GLL", "VTG", "ZDA")
_MADE_UP_FOR_MS = 5000
_MAX_RECEIVERS = 64


class Sentence(Struct, frozen=True, gc=False):
    outcome: str  # GOOD, or why it gives nothing
    address: str = ""  # talker and type, such as "GPRMC"
    readings: Readings = ()
    source: str = ""  # sentences of one sender, talker and rank are taken to come from one instrument
    rank: int = 0
    unchecked_fields: int = 0  # how many fields it has, if it came with no checksum
    time_of_day_ms: int | None = None
    day: int | None = None  # since 1970
    is_made_up: bool = False  # by a simulator, or typed in: its time is then no better than its position
    has_mode: bool = False  # it says whether it is made up, as older editions of the standard do not
    sender: str = ""  # from its tag block


_NOT_NMEA = (Sentence(NOT_NMEA),)
# Each sentence in a line as its start mark, address, the rest of its body, its end mark and its checksum.
split_line = _SENTENCE.findall


# Headings, depths and shaft speeds repeat the same few lines for minutes on end.
@lru_cache(maxsize=4096)
def decode_line(line: str) -> tuple[Sentence, ...]:
    """Every sentence in a line, which may have junk before them and several glued together."""
    found = split_line(line)
    if len(found) == 1:
        return (_decode(line, *found[0]),)
    return tuple([_decode(line, *parts) for parts in found]) or _NOT_NMEA


def sender_of(line: str) -> str:
    """The `s:` of a line's tag block, if it has one."""
    return tag[1] if "\\" in line and (tag := _SENDER.search(line)) else ""


def _decode(line: str, start: str, address: str, rest: str, end: str, checksum: str) -> Sentence:
    name = GILL if start == "\x02" else address[2:]
    kind = SENTENCES.get(name)
    if kind is None or (address[0] == "P" and name != GILL):
        return Sentence(OTHER, address)
    body = address + rest
    if name == GILL:
        address = GILL + address
    if checksum:
        # Some devices drop the checksum's leading zero.
        if int(checksum, 16) != reduce(xor, body.encode("latin-1", "replace")):
            return Sentence(BAD_CHECKSUM, address)
        fields, unchecked_fields = body.split(","), 0
    else:
        fields = body.rstrip().split(",")
        unchecked_fields = len(fields) - 1
        if end or name == GILL or unchecked_fields < kind.whole_fields or not line.endswith(body):
            return Sentence(CUT, address)
        if kind.whole_end and not kind.whole_end.search(body.rstrip()):
            return Sentence(CUT, address)
    try:
        readings = kind.read(fields)
    except (ValueError, LookupError):
        return Sentence(BAD_FIELD, address)
    sender = sender_of(line)
    source = f"{sender}{address[:-3] if name != GILL else address}{kind.rank}"
    mode = fields[mark[0]] if (mark := _MADE_UP.get(name)) and len(fields) > mark[0] else ""
    is_made_up = mark is not None and mode in mark[1]
    time_ms, day = _clock(name, fields) if name in _TIME_FIELD and not is_made_up else (None, None)
    return Sentence(
        GOOD, address, readings, source, kind.rank, unchecked_fields, time_ms, day, is_made_up, bool(mode), sender
    )


def _clock(name: str, f: Fields) -> tuple[int | None, int | None]:
    """The time of day and the day, as far as the sentence has them."""
    try:
        text = f[_TIME_FIELD[name]]
        hours, minutes = divmod(int(text[:4]), 100)
        seconds = float(text[4:])
    except (ValueError, IndexError):
        return None, None
    if not (0 <= hours < 24 and minutes < 60 and 0 <= seconds < 61 and text[6:7] in ("", ".")):
        return None, None
    # A leap second stays in its own minute.
    time_ms = hours * 3_600_000 + minutes * 60_000 + min(round(seconds * 1000), 59_999)
    if name == "RMC" and f[2] == "A" and len(f) > 9 and len(f[9]) == 6:
        return time_ms, _day(f[9][:2], f[9][2:4], f[9][4:])
    return time_ms, _day(*f[2:5]) if name == "ZDA" and len(f) > 4 else None


@lru_cache(maxsize=16)
def _day(day: str, month: str, year: str) -> int | None:
    try:
        full_year = int(year) if len(year) == 4 else int(year) + (1900 if int(year) >= 70 else 2000)
        # Clocks that were never set start in 1970, or at the GPS epoch in 1980.
        return date(full_year, int(month), int(day)).toordinal() - _EPOCH_DAY if 1980 < full_year < 2070 else None
    except (ValueError, OverflowError):
        return None


def utc_ms(line: str) -> int | None:
    """The date and time that an RMC with a fix, or a ZDA, claims. Old receivers can be 1,024 weeks out."""
    for sentence in decode_line(line):
        if sentence.day is not None and sentence.time_of_day_ms is not None:
            return sentence.day * DAY_MS + sentence.time_of_day_ms
    return None


class Simulators(Struct):
    """The receivers that have just said that their fix is made up. Their ZDA has no such mark, nor has an older RMC.

    One receiver may use several talkers, so another talker of the same sender counts only if it has a mode of its own.
    """

    until_ms: dict[str, int] = {}  # by port and sender, and by those and the talker

    def made_up(self, time_ms: int, port: str, sentence: Sentence) -> bool:
        """Give it each good sentence in turn. Returns whether this one's fix or time is made up."""
        if not (sentence.is_made_up or (self.until_ms and sentence.address[2:] in _FROM_A_RECEIVER)):
            return False
        sender = f"{port} {sentence.sender}"
        talker = f"{sender} {sentence.address[:2]}"
        if len(self.until_ms) >= 2 * _MAX_RECEIVERS:
            self.until_ms.clear()
        self.until_ms = {key: until_ms for key, until_ms in self.until_ms.items() if time_ms <= until_ms}
        if sentence.is_made_up:
            self.until_ms[sender] = self.until_ms[talker] = time_ms + _MADE_UP_FOR_MS
        return (talker if sentence.has_mode else sender) in self.until_ms


class ChecksumHistory(Struct):
    """How one sentence on one port usually arrives, so that a cut line can be told from a plain device's."""

    fields: int = 0
    unchecked_allowed_after: int = 0

    def accepts(self, sentence: "Sentence | Parsed") -> bool:
        if not sentence.unchecked_fields:
            # Should the device be swapped for one with no checksums, it is believed after this many lines.
            self.unchecked_allowed_after = 20
            return True
        is_shorter, self.fields = sentence.unchecked_fields < self.fields, sentence.unchecked_fields
        if self.unchecked_allowed_after:
            self.unchecked_allowed_after -= 1
            return False
        return not is_shorter
