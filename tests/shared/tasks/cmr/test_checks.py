from dataclasses import replace
from functools import cache

import nibabel
import numpy as np
import pytest

from fedheart.data.scans import Scan
from fedheart.study.clinic import Segmentation
from fedheart.study.quality import Evidence, quality_of
from fedheart.tasks.cmr.clinic import CLINIC
from fedheart.tasks.cmr.hospitals import HOSPITALS
from fedheart.tasks.cmr.phantoms import HEARTS, phantom_cine
from tests.hearts import LV, MYO, RV, STRUCTURES

SCANNER = HOSPITALS[0][0]
ED, ES = 0, 7
# Twenty frames: systole, early filling, diastasis and the atrial kick.
BEAT = np.interp(range(20), [ED, ES, 12, 17, 20], [0, 1, 0.3, 0.2, 0])


@cache
def cine():
    return phantom_cine("NOR", SCANNER, BEAT.tolist(), np.random.default_rng(0))


def scan_of(frames=slice(None), slices=slice(None), phase=None, **header):
    image, labels = (each[:, :, slices][..., frames].copy() for each in cine())
    scan = Scan(image, **{"spacing_mm": SCANNER.spacing_mm, "format": "nifti", **header})
    return scan, Segmentation(labels, STRUCTURES, scan.spacing_mm, phase)


def pair(**options):
    return [scan_of([t], phase=phase, **options) for t, phase in ((ED, "ed"), (ES, "es"))]


def judged(*exam, columns=None, images=True, key_frames=None):
    scans, drawn = zip(*exam, strict=True)
    findings = CLINIC.assess(drawn, columns or {}, {}, key_frames)
    evidence = Evidence(scans if images else (), drawn, columns or {}, findings, {})
    qc, reasons = quality_of(concern for check in CLINIC.checks for concern in check(evidence))
    return f"{qc}: {' '.join(reasons)}" if reasons else qc


def relabelled(exam, rv, myo, lv):
    values = np.array([0, rv, myo, lv], np.uint8)
    return [(scan, replace(drawn, labels=values[drawn.labels])) for scan, drawn in exam]


both_ways = pytest.mark.parametrize("images", [True, False], ids=["predicted", "labels"])


@both_ways
def test_whole_exams_pass(images):
    for exam in (pair(), pair()[:1], [scan_of()], [scan_of(slice(None, None, 2))]):
        assert judged(*exam, images=images) == "pass"


@pytest.mark.parametrize("diagnosis", HEARTS)
def test_no_disease_is_taken_for_a_fault(diagnosis):
    scanner = HOSPITALS[1][0]
    labels = phantom_cine(diagnosis, scanner, [0, 1], np.random.default_rng(1))[1]
    drawn = Segmentation(labels, STRUCTURES, scanner.spacing_mm)
    assert judged((None, drawn), images=False) == "pass"


@pytest.mark.parametrize("values", [(0, 0, LV), (RV, 0, 0), (RV, 0, LV), (0, MYO, LV)])
def test_an_expert_need_not_contour_everything(values):
    assert judged(*relabelled(pair(), *values), images=False) == "pass"


@both_ways
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("kept", "verdict", "end"),
    [(range(2, 9), "check", "base"), (range(4, 9), "fail", "base"), (range(6), "fail", "apex")],
)
def test_a_stack_that_ends_short_does_not_pass(kept, verdict, end, direction, images):
    found = judged(*pair(slices=list(kept)[::direction]), images=images)
    assert found.startswith(verdict) and f"short of the {end}" in found


def test_slices_may_lie_along_any_axis():
    def turned(scan, drawn):
        spacing_mm = scan.spacing_mm[::-1]
        return (
            replace(scan, data=scan.data.swapaxes(0, 2), spacing_mm=spacing_mm),
            replace(drawn, labels=drawn.labels.swapaxes(0, 2), spacing_mm=spacing_mm),
        )

    for slices in (slice(None), slice(3, None), [0, 1, 2, 2, *range(3, 9)]):
        exam = pair(slices=slices)
        assert judged(*(turned(*each) for each in exam)) == judged(*exam)


