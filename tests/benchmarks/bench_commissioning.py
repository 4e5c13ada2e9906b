"""How fast the simulator is, and how often `edge check` is right about trials that it was not tuned on."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from edge.config.load import load_config
from edge.sim.craft import CRAFT
from edge.sim.faults import MISTAKES, Fault
from edge.sim.simulation import Simulation
from edge.tools.commission.check_plant import check_installation
from edge.tools.commission.trial import read_trial

SEEDS = range(200, 208)
CHECK_OF = {"swapped_sides": "side", "swapped_supply_return": "pair", "wrong_unit": "unit", "zero_offset": "zero"}
SIZES = {"wrong_unit": (2.20462, 1 / 0.85, 1 / 3.6, 1 / 60, 1 / 3600), "zero_offset": (-4, -1, 1, 4)}


def failures(folder, config_path=None):
    config = load_config(config_path or folder / "vessel.toml")
    results = check_installation(read_trial([folder / "capture.log.gz"], config), config)
    return [result for result in results if result.verdict == "fail"]


def timed(what, work):
    began_s = time.process_time()
    result = work()
    print(f"{what}: {time.process_time() - began_s:.1f} s of CPU")
    return result


def trials(folder):
    right, runs = Counter(), Counter()
    for vessel in ("tug", "ferry", "launch"):
        craft = CRAFT[vessel]
        for seed in SEEDS:
            random = Random(seed)
            for kind in ("no mistake", *MISTAKES):
                faults = []
                if kind in MISTAKES:
                    targets = MISTAKES[kind].targets(craft)
                    if kind == "wrong_unit":  # only a meter with a totaliser can show it
                        targets = [meter.name for meter in craft.meters if meter.make != "siemens-fc410"]
                    if not targets:
                        continue
                    faults = [Fault(kind, random.choice(targets), size=random.choice(SIZES.get(kind, [None])))]
                Simulation(vessel, "commissioning", seed=seed, faults=faults).write(folder)
                failed = failures(folder)
                is_right = {result.check for result in failed} == {CHECK_OF[fault.kind] for fault in faults}
                runs[kind] += 1
                right[kind] += is_right
                if not is_right:
                    print(f"  wrong: {vessel}, seed {seed}, {faults}: {failed}")
    for kind, count in runs.items():
        print(f"{kind}: exactly the right checks failed in {right[kind]} of {count} trials (target: all)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed("Tug, 8 h, truth alone", Simulation().truth)
        print(timed("Tug, 8 h, events", lambda: sum(1 for _ in Simulation().events())), "events")
        timed("Tug, 8 h, written to a capture", lambda: Simulation().write(folder))
        print(len(timed("Checking that day", lambda: failures(folder))), "failures (target: 0)")
        timed("Tug, commissioning trial, written", lambda: Simulation("tug", "commissioning").write(folder))
        timed("Checking that trial", lambda: failures(folder))
        trials(folder)
    if data is None:
        print("Skipped: another simulator's day and a real vessel's values need --data.")
        return
    for day, config in (("tug-simulated/clean-day", "tug-simulated"), ("gunnerus", "gunnerus")):
        print(f"{day}: failures (target: none): {failures(data / day, data / config / 'vessel.toml')}")


if __name__ == "__main__":
    main()
