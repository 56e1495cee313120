"""ITK's MetaImage: `.mha`, or `.mhd` beside its voxels."""

from pathlib import Path

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.data.scans.grid import LPS_TO_RAS, affine_from, shear_concerns, spacing_of
from fedheart.data.scans.scan import UNKNOWN_SPACING, Scan, check_size, four_axes
from fedheart.data.scans.voxels import data_file, read_voxels

_MAX_HEADER_BYTES = 1 << 20
_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read_metaimage(path: Path) -> Scan:
    header, offset = _header(path)

    def numbers(key: str, default: np.ndarray) -> np.ndarray:
        return np.array(header[key].split(), float) if key in header else default

    def says(key: str) -> bool:
        return header.get(key, "").lower() == "true"

    shape = [int(size) for size in header["DimSize"].split()]
    check_size(shape)
    if header.get("ElementNumberOfChannels", "1") != "1" or header.get("BinaryData") == "False":
        raise FedheartError("it holds colours, vectors or text. Export one binary value a voxel.")
    if header["ElementDataFile"].upper() != "LOCAL":
        path, offset = data_file(path, header["ElementDataFile"]), int(header.get("HeaderSize", 0))
    dtype = np.dtype(("><"[not says("BinaryDataByteOrderMSB")]) + _TYPES[header["ElementType"]])
    if offset == -1:  # The voxels are the end of the file.
        offset = path.stat().st_size - int(np.prod(shape)) * dtype.itemsize
    data = read_voxels(path, offset, shape, dtype, "zlib" if says("CompressedData") else None)

    n = len(shape)
    spacing = numbers("ElementSpacing", np.zeros(n))
    if not spacing.all():
        return Scan(four_axes(data), None, UNKNOWN_SPACING, format="metaimage")
    steps = numbers("TransformMatrix", np.eye(n)).reshape(n, n) * spacing[:, None]
    affine = LPS_TO_RAS @ affine_from(steps[:3, :3], numbers("Offset", np.zeros(n))[:3])
    spacing_mm = spacing_of(affine, n)
    concerns = shear_concerns(affine, spacing_mm)
    return Scan(four_axes(data), affine, spacing_mm, format="metaimage", concerns=concerns)


def _header(path: Path) -> tuple[dict[str, str], int]:
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header:
            if not (line := file.readline(_MAX_HEADER_BYTES - file.tell())):
                raise FedheartError("it has no MetaImage header. Export it again.")
            key, _, value = line.decode(errors="replace").partition("=")
            header[_SYNONYMS.get(key.strip(), key.strip())] = value.strip()
        return header, file.tell()
