"""A study's protections, put around a site's ordinary round of training."""

import secrets

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.core.store import Groups
from fedheart.core.weights import Layout
from fedheart.federation.protocol import codec
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Trained, TrainRequest
from fedheart.federation.protocol.sizes import Size, measure
from fedheart.study.fingerprint import Fingerprint
from fedheart.study.study import Study
from fedheart.training.privacy_coverage import require_coverable
from fedheart_client.policy import Policy
from fedheart_client.studies import study_id
from fedheart_client.work.session import Session

Round = tuple[Trained, bytes, Groups]


def reported(fingerprint: Fingerprint, study: Study) -> Fingerprint:
    """A private plan follows from neither the scans' geometry nor the diagnoses, so they stay."""
    if study.privacy.epsilon is None:
        return fingerprint
    return fingerprint.model_copy(update={"geometry": None, "diagnosed_patients": 0})


def trained_part(session: Session, request: TrainRequest) -> Layout:
    return session.layout.of(request.plan.stages[request.ticket.stage].trains)


def train(session: Session, request: TrainRequest, payload: bytes, policy: Policy) -> Round:
    privacy = request.study.privacy
    if not (privacy.secure_aggregation or privacy.epsilon):
        return session.train(request, payload, policy)
    if privacy.secure_aggregation:
        request = _for_masking(request)
    learn = _train_within_budget if privacy.epsilon else Session.train
    reply, update, state = learn(session, request, payload, policy)
    if reply.effort:
        # The loss is this site's alone, and has no noise.
        reply = reply.model_copy(update={"effort": reply.effort.model_copy(update={"loss": None})})
        if privacy.secure_aggregation:
            state = state | {"size": {"usual": _checked_size(session, request, update)}}
    return reply, update, state


def _for_masking(request: TrainRequest) -> TrainRequest:
    """Unrounded, since the sites round together, and from a secret seed.

    With its own seeds, the coordinator could have the same changes made again in another run,
    leave one site out, and subtract.
    """
    federation = request.study.federation.model_copy(update={"quantisation_step": 0})
    study = request.study.model_copy(update={"federation": federation})
    return request.model_copy(update={"study": study, "seed": secrets.randbits(63)})


def _checked_size(session: Session, request: TrainRequest, update: bytes) -> np.ndarray:
    """The coordinator's checks of a single change. Returns the largest size in the stage."""
    settings = request.study.federation
    size = measure(codec.Part.of(trained_part(session, request)), update, settings)
    before = session.replies.state_before(request).get("size")
    usual = Size(*before["usual"]) if before else size
    if size.dwarfs(usual, settings.max_change_ratio):
        raise Refusal(Code.OUTSIZED, "The change dwarfs this site's earlier ones, and stays here.")
    return np.maximum(size, usual)


def _train_within_budget(
    session: Session, request: TrainRequest, payload: bytes, policy: Policy
) -> Round:
    # Opacus takes a second to load, which only these studies should pay.
    from fedheart.federation.privacy_accounting import epsilon_of
    from fedheart_client.ledger import Ledger

    setting, plan, ticket = session.setting, request.plan, request.ticket
    try:
        require_coverable(plan)
    except FedheartError as error:
        raise Refusal(Code.OUTSIDE_STUDY, str(error)) from None
    ledger = Ledger(setting.site, setting.dataset_name, setting.dataset.path)
    study, stage = study_id(setting.study), plan.stages[ticket.stage]
    if ticket.round < stage.rounds:
        ledger.require_room(ticket.run, study, plan, stage.steps_per_round, policy)
    # Until the reply is saved, nothing of these steps can leave or reach a later round.
    reply, update, state = session.train(request, payload, policy)
    if reply.effort:
        ledger.charge(ticket.run, study, plan, reply.effort.steps)
    spent = epsilon_of(ledger.history(study), setting.study.privacy.delta)
    return reply.model_copy(update={"epsilon_spent": spent}), update, state
