"""Odd messages, and the largest that the limits allow, through shore's intake and all of the fleet view."""

import argparse
import logging
import sys
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

from edge.displays.fleet import serve
from edge.shore.intake import Intake
from edge.shore.store import Store
from tests.support.odd_messages import largest_messages, odd_messages, settle, take_in, visit_all
from tests.support.postgres import Postgres

TARGET_S = 0.1
MESSAGES_A_VESSEL = 100


def measure(db, vessels):
    """Prints the worst costs, and returns whether they meet the target."""
    now_s, odd, largest = int(time.time()), [], {}
    with closing(Store(db)) as store:
        intake = Intake(store)
        for message in islice(odd_messages(-1, now_s), MESSAGES_A_VESSEL):
            take_in(intake, "warm-up", *message, now_s)  # each statement is compiled at its first use
        for seed in range(vessels):
            messages = islice(odd_messages(seed, now_s), MESSAGES_A_VESSEL)
            odd += [take_in(intake, f"odd-{seed}", *message, now_s)[0] for message in messages]
        for number, (name, message) in enumerate(largest_messages(now_s).items()):
            # The least of three leaves out what other work on the machine adds.
            largest[name] = min(take_in(intake, f"large-{number}-{at}", *message, now_s)[0] for at in range(3))
        print(
            f"  {len(odd):,} odd messages: {1000 * sum(odd) / len(odd):.1f} ms each, at most {1000 * max(odd):.0f} ms"
        )
        for name, cpu_s in sorted(largest.items(), key=lambda pair: -pair[1]):
            print(f"  {1000 * cpu_s:5.0f} ms  {name}")
        settle(store)
        with serve(store, "127.0.0.1:0", None, dict) as url:
            wait_s, path = max(visit_all(url, f"odd-{seed}", now_s) for seed in range(vessels))
        print(f"  Every page answered. The slowest took {wait_s:.1f} s: {path}")
    return max(*odd, *largest.values()) <= TARGET_S and not intake.counters["unstorable"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used")
    parser.add_argument("--vessels", type=int, default=30, help=f"each sends {MESSAGES_A_VESSEL} odd messages")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        met = []
        for name, db in (("SQLite", Path(folder, "shore.db")), ("PostgreSQL", postgres.new_database())):
            print(f"{name}, CPU of shore's own process:", flush=True)
            met.append(measure(db, args.vessels))
    sys.exit(0 if all(met) else f"A message cost over {TARGET_S} s, or could not be stored.")


if __name__ == "__main__":
    main()
