"""A start with files that are broken or gone."""

import json
import shutil
import socket
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from drivers.flowmeters.profile import PROFILE_DIR
from edge.errors import UserError
from edge.gateway.last_good import LastGood, file_set_of
from edge.pipeline.core import Pipeline
from edge.records.status import Status
from edge.sim.simulation import Simulation
from edge.wire import codec
from tests.edge.pipeline.test_panels import config_of
from tests.support.bad_models import SOUND_MODEL, endless_loop, write_model
from tests.support.broker import Broker, Subscriber, wait_until
from tests.support.cli import edge
from tests.support.gateway import Service, link_to, stored, write_config
from tests.support.installs import FIRST_S, install, start, voyage
from tests.support.shipping import content

TIDE = "time,current_speed_kn,current_dir_deg\n2026-03-03T00:00Z,1,90\n2026-03-03T01:00Z,0.5,90\n"
SECRET = "a-secret-password"


def edit(config, old, new):
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new))


def status_of_a_run(config, at_s=0):
    gateway = start(config, at_s)
    gateway.hear(voyage()[at_s : at_s + 4], step_s=2)
    gateway.stop()
    return gateway.status


@pytest.fixture
def config(tmp_path):
    """It names a model, a tide table, a profile and a password, all by relative paths."""
    config = install(tmp_path / "gateway", '[model]\npath = "fuel.onnx"\n[advice]\ntide_table = "tide.csv"\n')
    shutil.copy(SOUND_MODEL, config.parent)
    shutil.copy(PROFILE_DIR / "krohne-mfc400.toml", config.parent / "own.toml")
    (config.parent / "tide.csv").write_text(TIDE)
    (config.parent / "password").write_text(SECRET)
    edit(config, '"krohne-mfc400"', '"own.toml"')
    edit(config, "[display]", '[display]\npassword_file = "password"')
    return config


