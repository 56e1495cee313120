"""Replaying a training step as one CUDA graph.

A step is hundreds of small kernels, and launching them one by one takes longer than running them.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

WARM_UP_STEPS = 2


def captured(step: Callable[[], None], state: Sequence[Tensor]) -> Callable[[], None]:
    """Record `step`. The tensors of `state`, and the random stream, end as they began."""
    device = state[0].device
    saved = [tensor.clone() for tensor in state]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device), torch.random.fork_rng(devices=[device]):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for _ in range(WARM_UP_STEPS):  # Libraries choose and load their kernels in these.
                step()
            with torch.cuda.graph(graph, stream=stream):
                step()
        torch.cuda.current_stream().wait_stream(stream)
    for tensor, before in zip(state, saved, strict=True):
        tensor.copy_(before)
    return graph.replay
