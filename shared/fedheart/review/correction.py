"""One exam under review: its automatic result, with the journal's edits applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.data.cases import clean_columns
from fedheart.models.key_frames import moved
from fedheart.reports.pixels import Pixels, frames_of, load_pixels
from fedheart.results.folder import ResultsFolder
from fedheart.review.edits import Answer, Edit, Journal, Paint, Pin, Toggle, Undo
from fedheart.study.clinic import KeyFrames
from fedheart.study.findings import Findings
from fedheart.study.quality import Evidence


@dataclass(frozen=True)
class Patch:
    """New values for some pixels of one slice."""

    frame: int
    slice: int
    pixels: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Effect:
    """What an edit does. Making it gives the effect that undoes it."""

    columns: Mapping[str, str]
    key_frames: KeyFrames
    patch: Patch | None = None


class Correction:
    def __init__(self, folder: ResultsFolder, name: str) -> None:
        self.result = result = folder.read(name)
        self.automatic = [load_pixels(result, s, folder.workspace(name)) for s in result.scans]
        self.exam = list(map(_editable, self.automatic))
        self.frames = frames_of(self.exam)
        self.columns: Mapping[str, str] = result.columns
        # Held where the model chose them. Otherwise, trimming the ED frame would only make its
        # uncorrected neighbour the largest, and the correction would count for nothing.
        self.key_frames: KeyFrames = result.findings.key_frames
        self.history: list[tuple[Edit, Effect]] = []
        self._ids: set[str] = set()
        self._journal = Journal(folder.edits(name))
        for edit in self._journal.read():
            self._record(edit, self._effect_of(edit))

    @property
    def revision(self) -> int:
        return len(self._ids)

    def has(self, edit: Edit) -> bool:
        return edit.id in self._ids

    def edit(self, edit: Edit) -> Patch | None:
        """Check an edit, save it and make it, in that order."""
        effect = self._effect_of(edit)
        self._journal.append(edit)
        self._record(edit, effect)
        return effect.patch

    def findings(self) -> Findings:
        exam, result = [pixels.segmentation for pixels in self.exam], self.result
        findings = result.clinic.assess(exam, self.columns, result.calibration, self.key_frames)
        evidence = Evidence((), exam, self.columns, findings, {})
        said = (each.reason for check in result.clinic.contour_checks for each in check(evidence))
        return findings.model_copy(update={"flags": (*findings.flags, *said)})

    def plane(self, frame: int, z: int) -> np.ndarray:
        """A writable view of one slice's labels."""
        if frame < len(self.frames):
            pixels, t = self.frames[frame]
            if z < len(stack := pixels.labels(t)):
                return stack[z]
        raise FedheartError(f"There is no slice {z + 1} in frame {frame + 1}.")

    def _record(self, edit: Edit, effect: Effect) -> None:
        inverse = Effect(self.columns, self.key_frames)
        self.columns, self.key_frames = effect.columns, effect.key_frames
        if patch := effect.patch:
            flat = self.plane(patch.frame, patch.slice).flat
            inverse = replace(inverse, patch=replace(patch, values=flat[patch.pixels]))
            flat[patch.pixels] = patch.values
        if isinstance(edit, Undo):
            self.history.pop()
        else:
            self.history.append((edit, inverse))
        self._ids.add(edit.id)

    def _effect_of(self, edit: Edit) -> Effect:
        same = Effect(self.columns, self.key_frames)
        match edit:
            case Paint():
                return replace(same, patch=self._painted(edit))
            case Toggle():
                return replace(same, patch=self._toggled(edit))
            case Answer():
                return replace(same, columns=self._answered(edit))
            case Pin():
                chosen = moved(self.key_frames, {edit.key: edit.frame}, len(self.frames))
                return replace(same, key_frames=chosen)
            case Undo():
                if not self.history:
                    raise FedheartError("There is nothing to undo.")
                return self.history[-1][1]

    def _painted(self, edit: Paint) -> Patch:
        size, pixels = self.plane(edit.frame, edit.slice).size, np.array(edit.pixels, np.int32)
        if edit.value > len(self.result.structures) or pixels.max(initial=0) >= size:
            raise FedheartError("That stroke does not fit this exam. Reload the page.")
        if edit.value and (name := self.result.structures[edit.value - 1]) in self.result.unlearnt:
            raise FedheartError(f"This model does not label {name}, so it cannot be corrected.")
        return Patch(edit.frame, edit.slice, pixels, np.full(pixels.size, edit.value, np.uint8))

    def _toggled(self, edit: Toggle) -> Patch:
        parts = {p.name: p.values_in(self.result.structures) for p in self.result.clinic.parts}
        values = parts.get(edit.part, [])
        plane = self.plane(edit.frame, edit.slice).ravel()
        if (held := np.flatnonzero(np.isin(plane, values))).size:
            return Patch(edit.frame, edit.slice, held, np.zeros(held.size, np.uint8))
        # What was last dropped here comes back with its corrections; failing that, the model's.
        pixels, t = frames_of(self.automatic)[edit.frame]
        source = pixels.labels(t)[edit.slice].flatten()
        for earlier, inverse in self.history:
            again = earlier == edit.model_copy(update={"id": earlier.id})
            if again and inverse.patch and inverse.patch.values.any():
                source[:] = 0
                source[inverse.patch.pixels] = inverse.patch.values
        free = np.flatnonzero(np.isin(source, values) & (plane == 0))
        if not free.size:
            raise FedheartError(f"This slice has no {edit.part} to restore. Paint it instead.")
        return Patch(edit.frame, edit.slice, free, source[free])

    def _answered(self, edit: Answer) -> Mapping[str, str]:
        if edit.column not in (question.column for question in self.result.clinic.questions):
            raise FedheartError(f"{edit.column!r} cannot be recorded here.")
        others = {key: text for key, text in self.columns.items() if key != edit.column}
        return others | clean_columns({edit.column: edit.text})


def _editable(pixels: Pixels) -> Pixels:
    labels = pixels.segmentation.labels.copy(order="K")
    return replace(pixels, segmentation=replace(pixels.segmentation, labels=labels))
