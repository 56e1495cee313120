"""Exports, in their own runtimes, against fedheart's plain pass."""

import json
import shutil
import subprocess
import sys
from pkgutil import resolve_name

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import fedheart
from fedheart.core.errors import FedheartError
from fedheart.data.scans import read_scan
from fedheart.exporting.sources import target
from fedheart.models.model_file import save_model
from fedheart.models.networks import initial_weights
from fedheart.models.views import view_of
from fedheart.recipe import CLASSIFIER, SEGMENTER
from fedheart.study.study import Study
from tests import commands
from tests.learning import plan_of, tiny_study

# As `python -m monai.bundle`, where neither fedheart nor torch.load is to be had.
RUN_BUNDLE = """
import json, runpy, sys, torch
sys.modules["fedheart"] = None
load, torch.load = torch.load, None
sys.argv[0] = "monai.bundle"
runpy.run_module("monai.bundle", run_name="__main__")

from monai import bundle
torch.load = load
workflow = bundle.ConfigWorkflow("configs/inference.json", workflow_type="infer")
workflow.initialize()
assert not workflow.check_properties()
network = bundle.load("bundle", workflow_type="inference", bundle_dir="..", device="cpu")
ran = workflow.parser.get_parsed_content("segmenter").cpu().state_dict()
assert all(torch.equal(tensor, ran[name]) for name, tensor in network.state_dict().items())
classifier = workflow.parser.get_parsed_content("classifier")
if features := getattr(classifier, "in_features", 0):
    print(json.dumps(classifier(torch.ones(features)).softmax(0).tolist()))
"""


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr("fedheart.models.hardware.has_bfloat16", lambda device: False)


def saved(folder, plan=None, provenance=()):
    plan = plan or plan_of(tiny_study())
    save_model(folder / "model.safetensors", plan, initial_weights(plan), dict(provenance), {})
    return folder / "model.safetensors"


