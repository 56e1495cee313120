"""Where things lie in a results folder."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.data.scans.scan import reading
from fedheart.reports.record import FORMAT_VERSION, RefusedInput, Result

_RESULT = "_result.json"


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @property
    def accepted(self) -> "ResultsFolder":
        """The reviewed results, in the same layout. It is a data folder too."""
        return ResultsFolder(self.path / "accepted")

    @property
    def private(self) -> Path:
        """Hidden, so that its copies of the scans are never taken for new scans."""
        return self.path / ".review"

    def workspace(self, exam: str) -> Path:
        return self.private / "exams" / exam

    def edits(self, exam: str) -> Path:
        return self.workspace(exam) / "edits.jsonl"

    def result(self, exam: str) -> Path:
        """Written last, so an exam that has one is whole."""
        return self.path / f"{exam}{_RESULT}"

    def report(self, exam: str) -> Path:
        return self.path / f"{exam}_report.html"

    def structured_report(self, exam: str) -> Path:
        return self.path / f"{exam}_measures.dcm"

    def meshes(self, exam: str) -> Path:
        return self.path / f"{exam}_meshes"

    def names(self) -> list[str]:
        return sorted(path.name.removesuffix(_RESULT) for path in self.path.glob(f"[!.]*{_RESULT}"))

    def read(self, exam: str) -> Result:
        path = self.result(exam)
        with reading(path):
            result = Result.model_validate(_known_format(path))
            paths = [Path(name) for s in result.scans for name in (s.name, *s.label_files)]
            if result.name != exam or any(p.is_absolute() or ".." in p.parts for p in paths):
                raise FedheartError(f"it was renamed or edited. Restore {result.name!r:.80}.")
        return result

    def refusals(self) -> list[RefusedInput]:
        """The inputs that were refused, and have had no result since."""
        found = []
        for path in self.private.glob("refused/[!.]*.json"):
            with reading(path):
                found.append(RefusedInput.model_validate(_known_format(path)))
        return sorted(found, key=lambda refusal: refusal.name)

    def note_refusal(self, refusal: RefusedInput) -> None:
        write_atomically(self._refusal(refusal.name), refusal.model_dump_json(), private=True)

    def forget_refusal(self, name: str) -> None:
        self._refusal(name).unlink(missing_ok=True)

    def _refusal(self, name: str) -> Path:
        digest = hashlib.sha256(ascii(name).encode()).hexdigest()
        return self.private / "refused" / f"{digest[:32]}.json"

    def create(self) -> None:
        """Make the folder, for its owner alone.

        A folder that holds other things keeps its permissions, and so does one that its owner has
        opened up since. The files of results are private wherever they lie.
        """
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        open_results = self.private.exists() and self.private.stat().st_mode & 0o077
        if (
            open_results or not any(self.path.iterdir())
        ) and self.path.stat().st_uid == os.getuid():
            self.path.chmod(0o700)
        self.private.mkdir(0o700, exist_ok=True)
        if self.private.stat().st_uid == os.getuid():
            self.private.chmod(0o700)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out any other process that would change results that exist."""
        self.create()
        with (self.private / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FedheartError(
                    f"{self.path} is in use by `fedheart review` or `fedheart predict "
                    "--overwrite`. Stop that first."
                ) from None
            yield


def _known_format(path: Path) -> dict[str, Any]:
    stored = json.loads(path.read_bytes())
    if (version := stored.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise FedheartError(
            f"it has results format {version}, and this fedheart reads up to {FORMAT_VERSION}. "
            "Use the fedheart that wrote it."
        )
    if version == 1:  # Its warnings are all that is known of its quality.
        stored |= {"format_version": FORMAT_VERSION, "qc_reasons": stored.get("warnings", ())}
    return stored
