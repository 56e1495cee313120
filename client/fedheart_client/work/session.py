"""A site's work on one run, with its cases and its model kept ready between requests."""

import logging
import math
import time
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.core.metric_sums import MetricSums
from fedheart.core.store import Allowance, Groups, write_record
from fedheart.data.cases import LeftOut, index_cases
from fedheart.federation.protocol import codec
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import (
    Evaluated,
    EvaluateRequest,
    Trained,
    TrainingStatistics,
    TrainRequest,
)
from fedheart.metrics.baselines import paired_metrics
from fedheart.metrics.subgroups import subgroup_metrics
from fedheart.models.evaluation import Evaluation
from fedheart.models.hardware import pick_devices
from fedheart.models.model_file import save_model
from fedheart.models.networks import layout_of
from fedheart.reports.site import site_pages
from fedheart.study.atlases import Atlases, open_atlases
from fedheart.study.fingerprint import Fingerprint
from fedheart.study.origin import Origin
from fedheart.study.plan import Plan
from fedheart.study.study import Study
from fedheart.training.cohort import Cohort
from fedheart.training.ddp import DdpGroup
from fedheart.training.learner import Learner
from fedheart.training.memory_estimate import least_memory_gb
from fedheart_client.disclosure import Disclosure
from fedheart_client.opt_out import OptOuts
from fedheart_client.policy import Dataset, Policy
from fedheart_client.work import limits
from fedheart_client.work.baseline import OwnModel
from fedheart_client.work.records import PatientResults, RunFiles
from fedheart_client.work.saved_state import Models, Replies
from fedheart_client.work.unseen import unseen_cases

log = logging.getLogger(__name__)

STATE_BYTES_PER_WEIGHT = 8
"""A momentum and a residual. Adam has half as much again."""


@dataclass(frozen=True)
class Setting:
    """What a session rests on. When any of it changes, the session is made anew."""

    site: Path
    run: str
    study: Study
    dataset_name: str
    dataset: Dataset
    opt_outs: OptOuts
    device: str
    max_memory_gb: float