def test_one_slice_and_a_cropped_heart_do_not_pass():
    assert judged(scan_of(slices=[3])).startswith("fail: The LV is on only 1 of 1 slices")
    _, drawn = scan_of([ED])
    x, y, *_ = np.nonzero(drawn.labels)
    snug = drawn.labels[x.min() : x.max() + 1, y.min() : y.max() + 1]
    assert judged((None, replace(drawn, labels=snug)), images=False) == "pass"
    assert "edge of the image" in judged((None, replace(drawn, labels=snug[12:])), images=False)


@both_ways
@pytest.mark.parametrize("frames", [(2, 8), (0, 6), (0, 10), (6, 14), (8, 20), (5, 20)])
def test_part_of_a_beat_fails_with_no_header(frames, images):
    assert judged(scan_of(slice(*frames)), images=images).startswith("fail")


@pytest.mark.parametrize("frames", [(4, 10), (3, 12)])
def test_frames_that_loop_about_systole_do_not_pass(frames):
    assert "may miss ED or ES" in judged(scan_of(slice(*frames)))


def test_a_beat_may_start_anywhere_and_lose_its_last_frames():
    assert judged(scan_of(np.roll(range(20), 5))) == "pass"
    assert judged(scan_of(slice(18), frame_interval_ms=45, heart_period_ms=900)) == "pass"


@pytest.mark.parametrize(
    ("header", "verdict"),
    [
        ({"frame_interval_ms": 40, "heart_period_ms": 900}, "fail"),
        ({"frames_acquired": 25}, "fail"),
        ({"frame_interval_ms": 60, "heart_period_ms": 900}, "check"),
        ({"frame_interval_ms": 90, "heart_period_ms": 900, "frames_acquired": 20}, "pass"),
        ({"wrong_kind": "It is a T1 map."}, "fail: It is a T1 map."),
    ],
)
def test_the_header_counts_though_the_frames_loop(header, verdict):
    assert judged(scan_of(slice(None, None, 2), **header)).startswith(verdict)


def test_an_expert_labels_two_frames_of_a_cine():
    scan, drawn = scan_of()
    drawn.labels[..., np.setdiff1d(range(20), [ED, ES])] = 0
    assert judged((scan, drawn), images=False) == "pass"


def test_a_series_that_brightens_or_stands_still_is_no_cine():
    scan, drawn = scan_of()
    perfusion = replace(scan, data=scan.data * (0.3 + np.sin(np.linspace(0, np.pi, 20))))
    assert judged((perfusion, drawn)).startswith("fail: The blood's brightness")
    assert judged(scan_of([3] * 8)).startswith("fail: Neither ventricle")


def test_phases_that_cannot_be_right_do_not_pass():
    chosen = {"lv": {"ed": ED, "es": ES}, "rv": {"ed": ES, "es": ED}}
    assert "The RV is not clearly smaller" in judged(scan_of(), key_frames=chosen)


@both_ways
@pytest.mark.parametrize(
    ("spacing_mm", "verdict"),
    [
        ((1, 1, 10), "check: The spacing is exactly 1 mm"),
        ((1.6, 1.6, 1), "fail"),
        ((1, 1, 1), "fail"),
        ((1.6, 1.6, 20), "check: The LV is too long"),
    ],
)
def test_a_wrong_spacing_does_not_pass(spacing_mm, verdict, images):
    assert judged(*pair(spacing_mm=spacing_mm), images=images).startswith(verdict)


def test_dicom_may_truly_have_pixels_of_one_millimetre():
    assert judged(*pair(spacing_mm=(1, 1, 6.25), format="dicom")) == "pass"


@both_ways
def test_a_repeated_slice_does_not_pass(images):
    exam = pair(slices=[0, 1, 2, 3, 3, 4, 5, 6, 7, 8])
    for scan, _ in exam:  # A second breath-hold has its own noise.
        scan.data[:, :, 4] += np.random.default_rng(0).integers(-9, 10, (*scan.shape[:2], 1))
    assert judged(*exam, images=images).startswith("check: Slice 5 repeats slice 4")


