import shutil
import signal
import uuid

import highdicom
import httpx
import nibabel
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedheart.core.errors import FedheartError
from fedheart.data.cases import index_cases, load_case
from fedheart.results.folder import ResultsFolder
from fedheart.results.predict import predict
from fedheart.review.edits import EDITS
from fedheart.review.session import ReviewSession
from tests import dicom_files
from tests.commands import fedheart
from tests.hearts import LV, MYO, RV, STRUCTURES, beating, image_of, save_cine, thresholds
from tests.reviewing import reviewing

BASE = {"frame": 0, "slice": 1}


def session_at(out):
    return ReviewSession(ResultsFolder(out))


def edit(session, kind, name="calm", **fields):
    return session.edit(
        name, EDITS.validate_python({"id": uuid.uuid4().hex, "kind": kind, **fields})
    )


def labels_on(session, frame=0):
    return np.frombuffer(session.frame("calm", frame), np.uint8).reshape(4, 6, 64, 64)[1].T


def shown(state, key):
    return next(c["value"] for _, cells in state["grid"]["rows"] for c in cells if c["key"] == key)


def test_dropping_the_base_changes_the_volume_and_not_the_phase(out):
    session, expected = session_at(out), beating()[..., 0]
    state = edit(session, "toggle", part="LV", **BASE)
    expected[:, :, 1][np.isin(expected[:, :, 1], (LV, MYO))] = 0
    np.testing.assert_array_equal(labels_on(session), expected)
    assert shown(state, "lv_edv_ml") == f"{0.04 * np.count_nonzero(expected == LV):.1f}"
    assert np.argmax(state["curves"]["LV"]) != 0 == state["key_frames"]["LV"]["ed"]


def test_restoring_brings_back_the_readers_contour_or_else_the_models(out):
    session = session_at(out)
    edit(session, "paint", value=RV, pixels=[2, 3], **BASE)
    painted = labels_on(session)
    assert painted[2, 0, 1] == RV
    for _ in range(4):
        edit(session, "toggle", part="RV", **BASE)
    np.testing.assert_array_equal(labels_on(session), painted)

    whole = np.flatnonzero(beating()[:, :, 2, 0].T == RV).tolist()
    edit(session, "paint", frame=0, slice=2, value=0, pixels=whole)
    edit(session, "toggle", part="RV", frame=0, slice=2)
    np.testing.assert_array_equal(labels_on(session), painted)


places = {"frame": st.integers(0, 1), "slice": st.integers(1, 2)}
edits = st.one_of(
    st.fixed_dictionaries(fields | {"kind": st.just(kind)})
    for kind, fields in {
        "paint": places | {"value": st.integers(0, 3), "pixels": st.lists(st.integers(1900, 2100))},
        "toggle": places | {"part": st.sampled_from(["LV", "RV"])},
        "answer": {"column": st.just("sex"), "text": st.sampled_from(["", "M"])},
        "pin": {"key": st.just("es"), "frame": st.integers(1, 4)},
    }.items()
)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(edits, min_size=1, max_size=8))
def test_any_edits_survive_a_restart_and_can_all_be_undone(out, steps):
    ResultsFolder(out).edits("calm").unlink(missing_ok=True)
    session = session_at(out)
    before = session.exam("calm")["state"]
    for step in steps:
        edit(session, **step)
    again = session_at(out)
    assert again.exam("calm") == session.exam("calm")
    assert again.frame("calm", 1) == session.frame("calm", 1)
    after = [edit(again, "undo") for _ in steps][-1]
    assert (after["grid"], after["columns"]) == (before["grid"], before["columns"])
    np.testing.assert_array_equal(labels_on(again), beating()[..., 0])


def test_an_edit_sent_twice_is_made_once_and_half_a_line_is_ignored(out):
    assert edit(session_at(out), "toggle", id="same", part="RV", **BASE)["edits"] == 1
    with ResultsFolder(out).edits("calm").open("a") as journal:
        journal.write('{"id": "cut", "kind": "paint", "pixels": [' + "1," * 99)
    session = session_at(out)
    assert edit(session, "toggle", id="same", part="RV", **BASE)["edits"] == 1
    edit(session, "toggle", part="LV", **BASE)
    assert not labels_on(session_at(out))[:, :, 1].any()


@pytest.mark.parametrize(
    "wrong",
    [
        {"kind": "undo"},
        {"kind": "paint", "value": 4, "pixels": [0], **BASE},
        {"kind": "paint", "value": 1, "pixels": [64 * 64], **BASE},
        {"kind": "toggle", "part": "RV", "frame": 5, "slice": 1},
        {"kind": "toggle", "part": "RV", "frame": 0, "slice": 0},
        {"kind": "answer", "column": "height_cm", "text": "1.8"},
        {"kind": "answer", "column": "split", "text": "train"},
        {"kind": "pin", "key": "ed", "frame": 5},
        {"kind": "undo", "name": ".."},
    ],
)
def test_a_wrong_edit_is_refused_and_leaves_no_trace(out, wrong):
    with pytest.raises(FedheartError):
        edit(session_at(out), **wrong)
    assert not ResultsFolder(out).edits("calm").exists()


