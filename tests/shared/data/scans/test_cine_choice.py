import numpy as np
import pytest

from fedheart.data.scans import find_scans, read_scan
from fedheart.data.scans.cine_choice import passed_over_for_cine
from fedheart.data.scans.find import survey
from tests.dicom_files import OBLIQUE, cine, enhanced, export, item, voxels


def axes_across(normal):
    normal = np.divide(normal, np.linalg.norm(normal))
    row = np.cross(normal, [0.3, 0.9, 0.1])
    row /= np.linalg.norm(row)
    return np.stack([row, np.cross(normal, row), normal], axis=1)


SHORT_AXIS = axes_across([0.5, -0.6, -0.6])
FOUR_CHAMBER, TWO_CHAMBER = axes_across([0.05, 0.8, -0.6]), axes_across([0.75, 0.65, 0.05])
AXIAL, CORONAL, SAGITTAL = np.eye(3), axes_across([0, 1, 0]), axes_across([1, 0, 0])


def series(number, axes=SHORT_AXIS, slices=6, frames=4, each=lambda t: {}, **tags):
    """A scanner's series. `each` gives the tags of frame t."""
    tags = {"ScanningSequence": "GR", "SeriesInstanceUID": f"1.9.{number}"} | tags
    files = cine(voxels((4, 4, slices, frames)), axes, SeriesNumber=number, **tags)
    for (_, t), dataset in files.items():
        dataset.update(each(t))
    return list(files.values())


def choose(folder, *files):
    """The series numbers that are kept, and the reasons for the others."""
    scans = find_scans(export([one for part in files for one in part], folder))
    reasons = passed_over_for_cine(scans)
    kept = sorted(scan.series.number for scan in scans if scan not in reasons)
    return kept, {scan.series.number: reason for scan, reason in reasons.items()}


OTHERS = [
    ("T1 map", {"each": lambda t: {"InversionTime": 900 * (t + 1), "TriggerTime": 700 + t}}),
    ("T1 or T2 map", {"ImageType": ["DERIVED", "PRIMARY", "T2 MAP"]}),
    ("one heart phase", {"each": lambda t: {"TriggerTime": 700 + 2.5 * t}}),
    ("perfusion", {"each": lambda t: {"TriggerTime": 950 * t}}),
    (
        "perfusion",
        {"frames": 3, "NominalInterval": 900, "each": lambda t: {"TriggerTime": 900 * t}},
    ),
    (
        "perfusion",
        {
            "TriggerTime": None,
            "each": lambda t: {"TemporalPositionIdentifier": t + 1, "AcquisitionTime": f"10150{t}"},
        },
    ),
    ("perfusion", {"SeriesDescription": "Rest_Perfusion_SAX"}),
    ("late gadolinium", {"ScanningSequence": ["GR", "IR"]}),
    ("late gadolinium", {"InversionTime": 280}),
    ("flow", {"ImageType": ["ORIGINAL", "PRIMARY", "P", "RETRO"]}),
    ("flow", {"SequenceName": "*fl2d1_v150in"}),
    ("tagged", {"frames": 9, "SeriesDescription": "cine_tagging_3sl"}),
    ("axial stack", {"axes": AXIAL, "SeriesDescription": "cine tra"}),
    ("coronal stack", {"axes": CORONAL}),
    ("sagittal stack", {"axes": SAGITTAL}),
    ("long-axis stack", {"axes": FOUR_CHAMBER}),
    ("long-axis stack", {"axes": TWO_CHAMBER}),
]


@pytest.mark.parametrize(("kind", "options"), OTHERS)
def test_another_kind_is_passed_over_and_says_so_when_read(tmp_path, kind, options):
    other = series(9, slices=8, **options)
    kept, reasons = choose(tmp_path / "exam", series(5), other)
    assert kept == [5]
    assert kind in reasons[9]
    assert read_scan(tmp_path / "exam").wrong_kind is None
    assert choose(tmp_path / "alone", other) == ([], reasons)
    assert read_scan(tmp_path / "alone").wrong_kind == reasons[9]


def test_an_enhanced_file_states_its_technique(tmp_path):
    dataset = enhanced(voxels((4, 4, 6, 3)))
    dataset.SharedFunctionalGroupsSequence[0].MRModifierSequence = [item(InversionRecovery="YES")]
    assert "inversion-recovery" in choose(tmp_path, [dataset])[1][5]


