"""Start-up, and a whole replay against a script that only decodes the same file; then ten times the input."""

import argparse
import gzip
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

EDGE = [sys.executable, "-m", "edge"]


def parse_everything(path):
    """The yardstick: pynmea2 on each sentence with every field read, and a CRC and unpack on each frame."""
    import struct

    import pynmea2

    # Not the product's CRC, so that the yardstick stays the same whatever the product does.
    table = list(range(256))
    for _ in range(8):
        table = [(value >> 1) ^ 0xA001 if value & 1 else value >> 1 for value in table]

    def crc16(data):
        crc = 0xFFFF
        for byte in data:
            crc = (crc >> 8) ^ table[(crc ^ byte) & 0xFF]
        return crc

    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="latin-1") as lines:
        for line in lines:
            _, dollar, text = line.partition("$")
            if dollar:
                try:
                    parsed = pynmea2.parse(dollar + text)
                except pynmea2.ParseError:
                    continue
                for _, name, *_ in parsed.fields:
                    getattr(parsed, name)
            elif " tx " in line or " rx " in line:
                frame = bytes.fromhex(line.rpartition(" ")[2])
                if not crc16(frame):
                    struct.unpack_from(f">{(len(frame) - 5) // 2}H", frame, 3)


def cost(*command):
    """CPU seconds and peak MiB."""
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def against_decoding(title, limit, path, *options):
    yardstick = f"from {__spec__.name} import parse_everything; parse_everything({str(path)!r})"
    with tempfile.TemporaryDirectory() as out:
        runs = [
            (cost(*EDGE, "replay", path, *options, "--out", out), cost(sys.executable, "-c", yardstick))
            for _ in range(3)
        ]
    ours_s, ratio = (statistics.median(each) for each in zip(*((a[0], a[0] / b[0]) for a, b in runs), strict=True))
    return report(f"{title} ({ours_s:.2f} s, {runs[0][0][1]:.0f} MiB): times decoding alone", ratio, limit)


def report(title, figure, limit):
    print(f"{'ok  ' if figure <= limit else 'MISS'} {title}: {figure:.3g} (target {limit:g})", flush=True)
    return figure <= limit


def simulated(folder, hours):
    cost(*EDGE, "sim", "--out", folder, "--hours", hours, "--seed", 77)
    return folder / "capture.log.gz", "--config", folder / "vessel.toml"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    held = [report("edge --help, CPU s", statistics.median(cost(*EDGE, "--help")[0] for _ in range(5)), 0.15)]
    if data:
        tug = data / "tug-simulated"
        held.append(against_decoding("plaka.log", 1, data / "nmea/signalk/plaka.log"))
        held.append(against_decoding("tug day", 2, tug / "clean-day/capture.log.gz", "--config", tug / "vessel.toml"))
    else:
        print("Recorded files skipped: give --data.")
    with tempfile.TemporaryDirectory() as scratch:
        small, large = simulated(Path(scratch, "small"), 4), simulated(Path(scratch, "large"), 40)
        held.append(against_decoding("4 h from edge sim", 2, *small))
        (small_s, small_mib), (large_s, large_mib) = (
            cost(*EDGE, "replay", *run, "--out", scratch) for run in (small, large)
        )
    held.append(report(f"ten times the input: time, {small_s:.1f} s to {large_s:.1f} s", large_s / small_s, 11))
    held.append(
        report(f"ten times the input: memory, {small_mib:.0f} to {large_mib:.0f} MiB", large_mib / small_mib, 1.1)
    )
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
