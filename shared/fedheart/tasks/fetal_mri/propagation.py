"""Warping each diagnosis's atlas onto subjects, to carry its labels to them."""

import torch
from torch import Tensor
from torch.nn import functional

from fedheart.core.weights import TEMPLATE
from fedheart.models.hardware import mixed_precision
from fedheart.models.model import Model
from fedheart.models.networks import channels_last
from fedheart.models.views import labels_to_network
from fedheart.tasks.fetal_mri.names import JOINED
from fedheart.tasks.fetal_mri.recipes import REGISTRATION
from fedheart.tasks.fetal_mri.similarity import bending_energy, local_correlation
from fedheart.tasks.fetal_mri.template import VesselAtlases
from fedheart.tasks.fetal_mri.view import RegionView, pixel_grid
from fedheart.training.augment import resample


class Propagator:
    """Atlases are numbered as `atlases.diagnoses` lists them."""

    def __init__(self, model: Model, atlases: VesselAtlases) -> None:
        plan, self.network = model.plan, model.networks[REGISTRATION]
        self.stride = plan.networks[REGISTRATION].stride
        self.settings = plan.stages[0].settings
        names = [JOINED if JOINED in plan.structures else name for name in atlases.structures]
        values = torch.tensor([0, *(_value(name, plan.structures) for name in names)])
        images, labels = [], []
        for scan, atlas_labels in atlases.by_diagnosis.values():
            view = RegionView(scan, plan, model.template[f"{TEMPLATE}region_mm"])
            images.append(view.image(0))
            labels.append(values[labels_to_network(view, atlas_labels).long()])
        self.images = torch.stack(images).to(model.device)
        self.labels = torch.stack(labels).to(model.device)
        self.classes = torch.arange(len(plan.structures) + 1, device=model.device).view(-1, 1, 1, 1)

    def displacement(self, atlases: Tensor, subjects: Tensor) -> Tensor:
        """Where in its atlas each voxel of a subject lies, on the network's coarser grid."""
        with mixed_precision(subjects.device):
            return self.network(
                channels_last(torch.cat([self.images[atlases], subjects], 1))
            ).float()

    def loss(self, atlases: Tensor, subjects: Tensor, displacement: Tensor) -> Tensor:
        moving, fixed = (
            functional.avg_pool3d(images, self.stride)
            for images in (self.images[atlases], subjects)
        )
        warped = resample(moving, _points(displacement), "bilinear", "border")
        roughness = self.settings["bending_weight"] * bending_energy(displacement)
        return roughness - local_correlation(warped, fixed)

    def propagate(self, atlas: int, subject: Tensor) -> Tensor:
        """A subject's labels, uint8 (1, *size), from its image of that shape."""
        atlases = torch.tensor([atlas], device=self.images.device)
        subjects = subject[None].to(self.images)
        with torch.no_grad():
            displacement = self.displacement(atlases, subjects)
        displacement = self._refined(atlases, subjects, displacement)
        fine = functional.interpolate(
            displacement * self.stride, subject.shape[1:], mode="trilinear"
        )
        maps = self.labels[atlases] == self.classes
        return resample(maps, _points(fine), "bilinear").max(1).indices.to("cpu", torch.uint8)

    def _refined(self, atlases: Tensor, subjects: Tensor, start: Tensor) -> Tensor:
        """Descend the same loss for one subject, which makes up for a briefly trained network."""
        change = torch.zeros_like(functional.avg_pool3d(start, 2), requires_grad=True)

        def total() -> Tensor:
            return start + functional.interpolate(change, start.shape[2:], mode="trilinear")

        optimiser = torch.optim.Adam([change], self.settings["refinement_rate"])
        with torch.enable_grad():
            for _ in range(int(self.settings["refinement_steps"])):
                self.loss(atlases, subjects, total()).backward()
                optimiser.step()
                optimiser.zero_grad()
        return total().detach()


def _value(name: str, structures: tuple[str, ...]) -> int:
    return structures.index(name) + 1 if name in structures else 0


def _points(displacement: Tensor) -> Tensor:
    return pixel_grid(displacement.shape[2:], displacement.device) + displacement.movedim(1, -1)
