"""Judging the sites' changes, and making one change of them. Nothing here knows of transport."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import iadd, imul

import numpy as np
from flwr.serverapp.strategy.fedtrimmedavg import trim_mean

from fedheart.federation.protocol.codec import Part, Tensors, blocks, decode
from fedheart.federation.protocol.sizes import Size
from fedheart.recipe import HEAD
from fedheart.study.federation_settings import FederationSettings
from fedheart.study.plan import Plan


def usual_size(sizes: Iterable[Size], before: Size | None) -> Size:
    """The largest median of any round so far: a site that has converged must not set the norm."""
    now = Size(*map(statistics.median_low, zip(*sizes, strict=True)))
    return Size(*map(max, now, before or now))


def outsized(sizes: Mapping[str, Size], before: Size | None, ratio: float) -> list[str]:
    """The sites whose change dwarfs what is usual in the stage."""
    if not sizes:
        return []
    usual = usual_size(sizes.values(), before)
    return [site for site, size in sizes.items() if size.dwarfs(usual, ratio)]


def combine(
    part: Part,
    updates: Sequence[tuple[bytes, int]],
    settings: FederationSettings,
    momentum: Tensors,
    annotating_sites: Sequence[Sequence[int]] = (),
) -> Iterator[tuple[str, np.ndarray]]:
    """The global change, a tensor at a time, from each site's payload and training patients.

    The sum follows the order of `changes`. `momentum` is the server optimiser's state, and is
    updated in place; it never touches buffers.
    """
    patients = [count for _, count in updates]
    streams = [decode(part, payload) for payload, _ in updates]
    for name in [*part.parameters, *part.buffers]:
        tensors = (next(stream)[1] for stream in streams)
        if annotating_sites and name.startswith(HEAD):
            update = _merged_by_label(list(tensors), patients, annotating_sites, settings)
        else:
            update = np.asarray(_merged(tensors, patients, settings), order="C")
        if settings.rule == "fedavgm" and name in part.parameters:
            if name not in momentum:
                momentum[name] = np.zeros_like(update)
            _nesterov_step(update, momentum[name], settings)
        yield name, update


def _nesterov_step(update: np.ndarray, momentum: np.ndarray, settings: FederationSettings) -> None:
    """Both arrays are overwritten."""
    for part, kept in zip(blocks(update), blocks(momentum), strict=True):
        kept *= settings.server_momentum
        kept += part
        part += settings.server_momentum * kept
        part *= settings.server_learning_rate


def annotating_sites_of(plan: Plan, annotated: Sequence[Collection[str]]) -> list[list[int]]:
    """For each label, from the background on, the places of the sites that have a say in it."""
    return [
        [n for n, names in enumerate(annotated) if name in names or name not in plan.learnt]
        for name in ("", *plan.structures)
    ]


def _merged_by_label(
    tensors: Sequence[np.ndarray],
    patients: Sequence[int],
    annotating_sites: Sequence[Sequence[int]],
    settings: FederationSettings,
) -> np.ndarray:
    """A structure's output weights come from the sites that label it, and wait if none is here.

    The others can only make it less likely, and would outvote a site that alone knows it.
    """
    rows = [tensor.reshape(len(annotating_sites), -1) for tensor in tensors]
    update = np.zeros_like(rows[0])
    for label, sites in enumerate(annotating_sites):
        if sites:
            own = (rows[site][label] for site in sites)
            update[label] = _merged(own, [patients[site] for site in sites], settings)
    return update.reshape(tensors[0].shape)


def _merged(
    tensors: Iterable[np.ndarray], patients: Sequence[int], settings: FederationSettings
) -> np.ndarray:
    """It may overwrite `tensors`."""
    if settings.rule == "median":
        return np.median(np.stack(list(tensors)), axis=0)
    if settings.rule == "trimmed-mean":
        return trim_mean(np.stack(list(tensors)), _trimmed(settings, len(patients)))
    shares = [np.float32(count / sum(patients)) for count in patients]
    return reduce(iadd, map(imul, tensors, shares))


def _trimmed(settings: FederationSettings, sites: int) -> float:
    """Flower rounds the cut down, which among three or four sites would trim no one."""
    return max(settings.trim_fraction, 1.01 / sites) if sites >= 3 else 0
