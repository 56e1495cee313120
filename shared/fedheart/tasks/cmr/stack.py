"""A short-axis stack as the network sees it: slice by slice, at the plan's spacing."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedheart.core.errors import FedheartError
from fedheart.data.axes import slice_axis
from fedheart.data.scans.scan import Scan

if TYPE_CHECKING:  # An exported bundle gets a copy of all that this module imports.
    from fedheart.study.plan import Plan

FIELD_OF_VIEW_MM = (20, 1000)


class StackView:
    def __init__(self, scan: Scan, plan: "Plan") -> None:
        self.scan = scan
        self.axis = slice_axis(scan.spacing_mm)
        in_plane = [axis for axis in range(3) if axis != self.axis]
        self.source_size = self.size = [scan.data.shape[axis] for axis in in_plane]
        spacing_mm = [scan.spacing_mm[axis] for axis in in_plane]
        if plan.spacing_mm is None or None in spacing_mm:
            return  # With no scale to match, the network sees the pixels as they are.
        field_mm = np.array(spacing_mm) * self.source_size
        least, most = FIELD_OF_VIEW_MM
        if field_mm.min() < least or field_mm.max() > most:
            raise FedheartError(
                f"{scan.name}: its slices are {field_mm[0]:.4g} × {field_mm[1]:.4g} mm, but a "
                f"cardiac scan's are {least} to {most} mm wide. Correct the spacing or its units."
            )
        self.size = [round(side / plan.spacing_mm) for side in field_mm]

    @property
    def voxels_per_pixel(self) -> float:
        return float(np.prod(self.source_size) / np.prod(self.size))

    def image(self, frame: int) -> Tensor:
        voxels = self.scan.data[..., frame].astype(np.float32)
        if not np.isfinite(voxels).all():
            raise FedheartError(f"{self.scan.name}: some voxels are not numbers. Export it again.")
        low, high = np.percentile(voxels, [1, 99]).tolist()
        if high <= low:
            raise FedheartError(f"{self.scan.name}: the image is blank. Export it again.")
        scaled = (torch.from_numpy(voxels) - low).div_(high - low).clamp_(0, 1)
        return self.to_network(scaled[None])[:, 0]

    def to_network(self, maps: Tensor) -> Tensor:
        planes = maps.movedim(1 + self.axis, 0).contiguous()
        return functional.interpolate(planes, self.size, mode="bilinear", antialias=True)

    def to_source(self, maps: Tensor) -> Tensor:
        planes = functional.interpolate(maps, self.source_size, mode="bilinear")
        return planes.movedim(0, 1 + self.axis)
