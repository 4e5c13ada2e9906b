"""Does the account's range hold the true fuel, on simulated days with random mishaps?"""

import argparse
import math
import os
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import NamedTuple

from tests.support.mishaps import PERIODS, breaches, listing, play, sim_command

SHOWN_BREACHES = 3


class Outcome(NamedTuple):
    seed: int
    breaches: list
    faults: list
    width: float = math.nan
    left_out: tuple = ()


def outcome_of(day):
    return Outcome(day.seed, breaches(day), [fault.text for fault in day.faults], day.width(), tuple(day.left_out))


def attempt(seed):
    try:
        return outcome_of(play(seed))
    except Exception:  # noqa: BLE001 - a crash is one day's miss, and must not lose the other days
        return Outcome(seed, [traceback.format_exc(limit=-2).strip()], [])


def width_text(width):
    return "unbounded" if math.isinf(width) else f"{width:.2%} of the truth"


def show(outcome, most=None):
    print(f"seed {outcome.seed}: {sim_command(outcome.seed)}\n    faults: {' '.join(outcome.faults) or 'none'}")
    for breach in outcome.breaches[:most]:
        print(f"    {breach}")
    if most and len(outcome.breaches) > most:
        print(f"    and {len(outcome.breaches) - most} more")
    sys.stdout.flush()


def run_one(seed, faults):
    day = play(seed, faults or ["mixed"])
    print("\n".join(listing(day)), end="\n\n")
    show(outcome := outcome_of(day))
    print(f"{'Missed' if outcome.breaches else 'Held'}. The range is {width_text(outcome.width)}.")
    return not outcome.breaches


def run_many(seeds, processes):
    print(f"{len(seeds):,} simulated working days, each shortened to one hour, with none to four mishaps.")
    print(f"Each engine is judged on the whole day and on {PERIODS} random periods of whole minutes.", flush=True)
    began_s, outcomes = time.monotonic(), []
    with ProcessPoolExecutor(processes) as pool:
        for outcome in pool.map(attempt, seeds):
            outcomes.append(outcome)
            if outcome.breaches:
                show(outcome, SHOWN_BREACHES)
    missed = [outcome.seed for outcome in outcomes if outcome.breaches]
    print(f"\n{len(seeds) - len(missed):,} of {len(seeds):,} days hold ({time.monotonic() - began_s:.0f} s).")
    if missed:
        print(f"Missed: {' '.join(map(str, missed))}. See one with --show SEED.")
    for name, is_faulty in (("sound", False), ("faulty", True)):
        if widths := [o.width for o in outcomes if bool(o.faults) == is_faulty and not math.isnan(o.width)]:
            share = f"{width_text(median(widths))}; {sum(map(math.isinf, widths))} have no high end"
            print(f"Median width of the range on {len(widths):,} {name} days: {share}.")
    print("Draws that were put back, because no instrument could know (edge/sim/unknowable.py):")
    for reason, count in Counter(reason for outcome in outcomes for reason in outcome.left_out).most_common():
        print(f"{count:6}  {reason}")
    return not missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--days", type=int, default=1000)
    add("--first-seed", type=int, default=1)
    add("--processes", type=int, default=os.cpu_count())
    add("--show", type=int, metavar="SEED", help="play this day alone, and list its intervals beside the truth")
    add("--fault", action="append", help="with --show: play these on that vessel and voyage, in place of the mixture")
    add("--data", help="not used")
    args = parser.parse_args()
    if args.days < 1 or args.processes < 1 or (args.fault and args.show is None):
        parser.error("--days and --processes must be at least 1, and --fault needs --show")
    if args.show is not None:
        return run_one(args.show, args.fault)
    return run_many(range(args.first_seed, args.first_seed + args.days), args.processes)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
