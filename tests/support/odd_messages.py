"""Seeded messages that are well formed but odd, messages at the limits, and a walk over all of the fleet view."""

import json
import math
import random
import threading
import time
from itertools import count

import msgspec
import numpy as np
from msgspec import msgpack
from msgspec.structs import replace

from edge.displays.fleet import api
from edge.records.channels import channel
from edge.records.status import CoreHealth, LinkStatus, MeterHealth, OutboxStatus, PortStatus, Status
from edge.records.times import iso_time
from edge.records.types import Alert, Trip
from edge.shore.rollups import Refresher
from edge.wire import compact, json_batch, values
from edge.wire.limits import MAX_EVENTS, MAX_SUMMARIES
from edge.wire.messages import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_MESSAGE_BYTES,
    MAX_RANGES,
    MAX_RECORDS,
    STREAMS,
    BadMessage,
    Batch,
)
from tests.support.http import get
from tests.support.shipping import make_seconds
from tests.support.voyage import fuel_record, minute_record, vessel_record

OUTBOX = "0123456789ab"
YEAR_S = 365 * 86_400
IN_2046_S = 2_400_000_000
_NUMBERS = [0, -1, -1e6, 1e-320, 0.5, 61, 1e14, -1e14, 1e15, 2**63 - 1, 10**400, 1e308, math.nan, math.inf, -math.inf]
_TIMES = [0, 1, 86_399, 1_325_239_200, IN_2046_S, 2**31, 2**32 - 70, 2**32 - 1, 2**32, -1]
_TEXTS = [
    "",
    " ",
    "\0",
    "a\ud800",
    "é船🚢",
    "=cmd()",
    "</script>",
    'a"\n\\',
    "x" * 600,
    "🚢" * 601,
    "a.b",
    "%s {0}",
    "fuel",
]
_ZONES = ["Pacific/Apia", "America/St_Johns", "Etc/GMT-14", "Africa/Monrovia", "Factory", "Asia", "../etc", "a/" * 299]
_OTHERS = [None, True, [], {}, [[[]]], {"": {"": 1}}, "7"]


def whole_status(now_s):
    core = CoreHealth(
        meters={"port_supply": MeterHealth("alarm", "air", 1.5, 850.0, 9.0)},
        counts={"gps": {"good": 5}},
        alerts=[Alert("long_idle", "", now_s, "Idling.")],
        today_l={"port": {"measured": 4.0}},
        trip_start_s=now_s,
    )
    outbox, links = OutboxStatus(5, 6, now_s, 7, {"seconds": 8}, "full"), {"cell": LinkStatus("connected", "", 9, 10)}
    rest = {"ports": {"gps": PortStatus("ok", "", 1.0, 0.5)}, "problems": ["x"], "next_contact_in_s": 60}
    return Status(state="running", boot_id="1", time_s=now_s, uptime_s=5, core=core, outbox=outbox, links=links, **rest)


def raw_batch(records, encoding, seq=0, replay=False):
    """Of dicts, whatever they hold: the product's encoders would refuse or change some of it."""
    if encoding == "json":
        return json.dumps({"outbox": OUTBOX, "seq": seq, "replay": replay, "records": records}).encode()
    tables = []
    for record in records:
        fields = {name: value for name, value in record.items() if name != "type"}
        tables.append([str(record.get("type")), 1, list(fields), [[value] for value in fields.values()], {}])
    return compact.encode_message(OUTBOX, replay, [(seq, compact.deflate(msgpack.encode(_packable(tables))))])


def raw_rows(time_s, columns, encoding, seq=0):
    if encoding == "json":
        return json.dumps({"outbox": OUTBOX, "seq": seq, "start_s": 0, "offsets_s": time_s, "values": columns}).encode()
    table = ["seconds", len(time_s), ["time_s", *columns], [time_s, *columns.values()], {}]
    return compact.encode_message(OUTBOX, False, [(seq, compact.deflate(msgpack.encode(_packable([table]))))])


def raw_message(fields, encoding):
    if encoding == "json":
        return json.dumps(fields).encode()
    return compact.VERSION + compact.deflate(msgpack.encode(_packable(fields)))


def fields(struct):
    return json.loads(msgspec.json.encode(struct))


def _packable(value):
    """MessagePack has no lone surrogates, and no whole numbers beyond 64 bits."""
    if isinstance(value, dict):
        return {_packable(key): _packable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_packable, value))
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return 2**64 - 1 if isinstance(value, int) and value >= 2**64 else value


