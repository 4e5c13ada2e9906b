"""A gateway's bytes to frames, and which of them are kept."""

import random
import tracemalloc

import pytest

from drivers.can.receiver import GatewayText
from drivers.can.thinning import thinned
from tests.support import can
from tests.support.frames import sentence

SPEED = "09F20009#00800CFFFF7FFFFF"
BYTES = "00 80 0C FF FF 7F FF FF"
LINES = [
    f"(1772539200.010000) can0 {SPEED}",
    f"(1772539200.010000) vcan0 {SPEED.lower()} R",
    f"  can0  09F20009   [8]  {BYTES}",
    f" (2026-03-03 12:00:00.010000)  can0  RX - -  09F20009   [8]  {BYTES}   '........'",
    f"<0x09f20009> [8] {BYTES.lower()} ",
    "2026-03-03-12:00:00.010,2,127488,9,255,8,00,80,0c,ff,ff,7f,ff,ff",
    f"12:00:00.010 R 09F20009 {BYTES}",
    "A120000.010 09FF2 1F200 00800CFFFF7FFFFF",
]


def fed(data, size=10**6):
    text = GatewayText()
    return [text.feed(data[at : at + size]) for at in range(0, len(data), size)]


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_each_form_in_any_split(line, size):
    received = fed(f"{line}\r\n{line}\n".encode(), size)
    assert [frame for each in received for frame in each.frames] == [SPEED] * 2
    assert not any(each.junk for each in received)


@pytest.mark.parametrize(
    "line",
    [
        "(1.0) can0 123#00",
        "(1.0) can0 09F20009#R",
        "(1.0) can0 09F20009##100800CFFFF7FFFFF",
        "(1.0) can0 29F20009#00800CFFFF7FFFFF",
        "  can0  09F20009   [8]  remote request",
        "2026-03-03T12:00:00Z,0,262161,0,0,2,01,0e",
        can.pcdin(130312, 9, bytes(8)),
    ],
)
def test_other_frames_are_heard_and_not_kept(line):
    assert fed(f"{line}\n".encode()) == [([], [], b"", True, "")]


@pytest.mark.parametrize("line", [LINES[2][:-3], LINES[5][:-3], "A120000.010 09FF2 1F201 001A00B706670D0B"])
def test_a_line_that_was_cut_is_junk(line):
    assert fed(f"{line}\n".encode()) == [([], [], line.encode(), False, "")]


def test_sentences_pass():
    lines = [can.mxpgn(SPEED), sentence("HEHDT,10.0,T")]
    assert fed("\r\n".join([*lines, ""]).encode())[0].sentences == lines


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"$PDGY,000000,,,,,,,\r\n", "iKonvert"),
        (bytes.fromhex("100293130202f801ff7fae3a0a090800fcffff0000ffffe41003"), "NGT-1"),
        ("".join(f"{can.candump(0, SPEED, bus)}\n" for bus in ("can0", "can1") * 2).encode(), "several buses"),
    ],
)
def test_what_is_unsupported_is_named(data, words):
    (received,) = fed(data)
    assert words in received.unsupported and "unsupported" in received.unsupported and not received.frames


def test_endless_junk_raises_nothing_and_fills_no_memory():
    rng, text = random.Random(2), GatewayText()
    tracemalloc.start()
    for _ in range(300):
        line = bytearray(rng.choice(LINES).encode() + b"\n")
        line[rng.randrange(len(line))] = rng.randrange(256)
        thinned(text.feed(rng.choice([rng.randbytes(4000), b"0" * 4000, b" " * 900 + b"\n", bytes(line)])).frames)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < 300_000


def test_thinning_keeps_each_engine_each_source_and_all_fuel():
    others = [can.n2k_speed(700, 1), can.n2k_speed(600, source=4), *can.n2k_state(9), *[can.j1939_rate(5)] * 3]
    unused = ["18FEEE00#FFFFFFFFFFFFFFFF", can.frame(127505, 5, b"\x10")]
    frames = [can.n2k_speed(800), *unused, can.j1939_speed(1), *others, can.n2k_speed(801), can.j1939_speed(2)]
    assert thinned(frames) == [*others, can.n2k_speed(801), can.j1939_speed(2)]
