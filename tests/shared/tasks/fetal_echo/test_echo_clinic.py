import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import ellipe
from sklearn.linear_model import LogisticRegression

from fedheart.core.metric_sums import sums_of
from fedheart.study.clinic import Comparison, Segmentation
from fedheart.tasks.fetal_echo.anatomy import OWN_STRUCTURES, STRUCTURES, view_named
from fedheart.tasks.fetal_echo.clinic import CLINIC
from fedheart.tasks.fetal_echo.phantoms.chest import DEFECTS
from tests.fetal_echo import beat, names_in, phantom


def assess(scan, key_frames=None, **columns):
    findings = CLINIC.assess([scan], columns, {}, key_frames)
    return findings, {each.key: each.value for each in (*findings.measures, *findings.verdicts)}


def ellipse(a_mm, b_mm, angle, spacing_mm, centre_mm=0):
    x, y = (np.indices((300, 300)).T * spacing_mm - np.multiply(150, spacing_mm)).T
    turned = (x - centre_mm + 1j * y) * np.exp(1j * angle)
    return np.hypot(turned.real / a_mm, turned.imag / b_mm) < 1


@given(st.floats(8, 20), st.floats(3, 8), st.floats(0, math.pi), st.floats(0.15, 0.3))
def test_sizes_are_those_of_an_ellipse_at_any_angle_and_pixel_shape(a, b, angle, y_mm):
    labels = ellipse(a, b, angle, (0.2, y_mm)).astype(np.uint8)[..., None, None]
    _, values = assess(Segmentation(labels, ["lv"], (0.2, y_mm, None)))
    assert values["lv_area_mm2"] == pytest.approx(math.pi * a * b, rel=0.02)
    a_pixel_at_each_end = 2 * max(0.2, y_mm)
    assert values["lv_length_mm"] == pytest.approx(2 * a, abs=a_pixel_at_each_end)
    assert values["lv_width_mm"] == pytest.approx(2 * b, abs=a_pixel_at_each_end)


@pytest.mark.parametrize("centre_mm", [0, 15])
def test_the_cardiothoracic_ratios_take_the_thorax_with_its_heart(centre_mm):
    """At 15 mm the heart reaches the chest wall, so it is no hole in the thorax."""
    heart, thorax = ellipse(13, 9, 0, (0.2, 0.2), centre_mm), ellipse(28, 22, 0, (0.2, 0.2))
    labels = np.where(heart, 2, thorax).astype(np.uint8)[..., None, None]
    findings, values = assess(Segmentation(labels, ["thorax", "heart"], (None,) * 3))
    girths = [a * ellipe(1 - (b / a) ** 2) for a, b in ((13, 9), (28, 22))]
    assert values["cardiothoracic_area_ratio"] == pytest.approx(13 * 9 / (28 * 22), rel=0.01)
    assert values["cardiothoracic_diameter_ratio"] == pytest.approx(9 / 22, rel=0.02)
    assert values["cardiothoracic_circumference_ratio"] == pytest.approx(
        girths[0] / girths[1], rel=0.01
    )
    assert not [measure for measure in findings.measures if "mm" in measure.unit + measure.key]
    assert "scale is unknown" in findings.flags[0]


@pytest.mark.parametrize(
    ("view", "defect", "lacking"),
    [
        ("4chv", None, "none"),
        ("3vtv", None, "none"),
        ("4chv", "hypoplastic left heart", "mitral_valve"),
        ("4chv", "tricuspid atresia", "tricuspid_valve"),
        ("4chv", "septal defect", "interatrial_septum"),
        ("3vtv", "common trunk", "pulmonary_artery"),
    ],
)
def test_the_view_is_proposed_and_what_it_lacks_is_named(view, defect, lacking):
    _, truth = phantom(view, defect)
    assert names_in(truth.labels) == {*OWN_STRUCTURES[view], "spine"} - {lacking}
    _, values = assess(truth)
    assert (values["view"], values["not_found"]) == (view, lacking)
    assert assess(replace(truth, unlearnt=frozenset([lacking])))[1]["not_found"] == "none"


def test_a_stated_view_wins_and_a_disagreement_is_flagged():
    findings, values = assess(phantom("4chv")[1], view="Three-vessel trachea")
    assert values["view"] == "3vtv"
    assert values["not_found"] == "pulmonary_artery, aorta, svc, trachea"
    assert any("four-chamber" in flag for flag in findings.flags)


@pytest.mark.parametrize(
    ("text", "view"),
    [
        ("4CH", "4chv"),
        ("A4C", "4chv"),
        ("four chamber view", "4chv"),
        ("3VT", "3vtv"),
        ("2CH", None),
    ],
)
def test_views_are_known_by_their_usual_names(text, view):
    assert view_named(text) == view


def test_key_frames_are_systole_and_diastole_among_the_frames_that_show_the_view():
    _, loop = phantom(squeezes=[0.5, 0, 0.4, 1, 0.6, 0.5, 0.5])
    drifted = loop.labels[..., 5]
    drifted[drifted == 1] = 0  # The smallest ventricles of all, but out of the plane.
    loop.labels[..., 6] = phantom("3vtv")[1].labels[..., 0]
    findings, values = assess(loop)
    assert findings.key_frames == {"heart": {"measured": 3, "diastole": 1}}
    areas = (loop.labels == 1).sum((0, 1, 2))
    assert values["lv_area_change_pct"] == pytest.approx(100 * (1 - areas[3] / areas[1]))
    assert assess(loop, {"heart": {"measured": 2}})[1]["lv_area_px2"] == areas[2]
    assert assess(loop, view="3vtv")[0].key_frames == {"heart": {"measured": 6}}


