"""How often the data check flags real masks: as they are, shifted and flipped.

    python -m benchmarks.misplaced_masks DATA [--labels thorax=1,heart=2]

It uses the validation and test patients.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedheart.data.cases import index_cases, load_case, parse_label_values
from fedheart.reports.datacheck.fit import fit_of


def variants(mask: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    yield "as published", mask
    width = np.sqrt((np.ptp(np.argwhere(mask.any(axis=2)), axis=0) + 1).prod())
    for share in (0.1, 0.25):
        angle = rng.uniform(0, 2 * np.pi)
        shift = [round(share * width * part) for part in (np.cos(angle), np.sin(angle))]
        yield f"shifted by {share:.0%} of its width", np.roll(mask, shift, (0, 1))
    yield "flipped in plane", mask[::-1]
    yield "flipped in plane", mask[:, ::-1]
    if mask.shape[2] > 1:
        yield "slices reversed", mask[:, :, ::-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--labels", type=parse_label_values)
    options = parser.parse_args()
    rng, flagged = np.random.default_rng(0), defaultdict(list)
    for case in index_cases(options.data, options.labels).cases:
        if case.split != "train" and (loaded := load_case(case, None)).labels is not None:
            for name, mask in variants(loaded.labels, rng):
                fit = fit_of(replace(loaded, labels=mask))
                flagged[name].append(bool(fit and fit.far_better()))
    for name, answers in flagged.items():
        print(f"{name}: {sum(answers)} of {len(answers)}")


if __name__ == "__main__":
    main()
