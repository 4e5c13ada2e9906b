"""The config that a capture carries, as a user of `edge replay` meets it."""

import gzip
import json
import shutil

import pytest

from drivers.flowmeters.profile import PROFILE_DIR
from edge.capture.recordings.lines import MAX_LINE_CHARS
from edge.capture.text import CaptureParser, config_lines
from edge.records.events import format_event
from tests.support.cli import edge
from tests.support.gateway import replayed, stored
from tests.support.installs import captures, install, run, true_kg
from tests.support.release import STORED
from tests.support.shipping import content

TIDE = "time,current_speed_kn,current_dir_deg\n2026-05-06 07:00,1.5,90\n2026-05-06 10:00,0.5,270\n"
PRIVATE = """
[[links]]
name = "private-link"
url = "mqtt://127.0.0.1:1"
username = "private-user"
password_file = "private-password"
[mqtt]
prefix = "private-prefix"
[model]
path = "private/fuel.onnx"  # a private remark
[advice]
tide_table = "private-tide.csv"
"""


@pytest.fixture(scope="module")
def aboard(tmp_path_factory):
    """The config of a gateway that has run with a profile of its own, a model, a tide table and a password."""
    config = install(folder := tmp_path_factory.mktemp("private"), PRIVATE)
    (folder / "private").mkdir()
    shutil.copy(STORED / "gateway/fuel.onnx", folder / "private")
    shutil.copy(PROFILE_DIR / "siemens-mass6000.toml", folder / "private/own.toml")
    (folder / "private-password").write_text("private words")
    (folder / "private-tide.csv").write_text(TIDE)
    config.write_text(config.read_text().replace('"siemens-mass6000"', '"private/own.toml"'))
    run(config, 0, 130)
    return config


@pytest.fixture
def ashore(aboard, tmp_path):
    return shutil.copytree(aboard.parent / "storage/captures", tmp_path / "sent")


def rewrite(path, change):
    path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()))))


def without_comments(text):
    return b"".join(line for line in text.splitlines(True) if not line.startswith((b"# config", b"# origin")))


def total_kg(out):
    return sum(parts["total"] for parts in json.loads((out / "summary.json").read_text())["fuel_kg"].values())


def test_every_file_has_the_config_and_nothing_private(aboard):
    assert len(captures(aboard)) > 3
    for path in captures(aboard):
        text = gzip.decompress(path.read_bytes())
        assert text.count(b"\n# config {") == 1
        assert b"private" not in text and b"127.0.0.1" not in text


def test_a_rotated_file_stands_alone_and_says_what_is_absent(ashore, tmp_path):
    said = edge("replay", sorted(ashore.iterdir())[1], "--out", tmp_path / "out").stderr
    assert total_kg(tmp_path / "out") == pytest.approx(true_kg(40, 80), rel=0.08)
    assert "fuel model, id c43111e07bc6, was not found. Metered fuel is the same" in said
    assert "tide table, id" in said and "Skipped" not in said


def test_models_are_found_by_their_content(aboard, ashore, tmp_path):
    assert content(replayed(aboard)) == content(stored(aboard))
    (models := tmp_path / "models").mkdir()
    shutil.copy(STORED / "gateway/speed.onnx", models / "fuel.onnx")
    (models / "tide.csv").write_text(TIDE.replace("1.5", "1.6"))
    (models / "notes.csv").write_text("no table")
    assert edge("replay", ashore, "--models", models).stderr.count("was not found") == 2
    shutil.copy(STORED / "gateway/fuel.onnx", models / "renamed.onnx")
    (models / "z.csv").write_text(TIDE.replace("1.5", "1.50"))
    assert "was not found" not in edge("replay", ashore, "--models", models).stderr


def test_another_config_is_used_and_its_differences_are_listed(aboard, ashore, tmp_path):
    assert "differs" not in edge("replay", ashore, "--config", aboard).stderr
    other = install(tmp_path / "other")
    other.write_text(other.read_text().replace('fuel = "MGO"', 'fuel = "HFO"').replace("engines.gen]", "engines.aux]"))
    said = edge("replay", ashore, "--config", other).stderr
    for wanted in ('vessel.fuel was "MGO", and is now "HFO"', "engines.aux was not set", "files.fuel_model", "  aux: "):
        assert wanted in said


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        (b'"model":{', b'"model":{"path":"fuel.onnx",', "model.path: is no setting"),
        (b'"vessel":{', b'"vessel":{"colour":"red",', "vessel.colour: unknown key"),
        (b'"files":{', b'"files":{{', "damaged"),
        (b"c43111e07bc6", b"../fuel.onnx", "damaged"),
    ],
)
def test_a_config_that_cannot_be_used_is_refused_unless_another_is_given(aboard, ashore, old, new, wanted):
    rewrite(path := min(ashore.iterdir()), lambda text: text.replace(old, new))
    said = edge("replay", path, status=2).stderr
    assert wanted in said and str(path) in said and "give --config" in said
    assert "  gen: " in edge("replay", path, "--config", aboard).stderr


def test_captures_from_before_an_upgrade_borrow_the_config_unless_theirs_changed(ashore, tmp_path):
    first, second, *_ = sorted(ashore.iterdir())
    rewrite(first, without_comments)
    assert "1 of the captures" in edge("replay", ashore, "--out", tmp_path / "out").stderr
    assert total_kg(tmp_path / "out") == pytest.approx(true_kg(0, 130), rel=0.02)
    rewrite(second, lambda text: without_comments(text) + b"2026-05-06T00:04:20.000Z - config 0000beef none\n")
    assert "carry no config, and the gateway's changed" in edge("replay", ashore, status=2).stderr


def test_other_commands_use_the_config_of_a_capture(ashore, tmp_path):
    edge("clean", min(ashore.iterdir()), "--column", "port_fuel_kg_h", "--out", tmp_path / "out")
    assert "no advice can be given" in edge("advise", *ashore.iterdir(), status=2, cwd=tmp_path).stderr


def test_a_long_config_is_split_into_lines_that_any_reader_takes():
    settings, event = json.dumps(["a b"] * 9000), (1000, "-", "tick", "")
    lines = (config_lines(settings) + format_event(event)).splitlines()
    assert len(lines) > 3 and max(map(len, lines)) < MAX_LINE_CHARS
    parser = CaptureParser()
    assert [each for line in lines for each in parser.parse([line])] == [(1000, "-", "settings", settings), event]
