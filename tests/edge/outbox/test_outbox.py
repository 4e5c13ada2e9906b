import resource
import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest

from edge.errors import UserError
from edge.outbox.outbox import Outbox
from edge.records.types import Trip
from edge.wire.messages import STREAMS
from tests.support.shipping import T0, content, make_records, make_seconds, make_vessel


def held(outbox, streams=STREAMS):
    records = []
    for stream in streams:
        while pairs := outbox.progress.streams[stream].unsent():
            for pair, part in outbox.read(outbox.progress.id, stream, pairs[0], 500):
                records += part
                outbox.progress.streams[stream].sent.append(pair)
        outbox.progress.streams[stream].sent = []
    return content(records)


@contextmanager
def full_disk():
    """No file of this process takes another byte."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_records_checkpoint_and_numbering_survive_a_restart(tmp_path):
    records = [make_vessel(), *make_records(T0, 130), make_seconds(T0 + 130, 1, ["depth_m"])]
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert outbox.checkpoint() is None
        outbox.commit(records, b"first")
        progress = outbox.progress
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert (outbox.checkpoint(), outbox.progress, outbox.vessel) == (b"first", progress, records[0])
        assert held(outbox) == content(records)
        assert (outbox.status().backlog, outbox.status().oldest_unsent_s) == (1 + 131 + 2 + 2, T0)


def test_a_second_gateway_on_the_same_folder_is_refused(tmp_path):
    with closing(Outbox(tmp_path, 10**7)), pytest.raises(UserError, match="in use"):
        Outbox(tmp_path, 10**7)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="newer"):
        Outbox(tmp_path, 10**7)
    assert not list(tmp_path.glob("*damaged*"))


def test_at_the_cap_what_is_confirmed_goes_first_and_fuel_last(tmp_path):
    with closing(Outbox(tmp_path, 30_000)) as outbox:
        streams, order = outbox.progress.streams, []
        outbox.commit(make_records(T0, 600), b"")
        streams["fuel"].confirmed = [(0, 6)]
        for at in range(600, 200_000, 600):
            outbox.commit([Trip(T0 + at), *make_records(T0 + at, 600)[at > 5_000 :]], b"")
            order += [stream for stream in ("fuel",) if streams[stream].evicted and not order]
            order += [stream for stream in reversed(STREAMS) if streams[stream].dropped and stream not in order[1:]]
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2 * 30_000
            if len(order) == 5:
                break
        assert order == ["fuel", "seconds", "minutes", "events", "fuel"]
        rows, summaries = held(outbox)
        assert sum(outbox.status().dropped.values()) + 6 + len(rows) + len(summaries) == sum(
            b.next for b in streams.values()
        )


def test_on_a_full_disk_records_wait_in_memory_and_only_fuel_is_held_back(tmp_path):
    early, late = make_records(T0, 60), make_records(T0 + 60, 60)
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        outbox.commit(early, b"early")
        with full_disk():
            outbox.commit(late, b"late")
            seen = outbox.status().problem, held(outbox), outbox.sendable_to("seconds"), outbox.sendable_to("fuel")
        assert "cannot be written" in seen[0]
        assert seen[1:] == (content(early + late), 120, 1)
        outbox.save()
        assert (outbox.status().problem, outbox.sendable_to("fuel")) == ("", 2)
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert (outbox.checkpoint(), held(outbox), outbox.status().dropped) == (b"late", content(early + late), {})


def test_it_starts_on_a_full_disk(tmp_path):
    records = make_records(T0, 60)
    with full_disk():
        outbox = Outbox(tmp_path, 10**7)
        outbox.commit(records, b"state")
    outbox.close()
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert held(outbox) == content(records)


def test_a_flipped_bit_drops_its_entry_and_is_never_sent_as_a_reading(tmp_path):
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        outbox.commit([make_seconds(T0, 60)], b"")
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as db, db:
        sealed = bytearray(db.execute("SELECT sealed FROM seconds WHERE first = 20").fetchone()[0])
        sealed[-10] ^= 1
        db.execute("UPDATE seconds SET sealed = ? WHERE first = 20", [sealed])
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert held(outbox) == content([make_seconds(T0, 20), make_seconds(T0 + 40, 20)])
        assert outbox.status().dropped == {"seconds": 20}
