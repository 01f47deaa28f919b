"""The model of patients and visits, with no Qt, and the list that shows it."""

import gc
import subprocess
import sys
import weakref

import nibabel as nib
import numpy as np
import pytest
from cohorts import patients, save, slabs
from driving import PLUGIN, settle, write_nifti
from qtpy.QtWidgets import QMessageBox
from scipy import ndimage as ndi
from visits import visit

from napari_brainseg.plugin.widgets.navigator import Navigator
from napari_brainseg.plugin.workspace.model import Workspace

VOXELS = np.ones((2, 2, 2), np.uint8)


@pytest.fixture
def workspace(viewer):
    workspace = Workspace(viewer)
    for emitter, method in workspace.links:
        emitter.connect(method)
    return workspace


@pytest.fixture
def navigator(dock, quick_review):
    return dock(Navigator)


def in_view(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


def test_the_model_loads_no_qt():
    modules = ", ".join(
        f"napari_brainseg.plugin.workspace.{x}" for x in ("opening", "following", "review_cases")
    )
    code = f"import sys, {modules}; sys.exit(any('QtWidgets' in name for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("anna/flair anna/t2 anna/adc anna/seg", {"anna": "flair t2 adc seg"}),
        ("anna/seg bob/flair anna/flair", {"bob": "flair", "anna": "seg flair"}),
        (
            "x/P1_flair x/P2_flair x/P2_t2 x/P1_seg",
            {"P1": "P1_flair P1_seg", "P2": "P2_flair P2_t2"},
        ),
        (
            "anna/week10/flair bob/t2 anna/week2/flair anna/week2/seg",
            {"anna, week2": "flair seg", "anna, week10": "flair", "bob": "t2"},
        ),
        ("anna/FLAIR/0 anna/T2/0", {"anna": "0 0"}),
        ("x/one x/two", {"one": "one", "two": "two"}),
    ],
)
def test_files_opened_by_napari_are_sorted_into_visits(
    viewer, workspace, tmp_path, files, expected
):
    stems = {}
    for name in files.split():
        save(VOXELS, tmp_path / f"{name}.nii")
    for name in files.split():
        (layer,) = viewer.open(tmp_path / f"{name}.nii", plugin=PLUGIN)
        stems[layer] = name.rpartition("/")[2]
    found = {each.title: " ".join(map(stems.get, each.layers)) for each in workspace.visits}
    assert list(found.items()) == list(expected.items())
    assert [each for each in viewer.layers if each.visible] == workspace.layers
    assert not any("[" in each.name for each in viewer.layers)


def test_a_scripts_layers_join_the_visit_in_hand_and_go_with_it(viewer, workspace):
    first = viewer.add_image(VOXELS, name="anna_flair")
    own = [first, viewer.add_labels(VOXELS), viewer.add_points([[1, 1, 1]])]
    own[1].visible = False
    second = viewer.add_image(VOXELS, name="bob_flair")
    assert ([x.layers for x in workspace.visits], in_view(viewer)) == (
        [own, [second]],
        ["bob_flair"],
    )
    viewer.layers.selection.active = first
    assert in_view(viewer) == ["anna_flair", "Points"]
    workspace.close([workspace.in_hand])
    assert (list(viewer.layers), second.visible) == ([second], True)
    viewer.layers.clear()
    assert (workspace.visits, workspace.in_hand) == ([], None)


def test_a_step_keeps_the_place_in_the_brain_and_the_contrast(qtbot, viewer, navigator, tmp_path):
    truths = []
    for name, tilt, shift in ("week1", (0, 0, 0), 0), ("week9", (8, -6, 10), 40):
        scan, truth = visit(15, tilt, spacing=3)
        affine = nib.affines.from_matvec(np.eye(3), [shift] * 3) @ scan.grid.affine
        (tmp_path / "anna").mkdir(exist_ok=True)
        for role, image in (*scan.images.items(), ("truth", truth.labels)):
            write_nifti(tmp_path / "anna" / name / f"{role}.nii", image, affine)
    navigator.open([tmp_path / "anna"])
    settle(qtbot, navigator)
    first, second = navigator.workspace.visits
    assert (navigator.title.text(), second.layers) == ("anna, week1", [])

    def centre(each):
        return each.truth.data_to_world(ndi.center_of_mass(each.truth.data > 0))

    first.images["t1ce"].visible, first.images["flair"].visible = True, False
    viewer.dims.point = centre(first)
    for step, now in (navigator.forward, second), (navigator.back, first):
        step.click()
        settle(qtbot, navigator)
        assert in_view(viewer) == [f"{now.label} T1ce", f"{now.label} truth"]
        assert np.linalg.norm(np.subtract(viewer.dims.point, centre(now))) < 3
        truths.append(centre(now))
    assert np.linalg.norm(np.subtract(*truths)) > 40


def test_a_cohort_is_read_case_by_case_and_work_is_kept(
    qtbot, viewer, navigator, tmp_path, monkeypatch
):
    cases = patients(tmp_path / "cases", 4)
    (cases / "p3/t1.nii.gz").write_text("no image")
    navigator.open([cases])
    settle(qtbot, navigator)
    layers = list(viewer.layers)
    navigator.forward.click()
    settle(qtbot, navigator)
    assert (list(viewer.layers), in_view(viewer)) == (layers, ["p1 T1", "p1 truth"])
    assert layers[0].data.sum() == pytest.approx(slabs(1)[0].sum(), rel=1e-5)

    layers[1].paint((0, 0, 0), 2)
    painted = layers[1].data.copy()
    for _ in range(2):
        navigator.forward.click()
        settle(qtbot, navigator)
    assert "t1.nii.gz" in navigator.runner.error.text()
    assert (navigator.title.text(), navigator.list.currentIndex().row()) == ("p2", 2)
    navigator.back.click()
    np.testing.assert_array_equal(navigator.editor.edit.layer.data, painted)

    answers = [QMessageBox.StandardButton.Discard, QMessageBox.StandardButton.Cancel]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: answers.pop())
    voxels = weakref.ref(layers[0].data)
    del layers
    for left in (4, 3):
        navigator.close_button.click()
        settle(qtbot, navigator)
        assert len(navigator.workspace.visits) == left
    gc.collect()
    assert (voxels(), in_view(viewer)) == (None, ["p2 T1", "p2 truth"])


@pytest.mark.parametrize("name", ["missing.nii", "empty", "text.nii", "notes.csv"])
def test_bad_input_gets_a_message_and_changes_nothing(qtbot, viewer, navigator, tmp_path, name):
    layer = viewer.add_image(VOXELS)
    (tmp_path / "empty").mkdir()
    for each in ("text.nii", "notes.csv"):
        (tmp_path / each).write_text("a,b")
    navigator.open([tmp_path / name])
    settle(qtbot, navigator)
    assert name in navigator.runner.error.text()
    assert "unexpectedly" not in navigator.runner.error.text()
    assert (navigator.workspace.layers, layer.visible) == ([layer], True)
