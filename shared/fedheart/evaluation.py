"""A model against reference labels, patient by patient."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from fedheart.cases import Case, LeftOut, LoadedCase, load_case
from fedheart.diagnoses import diagnosis_of
from fedheart.errors import FedheartError
from fedheart.figures import METRICS, MISTAKES, PATIENTS, confusion
from fedheart.inference import Prediction
from fedheart.metrics import score_labels
from fedheart.model import Model
from fedheart.plan import Plan
from fedheart.tally import Row, Rows
from fedheart.tasks.clinic import Comparison, Segmentation


@dataclass(frozen=True)
class Evaluation:
    rows: Rows = field(default_factory=dict)
    columns: dict[str, Mapping[str, str]] = field(default_factory=dict)
    """What is recorded about each patient."""
    left_out: list[LeftOut] = field(default_factory=list)


def by_patient(cases: Iterable[Case]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.patient].append(case)
    return dict(groups)


def evaluate(
    model: Model, cases: Iterable[Case], track: Callable[[list[str]], Iterable[str]] = iter
) -> Evaluation:
    """Score every patient. `track` wraps the list of patients, to show progress."""
    evaluation, patients = Evaluation(), by_patient(cases)
    for patient in track(list(patients)):
        scores, comparisons = [], []
        cines: dict[object, Prediction] = {}
        for case in patients[patient]:
            try:
                score, comparison = _compare(model, case, cines)
            except FedheartError as error:
                evaluation.left_out.append(LeftOut(case.name, str(error)))
            else:
                scores.append(score)
                comparisons.append(comparison)
        if comparisons:
            columns = evaluation.columns[patient] = patients[patient][0].columns
            evaluation.rows[patient] = {
                PATIENTS: 1.0,
                **patient_scores(scores),
                **model.task.clinic.figures(comparisons, columns, model.calibration),
                **_diagnosis(model, comparisons, columns),
            }
    return evaluation


def case_scores(
    plan: Plan, predicted: np.ndarray, loaded: LoadedCase, *, distances: bool = True
) -> dict[str, float]:
    """The figures of one frame, for the structures that its source annotates."""
    assert loaded.labels is not None
    judged = plan.known(loaded.annotated, loaded.labels).intersection(plan.learnt)
    values = {name: n for n, name in enumerate(plan.structures, start=1) if name in judged}
    spacing_mm = loaded.scan.spacing_mm if distances else (None, None, None)
    return {
        f"{metric}/{name}": float(value)
        for name, score in score_labels(predicted, loaded.labels, values, spacing_mm).items()
        for metric in METRICS + MISTAKES
        if (value := getattr(score, metric)) is not None
    }


def patient_scores(cases: Sequence[Row]) -> dict[str, float]:
    """The mean over a patient's cases. A mistake in any of them counts once."""
    combined = {}
    for name in dict.fromkeys(name for case in cases for name in case):
        values = [case[name] for case in cases if name in case]
        combined[name] = max(values) if name.partition("/")[0] in MISTAKES else fmean(values)
    return combined


def segmentation_of(prediction: Prediction, phase: str | None) -> Segmentation:
    spacing_mm = prediction.scan.spacing_mm
    return Segmentation(
        prediction.labels, prediction.structures, spacing_mm, phase, prediction.sample_voxels
    )


def _compare(
    model: Model, case: Case, cines: dict[object, Prediction]
) -> tuple[dict[str, float], Comparison]:
    """A frame of a cine is judged within the whole cine, which also tests the choice of phase."""
    loaded = load_case(case, model.structures)
    if loaded.labels is None:
        raise FedheartError("It has no label file.")
    if case.frame is None:
        predicted = segmentation_of(model.predict(loaded.scan), case.phase)
    else:
        if case.image not in cines:
            cines[case.image] = model.predict(case.image.read())
        predicted = segmentation_of(cines[case.image], None)
    frame = case.frame or 0
    annotated = loaded.annotated.intersection(model.plan.learnt)
    scores = case_scores(model.plan, predicted.labels[..., frame], loaded)
    return scores, Comparison(predicted, loaded.labels, annotated, frame)


def _diagnosis(
    model: Model, comparisons: Sequence[Comparison], columns: Mapping[str, str]
) -> dict[str, float]:
    """Every cell of the confusion matrix, as 1 for the patient's own and 0 for the others."""
    classes = model.plan.diagnoses
    if (recorded := diagnosis_of(columns, classes)) is None:
        return {}
    exam = list({id(c.predicted.labels): c.predicted for c in comparisons}.values())
    if (probabilities := model.classify(model.task.clinic.features(exam, columns))) is None:
        return {}
    cell = recorded, max(classes, key=probabilities.__getitem__)
    return {confusion(a, b): float((a, b) == cell) for a in classes for b in classes}
