"""A simulated working day, from the sensors' bytes to a report ashore."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from edge.config.load import load_config
from edge.displays.report.write import write_report
from edge.errors import UserError
from edge.files import staged_folder
from edge.formats.folder import write_output
from edge.history.period import Period
from edge.history.vessel import History
from edge.replay import replay_records
from edge.shore.source import StoreSource
from edge.sim.simulation import Simulation
from edge.sim.truth import Totals
from edge.tools.demo.ashore import running_shore
from edge.uplink.publish_replay import publish_replay

VESSEL = "tug-osprey"
FAULTS = ("gateway_power_cut", "alarm_total_held:stbd_supply", "excess_burn:port")
MARKER = "SIMULATED.txt"
ABOUT = """`edge demo` wrote this folder, and replaces its files at each run. Everything in it is simulated.

report.html       the day's fuel report, made from shore.db
capture.log.gz    what the gateway's ports received; vessel.toml is its config
truth.*           what the simulator really burnt
shore.db          what arrived ashore over MQTT
*.csv, *.json*    the tables that `edge replay --out` writes
"""


class Outcome(NamedTuple):
    history: History
    truth: Totals
    # Over the seconds in which all three are known.
    propulsion_kg: float
    predicted_kg: float
    expected_kg: float


def run_day(folder: Path, duration_s: int, say: Callable[[str], None]) -> Outcome:
    if folder.exists() and not (folder / MARKER).exists() and any(not f.name.startswith(".") for f in folder.iterdir()):
        raise UserError(f"{folder} holds files that the demo did not write. Give an empty or new folder with --out.")
    with staged_folder(folder) as scratch:
        (scratch / MARKER).write_text(ABOUT)
        say(f"1/3 Simulating {duration_s / 3600:g} h of a tug's work, with a power cut, a meter fault and excess burn")
        truth = Simulation(duration_s=duration_s, faults=FAULTS, vessel_id=VESSEL).write(scratch)
        config = load_config(scratch / "vessel.toml")
        with running_shore(scratch / "shore.db") as (broker, store, _):
            say("2/3 Decoding, cleaning, predicting, and sending it over MQTT to the shore store")
            config.links = [broker.link().settings]
            records = replay_records([scratch / "capture.log.gz"], config)
            write_output(publish_replay(records, config, config.links[0].url), scratch)
            say("3/3 Writing the report from what arrived ashore")
            source = StoreSource(store, store.contacts()[0])
            history = write_report(source, Period(*source.recorded()), scratch / "report.html", note="simulated")
        return Outcome(history, truth, *_compared_kg(scratch / "samples.csv"))


def _compared_kg(samples: Path) -> list[float]:
    names = "propulsion_fuel_kg_h", "predicted_fuel_kg_h", "expected_fuel_kg_h"
    with samples.open(newline="") as file:
        rows = [cells for row in csv.DictReader(file) if all(cells := [row[name] for name in names])]
    return [sum(float(row[column]) for row in rows) / 3600 for column in range(len(names))]
