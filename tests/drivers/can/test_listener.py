"""Frames to messages: literal frames, every code, and seeded damage."""

import random
import struct
from math import isfinite, isnan

import pytest
from msgspec import msgpack

from drivers.can.gps_time import GpsTimes
from drivers.can.listener import BAD_FRAME, BROKEN_PACKET, GOOD, LAYOUTS, OTHER, UNKNOWN_ORDER, Listener
from tests.support import can
from tests.support.can import NOON_MS
from tests.support.frames import sentence


def hear(frames, step_ms=1):
    """The known readings of each message, and the counts."""
    listener, counts, heard = Listener(), {}, []
    for number, text in enumerate(frames):
        if text.startswith("$"):
            heard += listener.take_sentences(number * step_ms, text, counts)
        else:
            heard.append(listener.take_frame(number * step_ms, text, counts))
    return [{n: v for n, v in each[2].readings if not isnan(v)} for each in heard if each], counts


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("0CF00427#4FFFD1C83927F4FF", {"rpm": 1849}),
        ("18FEF227#CC1030000000FFFF", {"reported_l_h": 215}),
        ("18FEE927#C902000061230200", {"trip_l": 356.5, "total_l": 70_064.5}),
        ("18FD0900#E803000040420F00", {"fine_trip_l": 1, "fine_total_l": 1000}),
        ("18FEF200#FFFAFFFFFFFFFFFF", {"reported_l_h": 3212.75}),
        ("18FEFC17#FFFAFFFFFFFF7DFF", {"level_pct": 100, "second_level_pct": 50}),
        ("09F20000#00800CFFFF7FFFFF", {"rpm": 800}),
        ("15F20900#0039300000000000FF", {"trip_l": 12_345}),
        ("09F11207#FF1027E80318FCFD", {"heading_deg": 57.296}),
        ("09F11207#FF1027E80318FCFC", {"heading_deg": 57.296}),
        ("09F11207#FF1027E803E803FD", {"heading_deg": 68.755}),
        ("09F11207#FF1027FF7FFF7FFE", {}),
        ("09F80103#00E1F5050084D7F7", {"lat_deg": 10, "lon_deg": -13.6871}),
        ("09F80103#0000000000000000", {}),
        ("09F80203#FFFC1027F401FFFF", {"sog_kn": 9.719, "cog_deg": 57.296}),
        ("09F80203#FFFD1027F401FFFF", {"sog_kn": 9.719}),
        ("0DF50B05#FFD2040000F401FF", {"depth_m": 12.34}),
        ("09FD0206#FFF4011027FAFFFF", {"wind_rel_speed_ms": 5, "wind_rel_angle_deg": 57.296}),
        ("09FD0206#FFF4011027F8FFFF", {"wind_true_speed_ms": 5, "wind_true_dir_deg": 57.296}),
        ("09FD0206#FFF401FFFFF8FFFF", {}),
    ],
)
def test_a_literal_frame(text, wanted):
    assert hear([text]) == ([pytest.approx(wanted, abs=0.001)], {GOOD: 1})


@pytest.mark.parametrize("top", range(0xFB, 0x100))
@pytest.mark.parametrize("low", [0, 0xFF])
def test_every_j1939_code_is_unknown(top, low):
    word, long = bytes([low, top]), bytes([low, low, low, top])
    layouts = {61444: bytes(3) + word, 61443: bytes([0, 0, top]), 65266: word, 65253: long, 65276: bytes([0, top])}
    layouts |= {65257: 2 * long, 64777: 2 * long}
    assert hear([can.frame(pgn, 0, data) for pgn, data in layouts.items()])[0] == [{}] * 7


@pytest.mark.parametrize("below", range(3))
def test_every_nmea2000_code_is_unknown(below):
    s8, s16, u16, s32, u32 = (2**bits - 1 - below for bits in (7, 15, 16, 31, 32))
    frames = can.fast(127489, 1, struct.pack("<9xhI9xbx", s16, u32, s8)) + can.fast(
        127497, 1, struct.pack("<xH6x", u16)
    )
    single = {127488: ("<xH", u16), 127505: ("<xh", s16), 127250: ("<xH5x", u16), 128259: ("<xH", u16)}
    single |= {128267: ("<xI", u32), 129025: ("<ii", s32, 5), 129026: ("<2xHH", u16, u16)}
    single |= {130306: ("<xHHB", u16, u16, 2), 127258: ("<4xh", s16)}
    frames += [can.frame(pgn, 1, struct.pack(*fields)) for pgn, fields in single.items()]
    assert hear(frames)[0] == [{}] * 11


