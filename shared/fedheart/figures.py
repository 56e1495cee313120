"""The names of the figures that a run produces. A site's gate lets no other name out."""

from fedheart.plan import Plan

PATIENTS = "patients"
"""1 for each patient."""
SCORE = "score"
"""What a stage's model is chosen on. Higher is better."""
DOUBT = "doubt"
"""The dropout samples' summed disagreement for each labelled voxel."""

METRICS = ("dice", "precision", "recall", "hd_mm", "hd95_mm", "asd_mm")
MISTAKES = ("missed", "false")
"""1 for a patient in whom a structure was not found, or was found where there is none."""
PROPAGATED = "propagated_dice"
"""Of the atlas labels alone, carried onto a patient whose diagnosis is known."""


def confusion(recorded: str, predicted: str) -> str:
    return f"diagnosis/{recorded}/{predicted}"


def figure_names(plan: Plan) -> frozenset[str]:
    return frozenset(
        {PATIENTS, SCORE, DOUBT}
        | {f"{metric}/{name}" for metric in METRICS + MISTAKES for name in plan.structures}
        | {f"{PROPAGATED}/{name}" for name in plan.structures if plan.task_record.atlases}
        | {confusion(a, b) for a in plan.diagnoses for b in plan.diagnoses}
        | plan.task_record.clinic.figure_names(plan.structures)
    )
