from dataclasses import replace

import numpy as np
import pytest

from fedheart.study.quality import Evidence, quality_of
from fedheart.tasks.fetal_mri.clinic import CLINIC
from fedheart.tasks.fetal_mri.names import COA, DAA, DIAGNOSES, JOINED, RAA, STRUCTURES
from tests.arch_errors import ERRORS, VALUE, damaged, phantom, segmentation


def judged(labels, answer=None, dice=0.96, recorded="", structures=STRUCTURES):
    counts = np.ones((4, len(structures), 1, 1))
    scan = segmentation(
        labels, structures=structures, sample_voxels=counts, shared_voxels=dice * counts[0]
    )
    if answer:
        scan = replace(
            scan, diagnosis={name: 0.9 if name == answer else 0.05 for name in DIAGNOSES}
        )
    columns = {"diagnosis": recorded}
    findings = CLINIC.assess([scan], columns, {})
    evidence = Evidence([], [scan], columns, findings, {})
    return quality_of(concern for check in CLINIC.checks for concern in check(evidence)), findings


@pytest.mark.parametrize("diagnosis", DIAGNOSES)
def test_true_labels_pass(diagnosis):
    for seed in range(3):
        assert judged(phantom(diagnosis, seed).labels, diagnosis)[0] == ("pass", ())


@pytest.mark.parametrize("error", [name for name, (*_, score, _) in ERRORS.items() if score == 3])
def test_a_topology_score_of_3_never_passes(error):
    diagnosis = ERRORS[error][1][0]
    quality, _ = judged(damaged(phantom(diagnosis, 1), error), diagnosis, recorded=diagnosis)
    assert quality.qc != "pass" and "score 3" in " ".join(quality.qc_reasons)


@pytest.mark.parametrize(("error", "single"), [("no left arch", RAA), ("no right arch", COA)])
def test_a_double_arch_that_lost_one_does_not_pass_as_single(error, single):
    """Even with no recorded diagnosis, and a classifier that is taken in."""
    for seed in range(3):
        quality, findings = judged(damaged(phantom(DAA, seed), error), single)
        assert quality.qc != "pass", findings.verdicts


def test_a_merge_with_the_duct_puts_the_headline_ratio_in_doubt():
    assert judged(damaged(phantom(COA, 1), "merged with the duct"), COA)[0].qc == "check"


def test_nothing_names_the_diagnosis_that_is_withheld():
    quality, findings = judged(phantom(RAA).labels, DAA)
    said = " ".join([*quality.qc_reasons, *findings.flags, findings.verdicts[0].reason]).lower()
    assert quality.qc == "check"
    assert not [word for word in ("double", "right", "left", "daa", "raa") if word in said]


def test_samples_that_disagree_and_lost_vessels_do_not_pass():
    labels = phantom(COA).labels
    assert [judged(labels, dice=dice)[0].qc for dice in (0.7, 0.85)] == ["fail", "check"]
    assert judged(labels.clip(max=1), dice=0.7, structures=(JOINED,))[0].qc == "fail"
    assert judged(labels.clip(max=1), structures=(JOINED,))[0].qc == "pass"
    assert judged(labels * (labels != VALUE["ad"]))[0].qc == "fail"
    assert judged(labels * (labels != VALUE["lcca"]))[0].qc == "check"


@pytest.mark.parametrize(("diagnosis", "stray"), [(COA, "rcca"), (RAA, "bca"), (DAA, "bca")])
def test_a_vessel_that_the_pattern_lacks_is_not_listed(diagnosis, stray):
    labels = phantom(diagnosis).labels.copy()
    labels[2:4, 2:4, 2:4] = labels[8:10, 2:4, 2:4] = VALUE[stray]
    quality, findings = judged(labels, diagnosis)
    assert (quality.qc, findings.flags) == ("pass", ())
    assert {m.value for m in findings.measures if m.key.startswith(stray)} == {None}
    labels[2:6, 2:6, 2:8] = VALUE[stray]
    assert judged(labels, diagnosis)[0].qc == "check"
