from dataclasses import replace

import numpy as np
import pytest

from fedheart.data.scans import Scan, read_scan
from fedheart.study.clinic import Segmentation
from fedheart.study.quality import Evidence, quality_of
from fedheart.tasks.fetal_echo.anatomy import OWN_STRUCTURES, STRUCTURES
from fedheart.tasks.fetal_echo.clinic import CLINIC
from fedheart.tasks.fetal_echo.phantoms.chest import DEFECTS
from tests.fetal_echo import beat, phantom

VALUE = {name: value for value, name in enumerate(STRUCTURES, 1)}


def quality(labels, scan=None, **columns):
    findings = CLINIC.assess([labels], columns, {})
    evidence = Evidence([scan] if scan else [], [labels], columns, findings, {})
    return quality_of(concern for check in CLINIC.checks for concern in check(evidence))


def sampled(labels, dice, samples=4, **others):
    """With samples whose pairwise Dice is `dice`, or for some structures another."""
    values = np.arange(1, len(labels.structures) + 1).reshape(-1, 1, 1, 1, 1)
    counts = (labels.labels == values).sum((1, 2))
    shares = np.reshape([others.get(name, dice) for name in labels.structures], (-1, 1, 1))
    each = np.stack([counts] * samples)
    return replace(labels, sample_voxels=each, shared_voxels=counts * shares)


def without(labels, *names):
    gone = np.isin(labels.labels, [VALUE[name] for name in names])
    return replace(labels, labels=labels.labels * ~gone)


def disc(x, y, radius):
    return np.hypot(*(np.indices((200, 200)) - np.reshape([x, y], (2, 1, 1)))) < radius


def chest(heart=None, thorax=None):
    heart = disc(85, 85, 35) if heart is None else heart
    labels = np.where(heart, 2, disc(100, 100, 70) if thorax is None else thorax)
    return Segmentation(labels.astype(np.uint8)[..., None, None], ("thorax", "heart"), (None,) * 3)


@pytest.mark.parametrize("view", OWN_STRUCTURES)
@pytest.mark.parametrize("defect", [None, *DEFECTS])
def test_true_labels_pass_with_or_without_a_defect(view, defect):
    for seed in range(3):
        scan, truth = phantom(view, defect, seed=seed)
        assert quality(sampled(truth, 0.9), scan) == ("pass", ())


@pytest.mark.parametrize(
    ("view", "lost", "qc"),
    [
        ("4chv", ["spine"], "check"),
        ("4chv", ["rv"], "check"),  # Its valve is there.
        ("4chv", ["mitral_valve"], "check"),  # Its ventricle is of full size.
        ("4chv", ["la", "ra", "spine", "descending_aorta"], "fail"),
        ("3vtv", ["trachea"], "check"),
        ("3vtv", ["aorta", "pulmonary_artery"], "fail"),
        ("3vtv", OWN_STRUCTURES["3vtv"], "fail"),
    ],
)
def test_an_absence_that_no_defect_explains_does_not_pass(view, lost, qc):
    assert quality(without(phantom(view)[1], *lost)).qc == qc


def test_a_defect_explains_nothing_in_a_heart_that_is_called_normal():
    truth = phantom(defect="septal defect")[1]
    assert quality(replace(truth, diagnosis={"normal": 0.1, "abnormal": 0.9})).qc == "pass"
    qc, reasons = quality(replace(truth, diagnosis={"normal": 0.9, "abnormal": 0.1}))
    assert qc == "check" and "normal" not in " ".join(reasons)


def test_samples_that_disagree_do_not_pass():
    truth = phantom()[1]
    assert [quality(sampled(truth, dice)).qc for dice in (0.6, 0.8)] == ["fail", "check"]
    assert "mitral valve" in quality(sampled(truth, 0.95, mitral_valve=0.3)).qc_reasons[0]
    assert quality(sampled(without(truth, "spine"), 0.8)).qc == "fail"
    assert quality(sampled(chest(), 0.97)).qc == "pass"
    assert quality(sampled(chest(), 0.97, heart=0.85)).qc == "fail"


@pytest.mark.parametrize(
    ("labels", "qc", "words"),
    [
        (chest(disc(0, 0, 0)), "fail", "not found"),
        (chest(disc(85, 85, 15)), "fail", "size"),
        (chest(disc(150, 150, 35)), "fail", "within the thorax"),
        (chest(disc(70, 100, 25) | disc(130, 100, 20)), "fail", "pieces"),
        (chest(disc(100, 100, 45) & ~disc(120, 100, 35)), "fail", "no oval"),
        (chest(disc(50, 100, 30), disc(35, 100, 70)), "check", "edge"),
    ],
)
def test_what_is_no_heart_in_a_chest_does_not_pass(labels, qc, words):
    found = quality(labels)
    assert found.qc == qc and words in " ".join(found.qc_reasons)


def test_a_heart_of_twice_the_usual_size_passes():
    assert quality(chest(disc(92, 92, 56))).qc == "pass"


def test_swapped_ventricles_do_not_pass():
    truth = phantom()[1]
    swap = np.array([0, 2, 1, *range(3, 15)], np.uint8)
    assert quality(replace(truth, labels=swap[truth.labels])).qc == "check"


@pytest.mark.parametrize("view", ["3VT", "outflow tract"])
def test_another_stated_view_fails(view):
    assert quality(phantom("4chv")[1], view=view).qc == "fail"


def test_a_second_image_or_a_doppler_strip_does_not_pass():
    scan, truth = phantom()
    width, rng = scan.shape[0], np.random.default_rng(0)
    strip = np.arange(110) > 60 - 45 * np.sin(np.arange(width) / 12)[:, None].clip(0)
    strip = (strip * rng.integers(40, 255, strip.shape)).astype(np.uint8)[..., None, None]
    for axis, other in ((0, scan.data), (1, strip)):
        picture = np.concatenate([scan.data, other], axis)
        labels = replace(truth, labels=np.concatenate([truth.labels, 0 * other], axis))
        qc, reasons = quality(labels, Scan(picture))
        assert qc == "check" and "two parts" in reasons[0]


def test_a_loop_must_hold_a_well_segmented_beat():
    loop = beat(24)
    scan = Scan(phantom()[0].data.repeat(24, axis=3), frame_interval_ms=18)
    assert quality(loop, scan).qc == "pass"
    short = replace(loop, labels=loop.labels[..., 3:9]), replace(scan, data=scan.data[..., :6])
    assert "shorter than a heartbeat" in quality(*short).qc_reasons[0]
    loop.labels[..., 3:] = 0
    assert "Too few frames" in quality(loop, scan).qc_reasons[0]


@pytest.mark.parametrize(
    ("folder", "structures"), [("focus", ("thorax", "heart")), ("camus", ("lv", "myo", "la"))]
)
def test_real_images_pass_with_their_published_labels(real_data, folder, structures):
    verdicts = []
    for path in sorted((real_data / "echo" / folder).glob("images/*.png"))[::5]:
        labels = read_scan(path.parents[1] / "labels" / path.name).data
        verdicts.append(quality(Segmentation(labels, structures, (None,) * 3), read_scan(path)).qc)
    assert verdicts.count("pass") >= 0.9 * len(verdicts)
