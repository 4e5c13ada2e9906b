"""Hand-built CAN frames, sharing no code with the decoders."""

import struct

from tests.support.frames import NOON_S, sentence

NOON_MS = NOON_S * 1000


def frame(pgn, source, data):
    return f"{3 << 26 | pgn << 8 | source:08X}#{data.ljust(8, bytes([255])).hex().upper()}"


def fast(pgn, source, data, sequence=0):
    body = bytes([len(data)]) + data
    parts = enumerate(body[at : at + 7] for at in range(0, len(body), 7))
    return [frame(pgn, source, bytes([sequence % 8 << 5 | index]) + part) for index, part in parts]


def j1939_speed(rpm, source=0):
    return frame(61444, source, struct.pack("<3sH", b"\xff" * 3, round(rpm * 8)))


def j1939_rate(l_h, source=0):
    return frame(65266, source, struct.pack("<H", round(l_h * 20)))


def j1939_used(total_l, trip_l=None, source=0, is_fine=False):
    steps = [0xFFFFFFFF if each is None else round(each * (1000 if is_fine else 2)) for each in (trip_l, total_l)]
    return frame(64777 if is_fine else 65257, source, struct.pack("<II", *steps))


def claim(name, source):
    return frame(60928 | 255, source, struct.pack("<Q", name))


def n2k_speed(rpm, instance=0, source=9):
    return frame(127488, source, struct.pack("<BH", instance, round(rpm * 4)))


def engine_state(l_h, instance=0, hours=270.0, load_pct=50):
    """The 26 bytes of PGN 127489."""
    rate = 0x7FFF if l_h is None else round(l_h * 10)
    return struct.pack("<B8shI9sbb", instance, b"\xff" * 8, rate, round(hours * 3600), bytes(9), load_pct, 127)


def n2k_state(l_h, instance=0, source=9, sequence=0, **others):
    return fast(127489, source, engine_state(l_h, instance, **others), sequence)


def n2k_position(lat_deg, lon_deg, source=3):
    return frame(129025, source, struct.pack("<ii", round(lat_deg * 1e7), round(lon_deg * 1e7)))


def n2k_fix(utc_ms, lat_deg=60.0, lon_deg=5.0, method=1, source=3):
    day, time_ms = divmod(utc_ms, 86_400_000)
    data = struct.pack("<BHIqqqB", 0, day, time_ms * 10, round(lat_deg * 1e16), round(lon_deg * 1e16), 0, method << 4)
    return fast(129029, source, data.ljust(43, b"\0"), utc_ms // 1000)


def n2k_time(utc_ms, source=3, clock=0):
    day, time_ms = divmod(utc_ms, 86_400_000)
    return frame(126992, source, struct.pack("<BBHI", 0, 0xF0 | clock, day, time_ms * 10))


def pcdin(pgn, source, data):
    return sentence(f"PCDIN,{pgn:06X},00000000,{source:02X},{data.hex().upper()}")


def mxpgn(text, is_reversed=False):
    identifier, data = int(text[:8], 16), bytes.fromhex(text[9:])
    data = data[::-1] if is_reversed else data
    return sentence(f"MXPGN,{identifier >> 8 & 0x3FFFF:06X},28{identifier & 255:02X},{data.hex().upper()}")


def sending(seconds, frames_at, port="bus", kind="can", period_ms=500, offset_ms=10):
    """Events of the frames that `frames_at(number)` gives, once in each period of a range of seconds after noon."""
    times_ms = range(seconds.start * 1000, seconds.stop * 1000, period_ms)
    return [(NOON_MS + at + offset_ms, port, kind, each) for at in times_ms for each in frames_at(at // period_ms)]


def in_order(*streams):
    return sorted((event for events in streams for event in events), key=lambda event: event[0])


def ecu_config(protocol, number=0, url="can://can0", more=""):
    return f"""
        [vessel]
        id = "workboat"
        [ports.bus]
        url = "{url}"
        protocol = "{protocol}"
        [engines.main]
        role = "propulsion"
        ecu = {{ port = "bus", id = {number} }}
        {more}
    """
