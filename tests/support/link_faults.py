"""One seeded run of overlapping faults against the real gateway, Mosquitto and `edge shore`.

A fault is a generator, which yields the simulated seconds until its next move. The seed fixes the vessel, her voyage
and every move. It cannot fix which messages are under way at a move.
"""

import shutil
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count
from random import Random
from typing import NamedTuple

import psycopg

from edge.records.types import Fuel, Seconds
from tests.support.fault_gateway import copy_disk, preload
from tests.support.fault_oracle import PENDING_S, breaches, figures, listing, misplaced_rows
from tests.support.fault_rig import TICK_S, Rig
from tests.support.postgres import program

DAY_S = 86_400
UNTIL_THE_END = float("inf")
_WARM_UP_S = 360  # until the first fuel is ashore, so that the account has a beginning
_PATIENCE_S = 3 * 3600  # of the links' time, after the last fault


class Setup(NamedTuple):
    encoding: str
    mqtt_version: str
    is_postgres: bool
    craft: str
    variants: tuple
    has_ntp: bool
    has_clock_battery: bool
    has_model: bool

    def __str__(self):
        fitted = {"NTP": self.has_ntp, "clock battery": self.has_clock_battery, "trained model": self.has_model}
        link = [self.encoding, f"MQTT {self.mqtt_version}", "PostgreSQL" if self.is_postgres else "SQLite"]
        return ", ".join(
            [*link, self.craft, *self.variants, *(f"{'' if has else 'no '}{it}" for it, has in fitted.items())]
        )


def setup_of(seed):
    """Any four seeds in a row have both encodings on both databases."""
    chance = Random(f"{seed} setup")
    craft = chance.choice(("tug", "tug", "ferry", "launch"))
    return Setup(
        encoding=("json", "compact")[seed % 2],
        mqtt_version=chance.choice(("5", "3.1.1")),
        is_postgres=seed % 4 >= 2,
        craft=craft,
        variants=chance.choice(((), ("rated-engines",))),
        has_ntp=chance.random() < 0.2,
        has_clock_battery=chance.random() < 0.7,
        has_model=craft == "tug" and chance.random() < 0.5,
    )


