"""One `edge shore` under a fleet's traffic at its real pace, and the bytes that it stores for a vessel's day."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from sqlalchemy import func, select, text

from edge.records.types import Seconds
from edge.shore import schema
from edge.shore.store import Store
from edge.wire import codec, compact, json_batch
from edge.wire.messages import STREAMS, Batch, Receipt, ReceiptRequest, count_records, stream_of
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.postgres import Postgres
from tests.support.shipping import start_shore
from tests.support.working_day import working_day

OUTBOX = "0123456789ab"


def traffic(commits, encoding):
    """What one vessel publishes in each ten seconds, with default settings, and the request that ends it."""
    ends, waiting, steps = dict.fromkeys(STREAMS, 0), [], []
    batch_steps, status_steps, ask_steps = (1, 3, 6) if encoding == "json" else (6, 90, 60)
    for number, (records, status) in enumerate(commits, 1):
        waiting += records
        batches = {}
        if number % batch_steps == 0:
            for stream in STREAMS:
                if own := [record for record in waiting if stream_of(record) == stream]:
                    batches[stream] = Batch(OUTBOX, ends[stream], own)
                    ends[stream] += count_records(own)
            waiting = []
        messages = [(stream, json_batch.encode_batch(batch)) for stream, batch in batches.items()]
        if batches and encoding == "compact":
            parts = [(batch.seq, compact.pack_records(batch.records)) for batch in batches.values()]
            messages = [("compact", compact.encode_message(OUTBOX, False, parts))]
        if number % status_steps == 0:
            messages.append(("status", codec.encode(status if encoding == "json" else status.slim(), encoding)))
        if number % ask_steps == 0 or number == len(commits):
            messages.append(("sent", ReceiptRequest(OUTBOX, number, dict(ends))))
        steps.append(messages)
    return steps, ends["seconds"]


def fleet(folder, db, commits, vessels, encoding):
    steps, rows = traffic(commits, encoding)
    # Vessels are spread over the minute, and each makes its rows at the real pace.
    schedule = sorted((10 * step + 60 * n / vessels, n, step) for n in range(vessels) for step in range(len(steps)))
    with Broker(folder, "max_queued_messages 100000") as broker, Subscriber(broker, "edge/v1/+/down/#") as ships:
        shore = start_shore(db, broker.url, folder / "log")
        try:
            process, began = psutil.Process(shore.pid), time.monotonic()
            idle_cpu_s = sum(process.cpu_times()[:2])
            for turn, (at_s, number, step) in enumerate(schedule):
                time.sleep(max(0, began + at_s - time.monotonic()))
                outbox = f"{number:012x}"
                for kind, payload in steps[step]:
                    if kind == "sent":
                        payload = codec.encode(ReceiptRequest(outbox, payload.ask, payload.next), encoding)
                    payload = payload.replace(OUTBOX.encode(), outbox.encode(), 1)
                    payload = payload.replace(bytes.fromhex(OUTBOX), bytes.fromhex(outbox), 1)
                    sending = ships.client.publish(f"edge/v1/v{number}/up/{kind}", payload, qos=1)
                    if turn % 100 == 0:  # paho drops what it cannot number
                        sending.wait_for_publish(60)
            expected = vessels * sum(kind == "sent" for messages in steps for kind, _ in messages)
            wait_until(lambda: len(ships.messages) >= expected, 600, "the last receipt")
            lag_s = time.monotonic() - began - schedule[-1][0]
            assert not any(codec.decode(message.payload, Receipt).lacks for message in ships.messages)
            share = (sum(process.cpu_times()[:2]) - idle_cpu_s) / (10 * len(steps))
            memory = process.memory_info().rss / 2**20
        finally:
            shore.terminate()
            shore.wait()
    with closing(Store(db)) as store, store.engine.connect() as connection:
        assert connection.scalar(select(func.count()).select_from(schema.seconds)) == vessels * rows
    print(f"{store.engine.name}, {encoding}, {vessels:,} vessels: {share:.0%} of a core, {memory:.0f} MiB,", end=" ")
    print(f"last receipt {lag_s:.1f} s after its time; target: keeps up with 5,000 on SQLite")


def stored(db, commits):
    with closing(Store(db)) as store:

        def size():
            with store.engine.connect() as connection:
                if store.engine.name == "sqlite":
                    return connection.scalar(
                        text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
                    )
                return connection.scalar(text("SELECT pg_database_size(current_database())"))

        sizes = [size()]
        for is_rows in (False, True):
            store.add("tug-01", (r for some, _ in commits for r in some if isinstance(r, Seconds) == is_rows))
            sizes.append(size())
    summaries, total = ((later - sizes[0]) / 1e6 for later in sizes[1:])
    print(
        f"{store.engine.name}: {total:.1f} MB for an eight-hour day, of which {summaries:.1f} MB is not one-second rows"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="without it, the project's own simulator makes the day")
    parser.add_argument("--vessels", type=int, default=5000)
    parser.add_argument(
        "--only", nargs="+", choices=(runs := ["stored", "json", "compact", "postgresql"]), default=runs
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Postgres(is_durable=True) as postgres:
        folder = Path(scratch)
        day = working_day(args.data, folder, 8 if "stored" in args.only else 0.6)
        for run in args.only:
            if run == "stored":
                for db in (folder / "day.db", postgres.new_database()):
                    stored(db, day)
            else:
                db = postgres.new_database() if run == "postgresql" else folder / f"{run}.db"
                fleet(folder, db, day[180:192], args.vessels, "compact" if run == "compact" else "json")


if __name__ == "__main__":
    main()
