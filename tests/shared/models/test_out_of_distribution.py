import html
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fedheart import Scan, read_scan, unfamiliar
from fedheart.cli.predict import predict
from fedheart.core.metric_sums import sums_of
from fedheart.models.out_of_distribution import calibration_of
from fedheart.study.fingerprint import Geometry
from tests import dicom_files
from tests.hearts import beating, image_of, save_cine, thresholds
from tests.learning import scan_of
from tests.scan_files import save

MODEL = thresholds(geometry=Geometry(shape=(220, 240, 9), spacing_mm=(1.5, 1.5, 9)))
IMAGE = image_of(beating()[..., 0])


def signs(scan):
    return " ".join(unfamiliar(MODEL, [MODEL.predict(scan)]))


@pytest.mark.parametrize("spacing_mm", [(2, 2, 10), (0.7, 0.7, 5)])
def test_an_ordinary_stack_raises_no_warning_whichever_way_it_lies(spacing_mm):
    assert signs(scan_of(IMAGE, spacing_mm)) == ""
    assert signs(scan_of(IMAGE.T, spacing_mm[::-1])) == ""


def test_geometry_unlike_the_training_scans_is_named():
    assert "1 × 1 × 1 mm" in signs(scan_of(IMAGE, (1, 1, 1)))
    frame = signs(Scan(IMAGE[:, :, 2:3, None]))
    assert "one image" in frame and "does not state its voxel size" in frame


@pytest.mark.parametrize(("modality", "warns"), [("MR", False), ("CT", True)])
def test_another_modality_is_named(modality, warns, tmp_path):
    dicom_files.export(dicom_files.cine(IMAGE[..., None], Modality=modality), tmp_path)
    assert ("modality is" in signs(read_scan(tmp_path))) == warns


def test_doubt_is_judged_against_the_validation_patients():
    prediction = MODEL.predict(scan_of(IMAGE, (2, 2, 10)))

    def signs_at(doubt, *validation):
        calibration = calibration_of(MODEL.plan, sums_of({"doubt": d} for d in validation))
        unsure = replace(prediction, uncertainty=doubt * (prediction.labels > 0))
        return " ".join(unfamiliar(replace(MODEL, calibration=calibration), [unsure]))

    assert signs_at(0.2, 0.09, 0.1, 0.11) == ""
    assert "4.0 times as unsure" in signs_at(0.4, 0.09, 0.1, 0.11)
    assert signs_at(0.4, 0.01, 0.01, 0.28) == ""  # They varied as much themselves.
    assert signs_at(0.4) == "" and "unsure" in signs_at(1.1)
    nothing = replace(prediction, labels=np.zeros_like(prediction.labels))
    assert unfamiliar(MODEL, [nothing]) == ("The model found none of its structures.",)


def test_the_warning_is_in_the_terminal_the_json_and_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("fedheart.models.model.load_model", lambda *_: MODEL)
    scans = [
        save_cine(tmp_path / "usual.nii.gz"),
        save(tmp_path / "odd.nii.gz", IMAGE, np.eye(4)),
    ]
    predict(None, scans, tmp_path / "out", json=True)
    printed = capsys.readouterr()
    cases = {case["name"]: case for case in json.loads(printed.out)["cases"]}
    assert cases["usual"]["warnings"] == [] and cases["odd"]["qc"] != "pass"
    warning = cases["odd"]["warnings"][0]
    assert warning in printed.err
    assert warning in html.unescape(Path(cases["odd"]["report"]).read_text())
