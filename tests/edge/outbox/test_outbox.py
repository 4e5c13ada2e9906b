import os
import re
import resource
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest

from edge.errors import UserError
from edge.outbox.file import connect
from edge.outbox.outbox import Outbox
from edge.records.types import Trip
from edge.wire.messages import STREAMS
from tests.support import installs
from tests.support.gateway import stored
from tests.support.release import stored_gateway
from tests.support.shipping import T0, content, make_fuel, make_records, make_seconds, make_vessel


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


def wire_numbers(outbox, stream="seconds"):
    """The identity under which each stored entry is sent."""
    entries = outbox.read(outbox.progress.id, stream, (0, 2**31), 10**6)
    runs = [outbox.runs.holding(stream, first) for (first, _), _ in entries]
    return [(run.id, first - run.offset(stream)) for run, ((first, _), _) in zip(runs, entries, strict=True)]


def test_a_copy_of_the_file_keeps_the_old_numbers_and_never_shares_a_new_one(tmp_path):
    with closing(Outbox(tmp_path / "a", 10**7)) as outbox:
        outbox.commit([make_seconds(T0, 40)], b"")
        old = wire_numbers(outbox)
        shutil.copytree(tmp_path / "a", tmp_path / "b")  # while it runs, as a snapshot of the disk would
        outbox.commit([make_seconds(T0 + 40, 20)], b"")
        original = wire_numbers(outbox)
    with closing(Outbox(tmp_path / "b", 10**7)) as outbox:
        outbox.commit([make_seconds(T0 + 9000, 40)], b"")
        assert wire_numbers(outbox) == [*old, (outbox.run.id, 0), (outbox.run.id, 20)]
        assert set(wire_numbers(outbox)) & set(original) == set(old)


def test_starts_that_made_no_record_leave_nothing_behind(tmp_path):
    for _ in range(5):
        Outbox(tmp_path, 10**7).close()
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert len(outbox.runs.all) == 1


def test_runs_with_no_record_left_are_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.outbox.outbox._SPARE_RUNS", 2)
    for number in range(20):
        with closing(Outbox(tmp_path, 40_000)) as outbox:
            outbox.commit([make_seconds(T0 + 600 * number, 600)], b"")
            serials = [run.serial for run in outbox.runs.all]
            assert outbox.runs.holding("seconds", 600 * number) == outbox.run
    assert serials == list(range(serials[0], 20)) and 0 < serials[0] < 17


@pytest.mark.parametrize("mistake", ["no such table: fuel", "UNIQUE constraint failed"])
def test_a_plain_sql_error_is_reported_and_costs_no_record(tmp_path, mistake):
    early, late = make_records(T0, 600), make_records(T0 + 600, 60)
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        outbox.commit(early, b"early")
        body = "SELECT * FROM absent" if "table" in mistake else "SELECT RAISE(ABORT, 'UNIQUE constraint failed')"
        outbox._file._db.execute(f"CREATE TRIGGER mistake BEFORE INSERT ON fuel BEGIN {body}; END")
        outbox.commit(late, b"late")
        assert mistake[:13] in outbox.status().problem and held(outbox) == content(early + late)
        outbox._file._db.execute("DROP TRIGGER mistake")
        outbox.save()
        assert outbox.status().problem == ""
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert (outbox.checkpoint(), held(outbox), outbox.status().dropped) == (b"late", content(early + late), {})
    assert not list(tmp_path.glob("*damaged*"))


@cache
def long_backlog():
    return [make_records(T0 + at, 600) for at in range(0, 6000, 600)]


def store_and_damage(folder, damage):
    with closing(Outbox(folder, 10**7)) as outbox:
        for records in long_backlog():
            outbox.commit(records, b"old")
        numbers = wire_numbers(outbox)
    data = damage((folder / "outbox.db").read_bytes())
    (folder / "outbox.db").write_bytes(data)
    return data, numbers


