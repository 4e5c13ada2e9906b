"""A simulation served in real time, on pseudo-terminals or loopback TCP."""

import sched
import selectors
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from itertools import islice
from pathlib import Path
from struct import pack, unpack_from
from typing import Self

from edge.errors import UserError
from edge.files import staged_file
from edge.sim.config_text import BUS, config_text, port_bauds
from edge.sim.faults import DECLUTCHING, FOREVER_S, REBOOTING, Fault, aimed
from edge.sim.frames import as_gateway_text
from edge.sim.meters import is_silent, rtu_frame
from edge.sim.sentences import Line
from edge.sim.simulation import Simulation
from edge.sim.truth import Second, Totals
from edge.sim.wires import Listener, Pty, Send

TRANSPORTS = ("pty", "tcp", "rtu-tcp")
REPLY_DELAY_S = 0.004
RTU_REQUEST_BYTES = 8
TCP_HEADER_BYTES = 7


class LiveSim:
    """A context manager that serves from a thread, and writes `config_path` to point at its ports.

    It begins `begin_s` into the scenario, at GPS time `gps_time_s` or else now, and sends `rate` rounds of sentences a
    second. `extra_config` is added to the config. The meters count whether or not anyone asks them.
    """

    def __init__(
        self,
        simulation: Simulation,
        folder: Path,
        *,
        transport: str = "pty",
        begin_s: int = 0,
        rate: int = 1,
        gps_time_s: int | None = None,
        extra_config: str = "",
    ) -> None:
        for fault in simulation.faults:
            _refuse_reboot(fault.kind)
        self.config_path = folder.absolute() / "vessel.toml"
        self.sent: Counter[str] = Counter()  # lines that went out whole, by port
        self.requests: Counter[str] = Counter()  # by meter, answered or not
        self.functions: Counter[int] = Counter()  # requests by Modbus function code
        self._simulation, self._transport, self._begin_s, self._rate = simulation, transport, begin_s, rate
        self._gps_time_s, self._extra_config = gps_time_s, extra_config
        self._instruments = simulation.instruments()
        self._can_devices = simulation.can_devices()
        self._meters = {meter.address: meter for meter in simulation.flowmeters()}
        self._totals = Totals()
        self._injected: list[Fault] = []
        self._delays_s: dict[str, float] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._timers = sched.scheduler()
        self._wires: dict[str, Pty | Listener] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._selector = stack.enter_context(selectors.DefaultSelector())
            self._open_ports(stack)
            self._start_voyage()
            self._serving = stack.enter_context(ThreadPoolExecutor(1)).submit(self._serve)
            stack.callback(self._stopping.set)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._serving.result()

    def wait(self, duration_s: float) -> None:
        """Serve for this long, or raise what stopped it."""
        try:
            self._serving.result(duration_s)
        except TimeoutError:
            return

    @property
    def urls(self) -> dict[str, str]:
        return {port: wire.url for port, wire in self._wires.items()}

    def truth(self) -> Totals:
        """Since serving began, to the end of the present second."""
        with self._lock:
            return deepcopy(self._totals)

    def inject(self, kind: str, target: str | None = None, duration_s: int = FOREVER_S) -> None:
        """Start a fault of a meter or an instrument with the next second."""
        _refuse_reboot(kind)
        if kind in ("excess_burn", "total_overflow", "leak", *DECLUTCHING):
            raise ValueError(f"{kind} is part of the voyage: give it to the Simulation")
        with self._lock:
            self._injected.append(
                aimed(Fault(kind, target, self.now.elapsed_s + 1, duration_s), self._simulation.craft)
            )

    def silence(self, meter: str) -> None:
        self.inject("silent", meter)
        with self._lock:
            self.now.faults.append(self._injected[-1])

    def mend(self) -> None:
        """End every fault that `inject` or `silence` started."""
        with self._lock:
            self.now.faults = [fault for fault in self.now.faults if fault not in self._injected]
            self._injected.clear()

    def delay_reply(self, meter: str, delay_s: float) -> None:
        """Hold back the meter's next reply, once."""
        with self._lock:
            self._delays_s[meter] = delay_s

    def unplug(self, port: str) -> None:
        with self._lock:
            self._wires[port].unplug()

    def replug(self, port: str) -> None:
        with self._lock:
            self._wires[port].plug()

    def _open_ports(self, stack: ExitStack) -> None:
        folder = self.config_path.parent
        folder.mkdir(parents=True, exist_ok=True)
        on_bus = self._on_tcp_bytes if self._transport == "tcp" else self._on_rtu_bytes
        ports: dict[str, dict[str, object]] = {}
        for port, baud in port_bauds(self._simulation.craft).items():
            receiver = on_bus if port == BUS else _ignore
            wire: Pty | Listener
            if self._transport == "pty":
                wire = Pty(folder / f"tty-{port}", baud, self._selector, receiver)
                # A pseudo-terminal refuses any parity.
                keys = {"baud": baud, "parity": "none" if port == BUS else None}
            else:
                wire = Listener(self._selector, receiver)
                keys = {"framing": "rtu" if port == BUS and self._transport == "rtu-tcp" else None}
            self._wires[port] = wire
            stack.callback(wire.unplug)
            wire.plug()
            ports[port] = {"url": wire.url, **keys}
        storage = "" if "[storage]" in self._extra_config else '[storage]\ndir = "storage"\n'
        text = config_text(self._simulation.craft, self._simulation.vessel_id, ports)
        with staged_file(self.config_path) as scratch:
            scratch.write_text("\n".join(filter(None, (text, storage, self._extra_config))))

    def _start_voyage(self) -> None:
        self._seconds = self._simulation.endless_seconds(0)
        for second in islice(self._seconds, self._begin_s):
            self._count(second)
        now_s, into_second_s = divmod(time.time(), 1)
        self._start_s = (int(now_s) if self._gps_time_s is None else self._gps_time_s) - self._begin_s
        self._next_second(time.monotonic() - into_second_s)

    def _serve(self) -> None:
        while not self._stopping.is_set():
            with self._lock:
                wait_s = self._timers.run(blocking=False)
            for key, _ in self._selector.select(min(wait_s or 0.0, 0.1)):
                with self._lock:
                    key.data()

    def _next_second(self, began_s: float) -> None:
        second = next(self._seconds)
        second.time_s += self._start_s
        second.faults += [fault for fault in self._injected if second.elapsed_s in fault.span]
        self.now: Second = second
        self._began_s = began_s
        self._totals.add(second)
        self._count(second)
        self._timers.enterabs(began_s + 1, 0, self._next_second, (began_s + 1,))
        if not second.fault("gateway_power_cut"):
            for turn in range(self._rate):
                for at_ms, port, line in self._lines(second, turn / self._rate):
                    self._timers.enterabs(began_s + (turn + at_ms / 1000) / self._rate, 0, self._say, (port, line))

    def _count(self, second: Second) -> None:
        for meter in self._meters.values():
            meter.advance(second)
        self._can_devices.advance(second)

    def _lines(self, second: Second, from_s: float) -> list[Line]:
        return self._instruments.lines(second, from_s) + [
            (at_ms, bus, as_gateway_text(frame, second.time_s + from_s + at_ms / 1000 / self._rate))
            for at_ms, bus, frame in self._can_devices.frames(second, from_s)
        ]

    def _say(self, port: str, line: str) -> None:
        self.sent[port] += self._wires[port].send(line.encode("ascii") + b"\r\n")

    def _on_rtu_bytes(self, heard: bytearray, send: Send) -> None:
        while len(heard) >= RTU_REQUEST_BYTES:
            address, request = heard[0], bytes(heard[1:6])
            if rtu_frame(address, request) != heard[:RTU_REQUEST_BYTES]:
                del heard[0]
                continue
            del heard[:RTU_REQUEST_BYTES]
            if answer := self._answer(address, request):
                self._timers.enter(answer[0], 0, send, (rtu_frame(address, answer[1]),))

    def _on_tcp_bytes(self, heard: bytearray, send: Send) -> None:
        while len(heard) > TCP_HEADER_BYTES:
            transaction, protocol, length, address = unpack_from(">HHHB", heard)
            if protocol or not 2 <= length <= 254:
                heard.clear()
            if len(heard) < 6 + length:
                return
            request = bytes(heard[TCP_HEADER_BYTES : 6 + length])
            del heard[: 6 + length]
            if answer := self._answer(address, request):
                header = pack(">HHHB", transaction, 0, len(answer[1]) + 1, address)
                self._timers.enter(answer[0], 0, send, (header + answer[1],))

    def _answer(self, address: int, request: bytes) -> tuple[float, bytes] | None:
        """The delay and the reply."""
        self.functions[request[0]] += 1
        if (meter := self._meters.get(address)) is None:
            return None
        self.requests[meter.name] += 1
        if is_silent(meter.meter, self.now) or self.now.fault("gateway_power_cut"):
            return None
        delay_s = self._delays_s.pop(meter.name, REPLY_DELAY_S)
        if (late := self.now.fault("late_reply", meter.name)) and self.now.elapsed_s % 3 == 0:
            delay_s = late.size or delay_s
        return delay_s, meter.answer(request, min(time.monotonic() - self._began_s, 1.0))


def _refuse_reboot(kind: str) -> None:
    if kind in REBOOTING:
        raise UserError(
            f"{kind} cannot be played on live ports, because the simulator cannot restart your gateway or set its "
            "clock. Leave out --live to write a capture, or use gateway_power_cut, which makes every port go quiet."
        )


def _ignore(heard: bytearray, _: Send) -> None:
    heard.clear()
