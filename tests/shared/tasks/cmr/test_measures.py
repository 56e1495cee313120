import math
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedheart.core.errors import FedheartError
from fedheart.study.clinic import Segmentation
from fedheart.tasks.cmr.clinic import CLINIC
from fedheart.tasks.cmr.clinic.label_files import read_exam
from fedheart.tasks.cmr.clinic.walls import wall_thickness_mm
from tests.commands import fedheart, fedheart_json
from tests.hearts import LV, MYO, STRUCTURES, beating, counted
from tests.scan_files import save

BODY = {"height_cm": "180", "weight_kg": "80"}  # 2 m²
VALUES = {"rv": 1, "myo": 2, "lv": 3}


def measured(*exam, columns=BODY, **options):
    findings = CLINIC.assess(exam, columns, {}, **options)
    return {measure.key: measure.value for measure in findings.measures}, findings


def test_each_ventricle_has_its_own_phases():
    cine = counted(lv=[150, 140, 60, 70], rv=[170, 180, 100, 90], myo=[100, 110, 120, 130])
    values, findings = measured(cine)
    assert findings.key_frames == {"lv": {"ed": 0, "es": 2}, "rv": {"ed": 1, "es": 3}}
    assert values == pytest.approx(
        {
            "lv_edv_ml": 150,
            "lv_esv_ml": 60,
            "lv_sv_ml": 90,
            "lv_ef_pct": 60,
            "rv_edv_ml": 180,
            "rv_esv_ml": 90,
            "rv_sv_ml": 90,
            "rv_ef_pct": 50,
            "lv_edvi_ml_m2": 75,
            "lv_esvi_ml_m2": 30,
            "lv_svi_ml_m2": 45,
            "rv_edvi_ml_m2": 90,
            "rv_esvi_ml_m2": 45,
            "rv_svi_ml_m2": 45,
            "lv_mass_g": 105,
            "lv_massi_g_m2": 52.5,
            "bsa_m2": 2,
        }
    )


def test_frames_without_the_ventricle_are_not_systole():
    values, _ = measured(counted(lv=[0, 150, 0, 60, 80], rv=[0, 150, 0, 60, 0]))
    assert values["lv_ef_pct"] == values["rv_ef_pct"] == pytest.approx(60)


def test_one_frame_gives_volumes_and_no_function():
    frame = counted(lv=[150], rv=[160])
    values, _ = measured(frame)
    assert {k: v for k, v in values.items() if v} == {
        "lv_volume_ml": 150,
        "rv_volume_ml": 160,
        "bsa_m2": 2,
    }
    values, _ = measured(replace(frame, phase="es"))
    assert (values["lv_esv_ml"], values["lv_edv_ml"], values["lv_ef_pct"]) == (150, None, None)


def test_unknown_spacing_gives_ejection_fraction_alone():
    values, findings = measured(counted(lv=[150, 60], spacing_mm=(1, 1, None)), columns={})
    assert {key: value for key, value in values.items() if value} == {"lv_ef_pct": 60}
    assert not findings.curves_ml


@pytest.mark.parametrize("phases", [{"ed": 1, "es": 0}, {"ed": 1, "es": 1}])
def test_phases_that_cannot_be_right_give_no_ejection_fraction(phases):
    values, _ = measured(counted(rv=[150, 60]), key_frames={"rv": phases})
    assert values["rv_ef_pct"] is None


def test_a_height_and_weight_from_two_sources_that_do_not_fit_index_nothing():
    columns = {"height_cm": "65", "weight_kg": "49", "sex": "female", "rv_wall_motion": "akinesia"}
    values, findings = measured(counted(lv=[130, 50], rv=[130, 50]), columns=columns)
    assert values["bsa_m2"] is values["rv_edvi_ml_m2"] is None
    (grade,), (flag,) = findings.verdicts, findings.flags
    assert (grade.value, grade.missing) == ("undetermined", ("height_cm", "weight_kg"))
    assert "inches (165 cm)" in flag


def test_the_findings_name_their_methods():
    methods = " ".join(measured(counted(lv=[150, 60]))[1].methods)
    assert all(word in methods for word in ("2010", "Mosteller", "Papillary"))


