import hashlib

import numpy as np
import pytest
import torch

from fedheart.core.config import validate
from fedheart.core.errors import FedheartError
from fedheart.federation.rules.server import ServerRule
from fedheart.study.federation_settings import FederationSettings
from fedheart.study.study import Study
from fedheart.training.penalty import Penalty
from fedheart_client.studies import study_id


def settings(**values):
    return validate(FederationSettings, values, "study.toml")


@pytest.mark.parametrize("typed", ["fedprox+fedavgm", " FedProx + FedAvgM", ["fedprox", "fedavgm"]])
def test_joined_rules_have_one_spelling(typed):
    assert settings(rule=typed).rule == "fedprox+fedavgm"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"rule": "fedavgn"}, "did you mean 'fedavg"),
        ({"rule": "fedprox, fedavgm"}, "join up to three"),
        ({"rule": "os:system"}, "name a rule"),
        ({"rule": []}, "name a rule"),
        ({"rule": 3}, "name a rule"),
        ({"rule": "median+median"}, "named twice"),
        ({"rule": "median+trimmed-mean"}, "only one of median and trimmed-mean"),
        ({"rule_options": {"server_momentum": 0.5}}, r"Move it to \[federation\]"),
        ({"site_rule": "other"}, "not part of rule"),
    ],
)
def test_a_mistake_in_the_study_is_named(values, words):
    with pytest.raises(FedheartError, match=words):
        ServerRule(settings(**values))


def test_an_approval_covers_only_the_keys_that_were_set():
    study = Study(task="cmr", federation={"rule": "fedprox", "proximal_mu": 0.5})
    text = b'{"task":"cmr","federation":{"rule":"fedprox","proximal_mu":0.5}}'
    assert study_id(study) == hashlib.sha256(text).hexdigest()


def test_joined_rules_each_do_their_own_part():
    rule, state = ServerRule(settings(rule="median+fedavgm", server_momentum=0.5)), {}
    steps = [
        rule.step(rule.combine(np.float32([[1], [2], [9]]), [1, 1, 50], shape=(1,)), state).item()
        for _ in range(2)
    ]
    assert steps == [2 + 0.5 * 2, 2 + 0.5 * 3]


@pytest.mark.parametrize(("rule", "mu"), [("fedprox", 3), ("fedavgm+fedprox", 3), ("fedavgm", 0)])
def test_fedprox_adds_the_gradient_of_its_term(rule, mu):
    weights = torch.tensor([1.0, -2.0], requires_grad=True)
    penalty = Penalty(settings(rule=rule, proximal_mu=3), [weights])
    start = weights.detach().clone()
    weights.data += torch.tensor([0.5, 0.25])
    weights.grad = torch.ones(2)
    penalty.add_to_gradients()
    loss = weights.sum() + mu / 2 * (weights - start).square().sum()
    assert weights.grad.tolist() == torch.autograd.grad(loss, weights)[0].tolist()
