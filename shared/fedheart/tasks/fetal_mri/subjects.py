"""A site's subjects with their training targets, which are made and kept at the site."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from fedheart.data.cases import Case, LoadedCase, load_case
from fedheart.federation.protocol.codec import digest
from fedheart.models.hardware import mixed_precision
from fedheart.models.model import Model
from fedheart.models.networks import weights_of
from fedheart.tasks.fetal_mri.names import JOINED
from fedheart.tasks.fetal_mri.propagation import Propagator
from fedheart.tasks.fetal_mri.recipes import SPLITTER
from fedheart.tasks.fetal_mri.template import VesselAtlases
from fedheart.training.cohort import Cohort, Prepared

IN_MASK = 128
"""Added to a voxel's label where the subject's binary mask covers it, so that both warp as one."""


def load_subject(case: Case, structures: Sequence[str]) -> LoadedCase:
    """A binary mask comes back as the value 1, and annotates no single vessel."""
    if JOINED in structures:
        loaded = load_case(case, None)
        if loaded.labels is None:
            return loaded
        return LoadedCase(loaded.scan, np.minimum(loaded.labels, 1), (JOINED,), frozenset({JOINED}))
    loaded = load_case(case, (*structures, JOINED))
    labels, annotated = loaded.labels, loaded.annotated - {JOINED}
    if labels is not None and labels.max() > len(structures):
        labels, annotated = np.minimum(labels, 1), frozenset()
    return LoadedCase(loaded.scan, labels, tuple(structures), annotated)


class Subjects:
    def __init__(self, model: Model, cohort: Cohort, mask_share: float = 1) -> None:
        self.model, self.cohort, self.mask_share = model, cohort, mask_share
        self.atlases = cast(VesselAtlases, cohort.atlases)
        self.propagator = Propagator(model, self.atlases)

    def atlas_of(self, case: Case) -> int | None:
        known = self.atlases.diagnoses
        diagnosis = self.model.task.diagnosis_of(case.columns, known)
        return None if diagnosis is None else known.index(diagnosis)

    def plain(self, case: Case) -> Prepared:
        return self.cohort.prepared(case, self.model.plan)

    def has_mask(self, case: Case) -> bool:
        """Whether the study uses a mask of this subject. A smaller share is part of a larger."""
        draw = int.from_bytes(hashlib.sha256(f"mask {case.patient}".encode()).digest()[:4]) / 2**32
        return case.labelled and draw < self.mask_share

    def propagated(self, case: Case) -> Tensor:
        def make() -> dict[str, Tensor]:
            assert atlas is not None
            return {"labels": self.propagator.propagate(atlas, self.plain(case).image)}

        atlas = self.atlas_of(case)
        key = atlas, self.model.structures, self.model.plan.patch, self._registration
        return self.cohort.cached(case, key, make)["labels"]

    def with_propagated(self, case: Case) -> Prepared:
        return replace(
            self.plain(case), labels=self.propagated(case), annotated=self.model.structures
        )

    def with_targets(self, case: Case) -> Prepared:
        """Each vessel's best labels at hand, with `IN_MASK` added."""
        own = self.plain(case)
        mask = (own.labels > 0) & self.has_mask(case)
        if set(own.annotated) == set(self.model.structures) and self.has_mask(case):
            labels = own.labels
        elif SPLITTER in self.model.networks and self.has_mask(case):
            labels = self._split(mask)
        else:
            labels = self.propagated(case)
        return Prepared(own.image, labels + mask.byte() * IN_MASK, self.model.structures)

    @torch.no_grad()
    def _split(self, mask: Tensor) -> Tensor:
        with mixed_precision(self.model.device):
            logits = self.model.networks[SPLITTER](mask[None].to(self.model.device, torch.float32))
        return (logits[:, 1:].max(1).indices + 1).to("cpu", torch.uint8) * mask

    @cached_property
    def _registration(self) -> tuple[str, dict[str, float]]:
        return digest(weights_of(self.propagator.network)), self.propagator.settings