def test_a_length_does_not_span_islands():
    body, island = ellipse(10, 5, 0, (0.2, 0.2), -15), ellipse(4, 3, 0, (0.2, 0.2), 20)
    labels = (body | island).astype(np.uint8)[..., None, None]
    _, values = assess(Segmentation(labels, ["lv"], (0.2, 0.2, None)))
    assert values["lv_length_mm"] == pytest.approx(20, abs=0.4)


def shrink(frame, *values):
    for value in values:
        frame[(frame == value) & ~ndimage.binary_erosion(frame == value, iterations=4)] = 0


def leak(frame):
    frame[ndimage.binary_dilation(frame == 1, iterations=14) & (frame == 0)] = 1


def cut_in_two(frame):
    middle = int(np.argwhere(frame == 1)[:, 0].mean())
    frame[middle : middle + 2][frame[middle : middle + 2] == 1] = 0


@pytest.mark.parametrize("frames", [8, 24])
@pytest.mark.parametrize(
    "damage", [lambda frame: shrink(frame, 1), lambda frame: shrink(frame, 1, 2), leak]
)
def test_badly_segmented_frames_are_no_key_frames(frames, damage):
    loop = beat(frames)
    for frame in range(frames // 4, frames // 4 + frames // 8):
        damage(loop.labels[:, :, 0, frame])
    assert assess(loop)[0].key_frames == {"heart": {"measured": frames // 2, "diastole": 0}}


def test_a_systole_in_pieces_gives_way_to_its_neighbour():
    loop = beat(24)
    cut_in_two(loop.labels[:, :, 0, 12])
    assert assess(loop)[0].key_frames["heart"]["measured"] in (11, 13)


def test_a_frame_whose_heart_or_thorax_is_wrong_is_not_measured():
    sizes = [(12, 22), (11.6, 22), (12.1, 15), (11, 22), (16, 22), (11.3, 22), (11.8, 22)]
    frames = [sum(ellipse(mm, mm, 0, (0.2, 0.2)).astype(np.uint8) for mm in pair) for pair in sizes]
    loop = Segmentation(np.stack(frames, -1)[:, :, None], ["thorax", "heart"], (None,) * 3)
    assert assess(loop)[0].key_frames == {"heart": {"measured": 0}}


def test_ratios_are_those_of_diastole_and_sizes_those_of_systole():
    widths = [(6, 6), (5.5, 5.2), (5, 4.4), (4.5, 3.6), (5, 4.4), (5.5, 5.2)]
    frames = [
        ellipse(10, lv, 0, (0.2, 0.2), -12) + 2 * ellipse(10, rv, 0, (0.2, 0.2), 12)
        for lv, rv in widths
    ]
    labels = np.stack(frames, -1)[:, :, None].astype(np.uint8)
    loop = Segmentation(labels, ["lv", "rv"], (0.2, 0.2, None))
    _, values = assess(loop)
    assert values["rv_to_lv_width_ratio"] == values["rv_to_lv_area_ratio"] == pytest.approx(1)
    assert values["rv_width_mm"] == pytest.approx(7.2, abs=0.4)
    chosen = assess(loop, {"heart": {"diastole": 3}})[1]
    assert chosen["rv_to_lv_area_ratio"] == pytest.approx(0.8, abs=0.02)
    still = assess(replace(loop, labels=labels[..., 3:4], phase="es"))[0]
    assert not [measure for measure in still.measures if measure.headline]


def test_a_normal_result_is_limited_to_its_view():
    findings, values = assess(phantom("4chv")[1])
    assert values["not_assessed"] == "3vtv"
    assert "four-chamber view alone" in findings.titles["normal"]


def test_a_scan_with_no_labels_has_no_view_no_measures_and_no_features():
    empty = Segmentation(np.zeros((8, 8, 1, 3), np.uint8), STRUCTURES, (0.2, 0.2, None))
    findings, values = assess(empty)
    assert (values["view"], findings.measures) == ("undetermined", ())
    assert "Nothing was found" in findings.flags[0]
    assert CLINIC.features([empty], {}) is None


def test_the_features_tell_abnormal_hearts_from_normal_ones():
    defects = [None, None, *DEFECTS] * 2
    exams = [[phantom(v, d, seed=n)[1] for v in OWN_STRUCTURES] for n, d in enumerate(defects)]
    features = [CLINIC.features(exam, {}) for exam in exams]
    abnormal = [defect is not None for defect in defects]
    fitted = LogisticRegression(C=10).fit(features[:6], abnormal[:6])
    assert fitted.predict(features[6:]).tolist() == abnormal[6:]


def test_the_papers_dice_is_over_the_images_that_have_the_structure():
    whole, lacking = phantom()[1], phantom(defect="hypoplastic left heart")[1]
    invented = lacking.labels.copy()
    invented[:4, :4] = STRUCTURES.index("mitral_valve") + 1
    pairs = [(whole, whole), (replace(lacking, labels=invented), lacking)]
    rows = [
        CLINIC.metrics([Comparison(ours, theirs.labels[..., 0], frozenset(STRUCTURES))], {}, {})
        for ours, theirs in pairs
    ]
    sums = sums_of(rows)
    assert set(sums) <= CLINIC.metric_names(STRUCTURES)
    assert (sums["echo/dice/mitral_valve"].n, sums["echo/dice/mitral_valve"].mean) == (1, 1)
    assert (sums["echo/check/view"].mean, sums["echo/check/absence"].mean) == (1, 0)
    overlap, ratios, _ = CLINIC.tables(sums)
    assert overlap.rows[-1][2] == "1.000"
    assert {row[3] for row in ratios.rows} == {"0.000"}
