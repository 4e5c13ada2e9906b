"""CAN: every value that we use against other decoders', replay speed, and the CPU that a busy bus adds live."""

import argparse
import csv
import gzip
import math
import socket
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from drivers.can.listener import LAYOUTS, Listener, is_used
from drivers.can.sentences import is_wrapped
from drivers.can.text import match_line
from edge.capture.recordings.can_time import stamp_ms
from edge.records.events import CAN, HEADER, format_event
from tests.benchmarks.bench_live import cpu_s
from tests.benchmarks.bench_replay import cost, report
from tests.support import can
from tests.support.broker import free_port
from tests.support.cli import EDGE
from tests.support.gateway import ANY_DISPLAY_PORT, Service
from tests.support.serial import FarEnd

FRAMES_PER_S = 800
KN, DEG = 3600 / 1852, 180 / math.pi
UNSUPPORTED = ("ikonvert", "ngt1")
# Their field: our reading, the factor to our unit, and half of the field's resolution in theirs.
FIELDS = {
    "speed": ("rpm", 1, 0.125),
    "engineRpm": ("rpm", 1, 0.0625),
    "fuelRate": ("reported_l_h", 1, 0.025),
    "totalEngineHours": ("hours_h", 1 / 3600, 0.5),
    "engineLoad": ("load_pct", 1, 0.5),
    "engineLoadAtCurrentSpeed": ("load_pct", 1, 0.5),
    "level": ("level_pct", 1, 0.002),
    "spn96": ("level_pct", 1, 0.2),
    "speedWaterReferenced": ("stw_kn", KN, 0.005),
    "sog": ("sog_kn", KN, 0.005),
    "depth": ("depth_m", 1, 0.005),
    "latitude": ("lat_deg", 1, 1e-7),
    "longitude": ("lon_deg", 1, 1e-7),
}
# The service, with a socket pair's end for the kernel's CAN socket.
ON_A_SOCKET_PAIR = """
import socket, sys
from edge.cli.main import main
from drivers.ports import port
near = socket.socket(fileno=int(sys.argv.pop(1)))
near.setblocking(False)
port.open_can_socket = lambda _: near.dup()
sys.exit(main())
"""


def ours(path):
    """Each message, under the PGN, the source and both ways in which the expected values may place it."""
    listeners, found = defaultdict(Listener), defaultdict(list)
    for number, line in enumerate(gzip.decompress(path.read_bytes()).decode("latin-1").split("\n"), 1):
        time_ms, heard = None, []
        if is_wrapped(line):
            heard = listeners[""].take_sentences(0, line, {})
        elif (matched := match_line(line)) and (frame := matched[0].frame(matched[1])):
            time_ms = stamp_ms(matched[1]["stamp"], has_colons=line[0] != "A")
            listener = listeners[matched[1]["bus"]]
            listener.variation_ms, listener.no_fix_ms = -math.inf, {}  # each message is judged by itself
            heard = [listener.take_frame(time_ms, frame, {})]
        for pgn, source, message in filter(None, heard):
            values = dict(message.readings) | {"instance": message.instance, "name": message.name}
            values["utc_ms"] = math.nan if message.utc_ms is None else message.utc_ms
            found[pgn, source, f"line {number}" if time_ms is None else time_ms].append(values)
    return found


def theirs(path):
    """Each message's place, PGN, source, instance and fields. A field that comes again begins the next message."""
    with gzip.open(path, "rt") as file:
        for key, rows in groupby(
            csv.DictReader(file), lambda row: [row[n] for n in ("time", "pgn", "source", "instance")]
        ):
            fields = {}
            for row in rows:
                if row["field"] in fields:
                    yield *key, fields
                    fields = {}
                fields[row["field"]] = float(row["value"] or math.nan)
            yield *key, fields


