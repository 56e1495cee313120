"""The opt-out list as people type it, and what the site says of each line."""

import pytest

from fedheart.data.cases import index_cases
from fedheart_client.opt_out import OptOuts, enforce, opt_out, read_opt_outs
from fedheart_client.site import Site
from tests.scan_files import heart, noise, save

PATIENTS = ["MRN77", "MRN7701", "MRN7702", "MRN7703", "MRN77020", "12", "p7", "9434765919"]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("MRN7701 Smith", "MRN7701"),
        ("Smith MRN7701", "MRN7701"),
        ("MRN7701_Smith", "MRN7701"),
        ("MRN7701_20240105.dcm", "MRN7701"),
        ("Smith_MRN7701", "MRN7701"),
        ("Smith^John^MRN7701", "MRN7701"),
        ("MRN7701 (Smith, J.) 2024-12-01", "MRN7701"),
        ("MRN7701 bed 12", "MRN7701"),
        ("12. MRN7701", "MRN7701"),
        ("- MRN7701.", "MRN7701"),
        ("MRN7701 # the mother of MRN7702", "MRN7701"),
        ("MRN 7702", "MRN7702"),
        ("mrn: 7702 Jones", "MRN7702"),
        ("MRN #007702", "MRN7702"),
        ("MRN\u00a07702", "MRN7702"),
        ("MRN\u20137702", "MRN7702"),
        ("MRN 77 02", "MRN7702 MRN77"),
        ("7702", "MRN7702"),
        ("7702.0", "MRN7702"),
        ('"7,702"', "MRN7702"),
        ("\uff2d\uff32\uff2e\uff17\uff17\uff10\uff12", "MRN7702"),
        ("MRN\u0667\u0667\u0660\u0662", "MRN7702"),
        ("MRN7703_ed.nii.gz", "MRN7703"),
        ("MRN7703_ES_labels.NII.GZ", "MRN7703"),
        ("MRN7703_0000.nii.gz", "MRN7703"),
        ("/data/cmr/images/MRN7703_frame01.nrrd", "MRN7703"),
        ("D:\\scans\\MRN7703\\cine.dcm", "MRN7703"),
        ("MRN77\u200b03", "MRN7703"),
        ("\u200eM\u00adRN7703\ufeff", "MRN7703"),
        ("MRN7701 MRN7702", "MRN7701 MRN7702"),
        ("MRN 77", "MRN77"),
        ("12 Smith", "12"),
        ("Smith 12 01/12/2024", "12"),
        ("P007", "p7"),
        ("p7_ed.nii.gz", "p7"),
        ("NHS 943 476 5919", "9434765919"),
        ("MRN770", ""),
        ("77", ""),
        ("7", ""),
        ("ABC7702", ""),
        ("MRN", ""),
    ],
)
def test_a_line_keeps_out_whom_it_means_and_no_one_else(line, meant):
    patients = OptOuts.of([line])
    assert {patient for patient in PATIENTS if patient in patients} == set(meant.split())


@pytest.fixture
def site(tmp_path):
    for seed, name in enumerate(("MRN7701", "MRN7702", "MRN7703", "scan_a")):
        save(tmp_path / "data" / "images" / f"{name}.nii.gz", noise(seed=seed))
        save(tmp_path / "data" / "labels" / f"{name}.nii.gz", heart())
    (tmp_path / "data" / "cases.csv").write_text("case,patient\nscan_a,Q5\n")
    (tmp_path / "site.toml").write_text(
        '[datasets.local]\npath = "data"\nlabels = { rv = 1, myo = 2, lv = 3 }\n'
    )
    return Site(tmp_path)


def test_each_doubtful_line_is_named(site):
    lines = ["patient;note", "MRN7701;asked", "", "# by letter", "MRN 7702", "MRN 77", "MNR7703"]
    (site.path / "opt-out.txt").write_text("\n".join([*lines, "MRN7701 MRN9999"]))
    loose, short, misspelt, half = site.opt_out_notes()
    assert loose == "opt-out.txt, line 5, 'MRN 7702' is taken to mean 'MRN7702'."
    assert "line 6, 'MRN 77' matches no patient" in short
    assert "matches no patient" in misspelt and "The nearest is 'MRN7703'" in misspelt
    assert "'MRN9999' matches no patient" in half
    assert "several patients" in site.opt_out_notes("MRN7701 MRN7702")[0]
    assert site.opt_out_notes("MRN7703") == []


def test_the_name_of_a_scan_keeps_out_its_patient(site):
    opt_out(site.path, "scan_a.nii.gz\u200b")
    index = index_cases(site.path / "data", {"rv": 1, "myo": 2, "lv": 3})
    assert read_opt_outs(site.path).among(index) == {"Q5"}
    assert "is taken to mean 'Q5'" in site.opt_out_notes()[0]


def test_a_list_that_is_deleted_is_in_the_audit_log(site):
    site.opt_out("MRN7701")
    (site.path / "opt-out.txt").unlink()
    enforce(site.path)
    assert [entry.kind for entry in site.audit()] == ["opted-out", "opt-outs-removed"]
