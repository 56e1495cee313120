"""Multinomial logistic regression: all that a few dozen patients' measurements can support."""

from torch import nn

from fedheart.recipe import NetworkSpec


def linear(spec: NetworkSpec, dims: int) -> nn.Module:
    network = nn.Linear(spec.inputs, spec.outputs)
    for parameter in network.parameters():
        nn.init.zeros_(parameter)
    return network
