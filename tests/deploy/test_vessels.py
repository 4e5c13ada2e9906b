"""The example configs."""

import re
from pathlib import Path

import pytest

from edge.config.load import load_config
from edge.records.types import Fuel
from edge.replay import replay_records
from edge.sim.simulation import Simulation
from tests.support.cli import edge

DEPLOY = Path(__file__).parents[2] / "deploy"
EXAMPLES = sorted(DEPLOY.glob("vessels/*.toml"))


@pytest.mark.parametrize(("name", "share"), [("tug", 0.02), ("ferry", 0.02), ("launch", 0.02), ("workboat", 0.06)])
def test_an_example_accounts_for_the_fuel_of_the_simulated_vessel_of_its_kind(name, share, tmp_path):
    truth = Simulation(name, "short").write(tmp_path)
    records = list(replay_records([tmp_path / "capture.log.gz"], load_config(DEPLOY / f"vessels/{name}.toml")))
    for engine, true_kg in truth.fuel_kg.items():
        total_kg = sum(record.fuel_kg for record in records if isinstance(record, Fuel) and record.engine == engine)
        assert total_kg == pytest.approx(true_kg, rel=share)


def test_the_first_config_is_valid_as_installed_and_with_its_settings_uncommented(tmp_path):
    edge("check", "--config", DEPLOY / "vessel.toml")
    (tmp_path / "vessel.toml").write_text(re.sub(r"(?m)^# ", "", (DEPLOY / "vessel.toml").read_text()))
    assert load_config(tmp_path / "vessel.toml").consumers["main"].signs == {"main_supply": 1, "main_return": -1}


def test_the_examples_name_only_ports_that_udev_makes_and_secrets_that_the_unit_loads():
    text = "".join(path.read_text() for path in EXAMPLES)
    rules, unit = (DEPLOY / "udev/70-edge-ports.rules").read_text(), (DEPLOY / "systemd/edge.service").read_text()
    assert set(re.findall(r'"/dev/(edge/\w+)"', text)) == set(re.findall(r'SYMLINK\+="(.+)"', rules))
    can_rules = (DEPLOY / "udev/71-edge-can.rules").read_text()
    assert set(re.findall(r'"can://(\w+)"', text)) == set(re.findall(r'NAME="(\w+)"', can_rules))
    assert set() < set(re.findall(r'"/etc/credstore/(.+)"', text)) <= set(re.findall("LoadCredential=(.+)", unit))
