"""Vessels, their PCs, a link, Mosquitto and shores, all on one simulated clock, for faults to act on.

A fault is a condition that holds inside a `with` block. Any number may hold at once, and may end in any order.
"""

import logging
import shutil
import signal
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pynmea2
from sqlalchemy import select

import edge.cli.shore  # noqa: F401 - so that each shore starts with it loaded
from edge.cli.main import run_command
from edge.records.times import END_OF_TIME_S
from edge.records.types import Seconds
from edge.shore.schema import held_records
from edge.shore.store import Store
from edge.sim.simulation import START_S, Simulation
from edge.sim.variants import MAKE_WITHOUT_TOTALISER
from edge.wire.codec import decode_batches
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.fault_gateway import PROCESSES, Boot, GatewayFailed, Pc, log_to
from tests.support.fault_oracle import Case, Truth, clock_text, read_facts
from tests.support.gateway import ANY_DISPLAY_PORT
from tests.support.proxy import Proxy

TICK_S = 10
# Late enough for a date that is 400 days back to be no older than the product.
RUN_START_S = START_S + 420 * 86_400
_LEAST_TICK_S = 0.015  # of real time, in which messages travel
_RESTART_S = 60  # of a gateway that failed
_OPEN_ACL = "topic edge/#\n"
_KINDS_BY_TABLE = {"seconds": "row", "minutes": "minute", "trips": "trip", "alerts": "alert", "fuel": "fuel"}
_MODEL = Path(__file__).parents[1] / "releases/0.1.0/gateway/fuel.onnx"


class Voyage:
    """One vessel, who sails on whether or not anything records her."""

    def __init__(self, vessel_id, craft, variants, seed, start_s):
        self.id = vessel_id
        self.simulation = Simulation(
            craft, "hour", seed=seed, start_s=start_s, duration_s=10**7, vessel_id=vessel_id, variants=variants
        )
        fitted = self.simulation.craft
        uncounted = {meter.engine for meter in fitted.meters if meter.make == MAKE_WITHOUT_TOTALISER}
        self.truth = Truth(start_s, {engine: [0.0] for engine in fitted.engines}, set(fitted.engines) - uncounted)
        self._recording = self.simulation.recording()

    def sail(self, gps_error_s):
        """The next tick, as Driven.hear takes it."""
        recording = []
        for second, events in islice(self._recording, TICK_S):
            self.truth.add(second)
            events = [(*event[:3], _misdated(event[3], gps_error_s)) for event in events] if gps_error_s else events
            recording.append((SimpleNamespace(time_s=second.time_s), events))
        return recording


def _misdated(payload, error_s):
    if not payload.startswith("$GPRMC"):
        return payload
    sentence = pynmea2.parse(payload)
    told = sentence.datetime + timedelta(seconds=error_s)
    sentence.data[0], sentence.data[8] = told.strftime("%H%M%S.00"), told.strftime("%d%m%y")
    return sentence.render()


class ShoreProcess:
    """`edge shore`, whose calendar is the simulated one."""

    def __init__(self, name, db, url, log, now):
        self._subscriptions = PROCESSES.RawValue("i", -1)  # until its first word
        self._seen = 0
        self.process = PROCESSES.Process(
            target=_shore, args=(name, db, url, log, now, self._subscriptions), daemon=True
        )
        self.process.start()
        wait_until(lambda: self._subscriptions.value >= 0 or self.process.exitcode is not None, 120)

    def await_subscription(self):
        """One that is later than the last call of `forget_subscription`."""
        wait_until(lambda: self._subscriptions.value > self._seen or self.process.exitcode is not None, 120)

    def forget_subscription(self):
        self._seen = self._subscriptions.value

    def end(self, number):
        """Returns whether it ran until now, and ended as it should."""
        self.process.kill() if number == signal.SIGKILL else self.process.terminate()
        self.process.join(60)
        is_sound = self.process.exitcode == (-number if number == signal.SIGKILL else 0)
        self.process.kill()
        self.process.join()
        return is_sound


