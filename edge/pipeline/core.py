"""The stages, wired together. `edge run` and `edge replay` both feed this."""

from itertools import compress
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from edge import __version__
from edge.config.drives import fuel_sums
from edge.config.load import Config, fingerprint
from edge.pipeline.account.stage import Account
from edge.pipeline.account.today import Tally
from edge.pipeline.alerts.stage import Alerts
from edge.pipeline.align import derive
from edge.pipeline.align.double_ender import Bow
from edge.pipeline.align.stage import Aligner
from edge.pipeline.clean.stage import Cleaner
from edge.pipeline.decode.meters import meter_health
from edge.pipeline.decode.stage import Decoder, DecodeState
from edge.pipeline.inputs import Inputs
from edge.pipeline.predict.stage import Predictor
from edge.pipeline.rows import Rows
from edge.pipeline.state import pack, unpack
from edge.pipeline.summary.minutes import Minutes
from edge.pipeline.summary.vessel import VesselRecords
from edge.pipeline.voyage.activity import Activity
from edge.pipeline.voyage.motion import Motion
from edge.pipeline.voyage.speed_advice import Adviser
from edge.pipeline.voyage.trips import Trips
from edge.records.channels import Quality, column_order, rounded
from edge.records.events import BOOT, CLOCK, GATEWAY, STOP, UNSET, Event, clock_step
from edge.records.status import CoreHealth
from edge.records.types import Fuel, Record, Seconds

STATE_VERSION = 1
# What these hold fits only the sensors and meters that it was gathered with.
_FRONT_STAGES = ("decode", "align")


class Stage(Protocol):
    state: Any


class CoreState(Struct):
    clock_unverified: bool = False


class Snapshot(Struct):
    version: int
    front_id: str
    now_ms: int | None
    stages: dict[str, bytes]


