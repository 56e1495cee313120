"""A CMR model on another vendor's DICOM cine: the time to its report, and Dice against experts.

python -m benchmarks.sunnybrook MODEL SCD0000301_FOLDER
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from skimage.draw import polygon2mask

from fedheart import read_scan

LV = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("patient", type=Path, help="holds dicom/ and contours/")
    options = parser.parse_args()
    dicom = options.patient / "dicom"
    with tempfile.TemporaryDirectory() as out:
        command = ["predict", options.model, dicom, "--out", out]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "fedheart", *command], check=True, stdout=sys.stderr)
        print(f"DICOM to report: {time.perf_counter() - start:.1f} s")
        (labels,) = Path(out).glob("*_labels.nii.gz")
        predicted = np.asarray(nibabel.load(labels).dataobj) == LV

    voxels, reference = read_scan(dicom).data, np.zeros_like(predicted)
    for contour in options.patient.glob("contours/i-contours/*.txt"):
        pixels = pydicom.dcmread(dicom / f"{int(contour.name.split('-')[2])}.dcm").pixel_array.T
        # The image is found by its pixels, so that this does not trust the reader's sorting.
        ((z, t),) = np.argwhere((voxels == pixels[..., None, None]).all((0, 1)))
        reference[..., z, t] = polygon2mask(pixels.shape, np.loadtxt(contour))
    for t in np.flatnonzero(reference.any((0, 1, 2))):
        ours, theirs = predicted[..., t], reference[..., t]
        dice = 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())
        print(f"Frame {t + 1}: LV Dice {dice:.3f} over the whole stack")


if __name__ == "__main__":
    main()