def odd_messages(seed, now_s):
    """An endless series of (the topic's last level, payload), all for one vessel."""
    chance = random.Random(seed)

    def odd(name, value):
        if chance.random() < 0.12:
            return chance.choice(_OTHERS)
        if isinstance(value, dict | list):
            if value and chance.random() < 0.7:
                return spoilt(value)
            item = next(iter(value.values() if isinstance(value, dict) else value), 1)
            size = chance.choice([values.MAX_ITEMS, 300])
            return {f"e{at}": item for at in range(size)} if isinstance(value, dict) else [item] * size
        if isinstance(value, str):
            return chance.choice(_ZONES if name == "timezone" else _TEXTS)
        return chance.choice(_TIMES if str(name).endswith("_s") and chance.random() < 0.7 else _NUMBERS)

    def spoilt(whole):
        whole = whole.copy()
        key = chance.choice(list(whole) if isinstance(whole, dict) else range(len(whole)))
        if isinstance(whole, dict) and chance.random() < 0.1:
            whole[chance.choice(_TEXTS)] = whole.pop(key)
        elif key != "type":
            whole[key] = odd(key, whole[key])
        return whole

    def record(stream):
        start_s = chance.choice([now_s // 60 * 60 - 60 * chance.randrange(90)] * 3 + [chance.choice(_TIMES)])
        end_s = start_s + chance.choice([1, 60, 60, 60, 86_400, 40 * 86_400, 60 * YEAR_S])
        if stream == "minutes":
            return minute_record(start_s)
        if stream == "fuel":
            kind = chance.choice(["measured", "recovered", "reported", "estimated", "missing"])
            more = {"totalisers_kg": {"supply": 5.0}, "notes": ("suspect",), "metered_kg": 1.0, "cause": "Air."}
            return fuel_record(chance.choice(["port", "gen"]), start_s, end_s, 3.0, kind, activity="idle", **more)
        end_s = chance.choice([None, end_s])
        trip = Trip(start_s, end_s, 2.0, {"transit": 60}, 9.0, 8.0, 30, True, 5)
        vessel = vessel_record("any", start_s, chance.choice(["UTC", *_ZONES[:4]]))
        return chance.choice([trip, Alert("low_burn", "port", start_s, "Low.", end_s), vessel])

    for seq in count(step=10):
        kind, encoding = chance.choice([*STREAMS, "events", "status", "sent"]), chance.choice(["json", "compact"])
        if kind == "status":
            yield kind, raw_message(spoilt(spoilt(fields(whole_status(now_s)))), encoding)
        elif kind == "sent":
            ends, evicted = dict.fromkeys(STREAMS, seq), {"fuel": [[seq, 3], [0, 2**32 - 1]]}
            yield kind, raw_message(spoilt({"outbox": OUTBOX, "ask": 1, "next": ends, "evicted": evicted}), encoding)
        elif kind == "seconds":
            names = ["sog_kn", "activity", "port_rpm", "later", chance.choice(_TEXTS)]
            columns = {name: [chance.choice([1.0, *_NUMBERS]) for _ in range(3)] for name in names}
            payload = raw_rows([now_s - seq, now_s - seq + 1, chance.choice(_TIMES)], columns, encoding, seq)
            yield kind if encoding == "json" else "compact", payload
        else:
            records = [fields(record(kind)) for _ in range(3)]
            for _ in range(chance.randrange(5)):
                at = chance.randrange(3)
                records[at] = spoilt(records[at])
            yield kind if encoding == "json" else "compact", raw_batch(records, encoding, seq, chance.random() < 0.2)


def largest_messages(now_s):
    """{what it is: (the topic's last level, payload)}, each as large or as costly as the limits allow."""

    def packed(*batches):
        return "compact", compact.encode_message(OUTBOX, False, [(0, compact.pack_records(one)) for one in batches])

    def as_json(stream, records):
        while len(payload := json_batch.encode_batch(Batch(OUTBOX, 0, records))) > MAX_MESSAGE_BYTES:
            records = records[: len(records) * 49 // 50]
        return stream, payload

    def most(batch):
        """As many of its summaries as the limits let through."""
        while True:
            try:
                return packed(batch)
            except BadMessage:
                batch = batch[: len(batch) * 49 // 50]

    def noisy_rows(count, channels):
        """They fill the message's bytes as well as its cells."""
        block = make_seconds(start_s, count, [f"e{at}_rpm" for at in range(channels)])
        for column in block.values.values():
            column[:] = chance.integers(0, 24, count) / 10
        for column in block.quality.values():
            column[:] = 0
        return [block]

    chance, start_s = np.random.default_rng(1), now_s // 60 * 60 - 60 * MAX_SUMMARIES
    times_s = range(start_s, start_s + 60 * MAX_SUMMARIES, 60)
    fuel = [fuel_record("port", time_s, time_s + 60, 3.0) for time_s in times_s]
    weeks = [fuel_record("port", at * 604_800, (at + 1) * 604_800, 3.0) for at in range(MAX_SUMMARIES)]
    minutes, events_s = list(map(minute_record, times_s)), times_s[:MAX_EVENTS]
    channels = [channel(f"e{at}_rpm") for at in range(values.MAX_CHANNELS)]
    status = fields(whole_status(now_s))
    status["core"]["counts"] = {f"p{port}": {f"r{at}": 1 for at in range(300)} for port in range(300)}
    evicted = {stream: [[2 * at, 2 * at + 1] for at in range(MAX_RANGES)] for stream in STREAMS}
    request = {"outbox": OUTBOX, "ask": 1, "next": dict.fromkeys(STREAMS, 999), "evicted": evicted}
    return {
        "an interval of 99 years": packed([fuel_record("port", 10**8, 10**8 + 99 * YEAR_S, 3.0, "recovered")]),
        "a trip and an alert of 99 years": packed([Trip(0, 99 * YEAR_S), Alert("low_burn", "", 0, "", 99 * YEAR_S)]),
        "a status": ("status", raw_message(status, "compact")),
        "a request": ("sent", raw_message(request, "json")),
        "fuel as JSON": as_json("fuel", fuel),
        "fuel": most(fuel),
        "fuel, all of one time": most([fuel_record("port", start_s, now_s, at / 8) for at in range(MAX_SUMMARIES)]),
        "fuel, a week each": most(weeks),
        "fuel, all of it odd": most([fuel_record("port", time_s, time_s + 60, 1e9) for time_s in times_s]),
        "minutes as JSON": as_json("minutes", minutes),
        "minutes": most(minutes),
        "open alerts": most([Alert("low_burn", "port", time_s, "Low.") for time_s in events_s]),
        "open alerts, a day apart": most([Alert("low_burn", "", 86_400 * at, "") for at in range(MAX_EVENTS)]),
        "open trips": most(list(map(Trip, events_s))),
        "vessel records": most([vessel_record("any", time_s) for time_s in events_s]),
        "channels": packed([replace(vessel_record("any", time_s), channels=channels) for time_s in events_s[:22]]),
        "fields of a later version": ("compact", raw_batch([{"type": "later", "junk": [[]] * 39_000}], "compact")),
        "rows": packed(noisy_rows(MAX_RECORDS, MAX_CELLS // MAX_RECORDS - 1)),
        "wide rows": packed(noisy_rows(MAX_CELLS // MAX_COLUMNS, MAX_COLUMNS - 1)),
        "rows and fuel together": packed(noisy_rows(MAX_RECORDS - 1000, 56), fuel[:250]),
    }


def take_in(intake, vessel, kind, payload, now_s):
    """Read and commit one message. Returns the CPU seconds of this thread, and the receipts."""
    began_s = time.thread_time()
    answers = list(intake.commit([intake.read(vessel, kind, payload)], now_s, lambda reason: False))
    return time.thread_time() - began_s, [receipt for _, receipt in answers]


def visit_all(url, vessel, now_s):
    """Every page, route and CSV must answer 200. Returns the longest wait in seconds, and for what."""
    hours = f"?from={iso_time(now_s - 7200)}&to={iso_time(now_s + 60)}"
    year = f"?from={iso_time(now_s - YEAR_S)}&to={iso_time(now_s)}"
    own = f"/api/v1/vessels/{vessel}"
    paths = ["/", "/metrics", "/api/v1/vessels", f"{own}/samples.csv{hours}"]
    for query in ("", year, "?from=1970-01-02&to=1970-01-02", "?from=2046-01-19&to=2046-01-19"):
        tables = [name for name in api.TABLES if query != year or name not in api.MAX_SPAN_S]
        paths += [f"/vessels/{vessel}{query}", own + query]
        paths += [f"{own}/{name}{ending}{query}" for name in tables for ending in ("", ".csv")]
    waits = []
    for path in paths:
        began_s = time.monotonic()
        try:
            get(url + path)
        except AssertionError as error:
            raise AssertionError(f"{path}: {error}") from None
        waits.append((time.monotonic() - began_s, path))
    return max(waits)


def settle(store):
    """Bring the fleet view's sums up to date."""
    refresher = Refresher(store)
    while refresher.refresh(threading.Event()):
        pass