def test_ed_and_es_must_cover_the_same_slices():
    assert "same slices" in judged(pair()[0], pair(slices=slice(1, None))[1])
    here = np.diag([*SCANNER.spacing_mm, 1])
    there = here + np.outer([0, 0, 10, 0], [0, 0, 0, 1])
    assert judged(*pair(affine=here)) == "pass"
    assert "same slices" in judged(pair(affine=here)[0], pair(affine=there)[1])


@pytest.mark.parametrize(
    ("values", "reason"),
    [((LV, MYO, RV), "swapped"), ((LV, 0, RV), "swapped"), ((RV, LV, MYO), "does not enclose")],
)
def test_labels_under_the_wrong_names_fail(values, reason):
    found = judged(*relabelled(pair(), *values), images=False)
    assert found.startswith("fail") and reason in found


def test_a_stack_that_is_not_in_the_short_axis_does_not_pass():
    scan, drawn = scan_of([ED])
    assert "stack of circles" in judged((scan, replace(drawn, spacing_mm=(1.1, 2.2, 10))))
    for z in range(scan.shape[2]):
        drawn.labels[:, :, z] = np.roll(drawn.labels[:, :, z], 6 * z - 18, axis=0)
    assert "stack of circles" in judged((scan, drawn))


def test_gaps_in_the_labels_do_not_pass():
    scan, drawn = scan_of()
    drawn.labels[:, :, 2, ED][drawn.labels[:, :, 2, ED] == LV] = 0
    drawn.labels[..., 12][drawn.labels[..., 12] == RV] = 0
    found = judged((scan, drawn), key_frames={v: {"ed": ED, "es": ES} for v in ("lv", "rv")})
    assert "The LV skips slice 3 at ED." in found and "RV is absent from 1 of 20" in found
    assert "order of the slices" in judged(*pair(slices=[0, 1, 6, 2, 3, 4, 5, 7, 8]))
    assert "No RV was found." in judged(*relabelled(pair(), 0, MYO, LV))


@pytest.mark.parametrize(("dice", "verdict"), [(0.9, "pass"), (0.8, "check"), (0.6, "fail")])
def test_the_samples_must_agree(dice, verdict):
    scan, drawn = scan_of()
    voxels = np.array([(drawn.labels == value).sum((0, 1)) for value in (RV, MYO, LV)])
    shared = voxels * np.array([dice, 0.95, 0.97])[:, None, None]
    sampled = replace(drawn, sample_voxels=np.stack([voxels] * 2), shared_voxels=shared)
    assert judged((scan, sampled)).startswith(verdict)


def test_the_size_of_the_heart_is_judged_against_the_body():
    infant = pair(spacing_mm=(0.7, 0.7, 4.4))
    assert "implausibly small" in judged(*infant)
    assert judged(*infant, columns={"height_cm": "62", "weight_kg": "6"}) == "pass"
    assert "pounds" in judged(*pair(), columns={"height_cm": "170", "weight_kg": "154"})


def test_experts_whole_stacks_pass_and_their_cut_ones_do_not(real_data):
    passed = []
    for folder in sorted((real_data / "cmr/acdc").glob("patient*"))[::3]:
        files = list(map(nibabel.load, sorted(folder.glob("*_gt.nii.gz"))))
        labels = np.stack([np.asarray(file.dataobj, np.uint8) for file in files], axis=-1)
        spacing_mm = list(map(float, files[0].header.get_zooms()))
        stacks = labels, labels[:, :, 2:], labels[:, :, :-2]
        exams = [(None, Segmentation(stack, STRUCTURES, spacing_mm)) for stack in stacks]
        passed.append([judged(exam, images=False) == "pass" for exam in exams])
    whole, *cut = np.mean(passed, axis=0)
    assert whole >= 0.75 and max(cut) <= 0.15
