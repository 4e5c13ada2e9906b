"""docs/replacing.md, step by step, with real gateways, a real broker and a real shore."""

import shutil
from contextlib import ExitStack, closing
from itertools import islice, pairwise

import pytest

from edge.records.types import Fuel, Seconds
from edge.shore.store import Store
from edge.sim.live import LiveSim
from edge.sim.simulation import Simulation
from edge.sim.skipper import Transit
from tests.support.broker import Broker, wait_until
from tests.support.gateway import ANY_DISPLAY_PORT, Service, is_all_well, link_to, stored
from tests.support.proxy import Proxy
from tests.support.shipping import content, start_shore

BEGIN_S = 300


def row_times(records):
    return {time_s for time_s, _ in content(records)[0]}


def test_a_gateway_is_restored_replaced_and_cloned(tmp_path):
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path))
        link = stack.enter_context(Proxy(broker.port))
        shore = stack.enter_context(start_shore(tmp_path / "shore.db", broker.url, tmp_path / "shore.log"))
        stack.callback(shore.terminate)
        store = stack.enter_context(closing(Store(tmp_path / "shore.db", create=False)))
        voyage = Simulation("tug", [Transit(distance_nm=5, course_deg=0, sog_kn=9)])
        more = f"{ANY_DISPLAY_PORT}{link_to(link)}batch_s = 1\n"
        live = stack.enter_context(LiveSim(voyage, tmp_path, transport="tcp", begin_s=BEGIN_S, extra_config=more))
        made = set()

        def sail():
            """Out of reach at first. Returns the storage folder."""
            link.set_mode("refuse")
            with Service(live.config_path) as service:
                well_s = service.until(is_all_well).uptime_s
                link.set_mode("pass")
                service.until(lambda now: now.uptime_s >= well_s + 2 and now.links["4g"].state == "connected")
                service.until(lambda now: not now.outbox.backlog + now.outbox.unconfirmed)
                service.stop()
            made.update(row_times(stored(live.config_path)))
            return service.storage

        storage = sail()
        shutil.copytree(storage, tmp_path / "backup")
        sail()

        shutil.rmtree(storage)  # restored
        shutil.copytree(tmp_path / "backup", storage)
        sail()

        shutil.rmtree(storage)  # replaced
        sail()
        first_rows, first_vessel = set(made), voyage.vessel_id

        config = live.config_path.read_text()  # cloned
        live.config_path.write_text(config.replace(f'id = "{first_vessel}"', 'id = "tug-02"'))
        made.clear()
        sail()
        assert (storage / "other-vessels" / first_vessel / "captures").is_dir() and min(made) > max(first_rows)

        for vessel, rows in ((first_vessel, first_rows), ("tug-02", made)):
            wait_until(lambda: row_times(store.records(vessel, types=[Seconds])) == rows)  # noqa: B023
        assert all(fuel.start_s > max(first_rows) for fuel in store.records("tug-02", types=[Fuel]))
        fuel = [record for record in store.records(first_vessel, types=[Fuel]) if record.engine == "port"]

    assert all(before.end_s == after.start_s for before, after in pairwise(fuel))
    assert fuel[-1].end_s > max(first_rows) - 2
    # She runs steadily throughout, so a second's difference between the two clocks changes next to nothing.
    seconds = islice(voyage.seconds(), BEGIN_S, BEGIN_S + fuel[-1].end_s - fuel[0].start_s)
    true_kg = sum(second.fuel_kg_h["port"] for second in seconds) / 3600
    assert sum(record.fuel_kg for record in fuel) == pytest.approx(true_kg, rel=0.15)
