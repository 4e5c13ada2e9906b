"""A Modbus TCP gateway as Moxa describes its own: one request at a time, a long wait for a dead meter, and a queue."""

import queue
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress


@contextmanager
def tcp_gateway(answer, wait_s=1.0, says_so=True, room=32):
    """Gives its url. `answer(unit, function, first, words)` gives a meter's data, or None if there is no such meter."""
    waiting = queue.Queue(room)

    def send(client, request, pdu):
        with suppress(OSError):
            client.sendall(request[:4] + (1 + len(pdu)).to_bytes(2) + request[6:7] + pdu)

    def work():
        while job := waiting.get():
            client, request = job
            if (data := answer(*struct.unpack(">BBHH", request[6:]))) is not None:
                send(client, request, bytes((request[7], len(data))) + data)
                continue
            time.sleep(wait_s)
            if says_so:
                send(client, request, bytes((request[7] | 0x80, 11)))

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), self.request.makefile("rb") as requests:
                while len(request := requests.read(12)) == 12 and request[2:6] == b"\0\0\0\6":
                    try:
                        waiting.put_nowait((self.request, request))
                    except queue.Full:
                        send(self.request, request, bytes((request[7] | 0x80, 6)))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=work, daemon=True).start()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            waiting.put(None)
