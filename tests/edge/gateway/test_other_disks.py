"""The captures and the bridge's totals, after a storage folder is put back or lost."""

import shutil

from edge.capture.folder import origin_of
from edge.outbox.file import OutboxFile
from tests.support.gateway import replayed
from tests.support.installs import FIRST_S, captures, install, run, start, voyage
from tests.support.shipping import content


def test_a_backup_that_is_put_back_over_the_folder_costs_no_capture(tmp_path):
    run(config := install(tmp_path), 0, 20)
    shutil.copytree(tmp_path / "storage", tmp_path / "backup")
    run(config, 30, 50)
    before = {path: path.read_bytes() for path in captures(config)}
    shutil.copytree(tmp_path / "backup", tmp_path / "storage", dirs_exist_ok=True)
    run(config, 60, 80)
    assert before.items() < {path: path.read_bytes() for path in captures(config)}.items()
    times_s = [time_s - FIRST_S for time_s, _ in content(replayed(config))[0]]
    assert times_s == [*range(20), *range(30, 50), *range(60, 80)]


def test_on_a_new_pc_the_day_before_its_first_start_is_missing_and_not_zero(tmp_path):
    gateway = start(install(tmp_path))
    gateway.hear(voyage()[:20], step_s=5)
    gateway.stop()
    assert gateway.status.core.today_missing_s > 3 * 3600


def test_a_clone_that_began_her_capture_before_the_outbox_could_be_written_keeps_it(tmp_path, monkeypatch):
    def refusing(path, wal_bytes, is_read_only):
        if not is_read_only:
            raise OSError("read-only file system")
        return OutboxFile(path, wal_bytes, is_read_only)

    run(config := install(tmp_path), 0, 10)
    config.write_text(config.read_text().replace("sim-tug", "tug-2"))
    monkeypatch.setattr("edge.outbox.outbox.OutboxFile", refusing)
    gateway = start(config, 20, synchronised=True)
    gateway.hear(voyage()[20:30], step_s=5)
    monkeypatch.undo()
    gateway.stop()
    assert [origin_of(path).vessel for path in captures(config)] == ["tug-2"]
    assert {origin_of(path).vessel for path in tmp_path.glob("storage/other-vessels/*/captures/*")} == {"sim-tug"}
