"""Background threads that cannot end unnoticed."""

import logging
import threading
import time
from collections.abc import Callable

FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 60.0

log = logging.getLogger(__name__)


def keep_running(name: str, work: Callable[[], object], stop: threading.Event) -> threading.Thread:
    """Start a thread that calls `work`, and again after a pause if it fails or returns before `stop` is set."""

    def run() -> None:
        pause_s = 0.0
        while not stop.wait(pause_s):
            began_s = time.monotonic()
            try:
                work()
            except BaseException:  # some libraries call sys.exit, which ends a thread without a word
                log.exception("the %s thread failed, and will be started again", name)
            has_lasted = time.monotonic() - began_s > LONGEST_PAUSE_S
            pause_s = FIRST_PAUSE_S if has_lasted else min(max(2 * pause_s, FIRST_PAUSE_S), LONGEST_PAUSE_S)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
