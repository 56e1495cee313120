"""Letting a network that halves its maps take an image of any size."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional


def on_padded(network: Callable[[Tensor], Tensor], image: Tensor, multiple: int) -> Tensor:
    """Pad each side of `image` to a multiple, and cut the answer back to the image's size."""
    size = image.shape[2:]
    padding = [amount for side in reversed(size) for amount in (0, -side % multiple)]
    if not any(padding):
        return network(image)
    return network(functional.pad(image, padding))[:, :, *map(slice, size)]
