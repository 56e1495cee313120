"""One step on random numbers, so that a plug-in's mistake shows as itself before any round."""

import torch
from torch import Tensor, nn

from fedheart.core.plugins import PluginError
from fedheart.models.dropout import dropout_layers, sampling
from fedheart.models.hardware import mixed_precision
from fedheart.models.networks import build_networks, channels_last
from fedheart.recipe import SEGMENTER
from fedheart.study.network import TaskNetwork
from fedheart.study.plan import Plan
from fedheart.study.registries import LOSSES, NETWORKS
from fedheart.training.losses import Overlap, loss_of

CPU = torch.device("cpu")
BATCH = 2
SIDES = {2: (67, 61), 3: (35, 29, 31)}
"""Odd and unequal, as scans are. A 3D patch would take too long."""


def try_out(plan: Plan) -> None:
    """Raise a `PluginError` that names the network or the loss which cannot train under `plan`.

    Example:
        try_out(likely_plan(Study(task="cmr", training={"network": "segresnet"})))
    """
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        networks = build_networks(plan)
        _check_output_layer(plan, networks)
        _try_segmenter(plan, networks[SEGMENTER])
        for name in dict.fromkeys(stage.loss for stage in plan.stages):
            _try_loss(plan, name)


def _check_output_layer(plan: Plan, networks: nn.ModuleDict) -> None:
    spec, declared = plan.networks[SEGMENTER], plan.network(SEGMENTER).output_layer
    parameters = dict(networks.named_parameters())
    own = [name for name in parameters if name.startswith(plan.output_layer)]
    if not own:
        last = next(reversed(parameters), "").rpartition(".")[0].removeprefix(f"{SEGMENTER}.")
        last = last.removeprefix("network.") if plan.network(SEGMENTER).sizes else last
        raise PluginError(
            f"The network {spec.kind!r} has no output layer {declared!r}, which averaging by "
            f"structure needs. Its last layer with weights is {last!r}. Rename the layer, or name "
            "it as `output_layer` in a `Network` record."
        )
    for name in own:
        layer, shape = networks.get_submodule(name.rpartition(".")[0]), parameters[name].shape
        transposed = isinstance(layer, nn.ConvTranspose2d | nn.ConvTranspose3d)
        if transposed or not shape or shape[0] % spec.outputs:
            raise PluginError(
                f"The output layer {declared!r} of the network {spec.kind!r} must have the "
                f"{spec.outputs} labels along the first axis of each tensor, as a plain "
                f"convolution has. {name} is {tuple(shape)}, in a {type(layer).__name__}."
            )


def _try_segmenter(plan: Plan, network: nn.Module) -> None:
    spec = plan.networks[SEGMENTER]
    # A task's own network need take only what the task's view gives it.
    own = isinstance(plan.network(SEGMENTER), TaskNetwork)
    size = plan.patch if own else SIDES[len(plan.patch)]
    batch = BATCH if len(size) == 2 else 1
    images = channels_last(torch.rand(batch, spec.inputs, *size))
    wanted = (batch, spec.outputs, *size)

    def logits(training: bool) -> Tensor:
        doing = f"{'train on' if training else 'label'} images of shape {tuple(images.shape)}"
        with NETWORKS.blamed(spec.kind, doing), mixed_precision(CPU):
            found = network(images)
        if not isinstance(found, Tensor) or found.shape != wanted:
            got = f"shape {tuple(found.shape)}" if isinstance(found, Tensor) else _kind(found)
            raise PluginError(
                f"The network {spec.kind!r} gave {got} for images of shape {tuple(images.shape)}. "
                f"It must give one tensor of logits of shape {wanted}: `spec.outputs` channels, "
                "at the images' size. If it takes only some sizes, declare its `sizes`."
            )
        if not found.isfinite().all():
            raise PluginError(f"The network {spec.kind!r} gave logits that are not finite.")
        return found

    network.train().requires_grad_()
    total = logits(training=True).float().mean()
    with NETWORKS.blamed(spec.kind, "give gradients"):
        total.backward()
    if unused := [name for name, p in network.named_parameters() if p.grad is None]:
        raise PluginError(
            f"The network {spec.kind!r} has {len(unused)} parameters on which its logits do not "
            f"depend, such as {unused[0]}. Remove them, since each must have a gradient."
        )
    with torch.no_grad():
        for parameter in network.parameters():  # A layer that starts at zero would hide dropout.
            parameter.add_(torch.randn_like(parameter), alpha=0.01)
        with sampling(network.eval(), CPU):
            first = logits(training=False)
            draws = spec.dropout and dropout_layers(network)
            if draws and all(torch.equal(first, logits(training=False)) for _ in range(20)):
                raise PluginError(
                    f"The dropout of the network {spec.kind!r} changes nothing, so quality control "
                    "would pass any result. Give its layers `spec.dropout`, and call them."
                )


def _try_loss(plan: Plan, name: str) -> None:
    classes, size = plan.networks[SEGMENTER].outputs, (16,) * len(plan.patch)
    logits = torch.randn(BATCH, classes, *size, requires_grad=True)
    labels = torch.randint(classes, (BATCH, 1, *size))
    labels[0] = 0  # Many patches show nothing.
    found = Overlap(logits, labels, torch.ones(BATCH, classes - 1, dtype=torch.bool))
    loss = loss_of(name, found)
    if not isinstance(loss, Tensor) or loss.ndim:
        got = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else _kind(loss)
        raise PluginError(
            f"The loss {name!r} gave {got}, and must give a scalar tensor, such as a `.mean()`."
        )
    with LOSSES.blamed(name, "give gradients"):
        (gradient,) = torch.autograd.grad(loss, logits)
    if not (loss.isfinite() and gradient.isfinite().all()):
        raise PluginError(f"The loss {name!r}, or its gradient, is not finite on random logits.")


def _kind(value: object) -> str:
    return f"a {type(value).__name__}"
