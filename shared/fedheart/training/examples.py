"""A stage's training cases, held on the device as far as they fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from fedheart.data.cases import Case
from fedheart.models.hardware import memory_for_data
from fedheart.models.model import Model
from fedheart.training.cohort import Prepared
from fedheart.training.patches import BYTES_PER_PIXEL, PatchBank, PatchBatch


class Examples:
    def __init__(
        self,
        model: Model,
        cases: Sequence[Case],
        prepare: Callable[[Case], Prepared],
        weights: Sequence[float] | None = None,
    ) -> None:
        """A plane is drawn in proportion to its case's weight."""
        self.model, self.cases, self.prepare = model, cases, prepare
        self.weights = torch.tensor(weights or [1.0] * len(cases))
        self.shapes = np.array([prepare(case).image.shape for case in cases])
        self.bank: PatchBank | None = None
        self.patients = sorted({case.patient for case in cases})
        self._own_banks: dict[str, tuple[PatchBank, torch.Tensor]] = {}

    def refresh(self) -> bool:
        """Load all cases once or, where they do not fit, a new random share. True if it loaded."""
        order, device = torch.randperm(len(self.cases)), self.model.device
        plane_bytes = math.prod(self.shapes.max(0)[1:]) * BYTES_PER_PIXEL
        fits = self.shapes[order.numpy(), 0].cumsum() * plane_bytes <= memory_for_data(device)
        if fits.all() and self.bank is not None:
            return False
        self.bank = None
        held = order[: max(1, fits.sum())].sort().values
        prepared = [self.prepare(self.cases[index]) for index in held]
        self.bank = PatchBank(prepared, self.model.plan, device, self.weights[held])
        self.held = held.to(device)
        return True

    def focus(self, patient: str) -> None:
        """From now on draw this patient's planes alone, all equally often."""
        if patient not in self._own_banks:
            device = self.model.device
            pixels = sum(bank.images.numel() for bank, _ in self._own_banks.values())
            if pixels * BYTES_PER_PIXEL > memory_for_data(device):
                self._own_banks.popitem()
            held = [index for index, case in enumerate(self.cases) if case.patient == patient]
            prepared = [self.prepare(self.cases[index]) for index in held]
            bank = PatchBank(prepared, self.model.plan, device, torch.ones(len(held)))
            self._own_banks[patient] = bank, torch.tensor(held, device=device)
        self.bank, self.held = self._own_banks[patient]

    def draw(self, count: int) -> PatchBatch:
        """A batch whose `cases` count through all of the cases, held or not."""
        assert self.bank is not None
        batch = self.bank.draw(count)
        return replace(batch, cases=self.held[batch.cases])
