"""Building a plan's networks, and moving weights in and out of them."""

from collections.abc import Mapping
from pkgutil import resolve_name

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from fedheart.core.weights import Layout, TensorSpec, Weights
from fedheart.study.plan import Plan


class _Conv3d(nn.Conv3d):
    """On a CPU, torch 2.13's bfloat16 gradient is garbage for maps one or two voxels deep."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if self.training and maps.is_cpu and maps.shape[2] <= 2:
            with torch.autocast("cpu", enabled=False):
                return super().forward(maps.float())
        return super().forward(maps)


def build_networks(plan: Plan, device: torch.device | None = None) -> nn.ModuleDict:
    """The plan's networks, with the initial weights that its seed gives."""
    kinds = plan.task_record.networks
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(plan.seed)
        networks = nn.ModuleDict(
            {
                name: resolve_name(kinds[spec.kind])(spec, len(plan.patch))
                for name, spec in plan.networks.items()
            }
        )
    networks.to(device)
    for module in networks.modules():
        if type(module) is nn.Conv3d:
            module.__class__ = _Conv3d
    for parameter in networks.parameters():
        parameter.data = channels_last(parameter.data)
    return networks.eval()


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor` in the memory layout in which convolutions run fastest."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.to(memory_format=formats.get(tensor.ndim, torch.preserve_format))


def initial_weights(plan: Plan) -> Weights:
    return weights_of(build_networks(plan))


def layout_of(plan: Plan) -> Layout:
    """Found without taking the weights' memory."""
    with torch.device("meta"):
        networks = build_networks(plan)
    parameters = dict(networks.named_parameters())
    return Layout(
        tensors=tuple(
            TensorSpec(name=name, shape=tuple(tensor.shape), buffer=name not in parameters)
            for name, tensor in _floats(networks).items()
        )
    )


def weights_of(networks: nn.Module) -> Weights:
    return {name: np.array(t.cpu().numpy(), order="C") for name, t in _floats(networks).items()}


def load_weights(networks: nn.Module, weights: Mapping[str, NDArray[np.float32]]) -> None:
    """Copy `weights` in place. Tensors that they do not name stay as they are."""
    tensors = _floats(networks)
    for name, array in weights.items():
        tensors[name].copy_(torch.tensor(array).view(tensors[name].shape))


def _floats(networks: nn.Module) -> dict[str, torch.Tensor]:
    return {name: t for name, t in networks.state_dict().items() if t.is_floating_point()}
