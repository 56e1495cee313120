"""The one way out of a site. It admits declared fields alone, and logs them before they go."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from flwr.app import RecordDict

from fedheart.federation.operations import OPERATIONS
from fedheart.federation.protocol import wire
from fedheart.federation.protocol.codes import Code
from fedheart.federation.protocol.messages import Declined, Reply, Request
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
        assert self.request is not None
        operation = OPERATIONS[self.request.ticket.step]
        if not isinstance(reply, operation.reply):
            raise Blocked("The gate held back a reply of another operation.")
        # Parsing it anew drops whatever a subclass or an unvalidated copy could carry.
        reply = operation.reply.model_validate_json(wire.REPLY.dump_json(reply, warnings="error"))
        for rule in _breaches(self.request, reply, payload, policy):
            raise Blocked(f"The gate held back a reply with {rule}.")
        if operation.needs_approval:  # The hospital may have withdrawn during the round.
            assert self.dataset is not None
            Studies(self.site).require_approval(self.request.study, self.dataset, policy)
        return self._leave(reply, payload)

    def decline(self, code: Code) -> RecordDict:
        ticket = self.request.ticket if self.request else None
        return self._leave(Declined(ticket=ticket, code=code), b"")

    def _leave(self, reply: Reply | Declined, payload: bytes) -> RecordDict:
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


def _breaches(request: Request, reply: Reply, payload: bytes, policy: Policy) -> Iterator[str]:
    operation = OPERATIONS[request.ticket.step]
    if reply.ticket != request.ticket:
        yield "another request's ticket"
    if bool(payload) != operation.has_payload(request, reply):
        yield "bytes that are not a declared model update"
    yield from operation.breaches(request, reply, policy)
