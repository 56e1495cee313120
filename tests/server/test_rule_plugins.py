"""Installed rules in whole runs. The first is the example of docs/extending.md."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from fedheart.core.errors import FedheartError
from fedheart.models.model_file import read_model
from fedheart.models.networks import initial_weights
from fedheart.study.study import Study
from fedheart_server.rounds.rule_check import adopt_rule
from tests.consortium import Consortium, Killed, phantom_data, summary_of, tiny_study, weights_hash
from tests.rule_plugins import HEADER, hidden, installed

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"
PULL = f"""{HEADER}class Pull(Rule):
    mu: float

    def add_penalty(self, gradient, weights, start):
        gradient.add_(weights - start, alpha=self.mu)
"""


@pytest.fixture
def sites(tmp_path, tmp_path_factory):
    return Consortium(tmp_path, phantom_data(tmp_path_factory, ["east", "north"]))


@pytest.fixture
def example(tmp_path):
    """The `[federation]` table of the page's study, with its rule installed."""
    section = PAGE.read_text().partition("## An aggregation rule")[2]
    source, package, study = re.findall(r"```(?:toml|python)\n(.*?)```", section, re.DOTALL)[:3]
    names = tomllib.loads(package)["project"]["entry-points"]["fedheart.rules"]
    with installed(tmp_path / "packages", source, **names):
        yield tomllib.loads(study)["federation"]


def without_plugins(call):
    with hidden():
        return call.honest()


def test_the_example_steps_as_its_paper_says_and_no_site_needs_it(sites, example):
    plain = sites.run(tiny_study(1, rule="fedprox", quantisation_step=0))
    sites.behaviour = dict.fromkeys(sites.sites, without_plugins)
    run = sites.run(tiny_study(1, **example, quantisation_step=0))
    name = f"{summary_of(run).plan.output_layer.rstrip('.')}.weight"
    first = initial_weights(summary_of(run).plan)[name]
    mean, step = (read_model(each.model)[1][name] - first for each in (plain, run))
    np.testing.assert_allclose(step, 0.02 * 0.1 * mean / (0.1 * np.abs(mean) + 0.001), atol=1e-6)
    assert np.abs(step).max() > 1e-3


def test_its_state_outlives_a_crash(sites, example):
    def die(call):
        if call.is_round(3):
            sites.behaviour.clear()
            raise Killed
        return call.honest()

    study = tiny_study(3, **example)
    unbroken, run = sites.run(study), sites.create(study)
    sites.behaviour["north"] = die
    with pytest.raises(Killed):
        sites.resume(run)
    sites.resume(run)
    assert summary_of(run).history[-1].validation == summary_of(unbroken).history[-1].validation
    assert weights_hash(run.model) == weights_hash(unbroken.model)


def test_sites_run_an_installed_penalty_and_one_that_lacks_it_says_so(sites, tmp_path):
    with installed(tmp_path / "packages", PULL, pull="pull_rule:Pull"):
        study = tiny_study(2, rule="pull+fedavgm", rule_options={"mu": 50})
        run = sites.run(study)
        assert summary_of(run).study.federation.site_rule == "pull"
        hashes = [
            weights_hash(sites.run(tiny_study(2, rule=rule, proximal_mu=50)).model)
            for rule in ("fedprox+fedavgm", "fedavgm", "fedprox")
        ]
        assert hashes[0] == weights_hash(run.model) and len(set(hashes)) == 3

        sites.behaviour["north"], sites.calls = without_plugins, []
        status = sites.run(study).status()
    assert status.state == "failed" and re.search("north .*rule", status.message)
    assert {call.ticket.step for _, call in sites.calls} == {"check"}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def step(self, update): return update", "take the server's step: TypeError"),
        ("def step(self, update, state): update *= 2", "returned NoneType"),
        ("def step(self, update, state): return update.ravel()", "returned the shape"),
        ("def step(self, update, state): return update * np.nan", "not finite"),
        ("def step(self, update, state): state['a'] = None; return update", "must be numbers"),
        ("def step(self, update, state): self.last = update; return update", "frozen"),
        ("def combine(self, updates, patients): return 1 / 0", "ZeroDivisionError"),
        ("def add_penalty(self, g, w, start): return (w - start).sum()", "must change `gradient`"),
        ("def add_penalty(self, g, w, start): g += (w - start) / (w - start).norm()", "not finite"),
        ("def __init__(self, study): pass", "could not be loaded"),
        ("import a_package_that_is_absent", "could not be loaded: ModuleNotFoundError"),
        ("pass\nOdd = int", "no subclass"),
        ("rate: float", "rate: Field required"),
    ],
)
def test_a_faulty_rule_is_reported_as_itself(body, words, tmp_path):
    with (
        installed(tmp_path, f"{HEADER}class Odd(Rule):\n    {body}\n", odd="odd_rule:Odd"),
        pytest.raises(FedheartError, match=f"(?s)rule 'odd'.*{words}"),
    ):
        adopt_rule(tiny_study(rule="odd"))


@pytest.mark.parametrize(
    ("options", "words"), [({"rat": 1}, "did you mean 'rate'"), ({"rate": -1}, "greater than 0")]
)
def test_its_options_are_typed(example, options, words):
    with pytest.raises(FedheartError, match=words):
        adopt_rule(tiny_study(rule="fedadam", rule_options=options))


@pytest.mark.parametrize("rule", ["median", "trimmed-mean+fedavgm", "pull"])
def test_secure_aggregation_takes_only_a_rule_that_says_it_can(rule, tmp_path):
    federation = {"rule": rule, "rule_options": {"mu": 1} if rule == "pull" else {}}
    study = Study(task="cmr", federation=federation, privacy={"secure_aggregation": True})
    with (
        installed(tmp_path, PULL, pull="pull_rule:Pull"),
        pytest.raises(FedheartError, match="secure aggregation hides"),
    ):
        adopt_rule(study)