def test_signed_fields_filled_with_ones_are_unknown():
    assert hear([*can.fast(127489, 1, bytes(1) + b"\xff" * 25), can.frame(127505, 1, bytes(1))])[0] == [{}, {}]


@pytest.mark.parametrize("text", ["", "#", "0CF00400", "0CF00400#4FFFD1C839", "0CF00400#4FFFD1C83927F4F", "400#00"])
def test_a_cut_frame_is_counted(text):
    assert hear([text]) == ([], {BAD_FRAME: 1})


def test_other_pages_and_devices_with_no_address_are_not_read():
    assert hear(["0EF00400#4FFFD1C83927F4FF", "0CF004FE#4FFFD1C83927F4FF"]) == ([], {OTHER: 2})


@pytest.mark.parametrize("lost", range(4))
def test_a_packet_that_lost_a_frame_is_counted_once_and_the_next_is_read(lost):
    frames = can.n2k_state(40)
    del frames[lost]
    heard, counts = hear(frames + can.n2k_state(41, sequence=1))
    assert ([each["reported_l_h"] for each in heard], counts) == ([pytest.approx(41)], {BROKEN_PACKET: 1, GOOD: 1})


def test_a_slow_packet_is_dropped_and_a_repeated_frame_does_no_harm():
    frames = can.n2k_state(40)
    assert hear(frames, step_ms=800) == ([], {BROKEN_PACKET: 1})
    assert hear([each for each in frames for _ in range(2)])[1] == {GOOD: 1}


@pytest.mark.parametrize("seed", range(10))
def test_lost_and_mixed_frames_never_join_into_a_message_that_was_not_sent(seed):
    rng = random.Random(seed)
    # Each field is in another frame of the packet, and all tell the same number.
    queues = [
        [
            each
            for n in range(120)
            for each in can.n2k_state(n, n, source, n, hours=n, load_pct=n)
            if rng.random() > 0.15
        ]
        for source in range(3)
    ]
    frames = [queue.pop(0) for queue in rng.choices(queues, k=2000) if queue]
    heard, counts = hear(frames)
    assert counts[GOOD] > 100 and counts[BROKEN_PACKET] > 100
    assert all(len({round(value) for value in each.values()}) == 1 for each in heard)


def test_endless_junk_raises_nothing_and_fills_no_memory():
    rng, listener, counts, pgns = random.Random(1), Listener(), {}, [*LAYOUTS, 59904]
    for time_ms in range(40_000):
        data = rng.randbytes(rng.choice([0, 1, 7, 8, 8, 8, 8, 26, 43, 300]))
        text = f"{rng.choice(pgns) << 8 | rng.randrange(256):08X}#{data.hex()}"
        if heard := listener.take_frame(time_ms, text[: rng.choice([5, 12, 999, 999, 999])], counts):
            assert all(isnan(value) or isfinite(value) for _, value in heard[2].readings)
    assert len(counts) == 4 and len(msgpack.encode(listener)) < 100_000


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("first", [[can.n2k_speed(800)], can.n2k_state(40)], ids=["revs", "fuel"])
def test_the_byte_order_of_mxpgn_is_found_and_never_guessed(is_reversed, first):
    position = can.n2k_position(10, 20)
    heard, counts = hear([can.mxpgn(each, is_reversed) for each in (position, *first, position)])
    assert heard == hear([*first, position])[0] and counts[UNKNOWN_ORDER] == 1


def test_a_damaged_or_outgoing_sentence_gives_nothing():
    good = can.pcdin(127489, 9, can.engine_state(40))
    outgoing = sentence("MXPGN,01F200,A809,00800CFFFF7FFFFF")
    heard, counts = hear([good[:-3], good.replace("9001", "9002"), outgoing, good[:30] + good])
    assert (len(heard), counts) == (1, {BAD_FRAME: 3, GOOD: 1})


@pytest.mark.parametrize(("method", "clock", "count"), [(1, 0, 2), (1, 5, 1), (8, 0, 0), (7, 0, 0), (0, 0, 0)])
def test_only_a_real_fix_and_a_satellite_clock_tell_the_time(method, clock, count):
    times, frames = GpsTimes(), [*can.n2k_fix(NOON_MS, method=method), can.n2k_time(NOON_MS, clock=clock)]
    assert [utc_ms for each in frames for _, utc_ms in times.in_frame(0, "bus", each)] == [NOON_MS] * count
