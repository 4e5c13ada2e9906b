"""The gateway as a process: its pace, its signals and its words to systemd."""

import logging
import signal
import threading
import time
from pathlib import Path

from edge.gateway.gateway import Gateway
from edge.system.host import HostTime, notify
from edge.system.log import start_logging

log = logging.getLogger(__name__)


def serve(config_path: Path, host: HostTime) -> None:
    """Until SIGTERM or SIGINT. A bug in any thread ends the process, so that systemd starts it again."""
    signals: set[int] = set()
    crashes: list[threading.ExceptHookArgs] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.add(received))
    threading.excepthook = crashes.append
    start_logging()
    gateway = Gateway(config_path, host)
    notify("READY=1")
    log.info("%s is running, with its data in %s", gateway.config.vessel.id, gateway.config.storage.dir)
    while not signals & {signal.SIGTERM, signal.SIGINT}:
        if crashes:
            gateway.note_crash()
            raise RuntimeError(f"{crashes[0].thread} crashed") from crashes[0].exc_value
        if signal.SIGHUP in signals:
            signals.discard(signal.SIGHUP)
            notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            gateway.wants_reload = True
        gateway.step()
        if gateway.needs_restart:
            log.warning("the saved state can be read at last, so the gateway starts again from it")
            gateway.stop()
            gateway = Gateway(config_path, host)
        time.sleep(gateway.wait_s())
    notify("STOPPING=1")
    gateway.stop()
    log.info("stopped")
