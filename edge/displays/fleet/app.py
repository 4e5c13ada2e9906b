"""The fleet view's routes. All are reads."""

import time
from collections.abc import Callable, Mapping
from urllib.parse import quote

from sqlalchemy.exc import OperationalError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from edge.displays.fleet import api, pages
from edge.displays.fleet.glance import TooManyEngines, checked_history, show_fleet
from edge.errors import UserError
from edge.formats import prometheus
from edge.history.period import local_date
from edge.history.vessel import History
from edge.shore.rollups import RolledSource, StillSumming
from edge.shore.store import Store
from edge.web.guard import json_response, static
from edge.web.page import Hyperlink

RETRY_S = 10


def make_app(store: Store, counters: Callable[[], Mapping[str, int]]) -> Starlette:
    def asked(request: Request) -> tuple[RolledSource, History]:
        vessel, now_s = request.path_params["vessel"], int(time.time())
        contact = next((contact for contact in store.contacts() if contact.vessel == vessel), None)
        if contact is None:
            raise HTTPException(404, f"There is no vessel called {vessel[:80]!r}.")
        source = RolledSource(store, contact)
        return source, checked_history(source, api.asked_period(request.query_params, source, now_s), now_s)

    def fleet_page(_: Request) -> Response:
        now_s = int(time.time())
        return HTMLResponse(pages.fleet_page(show_fleet(store, now_s, pages.fleet_entry), now_s))

    def vessel_page(request: Request) -> Response:
        source, history = asked(request)
        return HTMLResponse(pages.vessel_page(history, source.contact, store.outages(source.vessel_id)))

    def vessels(_: Request) -> Response:
        return json_response({"vessels": show_fleet(store, int(time.time()), api.vessel_state)})

    def summary(request: Request) -> Response:
        _, history = asked(request)
        return json_response(api.envelope(history) | api.summary(history))

    def table_json(request: Request) -> Response:
        name, (_, history) = _table_name(request), asked(request)
        content = api.latest_trips(history) if name == "trips" else {name: api.TABLES[name](history)}
        return json_response(api.envelope(history) | content)

    def table_csv(request: Request) -> Response:
        name, (source, history) = _table_name(request, "samples"), asked(request)
        content = api.samples_csv(store, history) if name == "samples" else api.csv_text(api.TABLES[name](history))
        mark = "-provisional" if history.provisional else ""
        file = quote(f"{source.vessel_id}-{local_date(history.period.start_s, source.zone)}-{name}{mark}.csv", safe="")
        return Response(content, 200, {"content-disposition": f'attachment; filename="{file}"'}, "text/csv")

    def metrics(_: Request) -> Response:
        text = api.fleet_metrics(show_fleet(store, int(time.time()), api.vessel_metrics), counters()).text()
        return Response(text, media_type=prometheus.MEDIA_TYPE)

    routes = [
        Route("/", fleet_page),
        Route("/vessels/{vessel}", vessel_page),
        Route("/api/v1/vessels", vessels),
        Route("/api/v1/vessels/{vessel}", summary),
        Route("/api/v1/vessels/{vessel}/{table}.csv", table_csv),
        Route("/api/v1/vessels/{vessel}/{table}", table_json),
        Route("/metrics", metrics),
        Route("/static/{name}", static),
    ]
    failures = (HTTPException, UserError, StillSumming, TooManyEngines, OperationalError)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _explain))


def _table_name(request: Request, *more: str) -> str:
    name, names = str(request.path_params["table"]), [*api.TABLES, *more]
    if name not in names:
        raise HTTPException(404, f"There is no such table. Use one of: {', '.join(names)}.")
    return name


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, title, message = error.status_code, "Not here", error.detail
    elif isinstance(error, UserError):
        status, title, message = 400, "That period cannot be shown", str(error)
    elif isinstance(error, TooManyEngines):
        status, title, message = 422, "That period cannot be shown", str(error)
    elif isinstance(error, StillSumming):
        status, title, message = 503, "Nearly ready", str(error)
    else:
        status, title, message = 503, "No database", "The database cannot be read just now."
    if request.url.path.startswith("/api/"):
        response = json_response({"error": message}, status)
    else:
        root = "../" * (request.url.path.count("/") - 1) or "./"
        links = [Hyperlink("Show her latest day", "?")] if status == 400 else []
        page = pages.message_page(
            title, message, root, [*links, Hyperlink("All vessels", root)], RETRY_S * (status == 503)
        )
        response = HTMLResponse(page, status)
    if status == 503:
        response.headers["retry-after"] = str(RETRY_S)
    return response
