"""Each register holds its own address, so a reply shows which request it answers."""

import struct
import tracemalloc
from random import Random

import pytest

from drivers.modbus.listener import LATE_S, Listener
from tests.support.serial import own_addresses, with_crc


def ask(address, first, words=2, function=3):
    return with_crc(struct.pack(">BBHH", address, function, first, words))


def answer(address, first, words=2, function=3):
    return with_crc(bytes((address, function, 2 * words)) + own_addresses(first, words))


def both(*read):
    return ask(*read) + answer(*read)


def believed(*batches, gap_s=0.01, listener=None):
    """The (address, first register) of each pair. A number among the batches is a silence."""
    listener, now_s, pairs = listener or Listener(), 0.0, []
    for batch in batches:
        now_s += gap_s if isinstance(batch, bytes) else batch
        for outcome, request, reply in listener.feed(batch if isinstance(batch, bytes) else b"", now_s):
            if outcome == "data":
                address, function, first, words = struct.unpack(">BBHH", request[:6])
                assert reply == answer(address, first, words, function)
                pairs.append((address, first))
    return pairs


def bytewise(data):
    return [data[at : at + 1] for at in range(len(data))]


FLOW, TOTAL, STATUS = (1, 100), (1, 2000), (1, 3000)
SWEEP = both(*FLOW) + both(*TOTAL)
OTHERS = [
    2 * with_crc(bytes.fromhex("010600640001")),  # a write, and its reply
    with_crc(bytes.fromhex("0110006400020400010002")) + with_crc(bytes.fromhex("011000640002")),
    with_crc(bytes.fromhex("000600640001")),  # a broadcast
    with_crc(bytes.fromhex("090100000020")) + with_crc(bytes.fromhex("09010401030402")),  # coils
    with_crc(bytes.fromhex("01170064000200c80001020000")) + with_crc(bytes.fromhex("01170401020304")),
    with_crc(bytes.fromhex("012b0e0100")) + with_crc(bytes.fromhex("012b0e01010000010003414243")),
    ask(1, 500) + with_crc(b"\x01\x83\x02"),
    b"\0",
]


@pytest.mark.parametrize(
    ("stream", "pairs"),
    [
        (SWEEP[3:] + SWEEP, [TOTAL, FLOW, TOTAL]),
        (both(*FLOW) + answer(*TOTAL), [FLOW]),
        (ask(*FLOW) + ask(*TOTAL)[:-1] + b"?" + answer(*TOTAL), []),
        (ask(*FLOW) + both(*FLOW), [FLOW]),
        (ask(*FLOW) + both(*FLOW) + ask(*TOTAL) + answer(*FLOW) + answer(*TOTAL), [FLOW]),
        (ask(*FLOW) + ask(*TOTAL) + answer(*FLOW) + ask(1, 400) + answer(*TOTAL), []),
        (ask(*FLOW) + both(*STATUS, 1) + both(*TOTAL), [STATUS, TOTAL]),
        (ask(*FLOW) + both(2, 100) + answer(*FLOW), [(2, 100)]),
        (SWEEP + ask(*FLOW) + answer(*TOTAL), [FLOW, TOTAL]),
        (ask(*FLOW) + answer(*FLOW, 2, 4), []),
        *((both(*FLOW) + other + both(*TOTAL), [FLOW, TOTAL]) for other in OTHERS),
    ],
    ids=[
        *("joined in mid-frame", "missed request", "garbled request", "retry", "both tries answered", "one behind"),
        *("back in step", "out of turn", "lost without a trace", "other function"),
        *("write", "long write", "broadcast", "coils", "read and write", "identity", "exception", "glitch"),
    ],
)
def test_a_reply_is_paired_only_with_its_own_request(stream, pairs):
    assert believed(stream) == pairs
    assert believed(*bytewise(stream), gap_s=0.001) == pairs


def test_a_reply_that_never_came_is_forgotten():
    assert believed(ask(*FLOW), ask(2, 0), LATE_S + 0.1, SWEEP) == [FLOW, TOTAL]
    assert believed(ask(*FLOW), LATE_S + 0.1, answer(*TOTAL)) == []
    # If the master never pauses, only replies that are like their read's earlier ones show that it is in step.
    endless = [both(*TOTAL), both(*FLOW)] * 60
    assert believed(SWEEP, ask(*FLOW), *endless, gap_s=0.1) == [FLOW, TOTAL] + [TOTAL, FLOW] * 60
    assert believed(ask(*FLOW), *endless, gap_s=0.1) == []


