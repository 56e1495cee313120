"""What the name of a file says of its patient and phase."""

import re

_PART_OF_A_PATIENT = re.compile(
    r"[_ .-](e[ds]|(frame|phase|slice|fr|t)_?\d+|a?[2345]chv?|3vt?v?|[sl]ax?|cine|4d)(?=$|[_ .-])",
    re.IGNORECASE,
)


def columns_in_name(name: str) -> dict[str, str]:
    """What a file's name says. The patient is all before the first phase, frame or view."""
    parts = list(_PART_OF_A_PATIENT.finditer(name))
    columns = {"patient": (name[: parts[0].start()] if parts else "") or name}
    for word in (part[1].lower() for part in parts):
        if word in ("ed", "es"):
            columns["phase"] = word
    return columns
