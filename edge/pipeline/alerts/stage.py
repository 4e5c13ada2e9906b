"""Alerts: few, each with a start and an end."""

from collections.abc import Iterator
from math import isnan, nan
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge.config.load import Config
from edge.pipeline.alerts.excess_burn import ExcessState, Scale, excess_burn
from edge.pipeline.decode.meters import WARNING
from edge.pipeline.rows import Rows
from edge.pipeline.stage import RowStage
from edge.pipeline.voyage.activity import IDLE
from edge.records.channels import STOPPED_RPM, Quality
from edge.records.types import Alert, Floats

AlertKind = Literal["excess_burn", "flow_while_stopped", "long_idle", "sensor_silent", "sensor_fault"]

# After a longer silence nothing is known of what was wrong, so it ends where the data does.
_FORGET_AFTER_S = 900
# subject: (its channel, what to call it)
_SENSORS = {
    "gps": ("lat_deg", "The GPS"),
    "heading": ("heading_deg", "The compass"),
    "wind": ("wind_rel_speed_ms", "The wind sensor"),
}


class Rule(NamedTuple):
    """One kind of alert on one subject, and in which rows of a block its condition holds."""

    kind: AlertKind
    subject: str
    message: str
    holds: np.ndarray  # for each row: 1, 0, or NaN for no news
    raise_after: int = 60  # rows
    clear_after: int = 10


class Watch(Struct):
    """A rule's progress towards opening its alert, or towards ending the one that is open."""

    count: int = 0  # rows in a row that speak for a change
    alert: Alert | None = None


class AlertState(Struct):
    """The alerts that are open or about to open, and what their rules have learnt."""

    watches: dict[str, Watch] = {}  # only those that are counting or raised
    excess: dict[str, ExcessState] = {}
    seen: list[str] = []  # sensors that have ever spoken
    end_s: int | None = None


