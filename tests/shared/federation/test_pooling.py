"""Sites that pool metrics, with the totals added up in the open."""

import secrets
from collections import Counter
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedheart.federation.pooling.groups import FAMILIES, Groups, merged
from fedheart.federation.pooling.negotiation import Party
from fedheart.federation.pooling.peer_sum import PeerSum, pieces, total_of
from fedheart.federation.pooling.subjects import pool_metrics
from fedheart.federation.protocol.codes import Refusal
from fedheart.federation.secure_aggregation import keys


class Sites:
    """Patient n lies at `homes[n]` and has the value 2**n, so a sum names its patients."""

    def __init__(self, sizes, minimum=5):
        self.homes = [site for site, size in enumerate(sizes) for _ in range(size)]
        self.groups = [{family: Groups() for family in FAMILIES} for _ in sizes]
        self.minimum, self.sums = minimum, 0
        self.everyone = set(range(len(self.homes)))

    def pool(self, holders, present=None, behind=None):
        """Whom each pooled metric covers, and whom each site's own rows do.

        `behind` is a site that drops out, and how many turns before the end.
        """
        present = sorted(range(len(self.groups)) if present is None else present)
        ids, self.sums = tuple(f"{site:016x}" for site in present), self.sums + 1
        groups = [{f: g.model_copy(deep=True) for f, g in self.groups[s].items()} for s in present]
        histories = {
            f: merged({i: own[f].history for i, own in zip(ids, groups, strict=True)})
            for f in FAMILIES
        }
        countings = []
        for place, site in enumerate(present):
            rows = {
                f"p{n:02}": {name: 2.0**n for name in holders if n in holders[name]}
                for n, home in enumerate(self.homes)
                if home == site
            }
            minimums = {"own_minimum": self.minimum, "minimum": self.minimum}
            party = Party(session=f"{self.sums:016x}", sites=ids, place=place, **minimums)
            shared = histories if len(present) >= 3 else None
            countings.append(pool_metrics(party, sorted(holders), rows, groups[place], shared))
        outcomes, stored = in_step(countings, groups)
        lost, turns = behind if behind and behind[0] in present else (None, 0)
        for place, site in enumerate(present):
            self.groups[site] = stored[-1 - max(turns - (site != lost), 0)][place]
        if turns:  # Nothing can be unmasked, but the others may have sent their own rows.
            sent = [o for s, o in zip(present, outcomes, strict=True) if s != lost and turns == 1]
            return {}, [{n: patients_in(m.sum) for n, m in o.own.items()} for o in sent]
        (names,) = {outcome.names for outcome in outcomes}
        totals = np.sum([outcome.values for outcome in outcomes], axis=0)
        pooled = {name: patients_in(totals[3 * n + 1]) for n, name in enumerate(names)}
        return pooled, [{n: patients_in(m.sum) for n, m in o.own.items()} for o in outcomes]


def in_step(countings, groups):
    """The outcomes, and each site's groups before the first turn and after each."""
    stored = [deepcopy(groups)]
    counts, outcomes = [next(each) for each in countings], []
    while not outcomes:
        stored.append(deepcopy(groups))
        total, counts = sum(counts), []
        for each in countings:
            try:
                counts.append(each.send(total))
            except StopIteration as end:
                outcomes.append(end.value)
    assert len(outcomes) == len(countings)
    return outcomes, [*stored, groups]


def patients_in(total):
    return {n for n in range(50) if int(total) >> n & 1}


def test_two_patients_at_each_of_three_sites_make_a_result():
    sites = Sites([2, 2, 2])
    holders = dict.fromkeys(
        ("dice", "diagnosis/NOR/NOR", "subgroup/vendor/GE/dice"), sites.everyone
    )
    for _ in range(2):
        assert sites.pool(holders) == (holders, [{}, {}, {}])


@pytest.mark.parametrize(
    ("sizes", "own_rows"),
    [
        ([6, 2, 1, 1], [5, 0, 0, 0]),
        ([6, 1, 1], [0, 0, 0]),
        ([9, 7, 5], [9, 7, 5]),
        ([9, 7, 3, 3], [9, 7, 0, 0]),
        ([7, 20, 1], [7, 16, 0]),
    ],
)
def test_all_count_and_a_row_is_shown_where_the_rest_stay_hidden(sizes, own_rows):
    sites = Sites(sizes)
    pooled, own = sites.pool({"dice": sites.everyone})
    assert pooled == {"dice": sites.everyone}
    assert [len(row.get("dice", ())) for row in own] == own_rows


