"""Copies of what release 0.1.0 stored. tests/releases/README.md describes the files."""

import gzip
import shutil
from itertools import groupby, pairwise
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from edge.capture.recordings.stamps import parse_event
from edge.records.types import Fuel
from tests.support.tables import read_rows

COMMIT = "8942874"
STORED = Path(__file__).parents[1] / "releases/0.1.0"
START_S = 1_778_025_600
STOPPED_S = START_S + 600
ENGINES = ("port", "stbd", "gen")


def stored_gateway(folder, more_config=""):
    """The path of its config."""
    config = shutil.copytree(STORED / "gateway", folder / "gateway") / "vessel.toml"
    config.write_text(config.read_text() + more_config)
    return config


def stored_shore(db):
    """Fill an empty database."""
    if isinstance(db, Path):
        db.write_bytes(gzip.decompress((STORED / "shore.db.gz").read_bytes()))
    else:
        with psycopg.connect(db) as connection:
            connection.execute(gzip.decompress((STORED / "shore.sql.gz").read_bytes()))
    return db


def rest_of_voyage():
    """From STOPPED_S on, a second at a time, as `Driven.hear` takes it."""
    lines = gzip.decompress((STORED / "rest-of-voyage.log.gz").read_bytes()).decode("latin-1").split("\n")
    seconds = groupby(filter(None, map(parse_event, lines)), lambda event: event[0] // 1000)
    return [(SimpleNamespace(time_s=time_s), list(events)) for time_s, events in seconds]


def assert_voyage_is_accounted_for(records, end_s):
    """Up to a whole minute, each second of each engine is in one interval, and the fuel is what was really burnt."""
    (truth,) = (row for row in read_rows(STORED / "true-fuel.csv") if row["time_s"] == str(end_s))
    for engine in ENGINES:
        fuel = [r for r in records if isinstance(r, Fuel) and r.engine == engine and r.start_s < end_s]
        fuel.sort(key=lambda record: record.start_s)
        assert (fuel[0].start_s, fuel[-1].end_s) == (START_S, end_s)
        assert all(before.end_s == after.start_s for before, after in pairwise(fuel))
        assert {record.kind for record in fuel} == ({"measured", "recovered"} if engine == "stbd" else {"measured"})
        assert sum(record.fuel_kg for record in fuel) == pytest.approx(float(truth[f"{engine}_kg"]), abs=0.05)
