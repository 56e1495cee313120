"""A whole run: check, plan, train each stage, calibrate, test and report."""

import logging
import time
from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord
from flwr.serverapp import Grid

from fedheart.core.files import write_atomically
from fedheart.core.metric_sums import MetricSums, pool
from fedheart.federation.operations.evaluate import CALIBRATE, TEST
from fedheart.federation.operations.local_training import TRAIN_LOCALLY
from fedheart.federation.privacy_wording import left_out
from fedheart.federation.protocol import codec, wire
from fedheart.federation.protocol.messages import Ticket
from fedheart.federation.summary import Results, RoundSummary, Summary
from fedheart.models.calibration import without_local
from fedheart.models.model_file import read_model, save_model
from fedheart.models.out_of_distribution import calibration_of
from fedheart.reports.run import write_report
from fedheart.study.origin import Origin
from fedheart.study.plan import plan_for
from fedheart_server.rounds.checkpoints import Checkpoints, Progress, State
from fedheart_server.rounds.exchange import Exchange, NoExamples
from fedheart_server.rounds.first_weights import builder
from fedheart_server.rounds.local_training import train_locally
from fedheart_server.rounds.planning import first_model, read_template
from fedheart_server.rounds.reporting import LivePage, summary_of
from fedheart_server.rounds.secure import strategy_for
from fedheart_server.rounds.site_manager import SiteManager
from fedheart_server.rounds.status import Status
from fedheart_server.run_folder import RunFolder

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The coordinator asked the run to stop."""


class RunController:
    def __init__(self, grid: Grid, folder: RunFolder, enrolled: Iterable[str]) -> None:
        self.grid, self.folder, self.study = grid, folder, folder.study
        self.checkpoints = Checkpoints(folder.checkpoints)
        self._clock = time.monotonic()
        state, self._damage = self.checkpoints.load()
        if self._damage:
            log.warning("%s", self._damage)
        known = state.progress.fingerprints if state else {}
        self.manager = SiteManager(grid, folder.id, self.study, enrolled, known)
        self.status = Status(folder, self.manager)
        self._resumed = state
        self._page: LivePage | None = None
        self._remark: str | None = None

    @property
    def note(self) -> str | None:
        """What the coordinator should know of a run that goes on."""
        return " ".join(filter(None, [self._damage, self.progress.note, self._remark])) or None

    def run(self) -> None:
        self.state = self._resumed or self._begin()
        self.progress = self.state.progress
        self.strategy = strategy_for(self.manager, self.state)
        self.strategy.summary()
        write_atomically(self.folder.plan, self.progress.plan.model_dump_json(indent=2))
        self._page = LivePage(self.folder)
        try:
            self._train()
            self._finish()
        except Exception:
            self._page.show_halt(self._so_far())
            raise

    def _so_far(self) -> Summary:
        return summary_of(self.study, self.progress, self.manager.members)

    def _train(self) -> None:
        while self.progress.stage < len(self.progress.plan.stages):
            try:
                self._round()
            except NoExamples:
                if not self._drop_classifier():
                    raise
            self.checkpoints.save(self.state)

    def _begin(self) -> State:
        self.folder.update(activity="checking the sites")
        check = Exchange(self.manager, self.manager.check, configure=tuple)
        fingerprints, start = self.manager.fingerprints, self.folder.initial_model
        with builder() as build:
            check.run(self._tick)
            trainers = [fingerprints[site] for site in check.replies]
            plan, layout, weights = first_model(self.study, trainers, start, build)
        progress = Progress(plan=plan, layout=layout, fingerprints={}, model=codec.digest(weights))
        progress.fingerprints = fingerprints  # The roster's own, to which late joiners are added.
        progress.note = left_out(self.study)
        if self.study.evaluation_only:
            progress.stage = len(plan.stages)
        self._account(progress)
        state = State(progress, weights)
        self.checkpoints.save(state)
        return state

    def _round(self) -> None:
        progress, strategy = self.progress, self.strategy
        stage, number = progress.plan.stages[progress.stage], progress.round
        self._announce(stage.name)
        arrays = wire.as_arrays(self.state.update)
        exchange = Exchange(
            self.manager,
            strategy.ticket,
            lambda: strategy.configure_train(number, arrays, ConfigRecord(), self.grid),
            strategy.screen,
            strategy.review,
            needs_updates=strategy.trains,
        )
        exchange.run(self._tick)
        strategy.complete(exchange, self._tick)
        self.checkpoints.complete()
        update, metrics = strategy.aggregate_train(number, exchange.replies.values())
        seconds, bytes_down, bytes_up = self._account(progress)
        if update is None or metrics is None:
            self._close_stage(stage.name)
            return
        self.state.update = wire.payload_of(update)
        sites = dict.fromkeys(exchange.replies, "accepted") | exchange.codes
        record = RoundSummary.model_validate(
            {
                "stage": stage.name,
                "round": progress.round,
                "sites": dict(sorted(sites.items())),
                "loss": metrics.get("loss"),
                "seconds": seconds,
                "site_seconds": strategy.site_seconds,
                "bytes_down": bytes_down,
                "bytes_up": bytes_up,
            }
        )
        progress.history.append(record)
        used = ", ".join(site for site in sites if site not in exchange.codes)
        log.info(
            "%s, round %d of %d: %s.", stage.name, progress.round, stage.rounds, used or "no one"
        )

    def _drop_classifier(self) -> bool:
        """Go on under the plan for sites without diagnoses, if all of that plan is trained."""
        progress, state = self.progress, self.state
        undiagnosed = progress.plan.consortium.model_copy(update={"diagnosed": False})
        plan = plan_for(self.study, undiagnosed)
        if progress.round or plan.stages != progress.plan.stages[: progress.stage]:
            return False
        progress.layout = progress.layout.of(tuple(plan.networks))
        state.weights = {t.name: state.weights[t.name] for t in progress.layout.tensors}
        progress.plan, progress.model = plan, codec.digest(state.weights)
        progress.note = "No site had enough examples to train a classifier, so the model has none."
        log.warning("%s", progress.note)
        self.strategy = strategy_for(self.manager, state)
        return True

    def _close_stage(self, name: str) -> None:
        progress, state, best = self.progress, self.state, self.progress.best
        assert best is not None
        if best.model != progress.model:
            state.weights = self.checkpoints.models.get(best.model)
        log.info("%s: kept the model of round %d.", name, best.round)
        progress.chosen_rounds[name] = best.round
        progress.model, progress.stage, progress.round = best.model, progress.stage + 1, 0
        progress.base, progress.best, progress.usual, progress.accepted = None, None, None, {}
        state.update, state.residual, state.momentum = b"", {}, {}

    def _finish(self) -> None:
        progress, strategy = self.progress, self.strategy
        if CALIBRATE.used_by(self.study):
            self._calibrate()
        else:
            card = read_model(self.folder.initial_model)[0]
            strategy.calibration = without_local(card.calibration)
            strategy.provenance = card.provenance
        whole = self.state.weights | read_template(self.study, self.folder.template)
        save_model(
            self.folder.model, progress.plan, whole, strategy.provenance, strategy.calibration
        )
        if TRAIN_LOCALLY.used_by(self.study):
            self._train_locally()
        self._announce("testing")
        site_sums = self._evaluate(TEST.step)
        self._account(progress)
        hand_out_bytes = 4 * progress.layout.size * len(site_sums)
        summary = summary_of(self.study, progress, self.manager.members, site_sums, hand_out_bytes)
        write_atomically(self.folder.summary, summary.model_dump_json(indent=2))
        self._announce("writing the report")
        write_report(summary, self.folder.report, self.note)

    def _calibrate(self) -> None:
        progress, strategy, plan = self.progress, self.strategy, self.progress.plan
        self._announce("calibrating")
        validation = pool(self._evaluate(CALIBRATE.step).values())
        strategy.calibration = calibration_of(plan, validation)
        strategy.provenance = {
            "run": self.folder.id,
            "study": self.study.model_dump(mode="json"),
            "sites": self._trained(),
            "rounds": plan.main_stage.rounds,
            "chosen_rounds": progress.chosen_rounds,
            "weights_sha256": progress.model,
            "validation": Results.of(validation, plan.learnt).model_dump(exclude={"figures"}),
        }
        if plan.consortium.inherited:
            earlier = Origin.of(read_model(self.folder.initial_model)[0].provenance)
            strategy.provenance["earlier"] = earlier.model_dump(mode="json")

    def _trained(self) -> list[str]:
        history = self.progress.history
        return sorted({site for r in history for site, how in r.sites.items() if how == "accepted"})

    def _train_locally(self) -> None:
        self._announce("training alone")
        total = sum(stage.rounds for stage in self.progress.plan.stages)
        history, shown = self.progress.history, None
        self.folder.update(round=0)

        def tick(left: dict[str, int]) -> None:
            nonlocal shown
            if (done := total - max(left.values(), default=0)) != shown:
                # A round alone takes about as long as the same round took together.
                seconds_left, shown = sum(entry.seconds for entry in history[done:]), done
                self.folder.update(round=done, seconds_left=seconds_left)
            self._tick(sorted(left))

        sites = self.manager.admitted.intersection(self._trained())
        if unfinished := train_locally(self.manager, self.progress, sites, tick):
            self._remark = f"{', '.join(unfinished)} did not finish training alone."
            log.warning("%s", self._remark)

    def _evaluate(self, step: str) -> dict[str, MetricSums]:
        strategy, config = self.strategy, ConfigRecord({"step": step})
        exchange = Exchange(
            self.manager,
            Ticket(run=self.folder.id, step=step),
            lambda: strategy.configure_evaluate(0, ArrayRecord(), config, self.grid),
            strategy.screen,
        )
        exchange.run(self._tick)
        means = strategy.aggregate_evaluate(0, exchange.replies.values())
        log.info("%s: %d figures from %s.", step, len(means), ", ".join(exchange.replies))
        return strategy.figures

    def _account(self, progress: Progress) -> tuple[float, int, int]:
        """Add the seconds, and the bytes down and up, since the last call to the run's totals."""
        before, self._clock = self._clock, time.monotonic()
        down, up = self.manager.take_traffic()
        progress.seconds += self._clock - before
        progress.wire_bytes += down + up
        return self._clock - before, down, up

    def _announce(self, activity: str) -> None:
        self.status.announce(activity, self.progress, self.note)

    def _tick(self, awaited: list[str]) -> None:
        self.checkpoints.complete()
        if self.folder.stop_requested:
            raise Stopped
        self.status.waiting_for(awaited)
        if self._page and self._page.due:  # While the sites work, the server has nothing to do.
            self._page.show(self._so_far())
