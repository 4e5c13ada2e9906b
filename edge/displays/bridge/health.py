"""The one health light, and the engineer's tables behind it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from edge.formats.wording import Tone, alert_title, duration, megabytes, number
from edge.records.status import Status

_TONES: dict[str, Tone] = {
    "ok": "good",
    "connected": "good",
    "standby": "quiet",
    "asleep": "quiet",
    "connecting": "warn",
    "warning": "warn",
    "down": "warn",
    "over budget": "warn",
}


class Finding(Struct):
    level: Tone
    text: str


def health_light(status: Status | None, has_readings: bool) -> Finding:
    """Red: readings are being lost. Amber: look when there is time. A lost link loses nothing, so it stays green."""
    if status is None:
        return Finding("bad", "The gateway is not reading its ports")
    if found := [headline for headline, _ in _findings(status)]:
        more = f" (+{len(found) - 1})" if len(found) > 1 else ""
        return Finding(found[0].level, found[0].text + more)
    if not has_readings:
        return Finding("warn", "Waiting for readings")
    if status.links and not any(link.state in ("connected", "asleep") for link in status.links.values()):
        return Finding("good", "Recording, no link to shore")
    return Finding("good", "All well")


def _findings(status: Status) -> Iterator[tuple[Finding, str]]:
    """A few words for the bridge and the detail for the engineer, worst first."""
    for problem in filter(None, [*status.problems, status.outbox.problem]):
        yield Finding("bad", "Gateway fault"), problem
    for name, port in status.ports.items():
        if port.state != "ok":
            yield Finding("bad", f"Port {name}: {port.state}"), port.reason
    for name in status.failed_meters:
        yield Finding("bad", f"Meter {name}: {status.core.meters[name].state}"), status.core.meters[name].reason
    for alert in status.core.alerts:
        yield Finding("warn", alert_title(alert)), alert.message
    for name, meter in status.core.meters.items():
        if meter.state == "warning":
            yield Finding("warn", f"Meter {name}: warning"), meter.reason
    for name, shore in status.outbox.behind.items():
        gone = f", of which {shore.evicted:,} are now only in the captures" if shore.evicted else ""
        detail = f"It lacks {shore.lacks:,} records{gone}. Another shore has them, which may be a test shore."
        yield Finding("warn", f"Shore {name or 'of version 0.1.0'} does not answer"), detail
    if status.clock == "system":
        yield Finding("warn", "Time not verified"), "Neither GPS nor NTP has confirmed the gateway's clock."


def engineer_view(vessel: str, status: Status) -> dict[str, Any]:
    def badge(state: str) -> dict[str, str]:
        return {"text": state, "tone": _TONES.get(state, "bad")}

    def skipped(port: str) -> str:
        counts = status.core.counts.get(port, {})
        return ", ".join(f"{reason} {count:,}" for reason, count in counts.items() if reason != "good")

    outbox = status.outbox
    ports = [
        [name, badge(p.state), number(p.rate_hz, 1), duration(p.age_s), skipped(name), p.reason]
        for name, p in status.ports.items()
    ]
    meters = [
        [name, badge(m.state), number(m.flow_kg_h, 1), number(m.density_kg_m3, 1), number(m.total_kg, 1), m.reason]
        for name, m in status.core.meters.items()
    ]
    links = [
        [name, badge(link.state), megabytes(link.used_bytes), megabytes(link.budget_bytes), link.reason]
        for name, link in status.links.items()
    ]
    gateway = [
        number(outbox.backlog),
        number(outbox.unconfirmed),
        number(sum(outbox.dropped.values())),
        duration(status.time_s - outbox.oldest_unsent_s if outbox.oldest_unsent_s else None),
        megabytes(outbox.room_bytes),
    ]
    problems = [Finding(found.level, f"{found.text}. {detail}") for found, detail in _findings(status)]
    problems = problems or [Finding("good", "All well.")]
    problems += [Finding("quiet", notice) for notice in status.core.notices]
    return {
        "vessel": vessel,
        "about": f"Up {duration(status.uptime_s)} · clock: {status.clock or 'not settled yet'} · "
        f"version {status.version} · config {status.config_id} · model {status.core.model_id or 'none'}",
        "problems": problems,
        "tables": {
            "ports": _table(["Port", "State", "Per second", "Last data", "Skipped", "Detail"], [2, 3], ports),
            "meters": _table(
                ["Meter", "State", "Flow, kg/h", "Density, kg/m³", "Totaliser, kg", "Detail"], [2, 3, 4], meters
            ),
            "links": _table(["Link", "State", "Used this month", "Budget", "Detail"], [2, 3], links),
            "outbox": _table(
                ["", "To send", "Unconfirmed", "Dropped", "Oldest unsent", "Room left"],
                [1, 2, 3, 4, 5],
                [["Records", *gateway]],
            ),
        },
    }


def _table(header: list[str], figure_columns: list[int], rows: list[Any]) -> dict[str, Any]:
    return {"header": header, "figures": figure_columns, "rows": rows}
