"""Every vessel's present state and her day so far."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Executable, func, select, text, tuple_

from edge.history.coverage import CoveredTotals
from edge.history.period import Period
from edge.history.vessel import History
from edge.records.channels import ACTIVITIES
from edge.records.times import local_day_s
from edge.records.types import Alert, Vessel
from edge.shore import schema
from edge.shore.presence import Contact, Presence
from edge.shore.record_rows import record_of
from edge.shore.rollups import RolledSource
from edge.shore.store import Store

# After this long on one request, today's totals are taken as the refresher last left them.
PATIENCE_S = 0.1
ACTIVITY_AGE_S = 300
T = TypeVar("T", Vessel, Alert)


@dataclass(frozen=True)
class Glance:
    contact: Contact
    state: Presence
    history: History  # of her local day
    open_alerts: list[Alert]

    @property
    def today(self) -> CoveredTotals:
        return self.history.whole

    @property
    def backlog(self) -> int | None:
        """As she last reported it: while she is out of contact it grows unseen."""
        return self.contact.status.outbox.backlog if self.contact.status else None

    @property
    def link_bytes(self) -> int | None:
        status = self.contact.status
        return sum(link.used_bytes for link in status.links.values()) if status else None

    @property
    def activity(self) -> str | None:
        minutes = self.history.minutes
        if not len(minutes) or self.history.now_s - int(minutes[-1]["time_s"]) > ACTIVITY_AGE_S:
            return None
        longest = max(ACTIVITIES, key=lambda name: int(minutes[-1][name]))
        return longest if minutes[-1][longest] else None


def fleet_glance(store: Store, now_s: int) -> list[Glance]:
    hurry_at_s, alerts, glances = time.monotonic() + PATIENCE_S, _open_alerts(store), []
    latest = _latest_vessel_records(store)
    for contact in store.contacts():
        source = RolledSource(store, contact, hurry_at_s)
        source.vessel = latest.get(contact.vessel)
        history = History(source, Period(*local_day_s(now_s, source.zone)), now_s)
        glances.append(Glance(contact, contact.presence(now_s), history, alerts[contact.vessel]))
    return glances


def _latest_vessel_records(store: Store) -> dict[str, Vessel]:
    """In one query: one for each vessel would be half of this page's trips to the database."""
    c = schema.vessel_records.c
    latest = select(c.vessel, func.max(c.time_s)).group_by(c.vessel)
    query = select(schema.vessel_records).where(tuple_(c.vessel, c.time_s).in_(latest.correlate(None)))
    return dict(_records(store, query, Vessel))


def _records(store: Store, query: Executable, kind: type[T]) -> list[tuple[str, T]]:
    with store.engine.connect() as connection:
        rows = [{str(name): value for name, value in row.items()} for row in connection.execute(query).mappings()]
    return [(row["vessel"], record_of(kind, row.items())) for row in rows]


def _open_alerts(store: Store) -> dict[str, list[Alert]]:
    c, alerts = schema.alerts.c, defaultdict[str, list[Alert]](list)
    # Naming the vessels and the index's own condition lets both databases use that index.
    is_open = c.vessel.in_(select(schema.contacts.c.vessel)), text(schema.IS_LONG_SPAN), c.end_s.is_(None)
    for vessel, alert in _records(store, select(schema.alerts).where(*is_open), Alert):
        alerts[vessel].append(alert)
    return alerts
