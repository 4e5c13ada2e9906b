"""The one place that wires the gateway together. All its methods run on the thread that owns the core."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from edge import __version__
from edge.config.load import Config, load_config
from edge.displays.bridge import Bridge
from edge.errors import UserError
from edge.gateway.clock import Clock
from edge.gateway.inbox import Inbox
from edge.gateway.journal import Journal
from edge.gateway.ports.readers import Ports
from edge.gateway.storage import Storage
from edge.loading import load_inputs
from edge.outbox.outbox import Outbox
from edge.pipeline.core import config_id_of
from edge.records.events import GATEWAY, STOP, TICK, Event
from edge.records.status import Status
from edge.system.host import HostTime, notify
from edge.system.log import ASKED_FOR
from edge.uplink.uplink import Uplink

STEP_MS = 500  # how often the capture is written, which bounds what kill -9 can lose

log = logging.getLogger(__name__)


class Gateway:
    """Making one starts it. Call `step` after each `wait_s`, and `stop` at the end."""

    def __init__(self, config_path: Path, host: HostTime) -> None:
        self.config = config = load_config(config_path)
        self.inbox = Inbox(host.elapsed_ms)
        self.wants_reload = False
        self._config_path = config_path
        self._reload_problem = ""
        self._bridge = Bridge(config)
        status = Status(
            state="running", boot_id=os.urandom(6).hex(), time_s=host.system_ms() // 1000, version=__version__
        )
        with ExitStack() as opened:
            self._storage = Storage(config.storage.dir, status)
            opened.callback(self._storage.close)
            self._outbox = Outbox(config.storage.dir, int(config.storage.outbox_mb * 1e6))
            opened.callback(self._outbox.close)
            self._uplink = Uplink(config, self._outbox)
            opened.callback(lambda: self._uplink.stop())
            self._uplink.report(status)
            self._uplink.start()
            self._ports = Ports(self.inbox)
            self._ports.configure(config)
            opened.callback(self._ports.stop)
            self._journal = Journal(config, load_inputs(config), self._outbox, [config_path.parent])
            self._journal.recover(lambda: notify("EXTEND_TIMEOUT_USEC=60000000"), status.boot_id)
            self._clock = Clock(host, self.inbox.opened_ms, self._journal.last_ms, self._journal.clock_memory)
            boot = self._clock.boot(f"{status.boot_id} {__version__}")
            self._journal.record([boot, *self._journal.config_events(boot[0])])
            self._bridge.start()
            opened.callback(lambda: self._bridge.stop())
            self._opened = opened.pop_all()

    @property
    def status(self) -> Status:
        return self._storage.status

    def wait_s(self) -> float:
        """Until the next step is due."""
        return (STEP_MS + 1 - self._clock.read_ms() % STEP_MS) / 1000

    def step(self) -> None:
        """Record what the ports have read and, if a new second has begun, run the core over it."""
        arrivals, elapsed_ms = self.inbox.take()
        events = self._clock.stamp(arrivals, elapsed_ms)
        own_kinds = [kind for _, port, kind, _ in events if port == GATEWAY]
        if self.wants_reload and own_kinds == [TICK]:
            self.wants_reload = False
            events = self._reload(events)
        self._journal.record(events)
        if TICK not in own_kinds:
            return
        records, shown = self._journal.advance(elapsed_ms)
        self._uplink.show_latest(records)
        self._report(elapsed_ms)
        self._bridge.update(shown, self.status)
        if stuck := self._ports.stuck():
            log.error("the reader of %s is stuck, so systemd's watchdog will restart the service", stuck[0])
        else:
            notify("WATCHDOG=1")

    def stop(self) -> None:
        """Give up what the filters hold, store it, and send what the link can take in a few seconds."""
        with self._opened:
            self._ports.stop()
            arrivals, elapsed_ms = self.inbox.take()
            self._journal.record(self._clock.stamp(arrivals, elapsed_ms) + self._clock.settle())
            self._journal.record([(self._clock.now_ms, GATEWAY, STOP, "")])
            self._uplink.show_latest(self._journal.close())
            self._report(elapsed_ms)

    def _report(self, elapsed_ms: int) -> None:
        journal = self._journal
        dropped = self.inbox.dropped and f"{self.inbox.dropped:,} readings were dropped while the core was held up"
        problems = (journal.capture.problem, *journal.problems, self._storage.problem, self._reload_problem, dropped)
        status = replace(
            self.status,
            time_s=self._clock.now_ms // 1000,
            uptime_s=(elapsed_ms - self.inbox.opened_ms) // 1000,
            clock=self._clock.source,
            config_id=journal.config_id,
            ports=self._ports.status(),
            core=journal.shown.health(),
            problems=[problem for problem in (*problems, self._clock.problem) if problem],
        )
        self._uplink.report(status)
        self._storage.show(self._uplink.fill(status))

    def _reload(self, events: list[Event]) -> list[Event]:
        """Change over at the start of the present second, and give the events that are still to be recorded.

        Every file is read and checked first, so a bad config or model changes nothing.
        """
        try:
            config = load_config(self._config_path)
            _check_reloadable(self.config, config)
            inputs, bridge = load_inputs(config), Bridge(config)
            is_same_link = (config.links, config.mqtt) == (self.config.links, self.config.mqtt)
            uplink = self._uplink if is_same_link else Uplink(config, self._outbox)
        except (UserError, OSError) as error:
            self._reload_problem = f"the reload was refused, and the old config runs on: {error}"
            log.error("%s", self._reload_problem, extra=ASKED_FOR)
            notify(f"STATUS={self._reload_problem.splitlines()[0]}\nREADY=1")
            return events
        second_ms = self._clock.now_ms // 1000 * 1000
        earlier = [event for event in events if event[0] < second_ms]
        self._journal.record(earlier)
        if config_id_of(config, inputs) != self._journal.config_id:
            # Also for a replay under one config, which then ends its seconds and intervals where we do.
            self._journal.record([(second_ms - 1, GATEWAY, STOP, "")])
        self._journal.reconfigure(config, inputs)
        self._ports.configure(config)
        self._bridge.stop()
        self._bridge = bridge
        bridge.start()
        if uplink is not self._uplink:
            self._uplink.stop()
            self._uplink = uplink
            uplink.start()
        self.config, self._reload_problem = config, ""
        journal = self._journal
        log.info("reloaded: config %s, model %s", journal.config_id, journal.model_id or "none", extra=ASKED_FOR)
        notify("STATUS=\nREADY=1")
        return [*journal.config_events(second_ms), *events[len(earlier) :]]


def _check_reloadable(old: Config, new: Config) -> None:
    for key, was, now in (
        ("vessel.id", old.vessel.id, new.vessel.id),
        ("storage.dir", old.storage.dir, new.storage.dir),
        ("storage.outbox_mb", old.storage.outbox_mb, new.storage.outbox_mb),
    ):
        if was != now:
            raise UserError(f"{key} can change only with a restart.")
