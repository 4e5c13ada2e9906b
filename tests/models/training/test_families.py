import numpy as np
import pytest

from edge.tools.train.request import FAMILY_NAMES
from models.file import Card, ModelFile
from models.runtime import ModelError, run_rows
from models.training.export import export, features_seen
from models.training.families import BLEND, FAMILIES, TITLES, Setting, build
from models.training.fuel import FamilyResult, _choose, quiet_single_thread
from models.training.graph import Graph
from models.training.metrics import score
from models.training.paper_protocol import run_protocol
from models.training.search import Search, time_folds

FEATURES = np.random.default_rng(0).uniform(1, 9, (200, 3)).astype(np.float32).astype(float)
TARGET = FEATURES[:, 2] * (1 + 0.05 * FEATURES[:, 0])
SETTING = Setting([0, 1], has_physics=True, seed=0)
CARD = Card(kind="fuel", target="y", unit="", inputs={}, features=features_seen("abc", FEATURES))


def exported(name, error=1.0):
    with quiet_single_thread():
        model = build(name, SETTING, None if name == BLEND else FAMILIES[name].start).fit(FEATURES, TARGET)
        wanted = model.predict(FEATURES)
    graph = Graph({"x": [None, 3]})
    return ModelFile(export(graph, model.add_to(graph, "x"), CARD, FEATURES, wanted * error)), wanted


def test_the_command_offers_every_family():
    assert set(FAMILY_NAMES) == set(TITLES)


@pytest.mark.parametrize("name", TITLES)
def test_each_family_exports_and_gives_a_row_the_same_result_in_any_company(name):
    file, wanted = exported(name)
    together = run_rows(file.session, FEATURES)
    np.testing.assert_allclose(together[:, 0], wanted, rtol=1e-3, atol=1e-3)
    assert np.array_equal(together[:40], [run_rows(file.session, row[None])[0] for row in FEATURES[:40]])


def test_an_export_that_differs_is_refused():
    with pytest.raises(ModelError, match="differs"):
        exported("linear", error=1.01)


def test_folds_are_judged_only_on_later_rows():
    assert all(fit.max() < judged.min() for fit, judged in time_folds(100))


def test_only_a_clear_win_in_every_fold_displaces_the_blend():
    def choose(errors):
        return _choose({BLEND: FamilyResult({}, 1, [5, 5, 5]), "svr": FamilyResult({}, 1, errors)})

    assert [choose([1, 1, 5]), choose([4.8, 4.8, 4.8]), choose([4, 4, 4])] == [BLEND, BLEND, "svr"]


def test_the_search_improves_repeats_and_stops_at_its_limit():
    def minimise(search):
        return search.minimise(lambda p: [abs(np.log(p["alpha"] / 0.3))], FAMILIES["lasso"].space, {"alpha": 1e-5}, 20)

    assert minimise(Search(1)) == minimise(Search(1))
    assert minimise(Search(1))[1][0] < 1
    late = Search(1, limit_s=-1)
    assert (minimise(late)[2], late.was_cut_short) == (1, True)


def test_scores():
    scores = score(np.array([10.0, 20.0]), np.array([11.0, 16.0]))
    assert (scores.mae, scores.mse, scores.total_error_pct) == (2.5, 8.5, -10)
    assert (scores.r2, scores.mape_pct) == pytest.approx((0.66, 15))


def test_random_splits_report_untuned_and_tuned():
    results = run_protocol(Setting([0, 1, 2], False, 0), FEATURES[:80], TARGET[:80], 1, lambda *_: None, splits=2)
    assert set(results) == {"network", "svr", "forest", "lasso"}
    assert results["lasso"]["tuned"]["r2"].mean > 0.9 > results["lasso"]["untuned"]["r2"].mean
