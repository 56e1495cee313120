"""From an approved request to its reply: the checks, the work, and the record of both."""

import hashlib
import time
from pathlib import Path

from fedheart.core.store import Groups
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import (
    Checked,
    CheckRequest,
    EvaluateRequest,
    Reply,
    Request,
    SumRequest,
    Trained,
    TrainRequest,
)
from fedheart_client.policy import Policy
from fedheart_client.studies import study_id
from fedheart_client.work import limits, protection
from fedheart_client.work.masking import Masking
from fedheart_client.work.records import SiteRun, list_runs
from fedheart_client.work.saved_state import Saved
from fedheart_client.work.session import Session, Setting

SPLITS = ("train", "validation", "test")

_sessions: dict[Path, "_Answerer"] = {}
"""Only a cache: under a stock SuperNode each message finds it empty."""


def answer(
    setting: Setting, policy: Policy, request: Request, payload: bytes
) -> tuple[Reply, bytes]:
    if setting.site not in _sessions or _sessions[setting.site].session.setting != setting:
        forget(setting.site)
        _sessions[setting.site] = _Answerer(Session(setting))
    reply = _sessions[setting.site].answer(policy, request, payload)
    if request.ticket.step == "test":
        forget(setting.site)
    return reply


def forget(site: Path) -> None:
    """Free the memory of a site's session."""
    if answerer := _sessions.pop(site, None):
        answerer.session.release()


class _Answerer:
    def __init__(self, session: Session) -> None:
        self.session, setting = session, session.setting
        self.masking = Masking(setting.site, session.files, session.replies)
        study = study_id(setting.study)
        self.run = session.files.read() or SiteRun(
            id=setting.run,
            study_id=study,
            study_name=setting.study.name,
            dataset=setting.dataset_name,
        )
        if (self.run.study_id, self.run.dataset) != (study, setting.dataset_name):
            raise Refusal(Code.OUTSIDE_STUDY, "This run began with another study or data set.")
        self.earlier_hours = sum(
            run.hours
            for run in list_runs(setting.site)
            if run.study_id == study and run.id != setting.run
        )

    def answer(self, policy: Policy, request: Request, payload: bytes) -> tuple[Reply, bytes]:
        session, hours = self.session, self.earlier_hours + self.run.hours
        if isinstance(request, CheckRequest):
            limits.check_limits(policy, request.study.rounds or 0, hours)
            self._note_patients()
            fingerprint = protection.reported(session.fingerprint(policy), request.study)
            return Checked(ticket=request.ticket, fingerprint=fingerprint), b""
        if isinstance(request, SumRequest):
            return self.masking.answer(request, policy)
        reply, update = self._work(policy, request, payload, hours)
        if not (update and request.study.privacy.secure_aggregation):
            return reply, update
        assert isinstance(request, TrainRequest) and isinstance(reply, Trained) and reply.effort
        session.adopt(request.plan)
        layout = protection.trained_part(session, request)
        advert = self.masking.advertise(request, layout, update, reply.effort.patients, policy)
        return reply.model_copy(update={"advert": advert}), b""

    def _work(
        self, policy: Policy, request: TrainRequest | EvaluateRequest, payload: bytes, hours: float
    ) -> tuple[Reply, bytes]:
        session = self.session
        question = _question(request, policy)
        if repeated := session.replies.repeat(request.ticket, question):
            return repeated
        limits.check_request(request, self.run, policy)
        session.adopt(request.plan)
        rounds = sum(stage.rounds for stage in request.plan.stages)
        limits.check_limits(policy, rounds, hours, session.memory_gb)
        self._note_patients()
        start = time.monotonic()
        changes: dict[str, object] = {"plan_sha256": limits.plan_sha256(request.plan)}
        try:
            reply, update, state = self._compute(policy, request, payload)
            changes["answers"] = self.run.answers + (request.ticket.step != "alone")
            changes["rounds_trained"] = self.run.rounds_trained + bool(update)
            if request.ticket.step == "test":
                changes["tested_model"] = request.model.digest
        finally:
            self._update(hours=self.run.hours + (time.monotonic() - start) / 3600, **changes)
        session.replies.save(request, Saved(question=question, reply=reply), update, state)
        return reply, update

    def _compute(
        self, policy: Policy, request: TrainRequest | EvaluateRequest, payload: bytes
    ) -> tuple[Reply, bytes, Groups]:
        if isinstance(request, TrainRequest):
            return protection.train(self.session, request, payload, policy)
        return self.session.evaluate(request, payload, policy), b"", {}

    def _note_patients(self) -> None:
        """Before they are used, so that no crash can lose the fact."""
        cohort, before = self.session.cohort, self.run.patients
        self._update(
            patients={
                s: tuple(sorted(cohort.patients(s).union(before.get(s, ())))) for s in SPLITS
            },
            left_out={case.name: case.reason for case in cohort.left_out},
        )

    def _update(self, **changes: object) -> None:
        run = self.run.model_copy(update=changes)
        if run != self.run:
            self.session.files.write(run)
            self.run = run


def _question(request: TrainRequest | EvaluateRequest, policy: Policy) -> str:
    """The same for a repeated request, however the model came with it."""
    text = request.model_dump_json(exclude={"model": {"payload", "base"}, "keep": True})
    minimums = policy.min_patients, policy.min_training_patients, policy.min_steps
    return hashlib.sha256(f"{text}{minimums}".encode()).hexdigest()
