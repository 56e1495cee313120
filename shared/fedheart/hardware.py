"""Choosing the device, and the precision that is fastest on it."""

import os
from functools import cache

import torch

from fedheart.errors import FedheartError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is the first GPU where there is one; the others are `cpu`, `cuda` and `cuda:N`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in present:
        raise FedheartError(f"There is no device {name!r} here. Use auto, {', '.join(present)}.")
    return torch.device(name)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware itself computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    # A CUDA graph cannot capture autocast's cache of converted weights.
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device), cache_enabled=False)


def memory_for_data(device: torch.device) -> int:
    """The bytes that training examples may take: an eighth of the device's memory."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory // 8
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
