"""The account on a bus that another master polls, and the CPU that following such a bus takes."""

import time

from drivers.modbus.listener import Listener
from edge.sim.simulation import START_S, Simulation
from tests.support.mishaps import range_kg
from tests.support.slow_master import Habit, day_of, overheard

FIRST_SWEEPS_S = 120  # the master's pace is not known yet
SLACK_KG = 0.02  # an interval is timed only to the second


def account_row(sweep_s, leaves_out):
    errors, lows, highs, outside, count, alerts = [], [], [], 0, 0, 0
    for seed in (1, 2, 3):
        day = day_of(Simulation("tug", "hour", seed=seed), Habit(sweep_s, leaves_out=leaves_out), seed)
        true_kg, later = 0.0, []
        for engine, intervals in day.fuel.items():
            later += (own := [each for each in intervals if each.start_s >= START_S + FIRST_SWEEPS_S])
            true_kg += day.true_kg(engine, own[0].start_s - START_S, own[-1].end_s - START_S)
        count, alerts = count + len(later), alerts + sum(alert.end_s is None for alert in day.alerts)
        outside += sum(not is_inside(day, each) for each in later)
        figures_kg = (sum(each.fuel_kg for each in later), *range_kg(later))
        for shares, figure_kg in zip((errors, lows, highs), figures_kg, strict=True):
            shares.append(figure_kg / true_kg - 1)
    read = "flows alone" if leaves_out else "flows and totalisers"
    widest = f"{min(lows):+.0%} to {max(highs):+.0%}"
    return f"| {sweep_s} s | {read} | {max(map(abs, errors)):.1%} | {widest} | {outside} of {count} | {alerts} |"


def is_inside(day, interval):
    low_kg, high_kg = range_kg([interval])
    true_kg = day.true_kg(interval.engine, interval.start_s - START_S, interval.end_s - START_S)
    return low_kg - SLACK_KG <= true_kg <= high_kg + SLACK_KG


def main():
    print("| Sweep | Read | Worst error, of 3 seeds | Widest range | Intervals outside their range | False alerts |")
    print("|---|---|---|---|---|---|")
    for sweep_s, leaves_out in ((2, ()), (5, ()), (10, ()), (30, ()), (5, ("total",)), (30, ("total",))):
        print(account_row(sweep_s, leaves_out), flush=True)
    _, events, burns = overheard(Simulation("tug", "short"), Habit(1))
    frames = [(time_ms / 1000, bytes.fromhex(payload)) for time_ms, _, kind, payload in events if kind in ("tx", "rx")]
    listener, began_s = Listener(), time.process_time()
    for time_s, frame in frames:
        listener.feed(frame, time_s)
    print(
        f"\nFraming five meters' reads every second takes {(time.process_time() - began_s) / len(burns):.2%} of a core."
    )


if __name__ == "__main__":
    main()
