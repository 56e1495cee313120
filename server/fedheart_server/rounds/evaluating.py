"""Having the sites score the global model."""

import logging
from dataclasses import dataclass, field

from flwr.app import ArrayRecord, ConfigRecord
from pydantic import JsonValue

from fedheart.core.metric_sums import pool
from fedheart.federation.operations.evaluate import EvaluateRequest
from fedheart.federation.operations.pooling import Subject
from fedheart.federation.protocol.messages import ModelRef, Ticket
from fedheart_server.rounds.checkpoints import Progress, State
from fedheart_server.rounds.context import RunContext
from fedheart_server.rounds.denominators import Scores
from fedheart_server.rounds.exchange import Exchange
from fedheart_server.rounds.pooling import Pooling
from fedheart_server.rounds.strategy import CompressedStrategy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Metadata:
    """What a model file holds beside its plan and its weights."""

    calibration: dict[str, float] = field(default_factory=dict)
    provenance: dict[str, JsonValue] = field(default_factory=dict)


def trained_diagnoses(progress: Progress) -> list[str] | None:
    """Those that the sites counted together, or else that any of them had enough of alone."""
    if progress.diagnoses is not None:
        return list(progress.diagnoses)
    stated = [progress.fingerprints[site].diagnoses for site in progress.contributors]
    return None if None in stated else [name for own in stated for name in own or ()]


def score(run: RunContext, state: State, ticket: Ticket, metadata: Metadata) -> Scores:
    """What the sites answer in the clear."""
    manager, strategy = run.manager, CompressedStrategy(run.manager, state)
    request = EvaluateRequest(
        ticket=ticket,
        study=run.study,
        plan=state.progress.plan,
        model=ModelRef(digest=state.progress.model),
        calibration=metadata.calibration,
        provenance=metadata.provenance,
    )
    config = ConfigRecord({"request": request.model_dump_json()})
    exchange = Exchange(
        manager,
        ticket,
        configure=lambda: strategy.configure_evaluate(0, ArrayRecord(), config, manager.grid),
        screen=strategy.screen,
    )
    exchange.run(run.tick)
    strategy.aggregate_evaluate(0, exchange.replies.values())
    return Scores(pool(strategy.site_sums.values()), strategy.site_sums, strategy.site_patients)


def evaluate(run: RunContext, state: State, subject: Subject, metadata: Metadata) -> Scores:
    """The metrics of the chosen model, through a secure sum if the study has those."""
    ticket = Ticket(run=run.folder.id, step=subject)
    scores = score(run, state, ticket, metadata)
    if run.study.privacy.secure_aggregation:
        plan = state.progress.plan
        pooling = Pooling(
            manager=run.manager, plan=plan, ticket=ticket, subject=subject, tick=run.tick
        )
        found = pooling.among(list(scores.patients))
        scores = Scores(found.metrics, found.own, {s: scores.patients[s] for s in found.sites})
    log.info("%s: %d metrics from %s.", subject, len(scores.pooled), ", ".join(scores.patients))
    return scores
