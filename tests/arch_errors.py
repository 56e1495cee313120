"""Phantom labels with each kind of error that Ramirez Gilliland et al. scored by eye."""

from functools import cache

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from fedheart.study.clinic import Segmentation
from fedheart.tasks.fetal_mri.names import COA, DAA, DIAGNOSES, HEAD_AND_NECK, RAA, STRUCTURES
from fedheart.tasks.fetal_mri.phantoms import HOSPITALS, subject

VALUE = {name: value for value, name in enumerate(STRUCTURES, 1)}
AO = VALUE["ao"]


@cache
def phantom(diagnosis, seed=0):
    return subject(diagnosis, HOSPITALS[seed % 3].scanner, np.random.default_rng(seed))


def segmentation(labels, spacing_mm=(0.75, 0.75, 0.75), structures=STRUCTURES, **others):
    return Segmentation(labels[..., None], structures, spacing_mm, **others)


class Damage:
    """A copy of a phantom's labels, with each voxel's place in the atlases' millimetres."""

    def __init__(self, phantom):
        self.labels = phantom.labels.copy()
        to_atlas = np.linalg.solve(phantom.pose, phantom.scan.affine)
        self.at = apply_affine(to_atlas, np.moveaxis(np.indices(self.labels.shape), 0, -1))
        self.x, self.y, self.z = np.moveaxis(self.at, -1, 0)
        self.aorta = self.labels == AO
        level = self.aorta & (np.abs(self.y) < 1) & (self.z > 0)
        self.middle = (self.x[level].min() + self.x[level].max()) / 2

    def away_mm(self, mask):
        return ndimage.distance_transform_edt(~mask, sampling=0.75)

    def cut(self, y_mm, half_mm=1.2, side=0):
        gap = (np.abs(self.y - y_mm) < half_mm) & ((self.x - self.middle) * side >= 0)
        self.labels[self.aorta & gap] = 0

    def cut_ascending(self):
        self.labels[self.aorta & (np.abs(self.z + 2) < 1.2) & (self.y > 5)] = 0

    def erase(self):
        self.labels[self.aorta] = 0

    def add_arch(self, side, share=1.0):
        """A tube from the top of the ascending aorta, round the trachea, towards the descending."""
        descending = self.at[self.labels == VALUE["dao"]]
        start = self.at[self.aorta & (self.y > 9) & (self.z > 1)].mean(axis=0)
        end = descending[descending[:, 2] > descending[:, 2].max() - 3].mean(axis=0)
        peak = np.array([self.middle + 10.5 * side, 0, 9.5])
        t = np.linspace(0, share, 80)[:, None]
        curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * (2 * peak - (start + end) / 2) + t**2 * end
        near = KDTree(curve).query(self.at, distance_upper_bound=1.3)[0] < 1.3
        self.labels[near & (self.labels != VALUE["dao"])] = AO

    def fuse_arches(self):
        left, right = (self.aorta & ((self.x - self.middle) * side > 0) for side in (-1, 1))
        self.labels[(self.away_mm(left) + self.away_mm(right) < 10) & (self.z > 4)] = AO

    def grow_into_duct(self):
        gap = self.away_mm(self.aorta) + self.away_mm(self.labels == VALUE["ad"])
        alongside = (np.abs(self.y - 1) < 3) & (self.labels == 0)
        self.labels[alongside & (gap < gap[alongside].min() + 1.5)] = AO

    def grow_into_neck(self):
        branches = np.isin(self.labels, [VALUE[name] for name in HEAD_AND_NECK])
        roots = branches & (self.away_mm(self.aorta) < 4) & (self.z > 8) & (self.y > -4)
        self.labels[ndimage.binary_dilation(roots)] = AO


# Each with the diagnoses that it applies to, the score, and a word of the reason.
ERRORS = {
    "split at the front": (lambda d: d.cut(7), DIAGNOSES, 3, "split"),
    "split in the middle": (lambda d: d.cut(0), DIAGNOSES, 3, "split"),
    "split at the back": (lambda d: d.cut(-4.5), DIAGNOSES, 3, "split"),
    "split ascending aorta": (Damage.cut_ascending, DIAGNOSES, 3, "split"),
    "no arch": (Damage.erase, DIAGNOSES, 3, "missing"),
    "no right arch": (lambda d: d.cut(0, 6, side=1), [DAA], 3, "right arch is missing"),
    "no left arch": (lambda d: d.cut(0, 6, side=-1), [DAA], 3, "left arch is missing"),
    "part of the right arch": (lambda d: d.cut(-2, side=1), [DAA], 3, "right arch is"),
    "false left arch": (lambda d: d.add_arch(-1), [RAA], 3, "left arch is labelled"),
    "false right arch": (lambda d: d.add_arch(1), [COA], 3, "right arch is labelled"),
    "part of a false left arch": (lambda d: d.add_arch(-1, 0.6), [RAA], 3, "left arch is labelled"),
    "indiscernible": (Damage.fuse_arches, [DAA], 3, "indiscernible"),
    "merged with the duct": (Damage.grow_into_duct, [COA, DAA], 2, "duct"),
    "merged with the neck vessels": (Damage.grow_into_neck, DIAGNOSES, 2, "head and neck"),
}


def damaged(phantom, error):
    damage = Damage(phantom)
    ERRORS[error][0](damage)
    return damage.labels
