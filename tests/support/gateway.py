"""Two ways to run the gateway: as a process on live ports, and in this process on a clock that the test moves."""

import signal
import socket
import subprocess
from os import environ
from unittest.mock import patch

from edge.capture.folder import captures_in, read_flushed
from edge.capture.recordings.stamps import parse_event
from edge.config.load import load_config
from edge.errors import Failure
from edge.gateway.gateway import Gateway
from edge.gateway.storage import ask_status
from edge.outbox.outbox import Outbox
from edge.pipeline.core import Pipeline
from edge.records.grid import Grid
from edge.records.types import Seconds
from edge.replay import replay_records
from edge.wire.codec import decode_batches
from edge.wire.messages import STREAMS
from tests.support.broker import wait_until
from tests.support.cli import EDGE

ANY_DISPLAY_PORT = '[display]\nlisten = "127.0.0.1:0"\n'


def link_to(broker):
    return f'[[links]]\nname = "4g"\nurl = "{broker.url}"\n'


class Service:
    """`edge run`, with this object in systemd's place."""

    def __init__(self, config_path, prefix=(), program=EDGE, **options):
        self.storage = load_config(config_path).storage.dir
        self._manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._manager.bind("")
        self._notices = []
        env = environ | {"NOTIFY_SOCKET": "@" + self._manager.getsockname()[1:].decode()}
        command = [*prefix, *program, "run", "--config", str(config_path)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env, **options)

    def notices(self):
        try:
            while True:
                self._notices += self._manager.recv(4096).decode().splitlines()
        except BlockingIOError:
            return self._notices

    def until(self, condition, what=None):
        """The first status for which the condition holds."""

        def holds():
            assert self.process.poll() is None, self.process.stderr.read()
            self.notices()
            try:
                status = ask_status(self.storage)
            except Failure:
                return None
            return status.config_id and condition(status) and status

        return wait_until(holds, 60, what)

    def stop(self):
        """Gives what it logged."""
        self.notices()
        self.process.send_signal(signal.SIGTERM)
        log = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, log
        return log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()
        self._manager.close()


def is_all_well(status):
    states = [part.state for part in (*status.ports.values(), *status.core.meters.values())]
    return status.clock and set(states) == {"ok"}


class Driven(Gateway):
    """Its configured ports are absent, and it is given simulated events instead."""

    def __init__(self, config_path, host):
        super().__init__(config_path, host)
        self.host = host

    def hear(self, recording, step_s=1):
        """`recording` is from a Simulation. A second of it passes with each item."""
        for count, (second, events) in enumerate(recording, 1):
            began_ms = self.host.elapsed
            for time_ms, port, kind, payload in events:
                self.host.elapsed = began_ms + time_ms - 1000 * second.time_s
                self.inbox.put(port, kind, payload)
            self.host.elapsed = began_ms + 1000
            if count % step_s == 0:
                self.step()

    def crash(self):
        """Let go of everything without a word to the capture or the core, as the death of the process would."""
        self._journal.capture._leave_file()
        self._opened.close()


def write_config(folder, simulation, more=""):
    path = folder / "vessel.toml"
    text = simulation.config_text.replace("/dev/ttyUSB", f"{folder}/absent-")
    path.write_text(f'{text}\n{ANY_DISPLAY_PORT}[storage]\ndir = "storage"\n{more}')
    return path


def published(subscriber):
    """The records that a plain subscriber heard. One that was sent again under the same number counts once."""
    records = {}
    for stream in STREAMS:
        for message in subscriber.on(f"edge/v1/+/up/{stream}"):
            (batch,) = decode_batches(message.payload)
            for seq, record in enumerate(_singly(batch.records), batch.seq):
                records[batch.outbox, stream, seq] = record
    return list(records.values())


def _singly(records):
    for record in records:
        if isinstance(record, Seconds):
            yield from (Grid.join([record]).cut(at, at + 1).seconds() for at in range(len(record.time_s)))
        else:
            yield record


def stored(config_path):
    """All the records in a stopped gateway's outbox."""
    outbox = Outbox(load_config(config_path).storage.dir, 10**9)
    try:
        entries = [entry for stream in STREAMS for entry in outbox.read(outbox.progress.id, stream, (0, 2**31), 10**6)]
        return [record for _, records in entries for record in records]
    finally:
        outbox.close()


def captured(storage):
    text = b"".join(map(read_flushed, captures_in(storage / "captures").values())).decode("latin-1")
    return [event for line in text.split("\n") if (event := parse_event(line))]


def replayed(config_path, paths=()):
    """Under the captures' own config. Without the minute, trip and alerts that the end of a replay closes: a stopped
    gateway keeps them open."""
    paths = paths or [load_config(config_path).storage.dir / "captures"]
    with patch.object(Pipeline, "finish", lambda _: []):
        return list(replay_records(paths, load_config(None)))
