"""The one way out of a site. It admits declared fields alone, and logs them before they go."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from flwr.app import RecordDict

from fedheart.federation.protocol import wire
from fedheart.federation.protocol.codes import Code
from fedheart.federation.protocol.messages import (
    Checked,
    Declined,
    EvaluateRequest,
    Reply,
    Request,
    Summed,
    Trained,
    TrainRequest,
    is_declared,
)
from fedheart.metrics.names import metric_names
from fedheart_client.audit import AuditLog, Event
from fedheart_client.policy import Policy
from fedheart_client.studies import Studies, study_id


class Blocked(Exception):
    """A reply broke a rule that the code which made it should have kept."""


@dataclass
class Gate:
    """For the reply to one request."""

    site: Path
    request: Request | None = None
    dataset: str | None = None

    def release(self, reply: Reply, payload: bytes, policy: Policy) -> RecordDict:
        assert self.request is not None and self.dataset is not None
        # Parsing it anew drops whatever a subclass or an unvalidated copy could carry.
        reply = wire.REPLY.validate_json(wire.REPLY.dump_json(reply, warnings="error"))
        _check(self.request, reply, payload, policy)
        # The hospital may have withdrawn while the round was under way.
        Studies(self.site).require_approval(self.request.study, self.dataset, policy)
        return self._leave(reply, payload)

    def decline(self, code: Code) -> RecordDict:
        ticket = self.request.ticket if self.request else None
        return self._leave(Declined(ticket=ticket, code=code), b"")

    def _leave(self, reply: Reply, payload: bytes) -> RecordDict:
        study = self.request.study if self.request else None
        event = Event(
            kind="sent",
            study_id=study_id(study) if study else None,
            study_name=study.name if study else None,
            dataset=self.dataset,
            reply=reply.model_dump(mode="json"),
            payload_bytes=len(payload),
            payload_sha256=hashlib.sha256(payload).hexdigest() if payload else None,
        )
        AuditLog(self.site).append(event)
        return wire.pack(reply, payload)


def _check(request: Request, reply: Reply, payload: bytes, policy: Policy) -> None:
    def require(holds: bool, rule: str) -> None:
        if not holds:
            raise Blocked(f"The gate held back a reply with {rule}.")

    effort = reply.effort if isinstance(reply, Trained) else None
    require(reply.ticket == request.ticket, "another request's ticket")
    privacy = request.study.privacy
    if privacy.secure_aggregation:
        has_update = isinstance(reply, Summed) and reply.ticket.step == "mask"
    else:
        has_update = effort is not None
    require(bool(payload) == has_update, "bytes that are not a declared change")
    if effort and (privacy.secure_aggregation or privacy.epsilon):
        require(effort.loss is None, "a loss that the study's protections do not cover")
    if effort:
        require(effort.patients >= policy.min_training_patients, "a change from too few patients")
        require(effort.steps >= policy.min_steps, "a change from too few steps")
        require(
            effort.loss is None or effort.patients >= policy.min_patients,
            "a loss over too few patients",
        )
    if isinstance(reply, Checked):
        found = reply.fingerprint
        require(set(found.annotated) <= set(request.study.structure_names), "an undeclared name")
        require(
            found.geometry is None or found.train_patients >= policy.min_patients,
            "a geometry over too few patients",
        )
    elif not isinstance(reply, Declined | Summed):
        names = (
            metric_names(request.plan)
            if isinstance(request, TrainRequest | EvaluateRequest)
            else ()
        )
        require(is_declared(reply.figures, names), "an undeclared figure")
        require(
            all(moments.n >= policy.min_patients for moments in reply.figures.values()),
            "a figure over too few patients",
        )
