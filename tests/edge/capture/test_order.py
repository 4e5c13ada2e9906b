"""Folders of real gateways' captures, mixed up as people mix them. No fuel may be lost or counted twice."""

import gzip
import random
import shutil
import zlib

import pytest

from edge.capture.reader import merged_events, open_recordings, streams_of
from edge.config.load import load_config
from edge.errors import UserError
from edge.records.types import Seconds
from edge.replay import Replay, replay_records
from tests.support.installs import (
    FIRST_S,
    booked_kg,
    captures,
    hear_in_files,
    install,
    run,
    start,
    true_kg,
    voyage,
)

HOUR_MS = 3_600_000


def lines_of(path):
    return gzip.decompress(path.read_bytes()).splitlines(keepends=True)


@pytest.fixture(params=["with origins", "as release 0.1.0 wrote them"])
def mix(request, tmp_path):
    """Puts files, or lists of lines, in one folder under numbers that say nothing. Gives their paths, in order."""

    def mixed(files):
        (folder := tmp_path / "mixed").mkdir()
        numbers = random.Random(1).sample(range(0, 1000, 2), len(files))
        paths = [folder / f"{number:08d}-20260101T000000Z.log.gz" for number in numbers]
        for path, file in zip(paths, files, strict=True):
            first, *rest = file if isinstance(file, list) else lines_of(file)
            kept = [line for line in rest if request.param == "with origins" or not line.startswith(b"#")]
            path.write_bytes(gzip.compress(b"".join([first, *kept]), 1))
        return paths

    return mixed


def order_of(paths):
    (stream,) = streams_of(open_recordings([paths[0].parent]))
    return [recording.path for recording in stream]


def events_of(paths):
    events = (event for batch in merged_events(streams_of(open_recordings(paths))) for event in batch)
    return [event for event in events if event[2] != "settings"]


def assert_fuel_is_true(paths, config, to_s):
    records = list(replay_records([paths[0].parent], load_config(config)))
    assert booked_kg(records) == pytest.approx(true_kg(0, to_s), rel=0.02)
    return records


def test_two_installs_whose_numbers_collide(tmp_path, mix):
    old, new = install(tmp_path / "old"), install(tmp_path / "new")
    for config, from_s, to_s in ((old, 0, 100), (old, 110, 200), (new, 220, 300), (new, 310, 400)):
        run(config, from_s, to_s)
    paths = mix(captures(old) + captures(new))
    assert order_of(paths) == paths
    records = assert_fuel_is_true(paths, old, 400)
    times_s = [time_s for record in records if isinstance(record, Seconds) for time_s in record.time_s.tolist()]
    assert times_s == sorted(set(times_s))


def test_an_old_gateway_that_is_put_back_after_its_replacement(tmp_path, mix):
    old, new = install(tmp_path / "old"), install(tmp_path / "new")
    run(old, 0, 60)
    before = captures(old)
    run(new, 80, 140)
    run(old, 160, 220)
    paths = mix(before + captures(new) + captures(old)[len(before) :])
    assert order_of(paths) == paths


def test_copies_and_parts_of_files_are_read_once(tmp_path, mix):
    run(config := install(tmp_path), 0, 120)
    first, second, third, *_ = originals = captures(config)
    head, one, two = lines_of(second)[:3], lines_of(first), lines_of(second)[3:]
    cut_by_a_power_cut = [*lines_of(third)[:500], b"\xff" * 30 + b"\n"]
    copies = [first, second, one[:5], one[:900], head + two[100:700], head + one[-300:] + two[:300], cut_by_a_power_cut]
    paths = mix(originals + copies)
    assert events_of([paths[0].parent]) == events_of(originals)
    replay = Replay(open_recordings([paths[0].parent]), load_config(config))
    assert sum("They were read once" in notice for notice in replay.notices()) >= len(copies)


def test_files_that_were_joined_and_one_of_their_parts(tmp_path):
    run(config := install(tmp_path), 0, 120)
    originals = captures(config)
    (tmp_path / "all.gz").write_bytes(b"".join(path.read_bytes() for path in originals))
    assert events_of([originals[1], tmp_path / "all.gz"]) == events_of(originals)


def cut_off(text):
    packer = zlib.compressobj(wbits=31)
    return packer.compress(text + b"2026-05-06T00:0") + packer.flush(zlib.Z_SYNC_FLUSH)


JOINS = {
    "gzipped": lambda texts: b"".join(map(gzip.compress, texts)),
    "plain": b"".join,
    "gzipped afterwards": lambda texts: gzip.compress(b"".join(texts)),
    "both": lambda texts: b"".join(gzip.compress(text) if at % 2 else text for at, text in enumerate(texts)),
    "gzipped and cut off": lambda texts: b"".join(map(cut_off, texts)),
    "plain and cut off": b"2026-05-06T00:0".join,
}


def test_joined_captures_are_read_like_separate_files(tmp_path, mix, monkeypatch):
    old, new = install(tmp_path / "old"), install(tmp_path / "new")
    run(old, 0, 60, file_s=20)
    run(new, 70, 130, file_s=20)
    paths = mix(captures(old) + captures(new))
    wanted, texts = events_of(paths), [b"".join(lines_of(path)) for path in paths] * 2
    random.Random(1).shuffle(texts)
    for chunk_bytes, marks in ((1 << 17, 256), (301, 3)):  # then headers span chunks, and captures share marks
        monkeypatch.setattr("edge.capture.recordings.chunks._CHUNK_BYTES", chunk_bytes)
        monkeypatch.setattr("edge.capture.recordings.joined._MAX_MARKS", marks)
        for how, join in JOINS.items():
            (tmp_path / "all").write_bytes(join(texts))
            assert events_of([tmp_path / "all"]) == wanted, how
    notices = Replay(open_recordings([tmp_path / "all"]), load_config(old)).notices()
    assert sum("(capture " in notice and "read once" in notice for notice in notices) == len(paths)


