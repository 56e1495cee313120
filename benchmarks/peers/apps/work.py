"""What a site does with the global model, whichever program has brought it.

Modules in this folder run in the peers' processes, and find each other by name alone.
"""

import json
import os
import time
import zlib
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from safetensors.torch import load_file, save_file


def folder() -> Path:
    return Path(os.environ["BENCH_FOLDER"])


def site() -> str:
    return os.environ["BENCH_SITE"]


def job() -> dict:
    return json.loads((folder() / "job.json").read_text())


def task() -> ModuleType:
    """The job's module, which has `network(job)` and `Trainer(network, job)`."""
    return import_module(job()["module"])


def note_round() -> None:
    with (folder() / f"{site()}.times").open("a") as file:
        file.write(f"{time.time()}\n")


def keep_global(weights: Mapping[str, torch.Tensor], rounds_done: int) -> None:
    """For the benchmark to score, off the clock."""
    if job().get("scored") and rounds_done:
        save_file({name: w.contiguous() for name, w in weights.items()}, folder() / "draft")
        (folder() / "draft").rename(folder() / f"global-{rounds_done}.safetensors")


def network(job: dict) -> torch.nn.Module:
    """The tensors of the recorded change's network."""
    return Tensors(job["change"])


class Tensors(torch.nn.ParameterList):
    def __init__(self, change: str) -> None:
        super().__init__(0.05 * torch.randn_like(tensor) for tensor in load_file(change).values())
        self.change = change  # FLARE finds a model's arguments among its attributes.


class Trainer:
    """Adds a change that real training once made, shifted to another place each time."""

    def __init__(self, network: torch.nn.Module, job: dict) -> None:
        self.network = network
        self.changes = {t.shape: t.flatten() for t in load_file(job["change"]).values()}

    @torch.no_grad()
    def train(self, round_index: int) -> int:
        note_round()
        for parameter in self.network.parameters():
            change, size = self.changes[parameter.shape], parameter.numel()
            shift = zlib.crc32(f"{site()} {round_index}".encode()) % size
            values = parameter.as_strided((size,), (1,))
            values[:shift] += change[size - shift :]
            values[shift:] += change[: size - shift]
        return 1
