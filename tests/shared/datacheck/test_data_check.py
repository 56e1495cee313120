import numpy as np
import pytest

from fedheart.datacheck import check_data
from tests.scan_files import AFFINE, LABELS, heart, noise, pairs, save

SWAPPED = {"lv": 1, "myo": 2, "rv": 3}


def test_each_planted_fault_is_found_and_nothing_else(tmp_path):
    folder = pairs(tmp_path / "data", "sound", "copy", "twin", "empty", "cut", "metres", "tiny")
    save(folder / "images" / "copy.nii.gz", noise(seed=0)[::-1].astype(np.float32))
    save(folder / "images" / "twin.nii.gz", noise(seed=0))
    save(folder / "labels" / "empty.nii.gz", heart() * 0)
    (folder / "images" / "cut.nii.gz").write_bytes(b"\x1f\x8b")
    for name, scale in (("metres", 1e-3), ("tiny", 0.5)):
        for kind, data in (("images", noise(seed=len(name) + 10)), ("labels", heart())):
            save(folder / kind / f"{name}.nii.gz", data, AFFINE * [scale, scale, scale, 1])
    (folder / "cases.csv").write_text(
        "case,split,diagnosis\ncopy,train,<b>DCM\nsound,train,\ntwin,test,\n"
    )

    check = check_data(folder, LABELS, report := tmp_path / "data.html")
    assert {(finding.case, finding.kind) for finding in check.findings} == {
        ("sound", "duplicate"),
        ("twin", "leak"),
        ("empty", "empty"),
        ("metres", "spacing"),
        ("metres", "volume"),
        ("tiny", "volume"),
    }
    assert (check.usable, [name for name, _ in check.left_out]) == (6, ["cut"])
    assert any("cut.nii.gz is damaged" in line for line in check.summary())
    page = report.read_text()
    assert page.count("data:image/jpeg") == 6 and "&lt;b&gt;DCM" in page and "://" not in page
    assert report.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("label_values", "pair"),
    [
        (SWAPPED, "lv and rv"),
        ({"lv": 1, "wall": 2, "rv": 3}, "lv and rv"),
        ({"rv": 1, "lv": 2, "myo": 3}, "lv and myo"),
    ],
)
def test_swapped_values_are_noticed(tmp_path, label_values, pair):
    (finding,) = check_data(
        pairs(tmp_path / "data", "a"), label_values, tmp_path / "data.html"
    ).findings
    assert f"{pair} look swapped" in finding.message


def test_acdc_raises_no_alarm_until_its_ventricles_are_swapped(real_data, tmp_path):
    folder, report = real_data / "cmr" / "acdc", tmp_path / "data.html"
    check = check_data(folder, None, report)
    assert check.usable == 2 * len(list(folder.iterdir()))
    assert not check.findings and not check.left_out
    assert [f.kind for f in check_data(folder, SWAPPED, report).findings] == [
        "swapped"
    ] * check.usable
