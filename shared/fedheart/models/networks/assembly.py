"""One network from its constructor. It needs no plan, so that an exported bundle can use it."""

from collections.abc import Callable, Mapping

from torch import nn

from fedheart.models.networks.padding import Padded
from fedheart.recipe import Argument, NetworkSpec


def assembled(
    build: Callable[..., object],
    spec: NetworkSpec,
    dims: int,
    *,
    arguments: Mapping[str, Argument],
    sizes: tuple[int, int] | None,
) -> nn.Module:
    """`sizes` are the multiple and the smallest side that it takes, if it does not take any."""
    module = build(spec, dims, **arguments)
    if not isinstance(module, nn.Module):
        raise TypeError(f"its constructor gave a {type(module).__name__}, not a torch module")
    return Padded(module, *sizes) if sizes else module
