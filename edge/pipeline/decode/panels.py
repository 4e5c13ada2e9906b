"""An engine panel's registers to the channels of the engine's own readings, and the panel's health."""

from collections.abc import Mapping
from math import nan

from drivers.flowmeters.panel import QUANTITIES, Panel, PanelState
from edge.config.ecus import ecu_channels
from edge.config.load import Config
from edge.pipeline.align.stage import Collected
from edge.pipeline.decode.ecu import HEARD
from edge.pipeline.decode.pace import Pace, hold_s
from edge.records.channels import STOPPED_RPM, channel
from edge.records.status import MeterHealth

_REGISTERS = {quantity: register for register, (quantity, _) in QUANTITIES.items()}


class EnginePanel:
    """One engine's panel. A value outside its channel's range is unknown."""

    def __init__(self, engine: str, config: Config) -> None:
        self.engine = engine
        self._device = Panel(config.panels[engine], config.vessel.stated_density_kg_m3)
        self._channels = {
            str(quantity): list(map(channel, names)) for quantity, names in ecu_channels(config, engine).items()
        }

    def take(
        self, state: PanelState, paces: dict[str, Pace], out: Collected, time_ms: int, registers: Mapping[str, float]
    ) -> None:
        state.heard_ms, second = time_ms, time_ms // 1000
        out.readings += (second, out.slot(f"{self.engine}/heard"), HEARD)
        for quantity, value in self._device.update(state, registers).items():
            pace = paces.get(quantity) or paces.setdefault(quantity, Pace())
            pace.note(time_ms)
            for entry in self._channels[quantity]:
                slot = out.slot(entry.name)
                if state.alarms:  # the status may be read after the values
                    out.retract(second, slot)
                if value < entry.low or value > entry.high:
                    state.warnings[_REGISTERS[quantity]] = f"{entry.name} reads {value:.6g}: check its scale and unit"
                out.readings += (second, slot, value if entry.low <= value <= entry.high else nan)
                if pace.sweep_ms:
                    out.holds += (second, slot, max(hold_s(pace.sweep_ms), entry.max_age_s))


def panel_health(panel: PanelState, is_silent: bool) -> MeterHealth:
    """Many panels go off with the engine's key, so silence is no failure. The account says what it cost."""
    is_stopped = abs(panel.rpm) < STOPPED_RPM
    if is_silent:
        if is_stopped:
            return MeterHealth("ok", "no reply since its engine stopped")
        return MeterHealth("warning", "no reply: it is switched off, or its cable or address is wrong")
    if panel.alarms:
        return MeterHealth("alarm", "; ".join(panel.alarms.values()))
    return MeterHealth("warning" if panel.warnings and not is_stopped else "ok", "; ".join(panel.warnings.values()))
