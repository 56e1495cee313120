"""Which of a site's patients an existing model has never seen."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fedheart.data.cases import Case
from fedheart.study.origin import Origin
from fedheart_client.home import SiteHome
from fedheart_client.work.records import list_runs


def unseen_cases(site: Path, origin: Origin, cases: Iterable[Case]) -> list[Case]:
    """All labelled cases, as test cases. Where the model learnt here, only its test patients."""
    seen = {p for run in list_runs(site) if run.id in origin.runs for p in run.patients_seen}
    learnt_here = seen or origin.anywhere or SiteHome(site).name in origin.sites
    return [
        replace(case, split="test")
        for case in cases
        if case.labelled and case.patient not in seen and (case.split == "test" or not learnt_here)
    ]
