"""Time and memory of indexing 5,000 to 50,000 DICOM files, for the first time and again.

    python -m benchmarks.dicom_index [--template FILE]

The files are cines of 10 slices × 20 frames, one for each patient, with 8 × 8 pixels under the
header of FILE (a classic MR image) or a minimal one. They are in the page cache. Each index runs
in a new process, and its time leaves out the start of Python.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
import warnings
from pathlib import Path

SLICES, FRAMES = 10, 20
MARK = b"987654321"  # Stands for the patient's number in UIDs, so that files are made by copying.


def one_cine(template):
    import numpy as np
    import pydicom

    warnings.simplefilter("ignore")
    dataset = pydicom.dcmread(template) if template else pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.MRImageStorage, "MR"
    dataset.set_pixel_data(np.zeros((8, 8), np.uint16), "MONOCHROME2", 16)
    dataset.PatientID = patient = MARK.decode()
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = f"1.{patient}", f"1.{patient}.1"
    dataset.ImageOrientationPatient, dataset.PixelSpacing = [1, 0, 0, 0, 1, 0], [1.3, 1.3]
    for z, t in np.ndindex(SLICES, FRAMES):
        dataset.SOPInstanceUID = f"1.{patient}.1.{z + 1}.{t + 1}"
        dataset.ImagePositionPatient, dataset.TriggerTime = [0, 0, 8 * z], 40 * t
        dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
        yield content.getvalue()


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def index(folder, cache):
    import fedheart.data.scans.dicom.header  # noqa: F401  (Imports are not part of the measure.)
    from fedheart.data.scans import find_scans

    before_mb, wall, cpu = peak_mb(), time.perf_counter(), time.process_time()
    scans = find_scans(folder, cache)
    files = sum(len(scan.paths) for scan in scans)
    return files, time.perf_counter() - wall, time.process_time() - cpu, peak_mb() - before_mb


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def grow(folder, template, patients):
    cine = list(one_cine(template))
    for patient in range(len(list(folder.iterdir())), patients):
        (folder / str(patient)).mkdir()
        for number, content in enumerate(cine):
            unique = content.replace(MARK, b"1%08d" % patient)
            (folder / str(patient) / f"IM{number:04d}").write_bytes(unique)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--template", type=Path)
    template = parser.parse_args().template
    print("| Files | First, s (CPU s) | µs a file | Memory, MB | Second, s (CPU s) | CPU ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "data").mkdir()
        for count in (5_000, 15_000, 50_000):
            in_new_process(grow, folder, template, count // (SLICES * FRAMES))
            cache = Path(scratch) / f"cache-{count}"
            files, first_s, first_cpu_s, memory_mb = in_new_process(index, folder, cache)
            again, second_s, second_cpu_s, _ = in_new_process(index, folder, cache)
            assert files == again == count
            print(
                f"| {count:,} | {first_s:.2f} ({first_cpu_s:.2f}) "
                f"| {1e6 * first_cpu_s / count:.0f} "
                f"| {memory_mb:.0f} | {second_s:.2f} ({second_cpu_s:.2f}) "
                f"| {second_cpu_s / first_cpu_s:.3f} |"
            )


if __name__ == "__main__":
    main()
