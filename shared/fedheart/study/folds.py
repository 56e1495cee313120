"""Cross-validation: the recipe's stages once for each fold, and then once for the final model."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from fedheart.data.cases import Case
from fedheart.recipe import StagePlan


def in_folds(stages: Sequence[StagePlan], folds: int) -> tuple[StagePlan, ...]:
    repeated = (
        stage.model_copy(update={"name": f"{stage.name} of fold {fold}", "fold": fold})
        for fold in range(1, folds + 1)
        for stage in stages
    )
    return (*repeated, *stages)


def fold_of(patient: str, folds: int) -> int:
    """Counted from 1. It follows from the identifier alone, so nobody ever moves."""
    text = f"fold {unicodedata.normalize('NFC', patient)}"
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) % folds + 1


def split_for(case: Case, fold: int | None, folds: int) -> Case:
    """The fold's patients are tested, and other test patients train. None is the final model."""
    if fold_of(case.patient, folds) == fold:
        return replace(case, split="test")
    return replace(case, split="train") if case.split == "test" else case
