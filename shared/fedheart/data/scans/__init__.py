"""The one reading path for scans and labels, and the writers of results."""

from fedheart.data.scans.find import find_scans, read_scan
from fedheart.data.scans.label_map import LabelMap
from fedheart.data.scans.labels import read_labels
from fedheart.data.scans.mark import LabelMark
from fedheart.data.scans.scan import Scan, ScanRef, Spacing
from fedheart.data.scans.write import label_paths, write_labels

__all__ = [
    "LabelMap",
    "LabelMark",
    "Scan",
    "ScanRef",
    "Spacing",
    "find_scans",
    "label_paths",
    "read_labels",
    "read_scan",
    "write_labels",
]
