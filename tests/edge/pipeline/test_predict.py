import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from edge.errors import UserError
from edge.pipeline.predict.stage import PredictState
from edge.pipeline.state import pack, unpack
from edge.records.channels import Quality
from tests.support.core import predictor_for
from tests.support.fuel_data import PLANT, START_S, rows_of, tug_columns, tug_config

DELAY_S = 8
COUNT = 4000
ELECTRIC = PLANT.replace('engine = "port"', "").replace('engine = "stbd"', "")


def run(config, columns, **options):
    predictor, rows = predictor_for(config, DELAY_S), rows_of(columns, **options)
    predictor.process(rows)
    return rows, predictor


def error(ours, true):
    return np.abs(ours - true).sum() / true.sum()


def test_day_one_is_rough_and_the_correction_is_close(tmp_path):
    columns = tug_columns(COUNT)
    values, true = run(tug_config(tmp_path), columns)[0].values, columns["propulsion_fuel_kg_h"]
    assert 0.05 < error(values["expected_fuel_kg_h"], true) < 0.2
    assert error(values["predicted_fuel_kg_h"][1000:], true[1000:]) < 0.02
    assert 0.85 < np.mean((values["predicted_low_kg_h"] <= true) & (true <= values["predicted_high_kg_h"])) < 0.95


def test_a_dead_meter_is_bridged_through_load_changes_while_the_other_engine_learns(tmp_path):
    columns = tug_columns(COUNT)
    columns["stbd_fuel_kg_h"][3300:] *= 1.3
    true = {name: column[3400:].copy() for name, column in columns.items()}
    columns["port_fuel_kg_h"][3200:] = np.nan
    rows = run(tug_config(tmp_path), columns)[0]
    work, true_kg_h = rows.work, true["port_fuel_kg_h"] + true["stbd_fuel_kg_h"]
    assert error(rows.values["predicted_fuel_kg_h"][3400:], true_kg_h) < 0.025
    assert np.allclose(work["stbd/expected_kg_h"], work["port/expected_kg_h"], rtol=0.03)


def test_a_suspect_meter_teaches_nothing(tmp_path):
    rows = rows_of(tug_columns(300))
    rows.quality["port_fuel_kg_h"] = rows.quality["stbd_fuel_kg_h"] = np.full(300, Quality.SUSPECT, np.uint8)
    predictor_for(tug_config(tmp_path), DELAY_S).process(rows)
    assert np.array_equal(rows.values["predicted_fuel_kg_h"], rows.values["expected_fuel_kg_h"])


@pytest.mark.parametrize("first_changed", range(500, 511))
def test_a_reading_has_no_effect_until_the_filters_look_ahead_has_passed(tmp_path, first_changed):
    config, columns = tug_config(tmp_path), tug_columns(600)
    before = run(config, columns)[0].values
    columns["port_fuel_kg_h"][first_changed:] *= 1.5
    after, untouched = run(config, columns)[0].values, slice(first_changed + DELAY_S + 1)
    for name in ("predicted_fuel_kg_h", "predicted_low_kg_h", "predicted_high_kg_h"):
        assert np.array_equal(before[name][untouched], after[name][untouched])
    assert after["predicted_fuel_kg_h"][-1] > 1.1 * before["predicted_fuel_kg_h"][-1]


@pytest.mark.parametrize(("seed", "plant"), [(1, PLANT), (2, ELECTRIC)], ids=["direct", "electric"])
def test_any_split_with_restarts_gives_identical_numbers(tmp_path, seed, plant):
    config, columns, random = tug_config(tmp_path, text=plant), tug_columns(900, seed), np.random.default_rng(seed)
    for column in columns.values():
        column[300:340] = 0
        column[random.random(900) < 0.03] = np.nan
    time_s = START_S + np.cumsum(random.choice([1, 4000, -50], 900, p=[0.99, 0.005, 0.005]))
    whole = run(config, columns, time_s=time_s)[0]
    saved = pack(PredictState())
    for start, end in pairwise([0, *np.unique(random.integers(1, 900, 200)), 900]):
        predictor, rows = predictor_for(config, DELAY_S), rows_of(columns, start, end, time_s)
        predictor.state = unpack(saved, PredictState)
        predictor.process(rows)
        saved = pack(predictor.state)
        for name in [*whole.values, *whole.work]:
            assert np.array_equal(rows.value(name), whole.value(name)[start:end], equal_nan=True), name
    assert len(saved) < 3000