def overwritten(first, end):
    return lambda data: data[:first] + b"\xa5" * (end - first) + data[end:]


@pytest.mark.parametrize(
    ("damage", "least_rows", "has_state"),
    [
        (overwritten(0, 100), 0, False),
        (overwritten(20_480, 30_720), 4500, True),
        (overwritten(5 * 1024, 7 * 1024), 6000, False),  # the state's pages
        (lambda data: data[:-8192], 5000, True),
    ],
)
def test_what_can_be_read_of_a_damaged_file_is_saved_and_the_rest_is_counted(tmp_path, damage, least_rows, has_state):
    data, numbers = store_and_damage(tmp_path, damage)
    old_rows, old_summaries = content(record for records in long_backlog() for record in records)
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        held(outbox)
        assert "outbox.damaged-1.db" in outbox.status().problem
        assert outbox.checkpoint() == (b"old" if has_state else None)
        rows, summaries = held(outbox)
        outbox.commit(records := make_records(T0 + 6000, 60), b"new")
    assert len(rows) >= least_rows and all(row == old_rows[row[0] - T0] for row in rows)
    assert all(summary in old_summaries for summary in summaries)
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        assert (outbox.checkpoint(), outbox.status().problem) == (b"new", "")
        assert held(outbox)[0] == rows + content(records)[0]
        if has_state:
            assert sum(outbox.status().dropped.values()) == 6200 - len(rows) - len(summaries)
            assert wire_numbers(outbox)[0] == numbers[0]
    assert (tmp_path / "outbox.damaged-1.db").stat().st_size == len(data)


def test_a_damaged_file_counts_inside_the_cap_and_goes_before_any_record(tmp_path):
    data, _ = store_and_damage(tmp_path, overwritten(20_480, 22_528))
    cap = int(2.6 * len(data))
    with closing(Outbox(tmp_path, cap)) as outbox:
        held(outbox)
        dropped = outbox.status().dropped
        outbox.save()
        assert (tmp_path / "outbox.damaged-1.db").exists()
        for at in range(6000, 12_000, 600):
            outbox.commit(make_records(T0 + at, 600), b"")
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) < cap
        assert outbox.status().dropped == dropped and not (tmp_path / "outbox.damaged-1.db").exists()


@contextmanager
def unprivileged(folder):
    """Root heeds no modes. Yields a folder that this process then owns."""
    with TemporaryDirectory() as shared:
        folder = shutil.copytree(folder, Path(shared, "storage"))
        user = os.geteuid()
        for path in (shared, folder, *folder.iterdir()):
            os.chown(path, user or 65534, -1)
        os.seteuid(user or 65534)
        try:
            yield folder
        finally:
            os.seteuid(user)


def set_modes(folder, mode):
    for path in folder.iterdir():
        path.chmod(mode)
    folder.chmod(mode | 0o500)


@pytest.mark.parametrize("was_power_cut", [True, False])
def test_a_read_only_disk_gives_its_checkpoint_and_backlog_and_later_takes_what_waited(tmp_path, was_power_cut):
    early, late = make_records(T0, 120), make_records(T0 + 9000, 60)
    with closing(Outbox(tmp_path, 10**7)) as running:
        running.commit(early, b"early")
        if not was_power_cut:
            running.close()  # or else the commit is still in SQLite's log
        with unprivileged(tmp_path) as folder:
            set_modes(folder, 0o400)
            with closing(Outbox(folder, 10**7)) as outbox:
                assert outbox.checkpoint() == b"early"
                outbox.commit(late, b"late")
                assert "cannot be written" in outbox.status().problem and held(outbox) == content(early + late)
                set_modes(folder, 0o700)
                outbox.save()
                assert (outbox.status().problem, outbox.needs_restart) == ("", False)
            with closing(Outbox(folder, 10**7)) as outbox:
                assert (outbox.checkpoint(), held(outbox)) == (b"late", content(early + late))


