"""Gateways that hear parts of one simulated voyage, for tests of their captures and their changes of config."""

from functools import cache

from edge.capture.folder import captures_in
from edge.records.types import Fuel
from edge.sim.simulation import START_S, Simulation
from tests.support.gateway import Driven, write_config
from tests.support.host import FakeHost

FIRST_S = START_S + 180  # under way
ENGINES = ("port", "stbd", "gen")


@cache
def voyage():
    return list(Simulation("tug", "short").recording())[180:]


def without_gps(recording):
    return [(second, [event for event in events if event[1] != "bridge"]) for second, events in recording]


def install(folder, more=""):
    """The path of its config."""
    folder.mkdir(exist_ok=True)
    return write_config(folder, Simulation(), more)


def start(config, at_s=0, error_ms=0, synchronised=False):
    return Driven(config, FakeHost(1000 * (FIRST_S + at_s) + error_ms, synchronised))


def hear_in_files(gateway, recording, file_s):
    for at in range(0, len(recording), file_s):
        gateway.hear(recording[at : at + file_s], step_s=5)
        gateway._journal.capture.close()


def run(config, from_s, to_s, error_ms=0, has_clock=True, file_s=40):
    gateway, recording = start(config, from_s, error_ms, has_clock), voyage()[from_s:to_s]
    hear_in_files(gateway, recording if has_clock else without_gps(recording), file_s if has_clock else to_s)
    gateway.stop()


def captures(config):
    return list(captures_in(config.parent / "storage/captures").values())


def booked_kg(records, engines=None):
    return sum(r.fuel_kg for r in records if isinstance(r, Fuel) and (engines is None or r.engine in engines))


def true_kg(from_s, to_s, engines=ENGINES):
    return sum(second.fuel_kg_h[engine] for second, _ in voyage()[from_s:to_s] for engine in engines) / 3600
