"""Events, and their text form in a capture."""

from datetime import UTC, datetime
from functools import lru_cache

FORMAT_VERSION = 1
HEADER = f"# edge capture {FORMAT_VERSION}\n"

# UTC milliseconds, port, kind, payload. A plain tuple, because a replay makes millions.
Event = tuple[int, str, str, str]

# Events of a port.
NMEA = "nmea"  # one line as received, read as Latin-1, without its line end
TX, RX = "tx", "rx"  # a Modbus RTU request or reply, in hex
TCP_TX, TCP_RX = "tcp-tx", "tcp-rx"  # the same with the Modbus TCP header and no CRC
CAN = "can"  # a frame with a 29-bit identifier, as "18FEF200#CC10FFFFFFFFFFFF"
JUNK = "junk"  # bytes that were no line or frame, in hex
LOST = "lost"  # the port closed; the payload says why

# Events of the gateway itself, whose port is GATEWAY.
GATEWAY = "-"
TICK = "tick"  # time has reached this point
BOOT = "boot"  # the service started; the times that follow are provisional until CLOCK
CLOCK = "clock"  # "<step in ms> <source>": stamped, like all that follows, after the step
CONFIG = "config"  # "<config id> <model id>"
SETTINGS = "settings"  # what follows is read under this config, in JSON; a capture has it as a comment
STOP = "stop"  # a clean stop: the core gives up the rows that its filters hold

UNSET = "none"  # the source of a CLOCK event when the time was never learnt
UNPROVEN_GPS = "gps-unproven"  # the first moments of a GPS that nothing confirms
UNTRUSTED = UNSET, "system", UNPROVEN_GPS


@lru_cache(maxsize=4)
def _second_text(time_s: int) -> str:
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def format_event(event: Event) -> str:
    time_ms, port, kind, payload = event
    return f"{_second_text(time_ms // 1000)}.{time_ms % 1000:03d}Z {port} {kind} {payload}\n"


def clock_step(payload: str) -> tuple[int, str]:
    """A clock event's step in milliseconds, and its source."""
    step, _, source = payload.partition(" ")
    return (int(step), source) if step.removeprefix("-").isdecimal() and len(step) < 16 else (0, UNSET)
