"""Taking a step of secure aggregation."""

from fedheart.federation.operations.secure_sum import Summed, SumRequest
from fedheart_client.policy import Policy
from fedheart_client.work.run_state import RunState


def answer(
    run: RunState, request: SumRequest, payload: bytes, policy: Policy
) -> tuple[Summed, bytes]:
    return run.masking.answer(request, policy)
