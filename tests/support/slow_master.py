"""A simulated voyage whose meters are read by another master, in its own order and at its own pace."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random
from struct import pack

from edge.config.load import load_config
from edge.records.events import NMEA, RX, TX
from edge.sim.config_text import BUS
from edge.sim.meters import is_silent, rtu_frame
from tests.support.core import pipeline_for
from tests.support.mishaps import day_from


@dataclass(frozen=True)
class Habit:
    """How the master reads."""

    sweep_s: float
    is_spread: bool = True  # its reads fill the sweep, so supply and return are far apart
    is_piecemeal: bool = False  # each value has a read of its own
    leaves_out: tuple[str, ...] = ()  # words in the names of registers that it never reads
    lost_share: float = 0.0


def reads_of(config, habit):
    """Each meter's name and read."""
    for name, profile in config.profiles.items():
        wanted = {key for key in profile.registers if not any(word in key for word in habit.leaves_out)}
        for read in profile.reads():
            covered = list(profile.covered_by(read))
            if habit.is_piecemeal or not wanted.issuperset(covered):
                yield from ((name, profile.read_of(profile.registers[key])) for key in covered if key in wanted)
            else:
                yield name, read


def overheard(simulation, habit, seed=1):
    """The config, the events and each second's true burn."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "vessel.toml").write_text(simulation.config_text)
        config = load_config(path)
    random, instruments = Random(seed), simulation.instruments()
    meters, reads = {meter.name: meter for meter in simulation.flowmeters()}, list(reads_of(config, habit))
    random.shuffle(reads)
    gap_s = habit.sweep_s / len(reads) if habit.is_spread else 0.04
    events, burns, turn, due_s = [], [], 0, 0.3
    for second in simulation.seconds():
        for meter in meters.values():
            meter.advance(second)
        second_ms = 1000 * second.time_s
        heard = [(second_ms + at_ms, port, NMEA, line) for at_ms, port, line in instruments.lines(second)]
        while due_s < second.elapsed_s + 1:
            name, read = reads[turn]
            meter, request, into_s = meters[name], pack(">BHH", *read), due_s - second.elapsed_s
            heard.append((at_ms := second_ms + int(1000 * into_s), BUS, TX, rtu_frame(meter.address, request).hex()))
            if not is_silent(meter.meter, second) and random.random() >= habit.lost_share:
                heard.append((at_ms, BUS, RX, rtu_frame(meter.address, meter.answer(request, into_s)).hex()))
            turn = (turn + 1) % len(reads)
            due_s += gap_s * random.uniform(0.9, 1.1) + (0 if turn else max(0, habit.sweep_s - gap_s * len(reads)))
        events += sorted(heard, key=lambda event: event[0])
        burns.append(second.fuel_kg_h)
    return config, events, burns


def day_of(simulation, habit, seed=1):
    config, events, burns = overheard(simulation, habit, seed)
    pipeline = pipeline_for(config)
    return day_from(seed, simulation, burns, pipeline.feed(events) + pipeline.finish(), left_out=[])