def test_rows_of_a_confusion_matrix_are_pooled_though_each_site_has_its_own_dice():
    sites = Sites([6, 6, 6])
    rows = {f"diagnosis/D{k}/D0": set(range(k, 18, 3)) for k in range(3)}
    holders = {"dice": sites.everyone, "correct": sites.everyone, **rows}
    pooled, own = sites.pool(holders)
    assert pooled == holders and [list(row) for row in own] == [["dice"]] * 3


def test_too_few_in_all_make_none():
    assert Sites([2, 1, 1]).pool({"dice": {0, 1, 2, 3}})[0] == {}


def test_one_who_opts_out_takes_others_out_of_the_result():
    few, many = Sites([2, 2, 2]), Sites([4, 4, 4, 4])
    for sites in (few, many):
        sites.pool({"dice": sites.everyone})
    assert few.pool({"dice": few.everyone - {0}})[0] == {}
    assert len(many.pool({"dice": many.everyone - {0}})[0]["dice"]) in (10, 11)


@pytest.mark.parametrize("turns", [1, 2])
def test_a_sum_that_broke_off_costs_no_patient(turns):
    sites = Sites([2, 2, 2])
    sites.pool({"dice": sites.everyone}, behind=(2, turns))
    assert sites.pool({"dice": sites.everyone})[0] == {"dice": sites.everyone}


PATIENTS = st.sets(st.integers(0, 39), max_size=5).map(
    lambda gone: set(range(40)) - gone
) | st.sets(st.integers(0, 39))
SUMS = st.tuples(
    st.dictionaries(st.sampled_from("abc"), PATIENTS, min_size=1),
    st.sets(st.integers(0, 5), max_size=3),
    st.none() | st.tuples(st.integers(0, 5), st.integers(1, 2)),
)


@settings(max_examples=150)
@given(
    st.lists(st.integers(1, 6), min_size=6, max_size=6),
    st.integers(2, 6),
    st.lists(SUMS, max_size=7),
)
def test_nothing_ever_released_tells_fewer_than_the_minimum_apart(sizes, least, history):
    sites, covers = Sites(sizes, least), []
    for holders, absent, behind in history:
        pooled, own = sites.pool(holders, set(range(6)) - absent, behind)
        for row in (pooled, *own):
            assert all(covered <= holders[name] for name, covered in row.items())
            covers += row.values()
    alike = Counter(tuple(n in covered for covered in covers) for n in set().union(*covers))
    assert all(count >= least for count in alike.values())


@pytest.fixture
def peers():
    seeds = [secrets.token_hex(16) for _ in range(4)]
    public = [keys.public_key(bytes.fromhex(seed)) for seed in seeds]
    peers = [PeerSum(seed=s, public_keys=public, place=n, session="s") for n, s in enumerate(seeds)]
    greetings = [pieces(each.greeting(), 4) for each in peers]
    for place, each in enumerate(peers):
        each.take_greetings(b"".join(told[place] for told in greetings))
    return peers


def test_masks_cancel_only_in_the_sum_of_all(peers):
    values = np.random.default_rng(0).normal(0, 1e6, (4, 9)) ** 3
    masked = [each.values(own.tolist()) for each, own in zip(peers, values, strict=True)]
    assert total_of(masked) == pytest.approx(values.sum(0), rel=1e-14)
    assert np.abs(total_of(masked[:3])).min() > 1e28


def test_counts_cannot_be_changed_moved_or_replayed(peers):
    sealed = [each.counts(np.array([n, 1]), 1) for n, each in enumerate(peers)]
    assert peers[0].total(b"".join(sealed), 1, (2,)).tolist() == [6, 4]
    flipped = bytes([sealed[1][0] ^ 4]) + sealed[1][1:]
    for relayed, turn in (
        ([sealed[0], flipped, *sealed[2:]], 1),
        ([sealed[0], sealed[3], *sealed[2:]], 1),
        (sealed, 2),
        (sealed[:3], 1),
    ):
        with pytest.raises(Refusal):
            peers[0].total(b"".join(relayed), turn, (2,))
