"""What another master reads on a bus, and the values that were overheard."""

from collections import Counter, deque
from dataclasses import dataclass, field
from math import inf

from drivers.flowmeters.meter import Flowmeter
from drivers.flowmeters.profile import Profile, Read
from drivers.modbus.decode import BusDecoder
from drivers.modbus.frames import read_of
from drivers.modbus.listener import Heard, Listener
from drivers.modbus.master import Reply
from edge.tools.commission.meter_view import MeterLine, View
from edge.tools.commission.unasked import unasked

_MAX_READS = 500
_SAMPLES = 5
_ENOUGH_SWEEPS = 3


@dataclass
class Polled:
    """One of the master's reads."""

    first_s: float
    last_s: float
    outcomes: Counter[str] = field(default_factory=Counter)
    samples: deque[Heard] = field(default_factory=lambda: deque(maxlen=_SAMPLES))  # the latest that had data
    refusal: int = 0  # the last exception code

    @property
    def failure(self) -> Reply:
        return Reply("exception", exception_code=self.refusal) if self.refusal else Reply("no reply")


class Traffic:
    """Takes the bytes of a bus, and keeps each read by its device's address."""

    def __init__(self) -> None:
        self.reads: dict[tuple[int, Read], Polled] = {}
        self.junk_bytes = 0
        self._listener = Listener()

    @property
    def has_master(self) -> bool:
        return self._listener.frames > 0

    @property
    def has_repeated(self) -> bool:
        """Whether whole sweeps have been heard."""
        return min((polled.outcomes.total() for polled in self.reads.values()), default=0) >= _ENOUGH_SWEEPS

    @property
    def addresses(self) -> list[int]:
        return sorted({address for address, _ in self.reads})

    def take(self, data: bytes, now_s: float) -> None:
        for heard in self._listener.feed(data, now_s):
            if not heard.request:
                self.junk_bytes += len(heard.reply)
            elif (key := (heard.request[0], read_of(heard.request))) in self.reads or len(self.reads) < _MAX_READS:
                polled = self.reads.setdefault(key, Polled(now_s, now_s))
                polled.last_s = now_s
                polled.outcomes[heard.outcome] += 1
                if heard.outcome == "data":
                    polled.samples.append(heard)
                elif heard.outcome == "exception":
                    polled.refusal = heard.reply[2]

    def table(self) -> list[str]:
        lines = ["Address  Function  Registers       Every s  Asked  Answered"]
        for (address, read), polled in sorted(self.reads.items()):
            count, registers = polled.outcomes.total(), f"{read.address} to {read.address + read.words - 1}"
            every = f"{(polled.last_s - polled.first_s) / (count - 1):.1f}" if count > 1 else "?"
            refusal = f"  Modbus exception {polled.refusal}" * bool(polled.refusal)
            answered = polled.outcomes["data"]
            lines.append(f"{address:7} {read.function:9}  {registers:15} {every:>7} {count:6} {answered:9}{refusal}")
        return lines


class OverheardLine(MeterLine):
    """One address, as far as the other master has read it. It has no port, so it sends nothing."""

    def __init__(self, traffic: Traffic, address: int) -> None:
        self.address, self.framing = address, "rtu"
        self._reads = {read: polled for (at, read), polled in traffic.reads.items() if at == address}
        self._sample = 0  # counted back from the latest

    def next_sample(self) -> None:
        self._sample += 1

    def read(self, read: Read) -> Reply:
        for other, polled in self._reads.items():
            at = read.address - other.address
            if polled.samples and 0 <= at <= other.words - read.words:
                reply = polled.samples[-1 - self._sample % len(polled.samples)].reply
                return Reply("data", reply[3 + 2 * at :][: 2 * read.words])
        return Reply("no reply")

    def view(self, profile: Profile, density_15c_kg_m3: float, max_flow_kg_h: float = inf) -> View:
        view, decoder = View(), BusDecoder({self.address: profile})
        meter = Flowmeter(profile, density_15c_kg_m3, max_flow_kg_h)
        used = {read: polled for read, polled in self._reads.items() if any(profile.covered_by(read))}
        for read, polled in used.items():
            if polled.samples:
                _, request, reply = polled.samples[-1]
                view.take(meter, decoder.decode(request.hex(), reply.hex(), False)[1])
            else:
                view.failures.append((read, polled.failure))
        view.unasked = unasked(profile, used)
        return view
