import gzip
import random
import resource
import shutil

import pytest

from edge.capture.folder import captures_in, read_flushed, seal
from edge.capture.recordings.lines import LineReader
from edge.capture.writer import CaptureWriter
from edge.records.events import HEADER, format_event

START_MS = 1_772_496_000_000


def batch(second, lines=10):
    noise = random.Random(second)
    return [(START_MS + second * 1000, "wind", "nmea", f"$IIXDR,\xb0,{noise.random()}") for _ in range(lines)]


def text_of(*batches):
    return "".join(format_event(event) for events in batches for event in events).encode("latin-1")


def unpacked(path):
    text = gzip.decompress(path.read_bytes())
    assert text.startswith(HEADER.encode())
    return text[len(HEADER) :]


def test_a_file_an_hour_in_the_order_written_even_when_the_clock_goes_back(tmp_path):
    writer, batches = CaptureWriter(tmp_path, 1e9), [batch(s) for s in (0, 3599, 3600, 3601, -90_000, -89_999)]
    for events in batches:
        writer.write(events)
        writer.rotate_if_due()
    writer.close()
    paths = sorted(tmp_path.iterdir())
    assert paths[0].name == "00000001-20260303T000000Z.log.gz"
    assert [unpacked(path) for path in paths] == [text_of(*batches[:3]), text_of(*batches[3:5]), text_of(batches[5])]
    assert CaptureWriter(tmp_path, 1e9).place == (4, 0)


def test_the_folder_stays_under_its_cap_and_keeps_the_newest_and_what_is_not_ours(tmp_path):
    (tmp_path / "sea-trial.log.gz").touch()
    writer = CaptureWriter(tmp_path, 100_000)
    for second in range(1000):
        writer.write(batch(second, 30))
        writer.rotate_if_due()
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100_000
    writer.close()
    kept = b"".join(map(unpacked, captures_in(tmp_path).values()))
    assert text_of(*(batch(second, 30) for second in range(1000))).endswith(kept)
    assert 100 * 30 < kept.count(b"\n") < 500 * 30
    assert (tmp_path / "sea-trial.log.gz").exists()


def test_on_a_nearly_full_disk_old_captures_make_room_but_the_last_day_stays(tmp_path, monkeypatch):
    writer = CaptureWriter(tmp_path, 1e9)
    for second in range(30):
        writer.write(batch(second))
        writer.close()
    writer.write(batch(30))
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    writer.rotate_if_due()
    assert list(captures_in(tmp_path)) == list(range(8, 32))


@pytest.mark.parametrize("tail", [b"", bytes(300), random.Random(0).randbytes(300)], ids=["cut", "zeros", "garbage"])
def test_a_capture_cut_anywhere_is_read_up_to_its_last_whole_write_and_can_be_sealed(tmp_path, tail):
    writer, ends = CaptureWriter(tmp_path / "captures", 1e9), []
    for second in range(3):
        writer.write(batch(second, 2))
        (path,) = captures_in(tmp_path / "captures").values()
        ends.append(path.stat().st_size)
    packed, cut = path.read_bytes(), tmp_path / "cut.log.gz"
    for size in range(len(packed) + 1):
        cut.write_bytes(packed[:size] + tail)
        whole = text_of(*(batch(second, 2) for second, end in enumerate(ends) if end <= size))
        assert read_flushed(cut) == (whole and HEADER.encode() + whole)
        replayed = [line for lines in LineReader(cut) for line in lines]
        assert replayed[1 : 1 + whole.count(b"\n")] == whole.decode("latin-1").splitlines()
        if size % 10 == 0:
            seal(cut)
            assert unpacked(cut) == whole if whole else not cut.exists()
    writer.close()


def test_sealing_leaves_a_whole_file_alone(tmp_path):
    writer = CaptureWriter(tmp_path, 1e9)
    writer.write(batch(0))
    writer.close()
    (path,) = tmp_path.iterdir()
    before = path.read_bytes()
    seal(path)
    assert path.read_bytes() == before


def test_a_write_that_fails_is_reported_keeps_what_went_before_and_is_tried_again(tmp_path):
    writer = CaptureWriter(tmp_path, 1e9)
    writer.write(batch(0))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (next(tmp_path.iterdir()).stat().st_size + 20, limits[1]))
    try:
        writer.write(batch(1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.write(batch(2))
    assert "cannot be written" in writer.problem
    writer.sync()
    writer.write(batch(3))
    writer.close()
    assert writer.problem == ""
    assert [unpacked(path) for path in sorted(tmp_path.iterdir())] == [text_of(batch(0)), text_of(batch(3))]


def test_a_config_that_changed_while_the_disk_failed_heads_the_next_file(tmp_path):
    writer = CaptureWriter(folder := tmp_path / "absent/captures", 1e9)
    writer.settings = "old"
    writer.write(batch(0))
    writer.write([(START_MS, "-", "settings", "new"), *batch(1)])
    folder.parent.mkdir()
    writer.sync()
    writer.write(batch(2))
    writer.close()
    assert [unpacked(path) for path in folder.iterdir()] == [b"# config new\n" + text_of(batch(2))]
