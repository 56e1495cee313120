"""What lies between the folds of a cross-validation."""

from fedheart.core.store import Stored, read_arrays, write_arrays
from fedheart.federation.operations.evaluate import TEST_FOLD
from fedheart.federation.protocol import codec
from fedheart.federation.protocol.messages import Ticket
from fedheart.models.calibration import untrained_diagnoses
from fedheart_server.rounds.checkpoints import State
from fedheart_server.rounds.context import RunContext
from fedheart_server.rounds.evaluating import Metadata, score, trained_diagnoses

_FIRST = "first-weights.npz"


def keep_first_weights(run: RunContext, state: State) -> None:
    if run.study.folds:
        write_arrays(run.folder.checkpoints / _FIRST, Stored(), weights=state.weights)


def close_fold(run: RunContext, state: State) -> bool:
    """If a fold has just been trained, have the sites test it, and go back to the first weights."""
    progress, stages = state.progress, state.progress.plan.stages
    fold = stages[progress.stage - 1].fold if progress.stage else None
    if fold is None or fold == stages[progress.stage].fold or fold <= progress.folds_tested:
        return False
    run.announce(f"testing fold {fold}")
    ticket = Ticket(run=run.folder.id, step=TEST_FOLD.step, stage=progress.stage - 1)
    untrained = untrained_diagnoses(progress.plan, trained_diagnoses(progress))
    score(run, state, ticket, Metadata(untrained))
    first = read_arrays(Stored, run.folder.checkpoints / _FIRST)[1]["weights"]
    state.weights = {tensor.name: first[tensor.name] for tensor in progress.layout.tensors}
    progress.model, progress.folds_tested = codec.digest(state.weights), fold
    progress.diagnoses = None
    return True