def answers(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def plain_pass(path, scan):
    """With a patch so large that no window is cut. The view keeps the model's own patch."""
    from fedheart.models.inference import segment

    model = fedheart.load_model(path, "cpu")
    plan = model.plan.model_copy(
        update={"patch": (999,) * len(model.plan.patch), "min_confidence": 0, "exclusive": ()}
    )
    view = view_of(scan, model.plan, model.template)
    prediction = segment(model.networks, plan, scan, view, samples=1)
    assert len(np.unique(prediction.labels)) > 2
    return model, view, prediction


def classes_for_ones(model):
    ones = np.ones(model.plan.networks[CLASSIFIER].inputs, np.float32)
    return ones, list(model.classify(ones).values())


def test_onnxruntime_gives_the_same_labels_and_diagnosis(site, tmp_path):
    graph, *others, card = fedheart.export(site.model, "onnx", tmp_path / "heart.onnx")
    onnx.checker.check_model(graph, full_check=True)
    model, view, prediction = plain_pass(site.model, site.scan.read().frame(0))
    image = view.image(0)[:, None]
    probabilities, *diagnosis = answers(graph, image=image.numpy())
    expected = model.networks[SEGMENTER](image).softmax(1).detach().numpy()
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    assert (probabilities.argmax(1) == expected.argmax(1)).mean() > 0.9999
    if prediction.diagnosis:
        classes = list(prediction.diagnosis.values())
    else:
        ones, classes = classes_for_ones(model)
        diagnosis = answers(others[0], features=ones[None])
    np.testing.assert_allclose(diagnosis[0][0], classes, atol=1e-4)
    for words in (*model.structures, *model.task.cautions, model.task.preparation, "east", "0.875"):
        assert words in card.read_text()
    assert "not a medical device" in onnx.load(graph).doc_string


def test_monai_runs_the_bundle_without_fedheart_from_scan_to_labels(site, tmp_path):
    fedheart.export(site.model, "monai", tmp_path / "bundle")
    (tmp_path / "scans").mkdir()
    source = shutil.copy(site.scan.path, tmp_path / "scans")
    options = "--config_file configs/inference.json --dataset_dir ../scans --output_dir ../labels"
    done = subprocess.run(
        [sys.executable, "-c", RUN_BUNDLE, "run", *options.split(), "--device", "cpu"],
        cwd=tmp_path / "bundle",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    scan = read_scan(source)
    model, _, prediction = plain_pass(site.model, scan)
    labels = read_scan(next((tmp_path / "labels").glob("*_labels.*")))
    assert labels.spacing_mm == scan.spacing_mm
    assert (labels.data == prediction.labels).mean() > 0.9999
    if prediction.diagnosis:
        named = json.loads(next((tmp_path / "labels").glob("*_diagnosis.json")).read_text())
        assert named == pytest.approx(prediction.diagnosis, abs=1e-4)
    else:
        classes = json.loads(done.stdout.splitlines()[-1])
        assert classes == pytest.approx(classes_for_ones(model)[1], abs=1e-5)


@pytest.mark.parametrize(
    ("task", "recipe"),
    [("cmr", "quick"), ("cmr", "paper"), ("fetal-echo", "paper"), ("fetal-mri", "paper")],
)
def test_every_kind_of_network_is_exported_for_any_size(task, recipe, tmp_path, monkeypatch):
    study = Study(task=task, recipe=recipe, training={"channels": [4, 8, 8, 8], "patch": 16})
    plan = plan_of(study, annotated=study.structure_names[1:])
    graph, _ = fedheart.export(saved(tmp_path, plan), "onnx")
    network = fedheart.load_model(tmp_path, "cpu").networks[SEGMENTER]
    torch.manual_seed(0)
    for batch, size in ((1, (32, 16, 16)), (3, (21, 42, 11))):
        image = torch.rand(batch, 1, *size[: len(plan.patch)])
        (probabilities,) = answers(graph, image=image.numpy())
        expected = network(image).softmax(1).detach().numpy()
        np.testing.assert_allclose(probabilities[:, 2:], expected[:, 2:], atol=1e-5)
        np.testing.assert_allclose(probabilities[:, 0], expected[:, :2].sum(1), atol=1e-5)
        assert not probabilities[:, 1].any()  # No site labelled it.

    fedheart.export(tmp_path, "monai")
    monkeypatch.syspath_prepend(tmp_path / "model_monai")
    for name in [name for name in sys.modules if name.partition(".")[0] == "scripts"]:
        del sys.modules[name]
    spec = plan.networks[SEGMENTER]
    copy = resolve_name(target(plan.task_record.networks[spec.kind]))(spec, len(plan.patch))
    copy.load_state_dict(network.state_dict())
    # The copy has another memory layout, so its float32 sums run in another order.
    torch.testing.assert_close(copy.eval()(image), network(image), atol=1e-4, rtol=1e-4)


def test_users_text_stays_text(tmp_path):
    plan = plan_of(tiny_study(protocol="$print(1)\n# <b>Trabeculae</b> | in"))
    plan = plan.model_copy(update={"structures": ("$import os", "%myo", "@lv")})
    fedheart.export(saved(tmp_path, plan, {"sites": ["[a](b)"]}), "monai")
    card = (tmp_path / "model_monai/docs/README.md").read_text()
    assert r"$print(1) \# \<b\>Trabeculae\</b\> \| in" in card and r"\[a\](b)" in card
    metadata = (tmp_path / "model_monai/configs/metadata.json").read_text()
    assert not any(f'"{sign}' in metadata for sign in "$%@")


def test_the_command_overwrites_nothing_unasked(tmp_path):
    model = saved(tmp_path)
    files = commands.fedheart_json("export", tmp_path, "--format", "ONNX")["files"]
    assert files == [str(tmp_path / "model.onnx"), str(tmp_path / "model_card.md")]
    (tmp_path / "model.onnx").unlink()
    (tmp_path / "model_card.md").write_text("mine")
    with pytest.raises(FedheartError, match=r"model_card\.md exists"):
        fedheart.export(model, "onnx")
    assert not (tmp_path / "model.onnx").exists()
    fedheart.export(model, "onnx", overwrite=True)
    assert "## Limits" in (tmp_path / "model_card.md").read_text()


def test_a_wrong_format_and_a_missing_extra_are_explained(tmp_path, monkeypatch):
    with pytest.raises(FedheartError, match="did you mean 'onnx'"):
        fedheart.export(saved(tmp_path), "onx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(FedheartError, match=r"fedheart\[export\]"):
        fedheart.export(tmp_path, "onnx")
