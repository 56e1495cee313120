"""The record that describes a network, so that a study can name it. It imports no torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fedheart.core.config import Settings, validate
from fedheart.recipe import Argument, NetworkSpec


class Arguments(Settings):
    """A study's `[training.arguments]`. A network that takes any adds them in a subclass."""


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """What each side of an image must be. fedheart pads it to that, and crops the logits."""

    multiple: int = 1
    smallest: int = 1


@dataclass(frozen=True, kw_only=True)
class Network:
    """What a package puts under the `fedheart.networks` entry point.

    Example:
        NETWORK = Network(build="my_net.model:MyNet", output_layer="out", sizes=Sizes(multiple=8))
    """

    build: str
    """As `module:attribute`, what makes a torch module from `(spec, dims, **arguments)`."""
    output_layer: str | None
    """The submodule whose tensors have the labels along their first axis. Only a network that
    is no segmenter has none."""
    arguments: type[Arguments] = Arguments
    sizes: Sizes | Callable[[NetworkSpec], Sizes] | None = None
    """None for a network that takes any size."""
    dims: tuple[int, ...] = (2, 3)
    channels: tuple[int, ...] = ()
    """Its widths, if it is not to follow the recipe's."""
    capturable: bool = False
    """Whether a pass never moves values to or from the device, and so can be a CUDA graph."""
    traces_any_size: bool = True
    """Whether a graph traced at one size, as for ONNX, holds for the others."""

    def sizes_for(self, spec: NetworkSpec) -> Sizes | None:
        return self.sizes(spec) if callable(self.sizes) else self.sizes

    def arguments_from(self, given: Mapping[str, Argument]) -> dict[str, Argument]:
        """Checked, and with the defaults filled in, so that a model file outlives their change."""
        values = validate(self.arguments, given, "training.arguments").model_dump(mode="json")
        return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

    @property
    def output_prefix(self) -> str:
        """How the names of the output layer's tensors begin, in the network as it is built."""
        return f"{'network.' if self.sizes else ''}{self.output_layer}."


class TaskNetwork(Network):
    """One that `Task.networks` gives by its constructor alone."""

    @property
    def output_prefix(self) -> str:
        return "head"  # With no dot, since several layers may be called `heads`.
