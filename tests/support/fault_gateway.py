"""A gateway PC for the fault benchmark: the real service in a process that can be killed, on simulated time."""

import errno
import json
import logging
import multiprocessing
import os
import shutil
import sqlite3
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from edge.outbox.outbox import Outbox
from edge.uplink.uplink import Uplink
from tests.support.fault_oracle import facts_of
from tests.support.gateway import Driven
from tests.support.host import FakeHost

# A fork of a process that has imported everything starts in a hundredth of a second.
PROCESSES = multiprocessing.get_context("forkserver")
STEP_S = 5
_DEAD_BATTERY_MS = 1_577_836_800_000  # 2020-01-01
_ANSWER_S = 120


def preload():
    """Call before the first process is started."""
    loaded = [name for name in sys.modules if name.startswith(("edge.", "tests.support.", "pytest"))]
    PROCESSES.set_forkserver_preload([*loaded, "edge.shore.migrations", "edge.displays.bridge.app"])


def log_to(path, name, now):
    """Every process of a run writes to one log, by the simulated time in the shared value `now`."""

    def stamp(record):
        record.simulated = time.strftime("%H:%M:%S", time.gmtime(now.value))
        return record.name.startswith("edge") or record.levelno >= logging.WARNING

    logging.basicConfig(filename=path, level=logging.INFO, format=f"%(simulated)s {name}: %(message)s", force=True)
    logging.root.handlers[0].addFilter(stamp)


class Boot(NamedTuple):
    """How a PC finds itself when it starts."""

    has_ntp: bool
    has_clock_battery: bool
    is_read_only: bool


class GatewayFailed(Exception):
    """It did not start, crashed or hung."""


class Pc:
    """`disk` holds the storage folder and, beside it, the benchmark's own list of all that was stored there.

    So the list is copied, put back and lost together with the storage. `made` lists every record, and is never lost.
    """

    def __init__(self, name, folder, voyage, now):
        self.name, self.folder, self.voyage, self._now = name, folder / name, voyage, now
        self.disk, self.config, self.made = self.folder / "disk", self.folder / "vessel.toml", self.folder / "made"
        self.disk.mkdir(parents=True)
        self.is_deaf = False  # on a bench, with no instruments
        self._process = None

    @property
    def is_running(self):
        return self._process is not None

    @property
    def held(self):
        return self.disk / "held"

    @property
    def has_heard(self):
        return self.held.exists() and '"heard"' in self.held.read_text()

    def start(self, boot):
        self._pipe, theirs = PROCESSES.Pipe()
        arguments = (theirs, self.name, self.config, self.made, self.held, boot, self._now)
        self._process = PROCESSES.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        self.answer()

    def tell(self, *order):
        """Call a method of _Aboard. Take its `answer` before the next."""
        self._pipe.send(order)

    def answer(self):
        try:
            trouble, answer = self._pipe.recv() if self._pipe.poll(_ANSWER_S) else ("it hangs", None)
        except (EOFError, ConnectionError):
            trouble = "its process died"
        if trouble:
            self.kill()
            raise GatewayFailed(f"{self.name}: {trouble}")
        return answer

    def ask(self, *order):
        self.tell(*order)
        return self.answer()

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.join()
            self._process.close()
            self._pipe.close()
            self._process = None

    def note_heard(self, start_s, end_s):
        _append(self.held, [("heard", start_s, end_s)])


def copy_disk(source, target):
    """Files that are in both are written in place, and keep their inodes as they do in a disk's image."""
    for path in sorted(target.rglob("*"), reverse=True):
        if not (source / path.relative_to(target)).exists() or path.is_socket():
            path.rmdir() if path.is_dir() else path.unlink()
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.sock"), dirs_exist_ok=True)


def _append(path, facts):
    with path.open("a") as file:
        file.write("\n" + json.dumps(facts))  # a line that a kill cuts short does not spoil the next


def _serve(pipe, name, config, made, held, boot, now):
    log_to(config.parents[1] / "log", name, now)
    try:
        aboard = _Aboard(config, made, held, boot, now.value)
        pipe.send(("", None))
        while True:
            method, *arguments = pipe.recv()
            pipe.send(("", getattr(aboard, method)(*arguments)))
    except EOFError:
        pass
    except Exception as error:
        logging.getLogger("edge").exception("the gateway failed")
        pipe.send((f"{type(error).__name__}: {error}", None))


class _Aboard:
    """The gateway's process. Its patches last as long as it does."""

    def __init__(self, config, made, held, boot, now_s):
        system_ms = 1000 * now_s if boot.has_ntp or boot.has_clock_battery else _DEAD_BATTERY_MS
        self._host = FakeHost(system_ms, boot.has_ntp, has_rtc=boot.has_clock_battery)
        self._true_offset_ms = 1000 * now_s - self._host.elapsed
        self._waited_s = 0
        self._is_read_only, self._storage = boot.is_read_only, str(held.with_name("storage"))
        sys.addaudithook(self._refuse_writes)
        self._list_commits(made, held)
        patch("edge.gateway.gateway.Uplink", partial(Uplink, clock=self._link_time_s)).start()
        self._start = partial(Driven, config, self._host)
        self._gateway = self._start()

    def hear(self, recording):
        self._gateway.hear(recording, STEP_S)
        if self._gateway.needs_restart:
            self._gateway.stop()
            self._gateway = self._start()

    def wait(self, seconds):
        """Only the link's time passes. Returns whether the gateway believes that shore has everything."""
        self._waited_s += seconds
        self._outbox.on_commit()
        status = self._outbox.status()
        return not status.backlog and not status.unconfirmed

    def reload(self):
        self._gateway.wants_reload = True

    def remount(self):
        self._is_read_only = False

    def synchronise(self):
        self._host.system_offset_ms, self._host.synchronised = self._true_offset_ms, True

    def stop(self):
        self._gateway.stop()

    def _link_time_s(self):
        return self._host.elapsed / 1000 + self._waited_s + time.monotonic()

    def _list_commits(self, made, held):
        commit, unstored = Outbox.commit, []

        def listing(outbox, records, *more, **named):
            self._outbox = outbox
            _append(made, facts := facts_of(records))
            commit(outbox, records, *more, **named)
            unstored.extend(facts)
            if not self._is_read_only:
                # Fuel that was counted without the stored state is dropped, and the totalisers cover it.
                _append(held, [it for it in unstored if not (outbox.needs_restart and it[0].startswith("fuel"))])
                unstored.clear()

        Outbox.commit = listing

    def _refuse_writes(self, event, arguments):
        """A read-only mount, as Python and SQLite report it. A real one would need privileges."""
        if not self._is_read_only or event not in _WRITING:
            return
        target = arguments[1 if event == "socket.bind" else 0]
        if not (isinstance(target, str | Path) and (self._storage in str(target) or str(target).endswith(".sock"))):
            return
        if event == "sqlite3.connect":
            # To read a database in WAL mode, SQLite needs its log to exist, unless it is told that nothing changes.
            has_log = Path(self._storage, "outbox.db-wal").exists()
            if not ("immutable=1" in str(target) or ("mode=ro" in str(target) and has_log)):
                error = sqlite3.OperationalError("unable to open database file")
                error.sqlite_errorcode, error.sqlite_errorname = sqlite3.SQLITE_CANTOPEN, "SQLITE_CANTOPEN"
                raise error
        elif event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(target))


_WRITING = {"open", "os.mkdir", "os.remove", "os.rename", "os.truncate", "os.utime", "socket.bind", "sqlite3.connect"}
