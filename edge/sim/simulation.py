"""A seeded voyage of a simulated vessel: its config, its events and its truth."""

import csv
import gzip
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from operator import itemgetter
from pathlib import Path
from random import Random
from struct import pack

from edge.errors import UserError
from edge.files import staged_folder
from edge.records.events import CAN, HEADER, NMEA, RX, TX, Event, format_event
from edge.sim.can_devices import CanDevices
from edge.sim.config_text import BUS, config_text
from edge.sim.craft import CRAFT, Weather
from edge.sim.faults import PASSING, Fault, aimed, parse_fault, possible_faults, scheduled
from edge.sim.meters import Flowmeter, is_silent, rtu_frame
from edge.sim.mixture import Mixture, mixture
from edge.sim.motion import Boat, Order
from edge.sim.recorder import Recorder
from edge.sim.registers import PROMASS_WRAP_KG
from edge.sim.sentences import Instruments
from edge.sim.skipper import DAY_S, SHORT_S, Skipper, Transit
from edge.sim.truth import Second, Totals, sail
from edge.sim.variants import varied

SCENARIOS = ("day", "hour", "short", "commissioning")
START_S = 1_778_025_600  # 2026-05-06T00:00:00Z, eight in the morning aboard
WORKING_DAY_S = 8 * 3600
TOTAL_EVERY_S = 10
SWEEP_START_MS, REPLY_MS, EXCHANGE_MS = 230, 24, 31

Poll = tuple[Flowmeter, bytes, str]  # the request, and its whole frame in hex


class Simulation:
    """The same arguments give the same events, however often they are asked for.

    `scenario` is one of SCENARIOS, or a list of Transit. A fault is a Fault, its text form, "all" or "mixed".
    `variants` are keys of VARIANTS. With no `weather`, the seed picks a wind and a tide that change through the day.
    """

    def __init__(
        self,
        vessel: str = "tug",
        scenario: str | Sequence[Transit] = "day",
        *,
        seed: int = 1,
        duration_s: int | None = None,
        start_s: int = START_S,
        faults: Iterable[Fault | str] = (),
        weather: Weather | None = None,
        vessel_id: str | None = None,
        variants: Iterable[str] = (),
    ) -> None:
        self.craft = varied(CRAFT[vessel], variants)
        self.vessel_id = vessel_id or f"sim-{vessel}"
        self.start_s = start_s
        self._scenario, self._seed, self._weather = scenario, seed, weather
        self.duration_s = duration_s or self._natural_duration_s()
        self.mixture = Mixture([], [])  # what "mixed" stood for
        self.faults: list[Fault] = []
        self.faults = self._scheduled(faults)

    @property
    def config_text(self) -> str:
        return config_text(self.craft, self.vessel_id)

    def seconds(self) -> Iterator[Second]:
        return islice(self.endless_seconds(self.start_s), self.duration_s)

    def endless_seconds(self, start_s: int) -> Iterator[Second]:
        """After the scenario she lies at her berth."""
        return self._sail(start_s, self.faults)

    def truth(self) -> Totals:
        totals = Totals()
        for second in self.seconds():
            totals.add(second)
        return totals

    def events(self) -> Iterator[Event]:
        return chain.from_iterable(events for _, events in self.recording())

    def recording(self) -> Iterator[tuple[Second, list[Event]]]:
        """Each second's truth, and what a gateway recorded in it."""
        instruments, meters, recorder = self.instruments(), self.flowmeters(), Recorder()
        can_devices = self.can_devices()
        short_round, full_round = _polls(meters, with_totals=False), _polls(meters, with_totals=True)
        for second in self.seconds():
            for meter in meters:
                meter.advance(second)
            can_devices.advance(second)
            second_ms = 1000 * second.time_s
            events = [(second_ms + at_ms, port, NMEA, line) for at_ms, port, line in instruments.lines(second)]
            events += [(second_ms + at_ms, bus, CAN, frame) for at_ms, bus, frame in can_devices.frames(second)]
            events += _sweep(short_round if second.elapsed_s % TOTAL_EVERY_S else full_round, second)
            yield second, recorder.record(second, sorted(events, key=itemgetter(0)))

    def write(self, folder: Path) -> Totals:
        """Write capture.log.gz, vessel.toml, truth.csv.gz and truth.json."""
        totals = Totals()
        with (
            staged_folder(folder) as scratch,
            gzip.open(scratch / "capture.log.gz", "wt", compresslevel=1, encoding="ascii") as capture,
            gzip.open(scratch / "truth.csv.gz", "wt", compresslevel=1, newline="") as truth,
        ):
            capture.write(HEADER)
            rows = csv.writer(truth)
            rows.writerow(next(self.seconds()).as_row())
            for second, events in self.recording():
                capture.write("".join(map(format_event, events)))
                rows.writerow(second.as_row().values())
                totals.add(second)
            (scratch / "vessel.toml").write_text(self.config_text)
            (scratch / "truth.json").write_text(json.dumps(totals.as_json(), indent=2) + "\n")
        return totals

    def instruments(self) -> Instruments:
        return Instruments(self.craft, self._random("instruments"))

    def can_devices(self) -> CanDevices:
        return CanDevices(self.craft, self._random)

    def flowmeters(self) -> list[Flowmeter]:
        meters = {meter.name: self._flowmeter(meter.name) for meter in self.craft.meters}
        for fault in self.faults:
            if fault.kind == "total_overflow":
                # Wind the totaliser back from the wrap by what it will count until then.
                trial = self._flowmeter(str(fault.target))
                for second in islice(self.seconds(), fault.span.start + 1):
                    trial.advance(second)
                meters[trial.name].total_kg += PROMASS_WRAP_KG - trial.total_kg
        return list(meters.values())

    def _flowmeter(self, name: str) -> Flowmeter:
        index = [meter.name for meter in self.craft.meters].index(name)
        return Flowmeter(self.craft, self.craft.meters[index], index + 1, self._random(name))

    def _random(self, purpose: str) -> Random:
        """A stream for each purpose, so that switching a fault on does not change the voyage."""
        return Random(f"{self._seed} {purpose}")

    def _sail(self, start_s: int, faults: Sequence[Fault]) -> Iterator[Second]:
        boat, skipper = self._crew()
        return sail(boat, chain(self._orders(skipper), repeat(skipper.moored)), start_s, faults)

    def _crew(self) -> tuple[Boat, Skipper]:
        boat = Boat(self.craft, self._random("boat"), self._weather)
        return boat, Skipper(boat, self._random("skipper"))

    def _orders(self, skipper: Skipper) -> Iterator[Order]:
        if not isinstance(self._scenario, str):
            return skipper.transits(self._scenario)
        if self._scenario == "day":
            return skipper.day(self.duration_s)
        return {"hour": skipper.hour, "short": skipper.short, "commissioning": skipper.commissioning}[self._scenario]()

    def _natural_duration_s(self) -> int:
        if self._scenario == "day":
            return WORKING_DAY_S
        if self._scenario == "hour":
            return 3600
        boat, skipper = self._crew()
        for order in self._orders(skipper):
            boat.follow(order)
        return max(SHORT_S, boat.elapsed_s + 150) if self._scenario == "short" else boat.elapsed_s

    def _scheduled(self, given: Iterable[Fault | str]) -> list[Fault]:
        listed = chain.from_iterable(map(self._meant_by, given))
        faults = [aimed(parse_fault(fault) if isinstance(fault, str) else fault, self.craft) for fault in listed]
        for fault in faults:
            if fault.span.start >= self.duration_s:
                raise UserError(f"{fault.label} would start after the end, at {self.duration_s} s.")
        working_s: Sequence[int] = ()
        if any(fault.start_s is None and fault.kind in PASSING for fault in faults):
            first_day = islice(self.seconds(), DAY_S)
            working_s = [s.elapsed_s for s in first_day if any(s.rpm.values())] or range(self.duration_s)
        return scheduled(faults, working_s)

    def _meant_by(self, fault: Fault | str) -> Sequence[Fault | str]:
        if fault == "all":
            return possible_faults(self.craft)
        if fault == "mixed":
            within_s = min(self.duration_s, WORKING_DAY_S)
            self.mixture = mixture(self.craft, self._random("mixture"), within_s, partial(self._sail, self.start_s))
            return self.mixture.faults
        return [fault]


