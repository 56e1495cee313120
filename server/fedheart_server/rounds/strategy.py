"""The Flower strategy: what each site is asked, and what becomes of the answers.

Flower's own `start` always begins at round 1 and saves nothing, so `RunController` drives this one.
The arrays that pass from one round to the next are the encoded change, not the model.
"""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedheart.core.metric_sums import MetricSums, pool
from fedheart.federation.operations.evaluate import Evaluated, EvaluateRequest
from fedheart.federation.operations.train import TRAIN, Trained, TrainingStatistics, TrainRequest
from fedheart.federation.protocol import codec, wire
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Declined, ModelRef, Reply, Ticket, is_declared
from fedheart.federation.protocol.sizes import Size, measure
from fedheart.metrics.names import SCORE, metric_names
from fedheart.study.model_selection import keeps_later
from fedheart_server.rounds import aggregation
from fedheart_server.rounds.checkpoints import Candidate, State
from fedheart_server.rounds.exchange import Exchange, Tick
from fedheart_server.rounds.site_manager import SiteManager

log = logging.getLogger(__name__)


class Updates(NamedTuple):
    """What a round brought, as `aggregation.combine` takes it."""

    sites: Sequence[str] = ()
    weighted: Sequence[tuple[bytes, int]] = ()
    sizes: Sequence[Size] = ()
    annotating_sites: Sequence[Sequence[int]] = ()


