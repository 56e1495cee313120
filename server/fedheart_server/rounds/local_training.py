"""Keeping the sites at their baselines. Each goes at its own pace, and none holds up the run."""

from collections import Counter
from collections.abc import Callable, Iterable

from fedheart.federation.deadlines import has_stalled
from fedheart.federation.operations.local_training import (
    TRAIN_LOCALLY,
    LocalTrainingRequest,
    TrainedLocally,
)
from fedheart.federation.protocol.messages import ModelRef, Ticket
from fedheart_server.rounds.checkpoints import Progress
from fedheart_server.rounds.site_manager import SiteManager

_LOOK_EVERY_S = 0.05


def train_locally(
    manager: SiteManager,
    progress: Progress,
    sites: Iterable[str],
    tick: Callable[[dict[str, int]], None],
) -> list[str]:
    """Ask for piece after piece, and return the sites that did not get to the end.

    `tick` hears often how many rounds each site that is still at work has left.
    """
    clock, step = manager.clock, TRAIN_LOCALLY.step
    left = dict.fromkeys(sites, sum(stage.rounds for stage in progress.plan.stages))
    heard = dict.fromkeys(left, clock.now())
    seen = dict(heard)
    pieces: Counter[str] = Counter()
    setbacks: Counter[str] = Counter()
    unfinished = []
    manager.begin()
    while left:
        for site in left.keys() & manager.ready():
            ticket = Ticket(run=manager.check.run, step=step, round=pieces[site])
            model = ModelRef(digest=progress.model)
            request = LocalTrainingRequest(
                ticket=ticket, study=manager.study, plan=progress.plan, model=model
            )
            manager.push(ticket, [manager.message(site, request)])
        for arrival in manager.pull():
            site, reply = arrival.site, arrival.reply
            if site in left and arrival.ticket.step == step:
                pieces[site] += 1
                heard[site] = clock.now()
                if isinstance(reply, TrainedLocally) and reply.rounds_left < left[site]:
                    left[site], setbacks[site] = reply.rounds_left, 0
                else:
                    setbacks[site] += 1
        now = clock.now()
        seen |= dict.fromkeys(manager.online, now)
        for site in list(left):
            if left[site] and has_stalled(
                silent_s=now - heard[site],
                offline_s=now - seen[site],
                setbacks=setbacks[site],
                settings=manager.settings,
            ):
                unfinished.append(site)
                del left[site]
            elif not left[site]:
                del left[site]
        tick(left)
        clock.sleep(_LOOK_EVERY_S)
    return sorted(unfinished)
