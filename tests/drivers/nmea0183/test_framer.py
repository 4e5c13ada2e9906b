import random
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.nmea0183.framer import MAX_LINE_BYTES, LineFramer

WIND = "$WIMWV,214,R,007.40,M,A*0A"
GILL = "\x02Q,229,002.74,M,00,\x0316"


def framed(*chunks):
    framer = LineFramer()
    return [line for chunk in chunks for line in framer.feed(chunk)[0]]


@pytest.mark.parametrize("end", ["\r\n", "\n", "\r", "\n\r\r\n"])
def test_any_line_end_whole_or_byte_by_byte(end):
    lines = [WIND, GILL, "!AIVDM,1,1,,A,x,0*00", f"\\s:mast*00\\{WIND}", "$IIXDR,C,21.0,\xb0C"]
    data = "".join(line + end for line in lines).encode("latin-1")
    assert framed(data) == framed(*(bytes([byte]) for byte in data)) == lines


def test_the_tail_of_a_line_whose_start_was_missed_is_junk():
    assert LineFramer().feed(f"4,R,007.40,M,A*0A\r\n{WIND}\r\n".encode()) == ([WIND], b"4,R,007.40,M,A*0A")


def test_a_line_is_not_given_before_its_end_nor_joined_across_a_cut():
    framer = LineFramer()
    assert framer.feed(b"$WIMWV,21") == ([], b"")
    assert framer.cut() == b"$WIMWV,21"
    assert framer.feed(b"0,R,007.40,M,A\r\n") == ([], b"0,R,007.40,M,A")


def test_noise_before_a_sentence_is_dropped_and_noise_inside_one_spoils_it():
    assert framed(b"\x00\xfe" + WIND.encode() + b"\n$WIMWV,2\x0014,R\n") == [WIND]


def test_nothing_is_taken_from_an_overlong_line():
    assert framed(b"$" + b"1" * MAX_LINE_BYTES, WIND.encode() + b"\n", WIND.encode() + b"\n") == [WIND]


pieces = st.sampled_from([WIND.encode(), b"\r\n", b"\n", b"$", b"x" * 600]) | st.binary(max_size=20)


@given(st.lists(pieces, max_size=40).map(b"".join), st.lists(st.integers(0, 4000), max_size=20))
def test_any_split_gives_the_same_lines_and_every_byte_is_accounted_for(data, cuts):
    framer, lines, junk = LineFramer(), [], b""
    for start, end in pairwise([0, *sorted(cuts), None]):
        more_lines, more_junk = framer.feed(data[start:end])
        lines, junk = lines + more_lines, junk + more_junk
    assert lines == framed(data)
    assert all(len(line) <= MAX_LINE_BYTES and not {"\r", "\n", "\0"} & set(line) for line in lines)
    assert len("".join(lines)) + len(junk) + len(framer.cut()) == len(data.translate(None, b"\r\n"))


def test_endless_junk_takes_no_memory_and_good_lines_follow():
    framer, junk = LineFramer(), random.Random(1).randbytes(4096).translate(None, b"\r\n")
    tracemalloc.start()
    for _ in range(5000):
        framer.feed(junk)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50_000
    assert framer.feed(f"\r\n{WIND}\r\n".encode())[0] == [WIND]
