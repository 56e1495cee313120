"""Taking a step of secure aggregation."""

from fedheart.federation.operations.secure_sum import Summed, SumRequest
from fedheart.federation.protocol.secure import Adverts, Receipts
from fedheart.recipe import CLASSIFIER
from fedheart_client.policy import Policy
from fedheart_client.work.diagnoses import require_common
from fedheart_client.work.peers import require_pinned
from fedheart_client.work.run_state import RunState


def answer(
    run: RunState, request: SumRequest, payload: bytes, policy: Policy
) -> tuple[Summed, bytes]:
    prompt = request.prompt
    if isinstance(prompt, Adverts):
        require_pinned([advert.identity for advert in prompt.adverts], run.setting, policy)
    elif isinstance(prompt, Receipts):
        layout, sites = run.masking.in_sum(request.ticket, prompt)
        if any(tensor.name.startswith(f"{CLASSIFIER}.") for tensor in layout.tensors):
            require_common(run, request.ticket, sites)
    return run.masking.answer(request)
