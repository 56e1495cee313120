"""What surrounds all work on a model: the site's limits, its accounts, and the saved reply."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from pydantic import ValidationError

from fedheart.core.store import Groups
from fedheart.federation.protocol.messages import ModelRequest, Reply
from fedheart_client.policy import Policy
from fedheart_client.work import limits, restores
from fedheart_client.work.run_state import RunState
from fedheart_client.work.saved_state import Saved

A = TypeVar("A", bound=Reply)


@dataclass(frozen=True)
class Computed(Generic[A]):
    reply: A
    payload: bytes = b""
    state: Groups = field(default_factory=dict)
    """From which the next round may start."""


def computed_once(
    run: RunState,
    request: ModelRequest,
    policy: Policy,
    reply_type: type[A],
    compute: Callable[[], Computed[A]],
    *,
    counted: bool = True,
) -> tuple[A, bytes]:
    """The saved reply to a repeated request, and otherwise that of `compute`, saved.

    A `counted` request is one of those that the plan bounds in number.
    """
    record = restores.moved_to(request, run.record)
    question = _question(request, policy, record.restores)
    if repeated := run.replies.repeat(request.ticket, question):
        with suppress(ValidationError):  # An earlier release may have saved another form.
            return reply_type.model_validate(repeated[0]), repeated[1]
    limits.check_request(request, record)
    run.adopt(request.plan)
    rounds = sum(stage.rounds for stage in request.plan.stages)
    limits.check_limits(policy, rounds, run.hours, run.memory_gb)
    restores.announce(run.record, record)
    run.note_patients()
    with run.recording():
        run.update(**record.model_dump(include={"reached", "restores", "tested_model"}))
        start = time.monotonic()
        try:
            done = compute()
            run.update(answers=run.record.answers + counted)
        finally:
            hours = run.record.hours + (time.monotonic() - start) / 3600
            run.update(hours=hours, plan_sha256=limits.plan_sha256(request.plan))
    saved = Saved(question=question, reply=done.reply.model_dump(mode="json"))
    run.replies.save(request, saved, done.payload, done.state)
    return done.reply, done.payload


def _question(request: ModelRequest, policy: Policy, restored: int) -> str:
    """The same for a repeated request, however the model came with it.

    An update that was in a secure sum must not enter another, so there a restore changes it.
    """
    text = request.model_dump_json(exclude={"model": {"payload", "base"}, "keep": True})
    minimums = policy.min_patients, policy.min_training_patients, policy.min_steps
    again = restored if restored and request.study.privacy.secure_aggregation else ""
    return hashlib.sha256(f"{text}{minimums}{again}".encode()).hexdigest()