def test_a_checkpoint_that_could_not_be_read_at_the_start_is_not_overwritten(tmp_path):
    early, late = make_records(T0, 120), make_records(T0 + 9000, 60)
    with closing(Outbox(tmp_path, 10**7)) as outbox:
        outbox.commit(early, b"stored")
    with unprivileged(tmp_path) as folder:
        set_modes(folder, 0)
        with closing(Outbox(folder, 10**7)) as outbox:
            outbox.commit(late, b"fresh")
            numbers = wire_numbers(outbox)
            set_modes(folder, 0o700)
            outbox.save()
            assert outbox.needs_restart and wire_numbers(outbox)[-3:] == numbers
            outbox.commit([make_fuel(T0 + 9060)], b"fresher")
        with closing(Outbox(folder, 10**7)) as outbox:
            # The core settles the later fuel again, from the stored checkpoint.
            assert (outbox.checkpoint(), held(outbox)) == (b"stored", content(early + late[:-1]))


def test_a_file_that_takes_the_place_of_a_failing_one_is_not_overwritten(tmp_path):
    with closing(Outbox(tmp_path / "disk", 10**7)) as outbox:
        outbox.commit(records := make_records(T0, 120), b"stored")
    with closing(Outbox(tmp_path / "folder", 10**7)) as outbox:
        with full_disk():
            outbox.commit(make_records(T0 + 9000, 60), b"fresh")
        (tmp_path / "folder").rename(tmp_path / "covered")
        (tmp_path / "disk").rename(tmp_path / "folder")
        outbox.save()
        assert outbox.needs_restart
    with closing(Outbox(tmp_path / "folder", 10**7)) as outbox:
        assert (outbox.checkpoint(), held(outbox)) == (b"stored", content(records))


@pytest.mark.parametrize("is_from_release", [False, True])
def test_another_vessels_outbox_and_captures_are_put_away_and_come_back_with_her_id(tmp_path, is_from_release):
    folder = stored_gateway(tmp_path).parent / "storage"
    captures = sorted(path.name for path in (folder / "captures").iterdir())
    if not is_from_release:
        Outbox(folder, 10**7, "sim-tug").close()
    with closing(Outbox(folder, 10**7, "tug-02")) as outbox:
        assert (outbox.checkpoint(), outbox.vessel, outbox.status().backlog) == (None, None, 0)
        assert outbox.progress.id != "cfd89fa57854" and not list((folder / "captures").iterdir())
        assert re.match("325 records of sim-tug .*other-vessels/sim-tug", outbox.status().problem)
    with closing(Outbox(folder, 10**7, "tug-02")) as outbox:
        assert outbox.status().problem
        (folder / "other-vessels/sim-tug/undelivered.txt").unlink()
        outbox.save()
        assert not outbox.status().problem
    with closing(Outbox(folder, 10**7, "sim-tug")) as outbox:
        assert outbox.checkpoint() and (outbox.status().backlog, outbox.status().problem) == (325, "")
    assert sorted(path.name for path in (folder / "captures").iterdir()) == captures


@pytest.mark.parametrize("can_be_read", [True, False])
def test_the_fuel_burnt_while_off_survives_a_boot_on_a_disk_that_takes_writes_only_later(tmp_path, can_be_read):
    def refusing(path, is_read_only):
        if is_read_only and can_be_read:
            return connect(path, is_read_only)
        raise sqlite3.OperationalError("attempt to write a readonly database")

    installs.run(config := installs.install(tmp_path), 0, 30)
    with patch("edge.outbox.file.connect", refusing):
        gateway = installs.start(config, 100, synchronised=True)
        gateway.hear(installs.voyage()[100:125], step_s=5)
    gateway.hear(installs.voyage()[125:150], step_s=5)
    assert gateway.needs_restart != can_be_read
    gateway.stop()
    installs.run(config, 150, 170)
    assert installs.booked_kg(stored(config)) == pytest.approx(installs.true_kg(0, 170), rel=0.03)
