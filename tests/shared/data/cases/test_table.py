import numpy as np
import openpyxl
import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.cases import index_cases, load_case
from fedheart.data.cases.table import read_table
from tests.scan_files import LABELS, heart, noise, pairs, save

CLEAN = "patient,sex,height_cm,split,centre\n007,female,165.5,validation,Zürich\n008,,180,,\n"
ROWS = [
    {
        "patient": "007",
        "sex": "female",
        "height_cm": "165.5",
        "split": "validation",
        "centre": "Zürich",
    },
    {"patient": "008", "height_cm": "180"},
]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", "\t").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",")).encode(),
        ("Our patients, 2024\n\n" + CLEAN.replace("\n", "\n,,,,\n")).encode(),
        "Patient ID, Sex ,Height (cm),SPLIT,Centre,\n"
        '007, F,"165,5",Val,Zürich,\n008,N/A,180 cm'.encode(),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    (path := tmp_path / "cases.csv").write_bytes(content)
    assert read_table(path) == ROWS


@pytest.mark.parametrize("patient", ["Ω7", "ΑΒΓ-12", "Иванов", "пац_7", "Ø", "李7"])
def test_an_identifier_in_any_script_is_read_as_written(tmp_path, patient):
    (path := tmp_path / "cases.csv").write_bytes(f"case,patient\na,{patient}\n".encode())
    assert read_table(path) == [{"case": "a", "patient": patient}]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16", "utf-16-le"])
def test_a_table_in_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    (path := tmp_path / "cases.csv").write_bytes("case,patient\na,Иванов\n".encode(encoding))
    with pytest.raises(FedheartError, match=r'cases\.csv is not UTF-8 text.*"CSV UTF-8"'):
        read_table(path)


def test_a_workbook_reads_as_it_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    sheet = book.create_sheet()
    for row in (
        ["Cohort"],
        [],
        list(ROWS[0]),
        [7, "F", 165.5, "val", "Zürich"],
        ["008", None, 180.0],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(path := tmp_path / "cases.xlsx")
    assert read_table(path) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("case,height_cm\na,1.75", r"row 2: height_cm is '1\.75'\. Give it in cm"),
        ("case,weight_kg\na,75000", "weight_kg is '75000'"),
        ("case,sex\n\na,1", "row 3: sex is '1'"),
        ("case,split\na,holdout", "train or validation or test"),
        ("case,phase\na,0", "from 1"),
        ("case,height_cm\na,175,5", "more cells than the header"),
        ("case,height,height_cm\na,170,171", "two columns mean 'height_cm'"),
        ('case,note\na,"tall\nb,short', "row 2 opens a quote"),
        ("name,age\na,3", "no header row"),
        ("case,sex\nz,f", "No row .* matches a scan"),
        ("case,patient,split\na,p,train\nb,p,test", "in two splits"),
        ("patient,sex\na,f\na,m", "two values of sex"),
        ("case,sex\na,f\na,m\nb,f\nb,m", "several cases have this name"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, content, message):
    (pairs(tmp_path, "a", "b") / "cases.csv").write_text(content)
    with pytest.raises(FedheartError, match=message):
        index_cases(tmp_path, LABELS)


def test_a_row_finds_its_files_after_a_spreadsheet_dropped_the_zeros(tmp_path):
    (pairs(tmp_path, "007_ED", "007_ES") / "cases.csv").write_text("patient,sex\n7,f\n9,m\n")
    index = index_cases(tmp_path, LABELS)
    assert [(case.patient, case.columns["sex"]) for case in index.cases] == [("007", "female")] * 2
    assert [name for name, _ in index.left_out] == ["9"]


def test_the_table_says_whose_scan_it_is_and_one_row_s_split_holds_for_the_patient(tmp_path):
    (pairs(tmp_path, "a", "b", "c") / "Cases.CSV").write_text(
        "case,patient,split\na,007,test\nb.nii.gz,007,\n"
    )
    index = index_cases(tmp_path, LABELS)
    assert [(case.patient, case.split) for case in index.cases] == [("007", "test")] * 2
    assert [name for name, _ in index.left_out] == ["c"]


def test_a_table_may_list_any_files(tmp_path):
    for patient in "ab":
        save(tmp_path / "scans" / patient / "mr.nii", noise())
        save(tmp_path / "scans" / patient / "drawn.nii", heart())
    (tmp_path / "cases.csv").write_text(
        "image,label\nscans\\a\\mr.nii,scans\\a\\drawn.nii\nscans/b/mr.nii,scans/b/drawn.nii\nc.nii,d.nii\n"
    )
    index = index_cases(tmp_path, LABELS)
    assert [(case.patient, case.labelled) for case in index.cases] == [
        ("scans_a_mr", True),
        ("scans_b_mr", True),
    ]
    assert "c.nii does not exist" in index.left_out[0].reason


@pytest.mark.parametrize("key", ["case", "image"])
def test_a_table_may_list_a_binary_mask_for_each_structure(tmp_path, key):
    save(tmp_path / "images" / "a.nii", noise())
    save(tmp_path / "inner.nii", (heart() == 3) * np.uint8(255))
    save(tmp_path / "outer_mask.nii", (heart() >= 2) * np.uint8(1))
    (tmp_path / "cases.csv").write_text(
        f"{key},LV mask,myo_mask,has_mask\na.nii,inner.nii,outer_mask.nii,yes\n"
    )
    index = index_cases(tmp_path, {"rv": 1})
    (case,) = index.cases
    loaded = load_case(case, list(LABELS))
    assert (loaded.annotated, case.columns, index.left_out) == (
        {"lv", "myo"},
        {"has_mask": "yes"},
        (),
    )
    np.testing.assert_array_equal(loaded.labels, np.where(heart() == 1, 0, heart()))
