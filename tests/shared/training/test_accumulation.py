"""A batch that does not fit the device's memory."""

import copy

import numpy as np
import pytest
import torch

from fedheart.study.study import Study
from fedheart.training.examples import Examples
from fedheart.training.learner import Learner
from fedheart.training.losses import Overlap, exponential_logarithmic
from fedheart.training.memory_estimate import least_memory_gb, patches_that_fit
from tests.learning import (
    CPU,
    cohort_of,
    fedprox,
    learner_of,
    needs_gpu,
    plan_of,
    tiny_study,
    vector,
    with_plain_steps,
)


def run_out_above(learner, patches, spared=0):
    """Fail in the middle of the network, once some of its statistics have changed."""
    seen = []

    def hook(module, inputs):
        seen.append(len(inputs[0]))
        if module.training and seen[-1] > patches and len(seen) > spared:
            raise torch.OutOfMemoryError

    learner.model.networks["segmenter"].head.register_forward_pre_hook(hook)
    return seen


def test_uneven_passes_add_up_to_the_whole_batchs_gradient(hospital, tmp_path, monkeypatch):
    """With GroupNorm and a loss that is a mean over images, nothing depends on the split."""
    monkeypatch.setattr("fedheart.models.hardware.has_bfloat16", lambda device: False)
    study = tiny_study({"batch_size": 5, "steps_per_round": 1})
    plan = with_plain_steps(plan_of(study), groups=4, dropout=0)
    stage = plan.stages[0].model_copy(update={"loss": "exponential-logarithmic"})
    plan = plan.model_copy(update={"stages": (stage,)})
    learner = Learner(plan, cohort_of(study, hospital, tmp_path), CPU)
    whole, drawn, draw = copy.deepcopy(learner.model.networks["segmenter"]), [], Examples.draw
    monkeypatch.setattr(Examples, "draw", lambda *given: drawn.append(draw(*given)) or drawn[-1])
    seen = run_out_above(learner, 2)
    trained = learner.train(0, 0, seed=0)
    assert seen == [5, 3, 2, 2, 1]

    names = ("images", "labels", "annotated")
    images, *truth = (torch.cat([getattr(batch, name) for batch in drawn[2:]]) for name in names)
    loss = exponential_logarithmic(Overlap(whole(images), *truth))
    loss.backward()
    assert trained.loss == pytest.approx(loss.item(), rel=1e-5)
    for name, before in whole.named_parameters():
        step = before.detach() - torch.tensor(learner.weights()[f"segmenter.{name}"])
        torch.testing.assert_close(step, 0.1 * before.grad, rtol=1e-3, atol=1e-6)


def test_a_round_that_runs_out_of_memory_leaves_no_trace(hospital, tmp_path):
    study = tiny_study({"batch_size": 4})
    failing, split = (learner_of(study, hospital, tmp_path, federation=fedprox(0.1)) for _ in "ab")
    split.stage(0).fitting = 2
    seen = run_out_above(failing, 2, spared=2)
    for n in range(2):
        assert failing.train(0, n, seed=n) == split.train(0, n, seed=n)
    assert seen == [4, 4, 4] + [2] * 12
    assert np.array_equal(vector(failing), vector(split))


def test_running_statistics_move_as_far_in_a_step_of_several_passes(hospital, tmp_path):
    learner = learner_of(tiny_study({"batch_size": 4, "steps_per_round": 1}), hospital, tmp_path)
    learner.stage(0).fitting = 1
    norm, means = learner.model.networks["segmenter"].stem[1], []
    norm.register_forward_pre_hook(lambda _, given: means.append(given[0].float().mean((0, 2, 3))))
    learner.train(0, 0, seed=0)
    whole = 0.1 * torch.stack(means).mean(0)
    assert (norm.running_mean - whole).norm() < 0.1 * whole.norm()
    assert len(means) == 4 and norm.momentum == 0.1


def test_where_not_one_patch_fits_the_error_comes_through(hospital, tmp_path):
    learner = learner_of(tiny_study(), hospital, tmp_path)
    run_out_above(learner, 0)
    with pytest.raises(torch.OutOfMemoryError):
        learner.train(0, 0, seed=0)


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 8, "sample_rate": 1}])
def test_a_limit_on_memory_splits_the_batch_beforehand(hospital, tmp_path, privacy):
    study = tiny_study({"batch_size": 4}, privacy=privacy)
    memory_gb = 1.001 * least_memory_gb(plan_of(study))
    learner = learner_of(study, hospital, tmp_path, memory_gb=memory_gb)
    seen, before = run_out_above(learner, 1), vector(learner)
    assert np.isfinite(learner.train(0, 0, seed=0).loss)
    assert set(seen) == {1} and (vector(learner) != before).any()


@pytest.mark.parametrize("task", ["cmr", "fetal-echo", "fetal-mri"])
def test_standard_recipes_keep_whole_batches_on_a_16_gb_device(task):
    plan = plan_of(Study(task=task, recipe="standard"))
    assert patches_that_fit(plan, 16) >= max(stage.batch_size for stage in plan.stages)


def test_validation_takes_the_steps_memory_if_it_must(hospital, tmp_path, monkeypatch):
    learner = learner_of(tiny_study(), hospital, tmp_path)
    expected, released = learner.validate(0), []
    monkeypatch.setattr(learner.stage(0), "release", lambda: released.append(True))

    def hook(module, inputs):
        if not released:
            raise torch.OutOfMemoryError

    learner.model.networks["segmenter"].head.register_forward_pre_hook(hook)
    assert learner.validate(0) == expected


@needs_gpu
def test_a_gpu_that_is_too_small_for_the_batch_trains_and_validates(hospital, tmp_path):
    training = {"batch_size": 256, "patch": 160, "channels": None, "spacing_mm": 1.25}
    device = torch.device("cuda", 0)
    learner = learner_of(tiny_study(training, recipe="standard"), hospital, tmp_path, device)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1.5 / learner.memory_gb, device)
    try:
        assert np.isfinite(learner.train(0, 0, seed=0).loss)
        assert learner.validate(0) and len(learner.stage(0).passes) > 1
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)
