"""MONAI's networks for registration and classification, built from a plan."""

from monai.networks.nets import DenseNet, VoxelMorphUNet
from torch import nn

from fedheart.recipe import NetworkSpec

DENSENET_121 = (6, 12, 24, 16)
"""Layers in each dense block."""


def voxelmorph(spec: NetworkSpec, dims: int) -> nn.Module:
    """From an atlas and a subject to a displacement, in voxels, at 1/stride of their size."""
    pairs = [width for pair in zip(spec.channels, spec.channels, strict=True) for width in pair]
    finest = spec.channels[0]
    network = VoxelMorphUNet(dims, spec.inputs, finest, pairs, (finest,), use_maxpool=False)
    *_, last = (module for module in network.modules() if isinstance(module, nn.Conv3d))
    for parameter in last.parameters():  # Training starts from no displacement.
        nn.init.zeros_(parameter)
    return nn.Sequential(nn.AvgPool3d(spec.stride), network)


def densenet121(spec: NetworkSpec, dims: int) -> nn.Module:
    return DenseNet(dims, spec.inputs, spec.outputs, block_config=DENSENET_121)


def small_densenet(spec: NetworkSpec, dims: int) -> nn.Module:
    """`channels` are its first width and its growth.

    Batch statistics would differ between sites that see different diagnoses, so it has none.
    """
    first, growth = spec.channels
    norm = ("group", {"num_groups": 4})
    network = DenseNet(dims, spec.inputs, spec.outputs, first, growth, (2, 2), 2, norm=norm)
    return nn.Sequential(nn.AvgPool3d(spec.stride), network)
