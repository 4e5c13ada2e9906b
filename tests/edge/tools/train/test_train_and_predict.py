"""`edge train`, then its model in `edge predict` and aboard."""

import json

import numpy as np
import onnx
import pytest

from edge.cli.main import run_command
from edge.errors import UserError
from edge.records.channels import Quality
from models.file import ModelFile
from tests.support.cli import edge, read_csv
from tests.support.core import predictor_for
from tests.support.fuel_data import PLANT, rows_of, tug_columns, tug_config, write_table

TARGET = "propulsion_fuel_kg_h"
OPTIONS = ["--map", f"{TARGET}=Burn:t/day", "--budget", "0"]


def logged(count, seed):
    columns = tug_columns(count, seed, leg_rows=3)
    columns["Burn"] = columns.pop(TARGET) * 0.024
    return columns


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    said = edge("train", write_table(folder / "log.csv", logged(500, 0)), "--out", folder, *OPTIONS, timeout_s=600)
    assert "Read 500 rows" in said.stderr and not said.stdout
    return folder


def predict(trained, folder, columns, reverse=False):
    table = write_table(folder / "in.csv", columns)
    if reverse:
        header, *lines = table.read_text().splitlines()
        table.write_text("\n".join([header, *lines[::-1]]))
    assert run_command(["predict", str(trained / "model.onnx"), str(table), "--out", str(folder / "out.csv")]) == 0
    return read_csv(folder / "out.csv")


def test_the_outputs_describe_the_model(trained):
    metrics, model = json.loads((trained / "metrics.json").read_text()), ModelFile.load(trained / "model.onnx")
    assert metrics["expected"]["mape_pct"] < min(3, metrics["cubic_law"]["mape_pct"])
    assert (metrics["unit"], metrics["final_period_rows"], metrics["model_id"]) == ("t/day", 100, model.id)
    assert metrics["expected"]["mae"] < 0.3
    assert all(family["tuned_without_wind"] for family in metrics["families"].values())
    assert (model.card.inputs["sog_kn"], model.card.sources[TARGET].unit) == ("kn", "t/day")
    assert "Support vector regression" in (trained / "report.html").read_text()


def test_the_final_period_takes_no_part_in_the_choice(trained, tmp_path):
    columns = logged(500, 0)
    columns["Burn"][400:] *= 0.8
    assert run_command(["train", str(write_table(tmp_path / "t.csv", columns)), "--out", str(tmp_path), *OPTIONS]) == 0
    first, second = (json.loads((folder / "metrics.json").read_text()) for folder in (trained, tmp_path))
    assert second["expected"]["mape_pct"] > 20
    for name, family in first["families"].items():
        assert family["fold_mape_pct"] == second["families"][name]["fold_mape_pct"]


def test_predict_writes_the_tables_unit_in_its_order_from_earlier_rows_only(trained, tmp_path):
    columns = logged(200, 1)
    before = predict(trained, tmp_path, columns)
    assert np.mean(np.abs([float(row["expected"]) for row in before] / columns["Burn"] - 1)) < 0.03
    assert predict(trained, tmp_path, columns, reverse=True) == before[::-1]
    columns["Burn"][100:] *= 1.4
    after = predict(trained, tmp_path, columns)
    assert after[:101] == before[:101]
    assert after[-1]["expected"] == before[-1]["expected"]
    assert float(after[-1]["predicted"]) == pytest.approx(columns["Burn"][-1], rel=0.08)


def test_missing_or_strange_inputs_never_give_a_confident_number(trained, tmp_path):
    columns = logged(6, 1)
    del columns["Burn"]
    columns["sog_kn"][1], columns["wind_rel_speed_ms"][2], columns["stbd_rpm"][3] = np.nan, 45, 0
    columns["port_rpm"][4], columns["port_rpm"][5] = 900, np.nan
    rows = predict(trained, tmp_path, columns)
    assert [row["quality"] for row in rows] == ["ok", "fallback", "fallback", "fallback", "unknown", "unknown"]
    assert rows[4]["expected"] == rows[4]["predicted"] == ""
    assert 2 < float(rows[0]["expected"]) < 18  # t/day


def test_aboard_engines_share_the_model_and_physics_stands_in(trained, tmp_path):
    config, columns = tug_config(tmp_path, f'[model]\npath = "{trained}/model.onnx"'), tug_columns(300, 2)
    columns["wind_rel_speed_ms"][200:] = columns["stbd_rpm"][-1] = np.nan
    rows, predictor = rows_of(columns), predictor_for(config, 0)
    predictor.process(rows)
    expected = rows.values["expected_fuel_kg_h"]
    assert np.mean(np.abs(expected[:200] / columns[TARGET][:200] - 1)) < 0.04
    np.testing.assert_allclose(rows.work["port/expected_kg_h"] + rows.work["stbd/expected_kg_h"], expected)
    assert rows.quality["expected_fuel_kg_h"][[0, 250, -1]].tolist() == [
        Quality.GOOD,
        Quality.FALLBACK,
        Quality.MISSING,
    ]
    assert np.isfinite(rows.work["port/expected_kg_h"]).all()
    assert predictor.model_id == ModelFile.load(trained / "model.onnx").id
    one_by_one, singles = predictor_for(config, 0), [rows_of(columns, index, index + 1) for index in range(300)]
    for single in singles:
        one_by_one.process(single)
    np.testing.assert_array_equal(
        [s.values["predicted_high_kg_h"][0] for s in singles], rows.values["predicted_high_kg_h"]
    )


def test_aboard_a_model_for_other_shafts_or_of_another_format_is_refused(trained, tmp_path):
    with pytest.raises(UserError, match="needs stbd_rpm"):
        predictor_for(
            tug_config(tmp_path, f'[model]\npath = "{trained}/model.onnx"', PLANT.replace("s.stbd]\ns", "s.aft]\ns")), 0
        )
    model = onnx.load(trained / "model.onnx")
    for card, message in (('{"format": 2}', "format 2"), ('{"format": 1}', "damaged")):
        model.metadata_props[0].value = card
        onnx.save(model, tmp_path / "m.onnx")
        with pytest.raises(UserError, match=message):
            predictor_for(tug_config(tmp_path, '[model]\npath = "m.onnx"'), 0)


def test_a_refusal_leaves_earlier_output_alone(trained, capsys):
    before = (trained / "model.onnx").read_bytes()
    assert run_command(["train", str(trained / "log.csv"), "--out", str(trained)]) == 2
    assert f"--map {TARGET}=COLUMN" in capsys.readouterr().err
    assert (trained / "model.onnx").read_bytes() == before
