"""Tables as CSV and as workbooks, in which no text can run as a formula."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

Cell = str | int | float | None
Row = Mapping[str, Cell]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def table_of(
    rows: Iterable[Row] | Iterable[Sequence[Cell]], *, columns: Sequence[str] | None = None
) -> "DataFrame":
    """A table whose cells keep their types: `"007"` stays text, and `3` whole beside a gap.

    Its columns are by default all keys of the rows, in the order in which they first come.

    Example:
        csv_bytes(table_of([{"patient": "007", "frames": 30}, {"patient": "008"}]))
    """
    import pandas  # Late, since most commands write no table.

    return pandas.DataFrame(list(rows), columns=columns, dtype=object)


def csv_bytes(table: "DataFrame") -> bytes:
    """Its byte order mark tells Excel the encoding."""
    text = _with_text(table, _guarded).to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig")


def workbook_bytes(table: "DataFrame") -> bytes:
    """A workbook has typed cells, so patient 007 stays 007, which CSV cannot promise."""
    import pandas
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    legal = _with_text(table, lambda text: ILLEGAL_CHARACTERS_RE.sub("", text))
    content = io.BytesIO()
    with pandas.ExcelWriter(content, engine="openpyxl") as writer:
        legal.to_excel(writer, index=False, freeze_panes=(1, 1))
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.value == "":  # How pandas writes a gap. Formulas would take it for text.
                    cell.value = None
                elif isinstance(cell.value, str):  # Or openpyxl takes "=1+1" for a formula.
                    cell.data_type = "s"
    return content.getvalue()


def _guarded(text: str) -> str:
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _with_text(table: "DataFrame", change: Callable[[str], str]) -> "DataFrame":
    """Change the header and each cell of text. `DataFrame.map` would turn 3 into 3.0."""
    rows = (
        [change(cell) if isinstance(cell, str) else cell for cell in row]
        for row in table.to_numpy()
    )
    return table_of(rows, columns=list(map(change, table.columns)))
