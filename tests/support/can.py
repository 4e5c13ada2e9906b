"""Hand-built CAN frames, sharing no code with the decoders."""

import os
import socket
import struct
from datetime import UTC, datetime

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


def candump(time_ms, text, bus="can0"):
    return f"({time_ms / 1000:.6f}) {bus} {text}"


def candump_screen(_, text, bus="can0"):
    return f"  {bus}  {text[:8]}   [{len(text[9:]) // 2}]  {bytes.fromhex(text[9:]).hex(' ').upper()}"


def canboat(time_ms, text):
    identifier, data = int(text[:8], 16), bytes.fromhex(text[9:])
    stamp = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")[:-6]
    return f"{stamp}Z,{identifier >> 26},{identifier >> 8 & 0x3FFFF},{identifier & 255},255,{len(data)},{data.hex(',')}"


def _time_of_day(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).time().isoformat("milliseconds")


def yacht_devices(time_ms, text):
    return f"{_time_of_day(time_ms)} R {text[:8]} {bytes.fromhex(text[9:]).hex(' ').upper()}"


def actisense(time_ms, text):
    """`text` is a whole message."""
    return f"A{_time_of_day(time_ms).replace(':', '')} {text[6:8]}FF3 {int(text[:8], 16) >> 8 & 0x3FFFF:05X} {text[9:]}"


def socket_frame(text, flags=1 << 31):
    data = bytes.fromhex(text[9:])
    return struct.pack("=IB3x8s", int(text[:8], 16) | flags, len(data), data)


class FakeInterface:
    """Stands in for the kernel's CAN socket, with one end of a socket pair. It replaces the module `socket`."""

    def __init__(self):
        self.far, self._near = socket.socketpair(type=socket.SOCK_DGRAM)
        self.filters, self.name = [], None

    def __getattr__(self, name):
        return getattr(socket, name)

    def socket(self, *kind):
        assert kind == (socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW)
        interface = self

        class Near(socket.socket):
            def setsockopt(self, level, option, value):
                if (level, option) == (socket.SOL_CAN_RAW, socket.CAN_RAW_FILTER):
                    interface.filters = list(struct.iter_unpack("=II", value))

            def bind(self, address):
                (interface.name,) = address

        return Near(fileno=os.dup(self._near.fileno()))

    def passes(self, raw):
        """As the kernel filters."""
        (identifier,) = struct.unpack_from("=I", raw)
        return any(identifier & mask == wanted & mask for wanted, mask in self.filters)

    def close(self):
        self.far.close()
        self._near.close()
