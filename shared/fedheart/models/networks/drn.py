"""The Bayesian dilated residual network of the cine CMR method.

It is DRN-D-22 (Yu, Koltun and Funkhouser, 2017), with channel dropout after every layer.
"""

from torch import Tensor, nn
from torch.nn import functional

from fedheart.models.networks.padding import on_padded
from fedheart.recipe import NetworkSpec

# For each of the eight stages: layers, stride, dilation, and whether they are residual blocks.
_STAGES = (
    (1, 1, 1, False),
    (1, 2, 1, False),
    (2, 2, 1, True),
    (2, 2, 1, True),
    (2, 1, 2, True),
    (2, 1, 4, True),
    (1, 1, 2, False),
    (1, 1, 1, False),
)


def _normed(inputs: int, outputs: int, kernel: int, stride: int, dilation: int) -> nn.Module:
    padding = dilation * (kernel // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.first = _normed(inputs, outputs, kernel, stride, dilation)
        self.second = _normed(outputs, outputs, kernel, 1, dilation)
        reshapes = stride > 1 or inputs != outputs
        self.shortcut = _normed(inputs, outputs, 1, stride, 1) if reshapes else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu()) + self.shortcut(features)


class DilatedResidualNetwork(nn.Module):
    def __init__(self, spec: NetworkSpec, dims: int) -> None:
        super().__init__()
        width = spec.channels[0]
        layers = [_normed(spec.inputs, width, 7, 1, 1), nn.ReLU(inplace=True)]
        for outputs, (count, stride, dilation, residual) in zip(
            spec.channels, _STAGES, strict=False
        ):
            for index in range(count):
                build = _Block if residual else _normed
                layer = build(width, outputs, 3, 1 if index else stride, dilation)
                layers += [layer, nn.ReLU(inplace=True), nn.Dropout2d(spec.dropout)]
                width = outputs
        self.layers = nn.Sequential(*layers)
        self.head = nn.Conv2d(width, spec.outputs, 1)

    def forward(self, image: Tensor) -> Tensor:
        return on_padded(self._logits, image, 8)

    def _logits(self, image: Tensor) -> Tensor:
        coarse = self.head(self.layers(image))
        return functional.interpolate(coarse, image.shape[2:], mode="bilinear")