def _shore(name, db, url, log, now, subscriptions):

    def count_subscriptions(record):
        if record.name.startswith("edge"):
            subscriptions.value = max(subscriptions.value, 0) + record.getMessage().startswith("subscribed")
        return True

    log_to(log, name, now)
    logging.root.handlers[0].addFilter(count_subscriptions)
    with patch("time.time", lambda: float(now.value)), patch("edge.cli.shore.start_logging"):
        raise SystemExit(run_command(["shore", "--broker", url, "--db", str(db)]))


class Rig(ExitStack):
    """Closing it ends every process. `failures` are the crashes so far, as (check, words)."""

    def __init__(self, folder, setup, databases, chance):
        super().__init__()
        self.folder, self.setup, self.databases, self._chance = folder, setup, databases, chance
        self.now = PROCESSES.RawValue("q", RUN_START_S)
        self.failures, self.voyages, self.pcs = [], [], []
        self.db, self.shore = databases.new(), None
        self._ntp_from_s = 0 if setup.has_ntp else END_OF_TIME_S
        self._numbers = count(1)
        self._conditions = defaultdict(list)
        self.is_misled = False  # a PC has started on a false date, with no clock that it could rely on
        self._boots, self._restart_at_s = {}, {}
        self._link_mode, self._is_broker_holding = "pass", False
        self._witness, self._brokered = None, set()

    def start(self):
        self.broker = Broker(self.folder, acl=_OPEN_ACL)
        self.callback(self._end_processes)
        self._link = self.enter_context(Proxy(self.broker.port))
        self._far = self.enter_context(Proxy(self.broker.port, round_trip_s=0.02))
        self.pc = self.new_pc(self.new_voyage())
        self._follow_conditions()

    def note(self, words):
        with (self.folder / "log").open("a") as log:
            log.write(f"{clock_text(self.now.value, self.now.value)} == {words}\n")

    def new_name(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def new_voyage(self):
        setup, seed = self.setup, self._chance.randrange(10**6)
        self.voyages.append(Voyage(self.new_name("vessel"), setup.craft, setup.variants, seed, self.now.value))
        return self.voyages[-1]

    def new_pc(self, voyage):
        """It starts with the next tick."""
        self.pcs.append(Pc(self.new_name("pc"), self.folder, voyage, self.now))
        return self.pcs[-1]

    @contextmanager
    def condition(self, name, value=True):
        self._conditions[name].append(value)
        self._follow_conditions()
        yield
        self._conditions[name].remove(value)

    @contextmanager
    def switched_off(self, pc, is_clean):
        if is_clean:
            self._order(pc, "stop")
        pc.kill()
        with self.condition("off", pc):
            yield

    def reload(self):
        self._write_config(self.pc)
        self._order(self.pc, "reload")

    def synchronise(self):
        """Network time for every PC, from now on."""
        self._ntp_from_s = min(self._ntp_from_s, self.now.value)
        for pc in self.pcs:
            self._order(pc, "synchronise")

    @contextmanager
    def second_shore(self, db):
        """It is nearer to the broker than the real one."""
        shore = ShoreProcess(self.new_name("shore"), db, self.broker.url, self.folder / "log", self.now)
        try:
            if self._witness:
                shore.await_subscription()
            yield
        finally:
            self._end_shore(shore, signal.SIGKILL)

    def tick(self):
        self._follow_conditions()
        began_s, now_s = time.monotonic(), self.now.value
        error_s = self._latest("gps error", 0)
        heard = {voyage: voyage.sail(error_s if voyage is self.pc.voyage else 0) for voyage in self.voyages}
        due = (pc for pc in self.pcs if pc not in self._conditions["off"] and now_s >= self._restart_at_s.get(pc, 0))
        for pc in (started := [pc for pc in due if not pc.is_running]):
            self._boot(pc, error_s)
        running = [pc for pc in self.pcs if pc.is_running]
        for pc in running:
            pc.tell("hear", [(second, [] if pc.is_deaf else events) for second, events in heard[pc.voyage]])
        for pc in running:
            with self._watching(pc):
                pc.answer()
                may_be_misdated = self.is_misled and pc.voyage is self.pc.voyage and now_s <= self._ntp_from_s
                if not (may_be_misdated or pc.is_deaf or self._boots[pc].is_read_only):
                    # The second in which it starts is not whole.
                    pc.note_heard(now_s + (pc in started), now_s + TICK_S)
        self.now.value += TICK_S
        time.sleep(max(began_s + _LEAST_TICK_S - time.monotonic(), 0))

    def wait(self, seconds):
        """Only the links' time passes. Returns whether every gateway believes that shore has everything."""
        return all([self._order(pc, "wait", seconds) for pc in self.pcs])  # noqa: C419 - each must be asked

    def remove_false_dates(self):
        """What the office does when it finds records from before the voyage, or from the future."""
        truth = self.pc.voyage.truth
        with closing(Store(self.db, create=False)) as store, patch("time.time", lambda: float(self.now.value)):
            for span in ((0, truth.start_s - 60), (truth.end_s + 60, END_OF_TIME_S)):
                store.correct(self.pc.voyage.id, "removed", span, "the office", "a false date")

    def cases(self):
        self._hear_witness()
        with closing(Store(self.db, create=False)) as store:
            return {voyage.id: self._case(voyage, store) for voyage in self.voyages}

    def _case(self, voyage, store):
        pcs = [pc for pc in self.pcs if pc.voyage is voyage]
        made = [fact for pc in pcs for fact in read_facts(pc.made)]
        held = [fact for pc in pcs for fact in read_facts(pc.held)]
        brokered = {at_s for vessel, at_s in self._brokered if vessel == voyage.id}
        with store.engine.connect() as connection:
            query = select(held_records.c.home, held_records.c.start_s).where(held_records.c.vessel == voyage.id)
            kept_apart = {(_KINDS_BY_TABLE.get(table), at_s) for table, at_s in connection.execute(query)}
        is_misled = self.is_misled and voyage is self.pc.voyage
        return Case(voyage.truth, made, held, brokered, list(store.records(voyage.id)), kept_apart, is_misled)

    def _latest(self, name, default=None):
        return next(reversed(self._conditions[name]), default)

    @contextmanager
    def _watching(self, pc):
        try:
            yield
        except GatewayFailed as error:
            self.failures.append(("gateway failed", f"{clock_text(self.now.value, RUN_START_S)} {error}"))
            self._restart_at_s[pc] = self.now.value + _RESTART_S

    def _order(self, pc, *order):
        with self._watching(pc):
            return pc.ask(*order) if pc.is_running else True

    def _boot(self, pc, gps_error_s):
        is_read_only = pc is self.pc and pc.held.exists() and self._latest("read-only", False)
        boot = self._boots[pc] = Boot(self.now.value >= self._ntp_from_s, self.setup.has_clock_battery, is_read_only)
        is_told_falsely = gps_error_s and pc.voyage is self.pc.voyage and not pc.is_deaf
        # A clock that has never met the true time is as likely to be wrong as the GPS.
        if is_told_falsely and not (boot.has_ntp or (boot.has_clock_battery and pc.has_heard)):
            self.is_misled = True
        self._write_config(pc)
        self.note(f"{pc.name} of {pc.voyage.id} starts{' on a read-only disk' if is_read_only else ''}")
        with self._watching(pc):
            pc.start(boot)

    def _write_config(self, pc):
        setup = self.setup
        text = pc.voyage.simulation.config_text.replace("/dev/ttyUSB", f"{self.folder}/absent-")
        text += (
            f'\n{ANY_DISPLAY_PORT}[storage]\ndir = "disk/storage"\n[[links]]\nname = "4g"\nurl = "{self._link.url}"\n'
        )
        text += f'encoding = "{setup.encoding}"\nmqtt_version = "{setup.mqtt_version}"\n'
        if setup.has_model:
            shutil.copy(_MODEL, pc.folder / "fuel.onnx")
            text += '[model]\npath = "fuel.onnx"\n'
        pc.config.write_text(text)
        # Whoever installs a PC sees it start once.
        if pc is self.pc and pc.held.exists() and (damage := self._latest("broken")):
            damage(pc.config)

    def _follow_conditions(self):
        if (mode := self._latest("link", "pass")) != self._link_mode:
            self._link.set_mode(mode)
            if self._link_mode == "swallow":
                self._link.cut()  # in place of the keepalive, which goes by real time
            self._link_mode = mode
        if not self._conditions["read-only"] and (boot := self._boots.get(self.pc)) and boot.is_read_only:
            self._order(self.pc, "remount")
            self._boots[self.pc] = boot._replace(is_read_only=False)
        self._follow_broker()
        self._follow_shore()
        is_losing = (
            self._conditions["short queue"] or not self._witness or signal.SIGKILL in self._conditions["no shore"]
        )
        if is_losing or self._conditions["shore restored"]:
            self._is_broker_holding = False
        elif self.shore and not self._is_broker_holding:
            self.shore.await_subscription()
            self._forgive_broker()
            self._is_broker_holding = True

    def _follow_broker(self):
        acl = "".join(f"topic deny {topic}\n" for topic in self._conditions["denied"]) + _OPEN_ACL
        settings = f"max_queued_messages {2 if self._conditions['short queue'] else 100_000}", acl
        if self._conditions["no broker"]:
            if self._witness:
                self._hear_witness()
                self._witness.close()
                self._witness = None
                if self.shore:
                    self.shore.forget_subscription()
                self.broker.kill()
        elif not self._witness:
            self.broker.config, self.broker.acl = settings
            self._witness = Subscriber(self.broker.start(), "edge/#")
        elif settings != (self.broker.config, self.broker.acl):
            self.broker.reload(*settings)

    def _follow_shore(self):
        if (number := self._latest("no shore")) and self.shore:
            self._end_shore(self.shore, number)
            self.shore = None
        elif not number and not self.shore:
            self.shore = ShoreProcess("shore", self.db, self._far.url, self.folder / "log", self.now)
            if self._witness:
                self.shore.await_subscription()

    def _end_shore(self, shore, number):
        if not shore.end(number):
            self.failures.append(("shore failed", f"it ended with status {shore.process.exitcode}"))

    def _hear_witness(self):
        """Note the rows that the broker has passed on."""
        marker = f"edge/{self.new_name('marker')}"
        # A short queue can drop the marker too.
        wait_until(lambda: self._witness.on(marker) or self._witness.publish(marker, b""), 120)
        for message in [self._witness.messages.pop(0) for _ in range(len(self._witness.messages))]:
            *_, kind = levels = message.topic.split("/")
            for batch in decode_batches(message.payload, kind) if kind in ("seconds", "compact") else ():
                self._brokered |= _rows_of(levels[2], batch.records)

    def _forgive_broker(self):
        """What a broker dropped, or handed to a shore that died, is owed only if a disk has it."""
        self._hear_witness()
        with closing(Store(self.db, create=False)) as store:
            rows = [_rows_of(voyage.id, store.records(voyage.id, types=[Seconds])) for voyage in self.voyages]
        self._brokered &= set().union(*rows)

    def _end_processes(self):
        for pc in self.pcs:
            pc.kill()
        if self.shore:
            self._end_shore(self.shore, signal.SIGKILL)
        if self._witness:
            self._witness.close()
        if self.broker.process:
            self.broker.kill()


def _rows_of(vessel, records):
    return {(vessel, time_s) for rows in records if isinstance(rows, Seconds) for time_s in rows.time_s.tolist()}
