import time
from contextlib import closing

from edge.shore import schema
from edge.shore.deliveries import MAX_STORED_RANGES
from edge.shore.store import Store
from edge.shore.writing import Arrivals
from edge.wire.messages import MAX_RANGES, STREAMS, Batch, ReceiptRequest
from tests.support.shipping import T0, make_fuel

OUTBOX = "0123456789ab"


def test_scattered_ranges_neither_grow_without_bound_nor_make_a_request_costly(tmp_path):
    with closing(Store(tmp_path / "shore.db")) as store:
        batches = [("tug-01", Batch(OUTBOX, 4 * number + 1, [make_fuel(T0)])) for number in range(700)]
        store.write(Arrivals(T0, batches=batches))
        costs_s = []
        for number in range(30):
            ranges = [(at, at + 1) for at in range(400 * number, 400 * (number + 1), 2)]
            names = [*STREAMS, "made_up" + "_" * (number % 20)]
            request = ReceiptRequest(OUTBOX, number, dict.fromkeys(names, 10**6), dict.fromkeys(names, ranges))
            began_s = time.thread_time()
            (receipt,) = store.write(Arrivals(T0, requests=[("tug-01", request)]))
            costs_s.append(time.thread_time() - began_s)
        with store.engine.connect() as connection:
            rows = connection.execute(schema.deliveries.select()).all()
    assert sorted(costs_s)[-2] < 0.1  # one may meet the garbage collector
    assert {row.stream for row in rows} == set(STREAMS)
    assert max(len(row.held) + len(row.lost) for row in rows) <= 4 * MAX_STORED_RANGES
    assert all(row.lost_records >= 6000 for row in rows)
    lacks = receipt.lacks["fuel"]
    assert (len(lacks), lacks[:2], lacks[-1][1]) == (MAX_RANGES, [(0, 1), (2, 5)], 10**6)