class Session:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.files = RunFiles(setting.site, setting.run)
        self.models, self.replies = Models(self.files.work), Replies(self.files.work)
        self.devices = pick_devices(setting.device)
        self.device = self.devices[0]
        self.plan: Plan | None = None
        self._learner: Learner | None = None
        self._reached: tuple[bytes, codec.Tensors] | None = None
        """The learner's last change, and what rounding left out of it."""
        self._allowance = Allowance()

    @cached_property
    def cohort(self) -> Cohort:
        setting, dataset = self.setting, self.setting.dataset
        atlases = self._atlases()
        cache = setting.site / "cache" / setting.dataset_name
        # The index of a DICOM folder lists every patient in it, so it is kept only if all may be.
        index_cache = None if setting.opt_outs.keys else cache / "index"
        try:
            index = index_cases(dataset.path, dataset.labels, index_cache)
        except FedheartError as error:
            raise Refusal(Code.NO_USABLE_CASES, str(error)) from None
        cases = [case for case in index.cases if case.patient not in setting.opt_outs]
        if setting.study.evaluation_only:
            origin = setting.study.origin or Origin(anywhere=True)
            cases = unseen_cases(setting.site, origin, cases)
        cohort = Cohort(setting.study, cases, index.left_out, cache / "cases", atlases)
        _report(cohort.left_out)
        if not cohort.cases:
            raise Refusal(Code.NO_USABLE_CASES, f"{dataset.path} has no usable labelled case.")
        return cohort

    def _atlases(self) -> Atlases | None:
        study = self.setting.study
        if study.task_record.atlases and study.atlases is None:
            raise Refusal(Code.OUTSIDE_STUDY, "The study needs atlases, and does not name them.")
        remedy = f"as atlases under [datasets.{self.setting.dataset_name}] in site.toml"
        try:
            return open_atlases(study, self.setting.dataset.atlases, remedy)
        except FedheartError as error:
            raise Refusal(Code.NO_ATLASES, str(error)) from None

    def adopt(self, plan: Plan) -> None:
        """Check the run's plan, once."""
        if plan != self.plan:
            limits.check_plan(self.setting.study, plan, self.files.plan)
            self.layout, self.memory_gb = layout_of(plan), least_memory_gb(plan)
            self.plan = plan
            self.release()
            self.own_model = OwnModel(
                self.files, plan, lambda: self.cohort, self.device, self.setting.max_memory_gb
            )

    @property
    def learner(self) -> Learner:
        if self._learner is None:
            assert self.plan is not None
            federation = self.setting.study.federation
            proximal_mu = federation.proximal_mu if federation.rule == "fedprox" else 0
            ddp = DdpGroup(self.devices, self.files.work / "team") if self.devices[1:] else None
            self._learner = Learner(
                self.plan, self.cohort, self.device, proximal_mu, self.setting.max_memory_gb, ddp
            )
        return self._learner

    def release(self) -> None:
        """Free the model's memory, and end its workers."""
        self._learner = self._reached = None

    def fingerprint(self, policy: Policy) -> Fingerprint:
        covered = self._disclosure(policy).covered(self.cohort.patients("train"))
        reportable = self.cohort.fingerprint(self.device, set(covered))
        enough = max(policy.min_patients, policy.min_training_patients)
        diagnosed = reportable.diagnosed_patients if reportable.diagnosed_patients >= enough else 0
        return self.cohort.fingerprint(self.device).model_copy(
            update={"geometry": reportable.geometry, "diagnosed_patients": diagnosed}
        )

    def train(
        self, request: TrainRequest, payload: bytes, policy: Policy
    ) -> tuple[Trained, bytes, Groups]:
        """The reply, its payload, and the state from which the next round may start."""
        start, ticket = time.monotonic(), request.ticket
        if request.study.evaluation_only:
            raise Refusal(Code.OUTSIDE_STUDY, "The coordinator asked an evaluation to train.")
        stage = request.plan.stages[ticket.stage]
        weights = self.models.receive(request, payload, self.layout)
        if request.study.baselines and (ticket.stage, ticket.round) == (0, 0):
            self.own_model.starts_from(weights)
        self.learner.load(weights)
        figures: MetricSums = {}
        if stage.validates_after(ticket.round):
            rows = self.learner.validate(ticket.stage)
            figures = self._disclosure(policy).sums(rows)
        effort, update = None, b""
        state: Groups = {}
        if (
            ticket.round < stage.rounds
            and self.learner.patients(ticket.stage) >= policy.min_training_patients
        ):
            effort, update, state = self._learn(request, weights, policy)
        seconds = round(time.monotonic() - start, 2)
        return (
            Trained(ticket=ticket, effort=effort, figures=figures, seconds=seconds),
            update,
            state,
        )

    def _learn(
        self, request: TrainRequest, weights: codec.Tensors, policy: Policy
    ) -> tuple[TrainingStatistics, bytes, Groups]:
        learner, stage = self.learner, request.ticket.stage
        residual = self._take_up(request)
        done = learner.train(stage, request.ticket.round, request.seed)
        if not math.isfinite(done.loss):
            raise codec.NotFinite("the loss")
        part = codec.Part.of(self.layout.of(request.plan.stages[stage].trains))
        step = request.study.federation.quantisation_step
        update = codec.encode(
            part, codec.differences(part, learner.weights(), weights), step, residual
        )
        loss = done.loss if done.patients >= policy.min_patients else None
        effort = TrainingStatistics(patients=done.patients, steps=done.steps, loss=loss)
        self._reached = update, residual
        if not self._allowance.covers(STATE_BYTES_PER_WEIGHT * part.size):
            return effort, update, {}
        state = {"optimiser": learner.optimiser_state(stage), "residual": deepcopy(residual)}
        return effort, update, state

    def _take_up(self, request: TrainRequest) -> codec.Tensors:
        """Bring the optimiser to where the last accepted round left it. Return its residual."""
        reached, self._reached = self._reached, None
        if reached and self.replies.goes_on_from(request, reached[0]):
            return reached[1]
        before = self.replies.state_before(request)
        self.learner.restore_optimiser(request.ticket.stage, before.get("optimiser", {}))
        return deepcopy(before.get("residual", {}))

    def evaluate(self, request: EvaluateRequest, payload: bytes, policy: Policy) -> Evaluated:
        if request.ticket.step == "alone":
            self.release()  # One model at a time fits the site's limit on memory.
            left = self.own_model.advance()
            return Evaluated(ticket=request.ticket, figures={}, rounds_left=left)
        split = "test" if request.ticket.step == "test" else "validation"
        weights = self.models.receive(request, payload, self.layout)
        self.learner.load(weights)
        evaluation = self.learner.evaluate(split, request.calibration)
        _report(evaluation.left_out)
        if split == "test":
            whole = weights | self.cohort.template
            save_model(
                self.files.model, request.plan, whole, request.provenance, request.calibration
            )
            self._keep_results(request.plan, evaluation)
            self.models.clear()
        figures = self._disclosure(policy).sums(evaluation.rows)
        return Evaluated(ticket=request.ticket, figures=figures)

    def _keep_results(self, plan: Plan, evaluation: Evaluation) -> None:
        """Add baselines and subgroups to each patient's figures, and write the site's report."""
        alone = self.own_model.rows()
        for patient, row in evaluation.rows.items():
            row |= paired_metrics(plan, row, alone.get(patient, {}))
            row |= subgroup_metrics(plan, evaluation.columns[patient], row)
        write_record(self.files.results, PatientResults(patients=evaluation.rows))
        left_out = [*self.cohort.left_out, *evaluation.left_out]
        pages = site_pages(self.setting.study.name, plan, evaluation, left_out)
        for name, page in pages.items():
            write_atomically(self.files.pages / name, page, private=True)
        log.info("This site's own report is %s.", self.files.report)

    def _disclosure(self, policy: Policy) -> Disclosure:
        return Disclosure(self.setting.site, self.setting.dataset.path, policy.min_patients)


def _report(cases: list[LeftOut]) -> None:
    for case in cases:
        log.warning("Left out %s: %s", case.name, case.reason)
