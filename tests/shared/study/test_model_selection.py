"""A federation and a site alone keep the same round, given the same scores."""

from types import SimpleNamespace

import pytest

from fedheart.core.metric_sums import Moments, sums_of
from fedheart.study.model_selection import Candidate, select
from fedheart.training.local import train_locally
from tests.learning import plan_of, tiny_study


class Scripted:
    """A learner whose score after each round is given."""

    def __init__(self, scores):
        self.plan, self.scores, self.done = plan_of(tiny_study(rounds=len(scores) - 1)), scores, 0

    def load(self, weights):
        self.done = weights["done"]

    def weights(self):
        return {"done": self.done}

    def patients(self, stage):
        return 1

    def train(self, stage, round_index, seed):
        self.done = round_index + 1
        return SimpleNamespace(loss=0)

    def validate(self, stage):
        return {"patient": {"score": self.scores[self.done]}}


@pytest.mark.parametrize(
    ("scores", "kept"), [((0.9, 0.899), 2), ((0.9, 0.89), 1), ((0.9, 0.897, 0.894, 0.891), 2)]
)
def test_a_later_round_is_kept_unless_it_is_clearly_below_the_best(scores, kept):
    learner, best = Scripted((0, *scores)), None
    assert train_locally(learner, {"done": 0}) == {"segmentation": kept} and learner.done == kept
    for number, score in enumerate(scores, 1):
        best = select(best, Candidate(model="", round=number, scores=sums_of([{"east": score}])))
    assert best.round == kept


def test_a_starting_model_has_to_be_beaten_outright():
    chosen = train_locally(Scripted((0.9, 0.899)), {"done": 0}, may_keep_start=True)
    assert chosen == {"segmentation": 0}


def candidate(number, **means):
    scores = {site: Moments(n=5, sum=5 * mean, sum_sq=5) for site, mean in means.items()}
    return Candidate(model=str(number), round=number, scores=scores)


def test_the_absence_of_a_hard_site_does_not_pass_for_progress():
    earlier = candidate(1, easy=0.9, hard=0.5)
    assert select(earlier, candidate(2, easy=0.85)).round == 1
    assert select(earlier, candidate(2, easy=0.85, hard=0.6)).round == 2
    assert select(earlier, candidate(2)).round == 2
