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

_LEAST_KG = 1  # of an engine whose error is given as a share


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
        return Outcome(seed, Counter(), 0, [("the run broke off", traceback.format_exc(limit=-4).strip())])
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
    faults = sum((outcome.faults for outcome in outcomes), Counter())
    held, overlapping = sum(not it.breaches for it in outcomes), sum(it.overlapping for it in outcomes)
    print(f"\n{held} of {len(outcomes)} runs hold, in {took_s:.0f} s, with {sum(it.rows for it in outcomes):,} rows.")
    print(f"{faults.total():,} faults of {len(faults)} kinds; {overlapping:,} began during another.")
    misled, misdated = sum(it.is_misled for it in outcomes), sum(it.misdated_rows for it in outcomes)
    print(f"In {misled} runs a PC started on a false date with no clock to rely on.", end=" ")
    print(f"{misdated:,} rows are ashore under a wrong time within the voyage.")
    engines = [engine for outcome in outcomes for engine in outcome.figures if engine.true_kg.total() >= _LEAST_KG]
    for title, is_counted in (("with totalisers", True), ("without", False)):
        if some := [engine for engine in engines if engine.is_counted == is_counted]:
            _show_engines(title, some)


def _show_engines(title, engines):
    true_kg = sum((engine.true_kg for engine in engines), Counter())
    shares = ", ".join(f"{kg / true_kg.total():.1%} {kind}" for kind, kg in true_kg.most_common())
    errors = [abs(engine.booked_kg / engine.true_kg.total() - 1) for engine in engines]
    widths = [engine.width_kg / engine.true_kg.total() for engine in engines]
    print(f"{len(engines)} engines {title} burnt {true_kg.total():,.0f} kg: {shares}.")
    print(f"    The figure is off by {median(errors):.3%} in the median, and {max(errors):.3%} at worst.")
    print(f"    The range is {median(widths):.1%} of the truth in the median;", end=" ")
    print(f"{sum(map(math.isinf, widths))} have no high end.")
