"""What follows training: calibration, the model file, baselines, the test and the report."""

import logging

from pydantic import JsonValue

from fedheart.core.files import write_atomically
from fedheart.federation.doubts import doubt_about
from fedheart.federation.operations.evaluate import CALIBRATE
from fedheart.federation.operations.local_training import TRAIN_LOCALLY
from fedheart.federation.summary import Results
from fedheart.models.calibration import UNTRAINED, untrained_diagnoses, without_local
from fedheart.models.model_file import read_model, save_model
from fedheart.models.out_of_distribution import calibration_of
from fedheart.reports.run import write_report
from fedheart.study.origin import Origin
from fedheart_server.rounds.checkpoints import State
from fedheart_server.rounds.context import RunContext
from fedheart_server.rounds.evaluating import Metadata, evaluate, trained_diagnoses
from fedheart_server.rounds.local_training import train_locally
from fedheart_server.rounds.planning import read_template
from fedheart_server.rounds.reporting import summary_of

log = logging.getLogger(__name__)


def finish(run: RunContext, state: State) -> None:
    folder, study, progress = run.folder, run.study, state.progress
    if CALIBRATE.used_by(study):
        metadata = _calibrate(run, state)
    else:
        card = read_model(folder.initial_model)[0]
        metadata = Metadata(without_local(card.calibration), card.provenance)
    weights = state.weights | read_template(study, folder.template)
    save_model(folder.model, progress.plan, weights, metadata.provenance, metadata.calibration)
    if TRAIN_LOCALLY.used_by(study):
        _train_baselines(run)
    run.announce("testing")
    scores = evaluate(run, state, "test", metadata)
    run.account()
    summary = summary_of(study, progress, run.manager.members, scores)
    run.remarks += filter(None, [doubt_about(summary)])
    write_atomically(folder.summary, summary.model_dump_json(indent=2))
    run.announce("writing the report")
    write_report(summary, folder.report, run.note)


def _calibrate(run: RunContext, state: State) -> Metadata:
    progress, plan = state.progress, state.progress.plan
    run.announce("calibrating")
    untrained = untrained_diagnoses(plan, trained_diagnoses(progress))
    if untrained:
        names = ", ".join(key.removeprefix(UNTRAINED) for key in untrained)
        run.remarks.append(f"Too few training patients have {names}, so the model never gives it.")
    validation = evaluate(run, state, "calibrate", Metadata(untrained)).pooled
    provenance: dict[str, JsonValue] = {
        "run": run.folder.id,
        "study": run.study.model_dump(mode="json"),
        "sites": list(progress.contributors),
        "rounds": plan.main_stage.rounds,
        "chosen_rounds": dict(progress.chosen_rounds),
        "weights_sha256": progress.model,
        "validation": Results.of(validation, plan.learnt).model_dump(exclude={"figures"}),
    }
    if plan.consortium.inherited:
        earlier = Origin.of(read_model(run.folder.initial_model)[0].provenance)
        provenance["earlier"] = earlier.model_dump(mode="json")
    return Metadata(calibration_of(plan, validation) | untrained, provenance)


def _train_baselines(run: RunContext) -> None:
    run.announce("training alone")
    progress, shown = run.progress, None
    total = sum(stage.rounds for stage in progress.plan.stages)
    run.folder.update(round=0)

    def tick(left: dict[str, int]) -> None:
        nonlocal shown
        if (done := total - max(left.values(), default=0)) != shown:
            # A round of local training takes about as long as the same round took together.
            seconds_left, shown = sum(entry.seconds for entry in progress.history[done:]), done
            run.folder.update(round=done, seconds_left=seconds_left)
        run.tick(sorted(left))

    sites = run.manager.admitted.intersection(progress.contributors)
    if unfinished := train_locally(run.manager, progress, sites, tick):
        run.remarks.append(f"{', '.join(unfinished)} did not finish training alone.")
        log.warning("%s", run.remarks[-1])