def test_accepted_exams_are_training_data_until_they_are_reopened(out):
    session, automatic = session_at(out), (out / "calm_labels.nii.gz").read_bytes()
    edit(session, "toggle", part="RV", **BASE)
    state = edit(session, "answer", column="rv_wall_motion", text="abnormal")
    with pytest.raises(FedheartError, match="another window"):
        session.accept("calm", state["revision"] - 1)
    session.accept("calm", state["revision"])
    session.accept("hard", 0)

    index = index_cases(out / "accepted")
    assert not index.left_out
    assert [(case.patient, case.phase, case.split) for case in index.cases] == [
        ("007", "ed", "test"),
        ("007", "es", "test"),
        ("-8", "ed", "validation"),
        ("-8", "es", "validation"),
    ]
    assert index.cases[0].columns["rv_wall_motion"] == "abnormal"
    loaded = load_case(index.cases[0], STRUCTURES)
    np.testing.assert_array_equal(loaded.labels, labels_on(session))
    np.testing.assert_array_equal(loaded.scan.data, image_of(beating())[..., :1])
    assert RV not in loaded.labels[:, :, 1] and loaded.scan.spacing_mm == (2, 2, 10)
    assert (out / "calm_labels.nii.gz").read_bytes() == automatic
    assert "Before correction: RV EDV" in (out / "accepted/calm_report.html").read_text()
    assert "calm,007,accepted" in (out / "cohort.csv").read_text()

    with pytest.raises(FedheartError, match="Reopen"):
        edit(session, "undo")
    assert session.reopen("calm")["edits"] == 2
    assert {case.patient for case in index_cases(out / "accepted").cases} == {"-8"}
    assert not list((out / "accepted").glob("calm*"))


def test_a_structure_that_the_model_lacks_is_not_taught_as_background(tmp_path):
    out = tmp_path / "out"
    predict(thresholds(annotated=("rv", "lv")), [save_cine(tmp_path / "calm.nii")], out)
    session = session_at(out)
    with pytest.raises(FedheartError):
        edit(session, "paint", value=MYO, pixels=[0], **BASE)
    session.accept("calm", 0)
    assert load_case(index_cases(out / "accepted").cases[0], STRUCTURES).annotated == {"rv", "lv"}


def test_corrections_to_dicom_go_back_as_dicom_while_the_source_is_there(tmp_path):
    source = dicom_files.export(dicom_files.cine(image_of(beating([0, 1]))), tmp_path / "in")
    out = tmp_path / "out"
    name = predict(thresholds(), [source], out).results[0].name
    session = session_at(out)
    state = edit(session, "toggle", name, part="RV", **BASE)
    assert not session.accept(name, 1)["notices"]
    report = highdicom.sr.srread(out / f"accepted/{name}_measures.dcm")
    edv = report.content.get_image_measurement_groups()[1].get_measurements()[0]
    assert edv.value == pytest.approx(float(shown(state, "rv_edv_ml")), abs=0.06)

    session.reopen(name)
    shutil.rmtree(source)
    assert "without DICOM" in session.accept(name, 1)["notices"][0]
    assert not list((out / "accepted").rglob("*.dcm"))
    labels = nibabel.load(out / f"accepted/{name}_labels.nii.gz")
    np.testing.assert_allclose(labels.affine, dicom_files.ras_affine(), atol=1e-3)


def test_predict_never_replaces_a_readers_work(out, tmp_path):
    edit(session_at(out), "toggle", part="RV", **BASE)
    batch = predict(thresholds(), [save_cine(tmp_path / "calm.nii")], out, overwrite=True)
    assert "has been reviewed" in batch.failed[0].reason


def test_the_server_answers_its_token_alone_and_stops_cleanly(out):
    with reviewing(out) as (process, url), httpx.Client(trust_env=False, timeout=60) as client:
        origin = url.rsplit("/", 2)[0]
        assert origin.startswith("http://127.0.0.1:")
        assert [exam["name"] for exam in client.get(f"{url}exams").json()] == ["hard", "calm"]
        for path in ("/", "/exams", "/wrong/exams", "/é/"):
            assert client.get(origin + path).status_code == 403
        assert client.get(url, headers={"host": "elsewhere.example"}).status_code == 400
        assert client.post(f"{url}exams/calm/edits", content="{").status_code == 400
        assert "in use" in fedheart("review", out, ok=False).stderr
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_a_folder_without_results_is_explained(tmp_path):
    assert "fedheart predict" in fedheart("review", tmp_path, ok=False).stderr
    assert not list(tmp_path.iterdir())
