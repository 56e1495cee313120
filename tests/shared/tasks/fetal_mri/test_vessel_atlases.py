import shutil

import nibabel
import numpy as np
import pytest

from fedheart.core.errors import FedheartError
from fedheart.tasks.fetal_mri.atlases import load_atlases
from fedheart.tasks.fetal_mri.names import COA, DAA, DIAGNOSES, RAA, STRUCTURES, diagnosis_named
from fedheart.tasks.fetal_mri.phantoms import atlas, write_atlases

ITK_SNAP = """\ufeff# ITK-SnAP Label Description File
    0     0    0    0        0  0  0    "Clear Label"
    3   255    0    0     0.50  1  1    "Arterial duct"
    7     0  255    0        1  1  1    "Aorta"
    8     0  255    0        1  1  1    "Left SVC"

   11     0    0  255        1  1  1    "Pvs"
   12     0    0  255        1  1  1    "Label 12"
""".replace("\n", "\r\n")
MANIFEST = """ignore = ["PVs"]
[[atlas]]
diagnosis = "CoA"
image = "t2.nii"
labels = "labels.nii"
names = "labels.txt"
"""


def save(path, voxels, shift_mm=0):
    affine = np.diag([0.6, 0.6, 0.6, 1])
    affine[0, 3] = shift_mm
    nibabel.save(nibabel.Nifti1Image(voxels, affine), path)


@pytest.fixture
def download(tmp_path):
    labels = np.zeros((6, 5, 4), np.float32)
    labels[:4, 0, 0] = 3, 7, 8, 11
    save(tmp_path / "t2.nii", labels + 1)
    save(tmp_path / "labels.nii", labels)
    (tmp_path / "labels.txt").write_bytes(ITK_SNAP.encode())
    (tmp_path / "atlases.toml").write_text(MANIFEST)
    return tmp_path


def test_phantom_atlases_load_with_the_union_of_their_names(tmp_path):
    write_atlases(tmp_path / "a")
    write_atlases(tmp_path / "b")
    atlases = load_atlases(tmp_path / "a")
    assert (atlases.structures, tuple(atlases.by_diagnosis)) == (STRUCTURES, DIAGNOSES)
    assert [len(np.unique(a)) - 1 for _, a in atlases.by_diagnosis.values()] == [10, 11, 11]
    np.testing.assert_array_equal(atlases.by_diagnosis[RAA][1], atlas(RAA).labels)
    assert atlases.sha256 == load_atlases(tmp_path / "b").sha256


def test_an_itk_snap_file_names_the_labels(download):
    atlases = load_atlases(download)
    assert atlases.structures == ("ao", "ad", "left_svc")
    assert atlases.by_diagnosis[COA][1][:4, 0, 0].tolist() == [2, 1, 3, 0]


def test_the_hash_follows_content_and_meaning_but_not_file_names(download):
    manifest, first = download / "atlases.toml", load_atlases(download).sha256
    shutil.copy(download / "t2.nii", download / "other.nii")
    manifest.write_text("# A comment\n" + MANIFEST.replace("t2.nii", "other.nii"))
    assert load_atlases(download).sha256 == first
    hashes = {first}
    for change in (("CoA", "RAA"), ('"PVs"', ""), ("t2.nii", "labels.nii")):
        manifest.write_text(MANIFEST.replace(*change))
        hashes.add(load_atlases(download).sha256)
    assert len(hashes) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CoA", "normal", "unknown diagnosis 'normal'"),
        ("PVs", "veins", "unknown label 'veins'"),
        ("t2.nii", "lost.nii", "lost.nii"),
        ("image =", "imgae =", "did you mean 'image'"),
        ('"labels.txt"', "{ ad = 3, pvs = 11 }", "values with no name: 7, 8"),
        ('"labels.txt"', "{ ad = 3, ao = 3, pvs = 11 }", "value 3 has no name or two"),
        ("labels.txt", "atlases.toml", "line 1, is not an ITK-SNAP"),
        ("[[atlas]]", MANIFEST.partition("\n")[2] + "[[atlas]]", "two atlases for"),
    ],
)
def test_a_mistake_is_named(download, old, new, message):
    (download / "atlases.toml").write_text(MANIFEST.replace(old, new))
    with pytest.raises(FedheartError, match=message):
        load_atlases(download)


def test_atlases_in_different_spaces_are_refused(download):
    save(download / "far.nii", np.full((6, 5, 4), 3, np.uint8), shift_mm=40)
    second = '[[atlas]]\ndiagnosis="DAA"\nimage="far.nii"\nlabels="far.nii"\nnames={ad=3}'
    (download / "atlases.toml").write_text(MANIFEST + second)
    with pytest.raises(FedheartError, match="Register the atlases to one space"):
        load_atlases(download)


def test_diagnoses_are_understood_as_people_write_them():
    written = [
        "CoA",
        "?coa",
        "Suspected CoA",
        "RAA + ALSA",
        "double aortic arch",
        "normal",
        "no CoA",
    ]
    assert list(map(diagnosis_named, written)) == [COA, COA, COA, RAA, DAA, None, None]
