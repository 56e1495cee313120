"""The V-Net of the fetal echocardiography method (Wong et al., 2021).

Residual blocks of 5×5 convolutions with GroupNorm and spatial dropout. For deep supervision,
each level of the decoder gives logits, and their sum is the answer: the loss then reaches the
coarse levels directly.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedheart.recipe import NetworkSpec

MAX_LAYERS = 3
"""A block has one layer at the finest level, and one more at each coarser one up to this."""


def _layer(spec: NetworkSpec, inputs: int, outputs: int) -> nn.Module:
    norm = nn.GroupNorm(math.gcd(spec.groups or 1, outputs), outputs)
    convolution = nn.Conv2d(inputs, outputs, 5, padding=2, bias=False)
    return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))


class _Block(nn.Module):
    def __init__(self, spec: NetworkSpec, inputs: int, level: int) -> None:
        super().__init__()
        widths = [inputs] + [spec.channels[level]] * min(level + 1, MAX_LAYERS)
        layers = [_layer(spec, *pair) for pair in pairwise(widths)]
        self.layers = nn.Sequential(*layers, nn.Dropout2d(spec.dropout))
        self.shortcut = nn.Conv2d(inputs, widths[-1], 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.shortcut(features) + self.layers(features)


class VNet(nn.Module):
    def __init__(self, spec: NetworkSpec, dims: int) -> None:
        super().__init__()
        widths = spec.channels
        self.down = nn.ModuleList(
            _Block(spec, inputs, level) for level, inputs in enumerate((spec.inputs, *widths[:-1]))
        )
        self.up = nn.ModuleList(
            _Block(spec, sum(pair), level) for level, pair in enumerate(pairwise(widths))
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, spec.outputs, 1) for width in widths[:-1])

    def forward(self, image: Tensor) -> Tensor:
        features = image - image.mean((2, 3), keepdim=True)
        levels: list[Tensor] = []
        for block in self.down:
            features = block(
                functional.max_pool2d(features, 2, ceil_mode=True) if levels else features
            )
            levels.append(features)
        levels.pop()
        logits = None
        for block, head in zip(self.up[::-1], self.heads[::-1], strict=True):
            skip = levels.pop()
            size = skip.shape[2:]
            features = block(torch.cat([skip, functional.interpolate(features, size)], 1))
            coarse = 0 if logits is None else functional.interpolate(logits, size, mode="bilinear")
            logits = head(features) + coarse
        assert logits is not None
        return logits
