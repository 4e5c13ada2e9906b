"""The gateway's routes. All are reads of what is already in memory."""

import time

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edge.config.load import Config
from edge.displays.bridge.health import engineer_view
from edge.displays.bridge.recent import Recent
from edge.displays.bridge.skipper import is_night, now_view, trend_view
from edge.formats import prometheus
from edge.records.status import Status
from edge.web.guard import json_response, static, static_file


def make_app(config: Config, recent: Recent) -> Starlette:
    def present() -> tuple[Status | None, dict[str, float]]:
        now_s = time.monotonic()
        return recent.status(now_s), recent.values(now_s)

    async def bridge_page(request: Request) -> Response:
        return static_file(request, "bridge.html")

    async def engineer_page(request: Request) -> Response:
        return static_file(request, "engineer.html")

    async def now(_: Request) -> Response:
        return json_response(now_view(config, *present()))

    async def trend(_: Request) -> Response:
        return json_response(trend_view(config, recent.status(time.monotonic()), recent))

    async def engineer(_: Request) -> Response:
        status, values = present()
        if status is None:
            return json_response(None)
        return json_response(engineer_view(config.vessel.id, status) | {"is_night": is_night(status.time_s, values)})

    async def whole_status(_: Request) -> Response:
        status, values = present()
        return json_response({"status": status, "values": values})

    async def metrics(_: Request) -> Response:
        return Response(_metrics(config.vessel.id, *present()).text(), media_type=prometheus.MEDIA_TYPE)

    return Starlette(
        routes=[
            Route("/api/now", now),
            Route("/api/trend", trend),
            Route("/api/engineer", engineer),
            Route("/api/status", whole_status),
            Route("/metrics", metrics),
            Route("/", bridge_page),
            Route("/engineer", engineer_page),
            Route("/static/{name}", static),
        ]
    )


def _metrics(vessel: str, status: Status | None, values: dict[str, float]) -> prometheus.Metrics:
    out = prometheus.Metrics({"vessel": vessel})
    out.add("core_up", status is not None)
    if status is None:
        return out
    out.add("uptime_seconds", status.uptime_s)
    for name, value in values.items():
        out.add("reading", value, channel=name)
    for name, port in status.ports.items():
        out.add("port_up", port.state == "ok", port=name)
        out.add("port_data_age_seconds", port.age_s, port=name)
    for name, counts in status.core.counts.items():
        for outcome, count in counts.items():
            out.add("port_messages_total", count, port=name, outcome=outcome)
    for name, meter in status.core.meters.items():
        out.add("meter_up", name not in status.failed_meters, meter=name)
        out.add("meter_totaliser_kg", meter.total_kg, meter=name)
    for name, litres in status.core.today_l.items():
        for kind, value in litres.items():
            out.add("fuel_today_litres", value, engine=name, kind=kind)
    for name, link in status.links.items():
        out.add("link_up", link.state == "connected", link=name)
        out.add("link_month_bytes", link.used_bytes, link=name)
    out.add("outbox_backlog_records", status.outbox.backlog)
    out.add("outbox_unconfirmed_records", status.outbox.unconfirmed)
    out.add("outbox_dropped_records_total", sum(status.outbox.dropped.values()))
    out.add("outbox_room_bytes", status.outbox.room_bytes)
    out.add("open_alerts", len(status.core.alerts))
    return out
