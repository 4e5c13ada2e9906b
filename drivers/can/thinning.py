"""Which frames of a live bus are worth keeping."""

from drivers.can.frames import FRAME_BYTES
from drivers.can.listener import LAYOUTS, is_used, parse_identifier

# Revs, load, heading, position and wind come up to 100 times a second. Fuel is never thinned.
_THINNED = frozenset({61443, 61444, 127250, 127488, 128259, 129025, 129026, 130306})


def thinned(frames: list[str]) -> list[str]:
    """Those that we use, in their order. Of each quick reading from each source, only the last is kept."""
    kept, seen = [], set()
    for frame in reversed(frames):
        identifier, _, data_hex = frame.partition("#")
        if not is_used(identifier):
            continue
        pgn, source = parse_identifier(identifier)
        layout = LAYOUTS[pgn]
        # A damaged frame is kept, so that it is counted.
        if not layout.is_fast and len(data_hex) == 2 * FRAME_BYTES:
            if (message := layout.read(bytes.fromhex(data_hex))) is None:
                continue
            if pgn in _THINNED:
                if (key := (pgn, source, message.instance, message.rank, message.readings[0][0])) in seen:
                    continue
                seen.add(key)
        kept.append(frame)
    return kept[::-1]