def test_captures_joined_without_their_headers_must_be_in_order(tmp_path):
    run(config := install(tmp_path), 0, 30)
    run(config, 40, 70)
    text = b"".join(line for path in captures(config) for line in lines_of(path) if not line.startswith(b"#"))
    (tmp_path / "all").write_bytes(text)
    assert events_of([tmp_path / "all"]) == events_of(captures(config))
    (tmp_path / "all").write_bytes(2 * text)
    with pytest.raises(UserError, match="joined out of order"):
        events_of([tmp_path / "all"])


@pytest.mark.parametrize("has_clock", [True, False])
def test_a_disk_that_was_put_back_from_a_copy_taken_while_it_ran(tmp_path, mix, has_clock):
    config = install(tmp_path / "first")
    gateway = start(config, synchronised=True)
    gateway.hear(voyage()[:50], step_s=5)
    shutil.copytree(config.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock"))
    hear_in_files(gateway, voyage()[50:120], 30)
    gateway.stop()
    run(config, 130, 200)
    restored = tmp_path / "copy/vessel.toml"
    run(restored, 220, 300, error_ms=0 if has_clock else -1000 * FIRST_S, has_clock=has_clock)
    run(restored, 300, 340)
    paths = mix(captures(config) + captures(restored))
    if not has_clock and not open_recordings(paths)[0].origin:  # nothing says which run came first
        assert any("a guess" in notice for notice in Replay(open_recordings(paths), load_config(config)).notices())
        return
    shorter_copy = paths[len(captures(config))]
    assert order_of(paths) == [path for path in paths if path != shorter_copy]
    assert_fuel_is_true(paths, config, 340)


def test_a_clock_that_is_stepped_back_over_several_files(tmp_path, mix):
    gateway = start(config := install(tmp_path), error_ms=100_000, synchronised=True)
    hear_in_files(gateway, voyage()[:120], 35)
    gateway.host.system_offset_ms -= 100_000
    hear_in_files(gateway, voyage()[120:260], 30)
    gateway.stop()
    paths = mix(captures(config))
    assert order_of(paths) == paths
    assert_fuel_is_true(paths, config, 260)


@pytest.mark.parametrize("next_error_ms", [0, HOUR_MS])
def test_a_run_with_no_clock_that_was_ahead_of_the_next(tmp_path, mix, next_error_ms):
    run(config := install(tmp_path), 0, 60)
    run(config, 70, 120, HOUR_MS, has_clock=False)
    gateway = start(config, 140, next_error_ms)
    gateway.hear(voyage()[140:200])  # the GPS sets the clock
    gateway.stop()
    paths = mix(captures(config))
    assert order_of(paths) == paths
    assert_fuel_is_true(paths, config, 200)


def test_a_new_install_that_first_boots_in_1970(tmp_path, mix):
    old, new = install(tmp_path / "old"), install(tmp_path / "new")
    run(old, 0, 100)
    run(new, 110, 200, -1000 * FIRST_S, has_clock=False)
    gateway = start(new, 210, -1000 * (FIRST_S + 210))
    gateway.hear(voyage()[210:300])
    gateway.stop()
    paths = mix(captures(old) + captures(new))
    assert order_of(paths) == paths
    assert_fuel_is_true(paths, old, 300)


def test_a_file_that_nothing_places_is_named(tmp_path):
    old, new = install(tmp_path / "old"), install(tmp_path / "new")
    run(old, 0, 30)
    run(new, 40, 70, -1000 * FIRST_S, has_clock=False)
    replay = Replay(open_recordings(captures(old) + captures(new)), load_config(None))
    (notice,) = (notice for notice in replay.notices() if "a guess" in notice)
    assert str(captures(new)[0]) in notice


def test_two_gateways_that_ran_at_once_are_refused(tmp_path, mix):
    one, other = install(tmp_path / "one"), install(tmp_path / "other")
    run(one, 0, 80)
    gateway = start(other, 20, synchronised=True)
    hear_in_files(gateway, voyage()[300:380], 20)
    gateway.stop()
    with pytest.raises(UserError, match=r"both cover 2026-05-06T00:03:.* two vessels or two gateways"):
        order_of(mix(captures(one) + captures(other)))


def test_two_vessels_are_refused_even_at_different_times_or_in_one_file(tmp_path):
    one, other = install(tmp_path / "one"), install(tmp_path / "other")
    other.write_text(other.read_text().replace('"sim-tug"', '"sister"'))
    run(one, 0, 20)
    run(other, 100, 120)
    paths = captures(one) + captures(other)
    with pytest.raises(UserError, match=r"2 vessels: 'sim-tug' \(.*/one/.*\), 'sister' \(.*/other/"):
        replay_records(paths, load_config(one))
    (tmp_path / "both.gz").write_bytes(b"".join(path.read_bytes() for path in paths))
    with pytest.raises(UserError, match=r"'sim-tug' \(.*both.gz \(capture 1\)\), 'sister'"):
        list(replay_records([tmp_path / "both.gz"], load_config(None)))
