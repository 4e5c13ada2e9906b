"""`edge run` on a bus that another master polls."""

import select
import threading
from itertools import pairwise

from edge.sim.live import LiveSim
from edge.sim.simulation import Simulation
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.gateway import ANY_DISPLAY_PORT, Service, is_all_well, link_to, published, replayed
from tests.support.serial import FarEnd
from tests.support.shipping import content
from tests.support.slow_master import Habit, overheard


def test_it_sends_nothing_and_what_it_published_equals_the_replay_of_its_capture(tmp_path):
    simulation = Simulation("tug", "short", duration_s=420)
    _, events, _ = overheard(simulation, Habit(2))
    frames = [(time_ms, bytes.fromhex(payload)) for time_ms, _, kind, payload in events if kind in ("tx", "rx")]
    stopping = threading.Event()

    def speak():
        for (time_ms, frame), (next_ms, _) in pairwise(frames[len(frames) // 2 :]):
            far.send(frame)
            if stopping.wait((next_ms - time_ms) / 1000):
                return

    with (
        Broker(tmp_path) as broker,
        Subscriber(broker) as heard,
        FarEnd(tmp_path / "polled") as far,
        LiveSim(simulation, tmp_path, begin_s=210, extra_config=ANY_DISPLAY_PORT + link_to(broker)) as live,
    ):
        path = live.config_path
        path.write_text(path.read_text().replace(f'"{live.urls["fuel"]}"', f'"{far.url}"\nlisten_only = true'))
        with Service(path) as service:
            service.until(lambda status: status.uptime_s >= 3)  # any other port would now poll
            (master := threading.Thread(target=speak)).start()
            try:
                since_s = service.until(is_all_well).uptime_s
                service.until(lambda status: status.uptime_s > since_s + 4)
                service.stop()
            finally:
                stopping.set()
                master.join()
        wait_until(lambda: heard.json("edge/v1/+/up/status")[-1]["state"] == "stopped")
        assert not select.select([far.fd], [], [], 0)[0]
    rows, summaries = content(published(heard))
    assert any(cell[0] == "port_fuel_kg_h" and len(cell) == 3 for _, cells in rows for cell in cells)
    assert (rows, summaries) == content(replayed(path))
