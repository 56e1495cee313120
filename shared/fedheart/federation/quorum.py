"""How many sites an exchange needs before it may close."""

from dataclasses import dataclass

from fedheart.study.privacy_settings import MIN_SITES


@dataclass(frozen=True, kw_only=True)
class Turnout:
    """What is known of a run's training sites at one moment."""

    sites: int
    stated: int | None = None
    """The study's `federation.quorum`."""
    secure: bool = False
    withdrawn: int = 0
    without_examples: int = 0
    """Those with too few training patients for the stage."""
    out_of_budget: int = 0
    """Those whose privacy budget ran out after the run had begun."""


def fewest_updates(turnout: Turnout) -> int:
    """A secure sum hides a site's model update only among several."""
    return MIN_SITES if turnout.secure else 1


def quorum_to_start(turnout: Turnout) -> int:
    """A run does not start with fewer sites than a round will need."""
    return _quorum(turnout, able=turnout.sites, fewest=fewest_updates(turnout))


def quorum_of_answers(turnout: Turnout) -> int:
    """For an exchange that any site can answer."""
    return _quorum(turnout, able=turnout.sites, fewest=1)


def quorum_of_updates(turnout: Turnout) -> int:
    """For a round of training. A site with nothing to give is not held against it.

    >>> quorum_of_updates(Turnout(sites=5, stated=4, without_examples=2))
    3
    """
    able = turnout.sites - turnout.without_examples - turnout.out_of_budget
    fewest = fewest_updates(turnout)
    if turnout.out_of_budget:  # Spent budgets end a run's training, and must not cost its model.
        fewest = min(fewest, able)
    return _quorum(turnout, able=able, fewest=fewest)


def _quorum(turnout: Turnout, *, able: int, fewest: int) -> int:
    if turnout.stated:
        # Sites that have yet to enrol still count. Only those that cannot give are excused.
        excused = max(min(turnout.stated, turnout.sites) - able, 0)
        return max(turnout.stated - excused, fewest)
    if not fewest:
        return 0
    majority = (able - turnout.withdrawn) // 2 + 1
    return max(majority, fewest)
