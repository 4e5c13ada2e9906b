"""An MQTT broker inside this process, on loopback, whose links can be cut."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker

from edge.config.links import LinkSettings

T = TypeVar("T")
_CONFIG = {
    # We accept the connections ourselves, so that each link has a port of its own.
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


class CuttableLink:
    """One client's way to the broker."""

    def __init__(self, broker: Broker, loop: asyncio.AbstractEventLoop) -> None:
        self._broker, self._loop = broker, loop
        self._open: set[asyncio.StreamWriter] = set()
        self._port = 0
        self.mend()
        # amqtt knows no MQTT 5, and can leave a client that tries it with no answer.
        self.settings = LinkSettings(name="4g", url=f"mqtt://127.0.0.1:{self._port}", mqtt_version="3.1.1")

    def cut(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        for writer in self._open.copy():
            self._loop.call_soon_threadsafe(writer.transport.abort)

    def mend(self) -> None:
        self._server = _call(self._loop, asyncio.start_server(self._accept, "127.0.0.1", self._port))
        self._port = self._server.sockets[0].getsockname()[1]

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open.add(writer)
        try:
            await self._broker.external_connected(StreamReaderAdapter(reader), StreamWriterAdapter(writer), "default")
        finally:
            self._open.discard(writer)
            writer.close()


class EmbeddedBroker:
    def __enter__(self) -> Self:
        # It logs a traceback for each link that is cut.
        for name in ("amqtt", "transitions", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._stop = asyncio.Event()
        self._links: list[CuttableLink] = []
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = runner.get_loop()

        def serve() -> None:
            with runner:
                runner.run(self._stop.wait())

        self._thread = threading.Thread(target=serve, name="broker", daemon=True)
        self._thread.start()
        self._broker = _call(self._loop, self._start())
        return self

    def __exit__(self, *_: object) -> None:
        for link in self._links:
            link.cut()
        self._loop.call_soon_threadsafe(self._stop.set)  # leaving the runner cancels the broker's tasks
        self._thread.join(timeout=5)

    def link(self) -> CuttableLink:
        self._links.append(CuttableLink(self._broker, self._loop))
        return self._links[-1]

    async def _start(self) -> Broker:
        broker = Broker(_CONFIG)
        await broker.start()
        return broker


def _call(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
