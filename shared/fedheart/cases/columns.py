"""What is recorded of a case, checked and brought to one spelling."""

import re
from collections.abc import Mapping

from fedheart.errors import FedheartError
from fedheart.scans.scan import HEIGHT_CM, WEIGHT_KG

COLUMNS = (
    "case", "patient", "image", "label", "phase", "frame", "view", "diagnosis", "sex",
    "height_cm", "weight_kg", "rv_wall_motion", "vendor", "split",
)  # fmt: skip
IDENTIFIERS = ("case", "patient", "image", "label")
_BLANKS = {"", "-", "–", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"}
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "phase": {
        "ed": ("end diastole", "end diastolic", "diastole"),
        "es": ("end systole", "end systolic", "systole"),
    },
    "sex": {"male": ("m", "man"), "female": ("f", "woman"), "other": ("o",)},
    "rv_wall_motion": {"normal": (), "abnormal": ()},
    "split": {"train": ("training",), "validation": ("val", "valid"), "test": ("testing",)},
}
_RANGES = {"height_cm": (*HEIGHT_CM, "cm"), "weight_kg": (*WEIGHT_KG, "kg")}


def clean_columns(raw: Mapping[str, str]) -> dict[str, str]:
    """Check the known columns, and drop what is blank. A number as `phase` is a `frame`."""
    columns = {}
    for column, text in raw.items():
        text = text.strip()
        if not text or (text.lower() in _BLANKS and column not in ("case", "patient")):
            continue
        if column == "frame" or (column == "phase" and text[0].isdigit()):
            columns["frame"] = _frame(column, text)
        elif column in _CHOICES:
            columns[column] = _choice(column, text)
        elif column in _RANGES:
            columns[column] = _measure(column, text)
        else:
            columns[column] = text
    return columns


def _choice(column: str, text: str) -> str:
    said = re.sub(r"[\s_-]+", " ", text.lower())
    for choice, synonyms in _CHOICES[column].items():
        if said == choice or said in synonyms:
            return choice
    raise FedheartError(f"{column} is {text!r:.60}. Write {' or '.join(_CHOICES[column])}.")


def _frame(column: str, text: str) -> str:
    if not (found := re.fullmatch(r"0*([1-9]\d{0,5})([.,]0*)?", text)):
        raise FedheartError(f"{column} is {text!r:.60}. Number the frames of a cine from 1.")
    return found[1]


def _measure(column: str, text: str) -> str:
    low, high, unit = _RANGES[column]
    found = re.fullmatch(rf"\+?(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?)\s*(?:{unit})?", text.lower())
    if not found or not low <= (value := float(found[1].replace(",", "."))) <= high:
        raise FedheartError(f"{column} is {text!r:.60}. Give it in {unit}, from {low} to {high}.")
    return f"{value:g}"