def test_a_changed_model_starts_the_correction_afresh(tmp_path):
    old = run(tug_config(tmp_path), tug_columns(300))[1]
    new, rows = (
        predictor_for(tug_config(tmp_path, "[model]\nsfoc_g_kwh = 230"), DELAY_S),
        rows_of(tug_columns(301), 300),
    )
    new.state = old.state
    new.process(rows)
    assert new.model_id != old.model_id
    assert rows.values["predicted_fuel_kg_h"] == rows.values["expected_fuel_kg_h"]


def test_stopped_is_zero_and_unknown_is_unknown(tmp_path):
    rows, predictor = run(tug_config(tmp_path), {"port_rpm": [0, 250, 900], "stbd_rpm": [0, np.nan, 250]})
    rated = 10 + 1620 * 0.2 * (0.455 * 0.81 - 0.71 * 0.9 + 1.28)
    np.testing.assert_allclose(rows.work["port/expected_kg_h"], [0, rated, np.nan])
    np.testing.assert_array_equal(rows.values["predicted_fuel_kg_h"], [0, np.nan, np.nan])
    assert rows.quality["predicted_fuel_kg_h"].tolist() == [Quality.GOOD, Quality.MISSING, Quality.MISSING]
    assert "rated_rpm of 250" in predictor.notices()[0]


def test_controllable_pitch_with_no_signal_gives_no_estimate(tmp_path):
    config = tug_config(tmp_path, 'pitch = "controllable"')
    rows, predictor = run(config, {"port_rpm": [200, 200], "stbd_rpm": [200, 200], "stbd_pitch_pct": [50, np.nan]})
    assert rows.work["stbd/expected_kg_h"][0] < 0.5 * rows.work["port/expected_kg_h"][0]
    assert np.isnan(rows.work["stbd/expected_kg_h"][1])
    assert "no pitch signal" in predictor.notices()[0]


def test_diesel_electric_burns_with_shafts_stopped_until_the_generators_stop(tmp_path):
    burn = np.repeat([12.0, 0.0], 100)
    columns = {"port_rpm": 0 * burn, "stbd_rpm": 0 * burn, "port_fuel_kg_h": burn, "stbd_fuel_kg_h": burn}
    rows = run(tug_config(tmp_path, text=ELECTRIC), columns)[0]
    assert rows.values["predicted_fuel_kg_h"][[99, 100 + DELAY_S, 101 + DELAY_S]] == pytest.approx([24, 24, 0], abs=0.5)
    assert not rows.work


def test_an_engine_with_no_shaft_makes_the_total_unknown(tmp_path):
    rows, predictor = run(tug_config(tmp_path, text=PLANT[: PLANT.index("[shafts.stbd]")]), tug_columns(5))
    assert np.isnan(rows.values["predicted_fuel_kg_h"]).all() and np.isfinite(rows.work["port/expected_kg_h"]).all()
    assert "no shaft" in predictor.notices()[0]


def test_with_no_shaft_sensor_the_hull_gives_a_flagged_estimate(tmp_path):
    hull = "[hull]\nlength_m = 40\nbeam_m = 8\ndraft_m = 2.5\ndisplacement_t = 450"
    rows, predictor = run(tug_config(tmp_path, hull, PLANT[: PLANT.index("[shafts")]), {"sog_kn": [0, 6, 11]})
    still, slow, fast = rows.values["expected_fuel_kg_h"]
    assert np.isnan(still) and 10 < slow < 25 < fast < 150
    assert rows.quality["expected_fuel_kg_h"][2] == Quality.FALLBACK
    assert "running free only" in predictor.notices()[0]


def test_with_nothing_to_predict_it_says_why_and_leaves_onnxruntime_alone():
    script = (
        "import sys; from edge.config.load import load_config; from tests.support.core import predictor_for;"
        "from tests.support.fuel_data import rows_of; p = predictor_for(load_config(None), 0);"
        "p.process(rows_of({'shaft1_rpm': [100]})); print(*p.notices(), 'onnxruntime' in sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said.startswith("No fuel prediction") and said.endswith("False\n")


@pytest.mark.parametrize(("content", "problem"), [(None, "No such file"), (b"", "not an ONNX"), (b"hi", "not an ONNX")])
def test_a_bad_model_file_is_refused(tmp_path, content, problem):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(UserError, match=problem):
        predictor_for(tug_config(tmp_path, '[model]\npath = "m.onnx"'), 0)
