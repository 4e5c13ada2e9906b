"""The `faults` part of bench_link: many independent runs, and what they add up to."""

import math
import multiprocessing
import os
import shutil
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from tests.support.link_faults import FAULTS, Outcome, run_faults, setup_of
from tests.support.postgres import Postgres

_KINDS_OF_FUEL = ("measured", "recovered", "estimated", "missing")


def add_arguments(group):
    add = group.add_argument
    add("--faults", type=int, default=1000)
    add("--per-run", type=int, default=25, help="faults in each run")
    add("--seed", type=int, default=1, help="of the first run")
    add("--kinds", nargs="+", choices=FAULTS, default=tuple(FAULTS), metavar="KIND", help=", ".join(FAULTS))
    add(
        "--processes", type=int, default=2 * os.cpu_count(), help="runs at a time; each spends much of its time waiting"
    )
    add("--keep", type=Path, metavar="DIR", help="keep each run's disks, SQLite databases and log in DIR/SEED")


def run(scratch, args):
    """Returns whether every run held."""
    seeds = range(args.seed, args.seed + math.ceil(args.faults / args.per_run))
    began_s, outcomes = time.monotonic(), []
    with ExitStack() as stack:
        has_postgres = any(setup_of(seed).is_postgres for seed in seeds)
        postgres_url = stack.enter_context(Postgres()).new_database() if has_postgres else None
        pool = stack.enter_context(ProcessPoolExecutor(args.processes, multiprocessing.get_context("spawn")))
        for outcome in pool.map(partial(_attempt, scratch, args, postgres_url), seeds):
            outcomes.append(outcome)
            _show(outcome)
    _sum_up(outcomes, time.monotonic() - began_s)
    if missed := [outcome.seed for outcome in outcomes if outcome.breaches]:
        print(f"Missed: {' '.join(map(str, missed))}. Repeat one with --seed SEED --faults {args.per_run} --keep DIR.")
    return not missed


def _attempt(scratch, args, postgres_url, seed):
    folder = (args.keep or scratch).resolve() / str(seed)
    try:
        folder.mkdir(parents=True)
        return run_faults(folder, seed, args.per_run, postgres_url, args.kinds)
    except Exception:  # noqa: BLE001 - a crash is one run's miss, and must not lose the other runs
        return Outcome(seed, Counter(), 0, [("the run broke off", traceback.format_exc(limit=-4).strip())], [])
    finally:
        if not args.keep:
            shutil.rmtree(folder)


def _show(outcome):
    print(f"seed {outcome.seed} {'MISSED' if outcome.breaches else 'held'}: {setup_of(outcome.seed)}")
    for check, count in Counter(check for check, _ in outcome.breaches).items():
        for words in [words for name, words in outcome.breaches if name == check][:2]:
            print(f"    {check} ({count}): {words}")
    print(end="", flush=True)


def _sum_up(outcomes, took_s):
    faults, held = sum((outcome.faults for outcome in outcomes), Counter()), [it for it in outcomes if not it.breaches]
    vessels = [sums for outcome in outcomes for sums in outcome.figures if sums["true_kg"]]
    total = sum(vessels, Counter())
    print(f"\n{len(held)} of {len(outcomes)} runs hold, in {took_s:.0f} s.", end=" ")
    print(
        f"{faults.total():,} faults of {len(faults)} kinds, {sum(it.overlapping for it in outcomes):,} during another."
    )
    if not vessels:
        return
    print(f"{len(vessels)} vessels, {total['rows']:,} rows, {total['true_kg']:,.0f} kg burnt. Of that fuel:", end=" ")
    shares = (f"{total[f'{kind}_kg'] / total['true_kg']:.1%} {kind}" for kind in _KINDS_OF_FUEL)
    print(f"{', '.join(shares)}; {total['unbounded_kg'] / total['true_kg']:.1%} has no high end.")
    errors = [abs(sums["booked_kg"] / sums["true_kg"] - 1) for sums in vessels]
    widths = [math.inf if sums["unbounded_kg"] else sums["width_kg"] / sums["true_kg"] for sums in vessels]
    print(f"A vessel's figure is off by {median(errors):.3%} in the median, and {max(errors):.3%} at worst.")
    unbounded = sum(map(math.isinf, widths))
    print(f"Her range is {median(widths):.1%} of the truth in the median; {unbounded} have no high end.")
