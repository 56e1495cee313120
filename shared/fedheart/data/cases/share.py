"""A data folder that stands for some patients of another, which is never copied or written to."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedheart.core.config import Record
from fedheart.core.errors import FedheartError

SHARE_FILE = "fedheart-share.json"


class Share(Record):
    format: Literal[1] = 1
    source: Path
    patients: tuple[str, ...]
    reports_left_out: bool
    """What could not be indexed belongs to no patient, so one share answers for it."""


def read_share(folder: Path) -> Share | None:
    path = folder / SHARE_FILE
    if not path.exists():
        return None
    try:
        share = Share.model_validate_json(path.read_bytes())
    except ValidationError:
        raise FedheartError(
            f"{path} is damaged, or from another version. Start a new run."
        ) from None
    if (share.source / SHARE_FILE).exists():
        raise FedheartError(f"{path} points at another share. Give the folder with the scans.")
    return share
