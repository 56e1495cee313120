"""The baselines that only a simulation can have: pooled training, and every model everywhere.

They read all sites' data in one process, which is exactly what a real federation never does.
"""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from fedheart.core.files import write_atomically
from fedheart.core.metric_sums import Rows, sums_of
from fedheart.core.store import Stored, read_record, write_record
from fedheart.data.cases import Case, index_cases
from fedheart.federation.summary import Summary
from fedheart.metrics.baselines import MatrixRow, comparison, paired_metrics
from fedheart.metrics.names import MEAN_DICE
from fedheart.models.evaluation import evaluate
from fedheart.models.hardware import pick_device
from fedheart.models.model import load_model
from fedheart.models.model_file import read_model
from fedheart.models.networks import initial_weights
from fedheart.reports.run import write_report
from fedheart.study.atlases import open_atlases
from fedheart.study.plan import Plan, inherited_weights
from fedheart.training.baseline import Baseline
from fedheart.training.cohort import Cohort, Prepared
from fedheart_server.run_folder import RunFolder
from fedheart_server.watching import duration

PIECE_S = 1


class _Scores(Stored):
    patients: Rows


class _AllSites(Cohort):
    """Each case is read as its own site reads it, with that site's labels."""

    def __init__(self, cohorts: Mapping[str, Cohort]) -> None:
        vars(self).update(vars(next(iter(cohorts.values()))))
        self._owners = {case.stamp: each for each in cohorts.values() for case in each.cases}
        # Two sites may both have a patient 1.
        self.cases = [
            replace(case, patient=f"{site}/{case.patient}")
            for site, each in cohorts.items()
            for case in each.cases
        ]

    def prepared(self, case: Case, plan: Plan) -> Prepared:
        return self._owners[case.stamp].prepared(case, plan)

    def cached(
        self, case: Case, key: object, make: Callable[[], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        return self._owners[case.stamp].cached(case, key, make)


class Pooling:
    def __init__(
        self,
        run: RunFolder,
        folders: Mapping[str, Path],
        labels: Mapping[str, int] | None,
        atlases: Path | None,
        device: str,
    ) -> None:
        """It can begin once the run has its plan."""
        self._run, self._folders, self._labels = run, folders, labels
        self._atlases = open_atlases(run.study, atlases, "with --atlases")
        self._device = pick_device(device)
        self._work = run.path / "sites" / ".pooled"
        self._cohorts: dict[str, Cohort] = {}

    def train(self, threads: int) -> int:
        """For a moment. Returns how many rounds are left."""
        torch.set_num_threads(threads)
        return self._baseline.advance(PIECE_S)

    def finish(self, threads: int) -> Iterator[tuple[str, str]]:
        """Complete a finished run's summary and report. Yields each step, and words on it."""
        total = sum(stage.rounds for stage in self._baseline.plan.stages)
        first = left = self.train(threads)
        start = time.monotonic()
        while left:
            words = f"Training on the pooled data, {total - left} of {total} rounds done"
            if left < first:
                seconds_left = (time.monotonic() - start) * left / (first - left)
                words += f", about {duration(seconds_left)} left"
            yield "pooled", f"{words}."
            left = self.train(threads)

        federated = {
            site: self._record(site, "results.json").get("patients", {}) for site in self._folders
        }
        models: dict[str | None, Path] = {None: self._run.pooled_model}
        for site in self._folders:
            if (path := self._site_run(site) / "alone.safetensors").exists():
                models[site] = path
        scores: dict[str | None, dict[str, Rows]] = {name: {} for name in models}
        pairs = [(name, site) for name in models for site in self._folders]
        for done, (name, site) in enumerate(pairs):
            yield "matrix", f"Scoring each model at each site, {done} of {len(pairs)} done."
            scores[name][site] = self._scores(models[name], site) if federated[site] else {}
        self._report(federated, scores.pop(None), scores)
        shutil.rmtree(self._work, ignore_errors=True)

    def _report(
        self,
        federated: dict[str, Rows],
        pooled: dict[str, Rows],
        alone: Mapping[str | None, dict[str, Rows]],
    ) -> None:
        run = self._run
        summary = Summary.model_validate_json(run.summary.read_bytes())
        assert summary.baselines is not None
        paired = sums_of(
            paired_metrics(summary.plan, row, pooled[site].get(patient, {}))
            for site, rows in federated.items()
            for patient, row in rows.items()
        )
        matrix = (
            *(MatrixRow(model="alone", trained_at=n, **_means(rows)) for n, rows in alone.items()),
            MatrixRow(model="federated", **_means(federated)),
            MatrixRow(model="pooled", **_means(pooled)),
        )
        changes = {"pooled": comparison(summary.plan, paired), "matrix": matrix}
        summary = summary.model_copy(
            update={"baselines": summary.baselines.model_copy(update=changes)}
        )
        # The summary is last, as its matrix says that nothing is left to do.
        write_report(summary, run.report, run.status().message)
        write_atomically(run.summary, summary.model_dump_json(indent=2))

    @cached_property
    def _baseline(self) -> Baseline:
        run = self._run
        kept = self._work / "plan.json"  # The run's own may later lose its classifier.
        if not kept.exists():
            write_atomically(kept, run.plan.read_bytes())
        plan = Plan.model_validate_json(kept.read_bytes())
        trainers = {
            site: self._cohort(site)
            for site in self._folders
            if site not in run.study.federation.evaluate_only
        }
        times = sum(bool(cohort.patients("train")) for cohort in trainers.values())
        stages = tuple(s.model_copy(update={"rounds": times * s.rounds}) for s in plan.stages)
        start = None
        if plan.consortium.inherited:
            card, weights = read_model(run.initial_model)
            start = initial_weights(plan) | inherited_weights(plan, card.plan, weights)
        return Baseline(
            plan.model_copy(update={"stages": stages}),
            _AllSites(trainers),
            self._device,
            start,
            self._work / "checkpoint.npz",
            run.pooled_model,
        )

    def _cohort(self, site: str) -> Cohort:
        """Of the patients whom the site itself uses."""
        if site not in self._cohorts:
            by_split = self._record(site, "run.json").get("patients", {})
            used = {patient for patients in by_split.values() for patient in patients}
            folder = self._run.path / "sites" / site / self._folders[site]
            cases = index_cases(folder, self._labels).only(used).cases if used else ()
            cache = self._work / "cache" / site
            self._cohorts[site] = Cohort(self._run.study, cases, (), cache, self._atlases)
        return self._cohorts[site]

    def _scores(self, model: Path, site: str) -> Rows:
        name = hashlib.sha256(repr((model.relative_to(self._run.path), site)).encode()).hexdigest()
        path = self._work / f"{name}.json"
        if not path.exists():
            found = evaluate(load_model(model, str(self._device)), self._cohort(site).split("test"))
            write_record(path, _Scores(patients=found.rows))
        return read_record(_Scores, path).patients

    def _site_run(self, site: str) -> Path:
        return self._run.path / "sites" / site / "runs" / self._run.id

    def _record(self, site: str, name: str) -> dict[str, Any]:
        path = self._site_run(site) / name
        return json.loads(path.read_bytes()) if path.exists() else {}


def _means(by_site: Mapping[str, Rows]) -> dict[str, Any]:
    def mean(groups: Sequence[Rows]) -> float | None:
        dice = [row[MEAN_DICE] for rows in groups for row in rows.values() if MEAN_DICE in row]
        return fmean(dice) if dice else None

    sites = {site: mean([rows]) for site, rows in by_site.items()}
    return {"sites": sites, "all_sites": mean(list(by_site.values()))}
