"""One plan for all sites, derived from the study and their fingerprints."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from fedheart.core.config import Record
from fedheart.core.errors import FedheartError
from fedheart.core.weights import Weights
from fedheart.recipe import CLASSIFIER, HEAD, SEGMENTER, NetworkSpec, Recipe, StagePlan
from fedheart.study.fingerprint import Fingerprint, Geometry, typical
from fedheart.study.privacy_schedule import DifferentialPrivacy, private_recipe
from fedheart.study.study import Study
from fedheart.study.task import Task, get_task

R = TypeVar("R", bound=Record)

MIN_VALIDATIONS = 4


class Inherited(Record):
    """What a run keeps of the model from which it starts."""

    recipe: str
    spacing_mm: PositiveFloat | None
    patch: tuple[PositiveInt, ...]
    segmenter: NetworkSpec


class Consortium(Record):
    """What the plan depends on, pooled over the sites that train."""

    geometry: Geometry | None
    all_gpu: bool
    annotated: tuple[str, ...]
    diagnosed: bool
    inherited: Inherited | None = None


class Plan(Recipe):
    task: str
    recipe: str
    seed: int
    structures: tuple[str, ...]
    """In label order: the first has value 1."""
    diagnoses: tuple[str, ...]
    """The classifier's classes; empty if there is no classifier."""
    protocol: str
    consortium: Consortium
    subgroups: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    privacy: DifferentialPrivacy | None = None
    """With it, a stage's `batch_size` counts the patches of each sampled patient."""

    @property
    def output_layer(self) -> str:
        """How the names of the tensors in the segmenter's output layer begin."""
        return HEAD

    @property
    def task_record(self) -> Task:
        return get_task(self.task)

    @property
    def learnt(self) -> tuple[str, ...]:
        """The structures that some site labels. The model never predicts the others."""
        return self.consortium.annotated

    def known(self, annotated: Iterable[str], labels: np.ndarray) -> set[str]:
        """The structures that are absent from a frame wherever `labels` do not show them."""
        values = np.unique(labels).tolist() if self.exclusive else []
        return self.ruled_out({self.structures[v - 1] for v in values if v}).union(annotated)


def make_plan(study: Study, fingerprints: Iterable[Fingerprint], start: Plan | None = None) -> Plan:
    """`start` is the plan of the model from which training starts, if there is one."""
    sites = [site for site in fingerprints if site.train_patients]
    if not sites:
        raise FedheartError(
            "No site has a usable training patient. Add labelled cases, or mark some as "
            "`train` in the `split` column of cases.csv."
        )
    measured = [(site.geometry, site.train_patients) for site in sites if site.geometry]
    annotated = {name for site in sites for name in site.annotated}
    annotated.update(start.learnt if start else ())
    consortium = Consortium(
        geometry=typical(*zip(*measured, strict=True)) if measured else None,
        all_gpu=all(site.device == "cuda" for site in sites),
        annotated=tuple(name for name in study.structure_names if name in annotated),
        diagnosed=any(site.diagnosed_patients for site in sites),
        inherited=start and inherited(study, start),
    )
    return plan_for(study, consortium)


def inherited(study: Study, start: Plan) -> Inherited:
    if (start.task, start.structures) != (study.task, study.structure_names):
        raise FedheartError(
            f"The starting model labels {', '.join(start.structures)} for the task {start.task}. "
            "Give the study the same task and structures, or start without the model."
        )
    return Inherited(
        recipe=start.recipe,
        spacing_mm=start.spacing_mm,
        patch=start.patch,
        segmenter=start.networks[SEGMENTER],
    )


def inherited_weights(plan: Plan, start: Plan, weights: Weights) -> Weights:
    """Those of a starting model's weights that mean the same under `plan`."""
    same = {name for name, spec in plan.networks.items() if start.networks.get(name) == spec}
    if plan.diagnoses != start.diagnoses:
        same.discard(CLASSIFIER)
    return {name: array for name, array in weights.items() if name.partition(".")[0] in same}


def plan_for(study: Study, consortium: Consortium) -> Plan:
    """A site checks the server's plan by deriving it again from the study that it approved."""
    kept, privacy = consortium.inherited, None
    if study.privacy.epsilon:
        privacy = DifferentialPrivacy(**study.privacy.model_dump(exclude={"secure_aggregation"}))
        # These come from the patients without noise, so they must not shape the model.
        consortium = consortium.model_copy(update={"geometry": None, "diagnosed": False})
    name = study.recipe or (kept.recipe if kept else "standard" if consortium.all_gpu else "quick")
    recipe = study.task_record.recipes[name](study, consortium)
    recipe = private_recipe(recipe) if privacy else recipe
    wishes = study.training
    recipe = _changed(
        recipe,
        spacing_mm=wishes.spacing_mm,
        patch=wishes.patch and (wishes.patch,) * len(recipe.patch),
        samples=wishes.samples,
        networks=recipe.networks
        | {SEGMENTER: _changed(recipe.networks[SEGMENTER], channels=wishes.channels)},
        stages=tuple(_stage(stage, recipe.main_stage, study) for stage in recipe.stages),
    )
    if kept:
        networks = recipe.networks | {SEGMENTER: kept.segmenter}
        recipe = _changed(
            recipe,
            spacing_mm=kept.spacing_mm,
            patch=kept.patch,
            networks=networks,
        )
    return Plan(
        **dict(recipe),
        task=study.task,
        recipe=name,
        seed=study.seed,
        structures=study.structure_names,
        diagnoses=study.diagnosis_names if CLASSIFIER in recipe.networks else (),
        protocol=study.protocol,
        consortium=consortium,
        subgroups=study.subgroup_values,
        privacy=privacy,
    )


def _stage(stage: StagePlan, main: StagePlan, study: Study) -> StagePlan:
    rounds = study.rounds and max(1, round(stage.rounds * study.rounds / main.rounds))
    if stage is not main:
        return _changed(stage, rounds=rounds)
    return _changed(
        stage,
        rounds=rounds,
        # A validation costs as much as half a round, so a short run has fewer.
        validations=rounds and min(stage.validations, max(MIN_VALIDATIONS, rounds // 4)),
        steps_per_round=study.training.steps_per_round,
        batch_size=study.training.batch_size,
        optimiser=_changed(stage.optimiser, learning_rate=study.training.learning_rate),
    )


def _changed(record: R, **values: Any) -> R:
    return record.model_copy(update={k: v for k, v in values.items() if v is not None})