@pytest.mark.parametrize("gap_s", [0.1, 2.0])
@pytest.mark.parametrize("start", [[ask(*FLOW)], []], ids=["after a miss", "with no sign"])
def test_replies_that_stay_one_behind_are_never_believed(start, gap_s):
    behind = [ask(*TOTAL) + answer(*FLOW), ask(*FLOW) + answer(*TOTAL)] * 200
    assert believed(SWEEP, *start, *behind, SWEEP, gap_s=gap_s) == [FLOW, TOTAL] * 2


def test_a_read_that_is_never_answered_does_not_block_the_others():
    assert len(believed(*[SWEEP + ask(1, 50)] * 50, gap_s=2.0)) >= 2 * 47


def test_a_register_may_really_become_like_another():
    def reply(number):
        return with_crc(b"\1\3\4" + struct.pack(">f", number))

    listener, stream = Listener(), b""
    for flow in (201.3, 201.7, 0, 0, 0):
        stream += ask(*FLOW) + reply(flow) + ask(*STATUS) + reply(0)
    flows = [heard.outcome for heard in listener.feed(stream, 0.0) if heard.request == ask(*FLOW)]
    assert flows == ["data", "data", "doubtful", "data", "data"]


def test_a_request_and_a_short_reply_are_told_apart_when_a_zero_makes_both_crcs_good():
    short = next(first for first in range(0x200, 0x300) for n in range(1, 248) if ask(n, first, 1)[-1] == 0)
    address = next(n for n in range(1, 248) if ask(n, short, 1)[-1] == 0)
    zero_end = next(first for first in range(9000) if answer(1, first)[-1] == 0)
    reads = [(address, short, 1), (1, 0x400, 2), (1, zero_end, 2), (1, 0x100, 1)]
    stream = b"".join(ask(*read) + b"\0" + answer(*read) + b"\0" for read in reads)
    assert believed(*bytewise(2 * stream), gap_s=0.001)[-4:] == [read[:2] for read in reads]
    assert believed(stream, ask(1, zero_end), ask(1, 0x400) + b"\0")[4:] == []


def test_frames_inside_a_replys_data_are_data():
    inner = both(2, 100) + b"\0"
    stream = ask(1, 0, len(inner) // 2) + with_crc(bytes((1, 3, len(inner))) + inner)
    listener = Listener()
    assert [heard.request[0] for byte in bytewise(stream) for heard in listener.feed(byte, 0.0)] == [1]


def test_a_cut_reply_does_not_hold_back_the_next_sweep():
    assert believed(ask(1, 0, 100) + answer(1, 0, 100)[:20], 2.0, SWEEP) == [FLOW, TOTAL]


@pytest.mark.parametrize("seed", range(10))
def test_no_mixture_of_mishaps_misplaces_a_value(seed):
    random = Random(seed)
    reads = [(n, random.randrange(5000), random.choice((1, 2, 2, 10))) for n in (1, 2, 3) for _ in range(3)]
    random.shuffle(reads)
    batches, late = [], b""
    for sweep in range(100):
        stream = b""
        for read in reads:
            request, reply = ask(*read), answer(*read)
            cut = random.randrange(1, 7)
            mishaps = [
                *(reply, request, b"", request + request + reply, request[:cut] + reply, request + reply[cut:]),
                *(request + reply + random.choice(OTHERS), request + random.randbytes(cut) + reply, None),
            ]
            sent = random.choice(mishaps) if sweep and random.random() < 0.1 else request + reply
            if sent is None:  # the reply comes after the next request
                stream, late = stream + request + late, reply
            else:
                stream, late = stream + sent[:8] + late + sent[8:], b""
        while stream:
            size = random.choice((1, 5, 62, 500))
            batches.append(stream[:size])
            stream = stream[size:]
        batches.append(random.uniform(2, 30))
    assert len(believed(*batches)) > 0.75 * 100 * len(reads)


def test_endless_junk_and_endless_new_requests_take_bounded_memory():
    random, listener = Random(1), Listener()

    def feed(count):
        for _ in range(count):
            listener.feed(random.randbytes(8) + both(random.randint(1, 3), random.randrange(60_000), 1), 0.0)

    tracemalloc.start()
    feed(2500)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 300_000
