"""Named channels and an engine's own readings on their way ashore, also through release 0.1.0."""

import struct
from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from edge.cli.main import run_command
from edge.records.types import Fuel, Minute, Seconds
from edge.shore.store import Store
from tests.releases.test_upgrade import in_format_1, release, shore_process, without_first_forms  # noqa: F401 - a fixture
from tests.support import installs
from tests.support.broker import Broker
from tests.support.cli import read_csv
from tests.support.frames import exchange, of_type, sentence
from tests.support.gateway import Service, link_to, stored
from tests.support.shipping import Gateway

PANEL = """
[registers]
fuel_rate = { address = 0, type = "uint16", scale = 0.05, unit = "L/h" }
fuel_total = { address = 1, type = "uint32", scale = 0.5, unit = "L" }
"""
ECU = '[engines.gen]\necu = { port = "fuel", id = 40, profile = "panel.toml" }\n'
CHANNELS = """
[channels]
day_tank_level_pct = { xdr = "FUEL#0" }
sea_c = { sentence = "MTW", field = "temperature" }
shore_kwh = { port = "fuel", address = 40, register = 3, type = "uint64", unit = "Wh" }
"""
LENGTH_S = 330  # some fuel is settled by then, and a minute is open
ROW_50 = {
    "day_tank_level_pct": 62.5,
    "sea_c": -1.25,
    "shore_kwh": 9_876_543_210.5,
    "gen_reported_l_h": 12.35,
    "gen_reported_total_l": 2_000_000_025,
}


def voyage():
    for count, (second, events) in enumerate(installs.voyage()[:LENGTH_S]):
        time_ms = max(event[0] for event in events)
        words = struct.pack(">HIQ", 247, 4_000_000_000 + count, 9_876_543_210_000 + 10 * count)
        more = [(time_ms, "fuel", *each) for each in zip(("tx", "rx"), exchange(40, 3, 0, words), strict=True)]
        if count % 60 == 5:
            more += [(time_ms, "bridge", "nmea", sentence(s)) for s in ("IIXDR,V,62.5,P,FUEL#0", "YXMTW,-1.25,C")]
        yield second, [*events, *more]


def test_they_reach_a_shore_of_the_release_and_spoil_no_rollback(release, db, tmp_path):  # noqa: F811
    """SQLite goes with JSON and a stop, and PostgreSQL with the compact encoding and a crash."""
    config, is_json = installs.install(tmp_path), isinstance(db, Path)
    old_keys = "".join(line for line in config.read_text().splitlines(True) if not line.startswith("rated_kw"))
    (tmp_path / "panel.toml").write_text(PANEL)
    config.write_text(old_keys.replace("[engines.gen]\n", ECU) + CHANNELS)
    gateway = installs.start(config, synchronised=True)
    gateway.hear(voyage(), step_s=30)
    gateway.stop() if is_json else gateway.crash()
    aboard = stored(config)
    last = of_type(aboard, Seconds)[-1]
    assert last.values.keys() >= ROW_50.keys() and of_type(aboard, Minute)[0].means.keys() >= ROW_50.keys()

    with Broker(tmp_path) as broker, shore_process(release, db, broker, tmp_path / "shore.log"):
        encoding = "json" if is_json else "compact"
        link = {"url": broker.url, "encoding": encoding}
        with Gateway(tmp_path / "upgraded", link, vessel="upgraded", time_s=int(last.time_s[-1])) as upgraded:
            upgraded.commit(aboard)
            upgraded.hurry_until(upgraded.is_confirmed)
        config.write_text(f'{old_keys}{link_to(broker)}encoding = "{encoding}"\nbatch_s = 1\n')
        with Service(config, program=release) as service:
            status = service.until(lambda now: now.links and not now.outbox.backlog + now.outbox.unconfirmed)
            assert not status.outbox.dropped and not status.problems
            service.stop()

    with closing(Store(db, create=False)) as store:
        ashore = store.records("upgraded", types=[Seconds, Minute, Fuel])
        assert in_format_1(ashore) == in_format_1(of_type(aboard, Seconds | Minute | Fuel))
        rolled_back = list(store.records("sim-tug"))
        assert sum(len(block.time_s) for block in of_type(rolled_back, Seconds)) >= LENGTH_S - 1
        assert installs.booked_kg(rolled_back) + 1e-6 > installs.booked_kg(aboard) > 0
        with store.engine.connect() as connection:
            query = "SELECT max(value) FROM v_readings WHERE channel = 'shore_kwh' AND vessel = 'upgraded'"
            assert connection.scalar(text(query)) == last.values["shore_kwh"][-1] > 9_876_543_213
    assert run_command(["export", "--db", str(db), "--vessel", "upgraded", "--out", str(tmp_path / "out")]) == 0
    row = read_csv(tmp_path / "out/samples.csv")[50]
    assert {name: float(row[name]) for name in ROW_50} == ROW_50
