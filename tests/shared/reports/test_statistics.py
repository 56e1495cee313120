"""What comes from sums equals what SciPy and scikit-learn get from all patients in one place."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from fedheart.core.metric_sums import pool, sums_of
from fedheart.metrics.baselines import comparison, paired_metrics
from fedheart.metrics.names import NO_ANSWER, confusion
from fedheart.reports.charts import Axis
from fedheart.reports.local_tests import local_tests
from fedheart.reports.tables import balanced_accuracy, confusion_counts, kappa
from fedheart.study.study import Study
from tests.learning import plan_of

PLAN = plan_of(Study(task="cmr"), diagnosed=True)


def pooled(rows):
    """Over three sites of unlike size."""
    return pool(sums_of(rows[a:b]) for a, b in ((0, 3), (3, 10), (10, None)))


def test_the_matrix_and_kappa_count_a_patient_with_no_answer_as_wrong():
    rng, answers = np.random.default_rng(0), (*PLAN.diagnoses, NO_ANSWER)
    recorded = rng.choice(PLAN.diagnoses, 60)
    named = np.where(rng.random(60) < 0.5, recorded, rng.choice(answers, 60))
    rows = [
        {confusion(truth, name): float(name == said) for name in answers}
        for truth, said in zip(recorded, named, strict=True)
    ]
    counts = confusion_counts(PLAN.diagnoses, pooled(rows))
    assert counts[:, -1].any()
    assert (counts == confusion_matrix(recorded, named, labels=answers)[:-1]).all()
    assert kappa(counts) == pytest.approx(cohen_kappa_score(recorded, named))
    recalls = [np.mean(named[recorded == name] == name) for name in PLAN.diagnoses]
    assert balanced_accuracy(counts)[0] == pytest.approx(np.mean(recalls))


def test_diagnoses_are_compared_by_mcnemars_exact_test():
    pairs = [(1, 0)] * 9 + [(0, 1)] * 2 + [(1, 1)] * 7 + [(0, 0)] * 2
    rows = [paired_metrics(PLAN, {"correct": ours}, {"correct": own}) for ours, own in pairs]
    paired = comparison(PLAN, pooled(rows))["correct"]
    assert (paired.baseline, paired.federated, paired.improved) == pytest.approx((0.45, 0.8, 9))
    assert paired.p_value == pytest.approx(2 * (1 + 11 + 55) / 2**11)


def test_the_sites_rank_tests_and_bootstraps_are_scipys():
    rng = np.random.default_rng(1)
    dice, alone = rng.uniform(0.7, 0.95, (2, 30))
    patients = [
        (
            {"coil": "AB"[n % 2], "patient": str(n), "age": str(n)},
            {"mean_dice": ours, "baseline/mean_dice": own},
        )
        for n, (ours, own) in enumerate(zip(dice, alone, strict=True))
    ]
    against, overall, subgroups = local_tests(PLAN, patients)
    assert against.rows[0][-1] == f"{stats.wilcoxon(dice, alone).pvalue:.3f}"
    assert [row[0] for row in subgroups.rows] == ["coil", "coil"]
    assert subgroups.rows[0][-1] == f"{stats.kruskal(dice[::2], dice[1::2]).pvalue:.3f}"
    interval = stats.bootstrap([dice], np.mean, method="percentile", rng=rng).confidence_interval
    shown = overall.rows[0][2].partition("[")[2].strip("]").split(",")
    assert list(map(float, shown)) == pytest.approx(list(interval), abs=0.003)


@pytest.mark.parametrize("values", [[0], [0.5], [-3, 1e4], [0.91, 0.9101], [-2e-9, -1e-9]])
def test_an_axis_holds_its_values_between_few_ticks(values):
    axis = Axis.over("x", values)
    assert 2 <= len(axis.ticks) <= 8 and all(0 <= axis.at(v, 100) <= 100 for v in values)
