import io
import subprocess
import sys

import openpyxl

from fedheart.core.spreadsheet import csv_bytes, table_of, workbook_bytes

ROWS = [
    {"patient": "007", "frame": 3, "ef": -1.5, "=note": "=1+1"},
    {"patient": "NA", "ef": 60.0, "=note": 'Zoë, "a"\x07', "late": "#N/A"},
]


def test_csv_keeps_text_whole_numbers_and_gaps_and_runs_no_formula():
    assert csv_bytes(table_of(ROWS)).decode().split("\r\n") == [
        "\ufeffpatient,frame,ef,'=note,late",
        "007,3,-1.5,'=1+1,",
        'NA,,60.0,"Zoë, ""a""\x07",#N/A',
        "",
    ]


def test_a_workbook_has_typed_cells_and_no_formula():
    sheet = openpyxl.load_workbook(io.BytesIO(workbook_bytes(table_of(ROWS)))).active
    assert list(sheet.values) == [
        ("patient", "frame", "ef", "=note", "late"),
        ("007", 3, -1.5, "=1+1", None),
        ("NA", None, 60, 'Zoë, "a"', "#N/A"),
    ]
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert sheet.freeze_panes == "B2"


def test_a_table_without_rows_keeps_its_header():
    assert csv_bytes(table_of([], columns=["a", "a"])).decode("utf-8-sig") == "a,a\r\n"
    assert not list(openpyxl.load_workbook(io.BytesIO(workbook_bytes(table_of([])))).active.values)


def test_pandas_is_loaded_only_to_write_a_table():
    code = (
        "import sys, fedheart.cli.main, fedheart.core.spreadsheet; print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
