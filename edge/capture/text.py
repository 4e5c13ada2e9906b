"""A capture's lines. The origin and the config are in comments, which release 0.1.0 passes over."""

import msgspec

from edge.capture.recordings.stamps import parse_event
from edge.records.events import BOOT, GATEWAY, SETTINGS, Event

_ORIGIN, _CONFIG, _CONFIG_PART = "# origin ", "# config ", "# config+ "
_PART_CHARS = 8_000  # readers skip a line of twice this
_MAX_PARTS = 200


class Origin(msgspec.Struct, frozen=True):
    """Where a file belongs, whatever it is called and whatever the clock said."""

    vessel: str
    run: str  # the boot id of the process that wrote it
    after: str  # that of the run before, on the same disk; empty if there was none
    file: int = 0  # rises within a run


def origin_line(origin: Origin) -> str:
    return f"{_ORIGIN}{msgspec.json.encode(origin).decode()}\n"


def parse_origin(line: str) -> Origin | None:
    try:
        return msgspec.json.decode(line.removeprefix(_ORIGIN), type=Origin) if line.startswith(_ORIGIN) else None
    except (msgspec.DecodeError, RecursionError):
        return None


def config_lines(settings: str) -> str:
    """`settings` is the payload of a SETTINGS event."""
    *parts, last = (settings[at : at + _PART_CHARS] for at in range(0, len(settings), _PART_CHARS))
    return "".join(f"{_CONFIG_PART}{part}\n" for part in parts) + f"{_CONFIG}{last}\n"


class CaptureParser:
    """Lines to events, in batches of any size.

    A config becomes a SETTINGS event with the time of the next event. It goes before that event, but after a BOOT,
    because the clock's first step applies only from the BOOT on.
    """

    def __init__(self) -> None:
        self.damaged_lines = 0
        self._parts: list[str] = []
        self._settings = ""

    @property
    def is_between_events(self) -> bool:
        """Whether another parser could carry on from here."""
        return not (self._parts or self._settings)

    def parse(self, lines: list[str]) -> list[Event]:
        parsed = list(map(parse_event, lines))
        if self.is_between_events and None not in parsed:
            return parsed  # type: ignore[return-value]
        events: list[Event] = []
        for line, event in zip(lines, parsed, strict=True):
            if event is None:
                self._take_other(line)
            elif self._settings:
                settings, self._settings = (event[0], GATEWAY, SETTINGS, self._settings), ""
                events += (event, settings) if event[2] == BOOT else (settings, event)
            else:
                events.append(event)
        return events

    def _take_other(self, line: str) -> None:
        if line.startswith(_CONFIG):
            self._settings, self._parts = "".join(self._parts) + line.removeprefix(_CONFIG), []
        elif line.startswith(_CONFIG_PART):
            self._parts = [*self._parts[-_MAX_PARTS:], line.removeprefix(_CONFIG_PART)]
        else:
            self._parts = []
            self.damaged_lines += not line.startswith("#")
