"""Hearing who is in the group, and saying with whom this site will join a sum."""

from fedheart.federation.operations.introduction import Introduced, Introduction
from fedheart.federation.secure_aggregation import keys
from fedheart_client.identity import own_member
from fedheart_client.policy import Policy
from fedheart_client.studies import Studies
from fedheart_client.work.run_state import RunState


def answer(
    run: RunState, request: Introduction, payload: bytes, policy: Policy
) -> tuple[Introduced, bytes]:
    site = run.setting.site
    record, own = Studies(site).introduce(request, policy), own_member(site)
    assert own.identity is not None
    barred = [
        member.pin
        for member in request.group
        if policy.peers is not None
        and member.identity
        and member.identity != own.identity
        and keys.fingerprint(member.identity) not in policy.peers.values()
    ]
    reply = Introduced(
        ticket=request.ticket,
        identity=own.identity,
        endorsement=own.endorsement,
        approved=None if record.pinned is None else tuple(m.pin for m in record.pinned),
        barred=tuple(barred),
    )
    return reply, b""
