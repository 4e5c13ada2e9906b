"""The shore side of both demos."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from edge.errors import Failure
from edge.shore.service import Shore
from edge.shore.store import Store
from edge.tools.demo.broker import EmbeddedBroker


@contextmanager
def running_shore(database: Path) -> Iterator[tuple[EmbeddedBroker, Store, Shore]]:
    stop = threading.Event()
    with EmbeddedBroker() as broker, closing(Store(database)) as store, ThreadPoolExecutor(1) as thread:
        shore = Shore(store, broker.link().settings)
        running = thread.submit(shore.run, stop)
        try:
            if not shore.ready.wait(30):
                raise Failure("shore could not subscribe at the embedded broker.")
            yield broker, store, shore
        finally:
            stop.set()
            running.result()
