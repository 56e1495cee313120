"""The atlas folder: for each diagnosis, an image, its vessel labels and their names."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from fedheart.core.config import Settings, load_toml, unknown
from fedheart.core.errors import FedheartError
from fedheart.core.files import sha256_of
from fedheart.data.scans import Scan, read_labels, read_scan
from fedheart.data.scans.scan import reading
from fedheart.tasks.fetal_mri.names import DIAGNOSES, STRUCTURES, diagnosis_named, vessel_named

MANIFEST = "atlases.toml"
MAX_STRUCTURES = 254
MAX_OFFSET_MM = 15
"""Between the centres of two atlases' vessels. More means that they are not in one space."""

# ITK-SNAP's columns: value, red, green, blue, opacity, two visibility switches, and the name.
_DESCRIPTION = re.compile(r'(\d{1,5})(?:\s+[\d.]+){6}\s+"(.*)"')

Names = Path | dict[str, int]
"""An ITK-SNAP label description file, or each name's value."""


class _Entry(Settings):
    diagnosis: str
    image: Path
    labels: Path
    names: Names


class _Manifest(Settings):
    atlas: tuple[_Entry, ...] = Field(min_length=1)
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Source:
    image: Path
    labels: Path
    names: dict[int, str | None]
    """None for a value that is ignored."""


@dataclass(frozen=True, eq=False)
class AtlasFolder:
    sha256: str
    """Of the files' bytes and their meaning. File names and comments do not count."""
    structures: tuple[str, ...]
    """All that any atlas labels: known vessels in the task's order, then the others by name."""
    by_diagnosis: Mapping[str, tuple[Scan, np.ndarray]]
    """An image and its uint8 labels (x, y, z), in which `structures[i]` is i + 1."""


def load_atlases(folder: Path) -> AtlasFolder:
    """Read and check an atlas folder."""
    sources = _sources(folder)
    read, used = {}, set[str]()
    for diagnosis, source in sources.items():
        scan = read_scan(source.image)
        if scan.affine is None or scan.frames > 1 or not np.isfinite(scan.data).all():
            raise FedheartError(
                f"{source.image} is not one 3D image with a known orientation and finite values. "
                "Use the atlas as it was published."
            )
        labels = read_labels(source.labels, scan)
        values = labels.values()
        if unnamed := [value for value in values if value not in source.names]:
            raise FedheartError(
                f"{source.labels} holds values with no name: {', '.join(map(str, unnamed[:8]))}. "
                f"Name them in {MANIFEST}, and list under `ignore` those that you do not want."
            )
        kept = {value: name for value in values if (name := source.names[value])}
        if not kept:
            raise FedheartError(f"{source.labels} holds no label that is not ignored.")
        read[diagnosis] = scan, labels, kept
        used.update(kept.values())
    if len(used) > MAX_STRUCTURES:
        raise FedheartError(f"{folder} has over {MAX_STRUCTURES} labels. Ignore some of them.")
    structures = (*(name for name in STRUCTURES if name in used), *sorted(used - {*STRUCTURES}))
    by_diagnosis = {
        diagnosis: (scan, labels.paint({v: structures.index(kept[v]) + 1 for v in kept})[..., 0])
        for diagnosis, (scan, labels, kept) in read.items()
    }
    _check_one_space(folder, by_diagnosis)
    return AtlasFolder(_hash(sources), structures, by_diagnosis)


def _sources(folder: Path) -> dict[str, _Source]:
    path = folder / MANIFEST
    if not path.is_file():
        raise FedheartError(
            f"{folder} has no {MANIFEST}, which gives each atlas's diagnosis, image, labels and "
            "names. Write one as docs/fetal-mri.md shows."
        )
    manifest = load_toml(_Manifest, path)
    ignored = {vessel_named(name) for name in manifest.ignore}
    sources, known = {}, set[str]()
    for entry in manifest.atlas:
        if (diagnosis := diagnosis_named(entry.diagnosis)) is None:
            raise FedheartError(f"{path}: {unknown('diagnosis', entry.diagnosis, DIAGNOSES)}")
        if diagnosis in sources:
            raise FedheartError(f"{path} lists two atlases for {diagnosis}. Keep one.")
        names = _names(path, entry.names)
        known.update(names.values())
        meaning = {value: None if name in ignored else name for value, name in names.items()}
        sources[diagnosis] = _Source(folder / entry.image, folder / entry.labels, meaning)
    if misspelt := sorted(ignored - known):
        raise FedheartError(f"{path}: ignore: {unknown('label', misspelt[0], known)}")
    return {diagnosis: sources[diagnosis] for diagnosis in DIAGNOSES if diagnosis in sources}


def _names(manifest: Path, stated: Names) -> dict[int, str]:
    if isinstance(stated, Path):
        source = manifest.parent / stated
        pairs = _descriptions(source)
    else:
        source, pairs = manifest, [(value, name) for name, value in stated.items()]
    names: dict[int, str] = {}
    for value, text in pairs:
        if not (name := vessel_named(text)) or names.setdefault(value, name) != name:
            raise FedheartError(f"{source}: value {value} has no name or two. Give it one.")
    names.pop(0, None)
    return names


def _descriptions(path: Path) -> list[tuple[int, str]]:
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    pairs = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if found := _DESCRIPTION.fullmatch(line):
            pairs.append((int(found[1]), found[2]))
        elif line and not line.startswith("#"):
            raise FedheartError(
                f"{path}, line {number}, is not an ITK-SNAP label description, such as "
                f'1 255 0 0 1 1 1 "SVC". Export the file again, or list the names in {MANIFEST}.'
            )
    return pairs


def _hash(sources: Mapping[str, _Source]) -> str:
    content = {
        diagnosis: (_file_hash(source.image), _file_hash(source.labels), source.names)
        for diagnosis, source in sources.items()
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _file_hash(path: Path) -> str:
    with reading(path):
        return sha256_of(path)


def _check_one_space(folder: Path, atlases: Mapping[str, tuple[Scan, np.ndarray]]) -> None:
    centres = {
        diagnosis: np.asarray(scan.affine) @ [*np.argwhere(labels).mean(axis=0), 1]
        for diagnosis, (scan, labels) in atlases.items()
    }
    first, *others = centres
    for other in others:
        if (offset_mm := np.linalg.norm(centres[other] - centres[first])) > MAX_OFFSET_MM:
            raise FedheartError(
                f"{folder}: the vessels of the {first} and {other} atlases lie {offset_mm:.0f} mm "
                "apart. Register the atlases to one space."
            )
