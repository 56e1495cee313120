"""The networks that come with fedheart: its own, and MONAI's. Arguments have MONAI's names."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedheart.recipe import NetworkSpec
from fedheart.study.network import Arguments, Network, Sizes

_OURS = "fedheart.models.networks"
_MONAI = f"{_OURS}.from_monai"

Norm = Literal["instance", "group", "batch"]
Count = Annotated[int, Field(ge=1, le=24)]


class SegResNetArguments(Arguments):
    init_filters: int | None = Field(None, ge=1, le=256)
    """The finest level's width, which doubles at each coarser one. By default `channels[0]`."""
    blocks_down: tuple[Count, ...] = Field((1, 2, 2, 4), min_length=2, max_length=7)
    blocks_up: tuple[Count, ...] | None = None
    """By default one at each level."""
    norm: Norm = "group"

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if self.blocks_up is not None and len(self.blocks_up) != len(self.blocks_down) - 1:
            raise ValueError("blocks_up: give one number fewer than blocks_down has")
        return self


class DynUNetArguments(Arguments):
    kernel_size: Literal[3, 5, 7] = 3
    res_block: bool = False
    norm: Norm = "instance"


class MonaiUNetArguments(Arguments):
    kernel_size: Literal[3, 5, 7] = 3
    num_res_units: Count = 2
    """With none, the output layer would be a transposed convolution, whose rows are no labels."""
    norm: Norm = "instance"


class SwinUNETRArguments(Arguments):
    feature_size: int | None = Field(None, ge=12, le=96, multiple_of=12)
    """By default `channels[0]`, rounded up to a multiple of 12."""
    depths: tuple[Count, Count, Count, Count] = (2, 2, 2, 2)
    window_size: int = Field(7, ge=2, le=12)
    use_v2: bool = False


def _halving(levels: int) -> Sizes:
    """InstanceNorm needs more than one pixel at the coarsest level."""
    return Sizes(multiple=2 ** (levels - 1), smallest=2**levels)


def _segresnet_sizes(spec: NetworkSpec) -> Sizes:
    return _halving(len(SegResNetArguments.model_validate(spec.arguments).blocks_down))


UNET = Network(build=f"{_OURS}.unet:UNet", output_layer="head", capturable=True)
DRN = Network(
    build=f"{_OURS}.drn:DilatedResidualNetwork",
    output_layer="head",
    dims=(2,),
    channels=(16, 32, 64, 128, 256, 512, 512, 512),
    capturable=True,
)
VNET = Network(build=f"{_OURS}.vnet:VNet", output_layer="heads", dims=(2,), capturable=True)
LINEAR = Network(build=f"{_OURS}.linear:linear", output_layer=None, capturable=True)

SEGRESNET = Network(
    build=f"{_MONAI}:segresnet",
    output_layer="conv_final.2",
    arguments=SegResNetArguments,
    sizes=_segresnet_sizes,
    capturable=True,
)
DYNUNET = Network(
    build=f"{_MONAI}:dynunet",
    output_layer="output_block",
    arguments=DynUNetArguments,
    sizes=lambda spec: _halving(max(len(spec.channels), 3)),
    capturable=True,
)
MONAI_UNET = Network(
    build=f"{_MONAI}:monai_unet",
    output_layer="model.2.1",
    arguments=MonaiUNetArguments,
    sizes=lambda spec: _halving(len(spec.channels)),
    capturable=True,
)
ATTENTION_UNET = Network(
    build=f"{_MONAI}:attention_unet",
    output_layer="model.2",
    sizes=lambda spec: Sizes(multiple=2 ** (len(spec.channels) - 1)),
    capturable=True,
)
SWIN_UNETR = Network(
    build=f"{_MONAI}:swin_unetr",
    output_layer="out",
    arguments=SwinUNETRArguments,
    sizes=_halving(6),
    traces_any_size=False,
)
