"""Each folder here is a short capture, with the tables that it should give.

After a change that is meant to alter them, run `pytest tests/captures --regenerate` and read the diff.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import edge
from tests.support.tables import differences, read_rows

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/capture.log.gz"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_capture_gives_its_expected_tables(folder, tmp_path, pytestconfig):
    config = ["--config", folder / "vessel.toml"] if (folder / "vessel.toml").exists() else []
    edge("replay", folder / "capture.log.gz", *config, "--out", tmp_path)
    tables, expected = sorted(tmp_path.glob("*.csv")), folder / "expected"
    if pytestconfig.getoption("regenerate"):
        shutil.rmtree(expected, ignore_errors=True)
        shutil.copytree(tmp_path, expected, ignore=shutil.ignore_patterns("*.json", "*.jsonl"))
    assert [path.name for path in tables] == sorted(path.name for path in expected.iterdir())
    for path in tables:
        assert path.read_text().partition("\n")[0] == (expected / path.name).read_text().partition("\n")[0]
        assert differences(read_rows(path), read_rows(expected / path.name)) == {}, path.name
