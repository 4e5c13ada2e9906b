from itertools import pairwise

import numpy as np
import pytest

from edge.pipeline.predict.stage import PredictState
from edge.pipeline.state import pack, unpack
from models.file import Card, ModelFile
from models.forecast import ForecastModel, windows_of
from models.runtime import ModelError
from models.training.export import features_seen
from models.training.sequence.gaps import Autoencoder, held, with_gaps
from models.training.sequence.train import BASELINE, train_sequences
from tests.support.core import predictor_for
from tests.support.fuel_data import rows_of, tug_config

NAMES = ["propulsion_fuel_kg_h", "sog_kn"]


def ferry(steps, seed=0):
    """Steps of 15 s: three minutes across, then three alongside."""
    crossing = np.arange(steps) % 24 < 12
    noise = np.random.default_rng(seed).normal(0, 1, (steps, 2))
    return np.column_stack([np.where(crossing, 200, 20), np.where(crossing, 10, 0.5)]) + noise * [3, 0.1]


@pytest.fixture(scope="module")
def fitted():
    return train_sequences(ferry(900), 15, "k-means", 0, lambda *_: None, iterations=80)


def export(fitted, name):
    features = features_seen(NAMES, ferry(900))
    inputs = dict.fromkeys(NAMES, "")
    card = Card(kind="forecast", target=NAMES[0], unit="", inputs=inputs, features=features, details={"step_s": 15})
    return fitted.export(name, card)


def test_the_lstm_learns_a_timetable_and_the_baseline_never_beats_itself(fitted):
    errors = fitted.metrics.models
    assert all(errors["lstm"].beats_last_value) and all(errors["lstm-class"].beats_last_value)
    assert not any(errors[BASELINE].beats_last_value)
    assert errors["hmm"].rmse[1] < errors[BASELINE].rmse[1]


@pytest.mark.parametrize("name", ["classes", "hmm", "lstm", "lstm-class"])
def test_each_runs_as_onnx_and_declines_stopped_or_strange_windows(fitted, name):
    windows = windows_of(ferry(200, seed=1)).copy()
    windows[0], windows[1, 3, 0], windows[2, :, 0] = 0, 5000, np.nan
    result = ForecastModel(ModelFile(export(fitted, name))).forecast(windows)
    assert np.isnan(result[:3]).all() and np.isfinite(result[3:]).all()
    crossing = windows[3:, -1, 0] > 100
    assert result[3:, 3][crossing].min() > result[3:, 3][~crossing].max()


def test_a_mixture_finds_the_same_two_activities():
    centres = train_sequences(ferry(600), 15, "mixture", 0, lambda *_: None, iterations=1).metrics.class_centres
    assert (centres[0], centres[-1]) == (pytest.approx([20, 0.5], abs=4), pytest.approx([200, 10], abs=4))


def test_the_autoencoder_fills_better_than_holding():
    means = ferry(600)
    windows, random = windows_of((means - means.mean(axis=0)) / means.std(axis=0)), np.random.default_rng(0)
    gappy = with_gaps(windows, random)
    filled = Autoencoder(windows, random, 300).fill(gappy)
    assert np.array_equal(filled[~np.isnan(gappy)], gappy[~np.isnan(gappy)])
    assert np.abs(filled - windows).mean() < 0.8 * np.abs(held(gappy) - windows).mean()


def test_too_little_is_refused():
    with pytest.raises(ModelError, match="too little data"):
        train_sequences(ferry(300), 15, "k-means", 0, lambda *_: None)


def test_aboard_any_split_gives_the_same_forecasts(fitted, tmp_path):
    (tmp_path / "f.onnx").write_bytes(export(fitted, "lstm-class"))
    config = tug_config(tmp_path, '[model]\nforecast_path = "f.onnx"')
    columns = dict(zip(NAMES, np.repeat(ferry(80), 15, axis=0).T + np.linspace(0, 1, 1200), strict=True))
    time_s = np.arange(1200) + 5000 * (np.arange(1200) > 700)
    whole = rows_of(columns, time_s=time_s)
    predictor_for(config, 0).process(whole)
    saved, parts, edges = pack(PredictState()), [], [0, 1, 2, 14, 15, 16, 100, 700, 701, 702, 900, 1200]
    for start, end in pairwise(edges):
        predictor, rows = predictor_for(config, 0), rows_of(columns, start, end, time_s)
        predictor.state = unpack(saved, PredictState)
        predictor.process(rows)
        saved = pack(predictor.state)
        parts.append(rows.values["forecast_5min_kg_h"])
    forecast = whole.values["forecast_5min_kg_h"]
    assert np.array_equal(np.concatenate(parts), forecast, equal_nan=True)
    assert np.isnan(forecast[701]) and np.isfinite(forecast[300:700]).all()
