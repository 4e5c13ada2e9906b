"""The lines in which gateways and loggers write CAN frames, and the forms that we know but do not read."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from drivers.can.frames import FRAME_BYTES, frame_text
from drivers.can.listener import LAYOUTS, is_used


class TextForm(NamedTuple):
    """`pattern` has the groups `stamp` and `bus`, which may be empty.

    `frame` gives the line's frame as in drivers.can.frames, or "" if we do not use it. It raises ValueError if the line
    contradicts itself.
    """

    name: str
    pattern: re.Pattern[str]
    frame: Callable[[re.Match[str]], str]


def _by_identifier(found: re.Match[str]) -> str:
    identifier, data = found.group("identifier", "data")
    if data is None or not is_used(identifier):
        return ""
    data = data.replace(" ", "")
    if len(data) > 2 * FRAME_BYTES:
        raise ValueError("too long for a frame")
    return f"{identifier}#{data}".upper()


def _with_length(found: re.Match[str]) -> str:
    frame = _by_identifier(found)
    if frame and len(frame.partition("#")[2]) != 2 * int(found["length"]):
        raise ValueError("cut short")
    return frame


def _canboat(found: re.Match[str]) -> str:
    if (pgn := int(found["pgn"])) not in LAYOUTS:
        return ""
    data, source = found["data"].replace(",", "").upper(), int(found["source"])
    if len(data) != 2 * int(found["length"]) or source > 255:
        raise ValueError("cut short")
    return frame_text(pgn, source, data, int(found["priority"]))


def _actisense(found: re.Match[str]) -> str:
    if (pgn := int(found["pgn"], 16)) not in LAYOUTS:
        return ""
    data = found["data"].upper()
    if LAYOUTS[pgn].is_fast and len(data) <= 2 * FRAME_BYTES:
        raise ValueError("a whole message that was cut would pass for a frame")
    return frame_text(pgn, int(found["source"], 16), data, int(found["priority"]))


def _form(name: str, pattern: str, frame: Callable[[re.Match[str]], str]) -> TextForm:
    return TextForm(name, re.compile(rf"\s*{pattern}\s*\Z".replace(r"\h", "[0-9A-Fa-f]"), re.ASCII), frame)


_CANDUMP_STAMP = r"(?:\((?P<stamp>[\d.: -]+)\)\s+)?"
_IDENTIFIER = r"(?P<identifier>\h{8}|\h{3})"
FORMS = (
    # After the # may come R for a remote frame, or a second # for CAN FD.
    _form(
        "candump",
        rf"{_CANDUMP_STAMP}(?P<bus>[\w.-]+) {_IDENTIFIER}#(?:(?P<data>\h*)|[R#]\h*)(?:_\h)?(?: [RT])?",
        _by_identifier,
    ),
    _form(
        "candump",
        rf"{_CANDUMP_STAMP}(?:(?P<bus>[\w.-]+)\s+(?:[RT]X [B-] [E-]\s+)?|<0x){_IDENTIFIER}>?\s+\[(?P<length>\d\d?)\] ?"
        r"(?:\s*remote request|(?P<data>(?: \h\h)*))(?:\s+'.*'|\s+ERRORFRAME)?",
        _with_length,
    ),
    _form(
        "canboat",
        r"(?P<stamp>[\d.:TZ +-]*)(?P<bus>),(?P<priority>[0-7]),(?P<pgn>\d{5,6}),(?P<source>\d{1,3}),\d{1,3},"
        r"(?P<length>\d{1,4})(?P<data>(?:,\h\h)+),?",
        _canboat,
    ),
    # Actisense's RAW ASCII is the same. T marks a frame that the gateway put on the bus for another program.
    _form(
        "Yacht Devices RAW",
        rf"(?P<stamp>\d\d:\d\d:\d\d\.\d+)(?P<bus>) [RT] {_IDENTIFIER}(?P<data>(?: \h\h)*)",
        _by_identifier,
    ),
    _form(
        "Actisense N2K ASCII",
        r"A(?P<stamp>\d{6}(?:\.\d+)?)(?P<bus>) (?P<source>\h\h)\h\h(?P<priority>[0-7]) (?P<pgn>\h{5}) (?P<data>\h+)",
        _actisense,
    ),
)

_MUST_BE_WRITTEN_TO = "This gateway is unsupported, because it must be written to"
_CONVERT = "This format is unsupported. Convert it to a candump log"
_UNSUPPORTED = {
    r"[!$]PDGY,\d": f"NMEA 2000 from a Digital Yacht iKonvert. {_MUST_BE_WRITTEN_TO}",
    r"(?s)\x10\x02[\x93\xa0].{4,250}?\x10\x03": f"NMEA 2000 from an Actisense NGT-1. {_MUST_BE_WRITTEN_TO}",
    r"(?s)\x10\x02[\x95\xd0].{4,250}?\x10\x03\x10\x02": "NMEA 2000 in Actisense's binary form, which is unsupported",
    r"(?m)^T[01][0-9A-F]{7}8[0-9A-F]{16}": "CAN from an SLCAN adapter, which is unsupported unless `slcand` runs it",
    r'(?m)^\{.*"pgn": ?\d': "NMEA 2000 as JSON, which is unsupported. Use the raw log that it was made from",
    r'(;|\t|, |",")[0-7]\1(?:12\d|130)\d{3}\1\d{1,3}(?:\1)255\1': (
        "a CAN log in the canboat format that a spreadsheet has changed. Use the original"
    ),
    r"(?m)^base (?:hex|dec) +timestamps|\ALOGG": f"a Vector CAN log. {_CONVERT}",
    r"\A;\$FILEVERSION": f"a PEAK CAN trace. {_CONVERT}",
    r"\A(?:MDF     |UnFinMF )": f"an MDF log, as CAN loggers write. {_CONVERT}",
    r"\A(?:Time Stamp,ID,Extended,|timestamp,arbitration_id,|TimestampEpoch;BusChannel;)": f"a CAN log. {_CONVERT}",
}


def match_line(line: str) -> tuple[TextForm, re.Match[str]] | None:
    return next(((form, found) for form in FORMS if (found := form.pattern.match(line))), None)


def usual_form(lines: Sequence[str]) -> TextForm | None:
    """The form of a CAN log with these lines. None if under a quarter of them are frames."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    forms = Counter(matched[0] for matched in map(match_line, lines) if matched)
    return forms.most_common(1)[0][0] if forms and 4 * forms.total() >= len(lines) else None


def unsupported_form(text: str) -> str:
    """What some bytes are, read as Latin-1, if they are CAN in a form that we do not read. Else empty."""
    return next((what for pattern, what in _UNSUPPORTED.items() if re.search(pattern, text)), "")
