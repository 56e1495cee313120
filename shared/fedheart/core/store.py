"""What both sides keep on disk between rounds: versioned records, alone or with arrays."""

import json
import math
import time
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from pydantic import ValidationError

from fedheart.core.config import Record
from fedheart.core.errors import FedheartError
from fedheart.core.files import replacing
from fedheart.core.versions import other_format

FORMAT = 1


class Stored(Record):
    format: Literal[1] = 1


class Damaged(FedheartError):
    """A stored file is missing, cut short or altered."""


S = TypeVar("S", bound=Stored)
Groups = dict[str, dict[str, np.ndarray]]


def parse(kind: type[S], text: bytes, path: Path) -> S:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        if any(fault["loc"] == ("format",) for fault in error.errors()):
            raise other_format(path, json.loads(text)["format"], FORMAT) from None
        raise Damaged(f"{path} is damaged. Restore it from a backup.") from None


def read_record(kind: type[S], path: Path) -> S:
    return parse(kind, path.read_bytes(), path)


def write_record(path: Path, record: Stored, *, durable: bool = True) -> None:
    with replacing(path, private=True, durable=durable) as draft:
        draft.write_bytes(record.model_dump_json(indent=2).encode())


def write_arrays(path: Path, record: Stored, **groups: Mapping[str, np.ndarray]) -> None:
    """Write a record and named groups of arrays as one `.npz`, whose members have checksums."""
    arrays = {f"{group}/{name}": a for group in groups for name, a in groups[group].items()}
    arrays["record"] = np.frombuffer(record.model_dump_json().encode(), np.uint8)
    arrays["count"] = np.array(len(arrays) + 1)  # A zip's own list of members has no checksum.
    with replacing(path, private=True) as draft:
        np.savez(draft, allow_pickle=False, **arrays)


def read_arrays(kind: type[S], path: Path) -> tuple[S, Groups]:
    """Read what `write_arrays` wrote. A group that was empty is left out."""
    groups: Groups = {}
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            record = parse(kind, archive["record"].tobytes(), path)
            if archive["count"] != len(archive.files):
                raise zipfile.BadZipFile
            for key in archive.files:
                if key not in ("record", "count"):
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = archive[key]
    except (FedheartError, PermissionError, MemoryError):
        raise
    except Exception:  # What zipfile and NumPy raise depends on where the damage lies.
        raise Damaged(f"{path} is missing or damaged.") from None
    return record, groups


class Allowance:
    """Whether state that a run can do without is worth writing in this round.

    A large model in rounds of seconds would spend most of its time waiting for the disk.
    """

    FREE_BYTES, BYTES_A_SECOND = 32e6, 10e6

    def __init__(self) -> None:
        self._asked_at = -math.inf

    def covers(self, size_bytes: int) -> bool:
        """Ask once a round. A process may not live to ask twice, so the first answer is yes."""
        before, self._asked_at = self._asked_at, time.monotonic()
        return size_bytes <= self.FREE_BYTES + self.BYTES_A_SECOND * (self._asked_at - before)


def bytes_in(*groups: Mapping[str, np.ndarray]) -> int:
    return sum(array.nbytes for group in groups for array in group.values())


class ModelStore:
    """A folder of global models, each under its hash."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, model: str, weights: Mapping[str, np.ndarray]) -> None:
        write_arrays(self._folder / f"{model}.npz", Stored(), weights=weights)

    def get(self, model: str) -> dict[str, np.ndarray]:
        return read_arrays(Stored, self._folder / f"{model}.npz")[1]["weights"]

    def keep_only(self, models: Collection[str | None]) -> None:
        for path in self._folder.glob("*.npz"):
            if path.stem not in models:
                path.unlink()
