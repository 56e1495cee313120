import numpy as np
import pytest
import torch

from fedheart.training import examples
from tests.learning import fedprox, learner_of, needs_gpu, tiny_study, vector

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.mark.parametrize("device", DEVICES)
def test_it_learns_to_segment_an_unseen_phantom(hospital, tmp_path, device):
    settings = {"steps_per_round": 60, "batch_size": 8, "channels": [32, 32, 32], "spacing_mm": 3.5}
    learner = learner_of(tiny_study(settings, rounds=4), hospital, tmp_path, torch.device(device))
    (before,) = learner.validate(0).values()
    losses = [learner.train(0, n, seed=n).loss for n in range(4)]
    (after,) = learner.evaluate("test", {}).rows.values()
    assert losses == sorted(losses, reverse=True)
    assert before["dice/lv"] < 0.3 < 0.75 < after["dice/lv"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("stage", [0, 1])
def test_a_restored_learner_goes_on_as_an_unbroken_one(hospital, tmp_path, stage, device):
    unbroken, restored = (
        learner_of(tiny_study(rounds=10), hospital, tmp_path, torch.device(device)) for _ in "ab"
    )
    unbroken.train(stage, 0, seed=1)
    before = vector(unbroken)
    restored.load(unbroken.weights())
    restored.restore_optimiser(stage, unbroken.optimiser_state(stage))
    for learner in (unbroken, restored):
        learner.train(stage, 1, seed=2)
    change, gap = (np.linalg.norm(vector(unbroken) - v) for v in (before, vector(restored)))
    assert gap <= (0 if device == "cpu" else 0.05 * change) < change


def test_a_stage_changes_only_the_networks_that_it_trains(hospital, tmp_path):
    learner = learner_of(tiny_study(), hospital, tmp_path)
    before = learner.weights()
    assert learner.train(1, 0, seed=0).patients == 3
    changed = {name for name, now in learner.weights().items() if (now != before[name]).any()}
    assert changed == {"classifier.weight", "classifier.bias"}


def test_the_proximal_term_holds_a_site_near_the_global_model(hospital, tmp_path):
    def distance(mu):
        learner = learner_of(
            tiny_study({"steps_per_round": 20}), hospital, tmp_path, federation=fedprox(mu)
        )
        before = learner.weights()["segmenter.head.weight"]
        learner.train(0, 0, seed=0)
        return np.linalg.norm(learner.weights()["segmenter.head.weight"] - before)

    assert distance(100) < distance(0) / 2


def test_data_larger_than_memory_is_taken_a_share_at_a_time(hospital, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "memory_for_data", lambda device: 200_000)
    learner, shares = learner_of(tiny_study(rounds=4), hospital, tmp_path), set()
    for n in range(4):
        learner.train(0, n, seed=n)
        bank = learner.stage(0).objective.examples.bank
        assert bank.images.nbytes + bank.labels.nbytes <= 200_000
        shares.add(bank.images.float().sum().item())
    assert len(shares) > 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recipe", ["standard", "paper"])
def test_the_gpu_recipes_train_and_give_an_uncertainty(hospital, tmp_path, recipe, device):
    study = tiny_study({"channels": None, "steps_per_round": 2}, recipe=recipe)
    learner = learner_of(study, hospital, tmp_path, torch.device(device))
    before = vector(learner)
    assert np.isfinite(learner.train(0, 0, seed=0).loss)
    assert np.isfinite(vector(learner)).all()
    assert (vector(learner) != before).mean() > 0.3
    assert learner.model.predict(learner.cohort.cases[0].image.read()).uncertainty.max() > 0
