"""Keeping the sites at their baselines. Each goes at its own pace, and none holds up the run."""

import time
from collections import Counter
from collections.abc import Callable, Iterable

from fedheart.federation.protocol.messages import Evaluated, EvaluateRequest, ModelRef, Ticket
from fedheart_server.rounds.checkpoints import Progress
from fedheart_server.rounds.exchange import ATTEMPTS, RECONNECT_WAIT_S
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
    deadline_s = manager.settings.round_deadline_s
    left = dict.fromkeys(sites, sum(stage.rounds for stage in progress.plan.stages))
    heard = dict.fromkeys(left, time.monotonic())
    seen = dict(heard)
    pieces: Counter[str] = Counter()
    setbacks: Counter[str] = Counter()
    unfinished = []
    manager.begin()
    while left:
        for site in left.keys() & manager.ready():
            ticket = Ticket(run=manager.check.run, step="alone", round=pieces[site])
            model = ModelRef(digest=progress.model)
            request = EvaluateRequest(
                ticket=ticket, study=manager.study, plan=progress.plan, model=model
            )
            manager.push(ticket, [manager.message(site, request)])
        for arrival in manager.pull():
            site, reply = arrival.site, arrival.reply
            if site in left and arrival.ticket.step == "alone":
                pieces[site] += 1
                heard[site] = time.monotonic()
                if isinstance(reply, Evaluated) and reply.rounds_left < left[site]:
                    left[site], setbacks[site] = reply.rounds_left, 0
                else:
                    setbacks[site] += 1
        now = time.monotonic()
        seen |= dict.fromkeys(manager.online, now)
        for site in list(left):
            gone = now - heard[site] > deadline_s or now - seen[site] > RECONNECT_WAIT_S
            if left[site] and (gone or setbacks[site] > ATTEMPTS):
                unfinished.append(site)
                del left[site]
            elif not left[site]:
                del left[site]
        tick(left)
        time.sleep(_LOOK_EVERY_S)
    return sorted(unfinished)
