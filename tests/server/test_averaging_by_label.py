import numpy as np
import pytest
import torch

from fedheart.core.errors import FedheartError
from fedheart.federation.protocol.codec import Part
from fedheart.models.networks import build_networks
from fedheart.study.federation_settings import FederationSettings
from tests.aggregating import aggregated
from tests.consortium import unchecked_change
from tests.fetal_echo import echo_study
from tests.learning import plan_of, tiny_study

PART = Part({"segmenter.body": (8,), "segmenter.head.bias": (8,)}, {})
"""Two rows each for the background, rv, myo and lv."""


def merged(sites, rule="fedavg", learnt=("rv", "myo", "lv"), part=PART):
    """Each site is its update in every weight, its patients and the structures that it labels."""
    updates = [
        (unchecked_change(part, {n: np.full(s, step) for n, s in part.parameters.items()}), *rest)
        for step, *rest in sites
    ]
    plan = plan_of(tiny_study(training={"network": "unet"}), annotated=learnt)
    body, head = aggregated(part, updates, FederationSettings(rule=rule), {}, plan).values()
    return body[0], head.tolist()


SITES = [(-1, 50, ["rv", "lv"]), (-2, 40, ["lv"]), (3, 10, ["rv", "myo", "lv"])]


@pytest.mark.parametrize(("rule", "rv"), [("fedavg", -1 / 3), ("median", 1), ("trimmed-mean", 1)])
def test_a_structure_that_one_small_site_knows_takes_its_whole_update(rule, rv):
    body, head = merged(SITES, rule)
    assert body == pytest.approx(-1)
    assert head == pytest.approx([-1, -1, rv, rv, 3, 3, -1, -1])


def test_it_waits_while_that_site_is_away():
    assert merged(SITES[:2])[1][4:6] == [0, 0]


def test_a_structure_that_no_site_knows_is_averaged_as_any_weight():
    body, head = merged(SITES[:2], learnt=("rv", "lv"))
    assert head[4:6] == [body, body]


@pytest.mark.parametrize(
    ("name", "size", "words"),
    [("last.bias", 8, "no tensor whose name begins"), ("head.bias", 6, "among 4 labels")],
)
def test_an_output_layer_that_is_not_as_declared_is_an_error(name, size, words):
    with pytest.raises(FedheartError, match=words):
        merged(SITES, part=Part({"segmenter.body": (8,), f"segmenter.{name}": (size,)}, {}))


def test_a_stage_that_leaves_the_segmenter_alone_needs_no_output_layer():
    part = Part({"classifier.weight": (8,), "classifier.bias": (8,)}, {})
    assert merged(SITES, part=part)[1] == pytest.approx([-1] * 8)


@pytest.mark.parametrize("study", [tiny_study, echo_study])
@pytest.mark.parametrize("recipe", ["quick", "paper"])
def test_a_labels_rows_of_the_output_layers_make_its_logits_and_no_others(study, recipe):
    plan = plan_of(study(recipe=recipe))
    networks, spec = build_networks(plan), plan.networks["segmenter"]
    with torch.no_grad():
        for name, parameter in networks.named_parameters():
            if name.startswith(plan.output_layer):
                parameter.copy_(
                    parameter.reshape(spec.outputs, -1)
                    .index_fill(0, torch.tensor(2), 0)
                    .view_as(parameter)
                )
        logits = networks["segmenter"](torch.rand(1, spec.inputs, 32, 32))
    assert [label for label in range(spec.outputs) if not logits[0, label].any()] == [2]
