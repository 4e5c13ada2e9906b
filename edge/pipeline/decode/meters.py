"""Modbus replies to each meter's readings and each engine's net flow, and to those of the other devices on a bus."""

from collections.abc import Mapping
from math import isfinite, isnan, nan
from typing import Any, cast

from msgspec import Struct

from drivers.flowmeters.meter import Flowmeter, MeterState
from drivers.flowmeters.panel import PanelState
from drivers.modbus.decode import UNKNOWN_METER, BadFrame, BusDecoder
from edge.config.buses import CHANNEL_KEY, panel_name, panels_on, register_maps
from edge.config.load import Config
from edge.pipeline.align.stage import Collected
from edge.pipeline.decode.named import ChannelState, NamedChannel
from edge.pipeline.decode.panels import EnginePanel, panel_health
from edge.records.channels import Quality
from edge.records.events import TCP_RX, Event
from edge.records.status import MeterHealth

# Values of the working column `<meter>/health`, which is unknown while the meter is silent.
OK, WARNING, FROZEN, ALARM = 0.0, 1.0, 2.0, 3.0
# Flows that ramp at 50 kg/h a second and are read a second apart would show 50 kg/h of false burn.
_MAX_SKEW_MS = 1000
_SILENT_MS = 5000


class MeteringState(Struct):
    """Each meter's latest values, and when they were asked for."""

    meters: dict[str, MeterState] = {}
    flow_ms: dict[str, int] = {}  # when each meter's flow was last asked for
    total_ms: dict[str, int] = {}
    addresses: dict[str, int] = {}  # to know a meter again under another name
    panels: dict[str, PanelState] = {}  # by engine


class _Meter:
    """A meter's place in the plant, and the slots of its columns."""

    def __init__(self, name: str, config: Config, out: Collected) -> None:
        settings = config.meters[name]
        density_kg_m3 = settings.density_kg_m3 or config.vessel.stated_density_kg_m3
        self.name = name
        self.device = Flowmeter(config.profiles[name], density_kg_m3, settings.max_flow_kg_h)
        self.flow, self.health = out.slot(f"{name}_flow_kg_h"), out.slot(f"{name}/health")
        self.density, self.temperature = out.slot(f"{name}/density_kg_m3"), out.slot(f"{name}/temperature_c")
        self.unavailable = out.slot(f"{name}/unavailable") if self.device.has_codes else None
        # A meter that serves no engine is a group of its own, with no net flow.
        consumer = next((key for key, consumer in config.consumers.items() if name in consumer.signs), None)
        self.signs = config.consumers[consumer].signs if consumer else {name: 1}
        self.net = out.slot(f"{consumer}_fuel_kg_h") if consumer else None
        self.partners = [other for other in self.signs if other != name]
        self.totals = [
            (name, out.slot(f"{name}/total_kg"), out.slot(f"{name}/step_kg"), out.slot(f"{name}/serial"))
            for name in self.signs
        ]

    def is_paired(self, asked_ms: dict[str, int], sent_ms: int, time_ms: int) -> bool:
        """Note a read, and say whether the partners' last ones belong to the same sweep.

        A value dates from somewhere between its request and its reply, and a busy gateway can stamp a reply late.
        """
        sweep_ms = sent_ms - asked_ms.get(self.name, sent_ms - _MAX_SKEW_MS)
        asked_ms[self.name] = sent_ms
        for partner in self.partners:
            partner_ms = asked_ms.get(partner, -_SILENT_MS)
            if time_ms - partner_ms > _MAX_SKEW_MS or 2 * abs(sent_ms - partner_ms) > sweep_ms:
                return False
        return True