class CompressedStrategy(Strategy):
    def __init__(self, manager: SiteManager, state: State) -> None:
        self.manager, self.state, self.progress = manager, state, state.progress
        self.plan, self.settings = state.progress.plan, manager.settings
        self.calibration: dict[str, float] = {}
        self.provenance: dict[str, Any] = {}
        self.figures: dict[str, MetricSums] = {}
        """By site, from the replies that were last aggregated."""
        self.site_seconds: dict[str, float] = {}
        self._metric_names = metric_names(self.plan)
        self._sizes: dict[str, Size] = {}

    @property
    def ticket(self) -> Ticket:
        run, progress = self.manager.check.run, self.progress
        return Ticket(run=run, step=TRAIN.step, stage=progress.stage, round=progress.round)

    @property
    def trains(self) -> bool:
        """A stage ends with an exchange in which sites only validate."""
        stages, progress = self.plan.stages, self.progress
        return progress.stage < len(stages) and progress.round < stages[progress.stage].rounds

    def summary(self) -> None:
        stages = ", ".join(f"{stage.name} ({stage.rounds} rounds)" for stage in self.plan.stages)
        log.info("%s on %d weights: %s.", self.settings.rule, self.progress.layout.size, stages)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterator[Message]:
        progress = self.progress
        for site, model, payload in self._deliveries(wire.payload_of(arrays)):
            entropy = repr((self.plan.seed, site, progress.stage, server_round)).encode()
            request = TrainRequest(
                ticket=self.ticket,
                study=self.manager.study,
                plan=self.plan,
                model=model,
                keep=progress.best.model if progress.best else None,
                accepted=progress.accepted.get(site),
                seed=int.from_bytes(hashlib.sha256(entropy).digest()[:7]),
            )
            yield self.manager.message(site, request, payload)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterator[Message]:
        ticket = Ticket.model_validate({"run": self.ticket.run, "step": config["step"]})
        for site, model, payload in self._deliveries(wire.payload_of(arrays)):
            request = EvaluateRequest(
                ticket=ticket,
                study=self.manager.study,
                plan=self.plan,
                model=model,
                calibration=self.calibration,
                provenance=self.provenance,
            )
            yield self.manager.message(site, request, payload)

    def _deliveries(self, update: bytes) -> Iterator[tuple[str, ModelRef, bytes]]:
        """Every site is taken to have kept up, until it says that it needs the whole model."""
        digest, whole = self.progress.model, b""
        for site in self.manager.due:
            if self.manager.links[site].needs_model:
                whole = whole or codec.encode_whole(self.state.weights)
                yield site, ModelRef(digest=digest, payload="whole"), whole
            elif update:
                yield (
                    site,
                    ModelRef(digest=digest, payload="change", base=self.progress.base),
                    update,
                )
            else:
                yield site, ModelRef(digest=digest), b""

    def screen(self, site: str, reply: Reply, payload: bytes) -> None:
        """Refuse a reply whole, before any of it counts."""
        assert isinstance(reply, Trained | Evaluated)
        if not is_declared(reply.figures, self._metric_names):
            raise Refusal(Code.MALFORMED)
        if isinstance(reply, Trained) and reply.effort:
            if not self.trains:
                raise Refusal(Code.MALFORMED)
            self._screen_update(site, reply, payload)

    def _screen_update(self, site: str, reply: Trained, payload: bytes) -> None:
        self._sizes[site] = measure(self.progress.part, payload, self.settings)

    def review(self, sites: Iterable[str]) -> list[str]:
        sizes = {site: self._sizes[site] for site in sites} if self.trains else {}
        return aggregation.outsized(sizes, self.progress.usual, self.settings.max_change_ratio)

    def complete(self, exchange: Exchange, tick: Tick) -> None:
        """Take any further steps that a round needs, and note in `exchange` who fell out."""

    def _updates(
        self, trainings: Mapping[str, TrainingStatistics], payloads: Mapping[str, bytes]
    ) -> Updates:
        annotated = [self.progress.fingerprints[site].annotated for site in trainings]
        return Updates(
            list(trainings),
            [(payloads[site], effort.patients) for site, effort in trainings.items()],
            [self._sizes[site] for site in trainings],
            aggregation.annotating_sites_of(self.plan, annotated),
        )

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Judge the model that the sites were sent, then move on to the next."""
        answers = self._read(replies)
        progress, state = self.progress, self.state
        if self.plan.stages[progress.stage].validates_after(server_round):
            self._judge()
        trained = {site: r for site, (r, _) in answers.items() if isinstance(r, Trained)}
        self.site_seconds = {site: reply.seconds for site, reply in trained.items()}
        trainings = {site: reply.effort for site, reply in trained.items() if reply.effort}
        progress.epsilon_spent |= {
            s: r.epsilon_spent for s, r in trained.items() if r.epsilon_spent
        }
        if not self.trains:
            return None, None
        progress.round += 1
        part = progress.part
        updates = self._updates(trainings, {site: answers[site][1] for site in trainings})
        if not updates.sites:  # The round was abandoned, or all budgets are spent.
            progress.base = None
            return ArrayRecord(), MetricRecord()
        combined = aggregation.combine(
            part, updates.weighted, self.settings, state.momentum, updates.annotating_sites
        )
        update = codec.encode(part, combined, self.settings.quantisation_step, state.residual)
        codec.apply(part, state.weights, update)
        progress.base, progress.model = progress.model, codec.digest(state.weights)
        progress.accepted |= dict.fromkeys(updates.sites, server_round)
        progress.usual = aggregation.usual_size(updates.sizes, progress.usual)
        progress.float32_bytes += 2 * 4 * part.size * len(updates.sites)
        metrics = MetricRecord()
        if losses := [(e.loss, e.patients) for e in trainings.values() if e.loss is not None]:
            metrics["loss"] = sum(loss * n for loss, n in losses) / sum(n for _, n in losses)
        return wire.as_arrays(update), metrics

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        self._read(replies)
        return MetricRecord({name: m.mean for name, m in pool(self.figures.values()).items()})

    def _read(self, replies: Iterable[Message]) -> dict[str, tuple[Reply | Declined, bytes]]:
        """In the order of the sites' names, so that sums never depend on who was first."""
        found = {self.manager.site_of(m): wire.unpack(wire.REPLY, m.content) for m in replies}
        answers = dict(sorted(found.items()))
        self.figures = {
            site: reply.figures
            for site, (reply, _) in answers.items()
            if isinstance(reply, Trained | Evaluated)
        }
        return answers

    def _judge(self) -> None:
        progress = self.progress
        scores = {site: sums[SCORE] for site, sums in self.figures.items() if SCORE in sums}
        candidate = Candidate(model=progress.model, round=progress.round, scores=scores)
        if not self.trains or scores:
            progress.best = better(progress.best, candidate)
        last = progress.history[-1]
        progress.history[-1] = last.model_copy(update={"validation": pool(self.figures.values())})


def better(earlier: Candidate | None, later: Candidate) -> Candidate:
    """Compare on the sites that scored both, or a hard site's absence would pass for progress.

    Where nothing can be compared, the later model wins.
    """
    if earlier is None:
        return later
    sites = [
        s for s, m in later.scores.items() if s in earlier.scores and earlier.scores[s].n == m.n
    ]
    gain = sum(later.scores[site].sum - earlier.scores[site].sum for site in sites)
    if gain >= 0:
        return later
    if keeps_later(gain / sum(later.scores[site].n for site in sites)):
        # The peak stays the yardstick, so that small losses cannot add up.
        return later.model_copy(update={"scores": earlier.scores})
    return earlier
