"""Random warps and intensity changes on whole batches, on their device, in 2D or 3D.

Nothing here reads a value back from the device, so a step can be captured as a CUDA graph.
"""

import math
from itertools import combinations

import torch
from torch import Tensor
from torch.nn import functional

from fedheart.recipe import Augmentation

CONTROL_POINTS = 5
"""Along each axis of a smooth random field."""

_LINEAR = {2: "bilinear", 3: "trilinear"}
_POOL = {2: functional.avg_pool2d, 3: functional.avg_pool3d}


def _uniform(like: Tensor, *shape: int) -> Tensor:
    """Between -1 and 1, for each item of the batch."""
    return torch.rand(len(like), *shape, device=like.device) * 2 - 1


def _smooth_field(like: Tensor, channels: int, size: tuple[int, ...]) -> Tensor:
    coarse = torch.randn(len(like), channels, *[CONTROL_POINTS] * len(size), device=like.device)
    return functional.interpolate(coarse, size, mode=_LINEAR[len(size)], align_corners=True)


def patch_points(centres: Tensor, patch: tuple[int, ...], settings: Augmentation) -> Tensor:
    """Where each pixel of a randomly warped patch comes from: (batch, *patch, dims), in pixels."""
    dims, side = len(patch), min(patch)
    axes = [torch.arange(n, device=centres.device) - (n - 1) / 2 for n in patch]
    points = torch.stack(torch.meshgrid(axes, indexing="ij")).expand(len(centres), dims, *patch)
    plain = points.flatten(2)
    if settings.elastic:
        field = _smooth_field(centres, dims, patch).flatten(1)
        points = points + (field * _uniform(centres, 1) * settings.elastic * side).view_as(points)
    offsets = centres + _uniform(centres, dims) * settings.shift * side
    moved = torch.baddbmm(offsets[..., None], _matrices(centres, settings), points.flatten(2))
    if settings.warped < 1:
        warped = _uniform(centres, 1, 1).abs() < settings.warped
        moved = moved.where(warped, plain + centres[..., None])
    return moved.view(points.shape).movedim(1, -1)


def _matrices(centres: Tensor, settings: Augmentation) -> Tensor:
    batch, dims = centres.shape
    identity = torch.eye(dims, device=centres.device).expand(batch, dims, dims)
    stretch = _uniform(centres, 1, 1) * 0.8 + _uniform(centres, 1, dims) * 0.2
    matrices = identity * settings.scale**stretch
    if settings.mirror:
        matrices[:, :, 0] *= torch.where(_uniform(centres, 1) < 0, -1.0, 1.0)
    for a, b in combinations(range(dims), 2):
        angle = _uniform(centres) * math.radians(settings.rotation_deg)
        if settings.quarter_turns:
            angle = angle + (_uniform(centres) * 2).floor() * math.pi / 2
        rotation = identity.clone()
        rotation[:, a, a] = rotation[:, b, b] = angle.cos()
        rotation[:, a, b], rotation[:, b, a] = -angle.sin(), angle.sin()
        matrices = rotation @ matrices
    return matrices


def resample(maps: Tensor, points: Tensor, mode: str, outside: str = "zeros") -> Tensor:
    """The values of `maps` at `points`, which are in pixels."""
    sides = maps.shape[2:]
    grid = [(2 * points[..., axis] + 1) / sides[axis] - 1 for axis in reversed(range(len(sides)))]
    return functional.grid_sample(
        maps.float(), torch.stack(grid, -1), mode, outside, align_corners=False
    )


def vary_intensities(images: Tensor, settings: Augmentation) -> Tensor:
    """Make images in 0..1 look as another scanner's might."""
    size = images.shape[2:]

    def draw() -> Tensor:
        return _uniform(images, *[1] * (1 + len(size)))

    if settings.ghost:
        images = images.lerp(images.roll(1, 0), draw().abs() * settings.ghost)
    if settings.sharpness:
        smooth = _POOL[len(size)](images, 3, stride=1, padding=1)
        images = images.lerp(smooth, draw() * settings.sharpness)
    if settings.bias_field:
        images = images * (_smooth_field(images, 1, size) * draw() * settings.bias_field).exp()
    if settings.gamma != 1:
        images = (images.clamp(min=1e-4).log() * settings.gamma ** draw()).exp()
    images = images * settings.contrast ** draw() + draw() * settings.brightness
    if settings.noise:  # One field serves the batch: drawing it is the costly part.
        images = images + torch.randn_like(images[:1]) * draw() ** 3 * settings.noise
    return images
