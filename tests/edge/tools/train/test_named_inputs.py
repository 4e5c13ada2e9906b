"""Named channels and engines' own readings as a model's inputs."""

import numpy as np
import pytest

from edge.cli.main import run_command
from edge.errors import UserError
from edge.pipeline.predict.expected import model_inputs
from edge.records.channels import Quality
from edge.tools.train.data import read_data
from edge.tools.train.prepare import choose_inputs
from edge.tools.train.request import Request
from edge.tools.train.units import parse_map
from models.file import ModelFile
from tests.support.cli import read_csv
from tests.support.core import predictor_for
from tests.support.fuel_data import PLANT, rows_of, tug_columns, tug_config, write_table

TARGET = "propulsion_fuel_kg_h"
MORE = """
[ports.can]
url = "can://can0"
protocol = "j1939"
[engines.gen]
role = "auxiliary"
ecu = { port = "can", id = 1 }
[channels]
shaft_power_kw = { xdr = "SHAFT" }
cargo_t = { xdr = "CARGO" }
draft_m = { xdr = "DRAFT" }
"""


def logged(seed):
    """Only the cargo explains a fifth of the burn."""
    columns = tug_columns(400, seed, leg_rows=2)
    columns["cargo_t"] = np.random.default_rng(seed + 9).uniform(0, 100, 400)
    columns[TARGET] = (30 + 600 * (columns["port_rpm"] / 250) ** 3) * (1 + columns["cargo_t"] / 250)
    return {name: columns[name] for name in ("port_rpm", "stbd_rpm", "cargo_t", TARGET)}


def test_a_named_channel_is_trained_on_and_used_ashore_and_aboard(tmp_path):
    tug_config(tmp_path, MORE)
    table = write_table(tmp_path / "log.csv", logged(0) | {"gen_rpm": np.linspace(1490, 1510, 400)})
    options = ["--config", tmp_path / "vessel.toml", "--input", "cargo_t", "--budget", "0", "--family", "grey-box"]
    assert run_command(list(map(str, ["train", table, "--out", tmp_path, *options]))) == 0
    model, later = tmp_path / "model.onnx", logged(1)
    assert ModelFile.load(model).card.inputs == {"port_rpm": "rpm", "stbd_rpm": "rpm", "cargo_t": "t"}

    table = write_table(tmp_path / "later.csv", later)
    assert run_command(list(map(str, ["predict", model, table, "--out", tmp_path / "out.csv"]))) == 0
    ashore = np.array([float(row["expected"]) for row in read_csv(tmp_path / "out.csv")])
    assert np.mean(np.abs(ashore / later[TARGET] - 1)) < 0.04

    later["cargo_t"][-1] = np.nan
    rows = rows_of(later)
    predictor_for(tug_config(tmp_path, f'{MORE}[model]\npath = "model.onnx"'), 8).process(rows)
    assert rows.values["expected_fuel_kg_h"][:-1] == pytest.approx(ashore[:-1], rel=0.01)
    assert rows.quality["expected_fuel_kg_h"][-1] >= Quality.FALLBACK
    with pytest.raises(UserError, match="cargo_t"):
        predictor_for(tug_config(tmp_path, '[model]\npath = "model.onnx"'), 8)


def test_a_mapped_mass_is_no_amount_of_fuel_and_a_slip_of_the_pen_is_no_channel(tmp_path):
    config = tug_config(tmp_path, MORE)
    sources = dict([parse_map("cargo_t=Load:kg", 850, config.channels)])
    request = Request(config=config, target=TARGET, inputs=["cargo_t"], sources=sources, tables=[], out=tmp_path)
    data = read_data(write_table(tmp_path / "log.csv", {"Load": np.array([2500.0]), TARGET: np.ones(1)}), request)
    assert data.columns["cargo_t"] == [2.5]
    with pytest.raises(UserError, match="Did you mean 'draft_m'"):
        parse_map("draught_m=Draft", 850, config.channels)
    request.inputs = ["gen_reported_l_h"]
    with pytest.raises(UserError, match="give the answer away"):
        choose_inputs(data, request)


def test_a_draft_sensor_goes_before_the_constant(tmp_path):
    config = tug_config(tmp_path, MORE, PLANT.replace('id = "tug"', 'id = "tug"\ndraft_m = 3.0'))
    inputs = model_inputs(config, rows_of({"draft_m": [3.4, np.nan]}), ["draft_m"])
    assert inputs["draft_m"].tolist() == [3.4, 3.0]
