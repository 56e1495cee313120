"""Small images and masks, saved by nibabel."""

import nibabel
import numpy as np

AFFINE = np.array([[-1.5, 0, 0, 20], [0, 1.25, 0, -8], [0, 0, 10, 3], [0, 0, 0, 1.0]])
LABELS = {"rv": 1, "myo": 2, "lv": 3}
STRUCTURES = list(LABELS)


def heart(shape=(48, 56, 6)):
    """A disc in a ring, beside a crescent. No mirror image of it is the same."""
    x, y, z = np.indices(shape)
    radius = np.hypot(x - 28, y - 24) + z / 2
    labels = np.zeros(shape, np.uint8)
    labels[np.hypot(x - 20, y - 27) < 16 - z / 2] = 1
    labels[radius < 14] = 2
    labels[radius < 10] = 3
    return labels


def noise(shape=(48, 56, 6), seed=0):
    return np.random.default_rng(seed).integers(0, 1000, shape).astype(np.int16)


def save(path, data, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(data, affine), path)
    return path


def pairs(folder, *names):
    """`images/` beside `labels/`, with another image under each name."""
    for seed, name in enumerate(names):
        save(folder / "images" / f"{name}.nii.gz", noise(seed=seed))
        save(folder / "labels" / f"{name}.nii.gz", heart())
    return folder
