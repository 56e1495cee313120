"""Training the next piece of the site's own model."""

from fedheart.federation.operations.local_training import LocalTrainingRequest, TrainedLocally
from fedheart_client.policy import Policy
from fedheart_client.work.computing import Computed, computed_once
from fedheart_client.work.run_state import RunState


def answer(
    run: RunState, request: LocalTrainingRequest, payload: bytes, policy: Policy
) -> tuple[TrainedLocally, bytes]:
    def compute() -> Computed[TrainedLocally]:
        run.release()  # One model at a time fits the site's limit on memory.
        return Computed(TrainedLocally(ticket=request.ticket, rounds_left=run.own_model.advance()))

    # The site's own pace sets the number of pieces, so the plan cannot bound it.
    return computed_once(run, request, policy, TrainedLocally, compute, counted=False)