def _polls(meters: list[Flowmeter], with_totals: bool) -> list[Poll]:
    """The flows back to back, then the status words, and then the totalisers."""
    reads = [(meter, meter.make.polls[0]) for meter in meters]
    reads += [(meter, read) for meter in meters for read in meter.make.polls[1:]]
    reads += [(meter, meter.make.total_poll) for meter in meters if with_totals and meter.make.total_poll]
    requests = [(meter, pack(">BHH", *read)) for meter, read in reads]
    return [(meter, request, rtu_frame(meter.address, request).hex()) for meter, request in requests]


def _sweep(polls: list[Poll], second: Second) -> list[Event]:
    events = []
    for index, (meter, request, frame_hex) in enumerate(polls):
        at_ms = SWEEP_START_MS + index * EXCHANGE_MS
        time_ms = 1000 * second.time_s + at_ms
        events.append((time_ms, BUS, TX, frame_hex))
        reply_ms = time_ms + REPLY_MS
        if second.faults:
            if is_silent(meter.meter, second):
                continue
            if second.fault("late_reply", meter.name) and second.elapsed_s % 3 == 0:
                # The worst moment: just after the next request to the same meter, or else to any other.
                later = (step for step, (other, *_) in enumerate(polls[index:]) if step and other is meter)
                reply_ms = time_ms + next(later, 1) * EXCHANGE_MS + REPLY_MS // 2
        events.append((reply_ms, BUS, RX, rtu_frame(meter.address, meter.answer(request, at_ms / 1000)).hex()))
    return events
