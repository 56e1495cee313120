"""A run that goes back, as when its server is restored from a backup.

The site takes what follows as it would another run of the study, which the coordinator could
start anyway: it trains from new secret seeds, and never offers an update that it made before.
"""

import logging

from fedheart.federation.operations.evaluate import TEST_FOLD
from fedheart.federation.operations.train import TRAIN
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import ModelRequest
from fedheart.federation.site_records import SiteRun

log = logging.getLogger(__name__)

MAX_RESTORES = 5


def moved_to(request: ModelRequest, run: SiteRun) -> SiteRun:
    """The run's record, once the site has taken `request` up."""
    if (place := _place(request)) is None:
        return run
    if place >= run.reached and not run.finished:
        return run.model_copy(update={"reached": place})
    if run.restores >= MAX_RESTORES:
        raise Refusal(
            Code.RESTORES_LIMIT,
            f"The coordinator has taken this run back to an earlier round {run.restores} times, "
            "which is the most that a site follows. It can start a new run.",
        )
    changes = {"reached": place, "restores": run.restores + 1, "tested_model": None}
    return run.model_copy(update=changes)


def announce(before: SiteRun, after: SiteRun) -> None:
    if after.restores > before.restores:
        stage, number = after.reached
        log.warning(
            "Study %r: the run has gone back to round %d of stage %d, as after a restore of the "
            "server. This site does that work again%s.",
            after.study_name,
            number + 1,
            stage + 1,
            ", and the test" if before.finished else "",
        )


def _place(request: ModelRequest) -> tuple[int, int] | None:
    """Its stage and round. Calibration and the test have none, nor has what is not in the plan."""
    ticket, stages = request.ticket, request.plan.stages
    if ticket.stage >= len(stages):
        return None
    stage = stages[ticket.stage]
    if ticket.step == TEST_FOLD.step and stage.fold is not None:
        return ticket.stage, stage.rounds + 1
    planned = ticket.step == TRAIN.step and ticket.round <= stage.rounds
    return (ticket.stage, ticket.round) if planned else None
