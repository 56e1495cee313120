import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from fedheart.core.metric_sums import pool, sums_of
from fedheart.reports.tables import balanced_accuracy


@given(st.lists(st.lists(st.floats(-100, 100), min_size=1, max_size=9), min_size=2, max_size=5))
def test_pooled_figures_equal_those_of_all_patients_in_one_place(sites):
    pooled = pool(sums_of({"x": value} for value in site) for site in sites)["x"]
    values = np.concatenate(sites)
    assert (pooled.n, pooled.mean) == (len(values), pytest.approx(values.mean(), abs=1e-9))
    assert pooled.sd == pytest.approx(values.std(ddof=1), abs=1e-4)


def test_the_interval_is_students():
    values = [0.91, 0.85, 0.95, 0.88]
    interval = sums_of({"x": value} for value in values)["x"].interval()
    assert interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert sums_of([{"x": 1}])["x"].interval() is None


def test_balanced_accuracy_is_scikit_learns():
    recorded, predicted = np.random.default_rng(0).integers(4, size=(2, 50))
    accuracy, *_ = balanced_accuracy(confusion_matrix(recorded, predicted))
    assert accuracy == pytest.approx(balanced_accuracy_score(recorded, predicted))


@pytest.mark.parametrize("counts", [[[9, 1], [3, 7]], [[10, 0], [0, 10]]])
def test_with_equal_classes_its_interval_is_clopper_and_pearsons(counts):
    exact = stats.binomtest(np.trace(counts), 20).proportion_ci()
    assert balanced_accuracy(np.array(counts))[1:] == pytest.approx(tuple(exact))
