"""Every vessel's present state and her day so far, each worked out apart from the others'."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import Executable, func, select, text, tuple_

from edge.errors import Failure
from edge.formats.wording import duration
from edge.history.coverage import CoveredTotals
from edge.history.period import Period
from edge.history.vessel import History
from edge.records.channels import ACTIVITIES
from edge.records.times import local_day_s
from edge.records.types import Alert, Vessel
from edge.shore import schema
from edge.shore.database import apart
from edge.shore.presence import Contact
from edge.shore.record_rows import Row, record_of
from edge.shore.rollups import RolledSource
from edge.shore.store import Store

# After this long on one request, today's totals are taken as the refresher last left them.
PATIENCE_S = 0.1
ACTIVITY_AGE_S = 300
MAX_OPEN_ALERTS = 100  # listed for each vessel; all are counted
MAX_ENGINES = 256  # in one period. Each has columns in every row, and the work would hold up all other pages.
_TWO_GATEWAYS_SHOWN_S = 86_400
T = TypeVar("T")


class TooManyEngines(Failure):
    """No vessel has so many, so something aboard is making up names."""


def checked_history(source: RolledSource, period: Period, now_s: int) -> History:
    history = History(source, period, now_s)
    if (count := len(history.basis.table.engines)) > MAX_ENGINES:
        raise TooManyEngines(f"Her records of this period name {count:,} engines, and a page can show {MAX_ENGINES}.")
    return history


@dataclass(frozen=True)
class Glance:
    """One vessel now. With no `history` she is faulty: her figures could not be worked out, and are unknown."""

    contact: Contact
    now_s: int
    history: History | None = None  # of her local day
    open_alerts: list[Alert] = field(default_factory=list)  # the latest
    open_alert_count: int | None = None

    @property
    def state(self) -> str:
        return self.contact.presence(self.now_s) if self.history else "faulty"

    @property
    def today(self) -> CoveredTotals | None:
        return self.history.whole if self.history else None

    @property
    def link_bytes(self) -> int | None:
        status = self.contact.status
        return sum(link.used_bytes for link in status.links.values()) if status and status.tells("links") else None

    @property
    def activity(self) -> str | None:
        if not self.history or not len(minutes := self.history.minutes):
            return None
        if abs(self.now_s - int(minutes[-1]["time_s"])) > ACTIVITY_AGE_S:
            return None
        longest = max(ACTIVITIES, key=lambda name: int(minutes[-1][name]))
        return longest if minutes[-1][longest] else None

    @property
    def faults(self) -> dict[str, str]:
        """What shore itself finds wrong with her, by kind."""
        figures = {} if self.history else {"no_figures": "Shore cannot work out her figures. Its log says why."}
        return figures | contact_faults(self.contact, self.now_s)


def contact_faults(contact: Contact, now_s: int) -> dict[str, str]:
    faults = {}
    if (seen_s := contact.boots.two_gateways_s) is not None and now_s - seen_s < _TWO_GATEWAYS_SHOWN_S:
        faults["two_gateways"] = (
            f"Two gateways are sending under this vessel's id, last seen {duration(now_s - seen_s)} ago. "
            "Her figures may mix two vessels. Give each gateway its own id and login."
        )
    if contact.status and contact.status.unread:
        faults["odd_status"] = f"Her status has impossible values in: {', '.join(contact.status.unread)}."
    return faults


def show_fleet(store: Store, now_s: int, show: Callable[[Glance], T]) -> list[T]:
    """What `show` makes of each vessel. If anything fails for one, it is asked to show her as faulty."""
    hurry_at_s, alerts = time.monotonic() + PATIENCE_S, _open_alerts(store)
    latest: dict[str, list[Row]] = {}
    with apart("the fleet", "its vessel records cannot be read in one query"):
        latest = _latest_vessel_records(store)

    def show_one(contact: Contact) -> T:
        with apart(contact.vessel, "her figures cannot be worked out"):
            source, rows = RolledSource(store, contact, hurry_at_s), alerts.get(contact.vessel, [])
            if contact.vessel in latest:
                source.vessel = record_of(Vessel, latest[contact.vessel][0].items())
            history = checked_history(source, Period(*local_day_s(now_s, source.zone)), now_s)
            open_alerts = [record_of(Alert, row.items()) for row in rows]
            return show(Glance(contact, now_s, history, open_alerts, rows[0]["open_count"] if rows else 0))
        return show(Glance(contact, now_s))

    return list(map(show_one, store.contacts()))


def _latest_vessel_records(store: Store) -> dict[str, list[Row]]:
    """In one query: one for each vessel would be half of this page's trips to the database."""
    c = schema.vessel_records.c
    latest = select(c.vessel, func.max(c.time_s)).group_by(c.vessel)
    query = select(schema.vessel_records).where(tuple_(c.vessel, c.time_s).in_(latest.correlate(None)))
    return _by_vessel(store, query)


def _open_alerts(store: Store) -> dict[str, list[Row]]:
    c = schema.alerts.c
    # Naming the vessels and the index's own condition lets both databases use that index.
    is_open = c.vessel.in_(select(schema.contacts.c.vessel)), text(schema.IS_LONG_SPAN), c.end_s.is_(None)
    age = func.row_number().over(partition_by=c.vessel, order_by=c.start_s.desc()).label("age")
    count = func.count().over(partition_by=c.vessel).label("open_count")
    ranked = select(schema.alerts, age, count).where(*is_open).subquery()
    return _by_vessel(store, select(ranked).where(ranked.c.age <= MAX_OPEN_ALERTS).order_by(ranked.c.age.desc()))


def _by_vessel(store: Store, query: Executable) -> dict[str, list[Row]]:
    rows = defaultdict[str, list[dict[str, Any]]](list)
    with store.engine.connect() as connection:
        for row in connection.execute(query).mappings():
            rows[row["vessel"]].append({str(name): value for name, value in row.items()})
    return dict(rows)
