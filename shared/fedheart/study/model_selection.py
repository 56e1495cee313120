"""Which of a stage's validated models is kept, in a federation and in local training."""

from fedheart.core.config import Record
from fedheart.core.metric_sums import Moments

NOISE = 0.005
"""In the mean score. A few validation patients cannot tell closer models apart."""


class Candidate(Record):
    """A validated model."""

    model: str = ""
    """Its hash, where it has one."""
    round: int
    scores: dict[str, Moments]
    """By site."""


def select(best: Candidate | None, later: Candidate) -> Candidate:
    """The one to keep: `later`, unless a comparison shows that it is clearly worse.

    They are compared on the sites that scored both, or a hard site's absence would pass for
    progress. A model of round 0, with which the stage began, has to be matched outright.
    """
    if best is None:
        return later
    sites = [s for s, m in later.scores.items() if s in best.scores and best.scores[s].n == m.n]
    gain = sum(later.scores[site].sum - best.scores[site].sum for site in sites)
    if gain >= 0:
        return later
    if best.round and gain / sum(later.scores[site].n for site in sites) >= -NOISE:
        # The peak stays the yardstick, so that small losses cannot add up.
        return later.model_copy(update={"scores": best.scores})
    return best
