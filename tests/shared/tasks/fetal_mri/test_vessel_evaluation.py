import numpy as np
import pytest
from scipy import stats

from fedheart.core.metric_sums import sums_of
from fedheart.metrics.names import PROPAGATED
from fedheart.study.clinic import Comparison
from fedheart.tasks.fetal_mri.clinic import CLINIC
from fedheart.tasks.fetal_mri.clinic.local_tests import mean_with_interval
from fedheart.tasks.fetal_mri.names import CAUTION, DAA, JOINED, RAA, STRUCTURES
from tests.arch_errors import VALUE, damaged, phantom, segmentation


def figures(predicted, reference, columns, structures=STRUCTURES, **others):
    scan = segmentation(predicted, structures=structures, **others)
    row = CLINIC.metrics([Comparison(scan, reference, frozenset(structures))], columns, {})
    assert set(row) <= CLINIC.metric_names(structures)
    return row


def rows_of(tables, title):
    return next(table.rows for table in tables if table.title.startswith(title))


def test_joined_vessels_forgive_a_wrong_name():
    truth = phantom(RAA).labels
    swapped = np.where(truth == VALUE["rsa"], np.uint8(VALUE["bca"]), truth)
    row = figures(swapped, truth, {})
    assert (row["fetal-mri/joined/dice"], row["fetal-mri/joined/asd_mm"]) == (1, 0)
    assert row["fetal-mri/mean/dice"] == pytest.approx(10 / 12)  # One missed, and one false.
    assert row["fetal-mri/head_and_neck/dice"] == pytest.approx(3 / 5)
    assert "fetal-mri/rsa_diameter_mm/error" not in row


def test_a_model_of_one_structure_gets_the_joined_figures_alone():
    subject = phantom(RAA)
    mask, truth = subject.mask.astype(np.uint8), subject.labels.clip(max=1)
    row = figures(mask, truth, {}, (JOINED,))
    assert {name.split("/")[1] for name in row} == {"joined"}
    dice = 2 * np.sum(mask & truth) / (mask.sum() + truth.sum())
    assert row["fetal-mri/joined/dice"] == pytest.approx(dice)


def test_a_binary_mask_judges_the_joined_vessels_and_no_single_one():
    truth = phantom(RAA).labels
    each = Comparison(segmentation(truth), truth.clip(max=1), frozenset())
    row = CLINIC.metrics([each], {"diagnosis": "RAA"}, {})
    assert {name.split("/")[1] for name in row} == {"joined", "topology"}
    assert row["fetal-mri/joined/dice"] == row["fetal-mri/topology/1"] == 1


def test_tables_count_scores_and_flags():
    truth, recorded = phantom(DAA).labels, {"diagnosis": "DAA"}
    halved = damaged(phantom(DAA), "no left arch")
    rows = [
        figures(truth, truth, recorded, diagnosis={RAA: 0.1, DAA: 0.9}),
        figures(halved, truth, recorded, diagnosis={RAA: 0.9, DAA: 0.1}),
        figures(halved, truth, {}),  # The reference labels show which arches there should be.
    ]
    tables = CLINIC.tables(sums_of(rows))
    assert [row[2] for row in rows_of(tables, "Arch topology")] == ["1", "0", "2"]
    assert rows_of(tables, "The classifier") == (("1 or 2", "1", "0"), ("3", "0", "1"))
    assert dict(row[:2] for row in rows_of(tables, "Diameters"))["Left arch, mm"] == "1 of 3"


def test_even_an_empty_report_says_that_coarctation_is_not_confirmed():
    assert [table.rows for table in CLINIC.tables({})] == [((CAUTION,),)]


def test_subgroups_and_propagation_are_tested_exactly():
    patients = [
        ({"quality": quality}, {"dice/ao": dice, f"{PROPAGATED}/ao": dice / 3})
        for quality, dices in (
            ("Low", (0.5, 0.6)),
            ("low", (0.55, 0.58)),
            ("high", (0.7, 0.8, 0.9)),
        )
        for dice in dices
    ]
    tables = CLINIC.local_tables(patients)
    high, low = rows_of(tables, "Subgroups")
    assert (high[0], high[2], low[2]) == ("Image quality: high", "3", "4")
    assert high[4] == low[4] == f"{2 / 35:.3f}"  # The two most extreme of the 35 rankings.
    assert rows_of(tables, "Dice of the model")[0][4] == "<0.001"
    assert CLINIC.local_tables(patients[:1]) == []


def test_bootstrap_intervals_agree_with_scipy():
    sample = np.random.default_rng(1).beta(8, 2, 30)
    limits = mean_with_interval(sample.tolist()).partition("[")[2].rstrip("]").split(",")
    expected = stats.bootstrap((sample,), np.mean, method="percentile", rng=2).confidence_interval
    assert list(map(float, limits)) == pytest.approx(expected, abs=0.005)
