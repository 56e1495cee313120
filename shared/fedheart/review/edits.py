"""What a reader can do to an exam, and the journal that keeps it."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, TypeAdapter

from fedheart.core.config import Record
from fedheart.core.files import write_atomically
from fedheart.data.scans.scan import reading

Word = Annotated[str, Field(max_length=64)]


class _Edit(Record):
    id: Word
    """Chosen by the page, so that an edit which is sent twice is made once."""


class Paint(_Edit):
    kind: Literal["paint"]
    frame: NonNegativeInt
    slice: NonNegativeInt
    value: NonNegativeInt
    pixels: list[Annotated[int, Field(ge=0, lt=1 << 31)]]
    """Indices into the slice, row by row."""


class Toggle(_Edit):
    """Drop a part from a slice, or restore it if it is absent."""

    kind: Literal["toggle"]
    frame: NonNegativeInt
    slice: NonNegativeInt
    part: Word


class Answer(_Edit):
    kind: Literal["answer"]
    column: Word
    text: Word


class Pin(_Edit):
    """Measure every structure's key frame named `key`, such as `ed`, in `frame`."""

    kind: Literal["pin"]
    key: Word
    frame: NonNegativeInt


class Undo(_Edit):
    kind: Literal["undo"]


Edit = Paint | Toggle | Answer | Pin | Undo
EDITS: TypeAdapter[Edit] = TypeAdapter(Annotated[Edit, Field(discriminator="kind")])


class Journal:
    """One edit a line. A line is on disk before the page hears that it is saved."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._length = 0

    def read(self) -> list[Edit]:
        if not self.path.exists():
            return []
        with reading(self.path):
            content = self.path.read_bytes()
            # A last line with no end was cut off by a crash, and so was never confirmed.
            self._length = content.rfind(b"\n") + 1
            return [EDITS.validate_json(line) for line in content[: self._length].splitlines()]

    def append(self, edit: Edit) -> None:
        line = edit.model_dump_json().encode() + b"\n"
        if not self.path.exists():
            write_atomically(self.path, b"")
        with self.path.open("r+b") as file:
            file.seek(self._length)
            file.truncate()
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._length += len(line)
