"""Folders that are too deep, that loop, or that are very wide."""

import os
from pathlib import Path

import nibabel
import numpy as np
import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.cases import index_cases
from fedheart.data.scans import find_scans, mark_beside
from fedheart.data.scans.walk import walk
from tests.commands import fedheart


def scan(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 3), np.uint8), np.eye(4)), path)
    return path


@pytest.fixture
def deep(tmp_path):
    """Made and removed in loops, as the library's functions for it recurse."""
    levels = [tmp_path.joinpath(*"d" * depth) for depth in range(1, 1201)]
    for level in levels:
        level.mkdir()
    yield tmp_path
    for level in reversed(levels):
        level.rmdir()


def test_the_limit_is_64_levels(tmp_path):
    file = scan(tmp_path.joinpath(*"d" * 64, "a.nii"))
    assert walk(tmp_path) == [str(file)]
    (file.parent / "d").mkdir()
    with pytest.raises(FedheartError, match="more than 64 levels deep, under d/d/d"):
        walk(tmp_path)


def test_every_reader_refuses_a_deep_folder(deep):
    scan(deep / "a.nii")
    for read in (find_scans, index_cases):
        with pytest.raises(FedheartError, match="more than 64 levels"):
            read(deep)
    assert "more than 64 levels" in fedheart("inspect", deep, ok=False).stderr


def test_links_are_followed_once_and_never_upwards(tmp_path):
    data = scan(tmp_path / "data" / "a" / "own.nii").parents[1]
    scan(tmp_path / "archive" / "given" / "linked.nii")
    scan(tmp_path / "archive" / "other" / "not_given.nii")
    (data / "b").symlink_to(tmp_path / "archive" / "given")
    (data / "c").symlink_to("b")
    (data / "a" / "loop").symlink_to("..")
    (data / "up").symlink_to("..")
    (data / "b" / "up").symlink_to("..")
    assert walk(data) == [f"{data}/a/own.nii", f"{data}/b/linked.nii"]


def test_links_that_lead_to_themselves_and_pipes_hold_nothing_up(tmp_path):
    scan(tmp_path / "a.nii")
    (tmp_path / "x").symlink_to("y")
    (tmp_path / "y").symlink_to("x")
    (tmp_path / "self.nii").symlink_to("self.nii")
    os.mkfifo(tmp_path / "pipe.nii")
    sound, looped = find_scans(tmp_path)
    assert sound.read().shape == (4, 4, 3)
    with pytest.raises(FedheartError, match=r"self\.nii"):
        looped.read()


def test_a_wide_folder_is_not_listed_again_for_each_label_file(tmp_path, monkeypatch):
    files = [scan(tmp_path / f"{number}_labels.nii.gz") for number in range(20)]
    listings, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda *given: listings.append(given) or glob(*given))
    monkeypatch.setattr(mark_beside.time, "time_ns", lambda: 2**63)
    assert not any(map(mark_beside.mark_beside, files))
    assert len(listings) == 1
