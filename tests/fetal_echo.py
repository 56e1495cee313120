"""Phantom scans and small studies for the tests of the fetal echo task."""

from dataclasses import replace
from functools import cache

import numpy as np

from fedheart.data.scans import Scan
from fedheart.study.clinic import Segmentation
from fedheart.study.study import Study
from fedheart.tasks.fetal_echo.anatomy import STRUCTURES
from fedheart.tasks.fetal_echo.phantoms.chest import Fetus
from fedheart.tasks.fetal_echo.phantoms.hospitals import SCANNERS
from fedheart.tasks.fetal_echo.phantoms.scanner import phantom_loop

TINY = {"steps_per_round": 2, "batch_size": 2, "channels": [8, 16], "patch": 32, "samples": 2}


def echo_study(training=(), **settings):
    return Study(task="fetal-echo", **{"rounds": 2, "training": TINY | dict(training), **settings})


def phantom(view="4chv", defect=None, squeezes=(1,), seed=0):
    """The scan, and its true labels."""
    rng = np.random.default_rng(seed)
    pixels, labels = phantom_loop(Fetus.drawn(defect, rng), view, SCANNERS[seed % 3], squeezes, rng)
    return Scan(pixels[:, :, None]), Segmentation(labels[:, :, None], STRUCTURES, (None,) * 3)


@cache
def _beat(frames):
    return phantom(squeezes=np.sin(np.pi * np.arange(frames) / frames) ** 2)[1]


def beat(frames):
    """The true labels of one heartbeat, from diastole. Systole is halfway."""
    return replace(_beat(frames), labels=_beat(frames).labels.copy())


def names_in(labels):
    return {STRUCTURES[value - 1] for value in np.unique(labels) if value}
