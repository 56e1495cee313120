import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedheart.federation.deadlines import Patience, Standing, Times, deadline, has_stalled
from fedheart.federation.quorum import (
    Turnout,
    quorum_of_answers,
    quorum_of_updates,
    quorum_to_start,
)
from fedheart.study.federation_settings import FederationSettings

SETTINGS = FederationSettings(round_deadline_s=1000, join_wait_s=500)


@pytest.mark.parametrize(
    ("turnout", "to_start", "of_updates", "of_answers"),
    [
        (Turnout(sites=1), 1, 1, 1),
        (Turnout(sites=4), 3, 3, 3),
        (Turnout(sites=5), 3, 3, 3),
        (Turnout(sites=5, withdrawn=2), 2, 2, 2),
        (Turnout(sites=5, without_examples=2), 3, 2, 3),
        (Turnout(sites=3, without_examples=3), 2, 1, 2),
        (Turnout(sites=3, out_of_budget=3), 2, 0, 2),
        (Turnout(sites=5, stated=4), 4, 4, 4),
        (Turnout(sites=5, stated=4, withdrawn=2), 4, 4, 4),
        (Turnout(sites=5, stated=4, without_examples=1), 4, 4, 4),
        (Turnout(sites=5, stated=4, without_examples=2), 4, 3, 4),
        (Turnout(sites=2, stated=4), 4, 4, 4),  # It waits for more to enrol.
        (Turnout(sites=3, secure=True), 3, 3, 2),
        (Turnout(sites=4, stated=1, secure=True), 3, 3, 1),
        (Turnout(sites=4, without_examples=2, secure=True), 3, 3, 3),
        (Turnout(sites=4, out_of_budget=2, secure=True), 3, 2, 3),
    ],
)
def test_quorums(turnout, to_start, of_updates, of_answers):
    rules = quorum_to_start, quorum_of_updates, quorum_of_answers
    assert [rule(turnout) for rule in rules] == [to_start, of_updates, of_answers]


@given(st.integers(1, 30), st.integers(0, 30), st.none() | st.integers(1, 30))
def test_a_secure_round_never_closes_under_three_updates(sites, idle, stated):
    turnout = Turnout(sites=sites, stated=stated, secure=True, without_examples=min(idle, sites))
    assert quorum_of_updates(turnout) >= 3


@pytest.mark.parametrize(
    ("standing", "at_the_start", "in_a_round", "at_the_end"),
    [
        (Standing.ASKED, 1010, 1010, 1010),
        (Standing.BEHIND, 1010, None, 1010),
        (Standing.REFUSING, None, None, None),
        (Standing.UNAPPROVED, 520, None, None),
        (Standing.LOST, 520, 80, 80),
        (Standing.AWAY, 520, None, None),
    ],
)
def test_deadlines(standing, at_the_start, in_a_round, at_the_end):
    found = [deadline(each, standing, Times(asked=10, quorum=20), SETTINGS) for each in Patience]
    assert found == [at_the_start, in_a_round, at_the_end]


@pytest.mark.parametrize(
    ("times", "round_deadline_s", "expected"),
    [
        (Times(asked=0, quorum=20, lost=100), 1000, 160),
        (Times(asked=0, quorum=20, lost=5), 1000, 80),
        (Times(asked=0, quorum=20), 7, 27),
        (Times(asked=0, lost=5), 1000, None),
    ],
)
def test_a_lost_site_has_a_minute_to_return(times, round_deadline_s, expected):
    settings = FederationSettings(round_deadline_s=round_deadline_s)
    assert deadline(Patience.ROUND, Standing.LOST, times, settings) == expected


@pytest.mark.parametrize(
    ("silent_s", "offline_s", "setbacks", "stalled"),
    [(1000, 60, 3, False), (1001, 0, 0, True), (0, 61, 0, True), (0, 0, 4, True)],
)
def test_a_site_that_works_alone_may_stall(silent_s, offline_s, setbacks, stalled):
    state = {"silent_s": silent_s, "offline_s": offline_s, "setbacks": setbacks}
    assert has_stalled(**state, settings=SETTINGS) == stalled
