"""Dropout at prediction time, which gives the samples behind uncertainty and quality control."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

NO_DROPOUT = (
    "The model's network has no dropout, so its samples cannot show that a segmentation has "
    "failed. Check the contours."
)

_LAYERS = nn.Dropout | nn.Dropout1d | nn.Dropout2d | nn.Dropout3d


def dropout_layers(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if isinstance(module, _LAYERS)]


@contextmanager
def sampling(network: nn.Module, device: torch.device, *, on: bool = True) -> Iterator[None]:
    """Dropout with fixed draws, so that a scan always gives the same answer."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        for layer in dropout_layers(network):
            layer.train(on)
        try:
            yield
        finally:
            network.eval()
