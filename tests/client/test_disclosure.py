import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from fedheart_client.disclosure import Disclosure


def released(site, holders, minimum=5):
    """Whom each figure covers. Patient n has the value 2**n, so a sum names its patients."""
    rows = {}
    for name, patients in holders.items():
        for n in patients:
            rows.setdefault(f"p{n:02}", {})[name] = 2.0**n
    sums = Disclosure(site, site / "data", minimum).sums(rows)
    return {name: {n for n in range(40) if int(m.sum) >> n & 1} for name, m in sums.items()}


def test_figures_cover_everyone_while_nothing_changes(tmp_path):
    for _ in range(2):
        assert released(tmp_path, {"dice": range(7)}) == {"dice": set(range(7))}


def test_a_figure_on_too_few_patients_is_withheld(tmp_path):
    assert released(tmp_path, {"dice": range(4)}) == {}
    assert released(tmp_path, {"dice": range(12), "rare": range(4)}).keys() == {"dice"}


def test_one_who_leaves_takes_four_others_out_of_the_figure(tmp_path):
    released(tmp_path, {"dice": range(20)})
    after = released(tmp_path, {"dice": range(1, 20)})["dice"]
    assert len(after) == 15 and 0 not in after


def test_newcomers_wait_until_they_are_five(tmp_path):
    sizes = [len(released(tmp_path, {"dice": range(n)})["dice"]) for n in (6, 7, 10, 11)]
    assert sizes == [6, 6, 6, 11]


def test_a_figure_that_many_patients_lack_loses_no_one(tmp_path):
    holders = {"dice": set(range(20)), "indexed": set(range(0, 20, 3))}
    assert released(tmp_path, holders) == holders


PATIENTS = st.sets(st.integers(0, 39), max_size=8).map(
    lambda gone: set(range(40)) - gone
) | st.sets(st.integers(0, 39))


@given(st.lists(st.dictionaries(st.sampled_from("abc"), PATIENTS), max_size=6), st.integers(2, 6))
def test_no_combination_of_all_figures_ever_sent_tells_fewer_than_the_minimum_apart(history, least):
    covers = []
    with tempfile.TemporaryDirectory() as site:
        for holders in history:
            for name, covered in released(Path(site), holders, least).items():
                assert covered <= holders[name]
                covers.append(covered)
    alike = Counter(tuple(n in covered for covered in covers) for n in set().union(*covers))
    assert all(count >= least for count in alike.values())
