"""Random warps and intensity changes on whole batches, on their device, in 2D or 3D.

Nothing here reads a value back from the device, so a step can be captured as a CUDA graph.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor
from torch.nn import functional

from fedheart.recipe import Augmentation

CONTROL_POINTS = 5
"""Along each axis of a smooth random field."""


def _uniform(like: Tensor, *shape: int) -> Tensor:
    """Between -1 and 1, for each item of the batch."""
    return torch.rand(len(like), *shape, device=like.device) * 2 - 1


def _random_field(like: Tensor, channels: int, dims: int) -> Tensor:
    return torch.randn(len(like), channels, *[CONTROL_POINTS] * dims, device=like.device)


def spread(control: Tensor, size: Sequence[int]) -> Tensor:
    """From values at the control points to every pixel, linearly, an axis at a time."""
    knots = torch.arange(CONTROL_POINTS, device=control.device)[:, None]
    for side in size:
        places = torch.linspace(0, CONTROL_POINTS - 1, side, device=control.device)
        control = control.movedim(2, -1).contiguous() @ (1 - (places - knots).abs()).clamp(min=0)
    return control


def random_warp(centres: Tensor, patch: tuple[int, ...], settings: Augmentation) -> Tensor:
    """Where a patch's control points come from: (batch, dims, *control points), in pixels.

    The warp is linear between them, so no more than these few points need moving.
    """
    dims, side = len(patch), min(patch)
    unit = torch.linspace(-0.5, 0.5, CONTROL_POINTS, device=centres.device)
    points = torch.stack(torch.meshgrid([unit * (n - 1) for n in patch], indexing="ij"))
    bent = plain = points.flatten(1).expand(len(centres), -1, -1)
    if settings.elastic:
        field = _random_field(centres, dims, dims).flatten(2)
        bent = plain + field * _uniform(centres, 1, 1) * settings.elastic * side
    offsets = centres + _uniform(centres, dims) * settings.shift * side
    moved = torch.baddbmm(offsets[..., None], _matrices(centres, settings), bent)
    if settings.warped < 1:
        warped = _uniform(centres, 1, 1).abs() < settings.warped
        moved = moved.where(warped, plain + centres[..., None])
    return moved.view(-1, *points.shape)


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


def as_grid(points: Tensor, sides: Sequence[int]) -> Tensor:
    """Points (batch, dims, ...) in pixels, in the units and order of axes of `grid_sample`."""
    return torch.stack([(2 * points[:, n] + 1) / side - 1 for n, side in enumerate(sides)][::-1], 1)


def sample(maps: Tensor, grid: Tensor, mode: str, outside: str = "zeros") -> Tensor:
    """The values of `maps` at the points that `as_grid` gave."""
    return functional.grid_sample(maps.float(), grid.movedim(1, -1), mode, outside, False)


def resample(maps: Tensor, points: Tensor, mode: str, outside: str = "zeros") -> Tensor:
    """The values of `maps` at `points` (batch, ..., dims), which are in pixels."""
    return sample(maps, as_grid(points.movedim(-1, 1), maps.shape[2:]), mode, outside)


def _box_blurred(images: Tensor) -> Tensor:
    """The mean of three pixels along each axis. Pooling takes several times as long."""
    dims = images.ndim - 2
    total = functional.pad(images, (1, 1) * dims)
    for axis, side in enumerate(images.shape[2:], start=2):
        before, here, after = (total.narrow(axis, start, side) for start in range(3))
        total = (before + here).add_(after)
    return total.div_(3**dims)


def vary_intensities(images: Tensor, settings: Augmentation) -> Tensor:
    """Make images in 0..1 look as another scanner's might."""
    size = images.shape[2:]

    def draw() -> Tensor:
        return _uniform(images, *[1] * (1 + len(size)))

    if settings.ghost:
        images = images.lerp(images.roll(1, 0), draw().abs() * settings.ghost)
    if settings.sharpness:
        images = images.lerp(_box_blurred(images), draw() * settings.sharpness)
    if settings.bias_field:
        field = _random_field(images, 1, len(size)) * draw() * settings.bias_field
        images = images * spread(field, size).exp_()
    if settings.gamma != 1:
        images = images.clamp(min=1e-4).log_().mul_(settings.gamma ** draw()).exp_()
    images = (images * settings.contrast ** draw()).add_(draw() * settings.brightness)
    if settings.noise:  # One field serves the batch: drawing it is the costly part.
        images.addcmul_(torch.randn_like(images[:1]), draw() ** 3, value=settings.noise)
    return images