@pytest.mark.parametrize(
    "description", ["", "Kurze Achse", "SAX before LGE", "4CH", "короткая ось"]
)
def test_a_description_does_not_outweigh_geometry_and_timing(tmp_path, description):
    files = series(5, frames=9, SeriesDescription=description, SpecificCharacterSet="ISO_IR 192")
    assert choose(tmp_path, files, series(9, AXIAL, SeriesDescription="sax"))[0] == [5]


@pytest.mark.parametrize(
    ("later", "kept", "reason"),
    [
        ({}, 9, "acquired again as series 9"),
        ({"slices": 5}, 5, "covers less"),
        ({"frames": 2}, 5, "fewer frames"),
        ({"ImageType": ["DERIVED", "SECONDARY"]}, 5, "derived"),
        ({"SeriesDescription": "cine stress"}, 5, "description"),
        ({"axes": AXIAL}, 5, "an axial stack"),
        ({"CardiacNumberOfImages": 5}, 5, "lacks slices or frames"),
    ],
)
def test_the_last_whole_stack_is_chosen(tmp_path, later, kept, reason):
    chosen, reasons = choose(tmp_path, series(5), series(9, **later))
    assert chosen == [kept]
    assert reason in reasons[14 - kept]


def test_each_study_has_its_own_cine(tmp_path):
    others = series(6, StudyInstanceUID="1.4"), series(7, PatientID="8")
    assert choose(tmp_path, series(5), *others) == ([5, 6, 7], {})


@pytest.mark.parametrize("axes", [AXIAL, OBLIQUE, CORONAL])
def test_bare_headers_say_nothing_of_the_view(tmp_path, axes):
    assert choose(tmp_path, series(5, axes, ScanningSequence=None)) == ([5], {})
    scan = read_scan(tmp_path)
    assert (scan.wrong_kind, scan.concerns) == (None, ())


@pytest.mark.parametrize(
    "options",
    [
        {"axes": AXIAL},
        {"axes": axes_across([0.9, -0.1, 0.1]), "SeriesDescription": "SAX"},
        {"axes": axes_across([-0.6, -0.6, -0.5]), "SeriesDescription": "short axis"},
        {"axes": axes_across([0.8, -0.5, 0.4])},
    ],
    ids=["orientation removed", "nearly sagittal", "dextrocardia", "raised apex"],
)
def test_a_doubtful_direction_is_kept_with_a_concern(tmp_path, options):
    assert choose(tmp_path, series(5, **options)) == ([5], {})
    assert "from the usual short axis" in read_scan(tmp_path).concerns[0]


def test_a_study_without_a_short_axis_has_no_cine(tmp_path):
    scout = series(1, frames=1, SeriesDescription="Localizer")
    kept, reasons = choose(tmp_path, scout, series(2, AXIAL), series(3, slices=1))
    assert not kept
    assert "axial" in reasons[2]
    assert "single slice" in reasons[3]


def test_a_pair_of_stills_is_kept_beside_other_kinds(tmp_path):
    stills = series(5, frames=1), series(6, frames=1, TriggerTime=300)
    others = series(7, frames=1, InversionTime=280), series(8, FOUR_CHAMBER)
    assert choose(tmp_path, *stills, *others)[0] == [5, 6]


def test_a_short_stack_is_not_displaced_by_a_deeper_one_of_another_kind(tmp_path):
    assert choose(tmp_path, series(5, slices=4), series(9, AXIAL, slices=9))[0] == [5]


def test_a_survey_can_keep_to_cines(tmp_path):
    maps = series(9, ScanningSequence=["GR", "IR"])
    volume = series(3, AXIAL, frames=1, ScanningSequence="SE", PatientID="8")
    view = series(4, TWO_CHAMBER, slices=1, SeriesDescription="cine 2CH")
    found = survey(export(series(5) + maps + volume + view, tmp_path))
    found.keep_cines()
    assert [scan.name for scan in found.scans] == ["007_series5", "8_series3"]
    assert [name.split()[0] for name, _ in found.skipped] == ["007_series4", "007_series9"]
    assert "cine 2CH" in found.skipped[0].name
