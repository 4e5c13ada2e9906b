"""A tug's working day as the live service hands it to its link, for the benchmarks of the link and of shore."""

from dataclasses import replace as replace_field
from itertools import groupby

from msgspec.structs import replace

from edge.capture.reader import open_recordings
from edge.config.load import load_config
from edge.records.status import PortStatus, Status
from edge.records.types import Seconds
from edge.replay import Replay
from edge.sim.simulation import Simulation
from tests.support.core import pipeline_for


def working_day(data, folder, hours=8):
    """(records, status) for each ten seconds of tug-simulated/clean-day or, with no data, of our simulator's day."""
    if data:
        capture, config_path = data / "tug-simulated/clean-day/capture.log.gz", data / "tug-simulated/vessel.toml"
    else:
        Simulation("tug", "day", duration_s=round(hours * 3600)).write(folder)
        capture, config_path = folder / "capture.log.gz", folder / "vessel.toml"
    config = load_config(config_path)
    pipeline, ports = pipeline_for(config), dict.fromkeys(config.ports, PortStatus("ok", "", 4.0, 0.3))
    events = (event for block in Replay(open_recordings([capture], None, None), config).blocks() for event in block)
    commits = []
    for tenth, some in groupby(events, lambda event: event[0] // 10_000):
        records, health = pipeline.feed(list(some)), pipeline.health()
        figures = {"time_s": 10 * tenth, "uptime_s": 10 * len(commits), "config_id": pipeline.config_id, "core": health}
        status = Status(state="running", boot_id="5d1c09e7b2a4", version="0.1.0", clock="gps", ports=ports, **figures)
        commits.append((records, status))
        if len(commits) > hours * 360:
            break
    commits[-1][0].extend(pipeline.finish())
    return commits


def shifted(record, by_s):
    if isinstance(record, Seconds):
        return replace_field(record, time_s=record.time_s + by_s)
    names = [name for name in ("time_s", "start_s", "end_s") if getattr(record, name, None) is not None]
    return replace(record, **{name: getattr(record, name) + by_s for name in names})
