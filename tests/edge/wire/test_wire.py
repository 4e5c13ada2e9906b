import json
import random
import re
import zlib
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack

from edge.records.types import Alert, Fuel, Minute, Seconds, Trip
from edge.wire import codec, compact, json_batch
from edge.wire.messages import BadMessage, Batch, Receipt, ReceiptRequest
from tests.support.shipping import NAMES, T0, content, make_fuel, make_minute, make_seconds, make_vessel

MANUAL = (Path(__file__).parents[3] / "docs/mqtt.md").read_text()
OUTBOX = "3fa09c5e17b2"
ROUNDED = st.builds(lambda whole, places: whole / 10**places, st.integers(-(10**9), 10**9), st.integers(0, 7))
NUMBERS = ROUNDED | st.floats(-1e14, 1e14)
TIMES = st.integers(T0, T0 + 10**6)
TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=8)
BY_NAME = st.dictionaries(st.sampled_from(["port", "a.b", "é"]), NUMBERS)


def encode(records, encoding):
    if encoding == "json":
        return json_batch.encode_batch(Batch(OUTBOX, 7, records))
    return compact.encode_message(OUTBOX, False, [(7, compact.pack_records(records))])


@st.composite
def blocks(draw):
    time_s = np.array(sorted(draw(st.sets(TIMES, min_size=1, max_size=6))))
    columns = {}
    for name in draw(st.sets(st.sampled_from(NAMES))):
        cells = st.tuples(NUMBERS | st.just(np.nan), st.sampled_from([0, 0, 3, 9]))
        columns[name] = draw(st.lists(cells, min_size=len(time_s), max_size=len(time_s)))
    values = {name: np.array([value for value, _ in cells]) for name, cells in columns.items()}
    return Seconds(time_s, values, {name: np.array([q for _, q in cells], np.uint8) for name, cells in columns.items()})


STREAMS = st.one_of(
    st.lists(blocks(), min_size=1, max_size=3),
    st.lists(
        st.builds(
            Minute, TIMES, st.just(60), BY_NAME, st.just({}), NUMBERS, NUMBERS, st.just({"gen": 5}), TEXT, st.booleans()
        ),
        min_size=1,
    ),
    st.lists(
        st.builds(
            Fuel,
            TEXT,
            TIMES,
            st.just(T0 + 2 * 10**6),
            st.just("recovered"),
            NUMBERS,
            NUMBERS,
            NUMBERS,
            totalisers_kg=BY_NAME,
            fuel_low_kg=st.none() | NUMBERS,
            fuel_high_kg=st.none() | NUMBERS,
            metered_kg=st.none() | NUMBERS,
            cause=TEXT,
        ),
        min_size=1,
    ),
    st.lists(
        st.builds(
            Trip,
            TIMES,
            st.none() | st.just(T0 + 10**6),
            NUMBERS,
            transit_kg=st.none() | NUMBERS,
            ended_in_gap=st.booleans(),
            started_in_gap=st.booleans(),
            may_hide_berth=st.booleans(),
        )
        | st.builds(Alert, st.just("long_idle"), TEXT, TIMES, TEXT)
        | st.builds(make_vessel, TIMES),
        min_size=1,
    ),
)


@pytest.mark.parametrize("encoding", ["json", "compact"])
@given(STREAMS)
def test_both_encodings_are_lossless(encoding, records):
    payload = encode(records, encoding)
    (batch,) = [json_batch.decode_batch(payload)] if encoding == "json" else compact.decode_message(payload)
    assert (batch.outbox, batch.seq, content(batch.records)) == (OUTBOX, 7, content(records))


@pytest.mark.parametrize("encoding", ["json", "compact"])
def test_a_garbled_message_is_refused_or_decoded_and_never_crashes(encoding):
    chance, refused = random.Random(1), 0
    for records in ([make_seconds(T0, 30)], [make_fuel(T0), make_fuel(T0 + 60)], [make_minute(T0)]):
        whole = encode(records, encoding)
        for _ in range(300):
            payload = bytearray(whole)
            payload[chance.randrange(len(payload))] = chance.randrange(256)
            refused += 1
            with suppress(BadMessage):
                codec.decode_batches(bytes(payload))
                refused -= 1
    assert refused > 100


