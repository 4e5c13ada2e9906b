"""A gateway, a proxy, Mosquitto and `edge shore` under seeded faults. Run as a module, this is the gateway.

The gateway is the real service in a process of its own, fed by the simulator at many times real speed, so that
every fault meets messages under way. Its link's timers are quickened to match.
"""

import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

from edge.records.types import Alert, Fuel, Trip
from edge.shore.store import Store
from edge.sim.simulation import START_S, Simulation
from edge.uplink.uplink import Uplink
from tests.support.broker import Broker
from tests.support.gateway import Driven, replayed, write_config
from tests.support.host import FakeHost
from tests.support.proxy import Proxy
from tests.support.shipping import UP, Gateway, content, start_shore

PACE = 60
OPEN_ACL = "topic edge/#\n"
FAULTS = (
    "refused",
    "swallowed",
    "gateway killed",
    "broker killed",
    "queue overflow",
    "shore late",
    "shore killed",
    "denied",
)


def gateway_main(config_path, start_s):
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    quick_uplink = partial(Uplink, clock=lambda: 10 * time.monotonic())
    with patch("edge.gateway.gateway.Uplink", quick_uplink), patch("edge.mqtt.KEEPALIVE_S", 2):
        gateway = Driven(config_path, FakeHost(1000 * start_s, synchronised=True))
        print(flush=True)
        began = time.monotonic()
        for number, second in enumerate(Simulation("tug", "day", seed=start_s, start_s=start_s).recording()):
            if stop.wait(max(began + number / PACE - time.monotonic(), 0)):
                break
            gateway.hear([second])
        gateway.stop()


class Rig:
    def __init__(self, folder, db, broker, proxy, link):
        self.folder, self.db, self.broker, self.proxy = folder, db, broker, proxy
        settings = "".join(f'{key} = "{value}"\n' for key, value in link.items())
        self.config = write_config(
            folder, Simulation(vessel_id="tug-01"), f'[[links]]\nname = "4g"\nbatch_s = 1\n{settings}'
        )
        self._began = time.monotonic()
        self.gateway = self.shore = None

    def start_gateway(self):
        start_s = START_S + round(PACE * (time.monotonic() - self._began)) + 2
        command = [sys.executable, "-m", __name__, self.config, str(start_s)]
        with (self.folder / "gateway.log").open("a") as log:
            self.gateway = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, cwd=Path(__file__).parents[2])
        with self.gateway.stdout as ready:
            ready.readline()

    def start_shore(self):
        self.shore = start_shore(self.db, self.broker.url, self.folder / "shore.log")

    def end(self, process, number):
        assert process.poll() is None, [(self.folder / f"{name}.log").read_text() for name in ("gateway", "shore")]
        process.send_signal(number)
        assert process.wait(60) == (0 if number == signal.SIGTERM else -number)

    @contextmanager
    def fault(self, kind, chance):
        if kind in ("refused", "swallowed"):
            self.proxy.set_mode({"refused": "refuse", "swallowed": "swallow"}[kind])
            yield
            self.proxy.set_mode("pass")
        elif kind == "gateway killed":
            self.end(self.gateway, signal.SIGKILL)
            yield
            self.start_gateway()
        elif kind == "broker killed":
            self.broker.kill()
            yield
            self.broker.start()
        elif kind == "denied":
            denied = chance.choice(["seconds", "fuel", "compact", "#"])
            self.broker.set_acl(f"topic deny {UP}/{denied}\n{OPEN_ACL}")
            yield
            self.broker.set_acl(OPEN_ACL)
        else:
            # The broker queues two messages for a shore that is away, and none once it has forgotten that shore.
            self.end(self.shore, signal.SIGKILL if kind == "shore killed" else signal.SIGTERM)
            if kind == "shore late":
                self.broker.restart()
            yield
            self.start_shore()


def run_faults(folder, db, count, seed, encoding="json", mqtt_version="5"):
    """Asserts that shore ends up with the replay of the gateway's capture. Returns some figures."""
    chance = random.Random(seed)
    kinds = [kind for _ in range(0, count, len(FAULTS)) for kind in chance.sample(FAULTS, len(FAULTS))][:count]
    with Broker(folder, "max_queued_messages 2", OPEN_ACL) as broker, Proxy(broker.port) as proxy:
        link = {"url": proxy.url, "encoding": encoding, "mqtt_version": mqtt_version}
        rig = Rig(folder, db, broker, proxy, link)
        try:
            rig.start_shore()
            rig.start_gateway()
            for kind in kinds:
                time.sleep(chance.uniform(0.1, 0.9))
                with rig.fault(kind, chance):
                    time.sleep(chance.uniform(0.2, 0.8))
            rig.end(rig.gateway, signal.SIGTERM)
            with Gateway(folder / "storage", link) as last_start:
                last_start.hurry_until(last_start.is_confirmed, timeout_s=120)
            rig.end(rig.shore, signal.SIGTERM)
        finally:
            for process in filter(None, (rig.gateway, rig.shore)):
                process.kill()
                process.wait()
    with closing(Store(db)) as store:
        rows, summaries = content(store.records("tug-01"))
    expected_rows, expected = content(_without_superseded(replayed(rig.config)))
    assert rows == expected_rows, f"{len(rows):,} rows ashore and {len(expected_rows):,} in the replay"
    assert summaries == expected, [
        record for record in summaries + expected if (record in summaries) != (record in expected)
    ][:9]
    fuel_kg = sum(record.fuel_kg for record in summaries if isinstance(record, Fuel))
    overflows = broker.log().count("being dropped")
    return {"faults": Counter(kinds), "rows": len(rows), "fuel_kg": round(fuel_kg, 3), "overflows": overflows}


def _without_superseded(records):
    """Shore keeps only the later form of a trip or an alert."""
    latest = {}
    for number, record in enumerate(records):
        is_span = isinstance(record, Trip | Alert)
        latest[(record.start_s, getattr(record, "kind", 0), getattr(record, "subject", 0)) if is_span else number] = (
            record
        )
    return latest.values()


if __name__ == "__main__":
    gateway_main(Path(sys.argv[1]), int(sys.argv[2]))
