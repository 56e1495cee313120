"""Which simulated sites hold patients whom an existing model knows. Their names say nothing."""

from collections.abc import Callable, Mapping
from pathlib import Path

from fedheart.core.errors import FedheartError
from fedheart.core.store import read_record
from fedheart.data.cases import index_cases
from fedheart.federation.site_records import SiteRun
from fedheart.models.model_file import read_model
from fedheart.study.origin import Origin


def origin_among(
    model: Path,
    folders: Mapping[str, Path],
    labels: Mapping[str, int] | None,
    *,
    notify: Callable[[str], None] = lambda notice: None,
) -> Origin:
    """From the sites' records that lie beside a model which `simulate` made."""
    origin = Origin.of(read_model(model)[0].provenance)
    by_run = [list(model.parent.glob(f"sites/*/runs/{run}/run.json")) for run in origin.runs]
    if origin.anywhere or not all(by_run):
        notify(
            "No record says which patients this model learnt from, so only test patients are "
            "scored. If it has seen none of this data, give --unseen to score everyone."
        )
        return Origin(anywhere=True)
    runs = (read_record(SiteRun, path) for paths in by_run for path in paths)
    seen = {patient for run in runs for patient in run.patients_seen}
    sites = []
    for site, folder in folders.items():
        known = [case for case in index_cases(folder, labels).cases if case.patient in seen]
        if tested := next((case for case in known if case.split == "test"), None):
            raise FedheartError(
                f"The model learnt from a patient {tested.patient}, who is a test patient of "
                f"{site}. Put the `split` column back, or if that is someone else, give --unseen."
            )
        if known:
            notify(
                f"The model learnt from patients of {site}, so only its test patients are scored."
            )
            sites.append(site)
    return Origin(sites=tuple(sites))
