"""A model that would hang or exhaust the process is refused, with the reason."""

from functools import partial

import pytest

from models.file import ModelFile
from models.runtime import ModelError
from tests.support import bad_models
from tests.support.bad_models import write_model


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        (bad_models.endless_loop, "'Loop'"),
        (bad_models.huge_tensor, "memory"),
        (bad_models.slow, "for one prediction"),
        (bad_models.huge_on_other_inputs, "decide the size"),
        (bad_models.circle_on_other_inputs, "in a circle"),
    ],
)
def test_it_is_refused(tmp_path, term, reason):
    with pytest.raises(ModelError, match=reason):
        ModelFile.load(write_model(tmp_path / "model.onnx", term))


def test_a_trial_is_ended_when_its_time_is_up(tmp_path, monkeypatch):
    monkeypatch.setattr("models.trial.MAX_CPU_S", 1)
    with pytest.raises(ModelError, match="more than 1 s"):
        ModelFile.load(write_model(tmp_path / "model.onnx", partial(bad_models.slow, products=2000)))
