"""MONAI's segmenters, built from a plan. Their tensors keep MONAI's names and shapes."""

import math
from collections.abc import Sequence

from monai.networks.blocks import Convolution
from monai.networks.nets import AttentionUnet, DynUNet, SegResNet, SwinUNETR, UNet
from torch import nn

from fedheart.recipe import NetworkSpec

GROUPS = 8

_DROPOUT = {2: nn.Dropout2d, 3: nn.Dropout3d}


def segresnet(
    spec: NetworkSpec,
    dims: int,
    *,
    init_filters: int | None,
    blocks_down: Sequence[int],
    blocks_up: Sequence[int] | None,
    norm: str,
) -> nn.Module:
    width = init_filters or spec.channels[0]
    network = SegResNet(
        spatial_dims=dims,
        init_filters=width,
        in_channels=spec.inputs,
        out_channels=spec.outputs,
        norm=_norm(norm, spec, [width]),
        blocks_down=tuple(blocks_down),
        blocks_up=tuple(blocks_up or [1] * (len(blocks_down) - 1)),
    )
    for upsampling in network.up_samples.children():
        upsampling.get_submodule("0").add_module("dropout", _DROPOUT[dims](spec.dropout))
    return network


def dynunet(
    spec: NetworkSpec, dims: int, *, kernel_size: int, res_block: bool, norm: str
) -> nn.Module:
    widths = [*spec.channels, *spec.channels[-1:] * (3 - len(spec.channels))]  # It needs three.
    strides = [2] * (len(widths) - 1)
    network = DynUNet(
        spatial_dims=dims,
        in_channels=spec.inputs,
        out_channels=spec.outputs,
        kernel_size=[kernel_size] * len(widths),
        strides=[1, *strides],
        upsample_kernel_size=strides,
        filters=widths,
        norm_name=_norm(norm, spec, widths, affine=True),
        res_block=res_block,
    )
    _add_dropout(network, spec, dims)
    return network


def monai_unet(
    spec: NetworkSpec, dims: int, *, kernel_size: int, num_res_units: int, norm: str
) -> nn.Module:
    network = UNet(
        spatial_dims=dims,
        in_channels=spec.inputs,
        out_channels=spec.outputs,
        channels=spec.channels,
        strides=[2] * (len(spec.channels) - 1),
        kernel_size=kernel_size,
        num_res_units=num_res_units,
        norm=_norm(norm, spec, [*spec.channels, spec.outputs]),
    )
    # Its last upsampling gives one channel for each label, none of which may be dropped.
    below = network.get_submodule("model.1.submodule")
    _add_dropout(below, spec, dims)
    if len(spec.channels) == 2:  # That is its only one.
        below.get_submodule("conv").add_module("dropout", _DROPOUT[dims](spec.dropout))
    return network


def attention_unet(spec: NetworkSpec, dims: int) -> nn.Module:
    return AttentionUnet(
        spatial_dims=dims,
        in_channels=spec.inputs,
        out_channels=spec.outputs,
        channels=spec.channels,
        strides=[2] * (len(spec.channels) - 1),
        dropout=spec.dropout,
    )


def swin_unetr(
    spec: NetworkSpec,
    dims: int,
    *,
    feature_size: int | None,
    depths: Sequence[int],
    window_size: int,
    use_v2: bool,
) -> nn.Module:
    network = SwinUNETR(
        spatial_dims=dims,
        in_channels=spec.inputs,
        out_channels=spec.outputs,
        feature_size=feature_size or min(12 * math.ceil(spec.channels[0] / 12), 96),
        depths=depths,
        window_size=window_size,
        use_v2=use_v2,
    )
    _add_dropout(network, spec, dims)
    return network


def _add_dropout(network: nn.Module, spec: NetworkSpec, dims: int) -> None:
    """Drop whole channels wherever the decoder upsamples.

    MONAI's own dropout takes single pixels. The next convolution averages that away, so that
    samples would agree on any scan; and in a DynUNet it takes the logits too.
    """
    for module in list(network.modules()):
        if isinstance(module, Convolution) and module.is_transposed:
            module.add_module("dropout", _DROPOUT[dims](spec.dropout))


def _norm(
    name: str, spec: NetworkSpec, widths: Sequence[int], *, affine: bool = False
) -> tuple[str, dict[str, int]]:
    """Where the plan has `groups`, batch statistics must not be kept."""
    if name == "group" or (name == "batch" and spec.groups):
        return "group", {"num_groups": math.gcd(spec.groups or GROUPS, *widths)}
    return name, {"affine": affine or name == "batch"}