BREAKAGES = {
    "typing error": lambda config: edit(config, "[model]", "[modle]"),
    "no quotes": lambda config: edit(config, '"', ""),
    "zeros": lambda config: config.write_bytes(bytes(2000)),
    "UTF-16": lambda config: config.write_text(config.read_text(), "utf-16"),
    "cut in the id": lambda config: config.write_text(config.read_text().partition('tug"')[0]),
    "words after the id": lambda config: edit(config, 'id = "sim-tug"', 'id = "sim-tug" the tug'),
    "sign in the id": lambda config: edit(config, 'id = "sim-tug"', 'id = "sim-tug!"'),
    "storage and model": lambda config: [edit(config, '"storage"', '"ssd"'), (config.parent / "fuel.onnx").unlink()],
    "storage and password": lambda config: [edit(config, '"storage"', '"ssd"'), edit(config, '"password"', '"pw"')],
    "gone": Path.unlink,
    "storage": lambda config: edit(config, 'dir = "storage"', 'dir = "password/storage"'),
    "model": lambda config: (config.parent / "fuel.onnx").write_text("half a model"),
    "tide table": lambda config: (config.parent / "tide.csv").unlink(),
    "profile": lambda config: (config.parent / "own.toml").write_text("["),
    "password's path": lambda config: edit(config, '"password"', '"pasword"'),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_it_records_as_before_and_says_why_until_the_files_are_mended(config, breakage):
    good, files = status_of_a_run(config), {path: path.read_bytes() for path in config.parent.glob("[!.]*.*")}
    BREAKAGES[breakage](config)
    gateway = start(config, 4)
    gateway.hear(voyage()[4:8], step_s=2)
    assert (gateway.status.config_id, gateway.status.core.model_id) == (good.config_id, good.core.model_id)
    (problem,) = gateway.status.slim().problems
    assert problem.startswith("running on the last good config of sim-tug, because") and str(config.parent) in problem
    for path, text in files.items():
        path.write_bytes(text)
    gateway.wants_reload = True
    gateway.hear(voyage()[8:12])
    gateway.stop()
    assert not gateway.status.problems
    assert [time_s - FIRST_S for time_s, _ in content(stored(config))[0]] == list(range(12))


def test_the_copies_are_private_and_hold_no_secret(config):
    status_of_a_run(config)
    folder = config.parent / "storage/last-good"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not any(SECRET.encode() in path.read_bytes() for path in folder.glob("*/*"))


def test_a_damaged_copy_is_not_used_and_the_next_good_start_mends_it(config):
    status_of_a_run(config)
    (copy,) = config.parent.glob("storage/last-good/*/vessel.toml")
    edit(copy, '"MGO"', '"HFO"')
    edit(config, "[model]", "[modle]")
    with pytest.raises(UserError, match="modle"):
        start(config)
    edit(config, "[modle]", "[model]")
    status_of_a_run(config, 4)
    assert copy.read_text() == config.read_text()


@pytest.mark.parametrize(
    "line",
    [
        *('id = "tug-2"\nidle = 1', 'id = "tug-2', "id tug-2", 'idd = "tug-2"', 'id = "sim-tug2"x', 'id = "sim-tug"2'),
        *('#id = "sim-tug"\nid = "tug-2', 'id = "sim-tug"\nid = "tug-2"', 'id = "simtug"\nidle = 1'),
    ],
)
def test_a_clone_with_a_typing_error_does_not_record_as_the_first_vessel(config, tmp_path, line):
    status_of_a_run(config)
    clone = shutil.copytree(config.parent, tmp_path / "clone") / config.name
    edit(clone, 'id = "sim-tug"', line)
    with pytest.raises(UserError, match="clone"):
        start(clone)


def test_a_broken_secret_stops_only_what_needs_it(tmp_path):
    links = '[[links]]\nname = "4g"\nurl = "mqtts://127.0.0.1:{}"\npassword_file = "secret"\n'
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        config = install(tmp_path, links.format(unanswered.getsockname()[1]))
        edit(config, "[display]", '[display]\npassword_file = "secret"')
        with pytest.raises(UserError, match="secret"):
            start(config)
        (tmp_path / "secret").write_text(SECRET)
        status_of_a_run(config)
        (tmp_path / "secret").write_text("")
        gateway = start(config, 4)
        gateway.hear(voyage()[4:8])
        assert [problem.partition(" cannot")[0] for problem in gateway.status.problems] == [
            "link 4g",
            "the bridge display",
        ]
        (tmp_path / "secret").write_text(SECRET)
        gateway.wants_reload = True
        gateway.hear(voyage()[8:10])
        gateway.stop()
    assert (gateway.status.problems, list(gateway.status.links)) == ([], ["4g"])
    assert len(content(stored(config))[0]) == 10


def test_a_display_port_in_use_is_a_notice(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        edit(config := install(tmp_path), "127.0.0.1:0", f"127.0.0.1:{other.getsockname()[1]}")
        assert "No bridge display" in status_of_a_run(config).core.notices[-1]


@pytest.mark.parametrize("is_proven", [False, True])
def test_a_new_config_that_keeps_crashing_the_core_gives_way_and_a_proven_one_does_not(
    tmp_path, monkeypatch, is_proven
):
    def feed(self, events, real=Pipeline.feed):
        assert self.config_id == good_id or all(event[1] == "-" for event in events)
        return real(self, events)

    good_id = status_of_a_run(config := install(tmp_path)).config_id
    edit(config, '"MGO"', '"HFO"')
    if is_proven:
        monkeypatch.setattr("edge.gateway.gateway.PROOF_MS", 1000)
        status_of_a_run(config, 4)
        assert len(LastGood(tmp_path / "storage").sets) == len(list(tmp_path.glob("storage/last-good/*/"))) == 1
    monkeypatch.setattr(Pipeline, "feed", feed)
    for at_s in 10, 20:
        gateway = start(config, at_s)
        with pytest.raises(AssertionError):
            gateway.hear(voyage()[at_s : at_s + 4])
        gateway.crash()
    if is_proven:
        monkeypatch.undo()
    status = status_of_a_run(config, 30)
    assert (status.config_id != good_id) == is_proven
    assert is_proven or "crashed the gateway 2 times" in status.problems[-1]


def test_as_a_process_it_tells_edge_status_the_log_and_a_compact_link(tmp_path):
    def told_ashore():
        statuses = [codec.decode(message.payload, Status) for message in heard.on("edge/v1/+/up/status")]
        return any("last good config" in problem for status in statuses for problem in status.problems)

    with Broker(tmp_path) as broker, Subscriber(broker) as heard:
        config = write_config(tmp_path, Simulation(), link_to(broker) + 'encoding = "compact"\n')
        status_of_a_run(config)
        # The shell breaks the config just before it becomes the gateway.
        with Service(config, ["sh", "-c", 'echo garbage > "$0" && exec "$@"', config]) as service:
            service.until(lambda status: status.problems)
            assert "not valid TOML" in json.loads(edge("status", "--config", config, "--json").stdout)["problems"][0]
            wait_until(told_ashore)
            assert "running on the last good config" in service.stop()


def test_readings_and_the_watchdog_go_on_while_a_model_is_tried_and_a_start_tries_only_new_ones(config, monkeypatch):
    def held_trial(*args, real=subprocess.run, **options):
        trials.append(may_end.wait(60))
        return real(*args, **options)

    good, notices, trials, may_end = status_of_a_run(config), [], [], threading.Event()
    monkeypatch.setattr("models.trial._passed", set())
    monkeypatch.setattr("models.trial.subprocess.run", held_trial)
    monkeypatch.setattr("edge.gateway.gateway.notify", notices.append)
    gateway = start(config, 4)
    gateway.hear(voyage()[4:6])
    write_model(config.parent / "fuel.onnx", endless_loop)
    gateway.wants_reload = True
    gateway.hear(voyage()[6:10])
    assert gateway.is_trying_models and notices.count("WATCHDOG=1") == 6
    may_end.set()
    wait_until(lambda: not gateway.is_trying_models)
    gateway.hear(voyage()[10:12])
    gateway.stop()
    for status in gateway.status, status_of_a_run(config, 12):
        assert "'Loop'" in status.problems[0] and status.core.model_id == good.core.model_id
    assert trials == [True, True]


def test_a_new_storage_folder_that_cannot_be_written_gives_way_to_the_old(tmp_path, monkeypatch):
    status_of_a_run(config := install(tmp_path))
    edit(config, 'dir = "storage"', 'dir = "locked"')
    monkeypatch.setattr("edge.gateway.choice.os.access", lambda path, _: Path(path).name != "locked")
    assert "locked cannot be written" in status_of_a_run(config, 4).problems[0]
    assert len(content(stored(install(tmp_path)))[0]) == 8


def test_a_panels_profile_is_kept_too(tmp_path):
    config, path = config_of(tmp_path), tmp_path / "vessel.toml"
    LastGood(tmp_path).keep(files := file_set_of(path, config), config)
    (tmp_path / "panel.toml").unlink()
    assert LastGood(tmp_path).config_of(files, path).panels == config.panels != {}


def test_a_valid_clone_whose_password_is_not_there_yet_records_as_herself(config):
    status_of_a_run(config)
    edit(config, 'id = "sim-tug"', '#id = "sim-tug"\nid = "tug-2"')
    edit(config, '"password"', '"her-password"')
    gateway = start(config, 4)
    gateway.stop()
    assert gateway.config.vessel.id == "tug-2"


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_backlog_that_stays_in_the_last_storage_folder_is_reported_at_each_start(tmp_path, is_copied):
    status_of_a_run(config := install(tmp_path))
    if is_copied:
        shutil.copytree(tmp_path / "storage", tmp_path / "storgae")
    edit(config, '"storage"', '"storgae"')
    for at_s in 4, 8:
        assert (f"storage.dir was {tmp_path / 'storage'}" in status_of_a_run(config, at_s).outbox.problem) != is_copied
    (tmp_path / "storgae/left-behind.txt").unlink(missing_ok=True)
    assert not status_of_a_run(config, 12).outbox.problem
