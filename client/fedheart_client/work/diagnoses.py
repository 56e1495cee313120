"""Keeping a rare diagnosis out of training.

A classifier is small, so its update gives away the mean measures of each diagnosis in it. One is
trained only if the minimum of patients have it: in the secure sum, or without one at this site.
"""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from fedheart.core.store import Damaged, Stored, read_record, write_record
from fedheart.core.weights import Weights
from fedheart.federation.operations.pooling import OfferRequest
from fedheart.federation.operations.train import TrainRequest
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Ticket
from fedheart.federation.secure_aggregation import keys
from fedheart.recipe import CLASSIFIER
from fedheart.training.objective import NamesPatients
from fedheart_client.policy import Policy
from fedheart_client.work.run_state import RunState
from fedheart_client.work.to_pool import ToPool

log = logging.getLogger(__name__)


class _Trained(Stored):
    """The diagnoses behind the site's last model update of a classifier."""

    place: tuple[int, int]
    patients: dict[str, int]
    """Of each diagnosis, whether it was trained or not."""
    used: tuple[str, ...]
    common: tuple[str, ...] = ()
    """Those that the sites found enough patients of."""
    counted: tuple[str, ...] = ()
    """The identities of those sites."""


def select(run: RunState, request: TrainRequest, weights: Weights, policy: Policy) -> None:
    """Give the learner the cases that this round may train on, and the global model."""
    ticket, plan = request.ticket, request.plan
    stage = plan.stages[ticket.stage]
    if CLASSIFIER not in stage.trains:
        run.select(fold=stage.fold).load(weights)
        return
    secure, holders = request.study.privacy.secure_aggregation, _holders(run, request)
    # Kept for the stage, since finding out who gives an example means measuring them all.
    exact = run.examples_by_diagnosis.setdefault(ticket.stage, {})
    patients = {name: len(each) for name, each in holders.items()} | exact
    allowed = [name for name in plan.diagnoses if name in (request.diagnoses or plan.diagnoses)]
    while True:
        if not secure:
            allowed = [name for name in allowed if patients[name] >= policy.min_patients]
        rare = {p for name, each in holders.items() if name not in allowed for p in each}
        learner = run.select(fold=stage.fold, without=rare)
        learner.load(weights)
        objective = learner.stage(ticket.stage).objective
        if isinstance(objective, NamesPatients):  # Some patients may give it no example.
            exact |= {name: len(holders[name] & objective.trained_on) for name in allowed}
            patients |= exact
        if secure or all(patients[name] >= policy.min_patients for name in allowed):
            break
    if secure:
        used = tuple(name for name in allowed if patients[name])
        place = ticket.stage, ticket.round
        write_record(_path(run), _Trained(place=place, patients=patients, used=used))
    elif rare and not ticket.round:
        names = ", ".join(name for name, n in patients.items() if n and name not in allowed)
        log.warning("Too few patients here have %s, so this site does not train on it.", names)


def counted(run: RunState, request: OfferRequest) -> ToPool:
    """The site's counts, for the sites of the round to add up."""
    trained = _read(run, request.ticket)
    context = keys.digest("diagnoses", request.model_dump_json(include={"ticket", "study"}))
    return ToPool(
        subject="diagnoses", place=trained.place, context=context, patients=trained.patients
    )


def agree(run: RunState, to_pool: ToPool, common: Sequence[str], sites: Sequence[str]) -> None:
    trained = read_record(_Trained, _path(run))
    if (trained.place, trained.patients) != (to_pool.place, to_pool.patients):
        raise Refusal(Code.ROUND_USED)
    agreed = trained.model_copy(update={"common": tuple(common), "counted": tuple(sites)})
    write_record(_path(run), agreed)


def require_common(run: RunState, ticket: Ticket, sites: Collection[str]) -> None:
    """Before the site helps to unmask a classifier's sum over `sites`, given by their identity."""
    trained = _read(run, ticket)
    if not (set(trained.used) <= set(trained.common) and set(trained.counted) <= set(sites)):
        raise Refusal(
            Code.UNPROVEN, "The sum may hold fewer than the minimum of patients of a diagnosis."
        )


def _holders(run: RunState, request: TrainRequest) -> dict[str, set[str]]:
    plan = request.plan
    holders: dict[str, set[str]] = {name: set() for name in plan.diagnoses}
    for case in run.cases(plan.stages[request.ticket.stage].fold):
        name = plan.task_record.diagnosis_of(case.columns, plan.diagnoses)
        if name and case.split == "train":
            holders[name].add(case.patient)
    return holders


def _read(run: RunState, ticket: Ticket) -> _Trained:
    try:
        trained = read_record(_Trained, _path(run))
    except (FileNotFoundError, Damaged):
        raise Refusal(Code.ROUND_USED) from None
    if trained.place != (ticket.stage, ticket.round):
        raise Refusal(Code.ROUND_USED)
    return trained


def _path(run: RunState) -> Path:
    return run.files.work / "diagnoses.json"
