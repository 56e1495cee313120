import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

import fedheart
from fedheart.models.model_file import save_model
from fedheart.models.networks import initial_weights, weights_of
from tests.learning import plan_of, tiny_study

PLAN = plan_of(tiny_study(protocol="RV up to the pulmonary valve"), diagnosed=True)


@pytest.fixture
def path(tmp_path):
    weights = {name: array + 1 for name, array in initial_weights(PLAN).items()}
    save_model(tmp_path / "model.safetensors", PLAN, weights, {"sites": ["a"]}, {"spread": 0.1})
    return tmp_path / "model.safetensors"


def test_one_file_holds_the_whole_model(path):
    model = fedheart.load_model(path.parent)
    assert (model.plan, model.provenance) == (PLAN, {"sites": ["a"]})
    assert model.calibration == {"spread": 0.1}
    for name, array in initial_weights(PLAN).items():
        assert np.array_equal(weights_of(model.networks)[name], array + 1)
    with safe_open(path, "numpy") as file:
        assert file.metadata()["labels"] == "rv=1,myo=2,lv=3"


def rewrite(path, weights, **metadata):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | metadata
    save_file(weights, path, metadata)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-9]), "damaged"),
        (lambda p: torch.save({}, p), "is not a model"),
        (lambda p: p.unlink(), "There is no model"),
        (lambda p: save_file({"w": np.ones(2)}, p), "not a fedheart model"),
        (lambda p: rewrite(p, initial_weights(PLAN), format_version="2"), "Upgrade fedheart"),
        (lambda p: rewrite(p, {"w": np.ones(2)}), "do not fit its plan"),
    ],
)
def test_a_bad_model_file_is_named(path, spoil, message):
    spoil(path)
    with pytest.raises(fedheart.FedheartError, match=message):
        fedheart.load_model(path)
