"""Hand-built sentences, frames and captures, sharing no code with the decoders."""

import struct
from functools import reduce

from edge.config.load import load_config
from tests.support.core import pipeline_for

NOON_S = 1_772_539_200  # 2026-03-03T12:00:00Z


def sentence(body):
    return f"${body}*{reduce(lambda total, char: total ^ ord(char), body, 0):02X}"


def rtu(body):
    crc = 0xFFFF
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 if crc & 1 else crc >> 1
    return (body + crc.to_bytes(2, "little")).hex()


def exchange(address, function, first, data):
    """An RTU request and its reply, in hex."""
    request = rtu(struct.pack(">BBHH", address, function, first, len(data) // 2))
    return request, rtu(bytes([address, function, len(data)]) + data)


def krohne_events(time_ms, address, flow_kg_h, total_kg=None, status=0, density_kg_m3=840.0):
    """One poll of an MFC 400 on the port "fuel"."""
    reads = [(4, 30004, struct.pack(">fff", flow_kg_h / 3600, 303.15, density_kg_m3))]
    reads.append((4, 30502, struct.pack(">H", status)))
    if total_kg is not None:
        reads.append((3, 40504, struct.pack(">f", total_kg)))
    events = []
    for number, read in enumerate(reads):
        request, reply = exchange(address, *read)
        events += [(time_ms + 30 * number, "fuel", "tx", request), (time_ms + 30 * number + 20, "fuel", "rx", reply)]
    return events


def config_from(text, folder):
    (folder / "vessel.toml").write_text(text)
    return load_config(folder / "vessel.toml")


def run_pipeline(config, events):
    pipeline = pipeline_for(config)
    return pipeline.feed(list(events)) + pipeline.finish()


def of_type(records, kind):
    return [record for record in records if isinstance(record, kind)]


def rows_of(records, part="values"):
    """{time: {channel: value}} with unknown values left out. `part` may also be "raw" or "quality"."""
    rows = {}
    for record in records:
        if hasattr(record, "quality"):
            columns = {name: column.tolist() for name, column in getattr(record, part).items()}
            for at, time_s in enumerate(record.time_s.tolist()):
                assert time_s not in rows
                cells = {name: column[at] for name, column in columns.items()}
                rows[time_s] = {n: v for n, v in cells.items() if v == v and (part != "quality" or v != 9)}
    return rows
