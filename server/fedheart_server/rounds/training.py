"""The rounds of a run, stage after stage, with a checkpoint after each."""

import logging

from flwr.app import ConfigRecord

from fedheart.federation.protocol import codec, wire
from fedheart.federation.summary import RoundSummary
from fedheart.study.plan import plan_for
from fedheart_server.rounds.checkpoints import State
from fedheart_server.rounds.context import RunContext
from fedheart_server.rounds.exchange import Exchange, NoExamples
from fedheart_server.rounds.secure import strategy_for
from fedheart_server.rounds.strategy import CompressedStrategy

log = logging.getLogger(__name__)


def train(run: RunContext, state: State) -> None:
    progress, strategy = state.progress, strategy_for(run.manager, state)
    strategy.summary()
    while progress.stage < len(progress.plan.stages):
        try:
            _round(run, strategy)
        except NoExamples:
            if not _drop_classifier(run, state):
                raise
            strategy = strategy_for(run.manager, state)
        run.checkpoints.save(state)


def _round(run: RunContext, strategy: CompressedStrategy) -> None:
    state, progress = strategy.state, strategy.progress
    stage, number = progress.plan.stages[progress.stage], progress.round
    run.announce(stage.name)
    arrays = wire.as_arrays(state.update)
    exchange = Exchange(
        run.manager,
        strategy.ticket,
        configure=lambda: strategy.configure_train(
            number, arrays, ConfigRecord(), run.manager.grid
        ),
        screen=strategy.screen,
        review=strategy.review,
        needs_updates=strategy.trains,
    )
    exchange.run(run.tick)
    strategy.complete(exchange, run.tick)
    run.checkpoints.complete()
    update, metrics = strategy.aggregate_train(number, exchange.replies.values())
    cost = run.account()
    if update is None or metrics is None:
        state.close_stage(run.checkpoints.models)
        log.info("%s: kept the model of round %d.", stage.name, progress.chosen_rounds[stage.name])
        return
    state.update = wire.payload_of(update)
    sites = dict.fromkeys(exchange.replies, "accepted") | exchange.codes
    record = {
        "stage": stage.name,
        "round": progress.round,
        "sites": dict(sorted(sites.items())),
        "loss": metrics.get("loss"),
        "site_seconds": strategy.site_seconds,
    }
    progress.history.append(RoundSummary.model_validate(record | cost._asdict()))
    used = ", ".join(site for site in sites if site not in exchange.codes)
    log.info("%s, round %d of %d: %s.", stage.name, progress.round, stage.rounds, used or "no one")


def _drop_classifier(run: RunContext, state: State) -> bool:
    """Go on under the plan for sites without diagnoses, if all of that plan is trained."""
    progress = state.progress
    undiagnosed = progress.plan.consortium.model_copy(update={"diagnosed": False})
    plan = plan_for(run.study, undiagnosed)
    if progress.round or plan.stages != progress.plan.stages[: progress.stage]:
        return False
    progress.layout = progress.layout.of(tuple(plan.networks))
    state.weights = {t.name: state.weights[t.name] for t in progress.layout.tensors}
    progress.plan, progress.model = plan, codec.digest(state.weights)
    progress.note = "No site had enough examples to train a classifier, so the model has none."
    log.warning("%s", progress.note)
    return True
