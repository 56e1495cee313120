"""The frames that an exam is measured in, and their shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedheart.study.clinic import Segmentation
from fedheart.study.quality import Evidence
from fedheart.tasks.cmr.clinic.anatomy import frames_of, value_of


@dataclass(frozen=True)
class Frame:
    scan: Segmentation
    """With its slices along z."""
    t: int

    @property
    def labels(self) -> np.ndarray:
        return self.scan.labels[..., self.t]

    def mask(self, *names: str) -> np.ndarray:
        """Of those structures that the exam has."""
        held = self.scan.structures
        return np.isin(self.labels, [value_of(n, held) for n in names if n in held], kind="sort")

    def areas(self, *names: str) -> np.ndarray:
        """The pixels of these structures in each slice."""
        return np.count_nonzero(self.mask(*names), axis=(0, 1))

    def share(self, z: int, *names: str) -> float:
        """Their area in slice `z`, over their area in the slice that holds most of them."""
        areas = self.areas(*names)
        return float(areas[z] / max(areas.max(), 1))

    @cached_property
    def slenderness(self) -> float | None:
        """The LV's length over its width, as a cylinder of its volume and widest section.

        A count of slices would jump with each speck at the apex. Whole adult hearts lie between
        about 0.65 and 1.05 at ED, with the wall.
        """
        areas, (dx, dy, dz) = self.areas("lv", "myo"), self.scan.spacing_mm
        if not (dx and dy and dz and areas.any()):
            return None
        return float(dz * areas.sum() / areas.max() / np.sqrt(4 * areas.max() * dx * dy / np.pi))


def frame_at(evidence: Evidence, phase: str, ventricle: str = "lv") -> Frame | None:
    """That ventricle's ED or ES frame, or the other's where it has none."""
    key_frames = evidence.findings.key_frames
    for phases in (key_frames.get(ventricle, {}), *key_frames.values()):
        if phase in phases:
            return Frame(*frames_of(evidence.exam)[phases[phase]])
    return None


def fullest(evidence: Evidence) -> Frame:
    """ED, or else the frame with the most labels."""
    frames = (Frame(*each) for each in frames_of(evidence.exam))
    return frame_at(evidence, "ed") or max(frames, key=lambda each: np.count_nonzero(each.labels))


def measured(evidence: Evidence, ventricle: str) -> dict[str, Frame]:
    """The frames that give a ventricle's volumes, by how a sentence names them."""
    frames, phases = frames_of(evidence.exam), evidence.findings.key_frames.get(ventricle, {})
    named = {f" at {phase.upper()}": Frame(*frames[at]) for phase, at in phases.items()}
    return named or {"": fullest(evidence)}
