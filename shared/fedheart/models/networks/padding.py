"""Letting a network that halves its maps take an image of any size."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional


def on_padded(
    network: Callable[[Tensor], Tensor], image: Tensor, multiple: int, smallest: int = 1
) -> Tensor:
    """Pad each side of `image` to a multiple, and cut the answer back to the image's size."""
    size = image.shape[2:]
    padding = [n for side in reversed(size) for n in (0, _missing(side, multiple, smallest))]
    if not any(padding):
        return network(image)
    return network(functional.pad(image, padding))[:, :, *map(slice, size)]


def _missing(side: int, multiple: int, smallest: int) -> int:
    if smallest <= multiple:
        return -side % multiple
    short = (smallest - side + abs(smallest - side)) // 2  # A trace would fix `max`'s choice.
    return short + -(side + short) % multiple


class Padded(nn.Module):
    """A network that takes only some sizes, made to take any."""

    def __init__(self, network: nn.Module, multiple: int, smallest: int) -> None:
        super().__init__()
        self.network, self.multiple, self.smallest = network, multiple, smallest

    def forward(self, image: Tensor) -> Tensor:
        return on_padded(self.network, image, self.multiple, self.smallest)