class Pipeline:
    def __init__(self, config: Config, inputs: Inputs) -> None:
        self._config = config
        self.state = CoreState()
        self._start_front()
        self._bow = Bow()
        self._predictor = Predictor(config, inputs, self._cleaner.delay_s)
        self.model_id = self._predictor.model_id
        self._motion = Motion()
        self._activity = Activity(config)
        self._adviser = Adviser(config, inputs)
        self._account = Account(config)
        self._alerts = Alerts(config, self.model_id)
        self._trips = Trips(config)
        self._minutes = Minutes(config, self.model_id)
        self._tally = Tally(config)
        self._fuel_sums = fuel_sums(config.consumers)
        wind_offsets_deg = {name: port.wind_offset_deg for name, port in config.ports.items()}
        plant = config.vessel, wind_offsets_deg, config.meters, config.profiles, config.engines, config.shafts
        self._front_id = fingerprint(__version__, plant)
        self.config_id = fingerprint(plant, config.cleaning, config.model, config.hull, config.advice, config.alerts)
        self._announcer = VesselRecords(config, self.config_id, self.model_id)

    def _start_front(self) -> None:
        self._decoder, self._aligner, self._cleaner = Decoder(self._config), Aligner(), Cleaner(self._config)

    def feed(self, events: list[Event]) -> list[Record]:
        """Any split of the same events gives the same records of each kind."""
        records: list[Record] = []
        start = 0
        for at in [at for at, event in enumerate(events) if event[1] == GATEWAY and event[2] in (BOOT, CLOCK, STOP)]:
            records += self._advance(events[start:at])
            records += self._control(events[at])
            start = at + 1
        return records + self._advance(events[start:] if start else events)

    def finish(self) -> list[Record]:
        """The end of the input: settle everything that is open."""
        records = self._drain()
        return [*records, *self._counted(self._account.close(for_good=True)), *self._close_spans()]

    def _advance(self, events: list[Event]) -> list[Record]:
        self._decoder.process(events)
        decoded = self._decoder.state
        return [] if decoded.open_s is None else self._rows_before(decoded.open_s)

    def _control(self, event: Event) -> list[Record]:
        time_ms, _, kind, payload = event
        if kind != CLOCK:
            return [*self._drain(), *self._counted(self._account.close())]
        step_ms, source = clock_step(payload)
        now_ms = self._decoder.state.now_ms
        # A boot that knows the time may find that the last one, which did not, ran ahead.
        if not step_ms and source not in (UNSET, "system") and now_ms is not None and time_ms < now_ms - 5000:
            step_ms = time_ms - now_ms
        records = self._step_clock(step_ms, time_ms) if step_ms else []
        self.state.clock_unverified = source in (UNSET, "system")
        if self.state.clock_unverified:
            self._account.doubt_the_gap()
        return records

    def _step_clock(self, step_ms: int, time_ms: int) -> list[Record]:
        records = self._drain()
        old = self._decoder.state
        self._start_front()
        self._decoder.state.counts, self._motion.state.fix = old.counts, None
        self._decoder.keep_counting(old)
        if old.now_ms is None:
            return records
        step_s = round(step_ms / 1000)
        self._decoder.state.now_ms = max(time_ms, old.now_ms + 1000 * step_s)
        records += self._counted(self._account.close(step_s=step_s))
        # A few seconds either way leave a minute, a trip or an alert what it was.
        return records + (self._close_spans() if abs(step_s) >= 60 else [])

    def _close_spans(self) -> list[Record]:
        return [*self._announcer.before_minutes(self._minutes.close()), *self._trips.close(), *self._alerts.close()]

    def _drain(self) -> list[Record]:
        open_s = self._decoder.state.open_s
        self._decoder.close_second()
        records = [] if open_s is None else self._rows_before(open_s + 1)
        self._aligner.end_run()
        return records + self._cleaned(self._cleaner.flush())

    def _rows_before(self, before_s: int) -> list[Record]:
        rows = self._aligner.process(self._decoder.state.collected, before_s)
        if rows is None:
            return []
        if self._config.vessel.double_ended:
            self._bow.process(rows)
        derive.add_raw_channels(rows, self._fuel_sums)
        return self._cleaned(self._cleaner.process(rows))

    def _cleaned(self, rows: Rows | None) -> list[Record]:
        if not rows:
            return []
        self._predictor.process(rows)
        self._motion.process(rows)
        self._activity.process(rows)
        self._adviser.process(rows)
        fuel = self._account.process(rows)
        alerts = self._alerts.process(rows)
        trips = self._trips.process(rows)
        self._tally.add(fuel, int(rows.time_s[-1]), self._trips.state)
        names = sorted(rows.values, key=column_order)
        table = rounded(names, np.array([rows.values[name] for name in names]))
        rows.values = dict(zip(names, table, strict=True))
        is_known = ~np.isnan(table)
        vessel = self._announcer.before_row(int(rows.time_s[0]), compress(names, is_known[:, 0]))
        minutes = self._announcer.before_minutes(self._minutes.process(rows, self.state.clock_unverified))
        return [*vessel, *_seconds(rows, names, table, is_known), *minutes, *fuel, *trips, *alerts]

    def _counted(self, fuel: list[Fuel]) -> list[Fuel]:
        if fuel:
            self._tally.add(fuel, max(record.end_s for record in fuel) - 1, self._trips.state)
        return fuel

    def _stages(self) -> dict[str, Stage]:
        return {
            "decode": self._decoder,
            "align": self._aligner,
            "clean": self._cleaner,
            "bow": self._bow,
            "predict": self._predictor,
            "motion": self._motion,
            "activity": self._activity,
            "advise": self._adviser,
            "account": self._account,
            "alerts": self._alerts,
            "trips": self._trips,
            "minutes": self._minutes,
            "tally": self._tally,
            "announce": self._announcer,
            "core": self,
        }

    def snapshot(self) -> bytes:
        stages = {name: pack(stage.state) for name, stage in self._stages().items()}
        return pack(Snapshot(STATE_VERSION, self._front_id, self._decoder.state.now_ms, stages))

    def restore(self, snapshot: bytes) -> None:
        """After a change of config, the open second is lost unless a STOP came first. The rest carries on."""
        saved = unpack(snapshot, Snapshot)
        if saved.version > STATE_VERSION:
            raise ValueError(f"a later version saved it, in format {saved.version}")
        self._decoder.state.now_ms = saved.now_ms
        self._decoder.keep_counting(unpack(saved.stages["decode"], DecodeState))
        for name, stage in self._stages().items():
            if name in saved.stages and (saved.front_id == self._front_id or name not in _FRONT_STAGES):
                stage.state = unpack(saved.stages[name], type(stage.state))

    def health(self) -> CoreHealth:
        decoded, tally = self._decoder.state, self._tally.state
        return CoreHealth(
            {name: meter_health(meter, decoded.now_ms or 0) for name, meter in decoded.metering.meters.items()},
            {port: dict(counts) for port, counts in decoded.counts.items()},
            self._alerts.open_alerts(),
            [*self._predictor.notices(), *self._adviser.notices()],
            self.model_id,
            {name: round(self._account.density_15c_kg_m3(name), 1) for name in self._config.consumers},
            _tenths(tally.today.litres),
            _tenths(tally.trip.litres),
            tally.trip.start_s,
            round(tally.today.missing_s),
            round(tally.trip.missing_s),
        )


def _tenths(litres: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    return {engine: {kind: round(amount, 1) for kind, amount in parts.items()} for engine, parts in litres.items()}


def _seconds(rows: Rows, names: list[str], table: np.ndarray, is_known: np.ndarray) -> list[Seconds]:
    heard = rows.heard
    if not heard.any():
        return []
    quality = np.where(is_known, np.array([rows.quality[name] for name in names]), np.uint8(Quality.MISSING))
    if heard.all():
        raw = rows.raw
    else:
        table, quality, is_known = table[:, heard], quality[:, heard], is_known[:, heard]
        raw = {name: column[heard] for name, column in rows.raw.items()}
    kept = [
        (at, name)
        for at, (name, known) in enumerate(zip(names, np.asarray(is_known.any(axis=1)), strict=True))
        if known
    ]
    values = {name: table[at] for at, name in kept}
    return [Seconds(rows.time_s[heard], values, {name: quality[at] for at, name in kept}, raw)]
