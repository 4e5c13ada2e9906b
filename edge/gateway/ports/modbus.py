"""Polling the meters on a Modbus port, unless another master does."""

import time
from functools import cached_property

from drivers.modbus.master import DEFAULT_TIMEOUT_S, AnotherMaster, FrameKind, Master, Reply
from drivers.modbus.polling import Poller, Step
from drivers.ports.port import Port
from edge.gateway.ports.reader import GATHER_S, REOPEN_S, PortReader
from edge.records import events

LISTEN_S = 2.0  # before the first request on an RTU bus
YIELD_S = 30.0  # how long another master must have been quiet


class BusReader(PortReader):
    """Puts every request and reply in the inbox. It sends nothing while another master is heard."""

    # The sweep, and each address's meter. A reload replaces it whole, with no pause in polling.
    plan: tuple[list[Step], dict[int, str]] = ([], {})

    def _read(self, port: Port) -> None:
        settings = self.settings
        timeout_s = settings.timeout_s or DEFAULT_TIMEOUT_S
        master = Master(port, settings.modbus_framing, timeout_s, settings.pause_s or 0.0, self._record)
        is_shared = False
        while self._goes_on():
            if master.framing == "rtu":
                self._await_quiet(master, is_shared)
            try:
                self._poll(master)
                return
            except AnotherMaster:
                is_shared = True

    def _await_quiet(self, master: Master, is_shared: bool) -> None:
        if not is_shared and self._state[0] not in ("no reply", "bad reply"):
            self._state = ("listening", "")
        traffic = "master" if is_shared else master.listen(LISTEN_S)
        shared_until_s = 0.0
        while self._goes_on():
            if traffic == "master":
                self._set_state("another master", "Something else polls this bus, so we do not. Disconnect it.")
                shared_until_s = self.alive_s + YIELD_S
                time.sleep(GATHER_S)
            elif self.alive_s >= shared_until_s:
                if traffic == "quiet":
                    return
                self._set_state("noise", "The bus is busy with something unreadable. Is there another master?")
            traffic = master.listen(LISTEN_S)

    def _poll(self, master: Master) -> None:
        poller = Poller(master)
        answered_s = time.monotonic()
        while self._goes_on() and self.alive_s - answered_s < REOPEN_S:
            steps, meters = self.plan
            poller.sweep(steps)
            failed = {address: reply for address, reply in poller.replies.items() if reply.outcome != "data"}
            reason = ", ".join(f"{meters[address]}: {_failure(reply)}" for address, reply in sorted(failed.items()))
            if not steps or any(reply.outcome in ("data", "exception") for reply in poller.replies.values()):
                answered_s = time.monotonic()
            is_dead = failed and len(failed) == len(meters)
            self._set_state(min(reply.outcome for reply in failed.values()) if is_dead else "ok", reason)

    def _record(self, kind: FrameKind, frame: bytes) -> None:
        if kind == "junk":
            self._put_junk(frame)
        elif kind == "request":
            self._inbox.put(self.name, events.TCP_TX if self._is_tcp else events.TX, frame.hex())
        else:
            self._put_data(events.TCP_RX if self._is_tcp else events.RX, frame.hex())

    @cached_property
    def _is_tcp(self) -> bool:
        return self.settings.modbus_framing == "tcp"


def _failure(reply: Reply) -> str:
    if reply.outcome == "exception":
        return f"Modbus exception {reply.exception_code}"
    return "bad CRC" if reply.outcome == "bad reply" else reply.outcome