@given(st.permutations(range(3)), st.booleans())
def test_the_order_and_direction_of_axes_change_nothing(order, reverse):
    labels, spacing_mm = beating(), np.array([1.8, 2.0, 10.0])
    plain = Segmentation(labels, STRUCTURES, spacing_mm.tolist())
    turned = labels[:, :, :: -1 if reverse else 1].transpose(*order, 3)
    other = Segmentation(turned, STRUCTURES, spacing_mm[order].tolist())
    values, findings = measured(other)
    assert values == pytest.approx(measured(plain)[0])
    assert (findings.landmarks[0].name, findings.landmarks[0].slice) == ("ED base", 1 + 3 * reverse)
    np.testing.assert_allclose(CLINIC.features([other], {}), CLINIC.features([plain], {}), atol=0.2)


def test_wall_thickness_is_that_of_the_annulus():
    x, y = np.indices((200, 100)) * np.array([0.5, 1])[:, None, None] - 50.2
    labels = np.select([np.hypot(x, y) < 25, np.hypot(x, y) < 34], [LV, MYO]).astype(np.uint8)
    scan = Segmentation(labels[..., None, None], STRUCTURES, (0.5, 1, 8))
    np.testing.assert_allclose(wall_thickness_mm(scan, 0), 9, atol=0.25)


def test_features_need_only_the_lv_at_two_phases():
    features = CLINIC.features([counted(lv=[1900, 1000])], {})
    named = dict(zip(CLINIC.feature_names, features, strict=True))
    assert named["lv_edvi_ml_m2"] == 3 and named["rv_ef_pct"] == named["wall_sd_es_mm"] == 0
    assert CLINIC.features([counted(lv=[150], rv=[150])], BODY) is None


@pytest.fixture
def files(tmp_path):
    """An ellipsoid that loses a fifth of each radius, with the label values of M&Ms."""
    x, y, z = np.indices((80, 70, 60)) * np.array([1, 1.2, 2])[:, None, None, None]
    radius = np.sqrt(((x - 40) / 30) ** 2 + ((y - 42) / 28) ** 2 + ((z - 60) / 45) ** 2)
    frames = np.stack([radius < 1, radius < 0.8], axis=-1).astype(np.uint8)
    contents = {"ed": frames[..., 0], "es": frames[..., 1], "cine": frames}
    affine = np.diag([1, 1.2, 2, 1])
    return {name: save(tmp_path / f"{name}.nii", data, affine) for name, data in contents.items()}


@pytest.mark.parametrize("names", [["cine"], ["ed", "es"], ["es", "ed"]])
def test_the_command_measures_an_ellipsoid(files, names):
    found = fedheart_json("measure", *map(files.get, names), "--labels", "lv=1,myo=2,rv=3")
    assert found["lv_edv_ml"] == pytest.approx(4 / 3 * math.pi * 30 * 28 * 45 / 1000, rel=0.005)
    assert found["lv_ef_pct"] == pytest.approx(100 * (1 - 0.8**3), abs=0.3)
    assert found["lv_mass_g"] is found["rv_ef_pct"] is found["rv_edvi_ml_m2"] is None
    assert found["tfc"] == "undetermined"


def test_the_command_explains_a_height_in_metres(files):
    done = fedheart("measure", files["cine"], "--labels", "lv=1", "--height-cm", "1.8", ok=False)
    assert "Give it in cm" in done.stderr


@pytest.mark.parametrize(
    ("names", "values", "message"),
    [
        (["ed", "es", "cine"], VALUES, "Got 3 label files"),
        (["ed", "ed"], VALUES, "given twice"),
        (["ed", "cine"], VALUES, "holds 2 frames"),
        (["cine"], {"lv": 2}, "no name: 1"),
        (["cine"], {}, "--labels"),
    ],
)
def test_files_that_are_no_exam_are_refused(files, names, values, message):
    with pytest.raises(FedheartError, match=message):
        read_exam([files[name] for name in names], values)


def test_real_patients_have_their_pixdim_volumes_and_their_base_first(real_data):
    for folder in sorted((real_data / "cmr/acdc").glob("patient*"))[::7]:
        paths = sorted(folder.glob("*_gt.nii.gz"))
        values, findings = measured(*read_exam(paths, VALUES))
        ed = nibabel.load(paths[0])
        ml = np.count_nonzero(ed.get_fdata() == LV) * np.prod(ed.header["pixdim"][1:4]) / 1000
        assert values["lv_edv_ml"] == pytest.approx(ml)
        assert findings.landmarks[0].slice < findings.landmarks[2].slice
