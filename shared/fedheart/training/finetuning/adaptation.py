"""Fine-tuning: the model's own stages again, shorter and slower, on one site's patients."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fedheart.core.config import validate
from fedheart.core.errors import FedheartError
from fedheart.core.metric_sums import Rows, sums_of
from fedheart.data.cases import index_cases
from fedheart.federation.protocol.codec import digest
from fedheart.federation.summary import Results
from fedheart.models.calibration import UNTRAINED, calibrate_locally, without_local
from fedheart.models.evaluation import Evaluation, evaluate
from fedheart.models.model import Model, load_model
from fedheart.models.model_file import check_free, save_model
from fedheart.models.networks import weights_of
from fedheart.models.out_of_distribution import calibration_of
from fedheart.recipe import CLASSIFIER
from fedheart.study.atlases import open_atlases
from fedheart.study.study import Study
from fedheart.training.cohort import Cohort
from fedheart.training.finetuning import outcome
from fedheart.training.finetuning.distillation import TaughtCohort, agreement, freeze_statistics
from fedheart.training.finetuning.outcome import Outcome
from fedheart.training.finetuning.schedule import short_plan
from fedheart.training.learner import Learner
from fedheart.training.local import Track, train_locally, untracked

SPLITS = ("train", "validation", "test")


def finetune(
    model: Path | str,
    data: Path | str,
    out: Path | str,
    *,
    labels: Mapping[str, int] | None = None,
    atlases: Path | None = None,
    steps: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    track: Track = untracked,
) -> Outcome:
    """Adapt the model file `model` to the cases in `data`, and save the result as `out`.

    `steps` are those of the main stage. Test patients play no part in what is saved.
    """
    out = Path(out)
    check_free(out, Path(model), overwrite)
    start = load_model(model, device)
    study, index = _study_of(start), index_cases(data, labels)
    opened = open_atlases(study, atlases, "with --atlases")
    with TemporaryDirectory(prefix="fedheart-finetune-") as cache:
        cases = track(index.cases, "Checking cases")
        cohort = TaughtCohort(study, cases, index.left_out, Path(cache), opened)
        cohort.teacher = start
        if not cohort.patients("train"):
            faults = "".join(f" Left out {name}: {why}" for name, why in cohort.left_out[:1])
            raise FedheartError(
                f"{data} has no usable training patient. Add labelled cases, or mark some as "
                f"`train` in the `split` column of cases.csv.{faults}"
            )
        gently = not cohort.shows_everything(start.plan)
        plan = short_plan(start.plan, steps, gently, cohort.records(start.plan.diagnoses))
        learner = Learner(plan, cohort, start.device)
        if gently:
            freeze_statistics(learner.model.networks)
        chosen = train_locally(
            learner, weights_of(start.networks), may_keep_start=True, track=track
        )
        adapted, weights = replace(start, networks=learner.model.networks), learner.weights()

    def scored(model: Model, split: str, title: str) -> Evaluation:
        return evaluate(model, cohort.split(split), lambda patients: track(patients, title))

    changed, validation = any(chosen.values()), sums_of(())
    if changed:  # The old calibration was measured on other weights.
        retrained = any(CLASSIFIER in s.trains and chosen.get(s.name) for s in plan.stages)
        rare = {k: v for k, v in start.calibration.items() if k.startswith(UNTRAINED)}
        rare = {} if retrained else rare
        found = scored(replace(adapted, calibration=rare), "validation", "Calibrating")
        validation = sums_of(found.rows.values())
        local = calibrate_locally(start.task.clinic, found.references)
        adapted = replace(
            adapted, calibration=calibration_of(start.plan, validation) | local | rare
        )
    before = scored(start, "test", "Testing before").rows
    after = scored(adapted, "test", "Testing after").rows if changed else before
    result = _outcome(start, adapted, cohort, chosen, before, after)
    record = result.model_dump(mode="json", exclude={"left_out", "notes"}) | {
        "from_sha256": digest(weights_of(start.networks)),
        "stages": [stage.model_dump(mode="json") for stage in plan.stages],
        "validation": Results.of(validation, start.plan.learnt).model_dump(exclude={"figures"}),
    }
    history = [*start.provenance.get("finetuning", ()), record]
    provenance = {**start.provenance, "weights_sha256": digest(weights), "finetuning": history}
    check_free(out, Path(model), overwrite)
    # It has now learnt from patients without noise, and must not claim otherwise.
    saved = start.plan.model_copy(update={"privacy": None})
    save_model(out, saved, weights | start.template, provenance, adapted.calibration)
    return result


def _study_of(model: Model) -> Study:
    plan = model.plan
    study = model.provenance.get("study") or {"task": plan.task, "structures": plan.structures}
    return validate(Study, study, "The model's study")


def _outcome(
    start: Model, adapted: Model, cohort: Cohort, chosen: dict[str, int], before: Rows, after: Rows
) -> Outcome:
    plan = start.plan
    labelled = cohort.fingerprint(start.device).annotated
    others = [name for name in plan.learnt if name not in labelled]
    unlabelled = agreement(start, adapted, cohort.split("test") or cohort.cases, others)
    dice = outcome.overall_change(before, after, plan)
    verdict: outcome.Verdict = dice.verdict if dice else "too-few-patients"
    notes = list(_notes(start, adapted, cohort, chosen, unlabelled))
    if not any(chosen.values()):
        verdict, notes = "unchanged", []
    if new := [name for name in labelled if name not in plan.learnt]:
        notes.append(f"The model never learnt {', '.join(new)}, and fine-tuning adds no structure.")
    changes = {name: outcome.dice_change(before, after, [name]) for name in plan.learnt}
    return Outcome(
        verdict=verdict,
        message=outcome.message_of(verdict, dice),
        patients={split: len(cohort.patients(split)) for split in SPLITS},
        chosen_rounds=chosen,
        dice=dice,
        structures={name: change for name, change in changes.items() if change},
        diagnosis=outcome.diagnosis_change(before, after, plan),
        unlabelled=unlabelled,
        notes=tuple(notes),
        left_out=tuple(cohort.left_out),
    )


def _notes(
    start: Model,
    adapted: Model,
    cohort: Cohort,
    chosen: Mapping[str, int],
    unlabelled: Mapping[str, float | None],
) -> Iterator[str]:
    if not cohort.patients("validation"):
        yield "There is no validation patient, so the last round was kept."
    if (
        start.task.clinic.has_intervals
        and without_local(adapted.calibration) == adapted.calibration
    ):
        yield (
            "The validation patients are too few for intervals. `fedheart calibrate` gives them, "
            "from patients who took no part in the fine-tuning."
        )
    if any(CLASSIFIER in s.trains and s.name not in chosen for s in start.plan.stages):
        yield "The classifier is unchanged: it needs training patients of every diagnosis."
    if unseen := [name for name, dice in unlabelled.items() if dice is None]:
        yield (
            f"No scan here shows {', '.join(unseen)}, so training was kept gentle to spare them. "
            "That cannot be checked here: score the new model before you use it on scans that do."
        )
