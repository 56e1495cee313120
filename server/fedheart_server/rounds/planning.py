"""A run's plan and first weights, drawn from its seed or taken from an existing model."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fedheart.core.config import validate
from fedheart.core.errors import FedheartError
from fedheart.core.files import replacing, sha256_of
from fedheart.core.store import Stored, read_arrays, write_arrays
from fedheart.core.weights import Layout, Weights
from fedheart.models.model_file import model_path, read_model
from fedheart.study.atlases import open_atlases, with_atlases
from fedheart.study.fingerprint import Fingerprint
from fedheart.study.origin import Origin
from fedheart.study.plan import Plan, inherited, inherited_weights, make_plan, plan_for
from fedheart.study.study import Study
from fedheart_server.rounds.first_weights import Build

_OF_THE_MODEL = ("recipe", "diagnoses", "protocol", "atlases", "options", "training", "subgroups")


def evaluation_study(values: Mapping[str, Any], model: Path, source: str) -> Study:
    """A study that scores `model`. What `values` do not say is as in the study that made it."""
    card = read_model(model)[0]
    made = card.provenance.get("study", {})
    own = {"name": "evaluation", "task": card.plan.task, "structures": card.plan.structures}
    own |= {key: made[key] for key in (*_OF_THE_MODEL, "structures") if key in made}
    return validate(Study, own | {**values, "evaluation_only": True}, source)


def _evaluation_plan(study: Study, own: Plan) -> Plan:
    """One that sites can derive from the study, and under which the model is the same."""
    plan = plan_for(study, own.consortium.model_copy(update={"inherited": inherited(study, own)}))
    if (plan.networks, plan.diagnoses) != (own.networks, own.diagnoses):
        raise FedheartError(
            "The study describes another model than the one to evaluate. Leave out its recipe, "
            "diagnoses, [options] and [training], and they are taken from the model."
        )
    return plan


def adopt_atlases(study: Study, folder: Path | None, template: Path) -> Study:
    """Name the atlases in the study, and keep what the model file must carry of them."""
    atlases = open_atlases(study, folder, "with --atlases")
    if atlases is None:
        if folder:
            raise FedheartError(f"The task {study.task} uses no atlases. Leave out --atlases.")
        return study
    study = with_atlases(study, atlases)
    write_arrays(template, Stored(), template=atlases.template)
    return study


def read_template(study: Study, template: Path) -> Weights:
    return read_arrays(Stored, template)[1]["template"] if study.atlases else {}


def adopt_model(study: Study, model: Path | None, copy: Path) -> Study:
    """Copy `model` into the run. The study names it by hash, so that approval covers it."""
    if model is None:
        option = "--evaluate" if study.evaluation_only else "--from"
        raise FedheartError(f"The study needs an existing model. Give its file with {option}.")
    card = read_model(model)[0]
    inherited(study, card.plan)  # A mismatch shows now, not after the approvals.
    if study.evaluation_only:
        _evaluation_plan(study, card.plan)
        origin = Origin.of(card.provenance)
        if study.origin:  # Sites check their own records of the runs, whatever a study says.
            origin = study.origin.model_copy(update={"runs": origin.runs})
        study = study.model_copy(update={"origin": origin})
    model = model_path(model)
    sha256 = sha256_of(model)
    if study.federation.initial_model not in (None, sha256):
        raise FedheartError(
            f"{model} is not the model that the study names: its SHA-256 is {sha256}. "
            "Give the other file, or change federation.initial_model."
        )
    with replacing(copy) as draft:
        shutil.copyfile(model, draft)
    federation = study.federation.model_copy(update={"initial_model": sha256})
    return study.model_copy(update={"federation": federation})


def first_model(
    study: Study, fingerprints: Iterable[Fingerprint], initial_model: Path, build: Build
) -> tuple[Plan, Layout, Weights]:
    start: Plan | None = None
    if study.federation.initial_model:
        card, known = read_model(initial_model)
        start = card.plan
    if start and study.evaluation_only:
        plan = _evaluation_plan(study, start)
    else:
        plan = make_plan(study, fingerprints, start)
        if plan.privacy:
            from fedheart.training.privacy_coverage import require_coverable

            require_coverable(plan)
    layout, weights = build(plan)
    return plan, layout, weights | (inherited_weights(plan, start, known) if start else {})
