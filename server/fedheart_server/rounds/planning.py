"""A run's plan and first weights, drawn from its seed or taken from an existing model."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from fedheart.atlases import open_atlases, with_atlases
from fedheart.errors import FedheartError
from fedheart.files import replacing
from fedheart.fingerprint import Fingerprint
from fedheart.model_file import read_model
from fedheart.plan import Plan, inherited, inherited_weights, make_plan
from fedheart.protocol.store import Stored, read_arrays, write_arrays
from fedheart.study import Study
from fedheart.weights import Weights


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
        raise FedheartError("The study sets federation.initial_model. Give that file with --from.")
    inherited(study, read_model(model)[0].plan)  # A mismatch shows now, not after the approvals.
    model = model / "model.safetensors" if model.is_dir() else model
    with model.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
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
    study: Study, fingerprints: Iterable[Fingerprint], initial_model: Path
) -> tuple[Plan, Weights]:
    from fedheart.networks import initial_weights

    if study.federation.initial_model is None:
        plan = make_plan(study, fingerprints)
        return plan, initial_weights(plan)
    card, weights = read_model(initial_model)
    plan = make_plan(study, fingerprints, card.plan)
    return plan, initial_weights(plan) | inherited_weights(plan, card.plan, weights)