def wanted(pgn, fields):
    """What we should make of their fields: (reading, value, tolerance). Their negative amounts are codes."""
    reference = fields.get("reference", fields.get("cogReference"))
    is_fix = fields.get("method", 1) in (1, 2, 3, 4, 5)
    if fields.get("type", 0) != 0 or (pgn == 130306 and reference > 2) or fields.get("source", 0) not in (0, 1):
        return
    for field in fields.keys() & FIELDS.keys():
        (name, factor, step), value = FIELDS[field], fields[field]
        is_known = is_fix and (value >= 0 or name.endswith("_deg"))
        yield name, value * factor if is_known else math.nan, step * factor
    if pgn == 127250:
        variation = {0: 0, 1: fields["variation"]}.get(reference, math.nan)
        yield "heading_deg", (fields["heading"] + variation) * DEG % 360, 0.0001 * DEG
    elif pgn == 127258:
        yield "variation_deg", fields["variation"] * DEG, 0.0001 * DEG
    elif pgn == 129026:
        yield "cog_deg", fields["cog"] * DEG % 360 if reference == 0 else math.nan, 0.0001 * DEG
    elif pgn == 130306:
        speed, angle = ("rel_speed_ms", "rel_angle_deg") if reference == 2 else ("true_speed_ms", "true_dir_deg")
        has_speed = reference == 2 or not math.isnan(fields["windAngle"])
        yield f"wind_{speed}", fields["windSpeed"] if has_speed else math.nan, 0.005
        yield f"wind_{angle}", fields["windAngle"] * DEG % 360 if reference != 1 else math.nan, 0.0001 * DEG
    elif pgn == 60928 and not math.isnan(fields["uniqueNumber"]):
        yield "serial", fields["uniqueNumber"], 0
    if "date" in fields:
        yield "utc_ms", (fields["date"] * 86_400 + fields["time"]) * 1000 if is_fix else math.nan, 1


def agrees(values, name, value, tolerance):
    own = values["name"] % 2**21 if name == "serial" else values.get(name, math.nan)
    return math.isnan(own) if math.isnan(value) else abs(own - value) <= tolerance * 1.001


def compare(path):
    found, counts = ours(path), Counter()
    for place, pgn, source, instance, fields in theirs(path.with_name(f"{path.name.split('.')[0]}.expected.csv.gz")):
        if int(pgn) not in LAYOUTS or not (checks := list(wanted(int(pgn), fields))):
            continue
        # canboat may stamp a fast packet before its last frame, if it still holds one from a broken packet.
        offsets_ms = range(-1, 25 if LAYOUTS[int(pgn)].is_fast else 2)
        places = [place] if place.startswith("line") else [stamp_ms(place) + each_ms for each_ms in offsets_ms]
        messages = [values for each in places for values in found[int(pgn), int(source), each]]
        messages = [values for values in messages if values["instance"] in (None, int(instance or -1))] or [{"name": 0}]
        wrong = min(sum(not agrees(values, *check) for check in checks) for values in messages)
        counts.update(values=len(checks), wrong=wrong)
        if wrong and counts["wrong"] < 6:
            print(f"     {place} {pgn} from {source}: {fields}, but we have {messages}")
    return counts


def values(folder):
    total = Counter()
    for path in sorted(folder.glob("*.gz")):
        if ".expected" not in path.name and not path.name.startswith(UNSUPPORTED):
            total += (counts := compare(path))
            yield report(f"{path.name}: of {counts['values']:,} values, those that differ", counts["wrong"], 0)
    print(f"     {total['values']:,} values in all")
    yield total["values"] > 0


def busy_second(second):
    """Twin J1939 engines at full rate, a boat's navigation, and as much again that we do not use."""
    frames = []
    for tick in range(100):
        n = 100 * second + tick
        for source in (0, 1):
            frames += [can.j1939_speed(1500 + n % 89 / 8, source)]
            frames += [can.frame(61443, source, bytes([0, 0, 50 + n % 7]))] * (tick % 5 == 0)
            frames += [can.j1939_rate(80 + n % 37 / 20, source)] * (tick % 10 == 0)
            frames += [can.j1939_used(9000 + second / 45, source=source, is_fine=True)] * (tick == 0)
        if tick % 10 == 0:
            frames += [can.n2k_position(60 + n * 4e-7, 5), can.frame(129026, 3, bytes([0, 0, n % 251, 1, 244, 1]))]
            frames += [can.frame(127250, 7, bytes([0, n % 251, 1, 0, 0, 0, 0, 0]))]
            frames += [can.frame(130306, 6, bytes([0, n % 251, 1, 0, 9, 2]))]
        frames += can.n2k_fix(can.NOON_MS + 1000 * second, 60 + n * 4e-7) * (tick == 0)
        frames += [can.frame(65300 + len(frames) % 20, 5, n.to_bytes(4))] * (8 * (tick + 1) - len(frames))
    return frames


