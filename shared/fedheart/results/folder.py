"""Where things lie in a results folder."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedheart.errors import FedheartError
from fedheart.results.record import FORMAT_VERSION, Result
from fedheart.scans.scan import reading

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
            stored = json.loads(path.read_bytes())
            if (version := stored.get("format_version")) != FORMAT_VERSION:
                raise FedheartError(
                    f"it has results format {version}, and this fedheart reads {FORMAT_VERSION}. "
                    "Use the fedheart that wrote it."
                )
            result = Result.model_validate(stored)
            paths = [Path(name) for s in result.scans for name in (s.name, *s.label_files)]
            if result.name != exam or any(p.is_absolute() or ".." in p.parts for p in paths):
                raise FedheartError(f"it was renamed or edited. Restore {result.name!r:.80}.")
        return result

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out any other process that would change results that exist."""
        self.private.mkdir(parents=True, exist_ok=True)
        with (self.private / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FedheartError(
                    f"{self.path} is in use by `fedheart review` or `fedheart predict "
                    "--overwrite`. Stop that first."
                ) from None
            yield
