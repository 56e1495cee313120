"""A review session: all that the page can ask for, as plain values."""

import base64
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.reports import wording
from fedheart.reports.pixels import frames_of
from fedheart.results.cohort import write_cohort
from fedheart.results.folder import ResultsFolder
from fedheart.review import accepted
from fedheart.review.correction import Correction
from fedheart.review.edits import Edit
from fedheart.study.findings import Findings

EXAMS_IN_MEMORY = 2
URGENCY = {"fail": 0, "check": 1}

Json = dict[str, Any]


class ReviewSession:
    """Not for several threads at once."""

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder = folder
        self.faults: list[str] = []
        self._exams: dict[str, Json] = {}
        for name in folder.names():
            try:
                self._exams[name] = folder.read(name).model_dump(include={"qc", "uncertainty"})
            except FedheartError as error:
                self.faults.append(str(error))
        if not self._exams:
            raise FedheartError("\n".join(self.faults))
        self._load = lru_cache(EXAMS_IN_MEMORY)(lambda name: Correction(folder, name))
        # A crash may have come between accepting an exam and listing it.
        accepted.write_training_table(folder.accepted)

    def queue(self) -> list[Json]:
        """What failed quality control comes first, then what is to check; the least sure first."""
        exams = [{"name": n, **exam, "status": self._status(n)} for n, exam in self._exams.items()]
        return sorted(exams, key=lambda exam: (URGENCY.get(exam["qc"], 2), -exam["uncertainty"]))

    def exam(self, name: str) -> Json:
        correction = self._open(name)
        result, clinic = correction.result, correction.result.clinic
        colours = wording.colours_of(clinic, result.structures)
        return {
            "name": name,
            "patient": result.patient,
            "structures": [{"name": key.upper(), "colour": c} for key, c in colours.items()],
            "parts": [
                {"name": part.name, "key": part.key, "values": values}
                for part in clinic.parts
                if (values := part.values_in(result.structures))
            ],
            "questions": list(map(asdict, clinic.questions)),
            "frames": [
                {"shape": p.labels(t).shape, "pixel": p.pixel_size, "crop": p.crop}
                for p, t in frames_of(correction.automatic)
            ],
            "frame_ms": correction.exam[0].scan.frame_interval_ms,
            "automatic": _findings(result.findings),
            "state": self._state(correction),
        }

    def frame(self, name: str, frame: int) -> bytes:
        """Four stacks of bytes: grey values, labels, automatic labels and uncertainty."""
        correction = self._open(name)
        correction.plane(frame, 0)
        pixels, t = frames_of(correction.automatic)[frame]
        labels = correction.frames[frame][0].labels(t)
        uncertainty = pixels.stack(pixels.uncertainty, t)
        return np.array([pixels.grey(t), labels, pixels.labels(t), uncertainty]).tobytes()

    def edit(self, name: str, edit: Edit) -> Json:
        correction = self._open(name)
        if correction.has(edit):
            return self._state(correction)
        if self._status(name) == "accepted":
            raise FedheartError("This case is accepted. Reopen it to change it.")
        patch = correction.edit(edit)
        state = self._state(correction)
        if patch:
            labels = base64.b64encode(correction.plane(patch.frame, patch.slice).tobytes()).decode()
            state["plane"] = {"frame": patch.frame, "slice": patch.slice, "labels": labels}
        return state

    def accept(self, name: str, revision: int) -> Json:
        correction = self._open(name)
        if revision != correction.revision:
            raise FedheartError("This case was changed in another window. Look at it again.")
        return self._after_deciding(correction, accepted.accept(self.folder, correction))

    def reopen(self, name: str) -> Json:
        correction = self._open(name)
        if self._status(name) == "accepted":
            accepted.reopen(self.folder, name)
        return self._after_deciding(correction, [])

    def report(self, name: str) -> bytes:
        self._open(name)
        source = self.folder.accepted if self._status(name) == "accepted" else self.folder
        return source.report(name).read_bytes()

    def _open(self, name: str) -> Correction:
        if name not in self._exams:
            raise FedheartError(f"There is no case {name!r:.80} in this folder.")
        return self._load(name)

    def _status(self, name: str) -> str:
        if self.folder.accepted.result(name).exists():
            return "accepted"
        return "edited" if self.folder.edits(name).exists() else "new"

    def _after_deciding(self, correction: Correction, notices: list[str]) -> Json:
        notices += [fault.reason for fault in write_cohort(self.folder)]
        return self._state(correction) | {"notices": notices}

    def _state(self, correction: Correction) -> Json:
        findings, result = _findings(correction.findings()), correction.result
        return findings | {
            "flags": [f for f in (*findings["flags"], *result.notes) if f not in result.qc_reasons],
            "qc": result.qc,
            "qc_reasons": result.qc_reasons,
            "status": self._status(result.name),
            "revision": correction.revision,
            "edits": len(correction.history),
            "columns": correction.columns,
        }


def _findings(findings: Findings) -> Json:
    return {
        "grid": asdict(wording.grid_of(findings)),
        "loose": wording.loose_measures(findings),
        "verdicts": [
            v.model_dump() | {"chances": wording.chances_of(v)} for v in findings.verdicts
        ],
        "flags": findings.flags + findings.cautions + findings.methods,
        "landmarks": [landmark.model_dump() for landmark in findings.landmarks],
        "key_frames": {key.upper(): frames for key, frames in findings.key_frames.items()},
        "curves": {key.upper(): curve for key, curve in findings.curves_ml.items()},
    }