def replay_speed(folder, data):
    """The whole command's CPU, with its start and its tables."""
    lines = [
        can.candump(can.NOON_MS + 1000 * second + 1000 * at // FRAMES_PER_S, text)
        for second in range(900)
        for at, text in enumerate(busy_second(second))
    ]
    kept = [(can.NOON_MS + 1000 * at, text) for at in range(2400) for text in busy_second(at) if is_used(text[:8])]
    capture = [format_event((time_ms, "bus", CAN, text)).rstrip() for time_ms, text in kept]
    logs = {"a busy bus": lines, "a capture, in which every frame is used": [HEADER, *capture]}
    for name in ("engine-joins", "diesel-idle-j1939") if data else ():
        real = gzip.decompress((data / f"can/{name}.candump.gz").read_bytes()).decode().splitlines()
        seconds = int(real[-1][1:11]) - int(real[0][1:11]) + 1
        logs[f"{name}, 12 times"] = [f"({int(line[1:11]) + n * seconds}{line[11:]}" for n in range(12) for line in real]
    for title, lines in logs.items():
        (folder / "log.gz").write_bytes(gzip.compress("\n".join(lines).encode(), 1))
        used_s = cost(*EDGE, "replay", folder / "log.gz", "--out", folder / "out")[0]
        title = f"replay of {title}, {len(lines) / used_s:,.0f} frames a CPU-second: CPU-seconds for 110,000"
        yield report(title, 110_000 * used_s / len(lines), 1)


def live_speed(folder, seconds):
    """Four services run side by side, so that the machine's load is the same for the one whose bus is silent."""
    with ExitStack() as stack:
        far, near = map(stack.enter_context, socket.socketpair(type=socket.SOCK_DGRAM))
        far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        quiet, serial = (stack.enter_context(FarEnd(folder / name)) for name in ("tty0", "tty1"))
        udp, address = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)), ("127.0.0.1", free_port())
        urls = {
            "quiet": quiet.url,
            "SocketCAN": "can://can0",
            "serial": serial.url,
            "UDP": "udp://{}:{}".format(*address),
        }
        services = {}
        for name, url in urls.items():
            path = folder / f"{name}.toml"
            path.write_text(can.ecu_config("j1939", url=url, more=f'{ANY_DISPLAY_PORT}[storage]\ndir = "{name}"'))
            program = [sys.executable, "-c", ON_A_SOCKET_PAIR, str(near.fileno())] if name == "SocketCAN" else EDGE
            services[name] = stack.enter_context(Service(path, program=program, pass_fds=[near.fileno()]))
            services[name].until(lambda status: status.ports)
        began_s, before = time.monotonic(), {}
        for second in range(-10, seconds):
            if not second:
                before = {name: cpu_s(service.process.pid) for name, service in services.items()}
            for at, text in enumerate(busy_second(second + 10)):
                line = f"{can.yacht_devices(0, text)}\r\n".encode()
                far.send(can.socket_frame(text))  # with no kernel filter, which is the worst case
                serial.send(line)
                udp.sendto(line, address)
                if at % 8 == 0:
                    time.sleep(max(0, began_s + second + 10 + at / FRAMES_PER_S - time.monotonic()))
        used = {name: (cpu_s(service.process.pid) - before[name]) / seconds for name, service in services.items()}
        for name, service in services.items():
            if name != "quiet":
                port = service.until(lambda status: status.ports["bus"].state == "ok").ports["bus"]
                title = (
                    f"{FRAMES_PER_S} frames a second on {name}, of which {port.rate_hz:.0f} are kept: % of a core added"
                )
                yield report(title, 100 * (used[name] - used["quiet"]), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seconds", type=int, default=60, help="of the live run")
    parser.add_argument("--only", choices=("values", "replay", "live"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "values": values(args.data / "can") if args.data else (),
            "replay": replay_speed(Path(folder), args.data),
            "live": live_speed(Path(folder), args.seconds),
        }
        held = [each for name, part in parts.items() if args.only in (None, name) for each in part]
    if not args.data:
        print("Skipped the real recordings: give --data.")
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
