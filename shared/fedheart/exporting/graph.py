"""ONNX graphs of a model's networks."""

import io
import json
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from fedheart.core.errors import FedheartError
from fedheart.exporting.card import model_card
from fedheart.exporting.standalone import PlainPass
from fedheart.models.model import Model
from fedheart.models.model_file import NOTICE
from fedheart.recipe import CLASSIFIER, SEGMENTER

OPSET = 17


def files_of(model: Model, path: Path) -> dict[str, bytes | str]:
    """The graph to be saved as `path`, and the files that go beside it, by name."""
    if find_spec("onnx") is None:
        raise FedheartError("ONNX export needs an extra. Run: pip install 'fedheart[export]'")
    plan = model.plan
    classifier = model.networks[CLASSIFIER] if CLASSIFIER in model.networks else None  # noqa: SIM401
    learnt = [name in plan.learnt for name in plan.structures]
    whole = PlainPass(model.networks[SEGMENTER], learnt, classifier, plan.classifier_sees)
    free = dict(enumerate(("batch", "", *"xyz"[: len(plan.patch)])))
    del free[1]
    axes = {"image": free, "probabilities": free}
    if plan.classifier_sees:
        axes["diagnosis"] = {0: "batch"}
    # Odd sides, so that the trace takes in the padding that most sizes need.
    example = torch.zeros(1, 1, *(side | 1 for side in plan.patch))
    names = {"graph": path.name, "classifier": f"{path.stem}_classifier.onnx"}
    card = model_card(model, "onnx", **names)
    files = {names["graph"]: _traced(model, whole, example, axes, card)}
    if classifier is not None and not plan.classifier_sees:
        axes = {"features": {0: "batch"}, "diagnosis": {0: "batch"}}
        network = nn.Sequential(classifier, nn.Softmax(1)).eval()
        example = torch.zeros(1, plan.networks[CLASSIFIER].inputs)
        files[names["classifier"]] = _traced(model, network, example, axes, card)
    return {**files, f"{path.stem}_card.md": card}


def _traced(
    model: Model, network: nn.Module, example: Tensor, axes: Mapping[str, dict[int, str]], card: str
) -> bytes:
    """`axes` names the input, then the outputs, each with the axes whose size is free."""
    import onnx

    content, names = io.BytesIO(), list(axes)
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a tenth of the time of the one built on torch.export.
        torch.onnx.export(
            network,
            (example,),
            content,  # type: ignore[arg-type]
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(content.getvalue())
    graph.doc_string = card
    plan = model.plan
    facts = {"labels": ["background", *plan.structures], "diagnoses": plan.diagnoses}
    properties = {name: json.dumps(value) for name, value in facts.items()}
    onnx.helper.set_model_props(graph, {"task": plan.task, "notice": NOTICE, **properties})
    return graph.SerializeToString()
