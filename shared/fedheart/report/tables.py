"""An evaluation's tables, made from sums and counts alone."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

from fedheart.figures import PROPAGATED, confusion
from fedheart.plan import Plan
from fedheart.tally import Moments, Tally
from fedheart.tasks.clinic import Table

UNKNOWN = "–"
_COLUMNS = {
    "precision": ("Precision", 3),
    "recall": ("Recall", 3),
    "hd_mm": ("Hausdorff, mm", 1),
    "hd95_mm": ("HD95, mm", 1),
    "asd_mm": ("ASD, mm", 2),
}


def evaluation_tables(plan: Plan, tally: Tally) -> list[Table]:
    return [
        *_segmentation(plan.structures, tally),
        *_propagation(plan.structures, tally),
        *plan.task_record.clinic.tables(tally),
        *_diagnosis(plan.diagnoses, tally),
    ]


def mean_text(moments: Moments | None, digits: int = 3) -> str:
    return UNKNOWN if moments is None else f"{moments.mean:.{digits}f}"


def dice_interval_text(moments: Moments) -> str:
    if (interval := moments.interval()) is None:
        return UNKNOWN
    return f"{max(interval[0], 0):.3f} to {min(interval[1], 1):.3f}"


def _segmentation(structures: Sequence[str], tally: Tally) -> list[Table]:
    def count(name: str) -> str:
        return f"{tally[name].sum:.0f}" if name in tally else UNKNOWN

    rows = tuple(
        (
            name,
            str(dice.n),
            mean_text(dice),
            dice_interval_text(dice),
            *(mean_text(tally.get(f"{key}/{name}"), d) for key, (_, d) in _COLUMNS.items()),
            count(f"missed/{name}"),
            count(f"false/{name}"),
        )
        for name in structures
        if (dice := tally.get(f"dice/{name}"))
    )
    titles = [title for title, _ in _COLUMNS.values()]
    header = ("Structure", "Patients", "Dice", "95% interval", *titles, "Missed", "False")
    note = (
        "Means over patients. A structure that was missed, or found where there is none, has "
        "Dice 0 and no distance; the last two columns count those patients."
    )
    return [Table("Segmentation", header, rows, note)] if rows else []


def _propagation(structures: Sequence[str], tally: Tally) -> list[Table]:
    rows = tuple(
        (name, mean_text(dice), mean_text(tally.get(f"dice/{name}")))
        for name in structures
        if (dice := tally.get(f"{PROPAGATED}/{name}"))
    )
    header = ("Structure", "Dice of propagation alone", "Dice of the model")
    note = "Propagation is told the diagnosis, to choose its atlas. The model is not."
    return [Table("What the network adds to the atlases", header, rows, note)] if rows else []


def _diagnosis(classes: Sequence[str], tally: Tally) -> list[Table]:
    if not classes or any(confusion(a, b) not in tally for a in classes for b in classes):
        return []
    counts = np.array([[round(tally[confusion(a, b)].sum) for b in classes] for a in classes])
    accuracy, low, high = balanced_accuracy(counts)
    note = (
        f"Balanced accuracy {accuracy:.2f} (95% interval {low:.2f} to {high:.2f}), over "
        f"{counts.sum()} patients and the {counts.any(1).sum()} diagnoses among them."
    )
    rows = tuple((name, *map(str, row)) for name, row in zip(classes, counts, strict=True))
    return [Table("Diagnosis", ("Recorded \\ predicted", *classes), rows, note)]


def balanced_accuracy(counts: np.ndarray) -> tuple[float, float, float]:
    """The mean recall of the classes present, and its 95% interval.

    The interval is Clopper and Pearson's, at the number of patients for which a plain proportion
    would vary as much. It stays honest when every patient was classed rightly.
    """
    sizes = counts.sum(1)
    present = sizes > 0
    accuracy = float((counts.diagonal()[present] / sizes[present]).mean())
    effective = present.sum() ** 2 / (1 / sizes[present]).sum()
    right, wrong = accuracy * effective, (1 - accuracy) * effective
    low = betaincinv(right, wrong + 1, 0.025) if right else 0.0
    high = betaincinv(right + 1, wrong, 0.975) if wrong else 1.0
    return accuracy, float(low), float(high)
