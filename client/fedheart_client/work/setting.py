"""What a site's work on a run rests on."""

from dataclasses import dataclass
from pathlib import Path

from fedheart.study.study import Study
from fedheart_client.opt_out import OptOuts
from fedheart_client.policy import Dataset


@dataclass(frozen=True, kw_only=True)
class Setting:
    """When any of it changes, the run's state is made anew."""

    site: Path
    run: str
    study: Study
    dataset_name: str
    dataset: Dataset
    opt_outs: OptOuts
    device: str
    max_memory_gb: float
