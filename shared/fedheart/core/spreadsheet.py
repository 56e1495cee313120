"""CSV in which no text can run as a formula."""

import csv
import io
from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def safe_csv(lines: Iterable[Iterable[object]]) -> bytes:
    """Its byte order mark tells Excel the encoding."""
    text = io.StringIO()
    for line in lines:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
            for cell in line
        )
    return text.getvalue().encode("utf-8-sig")
