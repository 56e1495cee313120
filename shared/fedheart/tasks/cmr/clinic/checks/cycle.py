"""Whether the frames are those of one whole heartbeat."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fedheart.study.clinic import Segmentation
from fedheart.study.quality import Concern, Evidence
from fedheart.tasks.cmr.clinic.anatomy import VENTRICLES, value_of

if TYPE_CHECKING:
    from fedheart.data.scans import Scan

WHOLE_BEAT, HALF_BEAT = 0.8, 0.5
"""Prospective gating leaves out up to a fifth of the beat, and keeps ED and ES."""
SMOOTH, JUMP, WIDE_JUMP = 1.0, 1.2, 1.35
"""The step from the last frame round to the first, over the greatest step between frames."""
NEAR_ED = 0.1
"""Of the volume curve's range."""
MIN_FRAMES, FRAMES_OF_A_CINE, WEAK_EJECTION = 5, 15, 0.45
"""A few frames on either side of ES can loop too, and then look like a weak heart's whole beat."""
MAX_BRIGHTENING = 1.7
"""Of the blood, between any two frames."""

PART_OF_A_BEAT = Concern(
    "fail", "The frames cover only part of a heartbeat, so ED or ES may be absent. Export them all."
)
PERHAPS_PART_OF_A_BEAT = Concern(
    "check", "The frames may not cover a whole heartbeat. Check that they hold both ED and ES."
)


def is_a_cine(evidence: Evidence) -> Iterator[Concern]:
    for scan, drawn in zip(evidence.scans, evidence.exam, strict=False):
        if scan.wrong_kind:
            yield Concern("fail", scan.wrong_kind)
        elif scan.frames > 1:
            pools = (scan.data[..., t][blood] for t, blood in enumerate(_cavities(drawn)))
            levels = [float(np.median(np.abs(pool))) for pool in pools if pool.size]
            if levels and max(levels) > MAX_BRIGHTENING * min(levels):
                yield Concern(
                    "fail",
                    "The blood's brightness changes between frames, as in a T1 map or a perfusion "
                    "series and not in a cine. Give the short-axis cine.",
                )


def covers_the_heartbeat(evidence: Evidence) -> Iterator[Concern]:
    """By the header's timing, and by whether the last frame leads back to the first."""
    drawn, scan = evidence.exam[0], evidence.scans[0] if evidence.scans else None
    labelled = np.flatnonzero(drawn.labels.any(axis=(0, 1, 2)))
    # An expert labels ED and ES and leaves the other frames empty.
    if labelled.size < 2 or (scan is None and (labelled.size == 2 or np.diff(labelled).max() > 1)):
        return
    covered = None if scan is None else _share_of_the_beat(scan)
    curve = np.array([np.count_nonzero(blood) for blood in _cavities(drawn)])[labelled]
    heart = drawn.labels.any(axis=3)
    labels = drawn.labels[heart][:, labelled]
    jump = max(_jump(curve[None]), _jump(labels, same_or_not=True))
    if scan is not None:
        # Where the images loop, a jump in the labels is only a basal slice that came or went.
        seen = _jump(scan.data[heart][:, labelled])
        jump = seen if seen <= SMOOTH else max(jump, seen)
    from_ed = curve[0] >= curve.max() - NEAR_ED * np.ptp(curve)
    weak = np.ptp(curve) < WEAK_EJECTION * curve.max()
    if covered is not None and covered < WHOLE_BEAT:
        yield PART_OF_A_BEAT if covered < HALF_BEAT or jump > SMOOTH else PERHAPS_PART_OF_A_BEAT
    elif jump > WIDE_JUMP:
        yield PERHAPS_PART_OF_A_BEAT if covered and from_ed else PART_OF_A_BEAT
    elif jump > JUMP and not from_ed:
        yield PERHAPS_PART_OF_A_BEAT
    elif labelled.size < (FRAMES_OF_A_CINE if weak and covered is None else MIN_FRAMES):
        yield Concern(
            "check",
            f"With only {labelled.size} frames, the cine may miss ED or ES. Export them all.",
        )


def _share_of_the_beat(scan: "Scan") -> float | None:
    """Timing comes first, since a cine that keeps every other frame still covers the beat."""
    if scan.frame_interval_ms and scan.heart_period_ms:
        return scan.frames * scan.frame_interval_ms / scan.heart_period_ms
    return scan.frames / scan.frames_acquired if scan.frames_acquired else None


def _cavities(drawn: Segmentation) -> Iterator[np.ndarray]:
    """Both ventricles' blood, frame by frame."""
    values = [value_of(v, drawn.structures) for v in VENTRICLES if v in drawn.structures]
    return (np.isin(frame, values, kind="sort") for frame in np.moveaxis(drawn.labels, 3, 0))


def _jump(series: np.ndarray, *, same_or_not: bool = False) -> float:
    """For (values, frames). A whole beat is a loop, so it gives at most about 1."""
    changes = np.roll(series, -1, axis=1).astype(np.float32) - series
    steps = np.count_nonzero(changes, axis=0) if same_or_not else np.linalg.norm(changes, axis=0)
    return float(steps[-1] / steps[:-1].max()) if steps[:-1].any() else 0.0