def test_the_manuals_examples_are_real_messages():
    examples = [
        json.dumps(json.loads(text)).encode() for text in re.findall(r'(?s)    (\{"(?:outbox|ask)".*?)\n\n', MANUAL)
    ]
    rows, fuel, request, receipt = examples
    assert codec.decode_batches(rows)[0].records[0].quality["fuel_kg_h"].tolist() == [0, 3, 0]
    assert codec.decode_batches(fuel)[0].records[0].fuel_kg == 1.7
    assert codec.decode(request, ReceiptRequest).ask == codec.decode(receipt, Receipt).ask


def read_block(bits, orders):
    widths = [order + sum(1 for _ in iter(bits.__next__, "1")) for order in orders]
    suffixes = [int("0" + "".join(islice(bits, width)), 2) for width in widths]
    unsigned = [suffix + 2**width - 2**order for suffix, width, order in zip(suffixes, widths, orders, strict=True)]
    return [-(u + 1) // 2 if u % 2 else u // 2 for u in unsigned]


def decode_by_the_manual(packed):
    """Each row as {name: (value, quality)}, using nothing of the product."""
    others, channels = (text.split() for text in re.findall(r"(?s)```words\n(.*?)```", MANUAL))
    words = [*others, *(f"means.{word}" for word in channels), *channels]
    inflater = zlib.decompressobj(-15, b"".join(map(msgpack.encode, words)))
    tables = msgpack.decode(inflater.decompress(packed))
    bits = iter("".join(f"{byte:08b}" for byte in inflater.unused_data))
    for _, rows, names, verbatim, marks in tables:
        orders = [2, 9, 2, 0, 0, 0] if rows > 1 else [2, 9]
        flat = read_block(bits, orders * (len(names) - len(verbatim)))
        heads = [[*flat[at : at + len(orders)], 0, 0, 0, 0][:6] for at in range(0, len(flat), len(orders))]
        residuals = iter(read_block(bits, [head[2] - 1 for head in heads if head[2] for _ in range(rows - 1)]))
        steps, columns = [], []
        for decimals, first, coding, curved, *backs in heads:
            own = list(islice(residuals, rows - 1)) if coding else [0] * (rows - 1)
            own = list(accumulate(own)) if curved else own
            steps.append([sum(each) for each in zip(own, *(steps[-back] for back in backs if back), strict=True)])
            columns.append([whole / 10**decimals for whole in accumulate(steps[-1], initial=first)])
        table = [{} for _ in range(rows)]
        for at, (name, column) in enumerate(zip(names, columns + verbatim, strict=True)):
            runs = marks.get(at, [0, rows])
            cell_marks = [mark for mark, count in zip(runs[::2], runs[1::2], strict=True) for _ in range(count)]
            for row, value, mark in zip(table, column, cell_marks, strict=True):
                if mark < 16 and value is not None:
                    row[name] = (value, mark)
        yield from table


def test_a_decoder_written_from_the_manual_reads_the_compact_encoding():
    block = make_seconds(T0, 200)
    block.values["fuel_kg_h"][:] = np.round(np.nan_to_num(block.values["port_fuel_kg_h"] + block.values["port_rpm"]), 1)
    block.quality["fuel_kg_h"][:] = 0
    block.values["lat_deg"][:] = np.round((block.time_s - T0) ** 2 / 1e6, 6)
    payload = encode([block], "compact")
    outbox, replay, [(seq, packed)] = msgpack.decode(payload[1:])
    assert (payload[0], outbox.hex(), replay, seq) == (1, OUTBOX, False, 7)
    expected = [
        {"time_s": (time_s, 0)} | {name: (v, q) for name, v, q in cells} for time_s, cells in content([block])[0]
    ]
    assert list(decode_by_the_manual(packed)) == expected
    for record in (make_fuel(T0), make_minute(T0)):
        (row,) = decode_by_the_manual(compact.pack_records([record]))
        fields = {"type": type(record).__name__.lower()}
        for name, (value, _) in row.items():
            field, _, key = name.partition(".")
            (fields.setdefault(field, {}) if key else fields)[key or field] = value
        assert fields == json.loads(msgspec.json.encode(record))
