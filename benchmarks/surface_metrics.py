"""Hausdorff, HD95 and average surface distance of three structures, beside MONAI.

    FEDHEART_TEST_DATA=... python -m benchmarks.surface_metrics

The references are real ACDC masks on their full grids. Each is compared with itself moved by one
pixel (a good prediction), and with the other phase of its patient (a poor one). Times are CPU
milliseconds a case on one thread. fedheart's also cover Dice, precision and recall.
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance

from fedheart.cases import index_cases, load_case
from fedheart.metrics import score_labels

STRUCTURES = {"rv": 1, "myo": 2, "lv": 3}
PATIENTS = 20


def ours(predicted, reference, spacing_mm):
    start = time.process_time()
    scores = score_labels(predicted, reference, STRUCTURES, spacing_mm).values()
    return [(s.hd_mm, s.hd95_mm, s.asd_mm) for s in scores], time.process_time() - start


def monai(predicted, reference, spacing_mm):
    pair = [
        torch.from_numpy(np.stack([labels == value for value in STRUCTURES.values()]).copy())[None]
        for labels in (predicted, reference)
    ]
    options = {"include_background": True, "spacing": list(spacing_mm)}
    start = time.process_time()
    scores = [
        compute_hausdorff_distance(*pair, **options),
        compute_hausdorff_distance(*pair, percentile=95, **options),
        compute_average_surface_distance(*pair, symmetric=True, **options),
    ]
    return torch.cat(scores).T.numpy(), time.process_time() - start


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cases = index_cases(Path(os.environ["FEDHEART_TEST_DATA"]) / "cmr" / "acdc").cases
    loaded = [load_case(case, list(STRUCTURES)) for case in cases[: 2 * PATIENTS]]
    comparisons = {
        "Moved one pixel": [(np.roll(one.labels, 1, axis=0), one) for one in loaded[::2]],
        "Other phase": [(es.labels, ed) for ed, es in zip(loaded[::2], loaded[1::2], strict=True)],
    }
    print("| Prediction | fedheart, ms | MONAI, ms | Times faster | Largest difference, mm |")
    print("| --- | --- | --- | --- | --- |")
    for name, pairs in comparisons.items():
        (found, our_s), (wanted, their_s) = (
            zip(*(score(p, r.labels, r.scan.spacing_mm) for p, r in pairs), strict=True)
            for score in (ours, monai)
        )
        print(
            f"| {name} | {1000 * np.mean(our_s):.1f} | {1000 * np.mean(their_s):.0f} "
            f"| {sum(their_s) / sum(our_s):.0f} | {np.abs(np.subtract(found, wanted)).max():.1g} |"
        )


if __name__ == "__main__":
    main()
