"""A small fleet in real time: a real `edge run` for each vessel, on simulated sensors."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from edge.config.load import load_config
from edge.displays.fleet import serve
from edge.errors import Failure
from edge.formats.wording import duration
from edge.gateway.journal import Journal
from edge.loading import load_inputs
from edge.outbox.outbox import Outbox
from edge.shore.store import Store
from edge.sim.live import LiveSim
from edge.sim.simulation import Simulation
from edge.tools.demo.ashore import running_shore
from edge.tools.demo.broker import CuttableLink

# name: (craft, seconds of work behind her). The tug needs a few hours' runs before she is given speed advice.
FLEET = {"tug-osprey": ("tug", 16_600), "ferry-heron": ("ferry", 3600), "launch-tern": ("launch", 3600)}
VOYAGE_S = 86_400  # after which they lie at their berths
LINK_UP_S, LINK_DOWN_S = 45, 30
FIRST_PORT = 8080

Say = Callable[[str], None]


class Boat(NamedTuple):
    name: str
    link: CuttableLink
    gateway: subprocess.Popen[bytes]
    bridge_url: str
    log: Path


def run_live(say: Say) -> None:
    """Until interrupted. The first vessel's link fails and recovers, again and again."""
    with running_fleet(FLEET, say, _free_ports()) as (fleet_url, boats, store):
        say(f"\n  {'Fleet view':<20}{fleet_url}")
        for boat in boats:
            say(f"  {'Bridge, ' + boat.name:<20}{boat.bridge_url}")
        say("\nA bridge turns to night colours by the sun over Singapore; add /?colours=day to see the others.")
        say("Everything shown is simulated. Stop with Ctrl-C.\n")
        while True:
            _wait(boats, LINK_UP_S)
            outage(boats, store, LINK_DOWN_S, say)


def outage(boats: list[Boat], store: Store, duration_s: float, say: Say) -> None:
    boat = boats[0]
    boat.link.cut()
    say(f"{time.strftime('%X')}  {boat.name} has lost its link. Its bridge display carries on, and its outbox fills.")
    _wait(boats, duration_s)
    boat.link.mend()
    mended_s = time.time()
    say(f"{time.strftime('%X')}  The link is back. {boat.name} will find it at its next try.")
    while not _has_caught_up(store, boat.name, mended_s):
        _wait(boats, 0.5)
    say(f"{time.strftime('%X')}  {boat.name} is online and has sent its backlog.")


@contextmanager
def running_fleet(
    fleet: dict[str, tuple[str, int]], say: Say, ports: Iterator[int]
) -> Iterator[tuple[str, list[Boat], Store]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="edge-demo-")))
        broker, store, shore = stack.enter_context(running_shore(folder / "shore.db"))
        fleet_url = stack.enter_context(serve(store, f"127.0.0.1:{next(ports)}", None, shore.counters.copy))
        boats = []
        for seed, (name, (craft, history_s)) in enumerate(fleet.items(), 1):
            say(f"Starting {name}, with {duration(history_s)} of work behind her")
            start_s = int(time.time()) - history_s
            voyage = Simulation(craft, seed=seed, duration_s=VOYAGE_S, start_s=start_s, vessel_id=name)
            boats.append(stack.enter_context(_boat(voyage, history_s, folder / name, broker.link(), next(ports))))
        yield fleet_url, boats, store


@contextmanager
def _boat(voyage: Simulation, history_s: int, folder: Path, link: CuttableLink, port: int) -> Iterator[Boat]:
    listen = f"127.0.0.1:{port}"
    settings = f"""
[storage]
dir = {json.dumps(str(folder / "storage"), ensure_ascii=False)}
captures_mb = 100
outbox_mb = 100

[display]
listen = "{listen}"

[[links]]
name = "4g"
url = "{link.settings.url}"
mqtt_version = "{link.settings.mqtt_version}"
"""
    (folder / "storage").mkdir(parents=True)
    (folder / "vessel.toml").write_text(voyage.config_text + settings)
    _sail_history(voyage, history_s, folder / "vessel.toml")
    begin_s = int(time.time()) - voyage.start_s
    log = folder / "gateway.log"
    with LiveSim(voyage, folder, transport="tcp", begin_s=begin_s, extra_config=settings) as sensors:
        command = [sys.executable, "-m", "edge", "run", "--config", str(sensors.config_path)]
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as gateway:
            try:
                yield Boat(voyage.vessel_id, link, gateway, f"http://{listen}", log)
            finally:
                gateway.send_signal(signal.SIGTERM)


def _sail_history(voyage: Simulation, history_s: int, config_path: Path) -> None:
    """Leave the gateway's storage as if it had been running, so that there is something to look at."""
    config = load_config(config_path)
    with closing(Outbox(config.storage.dir, int(config.storage.outbox_mb * 1e6))) as outbox:
        journal = Journal(config, load_inputs(config), outbox)
        journal.recover(lambda: None)
        journal.record([event for _, events in islice(voyage.recording(), history_s) for event in events])
        journal.close()


def _has_caught_up(store: Store, vessel: str, since_s: float) -> bool:
    status = next((contact.status for contact in store.contacts() if contact.vessel == vessel), None)
    return status is not None and status.time_s >= since_s and (status.outbox.oldest_unsent_s or since_s) >= since_s


def _wait(boats: list[Boat], duration_s: float) -> None:
    end_s = time.monotonic() + duration_s
    while (left_s := end_s - time.monotonic()) > 0:
        time.sleep(min(left_s, 0.5))
        for boat in boats:
            if boat.gateway.poll() is not None:
                raise Failure(f"the gateway of {boat.name} has stopped:\n{boat.log.read_text()[-2000:]}")


def _free_ports() -> Iterator[int]:
    for port in range(FIRST_PORT, FIRST_PORT + 100):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        yield port
    raise Failure(f"no port is free from {FIRST_PORT} on.")
