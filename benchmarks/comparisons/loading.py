"""Loading one real cine beside SimpleITK and MONAI, in milliseconds from the page cache.

The peers return the DICOM series as one stack of 200 images: sorting it into slices and frames is
left to their caller, and is not in their time.
"""

import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from monai.transforms import LoadImage

from benchmarks.inputs import sunnybrook_dicom
from benchmarks.side_by_side import Bench, Row
from fedheart.data.scans import read_scan


def with_fedheart(path: Path) -> np.ndarray:
    return read_scan(path).data


def with_simpleitk(path: Path) -> np.ndarray:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path
    return sitk.GetArrayFromImage(sitk.ReadImage(files))


def with_monai(path: Path) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return LoadImage(reader="PydicomReader" if path.is_dir() else "NibabelReader")(path).numpy()


PEERS = {"SimpleITK": with_simpleitk, "MONAI": with_monai}


def compare(bench: Bench) -> Iterator[Row]:
    inputs = {
        "200 DICOM files": sunnybrook_dicom(bench),
        "cropped 4D NIfTI": bench.real("cmr/sunnybrook/SCD0000301_4d.nii.gz"),
    }
    readers = {"fedheart": with_fedheart, **PEERS}
    for kind, path in inputs.items():
        if len({read(path).sum(dtype=float) for read in readers.values()}) > 1:
            raise RuntimeError(f"The readers give different values for {path}")
        costs = bench.alternate({n: partial(_least_ms, read, path) for n, read in readers.items()})
        for peer in PEERS:
            yield Row(f"Load a cine: {kind}", "ms", peer, costs["fedheart"], costs[peer])


def _least_ms(read: Callable[[Path], np.ndarray], path: Path) -> float:
    return 1000 * min(
        timeit.repeat(lambda: read(path), timer=time.perf_counter, repeat=3, number=1)
    )
