"""The task's diagnoses, which are ACDC's, and the ways in which people write them."""

import re

_SPELLINGS = {
    "NOR": ("normal", "healthy"),
    "DCM": ("dilated cardiomyopathy",),
    "HCM": ("hypertrophic cardiomyopathy", "hocm"),
    "MINF": ("myocardial infarction", "previous myocardial infarction", "previous infarction"),
    "RV": (
        *("arv", "abnormal rv", "abnormal right ventricle"),
        *("arvc", "arvd", "arvc/d", "arvd/c", "arrhythmogenic right ventricular cardiomyopathy"),
    ),
}
DIAGNOSES = tuple(_SPELLINGS)


def _plain(text: str) -> str:
    return " ".join(re.split(r"[\s_-]+", text.casefold())).strip()


_CLASSES = {_plain(said): name for name, others in _SPELLINGS.items() for said in (name, *others)}


def diagnosis_named(text: str) -> str | None:
    """The class that `text` records; None for anything else, such as `DCM?` or `LV`.

    >>> diagnosis_named("Dilated cardiomyopathy")
    'DCM'
    """
    return _CLASSES.get(_plain(text))
