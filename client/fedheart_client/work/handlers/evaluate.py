"""Scoring the run's model on the site's validation or test patients."""

import logging

from fedheart.core.files import write_atomically
from fedheart.core.store import write_record
from fedheart.federation.operations.evaluate import Evaluated, EvaluateRequest
from fedheart.federation.site_records import PatientResults
from fedheart.metrics.baselines import paired_metrics
from fedheart.metrics.subgroups import subgroup_metrics
from fedheart.models.evaluation import Evaluation
from fedheart.models.model_file import save_model
from fedheart.reports.site import site_pages
from fedheart.study.plan import Plan
from fedheart_client.policy import Policy
from fedheart_client.work.cohort import log_left_out
from fedheart_client.work.computing import Computed, computed_once
from fedheart_client.work.run_state import RunState

log = logging.getLogger(__name__)


def calibrate(
    run: RunState, request: EvaluateRequest, payload: bytes, policy: Policy
) -> tuple[Evaluated, bytes]:
    def compute() -> Computed[Evaluated]:
        run.learner.load(run.models.receive(request, payload, run.layout))
        return _reply(run, request, _evaluate(run, request, "validation"), policy)

    return computed_once(run, request, policy, Evaluated, compute)


def test(
    run: RunState, request: EvaluateRequest, payload: bytes, policy: Policy
) -> tuple[Evaluated, bytes]:
    """The site keeps the model, and each patient's results."""

    def compute() -> Computed[Evaluated]:
        weights = run.models.receive(request, payload, run.layout)
        run.learner.load(weights)
        evaluation = _evaluate(run, request, "test")
        whole = weights | run.cohort.template
        save_model(run.files.model, request.plan, whole, request.provenance, request.calibration)
        _keep_results(run, request.plan, evaluation)
        run.models.clear()
        computed = _reply(run, request, evaluation, policy)
        run.update(tested_model=request.model.digest)
        return computed

    return computed_once(run, request, policy, Evaluated, compute)


def _evaluate(run: RunState, request: EvaluateRequest, split: str) -> Evaluation:
    evaluation = run.learner.evaluate(split, request.calibration)
    log_left_out(evaluation.left_out)
    return evaluation


def _reply(
    run: RunState, request: EvaluateRequest, evaluation: Evaluation, policy: Policy
) -> Computed[Evaluated]:
    metrics = run.disclosure(policy).sums(evaluation.rows)
    return Computed(Evaluated(ticket=request.ticket, figures=metrics))


def _keep_results(run: RunState, plan: Plan, evaluation: Evaluation) -> None:
    """Add baselines and subgroups to each patient's metrics, and write the site's report."""
    baseline = run.own_model.rows()
    for patient, row in evaluation.rows.items():
        row |= paired_metrics(plan, row, baseline.get(patient, {}))
        row |= subgroup_metrics(plan, evaluation.columns[patient], row)
    write_record(run.files.results, PatientResults(patients=evaluation.rows))
    left_out = [*run.cohort.left_out, *evaluation.left_out]
    for name, page in site_pages(run.setting.study.name, plan, evaluation, left_out).items():
        write_atomically(run.files.pages / name, page, private=True)
    log.info("This site's own report is %s.", run.files.report)