class Metering:
    """Turns a configured device's reply into readings. A net flow is given only from replies of the same sweep."""

    def __init__(self, config: Config, out: Collected) -> None:
        self._meters = {(m.port, m.address): _Meter(name, config, out) for name, m in config.meters.items()}
        self._buses = {
            port: BusDecoder(cast(Any, maps)) for port in config.ports if (maps := register_maps(config, port))
        }
        self._panels = {
            (port, address): EnginePanel(engine, config)
            for port in self._buses
            for address, engine in panels_on(config, port).items()
        }
        self._named = {
            CHANNEL_KEY + name: NamedChannel(name, settings)
            for name, settings in config.channels.items()
            if settings.register is not None
        }

    def take(
        self,
        state: MeteringState,
        channels: dict[str, ChannelState],
        out: Collected,
        event: Event,
        sent_ms: int,
        request: str,
    ) -> None:
        """Decode one reply. Raises BadFrame."""
        time_ms, port, kind, reply = event
        if (bus := self._buses.get(port)) is None:
            raise BadFrame(UNKNOWN_METER)
        address, registers = bus.decode(request, reply, kind == TCP_RX)
        if self._named and (keys := [key for key in registers if key in self._named]):
            for key in keys:
                self._named[key].take_register(channels, out, time_ms // 1000, registers[key])
            if not (registers := {key: value for key, value in registers.items() if key not in keys}):
                return
        if meter := self._meters.get((port, address)):
            self._take_meter(state, out, meter, registers, sent_ms, time_ms)
        elif registers and (panel := self._panels.get((port, address))):
            panel.take(state.panels.setdefault(panel.engine, PanelState()), out, time_ms, registers)

    def health(self, state: MeteringState, now_ms: int) -> dict[str, MeterHealth]:
        """Of each meter, and then of each panel."""
        health = {name: meter_health(meter, now_ms) for name, meter in state.meters.items()}
        for engine in (panel.engine for panel in self._panels.values()):
            now = state.panels.get(engine, PanelState())
            health[panel_name(engine)] = panel_health(now, _is_silent(now.heard_ms, now_ms))
        return health

    def _take_meter(
        self,
        state: MeteringState,
        out: Collected,
        meter: _Meter,
        registers: Mapping[str, float],
        sent_ms: int,
        time_ms: int,
    ) -> None:
        second = time_ms // 1000
        now = state.meters[meter.name]
        now.heard_ms, was_in_alarm = time_ms, bool(now.alarms)
        has_flow, has_total = meter.device.update(now, registers)
        if now.alarms:
            if not was_in_alarm:
                # The status is read after the values, so those of this sweep are already doubtful.
                for slot in (meter.flow, meter.net, meter.health, *(total for _, total, _, _ in meter.totals)):
                    if slot is not None:
                        out.retract(second, slot)
            out.readings += (second, meter.health, ALARM, second, meter.flow, nan)
            if meter.net is not None:
                out.readings += (second, meter.net, nan)
            return
        if has_flow:
            health = FROZEN if now.is_frozen else WARNING if now.warnings else OK
            out.readings += (second, meter.flow, now.flow_kg_h, second, meter.health, health)
            out.readings += (second, meter.density, now.density_kg_m3, second, meter.temperature, now.temperature_c)
            if meter.unavailable is not None:
                out.readings += (second, meter.unavailable, float(now.lacks_flow_or_total))
            if meter.is_paired(state.flow_ms, sent_ms, time_ms) and meter.net is not None:
                net_kg_h = 0.0
                for name, sign in meter.signs.items():
                    net_kg_h += nan if state.meters[name].alarms else sign * state.meters[name].flow_kg_h
                out.readings += (second, meter.net, net_kg_h)
        if now.warnings and meter.net is not None:
            out.flags += (second, meter.net, Quality.SUSPECT.value)
        if has_total and meter.is_paired(state.total_ms, sent_ms, time_ms):
            for name, total_slot, step_slot, serial_slot in meter.totals:
                each = state.meters[name]
                if not each.alarms and not isnan(each.total_step_kg):
                    out.readings += (second, total_slot, each.total_kg, second, step_slot, each.total_step_kg)
                    if not isnan(each.serial):
                        out.readings += (second, serial_slot, each.serial)


def _is_silent(heard_ms: int | None, now_ms: int) -> bool:
    return heard_ms is None or now_ms - heard_ms > _SILENT_MS


def meter_health(meter: MeterState, now_ms: int) -> MeterHealth:
    if _is_silent(meter.heard_ms, now_ms):
        return MeterHealth("silent", "no reply")
    if meter.alarms or meter.is_frozen:
        return MeterHealth("alarm", "; ".join(meter.alarms.values()) or "the flow is frozen at one value")
    total_kg = nan if isnan(meter.total_step_kg) else meter.total_kg
    values = [round(x, 2) if isfinite(x) else None for x in (meter.flow_kg_h, meter.density_kg_m3, total_kg)]
    reason = "; ".join([*meter.warnings.values(), *meter.unavailable.values(), *meter.notices.values()])
    return MeterHealth("warning" if meter.warnings or meter.lacks_flow_or_total else "ok", reason, *values)