class Alerts(RowStage):
    """Returns each alert twice: when its condition has held for long enough, and with its end when that has passed."""

    state: AlertState

    def __init__(self, config: Config, model_id: str) -> None:
        self._config = config
        self._model_id = model_id
        self.state = AlertState()

    def open_alerts(self) -> list[Alert]:
        return [watch.alert for watch in self.state.watches.values() if watch.alert]

    def process(self, rows: Rows) -> list[Alert]:
        state, records = self.state, []
        rules = {f"{rule.kind} {rule.subject}": rule for rule in self._rules(rows)}
        # The config no longer has their subject.
        records += self._end(state.watches.keys() - rules.keys())
        time_s = rows.time_s
        gaps = np.flatnonzero(time_s[1:] - time_s[:-1] > _FORGET_AFTER_S) + 1
        for first, last in zip([0, *gaps], [*gaps, len(rows)], strict=True):
            if state.end_s is not None and time_s[first] - state.end_s >= _FORGET_AFTER_S:
                records += self.close_spans()
            for key, rule in rules.items():
                if key in state.watches or (rule.holds[first:last] == 1).any():
                    records += self._follow(key, rule, time_s[first:last].tolist(), rule.holds[first:last].tolist())
            state.end_s = int(time_s[last - 1]) + 1
        return sorted(records, key=_when)

    def close_spans(self) -> list[Alert]:
        return self._end(set(self.state.watches))

    def _end(self, keys: set[str]) -> list[Alert]:
        alerts = [self.state.watches.pop(key).alert for key in sorted(keys)]
        return [replace(alert, end_s=self.state.end_s) for alert in alerts if alert]

    def _follow(self, key: str, rule: Rule, times_s: list[int], holds: list[float]) -> Iterator[Alert]:
        watch = self.state.watches.pop(key, None) or Watch()
        for time_s, is_so in zip(times_s, holds, strict=True):
            if is_so == (watch.alert is not None):
                watch.count = 0
            elif not isnan(is_so):
                watch.count += 1
                if watch.alert is None and watch.count >= rule.raise_after:
                    watch.count, watch.alert = 0, Alert(rule.kind, rule.subject, time_s, rule.message)
                    yield watch.alert
                elif watch.alert is not None and watch.count >= rule.clear_after:
                    yield replace(watch.alert, end_s=time_s)
                    watch = Watch()
        if watch.count or watch.alert:
            self.state.watches[key] = watch

    def _rules(self, rows: Rows) -> Iterator[Rule]:
        idle_min, activity = self._config.alerts.long_idle_min, rows.value("activity")
        if self._config.shafts or self._config.consumers:
            message = f"Idling for more than {idle_min:g} minutes."
            yield Rule("long_idle", "", message, _where_known(activity, activity == IDLE), round(60 * idle_min), 30)
        yield from self._engine_rules(rows)
        yield from self._sensor_rules(rows)
        for meter in self._config.meters:
            health = rows.value(f"{meter}/health")
            yield Rule("sensor_silent", meter, f"Meter {meter} does not answer.", np.isnan(health))
            message = f"Meter {meter} is in alarm, frozen or reads an unlikely density. The status says which."
            yield Rule("sensor_fault", meter, message, _where_known(health, health >= WARNING), 30, 30)

    def _engine_rules(self, rows: Rows) -> Iterator[Rule]:
        settings = self._config.alerts
        for name, consumer in self._config.consumers.items():
            message = f"Engine {name}: its totalisers, flows or return line do not add up. Test them with edge check."
            yield Rule("sensor_fault", f"{name} meters", message, rows.value(f"{name}/disputed"), 3, 3)
            if not consumer.shafts or consumer.role != "propulsion":
                continue
            flow_kg_h, rpm = rows.value(f"{name}_fuel_kg_h"), rows.value(f"{name}/shaft_rpm")
            leaks = _where_known(flow_kg_h + rpm, (rpm < STOPPED_RPM) & (flow_kg_h > settings.stopped_flow_kg_h))
            if all(self._config.shafts[shaft].source.startswith("E") for shaft in consumer.shafts):
                yield Rule("flow_while_stopped", name, f"Engine {name} is stopped, but fuel is flowing.", leaks, 120)
            else:
                message = f"Engine {name} takes fuel with its shaft stopped: it is declutched, or there is a leak."
                yield Rule("flow_while_stopped", name, message, leaks, 300)
            excess = self.state.excess.get(name)
            if excess is None or excess.model_id != self._model_id:
                excess = self.state.excess[name] = ExcessState(self._model_id, Scale())
            message = f"Engine {name} burns over {settings.excess_burn_pct:g}% more than it did at this shaft speed."
            is_excess = excess_burn(excess, rows, name, consumer.shafts, settings.excess_burn_pct)
            yield Rule("excess_burn", name, message, is_excess, 60, 60)

    def _sensor_rules(self, rows: Rows) -> Iterator[Rule]:
        shafts = {f"{shaft} shaft": (f"{shaft}_rpm", f"The {shaft} shaft sensor") for shaft in self._config.shafts}
        for subject, (name, title) in (_SENSORS | shafts).items():
            is_silent = np.isnan(rows.value(name))
            if subject == "gps":
                is_silent &= np.isnan(rows.value("sog_kn"))
            if subject in shafts:
                # Engine instruments are often switched off with the engines.
                is_silent &= (rows.value("sog_kn") > 2) | (rows.value("propulsion_fuel_kg_h") > 5)
            elif subject not in self.state.seen:
                has_spoken = np.logical_or.accumulate(~is_silent)
                is_silent &= has_spoken
                if has_spoken[-1]:
                    self.state.seen.append(subject)
            yield Rule("sensor_silent", subject, f"{title} gives no valid reading.", is_silent, 60, 3)
            is_frozen = rows.flags(name) == Quality.FROZEN.value
            yield Rule("sensor_fault", subject, f"{title} is frozen at one value.", is_frozen)


def _where_known(column: Floats, holds: np.ndarray) -> Floats:
    return np.where(np.isnan(column), nan, holds)


def _when(alert: Alert) -> tuple[int, str, str]:
    return alert.start_s if alert.end_s is None else alert.end_s, alert.kind, alert.subject
