"""Binary masks of one structure each, which a case table lists in columns such as `heart_mask`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.data.cases.case import Listing
from fedheart.data.cases.table import Row
from fedheart.data.scans.formats import suffix_of
from fedheart.data.scans.label_map import LabelMap


def mask_columns(row: Row) -> list[str]:
    return [column for column, text in row.items() if column.endswith("_mask") and suffix_of(text)]


def attach_masks(listing: Listing, folder: Path) -> None:
    """Make its masks the labels of each entry that has no other label file."""
    listed: set[str] = set()
    for entry in listing.entries:
        masks = {
            folder / entry.columns.pop(column).replace("\\", "/"): column.removesuffix("_mask")
            for column in mask_columns(entry.columns)
        }
        listed.update(map(str, masks))
        if masks and set(entry.label_files) <= masks.keys():
            entry.label_files, entry.mask_names = tuple(masks), masks
    listing.left_out = [one for one in listing.left_out if one.name not in listed]
    listing.entries = [entry for entry in listing.entries if entry.image.paths[0] not in listed]


def as_mask(labels: LabelMap, name: str) -> LabelMap:
    """`labels` as the one structure `name`, whether it is drawn with 1, 255 or another value."""
    if len(values := labels.values()) > 1:
        raise FedheartError(
            f"the mask of {name} holds {len(values)} values besides 0. Save it with one, or list "
            "it in the `label` column."
        )
    layers = tuple((layer != 0).view(np.uint8) for layer in labels.layers)
    return replace(labels, layers=layers, names={1: name})
