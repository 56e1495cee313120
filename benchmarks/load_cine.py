"""Loading one real cine (256 × 256 × 10 × 20) beside SimpleITK and MONAI.

    FEDHEART_TEST_DATA=... python -m benchmarks.load_cine

Each figure is the least CPU time of five runs, with the files in the page cache. The others
return the DICOM series as one stack of 200 images: sorting it into slices and frames is left to
their caller, and is not in their time.
"""

import os
import tarfile
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import SimpleITK as sitk
from monai.transforms import LoadImage

from fedheart.scans import read_scan


def with_simpleitk(path):
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path
    return sitk.GetArrayFromImage(sitk.ReadImage(files))


def with_monai(path):
    return LoadImage(reader="PydicomReader" if path.is_dir() else "NibabelReader")(path)


def main():
    warnings.simplefilter("ignore")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    folder = Path(os.environ["FEDHEART_TEST_DATA"]) / "cmr" / "sunnybrook"
    readers = {
        "fedheart": lambda p: read_scan(p).data,
        "SimpleITK": with_simpleitk,
        "MONAI": with_monai,
    }
    print("| Input | Reader | ms | Shape returned |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(folder / "SCD0000301_dicom.tar.bz2") as archive:
            archive.extractall(scratch, filter="data")
        inputs = {
            "200 DICOM files": Path(scratch) / "SCD0000301" / "dicom",
            "Cropped 4D NIfTI": folder / "SCD0000301_4d.nii.gz",
        }
        for kind, path in inputs.items():
            for name, read in readers.items():
                shape = tuple(read(path).shape)
                timer = timeit.Timer(
                    lambda read=read, path=path: read(path), timer=time.process_time
                )
                print(f"| {kind} | {name} | {1000 * min(timer.repeat(5, 1)):.0f} | {shape} |")


if __name__ == "__main__":
    main()