class Databases:
    """Makes and copies shore databases: files in a folder, or else on the PostgreSQL server that has `postgres_url`."""

    def __init__(self, folder, seed, postgres_url):
        self._folder, self._postgres_url = folder, postgres_url
        self._names = (f"run{seed}_{number}" for number in count(1))

    def new(self):
        name = next(self._names)
        if not self._postgres_url:
            return self._folder / f"{name}.db"
        with psycopg.connect(self._postgres_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._postgres_url.rpartition('/')[0]}/{name}"

    def copy(self, db):
        copy = self.new()
        if self._postgres_url:
            dump = subprocess.run([program("pg_dump"), db], check=True, capture_output=True).stdout
            subprocess.run(
                [program("psql"), "-X", "-vON_ERROR_STOP=1", copy], input=dump, check=True, capture_output=True
            )
        else:
            with closing(sqlite3.connect(db)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
        return copy


def _a_while(chance):
    """Mostly a minute or two, and now and then a quarter of an hour."""
    return round(10 * 90 ** chance.random() ** 1.3)


def _for_a_while(condition, chance):
    with condition:
        yield _a_while(chance)


def _reboot(rig, chance):
    return _for_a_while(rig.switched_off(rig.pc, is_clean=chance.random() < 0.3), chance)


def _quick_reboot(rig, chance):
    with rig.switched_off(rig.pc, is_clean=chance.random() < 0.3):
        yield chance.choice((0, 20, 90))


def link_refused(rig, chance):
    return _for_a_while(rig.condition("link", "refuse"), chance)


def link_swallowing(rig, chance):
    return _for_a_while(rig.condition("link", "swallow"), chance)


def gateway_killed(rig, chance):
    return _for_a_while(rig.switched_off(rig.pc, is_clean=False), chance)


def broker_killed(rig, chance):
    return _for_a_while(rig.condition("no broker"), chance)


def queue_overflow(rig, chance):
    with rig.condition("short queue"):
        yield from shore_stopped(rig, chance)


def shore_stopped(rig, chance):
    """The broker keeps its messages."""
    return _for_a_while(rig.condition("no shore", signal.SIGTERM), chance)


def shore_late(rig, chance):
    """The broker has forgotten it."""
    with rig.condition("no shore", signal.SIGTERM):
        with rig.condition("no broker"):
            yield 0
        yield _a_while(chance)


def shore_killed(rig, chance):
    return _for_a_while(rig.condition("no shore", signal.SIGKILL), chance)


def shore_restored(rig, chance):
    backup = rig.databases.copy(rig.db)
    yield _a_while(chance)
    with rig.condition("no shore", signal.SIGTERM), rig.condition("shore restored"):
        rig.note("shore's database is put back")
        rig.db = backup
        yield 0


def topic_denied(rig, chance):
    kind = chance.choice(("seconds", "fuel", "#") if rig.setup.encoding == "json" else ("compact", "#"))
    return _for_a_while(rig.condition("denied", f"edge/v1/+/up/{kind}"), chance)


def disk_restored(rig, chance, afterwards=()):
    backup = rig.folder / rig.new_name("backup")
    if chance.random() < 0.5:
        with rig.switched_off(rig.pc, is_clean=True):
            copy_disk(rig.pc.disk, backup)
    else:
        copy_disk(rig.pc.disk, backup)
    yield 30 + _a_while(chance)
    with ExitStack() as later:
        with rig.switched_off(rig.pc, is_clean=chance.random() < 0.3):
            rig.note(f"{backup.name} is put back")
            if chance.random() < 0.5:
                shutil.rmtree(rig.pc.disk)
            copy_disk(backup, rig.pc.disk)
            for condition in afterwards:
                later.enter_context(condition)
            yield chance.choice((0, 60, 300))
        yield 120 + _a_while(chance)


def disk_restored_out_of_reach(rig, chance):
    return disk_restored(rig, chance, [rig.condition("link", "refuse")])


def pc_replaced(rig, chance):
    with rig.switched_off(rig.pc, is_clean=chance.random() < 0.3):
        shutil.rmtree(rig.pc.disk)
        rig.pc.disk.mkdir()
        yield _a_while(chance)


def _run_clone(rig, chance, clone):
    """Then it is switched off until the other faults are over."""
    yield 60 + _a_while(chance)
    with rig.switched_off(clone, is_clean=chance.random() < 0.5):
        rig.note(f"{clone.name} is switched off")
        yield UNTIL_THE_END


def cloned_for_another_vessel(rig, chance):
    clone = rig.new_pc(rig.new_voyage())
    copy_disk(rig.pc.disk, clone.disk)
    clone.held.unlink(missing_ok=True)  # she may not send the first vessel's records
    return _run_clone(rig, chance, clone)


def cloned_with_the_same_id(rig, chance):
    clone = rig.new_pc(rig.pc.voyage)
    copy_disk(rig.pc.disk, clone.disk)
    clone.is_deaf = chance.random() < 0.25
    rig.note(f"{clone.name} is {'on a bench' if clone.is_deaf else 'aboard, on the same instruments'}")
    return _run_clone(rig, chance, clone)


def _false_date(rig, chance):
    sizes_s = [DAY_S, 30 * DAY_S, 400 * DAY_S, 1024 * 7 * DAY_S]
    # To a PC with no clock of its own, a GPS that is an hour ahead is the same as an hour more with no power.
    sizes_s += [3600] if rig.setup.has_ntp or rig.setup.has_clock_battery else []
    error_s = chance.choice((-1, 1)) * chance.choice(sizes_s)
    rig.note(f"the GPS is out by {error_s / DAY_S:+g} days")
    return rig.condition("gps error", error_s)


def false_date_briefly(rig, chance):
    with _false_date(rig, chance):
        yield chance.choice((10, 20, 30, 60))


def false_date_for_long(rig, chance):
    with _false_date(rig, chance):
        yield chance.randint(300, 1500)


def false_date_at_boot(rig, chance):
    with _false_date(rig, chance):
        yield from _quick_reboot(rig, chance)
        yield _a_while(chance)


def _second_shore(rig, chance, db):
    """One in four stays to the end of the run."""
    with ExitStack() as for_a_while:
        (rig if chance.random() < 0.25 else for_a_while).enter_context(rig.second_shore(db))
        yield _a_while(chance)
        if chance.random() < 0.7:
            rig.note("the real shore is away")
            yield from shore_late(rig, chance)
        yield _a_while(chance)


def second_shore(rig, chance):
    return _second_shore(rig, chance, rig.databases.new())


def second_shore_from_a_copy(rig, chance):
    return _second_shore(rig, chance, rig.databases.copy(rig.db))


def _broken(rig, chance, damage):
    with rig.condition("broken", damage):
        if chance.random() < 0.5:
            rig.reload()
            yield 20
        yield from _quick_reboot(rig, chance)
        yield _a_while(chance)
    rig.reload()


def config_broken(rig, chance):
    old, new = chance.choice(
        (("[storage]", "[storage"), ("protocol", "protokol"), ('port = "fuel"', 'port = "fule"'), ("[vessel]", "\0"))
    )
    return _broken(rig, chance, lambda config: config.write_text(config.read_text().replace(old, new, 1)))


def model_broken(rig, chance):
    junk = chance.choice((None, b"", chance.randbytes(500)))

    def damage(config):
        model = config.with_name("fuel.onnx")
        model.unlink(missing_ok=True) if junk is None else model.write_bytes(junk)
        if not rig.setup.has_model:
            config.write_text(f'{config.read_text()}[model]\npath = "fuel.onnx"\n')

    return _broken(rig, chance, damage)


def read_only_boot(rig, chance):
    with rig.condition("read-only"):
        yield from _reboot(rig, chance)
        yield _a_while(chance)


FAULTS = {
    fault.__name__: fault
    for fault in (
        *(link_refused, link_swallowing, topic_denied, broker_killed, queue_overflow),
        *(shore_stopped, shore_late, shore_killed, shore_restored, second_shore, second_shore_from_a_copy),
        *(gateway_killed, disk_restored, disk_restored_out_of_reach, pc_replaced, read_only_boot),
        *(cloned_for_another_vessel, cloned_with_the_same_id, config_broken, model_broken),
        *(false_date_briefly, false_date_for_long, false_date_at_boot),
    )
}


class Outcome(NamedTuple):
    seed: int
    faults: Counter  # by kind
    overlapping: int  # how many began while another was under way
    breaches: list  # (check, words)
    is_misled: bool = False  # so that the office removed false dates
    rows: int = 0  # ashore
    misdated_rows: int = 0
    figures: tuple = ()  # of each engine


def run_faults(folder, seed, fault_count, postgres_url=None, kinds=tuple(FAULTS)):
    """The folder's `log` tells what happened, and a text file for each vessel lists her intervals."""
    preload()
    setup, chance = setup_of(seed), Random(f"{seed} faults")
    drawn = [kind for _ in range(0, fault_count, len(kinds)) for kind in chance.sample(kinds, len(kinds))][:fault_count]
    databases = Databases(folder, seed, postgres_url if setup.is_postgres else None)
    with Rig(folder, setup, databases, Random(f"{seed} voyages")) as rig:
        rig.start()
        rig.note(setup)
        _sail(rig, _WARM_UP_S)
        _await(rig, lambda case: any(isinstance(record, Fuel) for record in case.ashore))
        overlapping = _play(rig, drawn, chance)
        # Every PC that is left gets the true time, and runs until its fuel is settled.
        rig.note("the faults are over")
        _sail(rig, 60)
        rig.synchronise()
        _sail(rig, PENDING_S + 120)
        cases = _await(rig, lambda case: not breaches(case))
    for vessel, case in cases.items():
        (folder / f"{vessel}.txt").write_text("".join(listing(case)))
    found = [(check, f"{vessel}: {words}") for vessel, case in cases.items() for check, words in breaches(case)]
    rows = sum(len(it.time_s) for case in cases.values() for it in case.ashore if isinstance(it, Seconds))
    misdated = sum(len(set(misplaced_rows(case))) for case in cases.values())
    engines = tuple(figures(case, engine) for case in cases.values() for engine in case.truth.burnt_kg)
    return Outcome(seed, Counter(drawn), overlapping, rig.failures + found, rig.is_misled, rows, misdated, engines)


def _sail(rig, seconds):
    for _ in range(seconds // TICK_S):
        rig.tick()


def _play(rig, kinds, chance):
    """Returns how many faults began during another."""
    waiting, start_s = [], rig.now.value
    for kind in kinds:
        waiting.append((start_s, kind, Random(chance.random())))
        start_s += chance.choice((0, 10, 30, 60, 120, 240, 480))
    moves_at_s, overlapping = {}, 0
    while waiting or any(at_s < UNTIL_THE_END for at_s in moves_at_s.values()):
        while waiting and waiting[0][0] <= rig.now.value:
            _, kind, own_chance = waiting.pop(0)
            overlapping += any(at_s < UNTIL_THE_END for at_s in moves_at_s.values())
            rig.note(f"{kind} begins")
            moves_at_s[kind, FAULTS[kind](rig, own_chance)] = 0
        for kind, fault in list(moves_at_s):
            while moves_at_s.get((kind, fault), UNTIL_THE_END) <= rig.now.value:
                if (wait_s := next(fault, None)) is None:
                    rig.note(f"{kind} ends")
                    del moves_at_s[kind, fault]
                else:
                    moves_at_s[kind, fault] = rig.now.value + wait_s
        rig.tick()
    for _, fault in moves_at_s:
        next(fault, None)
    return overlapping


def _await(rig, is_right):
    """Each vessel's case, once all are right or the links have had all the time that they may ask for."""
    waited_s = 0
    while True:
        for _ in range(50):
            time.sleep(0.03)
            waited_s += 30
            if rig.wait(30):
                break
        if rig.is_misled:
            rig.remove_false_dates()
        cases = rig.cases()
        if all(map(is_right, cases.values())) or waited_s >= _PATIENCE_S:
            return cases
        waited_s += 1200
        rig.wait(1200)
        time.sleep(0.5)
