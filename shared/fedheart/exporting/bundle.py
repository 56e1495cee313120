"""A MONAI bundle: configuration, weights, and the code that they need."""

import io
import json
from importlib.metadata import packages_distributions, version
from typing import Any

import torch
from safetensors.torch import save

from fedheart import __version__
from fedheart.exporting.card import model_card
from fedheart.exporting.sources import Sources, target
from fedheart.models.model import Model
from fedheart.models.model_file import NOTICE
from fedheart.recipe import CLASSIFIER, SEGMENTER
from fedheart.study.plan import Plan

_STANDALONE = "fedheart.exporting.standalone"
_PARTS = ("PlainPass", "Labeller", "Evaluator", "find_files", "loaded", "read", "tensors_of")
_WEIGHTS = "models/weights.safetensors"


def files_of(model: Model) -> dict[str, bytes | str]:
    plan, task = model.plan, model.task
    names = [name for name in (SEGMENTER, CLASSIFIER) if name in plan.networks]
    builders = [task.networks[plan.networks[name].kind] for name in names]
    sources = Sources([task.view, *builders, *(f"{_STANDALONE}:{part}" for part in _PARTS)])
    providers = packages_distributions()
    packages = {p: version(p) for name in sorted(sources.libraries) for p in providers[name][:1]}
    tensors = {name: torch.tensor(array) for name, array in model.template.items()}
    for name in names:
        tensors |= model.networks[name].state_dict(prefix=f"{name}.")
    state = io.BytesIO()
    torch.save(dict(model.networks[SEGMENTER].state_dict()), state)
    return {
        "configs/inference.json": json.dumps(_inference(plan), indent=2),
        "configs/metadata.json": json.dumps(_metadata(plan, packages), indent=2),
        "docs/README.md": model_card(model, "monai", packages=packages),
        _WEIGHTS: save({name: tensor.contiguous() for name, tensor in tensors.items()}),
        "models/model.pt": state.getvalue(),  # `monai.bundle.load` takes nothing else.
        **sources.files(),
    }


def _inference(plan: Plan) -> dict[str, Any]:
    def part(name: str, **arguments: Any) -> dict[str, Any]:
        return {"_target_": target(f"{_STANDALONE}:{name}"), **arguments}

    def network(name: str) -> dict[str, Any]:
        spec = plan.networks[name]
        settings = _namespace(**spec.model_dump(exclude={"kind"}))
        builder = target(plan.task_record.networks[spec.kind])
        return {"_target_": builder, "spec": settings, "dims": len(plan.patch)}

    view, read = target(plan.task_record.view), target(f"{_STANDALONE}:read")
    classifier = None
    if CLASSIFIER in plan.networks:
        classifier = part("loaded", network=network(CLASSIFIER), path="@weights", part=CLASSIFIER)
    return {
        "imports": ["$import sys", "$import types"],
        "bundle_root": ".",
        "dataset_dir": "scans",
        "output_dir": "labels",
        "device": "$torch.device('cuda' if torch.cuda.is_available() else 'cpu')",
        "weights": f"$@bundle_root + '/{_WEIGHTS}'",
        "network_def": network(SEGMENTER),
        "segmenter": part("loaded", network="@network_def", path="@weights", part=SEGMENTER),
        "classifier": classifier,
        "plain_pass": part(
            "PlainPass",
            segmenter="@segmenter",
            learnt=[name in plan.learnt for name in plan.structures],
            classifier="@classifier",
            sees=plan.classifier_sees,
        ),
        "network": "$@plain_pass.to(@device)",
        "preprocessing": {"_target_": read, "_mode_": "callable"},
        "dataset": {
            "_target_": "Dataset",
            "data": part("find_files", folder="@dataset_dir"),
            "transform": "@preprocessing",
        },
        "inferer": part(
            "Labeller",
            view={"_target_": view, "_mode_": "callable"},
            plan=_namespace(spacing_mm=plan.spacing_mm, patch=plan.patch, min_piece=plan.min_piece),
            template=part("tensors_of", path="@weights", part="template"),
            device="@device",
        ),
        "evaluator": part(
            "Evaluator",
            dataset="@dataset",
            inferer="@inferer",
            network="@network",
            diagnoses=list(map(_inert, plan.diagnoses)),
            output_dir="@output_dir",
        ),
        "initialize": ["$sys.path.insert(1, @bundle_root)"],
        "run": ["$@evaluator.run()"],
    }


def _metadata(plan: Plan, packages: dict[str, str]) -> dict[str, Any]:
    task = plan.task_record

    def tensor(kind: str, format: str, channels: tuple[str, ...]) -> dict[str, Any]:
        return {
            "type": kind,
            "format": format,
            "modality": task.modality or "n/a",
            "num_channels": len(channels),
            "spatial_shape": list(plan.patch) if plan.classifier_sees else ["*"] * len(plan.patch),
            "dtype": "float32",
            "value_range": [0, 1] if kind == "image" else [],
            "is_patch_data": False,
            "channel_def": {str(n): _inert(name) for n, name in enumerate(channels)},
        }

    return {
        "schema": "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/"
        "0.8.1/meta_schema_20240725.json",
        "version": __version__,
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": packages,
        "task": task.title,
        "description": f"{task.title}, trained with fedheart. See docs/README.md.",
        "intended_use": NOTICE,
        "authors": "The sites that docs/README.md names",
        "copyright": "Ask the study's coordinator for its terms.",
        "network_data_format": {
            "inputs": {"image": tensor("image", "magnitude", ("image",))},
            "outputs": {"pred": tensor("logits", "segmentation", ("background", *plan.structures))},
        },
    }


def _namespace(**numbers: Any) -> str:
    return f"$types.SimpleNamespace(**{numbers!r})"


def _inert(name: str) -> str:
    """MONAI evaluates, or looks up, any text in its configuration that begins with one of these."""
    return name.lstrip("$@%")
