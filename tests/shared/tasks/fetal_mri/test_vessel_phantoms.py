from collections import Counter

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from fedheart.data.cases import index_cases, load_case
from fedheart.tasks.fetal_mri.names import COA, DAA, DIAGNOSES, JOINED, RAA, STRUCTURES
from fedheart.tasks.fetal_mri.phantoms import atlas, write_hospital
from fedheart.tasks.fetal_mri.phantoms.vessels import grow
from tests.arch_errors import VALUE, phantom

JOINS = {("mpa", "lpa"), ("mpa", "rpa"), ("mpa", "ad"), ("ad", "dao"), ("ao", "dao")}
BRANCHES = {
    COA: {("ao", "bca"), ("ao", "lcca"), ("ao", "lsa")},
    RAA: {("ao", "lcca"), ("ao", "rcca"), ("ao", "rsa"), ("dao", "lsa")},
    DAA: {("ao", "lcca"), ("ao", "rcca"), ("ao", "rsa"), ("ao", "lsa")},
}


@pytest.mark.parametrize("diagnosis", DIAGNOSES)
def test_vessels_branch_as_in_the_textbook(diagnosis):
    labels, joins = phantom(diagnosis, 1).labels, JOINS | BRANCHES[diagnosis]
    present = {STRUCTURES[value - 1] for value in np.unique(labels)[1:]}
    assert present == {"svc"}.union(*joins)
    for parent, child in joins:
        # An aberrant subclavian artery leaves where the duct and the descending aorta meet.
        parents = [VALUE[parent], VALUE["ad"]] if parent == "dao" else VALUE[parent]
        touched = labels[ndimage.binary_dilation(np.isin(labels, parents))]
        assert VALUE[child] in touched, (parent, child)


@pytest.mark.parametrize(("diagnosis", "sides"), [(COA, {-1}), (RAA, {1}), (DAA, {-1, 1})])
def test_arches_pass_the_bright_trachea_on_the_side_that_the_header_calls_so(diagnosis, sides):
    subject = phantom(diagnosis, 2)
    to_atlas = np.linalg.solve(subject.pose, subject.scan.affine)
    x, y, _ = apply_affine(to_atlas, np.argwhere(subject.labels == VALUE["ao"])).T
    assert set(np.sign(x[np.abs(y) < 1])) == sides
    average = atlas(diagnosis).scan
    trachea = np.rint(apply_affine(np.linalg.inv(average.affine), [0, 0, 8])).astype(int)
    assert average.data[*trachea] > 4 * np.median(average.data[atlas(diagnosis).labels > 0])


def test_nothing_but_the_vessels_reveals_the_diagnosis():
    left, right = phantom(COA, 1), phantom(RAA, 1)
    np.testing.assert_array_equal(left.scan.affine, right.scan.affine)
    assert left.columns == right.columns
    # The rest of the image is identical, noise and all.
    assert np.mean(left.scan.data == right.scan.data) > 0.75


def test_calibres_vary_apart_and_reach_one_to_two_voxels():
    trees = [dict(grow(DAA, np.random.default_rng(seed)).labelled) for seed in range(60)]
    radii = [[np.median(tree[name][:, 3]) for tree in trees] for name in ("dao", "ad", "svc")]
    assert np.abs(np.corrcoef(radii) - np.eye(3)).max() < 0.35
    assert (np.std(radii, axis=1) / np.mean(radii, axis=1) > 0.08).all()
    assert 1 < np.mean([min(2 * t[:, 3].min() for t in tree.values()) for tree in trees]) / 0.75 < 2


def test_masks_are_near_the_truth_and_not_the_truth():
    for seed in range(3):
        mask, truth = phantom(COA, seed).mask, phantom(COA, seed).labels > 0
        assert 0.75 < 2 * np.sum(mask & truth) / (mask.sum() + truth.sum()) < 0.97


def test_hospitals_differ_and_only_test_subjects_have_vessel_labels(tmp_path):
    kinds, diagnoses = [], []
    for site in range(3):
        write_hospital(tmp_path / str(site), site, 6, seed=0)
        index = index_cases(tmp_path / str(site))
        assert not index.left_out
        kinds.append(Counter())
        for case in index.cases:
            labels = load_case(case, (*STRUCTURES, JOINED)).labels
            kind = (
                "none" if labels is None else "mask" if len(np.unique(labels)) == 2 else "vessels"
            )
            assert (kind == "vessels") == (case.split == "test")
            kinds[site][kind] += 1
        diagnoses.append({case.columns["diagnosis"] for case in index.cases})
    assert [bool(counts["mask"]) for counts in kinds] == [True, True, False]
    assert diagnoses == [{COA, RAA, DAA}, {COA, RAA}, {COA, RAA, DAA}]
