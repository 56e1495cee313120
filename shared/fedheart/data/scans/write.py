"""Writing labels on the grid of their scan, in forms that viewers open."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.core.files import replacing
from fedheart.data.scans.mark import LabelMark, written_for
from fedheart.data.scans.scan import Scan


def label_paths(scan: Scan, folder: Path) -> list[Path]:
    """The files that `write_labels` makes: the label image, then any DICOM SEG."""
    paths = [folder / f"{scan.name}_labels{'.png' if scan.format == 'picture' else '.nii.gz'}"]
    if scan.sources is not None and scan.frames == 1:
        paths.append(folder / f"{scan.name}_seg.dcm")
    elif scan.sources is not None:
        paths += (folder / f"{scan.name}_seg" / f"frame{t + 1:03d}.dcm" for t in range(scan.frames))
    return paths


def write_labels(
    scan: Scan,
    labels: np.ndarray,
    structures: Sequence[str],
    folder: Path,
    overwrite: bool = False,
    *,
    mark: LabelMark | None = None,
) -> list[Path]:
    """Write `labels`, shaped as `scan.data`, in which `structures[i]` has the value i + 1.

    A model's labels need a `mark`. It is stored in every file, and keeps them out of training and
    scoring until a reader has accepted or corrected them:

        write_labels(scan, labels, ["rv", "myo", "lv"], out, mark=LabelMark(False, qc="pass"))
    """
    if labels.shape != scan.data.shape or labels.dtype != np.uint8:
        raise ValueError(
            f"Labels must be uint8 {scan.data.shape}, not {labels.dtype} {labels.shape}"
        )
    paths = label_paths(scan, folder)
    if not overwrite and (taken := next(filter(Path.exists, paths), None)):
        raise FedheartError(f"{taken} exists. Choose another folder, or give --overwrite.")
    text = written_for(mark, structures, labels).text() if mark else None
    with ExitStack() as stack:  # No file takes its place until all are written.
        image, *segmentations = (stack.enter_context(replacing(path)) for path in paths)
        if scan.format == "picture":
            from fedheart.data.scans.picture import write_picture_labels

            write_picture_labels(image, labels, text)
        else:
            from fedheart.data.scans.nifti import write_nifti

            write_nifti(image, scan, labels, intent="label", mark=text)
        if segmentations:
            from fedheart.data.scans.dicom.seg_write import write_seg

            write_seg(segmentations, scan, labels, structures, mark)
    return paths
