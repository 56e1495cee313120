"""Ventricles on ACDC with MONAI, in the manner of its tutorials.

Spacing, patch and batch are those of fedheart's `quick`. The rate, its decay and the augmentation
are the best of six trials on validation patients: turning the patches cost this network Dice.
With `tuned`, it also has mixed precision, the faster layout, a fused optimiser and no metadata.
"""

import math
import os

import torch
from monai import transforms as t
from monai.data import CacheDataset, DataLoader, set_track_meta
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

BOTH = ("image", "label")
SPACING_MM, PATCH, BATCH, RATE = 1.5, (96, 96), 8, 0.003
CHANNELS = (16, 32, 64, 128, 256)


class Network(UNet):
    def __init__(self) -> None:
        super().__init__(2, 1, 4, CHANNELS, (2, 2, 2, 2), num_res_units=2, norm="batch")


def network(job: dict) -> torch.nn.Module:
    return Network()


def preparation(keys: tuple[str, ...]) -> t.Compose:
    modes = ("bilinear", "nearest")[: len(keys)]
    return t.Compose(
        [
            t.LoadImaged(keys, ensure_channel_first=True),
            t.Spacingd(keys, (SPACING_MM, SPACING_MM, -1), mode=modes),
            t.ScaleIntensityRangePercentilesd("image", 1, 99, 0, 1, clip=True),
        ]
    )


def patches() -> t.Compose:
    indices = {"fg_indices_key": "label_fg_indices", "bg_indices_key": "label_bg_indices"}
    return t.Compose(
        [
            t.SpatialPadd(BOTH, PATCH),
            t.FgBgToIndicesd("label"),
            t.RandCropByPosNegLabeld(BOTH, "label", PATCH, pos=2, neg=1, **indices),
            t.SelectItemsd(BOTH),
            t.RandScaleIntensityd("image", 0.1, prob=0.5),
            t.RandShiftIntensityd("image", 0.1, prob=0.5),
        ]
    )


class Trainer:
    def __init__(self, network: torch.nn.Module, job: dict) -> None:
        self.network, self.job, self.tuned = network, job, job["tuned"]
        volumes = map(preparation(BOTH), job["sites"][os.environ["BENCH_SITE"]])
        slices = [
            {key: volume[key].as_tensor()[..., z] for key in BOTH}
            for volume in volumes
            for z in range(volume["image"].shape[-1])
        ]
        set_track_meta(not self.tuned)
        cached = CacheDataset(slices, patches(), progress=False, copy_cache=not self.tuned)
        self.loader = DataLoader(cached, batch_size=BATCH, shuffle=True, drop_last=True)
        if self.tuned:
            network.to(memory_format=torch.channels_last)
        self.loss = DiceCELoss(to_onehot_y=True, softmax=True, batch=True)
        self.optimiser = torch.optim.Adam(network.parameters(), fused=self.tuned or None)

    def train(self, round_index: int) -> int:
        decay = (1 + math.cos(math.pi * round_index / self.job["rounds"])) / 2
        self.optimiser.param_groups[0]["lr"] = RATE * decay
        self.network.train()
        for _ in range(self.job["epochs"]):
            for batch in self.loader:
                with torch.autocast("cpu", torch.bfloat16, enabled=self.tuned):
                    logits = self.network(batch["image"])
                self.optimiser.zero_grad()
                self.loss(logits.float(), batch["label"]).backward()
                self.optimiser.step()
        return len(self.loader.dataset)
