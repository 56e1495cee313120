"""The one training loop, and what feeds it."""

from fedheart.networks import initial_weights, layout_of
from fedheart.training.cohort import Cohort
from fedheart.training.learner import Learner, Trained

__all__ = ["Cohort", "Learner", "Trained", "initial_weights", "layout_of"]
